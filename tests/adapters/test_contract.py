"""What every adapter owes: the model's own means, gdpar's verdict on that model, and a monitor."""

import pickle
from functools import cache

import numpy as np
import pytest
from outside_cases import CASES, world

from gdpar import InputError, diagnose, gdpar, load, monitor
from gdpar.adapters import account_of
from gdpar.adapters.request import Request
from gdpar.model.families import get_family

pytestmark = [
    pytest.mark.filterwarnings("ignore:::statsmodels"),
    pytest.mark.parametrize("name", CASES),
]
SOUND, BROKEN = world(3), world(3, shift_from=320)


@cache
def model_of(name):
    return CASES[name].model(SOUND)


def failed(report):
    return [name for name, check in report.checks.items() if check.verdict == "fail"]


def test_the_means_are_the_models_own(name):
    case, model = CASES[name], model_of(name)
    request = Request(SOUND, held_out=case.flexible, **case.arguments)
    evidence = account_of(model, request).reduced()[0]
    effects = 0 if evidence.unit_effects is None else evidence.unit_effects
    means = get_family(evidence.family).mean(
        evidence.params | {"mu": evidence.params["mu"] + effects}
    )
    if evidence.outside.actual is not None:  # the conditions are judged on a transformed outcome
        means = evidence.outside.expected
    np.testing.assert_allclose(
        evidence.table.series(means, ""), case.means(model, SOUND), 1e-5, 1e-5
    )
    assert evidence.convergence.converged


@pytest.mark.parametrize(("d", "truth"), [(SOUND, []), (BROKEN, ["REG"])], ids=["sound", "broken"])
def test_the_verdict_is_gdpars_on_the_same_model(name, d, truth):
    case = CASES[name]
    model = case.model(d) if truth else model_of(name)
    report = diagnose(model, d, time="t", **case.arguments)
    own = gdpar(case.formula, d, time="t", **case.own).report
    assert failed(report) == failed(own) == truth
    assert [c.verdict == "not_assessed" for c in report.conditions.values()] == [
        c.verdict == "not_assessed" for c in own.conditions.values()
    ]
    assert report.rows.dropped == 0
    assert "fit." not in str(report).replace("the fit.", "")
    assert "family=" not in str(report)
    if truth:
        assert abs(report.reg.breaks[0].time - 320) < 60
        assert report.reg.labels.index.equals(d.index)


def test_a_monitor_is_quiet_until_a_shift_and_can_be_saved(name, tmp_path):
    case, model = CASES[name], model_of(name)
    watching = monitor(model, SOUND, time="t", **case.arguments)
    state = watching.update(world(1, 600, 400))
    assert (state.alarm, state.rows) == (False, 400)
    watching.save(tmp_path / "monitor")
    again, shifted = load(tmp_path / "monitor"), world(2, 1000, 600, shift_from=0, size=2.5)
    assert watching.update(shifted).alarm
    means = None
    if case.flexible or name in ("gamma, inverse link", "logged target"):
        with pytest.raises(InputError, match="predictions="):
            again.update(shifted)
        means = case.means(model, shifted) if "y" in case.arguments else model.predict(shifted)
    assert again.update(shifted, means) == watching.state


def test_the_model_is_left_unchanged(name):
    case = CASES[name]
    if "y" not in case.arguments:  # results cache what they are asked for, so compare their means
        before = np.array(case.means(model_of(name), SOUND))
        diagnose(model_of(name), SOUND)
        np.testing.assert_array_equal(case.means(model_of(name), SOUND), before)
        return
    before = pickle.dumps(model_of(name))
    diagnose(model_of(name), SOUND, **case.arguments)
    assert pickle.dumps(model_of(name)) == before
