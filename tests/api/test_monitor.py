import pickle

import numpy as np
import pandas as pd
import panels
import pytest
from monitoring import SCENARIOS, STABLE, draw, watch
from scipy import stats
from statsmodels.regression.recursive_ls import RecursiveLS

from gdpar import InputError, gdpar, load
from gdpar.core.records import Break, Reg, Verdict
from gdpar.remedies import innovations
from gdpar.remedies.martingale import Martingale, Steps


@pytest.fixture(scope="module")
def stream():
    """The level rises by 1.5 sd at t = 700."""
    return draw(np.random.default_rng(3), 1000, 700, level=1.5)


@pytest.fixture(scope="module")
def fit(stream):
    return gdpar("y ~ x", stream[:300], time="t")


def test_the_martingale_cannot_be_expected_to_grow():
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)

    def steps(totals, squares, rows):
        totals, squares, rows = (np.array(v, float)[:, None] for v in (totals, squares, rows))
        return Steps(totals, rows, squares, np.full(rows.shape, 1e6), rows[:, 0])

    def capital(score):
        game = Martingale.of(np.array([1.0]))
        before = game.update(steps([9, 4], [20, 9], [5, 3]))[0][-1]
        return np.exp(game.update(steps([score], [score**2], [1]))[0][0] - before)

    stable, shifted = (np.average([capital(z + d) for z in nodes], weights=weights) for d in (0, 1))
    assert 0.95 < stable <= 1 < shifted


def test_ranks_of_anything_exchangeable_are_normal(rng):
    ranks, values = (
        innovations.Ranks(np.zeros((1, innovations.BINS), int)),
        rng.poisson(0.7, (4000, 1)) ** 2,
    )
    scores = np.concatenate([ranks.scores(part, rng) for part in np.split(values, 80)])
    assert stats.kstest(scores[:, 0], "norm").pvalue > 0.01


def test_scores_follow_statsmodels_recursive_residuals(monkeypatch, rng):
    for name, value in {"JITTER": 0.0, "MOST_BENDS": 0, "RECENT": 1e9}.items():
        monkeypatch.setattr(innovations, name, value)
    data = draw(rng, 600, 600, drift=True)
    (outcome,) = gdpar("y ~ x", data, time="t")._fitted.outcomes
    _, scores = innovations.Innovations.of(outcome, np.arange(600), rng)
    expected = RecursiveLS.from_formula("y ~ x", data).fit().resid_recursive
    assert np.corrcoef(scores[100:, 0], expected[100:])[0, 1] > 0.99


@pytest.mark.filterwarnings("ignore:REG fails")
@pytest.mark.parametrize("name", [name for name in SCENARIOS if "0.9" not in name])
def test_stable_streams_stay_quiet(name):
    assert sum(watch(seed, SCENARIOS[name], batch=500).alarm for seed in range(5)) <= 1


def test_error_in_an_extrapolated_trend_is_no_change(rng):
    data = pd.DataFrame({"t": np.arange(3000), "y": rng.normal(size=3000) + np.arange(3000) / 9})
    assert not gdpar("y ~ t", data[:40], time="t").monitor().update(data[40:]).alarm


def test_typing_errors_are_no_change(fit, stream):
    typos = stream.assign(y=stream.y.mask(stream.t % 90 == 0, 1e6))
    monitor = fit.monitor()
    assert not monitor.update(typos[300:700]).alarm
    assert monitor.update(typos[700:760]).alarm


@pytest.mark.parametrize(("change", "named"), [("level", "reference"), ("slope", "slope of x")])
def test_a_change_is_caught_soon_and_named(change, named):
    states = [watch(seed, {}, batch=20, **{change: 1.0}) for seed in range(5)]
    assert all(state.alarm and state.e_value >= 20 for state in states)
    assert np.median([state.rows - STABLE for state in states]) <= 100
    assert np.median([abs(state.change_time - 300 - STABLE) for state in states]) <= 10
    assert {state.changed for state in states} == {f"the {named}"}


def test_the_alarm_stays_and_is_dated_in_the_users_type(stream):
    dated = stream.assign(t=pd.date_range("2020-01-01", periods=1000, tz="CET"))
    monitor = gdpar("y ~ x", dated[:300], time="t").monitor()
    quiet = monitor.update(dated[300:700])
    assert (quiet.alarm, quiet.change_time) == (False, None)
    states = [monitor.update(dated[at : at + 100]) for at in (700, 800, 900)]
    assert all(state.alarm for state in states)
    excess = (stream.y - 0.5 * stream.x - 0.75)[300:760]  # the likeliest date, given the truth
    assert abs(states[-1].change_time - dated.t[excess.cumsum().idxmin()]) <= pd.Timedelta(days=2)
    assert str(states[-1]).startswith("ALARM: the reference changed at 2021-")


def test_row_order_is_never_time(stream):
    fit, states = gdpar("y ~ x", stream[:300]), []
    for arrange in (lambda rows: rows, lambda rows: rows.sort_values("y")):
        monitor = fit.monitor()
        states.append([monitor.update(arrange(stream[at : at + 200])) for at in (300, 500, 700)])
    assert states[0] == states[1]
    assert [(state.alarm, state.change_time) for state in states[0][1:]] == [
        (False, None),
        (True, 3),
    ]


