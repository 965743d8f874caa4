"""The battery's error law and mixture: densities, and analytic against numerical derivatives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.mixture import GaussianMixture

from gdpar.model.families.mixture import Mixture
from gdpar.model.families.sinh_arcsinh import SinhArcsinh
from gdpar.model.likelihood import Likelihood
from gdpar.model.predictor import Predictor
from gdpar.model.solver import Control, solve


def test_without_skew_or_tail_the_law_is_normal():
    r = np.linspace(-5, 5, 11)
    assert_allclose(SinhArcsinh().exact(r).loglik, stats.norm.logpdf(r), atol=1e-6)


@pytest.mark.parametrize(("skew", "tail"), [(0.8, -0.5), (-1.5, 0.4), (0.0, 1.0)])
def test_density_intervals_and_quantiles_agree(skew, tail):
    law, scores = SinhArcsinh(skew, tail), np.array([-1.5, 0.7])
    edges = law.at(scores)
    mass = integrate.quad(lambda r: np.exp(law.exact(np.array([r])).loglik[0]), *edges)[0]
    assert mass == pytest.approx(np.diff(special.ndtr(scores))[0])
    assert np.exp(law.between(edges[:, None]).loglik[0]) == pytest.approx(mass)
    assert law.information[0, 0] == pytest.approx(1)


@pytest.mark.parametrize("rounded", [False, True])
def test_the_scores_are_the_derivatives_of_the_density(rounded, rng):
    family, y = Mixture(3, ["contamination"], {}, floor=0.3), rng.normal(0, 2, 40)
    params = {name: rng.normal(0, 0.4) for name in family.parameters}
    params["background"] = stats.cauchy.logpdf(y)[:, None]
    if rounded:
        params["edges"] = np.c_[np.where(y < -2, -np.inf, y - 0.4), y + 0.4]
    scores, _ = family.derivatives(y, params)
    for name in family.parameters:
        up, down = (family.logpdf(y, params | {name: params[name] + h}) for h in (1e-6, -1e-6))
        assert_allclose(scores[name], (up - down) / 2e-6, atol=1e-5, err_msg=name)


def test_the_solver_finds_the_mixture_that_scikit_learn_does(rng):
    y = np.where(rng.random(3000) < 0.3, rng.normal(3, 0.6, 3000), rng.normal(size=3000))
    family = Mixture(2, ["none"], dict.fromkeys(["skew", "tail", "none"], (0, 0)))
    predictors = {name: Predictor(np.empty((3000, 0))) for name in family.parameters}
    model = Likelihood(family, y, predictors, {"background": np.full((3000, 1), -60.0)})
    start = 2.0 * (np.array(family.parameters) == "gap1")
    found = solve(model, start, control=Control(tolerance=1e-8, conjugate=True))
    own = dict(zip(family.parameters, found.state))
    peer = GaussianMixture(2, means_init=[[0], [2]], tol=1e-10, max_iter=999).fit(y[:, None])
    assert not found.trouble
    assert_allclose([own["mu"], own["mu"] + own["gap1"]], peer.means_[:, 0], atol=0.005)
    assert special.expit(own["gate1"]) == pytest.approx(peer.weights_[1], abs=0.002)
