"""The default errors, against statsmodels where the definitions agree, and against known truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from intervals import run
from numpy.testing import assert_allclose
from scipy import stats

from gdpar import InputError, gdpar
from gdpar.stats.sandwich import bartlett

TERMS = "y ~ x1 * site + x2"


def ratio(fit, peer):
    return (fit.coef.se / peer.bse[fit.coef.index]).to_numpy()


def test_rows_match_hc2(data, rng):
    data["y"] += np.exp(0.7 * data.x1) * rng.normal(size=len(data))
    fit = gdpar(TERMS, data)
    assert_allclose(ratio(fit, smf.ols(TERMS, data).fit(cov_type="HC2")), 1, rtol=1e-6)
    assert "standard errors: robust to unequal variance\n" in fit.summary()
    assert "standard errors: the model's own" in gdpar(TERMS, data, errors="model").summary()


@pytest.mark.parametrize("kind", ["precision", "sampling"])
def test_weighted_rows_match_hc2(data, rng, kind):
    data["w"] = rng.uniform(0.5, 3, len(data))
    fit = gdpar(TERMS, data, weights="w", weight_kind=kind)
    peer = smf.wls(TERMS, data, weights=data.w).fit(cov_type="HC2")
    assert_allclose(fit.coef.estimate, peer.params[fit.coef.index], atol=1e-8)
    assert_allclose(ratio(fit, peer), 1, rtol=1e-4)


def test_overdispersed_counts_match_the_sandwich(rng):
    d = pd.DataFrame({"x": rng.normal(size=4000)})
    d["y"] = rng.negative_binomial(1, 1 / (1 + np.exp(1 + 0.5 * d.x)))
    peer = smf.glm("y ~ x", d, family=sm.families.Poisson()).fit(cov_type="HC0")
    assert_allclose(ratio(gdpar("y ~ x", d, family="poisson"), peer), 1, rtol=0.01)


def test_two_groups_get_welchs_test(rng):
    d = pd.DataFrame({"arm": np.repeat(["a", "b"], [60, 8])})
    d["y"] = rng.normal(size=68) * np.where(d.arm == "a", 1, 3)
    a, b = (part.y for _, part in d.groupby("arm"))
    (row,) = gdpar("y ~ arm", d).coef.itertuples()
    assert row.se == pytest.approx(np.hypot(a.sem(), b.sem()))
    # Welch's degrees of freedom at equal variances.
    assert row.df == pytest.approx((1 / 60 + 1 / 8) ** 2 / (60**-2 / 59 + 8**-2 / 7))
    assert row.pvalue == pytest.approx(2 * stats.t.sf(abs(row.estimate) / row.se, row.df))


def clustered(rng, units=300):
    d = pd.DataFrame({"u": np.repeat(np.arange(units), 8), "w": 1.0})
    d["x"] = rng.normal(size=len(d)) + rng.normal(size=units)[d.u]
    own = rng.normal(size=units)[d.u] + rng.normal(size=units)[d.u] * d.x
    return d.assign(y=d.x + own + rng.normal(size=len(d)))


def test_clusters_match_statsmodels(rng):
    d = clustered(rng)
    fit = gdpar("y ~ x", d, unit="u", weights="w", weight_kind="sampling")
    peer = smf.ols("y ~ x", d).fit(cov_type="cluster", cov_kwds={"groups": d.u})
    assert_allclose(ratio(fit, peer), 1, rtol=0.01)
    assert "clustered by u" in fit.summary()


def test_random_intercepts_match_an_exchangeable_gee(rng):
    d = clustered(rng)
    peer = smf.gee("y ~ x", "u", d, cov_struct=sm.cov_struct.Exchangeable()).fit()
    assert_allclose(ratio(gdpar("y ~ x", d, unit="u"), peer), 1, rtol=0.015)


def test_bartletts_window_is_statsmodels(rng):
    scores = rng.normal(size=(50, 3)).cumsum(axis=0)
    assert_allclose(bartlett(scores, 7), sm.stats.sandwich_covariance.S_hac_simple(scores, 6))


@pytest.mark.parametrize("rows", [1, 4])
def test_time_matches_newey_west_and_driscoll_kraay(rng, rows):
    d = pd.DataFrame({"t": np.repeat(np.arange(4000), rows)})
    x, errors = (np.convolve(rng.normal(size=4002), np.ones(3), "valid")[d.t] for _ in range(2))
    d = d.assign(x=x + rng.normal(size=len(d)), y=errors + rng.normal(size=len(d)))
    settings = {"time": d.t.to_numpy(), "maxlags": 81, "use_correction": False}
    peer = smf.ols("y ~ x", d).fit(cov_type="hac-groupsum", cov_kwds=settings)
    fit = gdpar("y ~ x", d, time="t")
    # gdpar adds the 2% that the fit takes from a window, and what lies beyond the window.
    assert 1 < ratio(fit, peer)[0] < 1.025
    assert "correlation over t" in fit.summary()


def test_few_units_leave_a_within_effect_many_degrees_of_freedom(rng):
    d = pd.DataFrame({"u": np.arange(400) % 4, "x": rng.choice([-1.0, 1.0], 400)})
    d["y"] = np.array([-1, 0, 0.5, 2])[d.u] + rng.normal(size=400)
    fit = gdpar("y ~ x", d, unit="u")
    reference = fit.theta_ref.iloc[0]
    assert fit.coef.df["x"] > 300
    assert (reference.upper - reference.estimate) / reference.se == pytest.approx(3.18, abs=0.05)
    assert reference.se == pytest.approx(d.groupby("u").y.mean().sem(), rel=0.02)


def test_what_no_cluster_can_show_comes_from_the_rows(rng):
    d = clustered(rng, 20).assign(y=rng.normal(size=160))
    fit, peer = gdpar("y ~ x + C(u)", d, unit="u"), smf.ols("y ~ x + C(u)", d).fit(cov_type="HC2")
    assert_allclose(ratio(fit, peer)[1:], 1, atol=0.25)


def test_tied_rows_give_no_interval_without_width(data):
    data.loc[:2, ["site", "y"]] = "rare", 1.0
    assert gdpar("y ~ 1", data, group="site").theta_ref.se["mu", "rare"] > 0.1


def test_a_trend_was_not_sampled(rng):
    d = pd.DataFrame({"t": range(400), "y": np.arange(400) + rng.normal(size=400)})
    assert gdpar("y ~ t", d, time="t").theta_ref.se["mu"] == pytest.approx(0.05, rel=0.35)


@pytest.mark.parametrize(
    "name",
    [
        "unequal_variance",
        "serial_correlation",
        "shocks_on_60_dates",
        "slopes_vary_in_50_units",
        "panel_with_shared_shocks",
        "overdispersed_counts",
        "overdispersed_successes",
        "unequal_sampling",
    ],
)
def test_intervals_cover_under_misfit(name):
    """The model's own cover 50 to 85% in each of these."""
    runs = np.array([run(name, "vcm", seed) for seed in range(40)])
    assert runs[:, :3].mean() > 0.88 and 0.93 < runs[:, 3].mean() < 0.99