def test_memory_is_bounded(fit, rng):
    monitor, sizes, data = fit.monitor(1e-6), [], draw(rng, 13_000, 13_000)
    for rows in (data[1000:4000], data[4000:]):
        monitor.update(rows)
        sizes.append(len(pickle.dumps(monitor._watch)))
    assert sizes[1] < 1.01 * sizes[0]


def test_a_reg_fail_makes_the_latest_regime_the_baseline(stream):
    fit = gdpar("y ~ x", stream[:800], time="t")
    found = Break(time=700, lower=699, upper=701, probability=1)
    fit.report = panels.plain(reg=Reg(verdict=Verdict.FAIL, finding="", breaks=[found]))
    with pytest.warns(UserWarning, match="latest regime, from 700"):
        monitor = fit.monitor()
    assert not monitor.update(stream[800:]).alarm
    assert monitor.update(stream[:200].assign(t=stream.t + 1000)).alarm


@pytest.mark.parametrize("path", ["vcm", "hyper"])
def test_groups_and_smooths(path, stream):
    data = stream.assign(site=stream.t % 3, y=stream.y + stream.t % 3 + np.sin(2 * stream.x))
    monitor = gdpar("y ~ s(x)", data[:300], time="t", group="site", path=path).monitor()
    assert not monitor.update(data[300:700]).alarm
    assert monitor.update(data[700:800]).alarm


def test_unusable_rows_are_counted_and_a_refused_batch_changes_nothing(fit, stream):
    monitor, batch = fit.monitor(), stream[300:400].assign(x=stream.x.mask(stream.t < 303))
    with pytest.raises(InputError, match="Unknown column 't'"):
        monitor.update(batch.drop(columns="t"))
    monitor.update(batch[:0])
    state = monitor.update(batch)
    assert (state.rows, state.skipped) == (97, 3)
    assert state == fit.monitor().update(batch)


def test_a_short_wandering_baseline_is_refused(rng):
    fit = gdpar("y ~ x", draw(rng, 50, 50, noise="wandering"), time="t")
    for report in (fit.report, panels.plain()):
        fit.report = report
        with pytest.raises(InputError, match="false alarms could not be bounded"):
            fit.monitor()


@pytest.mark.parametrize("shift", [1.5, 8])
def test_a_shift_shows_through_daily_shocks_and_is_not_blamed_on_a_slope(shift, rng):
    day = np.repeat(np.arange(200), 200)
    x = rng.lognormal(size=len(day))
    noise = np.sqrt(x) * rng.normal(size=len(day)) + 0.5 * rng.standard_t(4, 200)[day]
    data = pd.DataFrame({"t": day, "x": x, "y": x + noise + shift * (day >= 160)})
    monitor = gdpar("y ~ x", data[day < 100], time="t").monitor()
    quiet = monitor.update(data[(day >= 100) & (day < 160)])
    assert (quiet.alarm, quiet.detectable < 1.5) == (False, True)
    state = monitor.update(data[day >= 160])
    assert (state.changed, abs(state.change_time - 160) <= 2) == ("the reference", True)


def test_a_long_quiet_stretch_hardly_adds_to_the_delay():
    state = watch(0, {}, stream=40_200, batch=10, stable=40_000, level=1.0)
    assert state.alarm
    assert 0 < state.rows - 40_000 <= 130


def test_the_stated_shift_is_caught_within_the_stated_rows(fit):
    state = fit.monitor().state
    assert f"would detect a shift of {state.detectable:.2g} sd within 300 rows" in str(state)
    caught = [
        [
            watch(s, {}, stream=300, batch=300, stable=0, level=k * state.detectable).alarm
            for s in range(10)
        ]
        for k in (0.4, 1)
    ]
    assert np.mean(caught[0]) < 0.5 < 0.75 < np.mean(caught[1])


def test_an_unseen_level_skips_its_rows_alone(stream):
    data = stream.assign(
        site=np.where(stream.t.between(310, 329), "new", np.where(stream.t % 2, "a", "b"))
    )
    monitor = gdpar("y ~ x + site", data[:300], time="t").monitor()
    assert (monitor.update(data[310:315]).rows, monitor.state.skipped) == (0, 5)
    state = monitor.update(data[315:400])
    assert (state.rows, state.skipped) == (70, 20)


def test_a_saved_monitor_goes_on_as_it_would_have(stream, tmp_path):
    dated = stream.assign(t=pd.date_range("2020-01-01", periods=1000, tz="CET"))
    monitor = gdpar("y ~ s(x)", dated[:300], time="t").monitor(0.01)
    for rows in (dated[300:500], dated[500:705], dated[705:740], dated[740:]):
        monitor.save(tmp_path / "monitor")
        again = load(tmp_path / "monitor")
        assert (again.alpha, again.state) == (0.01, monitor.state)
        assert again.update(rows) == monitor.update(rows)
    assert monitor.state.alarm


def test_refusals(fit, stream):
    with pytest.raises(InputError, match="alpha must lie"):
        fit.monitor(5)
    with pytest.raises(InputError, match="Monitoring needs 10 rows"):
        gdpar("y ~ x", stream[:8]).monitor()
    with pytest.raises(InputError, match="did not converge"):
        gdpar("y ~ x", stream.assign(y=2 * stream.x)).monitor()
