"""The average effect of a treatment, and its report."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from treatment import DESIGNS, run

from gdpar import BayesOptions, HyperOptions, InputError, effect
from gdpar.core.table import clean
from gdpar.paths.folds import assign_folds


@pytest.fixture
def d(rng):
    d = pd.DataFrame({"a": rng.normal(size=600), "b": rng.normal(size=600)})
    d = d.assign(given=rng.random(600) < expit(0.7 * d.a), dose=d.a + rng.normal(size=600))
    return d.assign(y=2 * d.a + d.b + 1.5 * d.given + 0.5 * d.dose + rng.normal(size=600))


def in_folds(d, treatment):
    """The rows in gdpar's order, and its folds."""
    table = clean(d, ["y", "a", "b", treatment])
    return d.iloc[table.position], assign_folds(table, 5, np.random.default_rng(0))


@pytest.fixture
def one_split(monkeypatch):
    monkeypatch.setattr("gdpar.treatment.nuisance.MOST_REPEATS", 1)


@pytest.mark.parametrize("learner", [None, LinearRegression()])
def test_a_dose_gets_the_regression_of_residuals_on_residuals(d, learner, one_split):
    rows, fold = in_folds(d, "dose")
    left = {
        name: rows[name]
        - cross_val_predict(
            LinearRegression(), rows[["a", "b"]], rows[name], cv=PredefinedSplit(fold)
        )
        for name in ("y", "dose")
    }
    peer = smf.ols("y ~ 0 + dose", pd.DataFrame(left)).fit(cov_type="HC1")
    found = effect("y ~ a + b", d, treatment="dose", learner=learner).theta_ref.iloc[0]
    assert found.estimate == pytest.approx(peer.params.dose)
    assert found.se == pytest.approx(peer.bse.dose, rel=0.01)


@pytest.mark.parametrize(
    "learner", [None, (LinearRegression(), LogisticRegression(C=1e9, tol=1e-9))]
)
def test_a_yes_no_treatment_gets_augmented_inverse_probability_weights(d, learner, one_split):
    (rows, fold), scores = in_folds(d, "given"), []
    for k in range(5):
        seen, held = rows[fold != k], rows[fold == k]
        chance = smf.logit("I(1 * given) ~ a + b", seen).fit(disp=0).predict(held)
        off, on = (
            smf.ols("y ~ a + b", arm).fit().predict(held) for _, arm in seen.groupby("given")
        )
        gap = np.where(held.given, (held.y - on) / chance, (off - held.y) / (1 - chance))
        scores.append(on - off + gap)
    scores = pd.concat(scores)
    found = effect("y ~ a + b", d, treatment="given", learner=learner).theta_ref.iloc[0]
    assert (found.estimate, found.se) == pytest.approx((scores.mean(), scores.sem()), rel=1e-3)


@pytest.mark.parametrize("name", DESIGNS)
def test_each_design_is_judged_rightly(name):
    _, wrong, _, raised = run(name, 1)
    assert not wrong and not raised


def test_curved_confounding_is_removed_where_a_line_leaves_it():
    design = DESIGNS["a constant effect"]
    data = design.data(np.random.default_rng(0))
    straight = smf.ols("y ~ a + b + given", data).fit().conf_int().loc["given[T.True]"]
    found = effect("y ~ s(a) + s(b)", data, treatment="given").theta_ref.iloc[0]
    assert found.lower < 1 < found.upper < straight[0]


def test_a_change_is_dated_with_each_regimes_effect():
    reg = DESIGNS["the effect ends"].fit(0).report.reg
    assert reg.breaks[0].lower <= 900 <= reg.breaks[0].upper
    for population, truth in zip(reg.populations, (1, 0), strict=True):
        assert population.reference.lower < truth < population.reference.upper
    assert reg.labels.value_counts().tolist() == [own.rows for own in reg.populations]


