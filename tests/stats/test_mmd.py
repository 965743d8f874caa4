import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from gdpar.stats.hotspot import hotspot
from gdpar.stats.mmd import Comparison, kernel_features

CONTINUOUS = np.array([True, True])


def marked(rows, n=200):
    return {"some": 1.0 * np.isin(np.arange(n), rows)}


def test_the_features_reproduce_the_gaussian_kernel(rng):
    x = rng.normal(size=(30, 2))
    squares, features = cdist(x, x, "sqeuclidean"), kernel_features(x)
    kernel = np.exp(-squares / np.median(squares[squares > 0]))
    np.testing.assert_allclose(features @ features.T, kernel, atol=1e-3)


def test_permutation_pvalues_are_uniform(rng):
    comparisons = (Comparison(rng.normal(size=(200, 2)), CONTINUOUS) for _ in range(300))
    pvalues = [each.test(marked(range(10)), 199).pvalue for each in comparisons]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_draws_are_added_until_a_small_level_can_be_reached(rng):
    x = rng.normal(size=(200, 2))
    comparison, top = Comparison(x, CONTINUOUS), marked(np.argsort(x[:, 0])[-10:])
    assert comparison.test(top, 199).pvalue == pytest.approx(1 / 200)
    assert comparison.test(top, 199, (0.001,)).pvalue < 0.0005


def test_rows_of_one_cluster_count_as_one_draw(rng):
    cluster = np.repeat(np.arange(40), 5)
    x = rng.normal(size=(40, 2))[cluster]
    sets = [marked(np.flatnonzero(np.isin(cluster, rng.choice(40, 2, False)))) for _ in range(100)]
    apart, together = (
        np.mean([Comparison(x, CONTINUOUS, codes).test(each, 199).pvalue < 0.05 for each in sets])
        for codes in (None, cluster)
    )
    assert together < 0.1 < 0.3 < apart


def test_the_hotspot_holds_the_gathered_rows_and_not_the_scattered_ones(rng):
    x = np.vstack([rng.normal([3, 3], 0.1, (8, 2)), rng.normal(size=(300, 2))])
    rows, ratio = hotspot(x, np.arange(14))
    assert list(rows) == list(range(8))
    expected = stats.binom.logpmf(6, 300, 6 / 300) - stats.binom.logpmf(6, 300, 14 / 308)
    assert ratio == pytest.approx(expected - 8 * np.log(14 / 308))
