"""The command line: its output, and the exit status on which a pipeline gates."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

from gdpar import gdpar, load
from gdpar.cli import main

FORMULA = "y ~ x1 + x2 + site"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def check(tmp_path):
    def on(frame, *arguments, formula=FORMULA):
        frame.to_csv(tmp_path / "data.csv", index=False)
        return run("check", tmp_path / "data.csv", "--formula", formula, *arguments)

    return on


@pytest.fixture
def broken(data):
    return data.assign(y=data.y + 2 * (data.t >= 250))


def test_the_demo_finds_the_niles_break(tmp_path):
    result = run("demo", "--html", tmp_path / "nile.html")
    assert result.exit_code == 0
    assert "INVALID" in result.stdout
    assert "1899" in result.stdout
    assert "1899" in (tmp_path / "nile.html").read_text()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gdpar", "check", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--formula" in result.stdout
    assert not any(name in result.stderr for name in ("numpy", "pandas", "pydantic"))


@pytest.mark.parametrize("suffix", ["csv", "semicolons.csv", "xlsx", "parquet"])
def test_every_format_gives_the_librarys_report(broken, tmp_path, suffix):
    frame, path = broken.round(6), tmp_path / f"data.{suffix}"
    {
        "csv": lambda: frame.to_csv(path),
        "semicolons.csv": lambda: frame.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
        "xlsx": lambda: frame.to_excel(path, startrow=2),
        "parquet": lambda: frame.to_parquet(path),
    }[suffix]()
    result = run("check", path, "--formula", FORMULA, "--time", "t", "--json")
    assert json.loads(result.stdout) == json.loads(gdpar(FORMULA, frame, time="t").report.to_json())
    assert result.exit_code == 1
    assert "Fitting 400 rows" in result.stderr


def test_exit_status(check, data, broken):
    assert check(data, "--time", "t").exit_code == 0
    assert check(broken).exit_code == 0
    assert check(broken, "--time", "t").exit_code == 1
    assert check(data, "--time", "when").exit_code == 2
    assert check(data, "--no-such-option").exit_code == 2
    assert check(data.assign(y=data.x1)).exit_code == 3
    assert run("check", "absent.csv", "--formula", FORMULA).exit_code == 2


@pytest.mark.parametrize(("trouble", "status"), [(ZeroDivisionError, 4), (KeyboardInterrupt, 130)])
def test_a_crash_does_not_pass_for_invalid(check, data, monkeypatch, trouble, status):
    def fail(*_):
        raise trouble

    monkeypatch.setattr("gdpar.api.analysis.estimate", fail)
    result = check(data)
    assert (result.exit_code, result.stdout) == (status, "")


def test_save_then_show(check, broken, tmp_path):
    checked = check(
        broken, "--time", "t", "--save", tmp_path / "fit", "--html", tmp_path / "a.html"
    )
    shown = run("show", tmp_path / "fit")
    assert (shown.exit_code, shown.stdout) == (1, checked.stdout)
    assert (tmp_path / "a.html").read_text().lower().startswith("<!doctype html>")
    assert run("show", tmp_path / "a.html").exit_code == 2


def test_fail_on_caution(data, tmp_path):
    fit = gdpar(FORMULA, data)
    fit.report = fit.report.override("hom", "caution", "a doubt")
    fit.save(tmp_path / "fit")
    assert run("show", tmp_path / "fit").exit_code == 0
    assert run("show", tmp_path / "fit", "--fail-on", "caution").exit_code == 1


def test_an_output_cannot_overwrite_the_data(check, data, tmp_path):
    assert check(data, "--html", tmp_path / "data.csv").exit_code == 2
    assert len(pd.read_csv(tmp_path / "data.csv")) == len(data)
    result = check(data, "--save", tmp_path / "absent" / "fit")
    assert (result.exit_code, result.stdout) == (2, "")


def test_an_error_points_at_the_line_of_the_file(check, data):
    result = check(data.assign(x1=data.x1.astype(object).mask(data.t == 7, "faint")))
    assert "'x1'" in result.stderr
    assert "'faint' on line 9." in result.stderr


def test_a_date_format_settles_day_and_month(check, broken, tmp_path):
    days = pd.Timestamp("2000-01-01") + pd.to_timedelta(broken.t // 10 * 365.25 + 3, "D")
    frame = broken.assign(t=days.dt.strftime("%d/%m/%Y"))
    assert "--date-format" in check(frame, "--time", "t").stderr
    assert "on line 2" in check(frame, "--time", "t", "--date-format", "%Y-%m-%d").stderr
    check(frame, "--time", "t", "--date-format", "%d/%m/%Y", "--save", tmp_path / "fit")
    assert load(tmp_path / "fit").report.reg.breaks[0].time == days[250].normalize()


def test_further_formulas_groups_and_units(check, data):
    frame = data.assign(id=data.t % 50)
    arguments = ("--formula", "sigma ~ x2", "--group", "site", "--unit", "id", "--json")
    report = json.loads(check(frame, *arguments, formula="y ~ x1").stdout)
    assert report["provenance"]["model"] == "y ~ x1; sigma ~ x2"
    assert (list(report["groups"]), report["rows"]["units"]) == (["a", "b", "c"], 50)


@pytest.mark.parametrize("form", ["%m.%Y", "%Y.%m", "%d%m%Y"])
def test_months_that_look_like_numbers_keep_their_order(form, check, rng):
    months = pd.date_range("2010", periods=100, freq="ME").strftime(form)
    frame = pd.DataFrame(
        {"month": months, "y": rng.normal(size=100) + 8 * (pd.RangeIndex(100) >= 57)}
    )
    for more in ([], ["--date-format", form]):
        result = check(frame, "--time", "month", "--json", *more, formula="y ~ 1")
        (found,) = json.loads(result.stdout)["reg"]["breaks"]
        assert str(found["time"]).startswith("2014-10" if more else months[57])


def test_random_effects_and_ordered_labels_are_written_in_the_formula(check, data):
    data["y"] = pd.cut(data.y, [-9, 0, 1.5, 9], labels=["low", "so so", "high"])
    formula = "y | levels('low', 'so so', 'high') ~ x1 + (x1 || site) + (1 | site:batch)"
    result = check(data.assign(batch=data.t % 9), "--family", "ordinal", "--json", formula=formula)
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["rows"]["units"] == 3
    assert "levels('high', 'low'" in check(data, "--family", "ordinal", formula="y ~ x1").output


def test_improve_prints_the_better_model_and_no_time_allows_a_valid_verdict(check, data):
    result = check(data.assign(y=data.y + data.x1**2), "--improve", "--no-time")
    assert (result.exit_code, result.stdout[:6]) == (0, "VALID:")
    assert "gdpar('y ~ s(x1) + x2 + site', data)" in " ".join(result.stdout.split())
    assert check(data, "--time", "t", "--no-time").exit_code == 2


def test_a_reader_that_leaves_early_gets_no_traceback():
    words = [sys.executable, "-m", "gdpar", "demo"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 141
