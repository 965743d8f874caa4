import numpy as np
import pytest
from scipy import signal

from gdpar.stats.dependence import of_shape, over_time, over_units


def test_the_inflation_over_time_is_the_long_run_variance(rng):
    series = signal.lfilter([1], [1, -0.6], rng.normal(size=20_000))
    assert over_time(series, np.arange(20_000), 0.05).factor == pytest.approx(1.6 / 0.4, rel=0.15)
    assert of_shape(series) == pytest.approx((1 + 0.6**3) / (1 - 0.6**3), rel=0.05)


def test_shared_dates_and_units_give_the_design_effect(rng):
    code = np.repeat(np.arange(4000), 5)
    clustered = rng.normal(size=4000)[code] + rng.normal(size=20_000)
    assert over_units(clustered, code).factor == pytest.approx(1 + 4 * 0.5, rel=0.1)
    assert over_time(clustered, code, 0.05).factor == pytest.approx(1 + 4 * 0.5, rel=0.1)
