"""The spline path with the model's own errors, against statsmodels, pyGAM and closed forms."""

from functools import partial

import numpy as np
import pandas as pd
import pygam
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.othermod.betareg import BetaModel

import gdpar as package

gdpar = partial(package.gdpar, errors="model")
TERMS = "x1 * site + x2"


def same_slopes(fit, peer, se=True):
    terms = fit.coef.index
    assert_allclose(fit.coef.estimate, peer.params[terms], atol=1e-6)
    if se:
        assert_allclose(fit.coef.se, peer.bse[terms], rtol=1e-3)


def log_rate(data):
    return 1 + 0.4 * data.x1 - 0.1 * data.x2


def test_gaussian_matches_least_squares(data):
    fit, peer = gdpar(f"y ~ {TERMS}", data), smf.ols(f"y ~ {TERMS}", data).fit()
    same_slopes(fit, peer)
    assert fit.constants["sigma"] == pytest.approx(np.sqrt(peer.scale))
    new = data.iloc[:7]
    expected = peer.get_prediction(new).summary_frame(alpha=0.1)
    for interval, prefix in (("confidence", "mean_ci"), ("prediction", "obs_ci")):
        columns = ["mean", f"{prefix}_lower", f"{prefix}_upper"]
        assert_allclose(fit.predict(new, interval, 0.9), expected[columns], atol=1e-4)


def test_reference_is_the_population_mean(data):
    fit = gdpar(f"y ~ {TERMS}", data)
    reference = fit.theta_ref.loc["mu"]
    assert reference.estimate == pytest.approx(data.y.mean())
    assert reference.se == pytest.approx(data.y.sem(), rel=0.01)
    assert fit.delta.mu.mean() == pytest.approx(0, abs=1e-10)
    assert_allclose(fit.theta.mu, reference.estimate + fit.delta.mu)


def test_precision_weights_match_weighted_least_squares(data, rng):
    data["w"] = rng.uniform(0.2, 3, len(data))
    peer = smf.wls(f"y ~ {TERMS}", data, weights=data.w).fit()
    same_slopes(gdpar(f"y ~ {TERMS}", data, weights="w"), peer)


def test_poisson_with_exposure(data, rng):
    data["years"] = rng.uniform(0.5, 4, len(data))
    data["y"] = rng.poisson(data.years * np.exp(log_rate(data)))
    fit = gdpar(f"y ~ {TERMS} + offset(log(years))", data, family="poisson")
    peer = smf.glm(f"y ~ {TERMS}", data, family=sm.families.Poisson(), exposure=data.years).fit()
    same_slopes(fit, peer)
    assert_allclose(fit.predict(data)["mean"], peer.fittedvalues, rtol=1e-6)
    assert_allclose(fit.theta.mu, np.log(peer.fittedvalues / data.years), atol=1e-6)


def test_bernoulli_and_binomial(data, rng):
    data["n"] = rng.integers(1, 20, len(data))
    data["k"] = rng.binomial(data.n, expit(log_rate(data) - 1))
    data["y"] = (data.k > data.n / 2).astype(int)
    same_slopes(
        gdpar(f"y ~ {TERMS}", data, family="bernoulli"), smf.logit(f"y ~ {TERMS}", data).fit()
    )
    peer = smf.glm(f"k + I(n - k) ~ {TERMS}", data, family=sm.families.Binomial()).fit()
    same_slopes(gdpar(f"k | trials(n) ~ {TERMS}", data, family="binomial"), peer)


def test_gamma_and_lognormal(data, rng):
    data["y"] = rng.gamma(3, np.exp(log_rate(data)) / 3)
    family = sm.families.Gamma(sm.families.links.Log())
    peer = smf.glm(f"y ~ {TERMS}", data, family=family).fit(tol=1e-12)
    same_slopes(gdpar(f"y ~ {TERMS}", data, family="gamma"), peer, se=False)
    logged = smf.ols(f"np.log(y) ~ {TERMS}", data).fit()
    same_slopes(gdpar(f"y ~ {TERMS}", data, family="lognormal"), logged)


def test_negative_binomial(data, rng):
    data["y"] = rng.poisson(np.exp(log_rate(data)) * rng.gamma(2, 0.5, len(data)))
    model = smf.negativebinomial(f"y ~ {TERMS}", data)
    peer = model.fit(model.fit(maxiter=200).params, method="newton")
    fit = gdpar(f"y ~ {TERMS}", data, family="negbin")
    same_slopes(fit, peer)
    assert fit.constants["shape"] == pytest.approx(1 / peer.params["alpha"], rel=1e-4)


def test_beta(data, rng):
    mean = expit(log_rate(data) - 1)
    data["y"] = rng.beta(8 * mean, 8 * (1 - mean))
    model = BetaModel.from_formula(f"y ~ {TERMS}", data)
    peer = model.fit(model.fit().params, method="newton")
    same_slopes(gdpar(f"y ~ {TERMS}", data, family="beta"), peer)


def test_zero_inflated_poisson(data, rng):
    data["y"] = rng.poisson(np.exp(log_rate(data))) * (rng.random(len(data)) > 0.3)
    model = sm.ZeroInflatedPoisson.from_formula("y ~ x1 + x2", data)
    peer = model.fit(method="bfgs", maxiter=500, gtol=1e-10)
    same_slopes(gdpar("y ~ x1 + x2", data, family="zip"), peer, se=False)