@pytest.mark.parametrize("path", ["bayes", "hyper"])
def test_the_other_paths_get_the_same_errors(data, rng, path):
    data["y"] += 3 * np.convolve(rng.normal(size=409), np.ones(10), "valid")
    own, plain = (gdpar("y ~ x1 + x2", data, time="t", path=p).theta_ref.se for p in (path, "vcm"))
    assert_allclose(own, plain, rtol=0.1)
    assert plain["mu"] > 2 * data.y.sem()


def test_the_panels_populations_allow_for_serial_correlation(rng):
    noise = np.convolve(rng.normal(size=809), np.ones(10) / np.sqrt(10), "valid")
    d = pd.DataFrame({"t": range(800), "y": noise + 6 * (np.arange(800) >= 400)})
    fit = gdpar("y ~ 1", d, time="t")
    errors = [p.reference.se for p in fit.report.reg.populations]
    assert_allclose([*errors, *fit.remedy().before_after.se[1:]], np.sqrt(10 / 400), rtol=0.45)


def test_prediction_intervals_stay_classical_where_the_family_is_right(data):
    own, classical = (
        gdpar(TERMS, data, errors=errors).predict(data, "prediction")
        for errors in ("robust", "model")
    )
    assert_allclose(own, classical, atol=0.06)


def test_a_curves_band_is_as_wide_as_predict_between_sparse_values(rng):
    d = pd.DataFrame({"x": np.repeat([0.0, 1, 2, 4, 8, 16, 30], 4)})
    fit = gdpar("y ~ s(x)", d.assign(y=rng.normal(8 / (1 + d.x**2 / 9), 0.4)))
    (curve,) = fit.report.curves
    limits = fit.predict(pd.DataFrame({"x": curve.at}), "confidence")
    far = np.abs(curve.at - 23).argmin()
    assert_allclose(np.diff(curve.estimate), np.diff(limits["mean"]), atol=1e-6)
    assert (curve.upper - curve.lower)[far] > 0.85 * (limits.upper - limits.lower)[far]


def test_an_unknown_kind_of_errors_is_refused(data):
    with pytest.raises(InputError, match="Did you mean 'robust'"):
        gdpar(TERMS, data, errors="robst")
