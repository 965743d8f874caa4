"""What the panel says, on data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from judging import fit_case, make_case
from numpy.testing import assert_allclose
from scenarios import after, frame, gaussian_case
from sklearn.linear_model import LinearRegression

from gdpar import InputError, Plan, diagnose, gdpar

FORMULA = "y ~ x1 + x2 + x3"


def report_on(name, seed=0, **settings):
    return fit_case(make_case(name, seed), seed, **settings).report


def failed(report):
    return [name for name, condition in report.conditions.items() if condition.verdict == "fail"]


@pytest.fixture(scope="module")
def nile():
    return sm.datasets.nile.load_pandas().data.astype({"year": int})


def test_the_nile_breaks_in_1899(nile):
    report = gdpar("volume ~ 1", nile, time="year").report
    (found,) = report.reg.breaks
    assert (report.verdict, failed(report), found.time) == ("invalid", ["REG"], 1899)
    assert found.lower < 1899 < found.upper
    assert found.probability > 0.9
    means = nile.volume.groupby(nile.year >= 1899).mean()
    assert_allclose([p.reference.estimate for p in report.reg.populations], means)
    assert max(map(len, str(report).splitlines())) <= 80
    assert gdpar("volume ~ 1", nile[nile.year >= 1899], time="year").report.verdict != "invalid"


def test_a_pass_says_what_it_would_detect():
    report = report_on("plain")
    assert report.verdict == "valid"
    assert not report.notes
    assert all("would detect" in c.finding and c.detectable > 0 for c in report.conditions.values())
    assert report_on("small_sample").reg.detectable > 2 * report.reg.detectable


def test_what_cannot_be_tested_says_why(data):
    untimed = gdpar("y ~ 1", data).report
    assert "no time column" in untimed.reg.finding
    assert "no covariates" in untimed.clos.finding
    assert untimed.verdict == "conditionally_valid"
    assert "yes/no" in report_on("binary_outcome").hom.finding
    few = gdpar("y ~ x1", data.head(9), time="t").report
    assert (few.verdict, "too few rows" in few.hom.finding) == ("not_assessed", True)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("omitted_curvature", "add s(x1)"),
        ("omitted_interaction", "add x1:x3"),
        ("unequal_variance", "The spread grows with x1"),
        ("overdispersed_counts", "use family='negbin'"),
        ("heavy_tails", "use family='student_t'"),
        ("skewed_errors", "skewed to the right"),
        ("serial_correlation", "Neighbouring times are correlated"),
        ("multiplicative_outcome", "use family='lognormal'"),
        ("unmodelled_zeros", "use family='zip'"),
        ("floor_at_zero", "pile up at 0"),
        ("heaped_and_mistyped", "typing errors"),
        ("smoothly_varying_slopes", "Units differ in their slopes of x1"),
    ],
)
def test_misfit_is_a_note_with_its_fix(name, advice):
    report = report_on(name, seed=2)
    assert not failed(report)
    assert any(advice in note.text for note in report.notes), report.notes


def test_classes_come_with_references_memberships_and_their_column():
    case = make_case("close_unequal_classes", 0)
    case.data["ward"] = np.array(["east", "west"])[case.truth]
    case.data["noise"] = np.arange(800) % 7
    hom = fit_case(case, 0).report.hom
    assert hom.explaining_column == "ward"
    for population, truth in zip(hom.populations, [2, 5.3], strict=True):
        assert population.reference.estimate == pytest.approx(
            truth, abs=3 * population.reference.se
        )
    assert hom.bic_difference > 10
    assert 0.5 < hom.silhouette < 1
    assert_allclose(hom.membership.sum(axis=1), 1)
    assert (hom.membership.idxmax(axis=1) == hom.labels).all()


def test_doubt_about_membership_widens_a_class_reference():
    case = make_case("close_unequal_classes", 0)
    known = gdpar(FORMULA, case.data, group=case.truth).theta_ref.se
    found = [p.reference.se for p in fit_case(case, 0).report.hom.populations]
    assert found[1] > 1.05 * known.iloc[1]


def test_a_changed_slope_is_named():
    before, later = report_on("slope_change").reg.populations
    assert list(before.coefficients) == ["x1"]
    assert_allclose([before.coefficients["x1"], later.coefficients["x1"]], [1, 1.6], atol=0.15)


def test_a_subgroup_is_listed_whole_with_its_profile():
    case = make_case("large_subgroup", 0)
    report = fit_case(case, 0).report
    assert len(set(report.clos.members) ^ set(np.flatnonzero(case.truth))) <= 3
    lead = report.clos.profile[0]
    assert (lead.covariate, round(lead.subgroup), lead.pvalue < 0.01) == ("x2", 2, True)
    assert report.clos.populations[0].coefficients["x2"] == pytest.approx(0.5, abs=0.1)
    assert report.hom.explained_by == "CLOS"


def test_an_alarm_that_another_remedy_removes_is_explained_by_it(rng):
    d = frame(rng)
    second = rng.random(800) < np.where(after(d, 0.5), 0.75, 0.25)
    report = fit_case(gaussian_case(rng, d, 6.0 * second), 0).report
    assert (failed(report), report.reg.explained_by) == (["HOM"], "HOM")
    assert report_on("huge_level_shift").hom.explained_by == "REG"


def test_evidence_without_size_is_a_note(rng):
    d = frame(rng, 100_000)
    case = gaussian_case(rng, d, 0.06 * after(d, 0.5))
    report = fit_case(case, 0).report
    assert (report.verdict, report.reg.pvalue < 1e-6) == ("valid", True)
    assert {note.kind for note in report.notes} == {"slight", "subsample"}
    assert failed(fit_case(case, 0, plan=Plan(min_size=0.03)).report) == ["REG"]


def test_covariate_drift_moves_no_window_reference():
    traces = [
        report_on("covariates_drift", plan=Plan(window_refit=how)).reg.trace
        for how in ("one_step", "full")
    ]
    assert_allclose(traces[0].reference, traces[1].reference, atol=0.03)
    assert np.abs((traces[0].reference - traces[0].pooled) / traces[0].se).max() < 3.5


def test_episodes_can_be_the_time(rng):
    d = frame(rng)
    waves = ["pilot", "first", "second", "last"]
    d["wave"] = pd.Categorical.from_codes(d.t // 200, waves, ordered=True)
    report = gdpar(FORMULA, gaussian_case(rng, d, 1.0 * (d.t >= 400)).data, time="wave").report
    assert [found.time for found in report.reg.breaks] == ["second"]


def test_the_literal_rules_fail_valid_data_and_miss_classes():
    literal = Plan(rules="literal")
    report = report_on("strong_binary_covariate", plan=literal)
    assert {"HOM", "CLOS"} <= set(failed(report))
    assert "uncalibrated" in str(report)
    assert "HOM" not in failed(report_on("two_classes", plan=literal))


def test_groups_get_panels_and_a_corrected_verdict(rng):
    d = frame(rng, 2000).assign(g=rng.integers(0, 10, 2000))
    case = gaussian_case(rng, d, d.g + 2.0 * (d.g == 7) * after(d, 0.5))
    fits = [gdpar(FORMULA, case.data, time="t", group="g", n_jobs=jobs) for jobs in (1, 2)]
    report = fits[0].report
    assert (failed(report), failed(report.groups[7])) == (["REG"], ["REG"])
    assert report.reg.pvalue > report.groups[7].reg.pvalue
    assert report.groups[3].reference == pytest.approx(fits[0].theta_ref.estimate["mu", 3])
    assert report.to_json() == fits[1].report.to_json()


def test_each_coordinate_is_diagnosed(rng):
    d = frame(rng)
    d["y"] = rng.normal(d.x1, np.exp(0.3 * d.x2 + 0.7 * after(d, 0.5)))
    d["k"] = rng.poisson(4, 800) * (rng.random(800) > 0.1 + 0.4 * after(d, 0.25))
    formulas = ["y ~ x1", "sigma ~ x2", "k ~ x1"]
    panels = gdpar(formulas, d, family=["gaussian", "zip"], time="t").report.coordinates
    expected = {"y:mu": [], "y:sigma": ["REG"], "k:mu": [], "k:zero": ["REG"]}
    assert {name: failed(panel) for name, panel in panels.items()} == expected


def test_an_override_keeps_both_verdicts(nile):
    report = gdpar("volume ~ 1", nile, time="year").report
    amended = report.override("REG", "pass", "The dam is known.")
    assert (report.verdict, amended.verdict) == ("invalid", "conditionally_valid")
    assert (amended.reg.overridden.computed, "The dam is known." in str(amended)) == ("fail", True)
    with pytest.raises(InputError, match="needs a reason"):
        report.override("reg", "pass", " ")


def test_two_cautions_are_invalid():
    once = report_on("plain").override("hom", "caution", "doubt")
    assert once.verdict == "conditionally_valid"
    assert once.override("clos", "caution", "doubt").verdict == "invalid"


def test_another_plan_is_exploratory(data):
    fit = gdpar("y ~ x1 + x2 + site", data, time="t")
    same, other = fit.rerun(Plan()), fit.rerun(Plan(alpha=0.1))
    assert same.to_json() == fit.report.to_json()
    assert other.exploratory
    assert other.plan_hash != fit.report.plan_hash
    with pytest.raises(InputError, match="alpha"):
        Plan(alpha=2)


def test_rows_collected_at_once_can_be_valid(data):
    for report in (
        gdpar("y ~ x1 + x2 + site", data, time=False, group=data.t % 2).report,
        diagnose(smf.ols("y ~ x1 + x2 + site", data).fit(), data, time=False),
        diagnose(
            LinearRegression().fit(data[["x1"]].values, data.y),
            data[["x1", "y"]],
            y="y",
            time=False,
        ),
    ):
        assert (report.verdict, report.reg.verdict) == ("valid", "not_assessed")
        assert "untested" not in str(report)
    assert gdpar("y ~ x1 + x2 + site", data).report.verdict == "conditionally_valid"
