"""Runs each vignette, and checks what its comments claim about the data."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

VIGNETTES = Path(__file__).parents[1] / "vignettes"


@pytest.fixture
def run(request, tmp_path, monkeypatch):
    """The variables of the vignette that the test is named after."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    variables = runpy.run_path(str(VIGNETTES / f"{request.node.name.removeprefix('test_')}.py"))
    plt.close("all")
    assert list(Path("out").glob("*.png"))
    return variables


def verdicts(report):
    return [condition.verdict for condition in report.conditions.values()]


def test_every_vignette_is_run_and_listed():
    for script in VIGNETTES.glob("*.py"):
        assert f"test_{script.stem}" in globals()
        assert script.name in (VIGNETTES / "README.md").read_text()


def test_first_verdict(run):
    assert verdicts(run["line"].report) == ["pass", "not_assessed", "pass"]
    assert any("spread grows" in note.text for note in run["line"].report.notes)
    assert run["elasticity"].upper < 1


def test_hidden_subpopulations(run):
    assert verdicts(run["fit"].report) == ["fail", "not_assessed", "pass"]
    assert run["found"].idxmax().to_dict() == {
        "Adelie": "class 1",
        "Chinstrap": "class 1",
        "Gentoo": "class 2",
    }
    assert run["informed"].report.hom.explaining_column == "species"
    assert run["by_species"].report.hom.verdict == "pass"
    assert run["thinned"].holds


def test_regime_change(run):
    report, state = run["fit"].report, run["state"]
    assert (run["whole"].report.reg.verdict, run["whole"].report.reg.pattern) == (
        "caution",
        "wandering",
    )
    assert (report.reg.verdict, len(report.reg.breaks)) == ("fail", 2)
    assert state.alarm
    assert state.change_time.year + 2 <= run["year"] < 1990
    assert abs((state.change_time - report.reg.breaks[0].time).n) <= 4


def test_foreign_subgroup(run):
    assert verdicts(run["fit"].report) == ["caution", "not_assessed", "fail"]
    assert run["fit"].report.hom.finding.startswith("another reading")
    assert list(run["members"].index) == [11, 20, 30, 34]
    assert "a jump in the mean" in run["fit"].report.clos.finding
    assert run["slopes"]["all"]["temperature"] < 0 < 1 < run["slopes"].bulk["temperature"]


def test_three_paths(run):
    assert run["references"].estimate.to_numpy() == pytest.approx(152.13, abs=1)
    assert {fit.report.verdict for fit in run["fits"].values()} == {"conditionally_valid"}
    assert run["comparison"].outcome == "no_advantage"
    # The guarantees are tried on the Bayesian path here, where its model is compiled already.
    fit, patients = run["fits"]["bayes"], run["patients"]
    limits = fit.predict(patients, "conformal", 0.8)
    assert 0.72 < patients.progression.between(limits.lower, limits.upper).mean() < 0.88
    assert not fit.monitor().update(patients).alarm
    assert fit.monitor().update(patients.assign(progression=patients.progression + 50)).alarm


def test_outside_model(run):
    assert run["model"].pvalues["unemp"] > 0.5
    assert run["report"].reg.verdict == run["forest_report"].reg.verdict == "fail"
    assert run["report"].reg.pattern == "wandering"
    assert run["moving"].coef.upper["unemp"] < 0
    assert {path.suffix for path in Path("out").iterdir()} == {".png", ".html", ".md", ".json"}


def test_treatment_effect(run):
    trial = run["trial"].theta_ref.iloc[0]
    assert 100 < trial.lower < 1794 < trial.upper < 3500  # the difference of the arms' means
    assert run["trial"].report.overlap.verdict == "pass"
    assert run["plain"] < 0
    assert run["observed"].report.overlap.verdict == "fail"
