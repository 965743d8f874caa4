"""A remedy's result predicts, is saved, is watched and is remedied, as a fit is."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

from gdpar import InputError, gdpar, load

DAYS = pd.date_range("2020-01-01", periods=2000)


def rows(seed, start=0, n=800):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"x": rng.normal(size=n), "t": np.arange(start, start + n)})
    d = d.assign(day=DAYS[d.t], site=rng.choice(["a", "b"], n), y=d.x + rng.normal(size=n))
    return d.assign(second=rng.random(n) < expit(d.x - 0.5))


def with_classes(d):
    return d.assign(y=d.y + 6 * d.second)


@pytest.fixture(scope="module")
def both():
    """Classes that lean on x, within two regimes."""
    d = with_classes(rows(0))
    return gdpar("y ~ x", d.assign(y=d.y + 3 * (d.t >= 500)), time="day").remedy()


@pytest.mark.parametrize("written", ["dates", "text", "episodes", "numbers"])
def test_the_time_gives_the_regime(written):
    d = rows(1)
    d["y"] += 3 * (d.t >= 500)
    episodes = pd.Categorical.from_codes(np.arange(2000) // 20, [f"e{k}" for k in range(100)], True)
    forms = {"dates": DAYS, "text": DAYS.strftime("%d/%m/%Y"), "episodes": episodes}
    times = pd.Series(forms.get(written, np.arange(2000)))
    result = gdpar("y ~ x", d.assign(when=times[:800]), time="when").remedy()
    assert result.summary.endswith("The panel is now clear.")
    new = pd.DataFrame({"x": 0.0, "when": times[[1500, 1, 499, 500, 2]]}).set_axis([7, 7, 8, 9, 0])
    new.iloc[-1, 1] = None
    found = result.predict(new, "conformal")
    assert found.index.equals(new.index)
    assert_allclose(found["mean"], [3, 0, 0, 3, np.nan], atol=0.2)
    with pytest.raises(InputError, match="column 'when'"):
        result.predict(new[["x"]])


def test_a_trend_in_dates_is_carried_on_from_the_dates_alone():
    d = rows(2)
    result = gdpar("y ~ x", d.assign(y=d.y + d.t / 200), time="day").remedy()
    new = pd.DataFrame({"x": 0.0, "day": DAYS[[200, 1000]]})
    assert_allclose(result.predict(new)["mean"], [1, 5], atol=0.25)
    later = rows(3, 800, 300)
    assert not result.monitor().update(later.assign(y=later.y + later.t / 200)).alarm


def test_classes_are_mixed_by_their_chances(both):
    new = pd.DataFrame({"x": [-1.5, 0, 1.5], "day": DAYS[[10, 700, 900]]})
    base, chance = new.x + np.array([0, 3, 3]), expit(new.x - 0.5)
    found = both.predict(new, "confidence")
    assert ((found.lower < base + 6 * chance) & (base + 6 * chance < found.upper)).all()
    assert (found.upper - found.lower < 2).all()

    def quantile(level, low, p):
        law = stats.norm([low, low + 6])
        return optimize.brentq(lambda y: law.cdf(y) @ [1 - p, p] - level, -20, 20)

    expected = [[quantile(level, *row) for level in (0.05, 0.95)] for row in zip(base, chance)]
    assert_allclose(both.predict(new, "prediction", 0.9)[["lower", "upper"]], expected, atol=0.4)
    with pytest.raises(InputError, match="before the remedy"):
        both.predict(new, "conformal")


def test_classes_of_counts_get_whole_limits_that_cover():
    def counts(seed):
        d = rows(seed)
        return d.assign(y=np.random.default_rng(seed).poisson(np.exp(1 + d.x / 4 + 2 * d.second)))

    new, result = counts(5), gdpar("y ~ x", counts(4), family="poisson").remedy()
    found = result.predict(new, "prediction", 0.9)
    assert not (found[["lower", "upper"]] % 1).any(axis=None)
    assert 0.89 < new.y.between(found.lower, found.upper).mean() < 0.96


def test_it_is_saved_whole_and_pickled_without_the_other_columns(both, tmp_path):
    both.save(tmp_path / "refit")
    new = rows(6, 400)
    assert b"second" not in pickle.dumps(both)
    for again in (load(tmp_path / "refit"), pickle.loads(pickle.dumps(both))):
        assert (repr(again), again.report.to_json()) == (repr(both), both.report.to_json())
        pd.testing.assert_series_equal(again.labels, both.labels)
        pd.testing.assert_frame_equal(
            again.predict(new, "prediction"), both.predict(new, "prediction")
        )
        assert [fit.coef.estimate.x for fit in again.fits.values()] == [
            fit.coef.estimate.x for fit in both.fits.values()
        ]
        again.plot().canvas.draw()


def test_its_monitor_starts_from_the_latest_regime(both):
    watching, later = both.monitor(), with_classes(rows(7, 800))
    assert not watching.update(later.assign(y=later.y + 3)[:400]).alarm
    assert watching.update(later[400:]).alarm


def test_a_remedy_carries_over_the_curvature_and_spread():
    d = rows(8)
    d["y"] = np.sin(2 * d.x) + (d.y - d.x) * np.exp(d.x / 3) / 2 + 5 * (d.t >= 500)
    result = gdpar("y ~ x", d, time="t").remedy()
    assert result.formula[0] == "y ~ s(x)" and result.formula[1].startswith("sigma ~")
    assert result.formula[0] in result.summary
    means = result.predict(pd.DataFrame({"x": [-0.8, 0.8], "t": 0}))["mean"]
    assert_allclose(means, [-1, 1], atol=0.2)


def test_a_refit_by_labels_predicts_by_them_and_can_be_remedied(tmp_path):
    d = rows(9)
    d["y"] += 2 * (d.site == "b") + 4 * ((d.site == "b") & (d.t >= 500))
    gdpar("y ~ x", d, time="t").refit("site").save(tmp_path / "refit")
    by_site = load(tmp_path / "refit")
    new = pd.DataFrame({"x": 0.0, "site": ["a", "a", "b", "b"], "t": [0, 900, 0, 900]})
    assert_allclose(by_site.predict(new)["mean"], [0, 0, 3.5, 3.5], atol=0.35)
    assert by_site.report.reg.verdict == "fail"
    assert_allclose(by_site.remedy().predict(new)["mean"], [0, 0, 2, 6], atol=0.25)
    with pytest.raises(InputError, match="never saw"):
        by_site.predict(new.assign(site="c"))


def test_it_is_improved_with_its_populations():
    d = rows(10)
    result = gdpar("y ~ x", d.assign(y=d.y + d.x**2 + 5 * (d.site == "b"))).refit("site", False)
    better = result.improve()
    assert (better.formula, list(better.fits)) == ("y ~ s(x)", ["a", "b"])
    assert_allclose(better.predict(pd.DataFrame({"x": [1.5], "site": "b"}))["mean"], 8.75, atol=0.4)


def test_further_steps_follow_and_an_alarm_that_stays_is_owned_up_to(monkeypatch):
    d = rows(11, n=1500)
    steps = 12 * (d.t % 2) + 4 * (d.t % 4 > 1) + 40 * (d.t % 8 > 3)
    fit = gdpar("y ~ x", d.assign(y=d.y + steps))
    result = fit.remedy()
    assert "Then for HOM" in result.summary and result.report.verdict != "invalid"
    monkeypatch.setattr("gdpar.api.remedy.MOST_STEPS", 1)
    assert fit.remedy().summary.endswith("An alarm remains for HOM, and no further step helps.")


def test_with_nothing_to_remedy_it_is_the_model_itself():
    fit = gdpar("y ~ x", d := rows(12))
    pd.testing.assert_frame_equal(fit.remedy().predict(d), fit.predict(d))


def test_a_covariate_may_be_called_population():
    d = with_classes(rows(13)).rename(columns={"x": "population"})
    upper = gdpar("y ~ population", d).remedy().fits["class 2"]
    assert_allclose(upper.predict(pd.DataFrame({"population": [0, 1]}))["mean"], [6, 7], atol=0.2)
