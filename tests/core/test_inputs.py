"""Untidy and bad input gets the same right result through gdpar(), diagnose() and the command."""

import json
import re
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from sklearn.linear_model import LinearRegression, LogisticRegression

from gdpar import IdentifiabilityError, InputError, diagnose, gdpar
from gdpar.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels")
FORMULA = "y ~ x1 + x2 + site"
CONDITIONS = ("hom", "reg", "clos")


def by_library(frame, formula, **arguments):
    return gdpar(formula, frame, **arguments).report.to_json()


def by_array(frame, formula, **arguments):
    """diagnose() on fitted means, so that no other library sees the input first."""
    y, *covariates = (name.strip(" `") for name in re.split("[~+]", formula))
    means = np.full(len(frame), 0.5)
    return diagnose(means, frame, y=y, covariates=covariates, **arguments).to_json()


def by_statsmodels(frame, formula, family="gaussian", weights=None, **arguments):
    kind = {"gaussian": "Gaussian", "bernoulli": "Binomial", "poisson": "Poisson"}[family]
    weighting = {} if weights is None else {"var_weights": frame[weights]}
    result = smf.glm(formula, frame, family=getattr(sm.families, kind)(), **weighting).fit()
    return diagnose(result, frame, **arguments).to_json()


@pytest.fixture
def report(request, tmp_path):
    """The report as plain data, by one of the ways in. Each raises InputError on bad input."""

    def by_command(frame, formula, **arguments):
        frame.to_csv(tmp_path / "data.csv", index=False)
        options = [part for name, value in arguments.items() for part in (f"--{name}", value)]
        command = ["check", str(tmp_path / "data.csv"), "--formula", formula, "--json", *options]
        result = CliRunner().invoke(main, command)
        assert result.exit_code < 4, result.stderr
        if result.exit_code == 2:
            raise InputError(result.stderr)
        return result.stdout

    route = (globals() | locals())[f"by_{request.param}"]
    return lambda frame, formula=FORMULA, **more: json.loads(route(frame, formula, **more))


def through(*routes):
    return pytest.mark.parametrize("report", ["library", "command", *routes], indirect=True)


@pytest.fixture
def broken(data):
    """One break, at t = 250."""
    return data.assign(y=data.y + 4 * (data.t >= 250))


def findings(report):
    verdicts = [report[name]["verdict"] for name in CONDITIONS]
    return [*verdicts, *(found["time"] for found in report["reg"]["breaks"])]


def assert_same(first, second, simulation_error=0.0):
    assert findings(first) == findings(second)
    pvalues = ([report[name]["pvalue"] or 0 for name in CONDITIONS] for report in (first, second))
    (*exact, simulated), (*other, other_simulated) = pvalues
    np.testing.assert_allclose(exact, other, rtol=5e-3, atol=1e-9)
    assert simulated == pytest.approx(other_simulated, rel=5e-3, abs=simulation_error + 1e-9)


@through("statsmodels")
def test_gaps_drop_a_row_once_and_are_counted(report, broken):
    frame = broken.assign(id=broken.t % 50, w=1 + broken.x2, unused=np.nan)
    for row, names in {1: ["y", "x1"], 2: ["site"], 3: ["t"], 4: ["id"], 5: ["w"]}.items():
        frame.loc[row, names] = np.nan
    roles = {"time": "t", "unit": "id", "weights": "w"}
    found = report(frame, **roles)
    assert (found["rows"]["used"], found["rows"]["dropped"]) == (395, 5)
    assert sum(found["rows"]["gaps"].values()) == 6
    assert {"y", "x1", "site", "t", "id"} <= found["rows"]["gaps"].keys()
    assert found["reg"]["breaks"][0]["time"] == 250


def test_an_arrays_row_is_dropped_for_a_gap_unless_that_is_in_a_covariate(broken):
    frame = broken.assign(means=0.5)
    for row, name in enumerate(["y", "t", "means", "site", "x1"]):
        frame.loc[row, name] = np.nan
    rows = diagnose(frame.means, frame, y="y", time="t", covariates=["x1", "site"]).rows
    assert (rows.used, rows.dropped) == (397, 3)


