"""Regression on functions of time against plain least squares, and the partitions of a series."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from gdpar.stats.segmentation import Lines, steps_in
from gdpar.stats.series import Series


def series_of(y, x=None):
    n = len(y)
    basis = np.linalg.qr(np.ones((n, 1)) if x is None else x)[0]
    ones = np.ones(n)
    return Series(np.arange(n), np.linspace(0, 1, n), y - basis @ (y @ basis), ones, ones, basis)


def test_gains_are_those_of_refitting_every_term(rng):
    x, y, at = sm.add_constant(rng.normal(size=(50, 2))), rng.normal(size=50), np.linspace(0, 1, 50)
    base = np.c_[x, at]
    gains = series_of(y, x).gains(at[:, None])
    for place in (7, 25, 41):
        jump = np.arange(50) >= place
        turn = jump * (at - at[place])
        wider = [sm.OLS(y, np.c_[base, new]).fit().ssr for new in (jump, turn, np.c_[jump, turn])]
        assert_allclose(gains[:, place], sm.OLS(y, base).fit().ssr - np.array(wider), rtol=1e-4)


def test_both_ways_of_fitting_levels_agree_with_least_squares(rng):
    x, y, places = sm.add_constant(rng.normal(size=(90, 2))), rng.normal(size=90), [20, 33, 70]
    steps = 1.0 * (np.arange(90)[:, None] >= places)
    series, expected = series_of(y, x), sm.OLS(y, np.c_[x, steps]).fit().resid
    assert_allclose(series.fit(steps)[1], expected, atol=1e-6)
    assert_allclose(series.fit_levels(places)[1], expected, atol=1e-6)


def test_steps_are_dated_to_the_single_time_in_a_long_series(rng):
    level = np.select([np.arange(50_000) >= 33_333, np.arange(50_000) >= 1234], [-9.0, 9.0])
    assert [1234, 33_333] in steps_in(series_of(level + rng.normal(size=50_000)), 5)


@pytest.mark.parametrize("penalty", [40, 1e6])
def test_straight_pieces_meet_where_they_were_made(penalty, rng):
    t = np.arange(120)
    y = np.select([t < 40, t < 90], [0.5 * t, 50 - 0.3 * t], 5.0) + rng.normal(size=120)
    assert Lines(series_of(y), 5).pieces(penalty, 10) == ([40, 90] if penalty < 100 else [])
