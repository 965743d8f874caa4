from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

from gdpar.stats.holm import holm


def test_holm_matches_statsmodels(rng):
    pvalues = list(rng.random(9) ** 3)
    assert_allclose(holm(pvalues, [1.0] * 9), multipletests(pvalues, method="holm")[1])
