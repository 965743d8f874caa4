"""Remedies and refits by the user's labels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from judging import fit_case, make_case
from numpy.testing import assert_allclose
from scenarios import after, frame, gaussian_case

from gdpar import InputError, gdpar

FORMULA = "y ~ x1 + x2 + x3"


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("three_classes", 3),
        ("count_classes", 2),
        ("classes_of_units", 2),
        ("shift_and_return", 3),
        ("odds_change", 2),
        ("subgroup_that_drags_the_fit", 2),
        ("classes_and_a_shift", 4),
        ("shift_and_a_subgroup", 3),
    ],
)
def test_a_remedy_clears_the_violation_and_keeps_every_row(name, parts):
    case = make_case(name, 0)
    result = fit_case(case, 0).remedy()
    assert (len(result.fits), result.report.exploratory) == (parts, True)
    assert result.before_after.verdict.iloc[0] == "invalid" != result.report.verdict
    rows = pd.concat([fit.theta for fit in result.fits.values()])
    assert sorted(rows.index) == list(case.data.index)
    assert max(map(len, repr(result).splitlines())) <= 80


def test_class_references_come_from_the_mixture():
    fit = fit_case(make_case("close_unequal_classes", 0), 0)
    result = fit.remedy()
    soft = [population.reference.estimate for population in fit.report.hom.populations]
    assert_allclose(result.before_after.estimate.iloc[1:], soft)
    hard = [part.theta_ref.estimate["mu"] for part in result.fits.values()]
    assert np.diff(hard) > np.diff(soft)


def test_delta_is_freed_where_slopes_differ():
    result = fit_case(make_case("slope_change", 0), 0).remedy()
    assert_allclose([f.coef.estimate["x1"] for f in result.fits.values()], [1, 1.6], atol=0.15)
    assert "own covariates" in result.before_after.describes.iloc[1]


def test_a_subgroup_is_left_out_only_on_request():
    case = make_case("shifted_subgroup", 0)
    fit = fit_case(case, 0)
    result = fit.remedy("drop")
    bulk = case.data.drop(fit.report.clos.members)
    assert_allclose(result.fits["bulk"].coef.estimate, smf.ols(FORMULA, bulk).fit().params[1:])
    assert result.report.rows.dropped == len(fit.report.clos.members)
    assert "left out" in result.summary


def test_nothing_to_remedy():
    fit = fit_case(make_case("plain", 0), 0)
    result = fit.remedy()
    assert (result.fits, result.report) == ({}, fit.report)
    assert "Nothing to remedy" in repr(result)


def test_a_shared_refit_is_a_step_for_each_label(data):
    result = gdpar("y ~ x1 + x2", data).refit(by="site")
    peer = smf.ols("y ~ x1 + x2 + site", data).fit()
    for site, part in result.fits.items():
        at_site = peer.predict(data.assign(site=site))
        assert part.theta_ref.estimate["mu"] == pytest.approx(at_site.mean())
        assert_allclose(part.predict(data[["x1", "x2"]])["mean"], at_site)


def test_the_labels_share_one_joint_fit_which_further_refits_use(data):
    a, b, c = gdpar("y ~ x1 + x2", data).refit(by="site").fits.values()
    assert a.joint is b.joint is c.joint
    halves = data.t // 200
    pd.testing.assert_frame_equal(a.refit(halves).before_after, a.joint.refit(halves).before_after)


def test_a_remedy_follows_an_overridden_report():
    fit = fit_case(make_case("two_classes", 0), 0)
    fit.report = fit.report.override("HOM", "pass", "known subtypes")
    assert fit.remedy().fits == {}


def test_a_short_part_gets_a_step_and_absent_levels_do_no_harm(data):
    labels = np.where(data.t < 8, "short", np.where(data.site == "a", "only a", "rest"))
    result = gdpar("y ~ x1 + x2", data, time="t").refit(labels, share=False)
    assert "where rows are few: short" in result.summary
    own = smf.ols("y ~ x1 + x2", data[labels == "rest"]).fit()
    assert_allclose(result.fits["rest"].coef.estimate, own.params[1:])
    with_site = gdpar("y ~ x1 + site", data).refit(np.where(data.site == "a", data.t % 2, 1), False)
    assert list(with_site.fits[1].coef.index) == ["x1", "site[T.b]", "site[T.c]"]


def test_labels_follow_rows_with_gaps_and_a_repeated_index():
    case = make_case("two_classes", 0)
    d = case.data.set_axis(np.arange(800) % 50)
    d.iloc[::9, 0] = np.nan
    fit = gdpar(FORMULA, d)
    truth = case.truth[d.x1.notna()]
    for result in (fit.remedy(), fit.refit(fit.report.hom.labels)):
        assert np.mean((result.labels == "class 2").to_numpy() == truth) > 0.95
    with pytest.raises(InputError, match="no label"):
        fit.refit(np.where(case.truth, "a", None))


def test_a_remedy_within_one_of_the_users_groups(rng):
    d = frame(rng, 1200).assign(g=rng.choice(list("abc"), 1200))
    case = gaussian_case(rng, d, 6.0 * (d.g == "b") * after(d, 0.5))
    result = gdpar(FORMULA, case.data, time="t", group="g").remedy()
    assert result.report.verdict != "invalid"
    assert np.ptp(result.before_after.estimate) == pytest.approx(6, abs=0.4)


def test_a_refit_of_a_grouped_fit_predicts_by_group_and_label(data):
    data = data.assign(sex=np.where(data.t % 2, "m", "f"), y=data.y + 5 * (data.t % 2))
    fits = gdpar("y ~ x1 + x2", data, group="site").refit("sex").fits
    new = pd.DataFrame({"x1": 0.0, "x2": 0.0, "site": ["a", "b"]})
    np.testing.assert_allclose(fits["f"].predict(new)["mean"], [2, 3], atol=0.5)
    np.testing.assert_allclose(fits["m"].predict(new)["mean"], [7, 8], atol=0.5)
    assert fits["m"].joint.predict(new.assign(sex="f")).equals(fits["f"].predict(new))
    assert len(fits["m"].theta_ref) == 3 and len(fits["m"].theta) == 200


def test_a_shared_refit_keeps_the_slopes_that_w_stood_for(data):
    label = np.arange(len(data)) % 2
    found = gdpar("y ~ x1 + W(x2, degree=2)", data).refit(by=label).fits[0]
    expected = smf.ols("y ~ x1 + x2 + label", data.assign(label=label)).fit()
    assert_allclose(found.coef.estimate[["x1", "x2"]], expected.params[["x1", "x2"]])


def test_w_is_in_doubt_where_the_groups_references_are_alike(data):
    found = gdpar("y ~ x1 + x2 + W(x2)", data, group=np.arange(len(data)) % 3).report
    assert "too alike to determine W" in found.identifiability.finding