def test_results_stay_on_the_users_index(data):
    frame = data.set_axis([f"r{k}" for k in data.t])
    frame.loc["r3", "site"] = None
    before = frame.copy()
    fit = gdpar("y ~ x1", frame, group="site")
    assert fit.theta.index.equals(frame.index.drop("r3"))
    assert fit.report.rows.gaps == {"site": 1}
    assert fit.predict(frame)["mean"].isna().tolist() == (frame.index == "r3").tolist()
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("report", "index"),
    [("command", "text"), *product(["library", "array", "statsmodels"], ["duplicated", "levels"])],
    indirect=["report"],
)
def test_row_order_and_index_labels_change_nothing(report, broken, index):
    frame = broken.assign(t=broken.t // 5)
    shuffled = frame.sample(frac=1, random_state=1)
    shuffled.index = {
        "text": shuffled.index.astype(str),
        "duplicated": shuffled.index % 3,
        "levels": pd.MultiIndex.from_arrays([shuffled.index % 3, shuffled.index % 5]),
    }[index]
    assert_same(report(shuffled, time="t"), report(frame, time="t"))


@through("statsmodels")
@pytest.mark.parametrize(
    "change",
    [{"y": lambda d: d.y * 1e6}, {"y": lambda d: d.y * 1e-6}, {"y": lambda d: d.y + 1e9}],
    ids=["large", "small", "shifted"],
)
def test_the_outcomes_units_change_nothing(report, broken, change):
    changed = broken.assign(**change)
    # A shift of 1e9 costs digits. Two near ties may then swap, which gives CLOS other permutations.
    error = 0.05 * (changed.y.min() > 1e8)
    assert_same(report(changed, time="t"), report(broken, time="t"), error)


@through("array")
def test_a_covariates_units_change_nothing(report, broken):
    rescaled = broken.assign(x1=broken.x1 * 1e-6, x2=broken.x2 * 1e6 + 1e9)
    assert_same(report(rescaled, time="t"), report(broken, time="t"))


DAYS = pd.date_range("2021-01-01", periods=400)
TIMES = {
    "gapped numbers": np.arange(400) ** 2 / 4,
    "zoned": pd.date_range("2021-10-30", periods=400, freq="10min", tz="Europe/Oslo"),
    "periods": pd.period_range("1990-01", periods=400, freq="M"),
    "dates": DAYS.date,
    "iso text": DAYS.strftime("%Y-%m-%d"),
    "offsets that differ": [f"{d:%Y-%m-%d}T12:00+0{d.day % 3}:00" for d in DAYS],
    "day first beyond doubt": DAYS.strftime("%d.%m.%Y"),
    "named months": DAYS.strftime("%b %d, %Y"),
    "quarters": [f"{1900 + k // 4} Q{1 + k % 4}" for k in range(400)],
    "durations": pd.to_timedelta(np.arange(400), "h"),
    "episodes": pd.Categorical.from_codes(np.arange(400) // 50, list("hgfedcba"), ordered=True),
}


@pytest.mark.parametrize("kind", TIMES)
def test_times_are_ordered_by_instant_and_keep_their_type(broken, kind):
    frame = broken.assign(t=TIMES[kind]).sample(frac=1, random_state=2)
    for report in (
        gdpar(FORMULA, frame, time="t").report,
        diagnose(smf.ols(FORMULA, frame).fit(), time="t"),
    ):
        (found,) = report.reg.breaks
        assert (found.time, str(found.time)) == (frame.t[250], str(frame.t[250]))


@through("array", "statsmodels")
def test_dates_that_could_be_swapped_need_a_format(report, data):
    frame = data.assign(visit=[f"{1 + k % 12:02}/{1 + k % 11:02}/2024" for k in data.t])
    with pytest.raises(InputError, match=r"'visit'.*swapped.*format"):
        report(frame, time="visit")


@through("array")
def test_unusual_names_work_in_backticks(report, broken):
    frame = broken.rename(columns={"y": "blood pressure", "x1": "año-1", "t": "visit day"})
    found = report(frame, "`blood pressure` ~ `año-1` + x2 + site", time="visit day")
    assert_same(found, report(broken, time="t"))


@through()
@pytest.mark.parametrize("name", ["body mass", "año-1", "dose (mg)", "cost/day"])
def test_a_bare_unusual_name_is_told_of_backticks(report, data, name):
    with pytest.raises(InputError, match=re.escape(f"`{name}`")):
        report(data.rename(columns={"x1": name}), f"y ~ {name} + x2")


@pytest.mark.parametrize(
    ("name", "term"),
    [
        ("Treatment", "C(Treatment)"),
        ("Treatment", "C(Treatment, contr.treatment('b'))"),
        ("class", "class"),
        ("center", "center"),
        ("arm.name", "arm.name"),
        ("trial arm", "C(`trial arm`, Sum)"),
    ],
)
def test_names_that_python_or_formulaic_also_use(data, name, term):
    fit = gdpar(f"y ~ x1 + {term}", data.rename(columns={"site": name}))
    np.testing.assert_allclose(fit.theta.mu, smf.ols("y ~ x1 + site", data).fit().fittedvalues)


@pytest.mark.parametrize(
    "term",
    ["len(x1)", "I(x1.values)", "I([v for v in x1])", "I(x1 + 9**9**9)", "I('`' + str(x1) + '`')"],
)
def test_a_formula_runs_only_known_transforms(data, term):
    with pytest.raises(InputError, match=r"cannot call|more than arithmetic|quotation"):
        gdpar(f"y ~ {term}", data)


@through("array")
@pytest.mark.parametrize(
    ("mistake", "nearest"),
    [({"formula": "y ~ x1 + sight"}, "'site'"), ({"family": "gausian"}, "'gaussian'")],
)
def test_a_misspelling_gets_the_nearest_name(report, data, mistake, nearest):
    with pytest.raises(InputError, match=f"Did you mean {nearest}"):
        report(data, **mistake)


@through()
def test_a_misspelt_path(report, data):
    with pytest.raises(InputError, match="Did you mean 'bayes'"):
        report(data, path="bays")


@through("array")
@pytest.mark.parametrize("labels", [("Yes", "No"), (True, False)])
def test_a_labelled_outcome_is_zeros_and_ones(report, data, labels):
    labelled, coded = (data.assign(y=np.where(data.y > 1, *pair)) for pair in (labels, (1, 0)))
    first, second = (report(frame, family="bernoulli") for frame in (labelled, coded))
    assert first["reference"] == pytest.approx(second["reference"])


def test_the_event_is_named(data):
    frame = data.assign(y=np.where(data.y > 1, "Yes", "no"))
    assert "the event is y = Yes" in gdpar(FORMULA, frame, family="bernoulli").summary()
    model = LogisticRegression().fit(frame[["x1"]], frame.y)
    assert "The event is y = no" in str(diagnose(model, frame, y="y"))


@pytest.mark.parametrize("report", ["library", "array"], indirect=True)
@pytest.mark.parametrize(
    "kind", ["nullable", "arrow", "unused levels", "objects", "table", "polars"]
)
def test_other_containers_and_dtypes_are_their_plain_equivalents(report, broken, kind):
    plain = broken.assign(x1=broken.x1.mask(broken.t == 4))
    frame = {
        "nullable": plain.convert_dtypes,
        "arrow": lambda: plain.convert_dtypes(dtype_backend="pyarrow"),
        "unused levels": lambda: plain.astype({"site": pd.CategoricalDtype(list("_abcd"))}),
        "objects": lambda: plain.astype(object),
        "table": lambda: pa.Table.from_pandas(plain),
        "polars": lambda: pytest.importorskip("polars").from_pandas(plain),
    }[kind]()
    assert report(frame, time="t") == report(plain, time="t")


def test_statsmodels_keeps_unused_levels_and_gdpar_does_not_mind(broken):
    frame = broken.astype({"site": pd.CategoricalDtype(list("_abcd"))})
    first, second = (json.loads(by_statsmodels(f, FORMULA, time="t")) for f in (frame, broken))
    assert findings(first) == findings(second)


@through("array", "statsmodels")
@pytest.mark.parametrize("every", [400, 3])
def test_a_stray_word_among_numbers_is_named(report, data, every):
    frame = data.assign(x2=data.x2.round(1).astype(str).mask(data.t % every == 1, "faint"))
    with pytest.raises(InputError, match=r"'x2'.*'faint'"):
        report(frame)


@through("array")
@pytest.mark.parametrize(
    ("value", "family", "fitting"),
    [(-1, "poisson", "gaussian"), (2.5, "poisson", "gaussian"), (7, "bernoulli", "poisson")],
)
def test_an_outcome_out_of_range(report, data, value, family, fitting):
    frame = data.assign(y=(data.t % 2).astype(float).mask(data.t.isin([11, 30]), value))
    with pytest.raises(InputError, match=f"'y' has {value}.* (row 11|line 13).*'{fitting}'"):
        report(frame, family=family)


@through("array")
@pytest.mark.parametrize("name", ["y", "x1", "t"])
def test_an_infinity(report, data, name):
    frame = data.astype({name: float})
    frame.loc[11, name] = np.inf
    with pytest.raises(InputError, match=f"'{name}'.*inf.* (row 11|line 13)"):
        report(frame, time="t")


@through("statsmodels")
def test_terms_that_cannot_be_told_apart(report, data):
    with pytest.raises(InputError, match="alias each other: x1, twin"):
        report(data.assign(twin=2 * data.x1), "y ~ x1 + x2 + twin")
    with pytest.raises(InputError, match=r"Constant.*flat"):
        report(data.assign(flat=3.0), "y ~ x1 + flat")
    with pytest.raises(InputError, match=r"x1.*too many for 3 rows"):
        report(data.head(3), "y ~ x1 + x2 + t")


def test_duplicated_columns_of_an_array_model_are_named(data):
    result = sm.OLS(data.y, sm.add_constant(data[["x1"]].assign(twin=data.x1))).fit()
    with pytest.raises(IdentifiabilityError, match="x1, twin"):
        diagnose(result, data)


@through("array")
def test_a_constant_outcome(report, data):
    with pytest.raises(InputError, match=r"'y' is constant"):
        report(data.assign(y=2.0))


@through("statsmodels")
@pytest.mark.parametrize(
    ("outcome", "family", "cause"),
    [
        (lambda d: 1 + 2 * d.x1, "gaussian", "perfect fit"),
        (lambda d: (d.x1 > 0) * 1, "bernoulli", "separation"),
        (lambda d: (d.site != "c") * 1 | d.t % 2, "bernoulli", "separation: site"),
        (lambda d: (d.site == "c") * (d.t % 4), "poisson", "separation: site"),
    ],
)
def test_nothing_left_to_test_is_named_and_never_passes(report, data, outcome, family, cause):
    found = report(data.assign(y=outcome), family=family, time="t")
    assert found["verdict"] == "not_assessed"
    assert cause in found["convergence"]["finding"]


@pytest.mark.filterwarnings("ignore:.*converge")
def test_outside_models_that_failed_never_pass(data):
    frame, x = data.assign(event=(data.y > 1) * 1, split=data.x1 > 0), data[["x1", "x2"]]
    reports = {
        "did not converge": diagnose(smf.logit("event ~ x1", frame).fit(maxiter=1), time="t"),
        "max_iter": diagnose(LogisticRegression(max_iter=1).fit(x, frame.event), frame, y="event"),
        "separation": diagnose(LogisticRegression().fit(x, frame.split), frame, y="split"),
        "perfect fit": diagnose(LinearRegression().fit(x, 2 * x.x1), x, y=2 * x.x1.rename("y")),
    }
    for cause, report in reports.items():
        assert report.verdict == "not_assessed"
        assert cause in report.convergence.finding


def test_an_offset_that_changes_is_no_break(data, rng):
    frame = data.assign(years=np.where(data.t < 200, 1.0, 6.0))
    frame["y"] = rng.poisson(frame.years * np.exp(0.3 * frame.x1))
    honoured = [
        gdpar("y ~ x1 + offset(log(years))", frame, family="poisson", time="t").report,
        diagnose(smf.poisson("y ~ x1", frame, exposure=frame.years).fit(), time="t"),
        diagnose(frame.years * np.exp(0.3 * frame.x1), frame, y="y", time="t", exposure="years"),
    ]
    assert [report.reg.verdict for report in honoured] == ["pass"] * 3
    assert gdpar("y ~ x1", frame, family="poisson", time="t").report.reg.verdict == "fail"


@through()
def test_frequency_weights_are_repeated_rows_and_say_so(report, data):
    frame = data.assign(y=data.t % 5, w=1 + data.t % 3)
    weighted = report(frame, family="poisson", weights="w")
    assert_same(weighted, report(frame.loc[frame.index.repeat(frame.w)], family="poisson"))
    assert weighted["provenance"]["weights"] == "frequency weights w"


@through("array", "statsmodels")
def test_precision_weights_reach_the_battery(report, data, rng):
    """A shift that only the precise rows show is lost in the others' noise without weights."""
    precise = data.t % 4 == 0
    noise = rng.normal(size=len(data)) * np.where(precise, 1, 40)
    frame = data.assign(y=data.x1 + 3 * (data.t >= 200) + noise, w=np.where(precise, 1, 40**-2))
    found = report(frame, time="t", weights="w")
    assert found["reg"]["verdict"] == "fail"
    assert found["provenance"]["weights"] == "precision weights w"


@through("statsmodels")
def test_a_level_absent_from_one_regime(report, broken):
    frame = broken[(broken.site != "c") | (broken.t < 100)]
    (found,) = report(frame, time="t")["reg"]["breaks"]
    assert found["lower"] <= 250 <= found["upper"] + 3


def test_unseen_levels_and_groups(data):
    new = pd.DataFrame({"x1": 0.0, "site": ["a", "z"]})
    with pytest.raises(InputError, match=r"'site'.*'z'"):
        gdpar("y ~ x1 + site", data).predict(new)
    fit = gdpar("y ~ x1", data, group="site")
    with pytest.warns(UserWarning, match="'z'"):
        seen, unseen = fit.predict(new.assign(x1=data.x1.mean()), "confidence").itertuples()
    assert unseen.mean == pytest.approx(data.y.mean())
    assert unseen.upper - unseen.lower > 2 * (seen.upper - seen.lower)


@through("statsmodels")
def test_clos_works_on_factors_alone(report, data, rng):
    rare = data.t % 20 == 0
    arm = np.where(rare | (rng.random(len(data)) < 0.15), "new", "old")
    frame = data.assign(arm=arm, y=7 * rare + rng.normal(size=len(data)))
    found = report(frame, "y ~ arm")["clos"]
    assert found["verdict"] == "fail"
    assert len(set(found["members"]) ^ set(data.t[rare])) <= 3


def test_markup_stays_text(broken):
    name = "<b>$x^$ \x1b[31m*z*"
    frame = broken.rename(columns={"x1": name})
    frame.loc[0, name] = np.nan
    for report in (
        gdpar(f"y ~ `{name}` + x2", frame, time="t").report,
        diagnose(frame.x2, frame, y=name, time="t", covariates=["x2"]),
    ):
        assert "<b>$x^$ \\x1b[31m*z*" in str(report)
        assert "<b>$" not in report.to_html()
        assert "*z*" not in report.to_markdown().replace(report.provenance.model, "")
        report.plot().canvas.draw()


@through("statsmodels")
def test_an_id_as_a_factor_is_refused(report, data):
    with pytest.raises(InputError, match="unit="):
        report(data.assign(id=[f"p{k}" for k in data.t]).head(60), "y ~ x1 + id")
