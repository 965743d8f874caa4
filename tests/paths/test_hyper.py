"""The network path: what it learns, when it holds back, and what it reports."""

import io
import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose
from paths_cases import GROUPED, covariates, grouped, linear
from rich.console import Console

from gdpar import HyperOptions, InputError, gdpar
from gdpar.paths import progress

pytest.importorskip("torch")


@pytest.fixture
def curved(rng):
    data = covariates(rng, 1000, 2).assign(site=rng.choice(list("abc"), 1000))
    data["theta"] = data.x1 * data.x2 + np.tanh(2 * data.x1) + (data.site == "b") * data.x2**2
    return data.assign(y=rng.normal(data.theta, 0.5))


def test_learns_interactions_unasked(curved):
    fit = gdpar("y ~ x1 + x2 + site", curved[:800], path="hyper")
    assert np.std(fit.predict(curved[800:])["mean"] - curved.theta[800:]) < 0.25
    assert fit.constants["sigma"] == pytest.approx(0.5, rel=0.12)
    assert fit.delta.mu.mean() == pytest.approx(0, abs=1e-10)
    assert fit.report.convergence.details["seed instability"] < 0.1


def test_coef_holds_average_partial_effects(curved):
    coef = gdpar("y ~ x1 + x2 + site", curved, path="hyper").coef.estimate
    slope = curved.x2 + 2 / np.cosh(2 * curved.x1) ** 2
    assert coef["x1"] == pytest.approx(slope.mean(), abs=0.1)
    assert_allclose(coef[["site[T.b]", "site[T.c]"]], [np.mean(curved.x2**2), 0], atol=0.12)


def test_holds_back_on_linear_data(rng):
    formula, data = linear("poisson", rng)
    fit, spline = (gdpar(formula, data, family="poisson", path=path) for path in ("hyper", "vcm"))
    assert_allclose(fit.theta, spline.theta)


def test_the_battery_gets_out_of_fold_predictions(curved):
    """Moving one outcome moves that row's fit, but not its held-out prediction."""
    curved["t"], row = np.arange(len(curved)), curved.x1.abs().argmax()
    moved = curved.assign(y=curved.y + 6.0 * (curved.t == row))
    before, after = (
        gdpar("y ~ x1 + x2 + site", data, time="t", path="hyper")._fitted.outcomes[0]
        for data in (curved, moved)
    )
    fitted = after.theta["mu"][row] - before.theta["mu"][row]
    held_out = after.evidence().theta[row] - before.evidence().theta[row]
    assert after.evidence().flexible
    assert abs(held_out) < fitted / 3


def test_b_and_w_bend_with_the_groups_reference(rng):
    data, references, theta = grouped(rng)
    own = references[data.g]
    theta += 0.2 * (data.x2**2 - np.mean(data.x2**2)) * own + 0.2 * (own - 3) ** 2 * data.x3
    fit = gdpar(GROUPED, data.assign(y=rng.normal(theta, 0.5)), group="g", path="hyper")
    assert np.std(fit.theta.mu - theta) < 0.12
    # A group's reference is its mean at the pooled covariates.
    for group in (0, 7):
        mean = fit.predict(data.assign(g=group))["mean"].mean()
        assert mean == pytest.approx(fit.theta_ref.estimate["mu", group], abs=1e-9)
    assert_allclose(fit.theta_ref.estimate, references, atol=0.12)


def test_a_network_for_a_further_parameter(rng):
    data = covariates(rng, 1500, 2)
    log_sigma = np.cos(2 * data.x2) / 2
    fit = gdpar(
        ["y ~ x1", "sigma ~ x2"],
        data.assign(y=rng.normal(data.x1, np.exp(log_sigma))),
        path="hyper",
    )
    assert np.std(fit.theta.sigma - log_sigma) < np.std(log_sigma) / 2


def test_an_unused_component_is_dormant(rng):
    data, references, _ = grouped(rng, 800)
    data["y"] = rng.normal(references[data.g] * (1 + 0.3 * data.x2) + data.x1)
    report = gdpar(GROUPED, data, group="g", path="hyper").report
    assert report.convergence.dormant == ["W"]
    assert "dormant: W" in " ".join(str(report).split())


def test_a_level_with_one_row(data):
    data.loc[0, "site"] = "once"
    fit = gdpar("y ~ x1 + site", data, path="hyper", options=HyperOptions(seeds=7, hidden=(8,)))
    assert fit.report.convergence.converged
    assert np.abs(fit.deviation.mu).max() < 5


def test_a_saved_fit_predicts_without_torch(curved, tmp_path):
    fit = gdpar("y ~ x1 + x2", curved, path="hyper")
    fit.save(tmp_path / "fit.gdpar")
    script = (
        "import sys, gdpar, pandas; new = pandas.DataFrame({'x1': [1.0], 'x2': [2.0]}); "
        "print(gdpar.load(sys.argv[1]).predict(new)['mean'][0], 'torch' in sys.modules)"
    )
    shown = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "fit.gdpar"], text=True
    )
    assert shown.split() == [str(fit.predict(curved[:1].assign(x1=1, x2=2))["mean"][0]), "False"]


def test_bad_settings_are_named(data, rng):
    with pytest.raises(InputError, match="seeds"):
        HyperOptions(seeds=2)
    with pytest.raises(InputError, match="device='abacus'"):
        gdpar("y ~ x1", data, path="hyper", options=HyperOptions(device="abacus"))
    formula, counts = linear("poisson", rng)
    wild = HyperOptions(learning_rate=1e3)
    fit = gdpar(formula, counts, family="poisson", path="hyper", options=wild)
    assert "lower learning_rate" in fit.report.convergence.finding


@pytest.mark.parametrize(("terminal", "quiet", "shown"), [(1, 0, 1), (1, 60, 0), (0, 0, 0)])
def test_progress_shows_only_on_long_watched_work(monkeypatch, terminal, quiet, shown):
    screen = io.StringIO()
    console = Console(file=screen, force_terminal=bool(terminal), _environ={})
    monkeypatch.setattr(progress, "Console", lambda stderr: console)
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet)
    with progress.progress("Working") as advance:
        advance(1, 2)
        for _ in range(500 * shown):
            time.sleep(0.01 * ("Working" not in screen.getvalue()))
    assert ("Working" in screen.getvalue()) == bool(shown)
