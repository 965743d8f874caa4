"""Calibration: the predictions against the outcomes."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats

from gdpar import diagnose, gdpar

X = ["x1", "x2", "site"]


@pytest.fixture
def d(data):
    return data.assign(mean=2 + data.x1 - 0.5 * data.x2 + (data.site == "b"))


def judged(means, d, **arguments):
    return diagnose(means, d, **{"y": "y", "covariates": X, "time": "t"} | arguments)


def test_the_figures_are_those_of_a_regression_with_ranks_for_an_instrument(d):
    found = judged(0.1 + 0.9 * d["mean"], d, time=None).calibration
    predicted = 0.1 + 0.9 * d["mean"]
    assert (found.actual, found.expected) == pytest.approx((d.y.mean(), predicted.mean()))
    scores = stats.norm.ppf((predicted.rank() - 0.5) / len(d))
    slope = np.cov(scores, d.y)[0, 1] / np.cov(scores, predicted)[0, 1]
    assert found.slope.estimate == pytest.approx(slope, rel=1e-3)
    regression = sm.OLS(d.y, sm.add_constant(predicted)).fit()
    assert found.slope.se == pytest.approx(regression.bse.iloc[1], rel=0.1)
    overall = stats.ttest_1samp(d.y - predicted, 0).statistic
    assert found.tests[0].statistic == pytest.approx(overall, rel=0.05)


def test_true_means_pass_and_say_what_would_have_shown(d):
    report = judged(d["mean"], d)
    assert (report.verdict, report.calibration.basis) == ("valid", "as given")
    assert 0.2 < report.calibration.detectable < 0.3
    assert "CAL" in str(report)


def test_doubled_predictions_lead_the_headline_in_every_format(d):
    d = d.assign(y=d.y + 10, mean=d["mean"] + 10)
    report = judged(2 * d["mean"], d)
    assert (report.verdict, report.calibration.verdict) == ("invalid", "fail")
    assert not any(condition.alarmed for condition in report.conditions.values())
    assert "predictions" in str(report).splitlines()[0]
    assert report.calibration.finding in report.to_markdown().replace("\\", "").replace("&lt;", "<")
    assert json.loads(report.to_json())["calibration"]["verdict"] == "fail"
    assert report.override("calibration", "pass", "It is a ceiling.").verdict == "valid"


@pytest.mark.parametrize(("factor", "word"), [(-1, "reversed"), (0.3, "timid"), (3, "extreme")])
def test_a_wrong_slope_fails_though_the_level_is_right(d, factor, word):
    found = judged(d.y.mean() + factor * (d["mean"] - d["mean"].mean()), d).calibration
    assert found.verdict == "fail" and word in found.finding
    assert found.slope.lower < 1 / factor < found.slope.upper


def test_a_miss_too_small_to_matter_passes_however_clear(rng):
    d = pd.DataFrame({"mean": rng.normal(size=20_000)})
    found = diagnose(d["mean"] + 0.08, d.assign(y=rng.normal(d["mean"])), y="y").calibration
    assert found.pvalue < 1e-6 and found.verdict == "pass"


def test_a_doubled_risk_fails_though_it_is_a_small_part_of_an_sd(rng):
    eta = rng.normal(-4, 0.5, 8000)
    d = pd.DataFrame({"y": rng.binomial(1, special.expit(eta))})
    assert diagnose(special.expit(eta + 0.7), d, y="y").calibration.verdict == "fail"
    assert diagnose(special.expit(eta), d, y="y").calibration.verdict == "pass"


def test_a_local_miss_is_a_note_that_names_its_rows(d):
    there = (d.site == "c") & (d.x2 > d.x2.median())
    report = judged(d["mean"] - 1.5 * (there - there.mean()), d)
    segment = report.calibration.segment
    assert report.calibration.verdict == "pass"
    assert "site = c" in segment.rule and "x2 > " in segment.rule
    assert (segment.rows, segment.actual) == pytest.approx((there.sum(), d.y[there].mean()))
    assert any(note.kind == "segment" and segment.rule in note.text for note in report.notes)


def test_medians_are_named(d, rng):
    d = d.assign(y=np.exp(0.3 * d.x1 + rng.normal(size=len(d))))
    assert "look like medians" in judged(np.exp(0.3 * d.x1), d).calibration.finding


def test_shared_errors_within_units_are_no_evidence(d, rng):
    d = d.assign(id=d.t // 50, y=d.y + np.repeat([2, -1, 1.5, -1, 2, -1.5, 1, 1], 50))
    assert judged(d["mean"], d, time=None).calibration.verdict == "fail"
    assert not judged(d["mean"], d, time=None, unit="id").calibration.alarmed


def test_the_result_ignores_row_order_and_units_of_measurement(d):
    first = judged(d["mean"] + 0.3, d).calibration
    other = d.assign(y=1e6 * d.y - 7, mean=1e6 * (d["mean"] + 0.3) - 7).sample(
        frac=1, random_state=0
    )
    second = judged(other["mean"], other).calibration
    assert (second.pvalue, second.size) == pytest.approx((first.pvalue, first.size), rel=1e-6)
    assert second.segment.rule == first.segment.rule


def test_frequency_weights_are_repeated_rows(d):
    d = d.assign(copies=1 + d.t % 3, mean=d["mean"] + 0.1)
    counted = judged(d["mean"], d, time=None, weights="copies", weight_kind="frequency").calibration
    long = d.loc[d.index.repeat(d.copies)].reset_index(drop=True)
    repeated = judged(long["mean"], long, time=None).calibration
    assert counted.tests[0].statistic == pytest.approx(repeated.tests[0].statistic, rel=0.02)


def test_a_regressions_own_rows_earn_it_no_pass(d):
    report = gdpar("y ~ x1 + x2 + site", d, time="t").report
    assert report.calibration.actual == pytest.approx(report.calibration.expected)
    assert "CAL" not in str(report)
    mixed = gdpar("y ~ x1", d.assign(id=d.t % 40), unit="id").report.calibration
    assert mixed.verdict == "not_assessed" and "random effects" in mixed.finding


def test_the_plot_shows_each_tenths_means(d):
    axes = judged(d["mean"], d).plot("calibration").axes[0]
    drawn = axes.containers[0].lines[0].get_xydata()
    tenths = d.groupby(pd.qcut(d["mean"], 10), observed=True)[["mean", "y"]].mean()
    np.testing.assert_allclose(drawn, tenths)
