"""Frequency weights equal repeated rows, and sampling weights give the population's answers."""

import numpy as np
import pandas as pd
import pytest
from judging import SCENARIOS, judge, make_case
from numpy.testing import assert_allclose

from gdpar import InputError, compare, diagnose, gdpar
from gdpar.paths import PATHS


@pytest.fixture
def counted(data, rng):
    data = data.assign(w=rng.integers(0, 4, 400), id=data.t % 40, t=data.t // 5)
    data["y"] += rng.normal(size=40)[data.id]
    return data.assign(k=rng.poisson(np.exp(0.3 * data.y)))


def both(d, formula, **arguments):
    weighted = gdpar(formula, d, weights="w", weight_kind="frequency", **arguments)
    return weighted, gdpar(formula, d.loc[d.index.repeat(d.w)], **arguments)


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("y ~ x1 * site + scale(x2)", {}),
        ("y ~ s(x1, by=x2)", {"time": "t"}),
        ("y ~ x1", {"unit": "id", "group": "site"}),
        ("k ~ x1 + site", {"family": "negbin", "time": "t"}),
        ("k ~ x1", {"family": "poisson", "unit": "id", "errors": "model"}),
    ],
)
def test_frequency_weights_equal_repeated_rows(counted, formula, arguments):
    weighted, repeated = both(counted, formula, **arguments)
    assert len(weighted._fitted.table) == np.count_nonzero(counted.w)
    for name in ("coef", "theta_ref"):
        assert_allclose(
            *(getattr(fit, name).iloc[:, :4] for fit in (weighted, repeated)), atol=2e-3
        )
    assert weighted.aic == pytest.approx(repeated.aic, abs=0.05)
    assert weighted.report.rows.used == repeated.report.rows.used
    for name, condition in weighted.report.conditions.items():
        assert condition.verdict == repeated.report.conditions[name].verdict


@pytest.mark.parametrize("path", PATHS)
def test_a_contingency_table_of_49_million(path):
    d = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [20e6, 5e6, 12e6, 12e6]})
    fit = gdpar("y ~ x", d, family="bernoulli", weights="n", path=path)
    assert fit.coef.estimate["x"] == pytest.approx(np.log(4), abs=1e-3)
    assert fit.coef.se["x"] == pytest.approx(np.sqrt(np.sum(1 / d.n)), rel=0.06)
    assert fit.report.rows.used == 49_000_000 and fit.report.verdict != "invalid"


def test_rows_too_rare_to_be_drawn_are_labelled_too():
    y = np.linspace(-5, 11, 161)
    d = pd.DataFrame(
        {"y": y, "n": np.ceil(1e6 * (np.exp(-(y**2) / 2) + np.exp(-((y - 6) ** 2) / 2)))}
    )
    fit = gdpar("y ~ 1", d, weights="n", weight_kind="frequency")
    hom = fit.report.hom
    assert (hom.labels[y < 2] == "class 1").all() and (hom.labels[y > 4] == "class 2").all()
    assert_allclose([p.reference.estimate for p in hom.populations], [0, 6], atol=0.02)
    assert (
        sum(p.rows for p in hom.populations)
        == d.n.sum()
        == fit.remedy().before_after.rows[1:].sum()
    )


def test_what_splits_or_ranks_individuals_counts_them(counted):
    weighted, repeated = both(counted, "y ~ x1", time="t")
    assert_allclose(*(fit.predict(counted, "conformal", 0.8) for fit in (weighted, repeated)))
    assert weighted.contrast().pvalue == pytest.approx(repeated.contrast().pvalue)
    assert compare(weighted, both(counted, "y ~ x1 + x2", time="t")[0]).rows == counted.w.sum()
    assert weighted.monitor().update(counted.assign(t=counted.t + 80)).rows == counted.w.sum()


def test_sampling_weights_give_the_populations_reference_at_any_scale(data, rng):
    data["w"] = np.exp(data.x1)
    fit, scaled = (
        gdpar("y ~ x1", data.assign(w=data.w * by), weights="w", weight_kind="sampling")
        for by in (1, 1e9)
    )
    mean = np.average(data.y, weights=data.w)
    assert fit.theta_ref.estimate["mu"] == pytest.approx(mean) == fit.report.reference
    linearised = np.linalg.norm(data.w * (data.y - mean)) / data.w.sum()
    assert fit.theta_ref.se["mu"] == pytest.approx(linearised, rel=0.1)
    assert_allclose(fit.coef, scaled.coef)
    assert np.isnan(fit.aic) and "sampling weights w" in fit.summary()


@pytest.mark.parametrize("name", ["survey_of_both_tails", "survey_whose_design_changes"])
def test_what_the_sampling_alone_made_is_no_finding(name):
    case = make_case(name, 1)
    assert not judge(SCENARIOS[name][0], case, 0).wrong
    assert gdpar(case.formula, case.data, time="t").report.verdict == "invalid"
    means = gdpar(case.formula, case.data, **case.options).predict(case.data)["mean"]
    report = diagnose(means, case.data, y="y", covariates=["x1", "x2", "x3"], **case.options)
    assert report.verdict != "invalid"


@pytest.mark.parametrize(
    "name",
    [
        "survey_that_misses_a_class",
        "survey_with_a_shift",
        "survey_with_a_subgroup",
        "table_of_millions_with_a_shift",
    ],
)
def test_a_violation_in_the_population_is_found(name):
    assert not judge(SCENARIOS[name][0], make_case(name, 1), 0).wrong


def test_an_unknown_kind_is_refused(data):
    with pytest.raises(InputError, match="Did you mean 'sampling'"):
        gdpar("y ~ x1", data, weights="x2", weight_kind="sampled")
