"""The scans against Chow's statistic, generalised least squares, and their own null."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special

from gdpar.core.groupings import Grouping
from gdpar.stats.effects import Effects
from gdpar.stats.scan import scan
from gdpar.stats.scores import Scores
from gdpar.stats.whitening import Whitening


def scores_of(values, x, time=None, unit=None, unit_sd=0.0):
    time = np.arange(len(x)) if time is None else time
    effects = None
    if unit is not None:
        effects = Effects([Grouping("unit", unit, unit.max() + 1)], [np.array([[unit_sd + 1e-9]])])
    whiten = Whitening(np.ones(len(x)), unit, effects)
    tested = tuple(range(x.shape[1]))
    return Scores(
        whiten(values), x, whiten, np.zeros(len(tested)), tested, time, time / time[-1], 5
    )


def test_a_scan_finds_the_chow_statistic(rng):
    x = sm.add_constant(rng.normal(size=(60, 2)) + np.linspace(0, 2, 60)[:, None])
    y = rng.normal(size=60) + (np.arange(60) >= 35) * (1 + x[:, 1])
    changes = [change for change in scan(scores_of(y, x)) if not change.drift]
    assert len(changes) == 5
    for change in changes:
        inside = (np.arange(60) >= change.start) & (np.arange(60) < change.stop)
        wider = np.hstack([x, x[:, change.columns] * inside[:, None]])
        gain = sm.OLS(y, x).fit().ssr - sm.OLS(y, wider).fit().ssr
        assert change.gain == pytest.approx(gain, rel=0.01)


def test_with_staggered_units_the_gain_is_that_of_generalised_least_squares(rng):
    unit = np.repeat(np.arange(40), 4)
    time = rng.integers(0, 12, 40)[unit] + np.tile(np.arange(4), 40)
    unit, time = unit[np.argsort(time)], np.sort(time)
    y, x = 2 * rng.normal(size=40)[unit] + rng.normal(size=160) + (time > 7), np.ones((160, 1))
    change = scan(scores_of(y, x, time, unit, 2.0))[0]
    covariance = np.eye(160) + 4.0 * (unit[:, None] == unit)
    fits = (sm.GLS(y, c, covariance).fit() for c in (x, np.c_[x, np.arange(160) >= change.start]))
    assert change.gain == pytest.approx(next(fits).ssr - next(fits).ssr)


def test_a_contrast_that_the_model_spans_is_no_test(rng):
    time = np.repeat(np.arange(6), 20)
    dummies = np.c_[np.ones(120), time[:, None] == np.arange(1, 6)]
    names = [change.name for change in scan(scores_of(rng.normal(size=120) + time, dummies, time))]
    assert not [name for name in names if name.startswith("reference")]


def test_the_pvalues_of_the_largest_statistic_hold_their_level(rng):
    x = sm.add_constant(rng.normal(size=(150, 2)))
    runs = [scan(scores_of(rng.normal(size=150), x)) for _ in range(500)]
    pvalues = np.array([[c.pvalue(special.chdtrc(c.df, c.gain)) for c in run] for run in runs])
    rejected = np.mean(pvalues < 0.05, axis=0)
    assert rejected.min() > 0.015
    assert rejected.max() < 0.08
