"""The battery's statistics against closed forms, brute force and simulation."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from gdpar.diagnostics.bocpd import RunLengths, change_probabilities
from gdpar.diagnostics.changes import combined, weigh_changes
from gdpar.diagnostics.covariates import Covariates
from gdpar.diagnostics.dependence import over_time, over_units
from gdpar.diagnostics.profile import Comparison
from gdpar.diagnostics.response import Counted, PositiveCounts, Proportions, Successes
from gdpar.diagnostics.scan import Scores, scan
from gdpar.diagnostics.segments import Series
from numpy.testing import assert_allclose
from scipy import signal, special, stats
from statsmodels.stats.multitest import multipletests

from gdpar.diagnostics.combine import holm


def scores_of(values, x):
    return Scores(values, x, np.zeros(x.shape[1]), x.shape[1], np.arange(len(x)))


def test_a_scan_finds_the_chow_statistic(rng):
    x = sm.add_constant(rng.normal(size=(60, 2)) + np.linspace(0, 2, 60)[:, None])
    y = rng.normal(size=60) + (np.arange(60) >= 35) * (1 + x[:, 1])
    for change in scan(scores_of(y, x)):
        if change.drift:
            continue
        inside = (np.arange(60) >= change.start) & (np.arange(60) < change.stop)
        wider = np.hstack([x, x[:, change.columns] * inside[:, None]])
        gain = sm.OLS(y, x).fit().ssr - sm.OLS(y, wider).fit().ssr
        assert change.gain == pytest.approx(gain, rel=0.01)


def test_scan_pvalues_hold_their_level(rng):
    x = sm.add_constant(rng.normal(size=(150, 2)))
    runs = [weigh_changes(scores_of(rng.normal(size=150), x)) for _ in range(400)]
    single = [w.naive for run in runs for w in run if w.change.name == "reference, one break"]
    assert 0.02 < np.mean(np.array(single) < 0.05) < 0.09
    assert np.mean([combined(run) < 0.05 for run in runs]) <= 0.06


def test_inflation_matches_the_long_run_variance(rng):
    series = signal.lfilter([1], [1, -0.6], rng.normal(size=20_000))
    assert over_time(series, np.arange(20_000)).factor == pytest.approx(1.6 / 0.4, rel=0.15)
    unit = np.repeat(np.arange(4000), 5)
    clustered = rng.normal(size=4000)[unit] + rng.normal(size=20_000)
    assert over_units(clustered, unit).factor == pytest.approx(1 + 4 * 0.5, rel=0.1)


def test_pelt_dates_breaks_to_the_single_time(rng):
    level = np.select([np.arange(5000) >= 3333, np.arange(5000) >= 1234], [-6.0, 6.0])
    series = Series.of(level + rng.normal(size=5000), np.ones(5000), np.arange(5000))
    assert series.prune(series.pelt(25, 5), 25, 5) == [1234, 3333]


def test_bocpd_equals_the_sum_over_all_segmentations(rng):
    values, n = rng.normal([0, 0, 0, 3, 3, 3, 0]), 7
    hazard, expected, total = 1 / (n + 1), np.zeros(n), 0.0
    for starts in itertools.product([0, 1], repeat=n - 1):
        segments = np.split(values, 1 + np.flatnonzero(starts))
        density = [stats.multivariate_normal.pdf(s, cov=2 + np.eye(len(s))) for s in segments]
        weight = np.prod(density) * hazard ** sum(starts) * (1 - hazard) ** (n - 1 - sum(starts))
        expected[1:] += weight * np.array(starts)
        total += weight
    assert_allclose(change_probabilities(values, np.ones(n), 2.0), expected / total, atol=1e-9)


def test_bocpd_keeps_a_bounded_state(rng):
    runs = RunLengths(0.001, 4.0, most=50)
    for value in rng.normal(np.repeat([0, 3], [500, 30])):
        runs.update(value)
    assert len(runs.start) == 50
    assert abs(runs.start[runs.probability.argmax()] - 500) <= 2


def test_holm_matches_statsmodels(rng):
    pvalues = list(rng.random(9) ** 3)
    assert_allclose(holm(pvalues, [1.0] * 9), multipletests(pvalues, method="holm")[1])


def test_permutation_pvalues_are_uniform_and_carry_their_error(rng):
    frame = pd.DataFrame({"x": rng.lognormal(size=200), "f": pd.Categorical(rng.choice(5, 200))})
    covariates = Covariates.of(frame)
    comparison = Comparison(
        covariates, (stats.rankdata(covariates.x.T, axis=1) - 0.5) / 200, None, None
    )
    results = [
        comparison.test({"some": rng.choice(200, 10, False)}, 199, 1, rng) for _ in range(300)
    ]
    assert stats.kstest([result.pvalue for result in results], "uniform").pvalue > 0.01
    extreme = comparison.test({"top": np.argsort(frame.x.to_numpy())[-10:]}, 199, 1, rng).tests[0]
    assert extreme.pvalue == pytest.approx(1 / 200)
    assert extreme.pvalue_se == pytest.approx(np.sqrt(0.005 * 0.995 / 199))


def test_only_a_cluster_beyond_a_gap_sits_apart(rng):
    def apart(values):
        return Covariates.of(pd.DataFrame({"x": values})).apart()

    assert np.mean([apart(rng.normal(size=500)).any() for _ in range(100)]) < 0.05
    assert np.mean([apart(rng.lognormal(size=500)).mean() for _ in range(100)]) < 0.002
    found = apart(np.append(rng.normal(size=480), rng.normal(-7, 0.5, 20)))
    assert list(np.flatnonzero(found)) == list(range(480, 500))


@pytest.mark.parametrize("kind", ["counts", "positive", "successes", "shares"])
def test_working_models_give_normal_residuals_and_unbiased_scores(kind, rng):
    n, dispersion = 20_000, 0.1
    eta, zero, shares = rng.normal(0.3, 0.5, n), np.zeros(n), rng.random(n)
    chance = rng.beta(9 * special.expit(eta), 9 * special.expit(-eta))
    counts = rng.poisson(np.exp(eta) * rng.gamma(10, 0.1, n)) * 1.0
    response = {
        "counts": Counted(counts, zero, shares),
        "positive": PositiveCounts(counts, zero, shares),
        "successes": Successes(rng.binomial(12, chance) * 1.0, zero, shares, zero + 12),
        "shares": Proportions(chance, zero),
    }[kind]
    rows = np.flatnonzero((counts > 0) | (kind != "positive"))
    response, eta = response.take(rows), eta[rows]
    assert stats.kstest(response.z(eta, dispersion), "norm").statistic < 0.02
    residual, weight = response.linearise(eta, dispersion)
    assert np.mean(residual * weight) == pytest.approx(0, abs=0.04)
    assert np.mean(residual**2 * weight) == pytest.approx(1, abs=0.05)
    assert response.dispersion(eta, np.ones(len(eta)), 0) == pytest.approx(dispersion, rel=0.25)
