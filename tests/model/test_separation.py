"""Estimates at infinity, and fits that are hard to converge."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gdpar import gdpar, load
from gdpar.paths import PATHS


@pytest.fixture
def rare(data, rng):
    """The level "rare" has no events."""
    data["y"] = 1 * (rng.logistic(size=400) < data.x1)
    data.loc[:5, ["site", "y"]] = "rare", 0
    return data


@pytest.mark.parametrize("level", ["rare", "A baseline"])
def test_one_separated_level_is_named_and_the_other_rows_are_judged(rare, level, tmp_path):
    rare["site"] = rare.site.replace("rare", level)
    fit, rest = (gdpar("y ~ x1 + site", d, family="bernoulli", time="t") for d in (rare, rare[6:]))
    assert fit.report.verdict == rest.report.verdict == "conditionally_valid"
    assert "site" in fit.report.convergence.finding and "predicts 6 of" in fit.report.notes[0].text
    assert_allclose(fit.theta_ref, rest.theta_ref, atol=0.02)
    assert_allclose(fit.coef.loc["x1"][:4], rest.coef.loc["x1"][:4], rtol=0.03)
    assert np.isinf(fit.coef.filter(like="site", axis=0).estimate).sum() == (
        1 if level == "rare" else 3
    )
    row = fit.predict(rare[:1], "confidence").iloc[0]
    assert row["mean"] < 1e-4 and row.upper > 0.5
    fit.save(tmp_path / "fit")
    assert load(tmp_path / "fit").summary() == fit.summary()


@pytest.mark.parametrize("path", PATHS)
def test_every_path_goes_on_without_the_separated_rows(rare, path):
    fit = gdpar("y ~ x1 + site", rare, family="bernoulli", time="t", path=path)
    assert fit.report.reg.verdict == "pass" and fit.report.notes[0].kind == "separation"
    assert fit.coef.lower["x1"] < 1 < fit.coef.upper["x1"]


@pytest.mark.parametrize("family", ["hurdle_poisson", "hurdle_negbin"])
def test_a_hurdle_whose_positive_counts_are_all_one(data, rng, family):
    data["y"] = np.where(data.site == "c", rng.binomial(1, 0.6, 400), rng.poisson(2, 400))
    assert gdpar("y ~ site", data, family=family).coef.estimate["site[T.c]"] == -np.inf


def test_a_hurdle_that_one_level_always_clears(data, rng):
    data["y"] = rng.poisson(2, 400) + (data.site == "c")
    fit = gdpar(["y ~ x1", "zero ~ site"], data, family="hurdle_poisson")
    assert "zero: site[T.c]" in fit.report.convergence.finding
    assert fit.coef.upper["zero: site[T.c]"] == np.inf


@pytest.mark.parametrize("seed", range(12))
def test_wild_gammas_and_huge_counts_converge(seed):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"x": rng.normal(size=40)})
    costs = d.assign(y=rng.lognormal(d.x, 2.5))
    assert gdpar(["y ~ x", "shape ~ x"], costs, family="gamma").report.convergence.converged
    counts = d.assign(y=rng.poisson(rng.gamma(5, np.exp(20 + d.x) / 5)))
    assert gdpar("y ~ x", counts, family="negbin").coef.estimate["x"] == pytest.approx(1, abs=0.3)
