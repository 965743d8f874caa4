"""`compare`: its four steps against independent answers, and each of its outcomes."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from paths_cases import covariates, linear, plus, surface
from scipy import stats

from gdpar import InputError, compare, gdpar


def test_the_network_wins_on_interactions(rng):
    pytest.importorskip("torch")
    (data, _), (new, theta) = surface(rng, 2000), surface(rng, 500)
    network, spline = (gdpar(plus(data), data, path=path) for path in ("hyper", "vcm"))
    errors = [np.std(fit.predict(new)["mean"] - theta) for fit in (network, spline)]
    assert errors[0] < errors[1] / 3
    found = compare(network, spline, folds=3)
    assert found.outcome == "richer_structure"
    assert (found.flexible.path, found.folds_won) == ("hyper", 3)
    assert str(found).startswith("RICHER STRUCTURE")
    assert max(map(len, str(found).splitlines())) <= 80


def test_no_advantage_on_linear_data(data):
    pytest.importorskip("torch")
    pytest.importorskip("nutpie")
    found = compare(*(gdpar("y ~ x1 + x2", data, path=path) for path in ("bayes", "hyper")))
    assert found.outcome == "no_advantage"
    assert found.baseline.calibrated and found.flexible.calibrated


def test_the_log_score_matches_leave_one_out(data):
    small, large = gdpar("y ~ x1", data), gdpar("y ~ x1 + x2 + site", data, time="t")
    found = compare(small, large, folds=40)
    assert found == compare(large, small, folds=40)
    for contender, formula in ((found.baseline, "y ~ x1"), (found.flexible, "y ~ x1 + x2 + site")):
        peer = smf.ols(formula, data).fit()
        free = 1 - peer.get_influence().hat_matrix_diag
        exact = stats.norm.logpdf(peer.resid / free, 0, np.sqrt(peer.scale / free))
        assert contender.log_score == pytest.approx(exact.mean(), abs=0.01)
    assert found.wins and found.seed_ratio is None


def test_both_miscalibrated_means_the_family(rng):
    data = covariates(rng, 1500, 2)
    data["y"] = rng.poisson(rng.gamma(1, np.exp(2 + data.x1 / 2)))

    def fit(formula, family):
        return gdpar(formula, data, family=family)

    assert (
        compare(fit("y ~ x1", "poisson"), fit("y ~ x1 + x2", "poisson")).outcome
        == "family_misspecified"
    )
    found = compare(fit("y ~ x1", "poisson"), fit("y ~ x1", "negbin"))
    assert found.outcome == "richer_structure"
    assert found.flexible.coverage[0.5] == pytest.approx(0.5, abs=0.04)


def test_a_miscalibrated_winner_gives_point_predictions_only(rng):
    data = covariates(rng, 2000, 2)
    data["y"] = 6 * data.x1 + data.x2 + rng.standard_t(2.5, 2000)
    found = compare(gdpar("y ~ x2", data), gdpar("y ~ x1 + x2", data))
    assert found.outcome == "point_predictions_only"
    assert "miscalibrated" in str(found)


def test_seeds_and_dormancy_decide_too(data):
    found = compare(gdpar("y ~ x1", data), gdpar("y ~ x1 + x2", data))
    assert found.outcome == "richer_structure"
    assert found.but(seed_ratio=1.2).outcome == "not_identified"
    assert found.but(seed_ratio=0.3).outcome == "point_predictions_only"
    assert found.but(dormant=["a"]).outcome == "point_predictions_only"
    assert found.but(folds_won=3).outcome == "no_advantage"


def test_units_are_held_out_whole(rng):
    """A covariate that only names the units predicts their other rows, but not new units."""
    data = covariates(rng, 600, 1).assign(id=np.arange(600) // 20)
    data["y"] = rng.normal(data.x1 + rng.normal(0, 2, 30)[data.id])
    data["tag"] = rng.normal(size=30)[data.id]
    plain, tagged = gdpar("y ~ x1", data, unit="id"), gdpar("y ~ x1 + s(tag, lam=0.001)", data)
    found = compare(plain, tagged)
    assert found.gain < 0 and found.baseline.calibrated


def test_rare_levels_and_groups_stay_in_training(data):
    data["g"] = np.where(data.t == 5, "alone", data.t % 3)
    data.loc[0, "site"] = "A baseline of one row"
    found = compare(gdpar("y ~ x1 + site", data, group="g"), gdpar("y ~ x1", data))
    assert found.rows == len(data) - 2
    assert np.isfinite(found.gain) and not found.flexible.failed_refits


def test_fits_that_cannot_be_compared(data, rng):
    fit, counts = gdpar("y ~ x1", data), linear("poisson", rng)[1]
    for a, b, cause in (
        (fit, gdpar("y ~ x1", data[1:]), "same rows"),
        (fit, gdpar("x2 ~ x1", data), "same outcome"),
        (gdpar("y ~ x1", counts), gdpar("y ~ x1", counts, family="poisson"), "discrete"),
        (fit, gdpar("y ~ copy", data.assign(copy=data.y)), "perfect fit"),
    ):
        with pytest.raises(InputError, match=cause):
            compare(a, b)
    with pytest.raises(InputError, match="folds"):
        compare(fit, fit, folds=1)
