"""Models of censored times that gdpar does not share a family with."""

import re

import lifelines
import numpy as np
import pytest
import statsmodels.formula.api as smf
from outside_cases import X, world

from gdpar import InputError, diagnose, gdpar

SOUND, BROKEN = world(3), world(3, shift_from=320, size=1.5)


def fitted(model, d, **arguments):
    return model.fit(d[["time", "seen", *X]], "time", "seen", **arguments)


@pytest.mark.parametrize(
    "make",
    [
        lambda d: fitted(lifelines.LogNormalAFTFitter(), d),
        lambda d: fitted(lifelines.LogLogisticAFTFitter(), d),
        lambda d: fitted(
            lifelines.PiecewiseExponentialRegressionFitter([0.5, 1.5]), d.assign(Intercept=1)
        ),
    ],
    ids=["lognormal", "log-logistic", "piecewise"],
)
def test_other_laws_of_time_show_a_break_and_no_other(make):
    assert diagnose(make(SOUND), SOUND, time="t").verdict != "invalid"
    found = diagnose(make(BROKEN), BROKEN, time="t").reg
    assert found.verdict == "fail" and abs(found.breaks[0].time - 320) < 30


def test_cox_gets_a_call_that_runs_and_keeps_the_censoring():
    cox = fitted(lifelines.CoxPHFitter(), SOUND)
    with pytest.raises(InputError) as refusal:
        diagnose(cox, SOUND)
    formula, family = re.search(r'gdpar\("(.+)", data, family="(\w+)"', str(refusal.value)).groups()
    fit = gdpar(formula, SOUND, family=family)
    # A Weibull model is one of proportional hazards.
    hazards = -fit.coef.estimate[X] * fit.constants["shape"]
    np.testing.assert_allclose(hazards, cox.params_[X], atol=0.03)
    with pytest.raises(InputError, match=r"event\("):
        diagnose(smf.phreg("time ~ x1", SOUND, status=SOUND.seen).fit(), SOUND)
