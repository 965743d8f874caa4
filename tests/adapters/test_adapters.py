"""Every adapter hands the battery the model's own distribution for the right rows."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pygam
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from statsmodels.discrete.truncated_model import HurdleCountModel

from gdpar import InputError, diagnose
from gdpar.adapters import account_of
from gdpar.adapters.request import Request
from gdpar.model.families import get_family
from gdpar.paths.folds import assign_folds

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels")
X = ["x1", "x2"]
F = sm.families


@pytest.fixture
def d(data, rng):
    """An outcome for each family, on a shuffled index."""
    n, eta = len(data), 0.5 * data.x1 + 0.1 * data.x2
    d = data.assign(w=rng.uniform(0.5, 3, n), n=rng.integers(2, 9, n), id=np.arange(n) % 50)
    return d.assign(
        count=rng.poisson(d.w * np.exp(eta) * rng.gamma(4, 1 / 4, n)),
        zeros=rng.poisson(3 * np.exp(eta)) * (rng.random(n) < 0.7),
        event=rng.binomial(1, expit(eta)),
        hits=rng.binomial(d.n, expit(eta)),
        size=rng.gamma(5, np.exp(0.3 * eta) / 5),
    ).set_axis(rng.permutation(n) + 1000)


def evidence_of(model, data=None, **arguments):
    return account_of(model, Request(data, **arguments)).reduced()[0]


def means(evidence):
    """The evidence's fitted means, in the user's order."""
    effects = 0 if evidence.unit_effects is None else evidence.unit_effects
    params = evidence.params | {"mu": evidence.params["mu"] + effects}
    return evidence.table.series(get_family(evidence.family).mean(params), "mean")


def exog(d):
    return sm.add_constant(d[X])


# Offsets and weights beyond the contract's cases. The family, whether the mean is beyond gdpar's
# link (None: barely), and the model.
STATSMODELS = {
    "glm exposure and offset": (
        "poisson",
        False,
        lambda d: sm.GLM(d["count"], exog(d), F.Poisson(), exposure=d.w, offset=d.n / 9),
    ),
    "gamma inverse": ("gamma", True, lambda d: smf.glm("size ~ x1", d, family=F.Gamma())),
    "gamma log": (
        "gamma",
        False,
        lambda d: smf.glm("size ~ x1", d, family=F.Gamma(F.links.Log()), var_weights=d.w),
    ),
    "cloglog": (
        "bernoulli",
        None,
        lambda d: smf.glm(
            "event ~ x1", d, family=F.Binomial(F.links.CLogLog()), offset=np.sin(d.x2) / 3
        ),
    ),
    "negbin": ("negbin", False, lambda d: smf.negativebinomial("count ~ x1", d, exposure=d.w)),
    "zip": ("zip", False, lambda d: sm.ZeroInflatedPoisson(d.zeros, exog(d))),
    "hurdle": ("hurdle_poisson", False, lambda d: HurdleCountModel(d.zeros, exog(d))),
    "gee": ("poisson", False, lambda d: smf.gee("count ~ x1", "id", d, family=F.Poisson())),
}


@pytest.mark.parametrize("name", STATSMODELS)
def test_statsmodels_means_are_the_models_own(d, name):
    family, flexible, make = STATSMODELS[name]
    result = make(d).fit(**({"maxiter": 200} if name == "zip" else {}))
    own = result.fittedvalues if name == "gee" else result.predict()
    evidence = evidence_of(result, d, time="t")
    assert (evidence.family, evidence.convergence.converged) == (family, True)
    assert flexible in (None, evidence.flexible)
    np.testing.assert_allclose(means(evidence), own, rtol=1e-7)
    np.testing.assert_array_equal(evidence.table.series(evidence.y, "y"), result.model.endog)
    assert set(evidence.covariates) <= {"x1", "x2"}
    assert diagnose(result, d, time="t").reg.verdict != "not_assessed"


def test_shares_and_rates_become_counts(d):
    d = d.assign(misses=d.n - d.hits)
    for result in (
        smf.glm("hits + misses ~ x1", d, family=F.Binomial()).fit(),
        smf.glm("I(hits / n) ~ x1", d, family=F.Binomial(), var_weights=d.n).fit(),
    ):
        evidence = evidence_of(result)
        assert evidence.family == "binomial"
        assert evidence.table.series(evidence.y, "y").tolist() == d.hits.tolist()
        np.testing.assert_allclose(means(evidence), result.fittedvalues * d.n)
    rate = smf.glm("I(count / w) ~ x1", d, family=F.Poisson(), var_weights=d.w).fit()
    evidence = evidence_of(rate)
    np.testing.assert_allclose(means(evidence), rate.fittedvalues * d.w)
    np.testing.assert_allclose(evidence.table.series(evidence.offset, ""), np.log(d.w))


def test_weights_set_each_rows_spread(d):
    result = smf.wls("y ~ x1", d, weights=d.w).fit()
    evidence = evidence_of(result)
    sd = evidence.table.series(np.exp(evidence.params["sigma"]), "sd")
    np.testing.assert_allclose(sd, np.sqrt(result.scale / d.w), rtol=0.01)
    assert diagnose(result).provenance.weights == "precision weights w"


@pytest.mark.parametrize("labels", ["unique", "repeated"])
@pytest.mark.parametrize("way", ["formula", "frames", "arrays", "mixed", "gee"])
def test_dropped_rows_stay_lined_up(d, labels, way):
    d = d if labels == "unique" else d.set_axis(np.arange(len(d)) % 7)
    d.iloc[[3, 50], 0] = np.nan
    result = {
        "formula": lambda: smf.ols("y ~ x1 + x2", d),
        "frames": lambda: sm.OLS(d.y, exog(d), missing="drop"),
        "arrays": lambda: sm.OLS(d.y.to_numpy(), exog(d).to_numpy(), missing="drop"),
        "mixed": lambda: smf.mixedlm("y ~ x1 + x2", d, groups="id", missing="drop"),
        "gee": lambda: smf.gee("y ~ x1 + x2", "id", d, missing="drop"),
    }[way]().fit()
    evidence = evidence_of(result, d.copy(), time="t")
    table = evidence.table
    assert table.dropped == {"x1": 2}
    assert evidence.covariates == X
    assert "y" not in table.spare
    np.testing.assert_array_equal(evidence.y, d.set_index("t").y[table.time.labels])


def test_data_may_be_reordered_or_larger_but_not_other_rows(d):
    result = smf.ols("y ~ x1", d[d.site != "a"]).fit()
    evidence = evidence_of(result, d.sort_index(), time="t")
    pd.testing.assert_series_equal(means(evidence), result.fittedvalues.sort_index().rename("mean"))
    assert evidence.table.rows_dropped == (d.site == "a").sum()
    with pytest.raises(InputError, match="does not hold"):
        diagnose(result, d.assign(x1=d.x1.to_numpy()[::-1]))
    result = smf.ols("y ~ x1", d).fit()
    d.sort_values("x1", inplace=True)
    with pytest.raises(InputError, match="changed since"):
        diagnose(result)


def test_a_transformed_outcome_cannot_explain_its_own_classes(d):
    evidence = evidence_of(smf.ols("np.log(size) ~ x1 + C(n)", d).fit())
    assert "size" not in evidence.table.spare
    assert evidence.covariates == ["x1", "n"]


def test_a_variable_from_outside_the_frame_is_a_covariate(d):
    dose = d.x2.to_numpy()
    evidence = evidence_of(smf.ols("y ~ x1 + dose", d).fit())
    np.testing.assert_array_equal(evidence.covariate_frame.dose, dose[evidence.table.position])


def test_a_glm_that_ran_away_is_not_taken_at_its_word(d):
    result = smf.glm("event ~ x1", d, family=F.Binomial(F.links.CLogLog()), offset=d.x1**2).fit()
    assert result.fittedvalues.min() > 1 - 1e-9
    assert diagnose(result, time="t").verdict == "not_assessed"


def held_out(model, d, columns, y, method="predict", **arguments):
    """scikit-learn's own cross-validation, on gdpar's rows and folds."""
    evidence = evidence_of(model, d, y=y, **arguments)
    rows = d.iloc[evidence.table.position]
    split = PredefinedSplit(assign_folds(evidence.table, 5, np.random.default_rng(0)))
    expected = cross_val_predict(model, rows[columns], rows[y], cv=split, method=method)
    return evidence, evidence.table.series(expected.reshape(len(rows), -1)[:, -1], "mean")


def test_a_pipeline_is_cross_fitted_and_left_unchanged(d):
    encode = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    model = make_pipeline(encode, DecisionTreeRegressor(random_state=1))
    before = pickle.dumps(model.fit(d[[*X, "site"]], d.y))
    evidence, expected = held_out(model, d, [*X, "site"], "y", unit="id")
    pd.testing.assert_series_equal(means(evidence), expected)
    assert evidence.flexible
    assert pickle.dumps(model) == before
    folds = pd.Series(assign_folds(evidence.table, 5, np.random.default_rng(0))).groupby(
        evidence.table.unit.codes
    )
    assert (folds.nunique() == 1).all()


def test_columns_that_a_pipeline_drops_can_still_explain_classes(d):
    d = d.assign(y=d.x1 + 5 * (d.site == "a") + np.sin(d.t**2), gappy=d.x1[:9])
    model = make_pipeline(make_column_transformer(("passthrough", X)), LinearRegression())
    report = diagnose(model.fit(d, d.y), d, y="y")
    assert (report.hom.verdict, report.hom.explaining_column) == ("fail", "site")
    assert report.rows.dropped == 0


def test_a_level_in_one_fold_only_does_not_stop_a_pipeline(d):
    d.iloc[0, d.columns.get_loc("site")] = "rare"
    model = make_pipeline(OneHotEncoder(), LinearRegression()).fit(d[["site"]], d.y)
    assert diagnose(model, d, y="y").rows.used == len(d)


def test_a_classifier_with_labels(d):
    d = d.assign(event=np.where(d.event, "sick", "well"))
    model = RandomForestClassifier(5, min_samples_leaf=40, random_state=0).fit(d[X], d.event)
    evidence, expected = held_out(model, d, X, "event", "predict_proba")
    np.testing.assert_allclose(means(evidence), expected)
    assert evidence.y.sum() == (d.event == "well").sum()


def test_an_unseeded_model_gives_the_same_answer_twice(d):
    model = DecisionTreeRegressor(splitter="random").fit(d[X].to_numpy(), d.y)
    first, second = (means(evidence_of(model, v, y="y", covariates=X)) for v in (d, d[::-1]))
    pd.testing.assert_series_equal(first, second[::-1])


def test_linear_estimators_give_their_own_means(d):
    linear = LinearRegression().fit(d[X], d.y)
    np.testing.assert_allclose(means(evidence_of(linear, d, y="y")), linear.predict(d[X]))
    logistic = LogisticRegression().fit(d[X], d.event)
    evidence = evidence_of(logistic, d, y="event")
    np.testing.assert_allclose(means(evidence), logistic.predict_proba(d[X])[:, 1])
    rates = PoissonRegressor().fit(d[X], d["count"] / d.w, sample_weight=d.w)
    evidence = evidence_of(rates, d, y="count", exposure="w")
    np.testing.assert_allclose(means(evidence), rates.predict(d[X]) * d.w)
    assert (evidence.family, evidence.flexible) == ("poisson", False)


def test_refits_use_the_exposure(d):
    model = HistGradientBoostingRegressor(loss="poisson", max_iter=1, learning_rate=1e-9)
    evidence = evidence_of(model, d, y="count", exposure="w", covariates=X)
    np.testing.assert_allclose(means(evidence) / d.w, d["count"].sum() / d.w.sum(), rtol=0.1)


@pytest.mark.parametrize(
    ("kind", "y"), [("LinearGAM", "y"), ("PoissonGAM", "count"), ("LogisticGAM", "event")]
)
def test_pygam_is_cross_fitted_at_its_own_penalties(d, kind, y):
    def make():
        knots = [d.x1.min(), d.x1.max()]
        return getattr(pygam, kind)(pygam.s(0, n_splines=6, lam=3, edge_knots=knots) + pygam.l(1))

    model = make().fit(d[X], d[y].values)
    coefficients = model.coef_.copy()
    evidence = evidence_of(model, d, y=y, covariates=X)
    rows, held = (
        d.iloc[evidence.table.position],
        assign_folds(evidence.table, 5, np.random.default_rng(0)) == 0,
    )
    expected = make().fit(rows[X][~held], rows[y][~held].values).predict_mu(rows[X][held])
    np.testing.assert_allclose(means(evidence)[rows.index[held]], expected, rtol=2e-3, atol=2e-3)
    np.testing.assert_array_equal(model.coef_, coefficients)


@pytest.mark.parametrize("family", ["gaussian", "lognormal", "gamma", "student_t"])
def test_an_array_is_taken_as_the_mean(d, family):
    mean = np.exp(0.15 * d.x1)
    evidence = evidence_of(mean.sort_values(), d, y="size", family=family)
    np.testing.assert_allclose(means(evidence), mean)


def test_an_array_alone_is_its_own_covariate(d):
    """The outcome's numerator goes with the predictions, and must not be taken for an input."""
    mean, cluttered = np.sin(d.x1) + (d.site == "b"), d.assign(numerator=d.y * d.w)
    assert evidence_of(mean.to_numpy(), cluttered, y="y").covariates == ["the prediction"]
    assert "covariates=" in diagnose(mean, cluttered, y="y").notes[0].text
    assert evidence_of(mean, d, y="y", covariates=["x2"]).covariates == ["x2"]


