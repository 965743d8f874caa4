"""Bambi models with their draws."""

import numpy as np
import pytest
from scipy.special import expit

from gdpar import InputError, diagnose
from gdpar.adapters import account_of
from gdpar.adapters.request import Request
from gdpar.model.families import get_family

bambi = pytest.importorskip("bambi")
xarray = pytest.importorskip("xarray")


def draws_near(rng, apart=0.0, **values):
    """A posterior that all but sits on these values, which spares compiling each model."""
    shift = np.array([[0.0], [apart]])
    posterior = xarray.Dataset(
        {k: (("chain", "draw"), rng.normal(v + shift, 1e-7, (2, 200))) for k, v in values.items()},
        {"chain": [0, 1], "draw": np.arange(200)},
    )
    return xarray.DataTree.from_dict({"posterior": posterior})


def test_a_sampled_mixed_model(data, rng):
    data = data.assign(id=[f"p{k % 40}" for k in data.t], x1=data.x1.mask(data.t == 9))
    data["y"] += np.tile(rng.normal(0, 0.6, 40), 10) + 2 * (data.t >= 250)
    model = bambi.Model("y ~ x1 + x2 + site + (1 | id)", data, dropna=True)
    idata = model.fit(500, 300, chains=2, cores=1, inference_method="nutpie", random_seed=1)
    variables = set(idata.posterior.data_vars)
    evidence = account_of((model, idata), Request(data, time="t")).reduced()[0]
    assert set(idata.posterior.data_vars) == variables
    own = np.median(model.predict(idata, inplace=False).posterior["mu"], axis=(0, 1))
    mean = evidence.table.series(evidence.params["mu"] + evidence.unit_effects, "mean")
    np.testing.assert_allclose(mean, own)
    assert evidence.covariates == ["x1", "x2", "site"]
    report = diagnose((model, idata), data, time="t")
    assert (report.rows.units, report.rows.gaps) == (40, {"x1": 1})
    assert report.convergence.details["R-hat"] < 1.05
    assert abs(report.reg.breaks[0].time - 250) < 5


@pytest.mark.parametrize(
    ("formula", "family", "further", "expected"),
    [
        ("k ~ x1 + offset(np.log(x2))", "poisson", {}, lambda eta, d: np.exp(eta) * d.x2),
        ("k ~ x1", "negativebinomial", {"alpha": 3}, lambda eta, d: np.exp(eta)),
        ("k ~ x1", "zero_inflated_poisson", {"psi": 0.7}, lambda eta, d: 0.7 * np.exp(eta)),
        ("p(k, n) ~ x1", "binomial", {}, lambda eta, d: d.n * expit(eta)),
        ("site['b'] ~ x1", "bernoulli", {}, lambda eta, d: expit(eta)),
        ("x2 ~ x1", "gamma", {"alpha": 3}, lambda eta, d: 1 / eta),
    ],
)
def test_each_family_gives_its_own_mean(data, rng, formula, family, further, expected):
    data = data.assign(k=rng.binomial(6, 0.4, len(data)), n=6 + data.t % 3)
    idata = draws_near(rng, Intercept=0.8, x1=0.1, **further)
    account = account_of((bambi.Model(formula, data, family), idata), Request(None))
    evidence = account.reduced()[0]
    mean = evidence.table.series(get_family(evidence.family).mean(evidence.params), "mean")
    np.testing.assert_allclose(mean, expected(0.8 + 0.1 * data.x1, data), rtol=1e-5)
    assert evidence.covariates == ["x1"]


def test_chains_that_disagree_give_no_pass(data, rng):
    model = bambi.Model("y ~ x1", data)
    report = diagnose((model, draws_near(rng, 1.0, Intercept=0.8, x1=1, sigma=1)), time="t")
    assert (report.verdict, report.convergence.converged) == ("not_assessed", False)
    with pytest.raises(InputError, match=r"\(model, idata\)"):
        diagnose(model, data)


def test_a_fixed_parameter_needs_no_draws(data, rng):
    model = bambi.Model("y ~ x1", data, priors={"sigma": 1.5})
    idata = draws_near(rng, Intercept=0.8, x1=1)
    evidence = account_of((model, idata), Request(None)).reduced()[0]
    np.testing.assert_allclose(np.exp(evidence.params["sigma"]), 1.5)


def test_every_grouping_is_kept(data, rng):
    data = data.assign(id=[f"p{k % 40}" for k in data.t], item=rng.integers(0, 12, len(data)))
    data["y"] += np.tile(rng.normal(0, 0.6, 40), 10) + rng.normal(size=12)[data.item]
    model = bambi.Model("y ~ x1 + x2 + (1 | id) + (1 | C(item)) + (1 | site:id)", data)
    idata = model.fit(100, 200, chains=2, cores=1, inference_method="nutpie", random_seed=1)
    evidence = account_of((model, idata), Request(data, time="t")).reduced()[0]
    sizes = {own.name: own.size for own in evidence.groupings}
    assert sizes == {"id": 40, "item": 12, "site:id": data.groupby(["site", "id"]).ngroups}
    assert (evidence.covariates, len(evidence.table.unit)) == (["x1", "x2"], 40)


def test_a_censored_outcome_is_sent_to_a_model_that_keeps_the_censoring(data, rng):
    data = data.assign(status=np.where(data.t % 4, "none", "right"))
    model = bambi.Model("censored(y, status) ~ x1", data)
    with pytest.raises(InputError, match=r"event\(seen\) ~ x1"):
        diagnose((model, draws_near(rng, Intercept=0.8, x1=1, sigma=1)))
