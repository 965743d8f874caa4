"""The null model recovers known misfit, and leaves sound data as the user's model has it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from judging import fit_case, make_case
from nulls import evidence_of, null_of
from scenarios import Case, frame, mean
from scipy import stats

from gdpar.core.evidence import follow_time
from gdpar.diagnostics.null import model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.null.rows import without_effects
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.null.units import Units


def fitted_mean(null):
    centre = null.params["mu"] * null.sample.outcome.scale
    return centre - centre.mean()


def test_on_sound_data_it_is_the_least_squares_fit():
    case = make_case("plain", 1)
    null, ols = null_of(case), smf.ols(case.formula, case.data).fit()
    assert null.converged
    assert np.std(fitted_mean(null) - ols.fittedvalues) < 0.1
    assert null.sd.mean() * null.sample.outcome.scale == pytest.approx(ols.scale**0.5, rel=0.03)


def test_it_follows_a_bend_an_interaction_and_a_changing_spread(rng):
    d = frame(rng, 3000)
    truth, spread = mean(d) + np.sin(2 * d.x1) + 0.7 * d.x2 * d.x3, np.exp(0.4 * d.x2)
    null = null_of(Case(d.assign(y=truth + spread * rng.normal(size=3000))))
    assert np.std(fitted_mean(null) - truth) < 0.15
    assert np.std(np.log(null.sd[0] / spread)) < 0.06


def test_it_keeps_the_users_own_smooth():
    null = null_of(make_case("smooth_effect", 0))
    (smooth,) = null.of_kind("mu", "smooth")
    assert null.edf["mu", smooth] > 4


@pytest.mark.parametrize(
    "name",
    [
        "skewed_errors",
        "heavy_tails",
        "overdispersed_counts",
        "five_point_scale",
        "floor_at_zero",
        "shares",
        "successes_of_trials",
    ],
)
def test_its_residuals_are_normal_under_everyday_misfit(name):
    residuals = Residuals.of(null_of(make_case(name, 0)))
    scores = residuals.law.exact(residuals.standardised).normal_score
    assert stats.kstest(scores, "norm").statistic < 0.035


def test_typing_errors_become_contamination():
    case = make_case("plain", 0)
    case.data.loc[[5, 300, 700], "y"] = [1e3, -50, 1e9]
    null = null_of(case)
    assert list(np.flatnonzero(null.posterior.background[0] > 0.99)) == [5, 300, 700]
    assert np.std(fitted_mean(null) - mean(case.data)) < 0.15


def test_a_count_is_an_interval_with_the_probability_that_the_model_gives_it():
    evidence = evidence_of(make_case("counts", 0))
    outcome, eta = Sample.of(evidence).outcome, evidence.params["mu"]
    spread = outcome.claimed * np.exp(outcome.log_spread)
    inner = np.isfinite(outcome.edges).all(axis=1)
    widths = np.diff(outcome.edges[inner])[:, 0] / spread[inner]
    ends = stats.norm.ppf(stats.poisson.cdf(evidence.y - [[1], [0]], np.exp(eta)))
    np.testing.assert_allclose(widths, np.diff(ends.T[inner])[:, 0], rtol=1e-5)


def test_units_are_split_into_levels_and_rows():
    case = make_case("repeated_measures", 0)
    null = null_of(case)
    (units,), scale = Units.of(null, 0.01), null.sample.outcome.scale
    mixed = smf.mixedlm(case.formula, case.data, groups="id").fit()
    assert units.variance.mean() * scale**2 == pytest.approx(mixed.cov_re.iloc[0, 0], rel=0.1)
    assert (len(units.levels(evidence_of(case))), units.slopes) == (150, [])
    assert [
        s.column for s in Units.of(null_of(make_case("smoothly_varying_slopes", 1)), 0.01)[0].slopes
    ] == [0]


def test_terms_of_time_are_told_from_covariates(rng):
    time = np.repeat(np.arange(30), 3)
    x = np.c_[time, (time - 9) ** 2, time == 7, time % 4 == 0, rng.normal(size=90), np.arange(90)]
    assert list(follow_time(x, time)) == [True, True, True, False, False, False]


def test_an_inner_fit_that_runs_out_of_steps_is_reported(monkeypatch):
    case = make_case("skewed_errors", 0)
    assert "convergence" not in {note.kind for note in fit_case(case, 0).report.notes}
    monkeypatch.setattr(
        model.Model.fit, "__defaults__", (replace(model.CONTROL, iterations=1), None, None, ())
    )
    assert "convergence" in {note.kind for note in fit_case(case, 0).report.notes}


def test_only_the_slope_that_varies_is_named():
    """In eight rows a unit, the other covariates correlate with it by chance."""
    report = fit_case(make_case("fixed_with_classes_of_slopes", 505), 0).report
    assert "classes of units by slope" in report.hom.finding
    (note,) = (note for note in report.notes if note.kind == "slopes")
    assert "slopes of x1: add (0 + x1 | id)" in note.text


def test_a_wild_rows_spread_does_not_give_it_away():
    case = make_case("repeated_measures", 0)
    wild = case.data.index % 50 == 0
    null = null_of(replace(case, data=case.data.assign(y=case.data.y + 30 * wild)))
    rows = without_effects(null)[0].outcome
    far = rows.value > np.quantile(rows.value, 0.98)
    assert rows.log_spread[far].mean() == pytest.approx(rows.log_spread[~far].mean(), abs=0.02)


@pytest.mark.parametrize(("rows", "classes"), [(8, False), (80, True)])
def test_slopes_of_answers_are_compared_only_where_units_have_many_events(rows, classes):
    rng = np.random.default_rng(0)
    unit = np.arange(8000) // rows
    x, count = rng.integers(0, 2, 8000), 8000 // rows
    slope = rng.choice([-2, 2], count) if classes else rng.normal(0, 2.5, count)
    y = rng.logistic(rng.normal(-1, 1.2, count)[unit] + slope[unit] * (x - 0.5)) > 0
    case = Case(pd.DataFrame({"y": y, "x": x, "id": unit}), "y ~ x + C(id)", "bernoulli")
    report = fit_case(replace(case, options={"unit": "id"}), 0).report
    assert report.hom.verdict == ("fail" if classes else "not_assessed")


def test_the_number_of_an_absorbed_level_is_not_a_covariate():
    covariates = Sample.of(evidence_of(make_case("fixed_as_modelled", 0)), 2000).covariates
    assert covariates.names == ["x1", "x2", "x3"]
