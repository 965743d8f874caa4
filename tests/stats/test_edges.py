"""The laws with hard edges, against SciPy's densities."""

import pytest
from scipy import stats

from gdpar.stats.edges import flat_top_loglik, sharp_peak_loglik


def test_the_sharp_peak_is_the_best_asymmetric_laplace(rng):
    values = stats.laplace_asymmetric.rvs(0.4, size=300, random_state=rng)
    peer = stats.laplace_asymmetric.logpdf(values, *stats.laplace_asymmetric.fit(values)).sum()
    assert peer - 1e-6 <= sharp_peak_loglik(values) < peer + 0.3


@pytest.mark.parametrize("side", [1, -1])
def test_the_sharp_peak_ends_in_the_exponential(rng, side):
    values = rng.exponential(size=300)
    peer = stats.expon.logpdf(values, *stats.expon.fit(values)).sum()
    assert sharp_peak_loglik(side * values) == pytest.approx(peer, abs=0.3)


def test_the_flat_top_is_the_best_exponential_power_law(rng):
    values = stats.gennorm.rvs(8, size=2000, random_state=rng)
    peer = stats.gennorm.logpdf(values, *stats.gennorm.fit(values, fbeta=8)).sum()
    assert flat_top_loglik(values) == pytest.approx(peer, abs=0.01)
