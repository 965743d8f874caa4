"""One contract for every path: the same script runs, and recovers known truth.

Each distinct Bayesian model costs seconds to compile, so the tests share a few.
"""

from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose
from paths_cases import (
    GROUPED,
    GROUPED_TRUTH,
    REFERENCE,
    SLOPES,
    covariates,
    grouped,
    linear,
    outcome,
)

from gdpar import BayesOptions, HyperOptions, gdpar, load
from gdpar.model.families import FAMILIES
from gdpar.paths import PATHS

OTHER_TRUTHS = {"sigma": 0.7, "phi": 20, "zero": 0.3}


@pytest.fixture(params=PATHS)
def path(request):
    if not all(map(find_spec, PATHS[request.param])):
        pytest.skip(f"needs the {request.param} extra")
    return request.param


def within(frame, truth, errors=3.5):
    assert (np.abs(frame.estimate - truth) < errors * frame.se).all(), frame


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_recovers_the_truth(family, path, rng):
    formula, data = linear(family, rng, 600)
    fit = gdpar(formula, data, family=family, path=path)
    assert fit.report.convergence.converged
    within(fit.theta_ref, REFERENCE)
    within(fit.coef, SLOPES)
    assert fit.theta_ref.se.max() < 0.12 and fit.coef.se.max() < 0.12
    truths = {"phi": 2, "power": 0.5} if family == "tweedie" else OTHER_TRUTHS
    for name in truths.keys() & fit.constants.keys():
        assert fit.constants[name] == pytest.approx(truths[name], rel=0.25)
    assert fit.delta.mu.mean() == pytest.approx(0, abs=1e-9)
    assert_allclose(fit.theta.mu, fit.theta_ref.estimate["mu"] + fit.delta.mu)
    limits = fit.predict(data, "prediction", 0.9)
    assert data.y.between(limits.lower, limits.upper).mean() > 0.86
    assert limits["mean"].mean() == pytest.approx(data.y.mean(), rel=0.08)


def test_the_whole_model(path, rng, tmp_path):
    """Groups with b and W, units, a smooth, weights, an offset and a scale formula, at once."""
    data, references, theta = grouped(rng, 960)
    data["id"], data["w"] = np.arange(960) % 160, rng.uniform(0.5, 2, 960)
    data["z"], data["known"] = rng.uniform(-1, 1, (2, 960))
    bend, effects = np.cos(3 * data.z) - np.cos(3 * data.z).mean(), rng.normal(0, 0.4, 160)
    noise = 0.4 * np.exp(0.3 * data.x1) / np.sqrt(data.w)
    data["y"] = rng.normal(theta + bend + data.known + effects[data.id], noise)
    formulas = [f"{GROUPED} + s(z, k=8) + offset(known)", "sigma ~ x1"]
    options = BayesOptions(chains=2, draws=400)  # the other paths ignore these
    fit = gdpar(formulas, data, group="g", unit="id", weights="w", path=path, options=options)
    assert fit.report.convergence.converged
    within(fit.coef.loc[["x1", "b(x2)", "W(x3)", "sigma: x1"]], [*GROUPED_TRUTH, 0.3])
    within(fit.theta_ref.loc["mu"], references)
    within(fit.theta_ref.loc["sigma"], np.log(0.4))
    assert np.std(fit.theta.mu - theta - bend) < 0.15
    assert np.corrcoef(fit.deviation.mu, effects)[0, 1] > 0.85
    assert fit.constants["unit sd"] == pytest.approx(0.4, rel=0.2)

    seen = fit.predict(data[:8], "confidence")
    with pytest.warns(UserWarning, match="never saw"):
        unseen = fit.predict(data[:8].assign(g=99, x1=0, x2=0, x3=0), "confidence")
    assert_allclose(unseen["mean"], (3 + bend + data.known)[:8], atol=0.25)
    assert (unseen.upper - unseen.lower > 3 * (seen.upper - seen.lower)).all()
    fit.save(tmp_path / "fit.gdpar")
    assert load(tmp_path / "fit.gdpar").predict(data[:8], "confidence").equals(seen)