def test_random_intercepts_match_mixed_lm(data, rng):
    data["id"] = rng.integers(0, 40, len(data))
    data["y"] += rng.normal(0, 0.8, 40)[data.id]
    fit, peer = (
        gdpar("y ~ x1 + x2", data, unit="id"),
        smf.mixedlm("y ~ x1 + x2", data, groups="id").fit(),
    )
    assert_allclose(fit.coef.estimate, peer.params[["x1", "x2"]], atol=1e-3)
    assert fit.constants["unit sd"] == pytest.approx(np.sqrt(peer.cov_re.iloc[0, 0]), rel=0.01)
    assert_allclose(fit.deviation.mu, [e.iloc[0] for e in peer.random_effects.values()], atol=5e-3)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_splines_match_pygam_at_equal_penalties(data, rng, family):
    theta = np.sin(2 * data.x1) + 0.2 * np.cos(data.x2) * data.t / 200
    data["z"] = data.t / 200
    data["y"] = rng.normal(theta, 0.5) if family == "gaussian" else rng.poisson(np.exp(theta))
    fit = gdpar("y ~ s(x1, lam=3) + s(x2, by=z, k=12, lam=0.5)", data, family=family)
    terms = pygam.s(0, lam=3) + pygam.s(1, by=2, n_splines=12, lam=0.5)
    x = data[["x1", "x2", "z"]].to_numpy()
    peer = (pygam.LinearGAM if family == "gaussian" else pygam.PoissonGAM)(terms, tol=1e-9)
    peer.fit(x, data.y.to_numpy())
    assert_allclose(fit.predict(data)["mean"], peer.predict(x), atol=2e-3)
    beyond = data.assign(x1=data.x1 * 1.2)
    expected = peer.predict(beyond[["x1", "x2", "z"]].to_numpy())
    assert_allclose(fit.predict(beyond)["mean"], expected, atol=0.01)


def test_reml_gives_each_term_its_own_smoothness(rng):
    d = pd.DataFrame(rng.uniform(-2, 2, (2000, 3)), columns=["wavy", "straight", "x"])
    truth = np.sin(4 * d.wavy) + d.straight + d.x * d.straight**2
    fit = gdpar("y ~ s(wavy) + s(straight) + s(straight, by=x)", d.assign(y=rng.normal(truth, 0.5)))
    assert np.std(fit.theta.mu - truth) < 0.08
    wavy, straight, varying = fit.report.curves
    assert np.std(wavy.estimate - np.sin(4 * wavy.at)) < 0.08
    assert np.std(straight.estimate - straight.at) < 0.03
    assert np.abs(varying.estimate - varying.at**2).mean() < 0.05


def test_a_smooth_for_each_level_of_a_factor(data, rng):
    truth = np.where(data.site == "a", np.sin(2 * data.x2), data.x2)
    fit = gdpar("y ~ s(x2, by=site)", data.assign(y=rng.normal(truth, 0.2)))
    assert np.std(fit.theta.mu - truth) < 0.07


def test_grouped_b_and_w_are_recovered(rng):
    d = pd.DataFrame(rng.normal(size=(4000, 3)), columns=["x1", "x2", "x3"])
    d -= d.mean()
    d["g"] = rng.integers(0, 8, len(d))
    references = np.linspace(1, 5, 8)
    own = references[d.g]
    d["y"] = rng.normal(own + 0.5 * d.x1 + 0.2 * d.x2 * own + 0.3 * (own - 3) * d.x3, 0.5)
    fit = gdpar("y ~ a(x1) + b(x2) + W(x3, anchor=3)", d, group="g")
    assert_allclose(fit.coef.estimate, [0.5, 0.2, 0.3], atol=0.02)
    assert_allclose(fit.theta_ref.loc["mu"].estimate, references, atol=0.08)
    spline = gdpar("y ~ x1 + b(x2) + W(x3, basis='bspline', df=4, anchor=3)", d, group="g")
    assert np.std(spline.theta.mu - fit.theta.mu) < 0.03


def test_b_is_derived_from_its_product_with_one_reference(data):
    plain, scaled = gdpar("y ~ x1 + x2", data), gdpar("y ~ x1 + b(x2)", data)
    product = scaled.coef.estimate["b(x2)"] * scaled.theta_ref.estimate["mu"]
    assert product == pytest.approx(plain.coef.estimate["x2"])


def test_further_parameters_and_outcomes(data, rng):
    data["y"] = rng.normal(data.x1, np.exp(0.3 * data.x2))
    data["k"] = rng.poisson(np.exp(log_rate(data)))
    fit = gdpar(["y ~ x1", "sigma ~ x2", "k ~ x1"], data, family=["gaussian", "poisson"])
    assert list(fit.theta) == ["y:mu", "y:sigma", "k:mu"]
    assert_allclose(fit.coef.estimate, [1, 0.3, 0.4], atol=3 * fit.coef.se.max())
    assert fit.coef.estimate["y:sigma: x2"] == pytest.approx(0.3, abs=0.1)
    assert list(fit.predict(data).columns) == [("y", "mean"), ("k", "mean")]
