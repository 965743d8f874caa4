"""The Bayesian path against closed forms, quadrature and ArviZ."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from paths_cases import covariates
from scipy import optimize, signal, stats

from gdpar import BayesOptions, InputError, gdpar, load
from gdpar.estimation.spec import Spec
from gdpar.model.families.base import NUMPY
from gdpar.model.layout import Layout
from gdpar.model.problem import Problem
from gdpar.paths import vcm
from gdpar.paths.bayes.density import EveryRow, Posterior, SumsOfSquares
from gdpar.paths.bayes.estimates import joint_median
from gdpar.paths.bayes.mixing import rhat_and_ess
from gdpar.paths.bayes.priors import unknowns
from gdpar.paths.options import Prior

az = pytest.importorskip("arviz")
pytest.importorskip("nutpie")

FORMULA = "y ~ x1 + x2"


def bayes(data, formula=FORMULA, **options):
    return gdpar(formula, data, path="bayes", options=BayesOptions(**options))


def posterior_of(formula, data, unit=None, group=None, weights=None):
    """The density that would be compiled, to be evaluated in NumPy."""
    spec = Spec.of(formula, "gaussian")
    formula, table = spec.outcomes[0], spec.table(data, None, unit, group, weights, None)
    problem = Problem.build(formula, table, Layout.of(formula, table))
    start = vcm.penalised_fit(problem, {})
    model = problem.likelihood({})
    return Posterior.of(model, start.solution, *unknowns(problem, start, {})), (
        model,
        start.solution,
    )


def test_weak_priors_give_the_classical_t_posterior(data):
    small = data[:15]
    fit, peer = bayes(small, draws=4000), smf.ols(FORMULA, small).fit()
    draws = fit.idata["posterior"]["coef"].sel(term="x1").values.ravel()
    standardised = (draws - peer.params["x1"]) / peer.bse["x1"]
    levels = [0.025, 0.25, 0.5, 0.75, 0.975]
    assert_allclose(np.quantile(standardised, levels), stats.t(12).ppf(levels), atol=0.15)


def test_correlated_terms_are_not_shrunk(data):
    data["x2"] = data.x1 + 0.01 * data.x2
    data["y"] += 100 * (data.x2 - data.x1)
    fit, peer = bayes(data), smf.ols(FORMULA, data).fit()
    assert_allclose(fit.coef.estimate, peer.params[1:], atol=0.15 * peer.bse["x1"])
    assert_allclose(fit.theta.mu, peer.fittedvalues, atol=0.02)


def test_own_priors_give_the_conjugate_posterior(data):
    priors = {"x2": Prior(mean=0.3, scale=0.05), "sigma": Prior(mean=np.log(2), scale=1e-4)}
    options = BayesOptions(priors=priors)
    fit = gdpar("y ~ x1 + x2", data, path="bayes", options=options, errors="model")
    x = (data[["x1", "x2"]] - data[["x1", "x2"]].mean()).to_numpy()
    covariance = np.linalg.inv(x.T @ x / 4 + np.diag([0, 400]))
    assert_allclose(fit.coef.estimate, covariance @ (x.T @ data.y / 4 + [0, 120]), atol=0.01)
    assert_allclose(fit.coef.se, np.sqrt(np.diag(covariance)), rtol=0.05)
    assert fit.constants["sigma"] == pytest.approx(2, rel=1e-3)


def test_a_prior_on_b_is_not_on_its_product(data):
    fit = bayes(
        data.assign(y=data.y + 5),
        "y ~ x1 + b(x2)",
        priors={"b(x2)": {"mean": -0.07, "scale": 1e-4}},
    )
    assert fit.coef.estimate["b(x2)"] == pytest.approx(-0.07, abs=1e-3)
    assert np.median(fit.idata["posterior"]["coef"].sel(term="b(x2)")) == pytest.approx(
        -0.07, abs=1e-3
    )


def test_priors_and_draws_of_several_outcomes(data):
    data["z"] = -data.y
    fit = bayes(data, [FORMULA, "z ~ x1 + x2"], priors={"z:mu: x1": Prior(mean=-0.5, scale=1e-3)})
    assert fit.coef.estimate["z:mu: x1"] == pytest.approx(-0.5, abs=0.01)
    assert fit.coef.estimate["y:mu: x1"] == pytest.approx(1, abs=0.2)
    assert set(fit.idata["log_likelihood"].data_vars) == {"y", "z"}


def test_bad_settings_are_named(data):
    with pytest.raises(InputError, match="Did you mean 'sigma'"):
        bayes(data, priors={"sigmo": Prior(scale=1)})
    with pytest.raises(InputError, match="scale"):
        BayesOptions(priors={"x1": {"scale": 0}})
    with pytest.raises(InputError, match="fewer chains or draws"):
        bayes(data, draws=10**8)
    with pytest.raises(InputError, match="path='bayes'"):
        _ = gdpar(FORMULA, data).idata


def test_idata_serves_arviz(data, tmp_path):
    data = data.set_axis([f"r{k}" for k in range(len(data))])[::-1]
    bayes(data, draws=250, priors={"x1": Prior(scale=9, df=4)}).save(tmp_path / "fit.gdpar")
    fit = load(tmp_path / "fit.gdpar")
    idata, peer = fit.idata, smf.ols(FORMULA, data).fit()
    assert list(idata["observed_data"]["row"].values) == list(data.index)
    assert_allclose(idata["observed_data"]["y"], data.y)
    # Leave-one-out predictions have a closed form in a linear model.
    leverage = peer.get_influence().hat_matrix_diag
    exact = stats.norm.logpdf(peer.resid / (1 - leverage), 0, np.sqrt(peer.scale / (1 - leverage)))
    loo = az.loo(idata)
    assert (loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) == pytest.approx(exact.sum(), abs=2)
    replicas = idata["posterior_predictive"]["y"].values
    assert_allclose(replicas.mean(axis=(0, 1)), peer.fittedvalues, atol=0.2)
    assert replicas.std(axis=(0, 1)).mean() == pytest.approx(np.sqrt(peer.scale), rel=0.03)
    assert len(az.summary(idata)) == 4
    for word in ("R-hat", "ESS", "divergences"):
        assert word in str(fit.report)


def test_rhat_and_ess_agree_with_arviz(rng):
    noise = rng.normal(size=(4, 600, 4))
    draws = np.stack([signal.lfilter([1], [1, -rho], noise[..., 0]) for rho in (0, 0.8, -0.3)], 2)
    apart, wider = (
        noise[..., 1] + np.arange(4)[:, None] / 4,
        noise[..., 2] * np.arange(1, 5)[:, None],
    )
    draws = np.dstack([draws, apart, wider])
    rhat, ess = rhat_and_ess(draws)
    assert_allclose(rhat, [float(az.rhat(draws[..., j])) for j in range(5)], rtol=1e-4)
    assert_allclose(ess, [float(az.ess(draws[..., j])) for j in range(5)], rtol=0.03)


def test_the_joint_median(rng):
    skewed = rng.exponential([1, 1e6], (20_000, 2))
    assert_allclose(joint_median(skewed), np.log(2) * np.array([1, 1e6]), rtol=0.03)
    tied = rng.normal(size=(500, 2)) @ [[1, -1], [1e-6, 1e-6]]
    assert abs(joint_median(tied).sum()) < 1e-6


@pytest.mark.parametrize("absorbed", ["", " + C(id)"])
def test_sums_of_squares_equal_the_sum_over_rows(data, rng, absorbed):
    data["w"], data["id"] = rng.uniform(0.5, 2, len(data)), np.arange(len(data)) % 60
    posterior, model = posterior_of(
        f"y ~ s(x1) + offset(x2){absorbed}", data, group="site", weights="w"
    )
    assert isinstance(posterior.likelihood, SumsOfSquares)
    states = posterior.whitening.point(rng.normal(0, 3, (5, posterior.whitening.size))).state
    short, long = (
        [likelihood.loglik(state, [], NUMPY) for state in states]
        for likelihood in (posterior.likelihood, EveryRow.of(*model))
    )
    assert_allclose(np.diff(short), np.diff(long), rtol=1e-6)


def test_the_whitening_has_the_jacobian_that_it_reports(data, rng):
    data["id"] = np.arange(len(data)) % 12
    formula = "y ~ s(x1, k=6) + s(x2, k=5) + (x1 + x2 | id) + (x1 | item)"
    whitening = posterior_of(formula, data.assign(item=data.index // 60), "id", "site")[0].whitening

    def unknowns_at(z):
        point = whitening.point(z)
        return np.concatenate(
            [point.free, point.log_sds, np.arctanh(point.partials), *point.standardised]
        )

    gaps = [
        np.linalg.slogdet(optimize.approx_fprime(z, unknowns_at))[1]
        - whitening.point(z).log_jacobian
        for z in rng.normal(size=(4, whitening.size))
    ]
    assert np.ptp(gaps) < 1e-3


def test_pooling_has_the_marginal_posterior_of_a_one_way_layout(rng):
    """With sigma fixed, all is Gaussian given the groups' sd, so it integrates out exactly."""
    data = covariates(rng, 60, 0).assign(g=np.arange(60) % 6)
    data["y"] = rng.normal(rng.normal(size=6)[data.g])
    posterior, _ = posterior_of("y ~ 1", data, group="g")
    whitening, priors = posterior.whitening, posterior.free_priors
    rest, found, exact = [0, *range(3, whitening.size)], [], []
    for position in (-3.0, 0.0, 3.0):

        def place(values, position=position):
            z = np.array([0, 0, position, *np.zeros(6)])
            z[rest] = values
            return z

        def cost(values):
            return -sum(posterior.terms(place(values), np, NUMPY).values())

        best = optimize.minimize(cost, np.zeros(7))
        bend = optimize.approx_fprime(best.x, lambda v: optimize.approx_fprime(v, cost, 1e-3), 1e-3)
        found.append(-best.fun - np.linalg.slogdet(bend)[1] / 2)
        point = whitening.point(place(best.x))
        sd, sigma = np.exp([point.log_sds[0], point.state[-1]])
        same_group = np.equal.outer(data.g.to_numpy(), data.g.to_numpy())
        covariance = sigma**2 * np.eye(60) + sd**2 * same_group + np.exp(2 * priors["sigma"][0])
        centre = np.full(60, whitening.origin[0] + priors["mu"][0])
        prior = stats.t.logpdf(sd / data.y.std(ddof=0), 3) + np.log(sd)
        exact.append(stats.multivariate_normal.logpdf(data.y, centre, covariance) + prior)
    assert_allclose(np.diff(found), np.diff(exact), atol=0.01)