def test_random_effects(path, rng, tmp_path):
    """Correlated slopes, crossed with a second grouping."""
    data = covariates(rng, 1200, 2).assign(id=np.arange(1200) // 12, item=np.arange(1200) % 40)
    effects = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 0.25]], 100)
    theta = REFERENCE + data[["x1", "x2"]] @ SLOPES + 0.6 * rng.normal(size=40)[data.item]
    data["y"] = rng.normal(theta + effects[data.id, 0] + effects[data.id, 1] * data.x1, 0.7)
    formula, options = "y ~ x1 + x2 + (x1 | id) + (1 | item)", BayesOptions(chains=2)
    fit = gdpar(formula, data, path=path, options=options)
    assert fit.report.convergence.converged and fit.report.verdict != "invalid"
    within(fit.theta_ref, REFERENCE)
    within(fit.coef, SLOPES)
    assert_allclose(fit.variance_components.sd, [1, 0.5, 0.6], rtol=0.25)
    assert fit.variance_components["with intercept"].iloc[1] == pytest.approx(
        np.corrcoef(effects.T)[0, 1], abs=0.15
    )
    assert (np.std(fit.random_effects["id"] - effects, axis=0) < 0.3).all()
    limits = fit.predict(data[["x1", "x2"]], "prediction", 0.9)
    assert 0.86 < data.y.between(limits.lower, limits.upper).mean() < 0.95
    fit.save(tmp_path / "fit.gdpar")
    assert load(tmp_path / "fit.gdpar").variance_components.equals(fit.variance_components)
    if path == "bayes":
        assert fit.idata["posterior"]["item: intercept"].shape[2] == 40


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_absorbed_fixed_effects(family, path, rng, tmp_path):
    data = covariates(rng, 1500, 2).assign(firm=np.arange(1500) // 5, n=8)
    effects = 0.5 * rng.normal(size=300)[data.firm]
    data["x1"] += effects
    data["y"] = outcome(family, effects + data[["x1", "x2"]].to_numpy() @ SLOPES, rng)
    formula = f"y{' | trials(n)' * (family == 'binomial')} ~ x1 + x2 + C(firm)"
    fit = gdpar(formula, data, family=family, unit="firm", path=path)
    assert fit.report.convergence.converged and fit.report.verdict != "invalid"
    within(fit.coef[:2], SLOPES)
    within(fit.theta_ref, 0)
    assert len(fit.coef) == 301 and fit.delta.mu.mean() == pytest.approx(0, abs=1e-6)
    assert fit.constants == pytest.approx({"sigma": 0.7} if family == "gaussian" else {}, rel=0.06)
    fit.save(tmp_path / "fit.gdpar")
    assert (
        load(tmp_path / "fit.gdpar")
        .predict(data, "confidence")
        .equals(fit.predict(data, "confidence"))
    )


def test_a_model_without_covariates(path, data):
    reference = gdpar("y ~ 1", data, path=path).theta_ref.loc["mu"]
    assert reference.estimate == pytest.approx(data.y.mean(), abs=0.1 * data.y.sem())
    assert reference.se == pytest.approx(data.y.sem(), rel=0.06)


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_row_order_and_units_change_nothing(path, data, scale, shift):
    data["y"] += data.x1**2  # gives the networks something to learn
    other = data.assign(y=data.y * scale + shift, x2=data.x2 / scale + shift)[::-1]
    fit, again = (gdpar("y ~ x1 + x2", frame, time="t", path=path) for frame in (data, other))
    assert_allclose((again.theta.mu[::-1] - shift) / scale, fit.theta.mu, atol=0.02)
    assert again.constants["sigma"] / scale == pytest.approx(fit.constants["sigma"], rel=0.01)


def test_the_seed_fixes_the_result(path, data):
    data["y"] += data.x1**2
    first, same, other = (gdpar("y ~ x1 + x2", data, path=path, seed=s).theta for s in (1, 1, 2))
    assert first.equals(same)
    assert first.equals(other) == (path == "vcm")


def never_passes(fit, cause):
    assert not fit.report.convergence.converged
    assert cause in fit.report.convergence.finding
    assert fit.report.verdict == "not_assessed"


def test_separation_and_a_perfect_fit_are_named(path, data):
    split = data.assign(y=data.x1 > 0)
    never_passes(gdpar("y ~ x1 + x2", split, family="bernoulli", time="t", path=path), "separation")
    never_passes(gdpar("y ~ x1 + x2", data.assign(y=2 * data.x1), path=path), "perfect fit")


def test_a_fit_cut_short_never_passes(path, data):
    if path == "vcm":
        pytest.skip("has no settings to cut it short")
    options, cause = {
        "bayes": (BayesOptions(chains=2, draws=10), "too few effective draws"),
        "hyper": (HyperOptions(max_steps=30), "max_steps"),
    }[path]
    data["y"] += data.x1**2
    never_passes(gdpar("y ~ x1 + x2", data, time="t", path=path, options=options), cause)
