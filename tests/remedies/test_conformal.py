import numpy as np
import pandas as pd
import panels
import pytest
from conformal import SCENARIOS, coverage

from gdpar import InputError, gdpar
from gdpar.core.records import Break, Reg, Verdict
from gdpar.model.families import FAMILIES
from gdpar.remedies.conformal import conformal_quantile

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def covered(fit, new, level=0.9):
    limits = fit.predict(new, "conformal", level)
    return new.y.between(limits.lower, limits.upper).mean()


def test_the_quantile_is_the_finite_sample_one(rng):
    assert conformal_quantile(rng.permutation(19) + 1.0, 0.9) == 18
    assert conformal_quantile(rng.permutation(19) + 1.0, 0.95) == 19
    assert conformal_quantile(np.arange(9.0), 0.95) == np.inf


def test_a_unit_has_one_vote_however_many_rows():
    unit = np.array([0] * 97 + [1, 2, 3])
    scores = np.append(np.zeros(97), [1, 2, 3])
    assert [conformal_quantile(scores, level, unit) for level in (0.2, 0.6, 0.9)] == [0, 2, np.inf]


def test_coverage_is_nominal_on_few_heavy_tailed_rows():
    found = [coverage(seed, *SCENARIOS["heavy tails (t2), 38 rows"])[0] for seed in range(40)]
    assert np.mean(found) == pytest.approx(0.9, abs=0.03)  # three standard errors


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_is_covered_within_its_range(name, rng):
    family, x = FAMILIES[name], rng.normal(size=2600)
    params = dict.fromkeys(family.parameters, 0.7) | {"mu": 0.5 + 0.4 * x, "zero": -1.0}
    params |= {"trials": 6} if family.has_trials else {}
    data = pd.DataFrame({"x": x, "y": family.sample(params, rng)})
    fit = gdpar("y | trials(6) ~ x" if family.has_trials else "y ~ x", data[:600], family=name)
    limits = fit.predict(data[600:], "conformal", 0.8)
    assert family.contains(limits[["lower", "upper"]].to_numpy(), params).all()
    assert (
        0.74
        < covered(fit, data[600:], 0.8)
        < (1.01 if family.discrete or family.has_zeros else 0.86)
    )


def test_the_network_path_is_covered():
    conformal, _ = coverage(0, *SCENARIOS["unequal variance"], "hyper")
    assert conformal == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize(
    ("family", "lowest"), [("gaussian", -np.inf), ("gamma", 0), ("poisson", 0)]
)
def test_too_few_rows_give_the_whole_range(family, lowest, data):
    fit = gdpar("y ~ x1", data.assign(y=data.y.abs().round() + 1)[:18], family=family)
    with pytest.warns(UserWarning, match="needs 19 held-out rows and there are 9"):
        limits = fit.predict(data[:1], "conformal")
    assert limits[["lower", "upper"]].to_numpy().tolist() == [[lowest, np.inf]]


def test_whole_units_are_held_out(data):
    fit = gdpar("y ~ x1", data.assign(id=data.t % 18), unit="id")
    with pytest.warns(UserWarning, match="19 held-out units and there are 9"):
        fit.predict(data, "conformal")
    split, unit = fit._conformal[0].split, fit._fitted.table.unit.codes
    assert not set(unit[split.training]) & set(unit[split.held_out])


@pytest.mark.parametrize("formula", ["y ~ x1 + lot", "y ~ x1 + C(code)", "y ~ site * flag"])
def test_rare_levels_are_fitted_and_named(formula, data):
    data = data.assign(code=data.t.clip(upper=12), flag=0)
    data["lot"] = "lot " + data.code.astype(str)
    data.loc[data.groupby("site").head(1).index, "flag"] = 1
    fit = gdpar(formula, data, seed=1)
    with pytest.warns(UserWarning, match="too rare to hold any of it out"):
        limits = fit.predict(data, "conformal")
    assert np.isfinite(limits.to_numpy()).all()
    assert covered(fit, data[100:]) > 0.82


def test_each_group_and_outcome_keeps_its_own_centre(data):
    data = data.assign(y=data.y + 50 * (data.site == "c"), w=data.x2 * 100 + data.y)
    limits = gdpar(["y ~ x1", "w ~ x2"], data, group="site").predict(data, "conformal", 0.9)
    for name in ("y", "w"):
        assert data[name].between(limits[name].lower, limits[name].upper).mean() > 0.82
        assert (limits[name].upper - limits[name].lower).max() < 7


@pytest.mark.parametrize("formula", ["y ~ x1 + x2", "y ~ x1 + x2 + era"])
def test_a_reg_fail_calibrates_on_the_latest_regime(formula, data):
    era = np.where((data.t < 60) & (data.t % 2 == 0), "old", "usual")  # absent from the latest
    data = data.assign(y=data.y + 20 * (data.t >= 200), era=era)
    fit = gdpar(formula, data, time="t")
    found = Break(time=200, lower=199, upper=201, probability=1)
    fit.report = panels.plain(reg=Reg(verdict=Verdict.FAIL, finding="", breaks=[found]))
    with pytest.warns(UserWarning, match="latest regime, from 200"):
        assert 0.8 < covered(fit, data[200:]) < 0.97
    assert fit._conformal[0].held_out.table.time.labels.min() >= 200


def test_row_order_changes_nothing(data):
    limits = [gdpar("y ~ x1", d).predict(data, "conformal") for d in (data, data[::-1])]
    pd.testing.assert_frame_equal(*limits)


def test_a_model_too_large_to_refit_is_refused(data):
    with pytest.raises(InputError, match="Conformal intervals need a refit"):
        gdpar("y ~ x1 + x2", data[:4]).predict(data, "conformal")