def test_a_carrying_subgroup_is_named():
    design = DESIGNS["one site in five carries it"]
    data = design.data(np.random.default_rng(0))
    clos = effect("y ~ s(a) + s(b) + site", data, treatment="given").report.clos
    assert "site = q" in clos.finding and set(data.site[clos.members]) == {"q"}


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("bayes", BayesOptions(draws=100, tune=100, chains=2, retry=False)),
        ("hyper", HyperOptions(hidden=(4,), max_steps=100)),
    ],
)
def test_the_other_paths_agree(d, path, options):
    pytest.importorskip({"bayes": "pymc", "hyper": "torch"}[path])
    own, other = (
        effect("y ~ a + b", d, treatment="dose", path=name, options=options).theta_ref.iloc[0]
        for name in ("vcm", path)
    )
    assert other.estimate == pytest.approx(own.estimate, abs=own.se / 2)


def test_the_report_says_what_it_assumes_in_every_form(d):
    found = effect("y ~ a + b + given", d, treatment="given", time=False)
    assert found.report.verdict == "valid"
    assert found.expected_treatment.index.equals(d.index)
    for text in (str(found), found.report.to_html(), found.report.to_markdown()):
        assert "no hidden confounding" in " ".join(text.split())
    assert json.loads(found.report.to_json())["overlap"]["verdict"] == "pass"
    assert max(map(len, str(found.report).splitlines())) <= 80
    found.plot().canvas.draw()


def test_the_result_ignores_row_order_labels_and_units(d):
    first = effect("y ~ a + b", d, treatment="given").theta_ref.iloc[0]
    other = d.assign(y=1000 * d.y + 5, a=d.a / 9, given=np.where(d.given, "tablet", "placebo"))
    second = effect("y ~ a + b", other[::-1], treatment="given").theta_ref
    assert second.index[0] == "given, tablet against placebo"
    assert second.iloc[0, :4].tolist() == pytest.approx((1000 * first[:4]).tolist())
    drug = other.replace("tablet", "drug")
    assert effect("y ~ a + b", drug, treatment="given").theta_ref.estimate.iloc[0] > 1000


def test_a_treatment_that_the_time_decides_is_refused(d):
    with pytest.raises(InputError, match="and the time all but decide"):
        effect("y ~ a", d.assign(t=d.index, after=d.index >= 300), treatment="after", time="t")


def test_rows_without_overlap_are_left_out_and_counted(d):
    d = d.assign(ward=np.where(d.index % 5, "open", "closed"))
    d = d.assign(given=d.given & (d.ward == "open"))
    d = d.assign(y=d.a + 2 * d.given + 9 * (d.ward == "closed") + d.dose - d.a)
    found = effect("y ~ a + ward", d, treatment="given", time=False)
    assert (found.report.overlap.verdict, found.report.verdict) == (
        "caution",
        "conditionally_valid",
    )
    assert found.report.rows.dropped == 120
    assert found.theta_ref.lower.iloc[0] < 2 < found.theta_ref.upper.iloc[0]


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ a", {"treatment": "gvien"}, "given"),
        ("y ~ a * given", {}, "Leave the treatment"),
        ("y ~ a", {"treatment": "arm"}, "two of several arms"),
        ("y ~ a", {"treatment": "one"}, "varies"),
        ("y ~ a", {"treatment": "cut"}, "all but decide"),
        ("y ~ a", {"treatment": "few"}, "rows in each arm"),
        ("y | event(cut) ~ a", {}, "censored"),
        ("y ~ a + (1 | arm)", {}, "unit="),
        ("y ~ a", {"learner": RandomForestClassifier()}, "is a classifier"),
        ("y ~ a", {"learner": "forest"}, "scikit-learn estimator"),
    ],
)
def test_what_cannot_be_estimated_says_why(d, formula, arguments, message):
    t = d.index.to_numpy()
    d = d.assign(arm=np.resize([*"abc"], len(d)), one=1, cut=d.a > 0, few=t < 4)
    with pytest.raises(InputError, match=message):
        effect(formula, d, **{"treatment": "given"} | arguments)
