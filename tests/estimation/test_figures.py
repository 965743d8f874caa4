"""Tests of terms, likelihoods and ratios, against statsmodels and closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from gdpar import gdpar

FORMULA = "y ~ x1 + x2 + site"


def test_least_squares(data):
    fit, peer = gdpar(FORMULA, data, errors="model"), smf.ols(FORMULA, data).fit()
    table = sm.stats.anova_lm(peer, typ=2).loc[fit.terms.index]
    assert_allclose(fit.terms[["edf", "F", "pvalue"]], table[["df", "F", "PR(>F)"]], rtol=1e-3)
    assert_allclose(fit.coef.pvalue, peer.pvalues[fit.coef.index], rtol=1e-3)
    assert (fit.coef.df == peer.df_resid).all()
    assert fit.loglik == pytest.approx(peer.llf)
    assert fit.aic == pytest.approx(peer.aic + 2)  # like R, it counts sigma
    assert fit.ratios.empty


@pytest.mark.parametrize(
    ("family", "peer", "kind"),
    [("poisson", smf.poisson, "ratio"), ("bernoulli", smf.logit, "odds ratio")],
)
def test_ratios_and_likelihoods_of_discrete_outcomes(data, family, peer, kind):
    data["y"] = np.abs(data.y.round()) if family == "poisson" else 1 * (data.y > 1)
    fit, peer = gdpar(FORMULA, data, family=family, errors="model"), peer(FORMULA, data).fit()
    expected = np.exp(pd.concat([peer.params, peer.conf_int()], axis=1)).loc[fit.coef.index]
    assert_allclose(fit.ratios[["estimate", "lower", "upper"]], expected, rtol=1e-5)
    assert set(fit.ratios.kind) == {kind} and kind in fit.summary()
    assert (fit.loglik, fit.aic) == pytest.approx((peer.llf, peer.aic))


def test_the_likelihood_integrates_unit_effects_out(data, rng):
    data["id"] = data.t % 50
    data["y"] = 1000 * (data.y + rng.normal(size=50)[data.id])
    peer = smf.mixedlm(FORMULA, data, groups="id").fit(reml=False)
    fit = gdpar(FORMULA, data, unit="id")
    assert fit.loglik == pytest.approx(peer.llf, abs=0.05)
    assert fit.aic == pytest.approx(peer.aic, abs=0.1)


def test_a_smooth_has_its_effective_degrees_of_freedom_and_a_test(data, rng):
    data = data.assign(y=np.cos(2 * data.x1) + data.x2 + rng.normal(0, 0.5, 400), z=rng.random(400))
    terms = gdpar("y ~ s(x1) + s(x2) + s(z)", data).terms
    assert list(terms.index) == ["s(x1)", "s(x2)", "s(z)"]
    assert 5 < terms.edf["s(x1)"] < 12 and 1 <= terms.edf["s(x2)"] < 3
    assert terms.pvalue[:2].max() < 1e-10 and terms.pvalue["s(z)"] > 0.01


def test_a_factors_test_keeps_its_level_under_unequal_variance(rng):
    """The classical F test rejects in over a quarter of these."""
    d = pd.DataFrame({"g": np.repeat(list("abcde"), [10, 10, 40, 40, 40])})
    sd = np.where(d.g < "c", 3, 1)
    pvalues = [gdpar("y ~ g", d.assign(y=rng.normal(0, sd))).terms.pvalue["g"] for _ in range(60)]
    assert np.mean(np.array(pvalues) < 0.05) < 0.12


def test_terms_are_named_as_they_were_written(data):
    data = data.rename(columns={"x2": "a b"})
    fit = gdpar("y ~ I(x1**2) + s(t, by=`a b`) + C(site, Treatment('b'))", data)
    assert set(fit.terms.index) == {"I(x1**2)", "s(t, by=`a b`)", "C(site, Treatment('b'))"}
    assert {"I(x1**2)", "a b", "t:a b", "C(site, Treatment('b'))[T.a]"} < set(fit.coef.index)
