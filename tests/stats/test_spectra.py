"""Whittle's likelihood against statsmodels' exact one."""

import numpy as np
import pytest
from scipy import signal
from statsmodels.tsa.arima.model import ARIMA

from gdpar.stats.spectra import spectra


def fitted(series):
    return spectra(len(series), 0.95).fit(series[None], np.log(len(series)))


@pytest.mark.parametrize("correlation", [0.0, 0.5, 0.85])
def test_an_autoregression_is_recovered(correlation, rng):
    steady, wandering = fitted(signal.lfilter([1], [1, -correlation], rng.normal(size=2000)))
    assert (steady.r, steady.s, steady.v) == pytest.approx((correlation, 0, 0), abs=0.07)
    assert steady.cost < wandering.cost


def test_the_cost_of_a_random_walk_is_its_exact_deviance(rng):
    walk = rng.normal(size=500).cumsum()
    steady, wandering = fitted(walk)
    exact = -2 * ARIMA(walk, order=(0, 1, 0)).fit().llf - 499 * np.log(2 * np.pi)
    # The log determinant of the differences' covariance in this basis is -log n.
    assert wandering.cost + np.log(500) == pytest.approx(exact, abs=3)
    assert (wandering.wanders, wandering.v, wandering.cost < steady.cost) == (True, 0, True)


def test_noise_on_a_walk_is_told_from_the_walk(rng):
    _, wandering = fitted(rng.normal(size=3000).cumsum() + 5 * rng.normal(size=3000))
    # The best filter keeps the share q / sqrt(q**2 + 4 q) of the cosines, with q = 1 / 25.
    assert wandering.signal_share(3000).mean() == pytest.approx(0.0995, rel=0.35)