def test_draws_in_any_layout(d, rng):
    draws = rng.poisson(np.exp(0.5 * d.x1), (2, 100, len(d)))
    for layout in (draws, draws.reshape(200, -1), draws.reshape(200, -1).T):
        evidence = evidence_of(layout, d, y="count")
        assert evidence.family == "poisson"
        np.testing.assert_allclose(means(evidence), draws.mean(axis=(0, 1)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: diagnose(object(), d), r"no adapter for a object.*diagnose\(means, data"),
        (lambda d: diagnose(smf.ols("y ~ x1", d)), r"\.fit\(\)"),
        (lambda d: diagnose(smf.mnlogit("n ~ x1", d).fit(disp=0)), "MNLogit"),
        (lambda d: diagnose(smf.ols("y ~ x1", d).fit(), d, y="size"), "not the outcome"),
        (lambda d: diagnose(LinearSVC().fit(d[X], d.event), d, y="event"), "predict_proba"),
        (lambda d: diagnose(LinearRegression().fit(d[X].values, d.y), d, y="y"), "covariates="),
        (lambda d: diagnose(LogisticRegression().fit(d[X], d.event), d, y="n"), r"knows \[0, 1\]"),
        (lambda d: diagnose(sm.OLS(d.y.values, d.x1.values).fit(), d[::-1]), "another order"),
        (lambda d: diagnose(d.x1, d), "y="),
        (lambda d: diagnose(d.x1.to_numpy()[1:], d, y="y"), "400 rows"),
        (lambda d: diagnose(d.x1, d, y="event", family="bernoulli"), "logit scale"),
    ],
)
def test_what_cannot_be_diagnosed_says_why(d, call, message):
    with pytest.raises(InputError, match=message):
        call(d)


def test_no_library_is_imported_until_a_model_needs_it():
    script = "import sys; from gdpar import diagnose; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    libraries = "sklearn bambi pymc torch statsmodels.api lightgbm xgboost lifelines pyfixest glum"
    assert not {*libraries.split(), "linearmodels"} & set(loaded)
