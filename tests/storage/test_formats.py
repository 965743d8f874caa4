"""The schema matches the classes and the files, and the files of every format open whole."""

import dataclasses
import hashlib
import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from saved_fits import FOLDER, NEW_DAYS, NEW_ROWS, estimates, watching

from gdpar import Plan, StorageError, load
from gdpar.core.records import Panel
from gdpar.storage import FORMAT_VERSION, MANIFEST
from gdpar.storage.codec import _AS_TEXT, _BUILDERS
from gdpar.storage.migrations import migrated
from gdpar.storage.schema import ENUMS, RECORDS, Stored

FORMATS = range(1, FORMAT_VERSION + 1)


def contents(file):
    with zipfile.ZipFile(file) as archive:
        return json.loads(archive.read(MANIFEST))["contents"]


def records_in(tree):
    """The tag and field names of each record."""
    if isinstance(tree, list):
        return set().union(*map(records_in, tree))
    if not isinstance(tree, dict):
        return set()
    ((tag, payload),) = tree.items()
    if not isinstance(payload, dict):
        return records_in(payload)
    return {(tag, frozenset(payload))} | records_in(list(payload.values()))


def holds(now, then):
    """Whether a report has all that it had. It may have gained fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("tag", RECORDS)
def test_the_schema_accounts_for_every_attribute(tag):
    layout = RECORDS[tag]
    assert layout.mismatch(layout.kind) == set(), "see docs/file-formats.md"


def test_no_tag_or_class_is_used_twice():
    tags = [*RECORDS, *ENUMS, *_BUILDERS, *_AS_TEXT, "array", "arrow"]
    assert len(set(tags)) == len(tags)
    assert len({layout.kind for layout in RECORDS.values()}) == len(RECORDS)


def test_the_saved_files_hold_exactly_the_schemas_records():
    """So the schema cannot change without a new format, nor a record go untested."""
    files = [
        *FOLDER.glob(f"format{FORMAT_VERSION}-*.gdpar"),
        FOLDER / f"format{FORMAT_VERSION}.monitor",
        FOLDER / f"format{FORMAT_VERSION}.refit",
    ]
    declared = {(tag, frozenset(layout.attributes)) for tag, layout in RECORDS.items()}
    assert records_in([contents(file) for file in files]) == declared


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.gdpar")), ids=lambda file: file.stem)
def test_a_file_opens_as_it_was_written_and_saves_again(file, tmp_path):
    report = json.loads(file.with_suffix(".report.json").read_text("utf-8"))
    stored = pd.read_csv(file.with_suffix(".estimates.csv"), index_col=0).value.to_dict()
    load(file).save(tmp_path / "again")
    for fit in map(load, (file, tmp_path / "again")):
        assert holds(json.loads(fit.report.to_json(rows=True)), report)
        found = estimates(fit)  # it may have gained columns
        assert {name: found[name] for name in stored} == pytest.approx(stored, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.monitor")), ids=lambda file: file.stem)
def test_a_saved_monitor_goes_on_watching(file):
    monitor, later = load(file), watching(np.random.default_rng(0))[1]
    assert (monitor.state.alarm, monitor.state.rows) == (False, 10)
    assert monitor.update(later).change_time == later.day.iloc[0]


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.refit")), ids=lambda file: file.stem)
def test_a_saved_refit_predicts_as_it_did(file):
    refit, stored = load(file), pd.read_csv(file.with_suffix(".refit.csv"))
    assert len(refit.fits) == 4
    np.testing.assert_allclose(refit.predict(NEW_DAYS, "prediction"), stored, rtol=1e-5)


def test_files_of_every_format_predict_in_a_new_process_without_a_backend():
    files = sorted(FOLDER.glob("*.gdpar"))
    assert {file.stem.split("-")[0] for file in files} == {f"format{k}" for k in FORMATS}
    script = (
        "import sys, json, pandas as pd, gdpar\n"
        f"new = pd.DataFrame({NEW_ROWS.to_dict('list')})\n"
        "for fit in map(gdpar.load, sys.argv[1:]):\n"
        "    times = [str(found.time) for found in fit.report.reg.breaks]\n"
        "    print(json.dumps([times, fit.predict(new, 'prediction').values.tolist()]))\n"
        "assert not {'torch', 'pymc'} & set(sys.modules)"
    )
    lines = subprocess.check_output([sys.executable, "-c", script, *files], text=True).splitlines()
    for file, (times, predictions) in zip(files, map(json.loads, lines), strict=True):
        if file.stem.endswith(("vcm", "bayes", "hyper")):
            stored = json.loads(file.with_suffix(".report.json").read_text("utf-8"))["reg"]
            assert times[0].endswith("+01:00")
            assert times[0] == stored["breaks"][0]["time"].replace("T", " ")
        np.testing.assert_allclose(predictions, pd.read_csv(file.with_suffix(".csv")), rtol=1e-5)


@pytest.mark.parametrize("version", FORMATS)
def test_a_file_keeps_what_the_reports_json_leaves_out(version):
    report = load(FOLDER / f"format{version}-classes.gdpar").report
    assert report.hom.membership.idxmax(axis=1).to_dict() == report.hom.labels.to_dict()
    assert report.hom.trace.counts.sum() == report.rows.used == len(report.hom.labels)


@pytest.mark.parametrize(
    ("min_size", "text"), [(0.0, "0.0"), (1e-5, "0.00001"), (1e-7, "1e-7"), (np.inf, "null")]
)
def test_a_format_1_hash_is_of_the_plan_as_pydantic_wrote_it(min_size, text):
    tree = contents(FOLDER / "format1-vcm.gdpar")
    dict(tree["dict"])["panel"]["Panel"]["plan"]["Plan"]["min_size"] = min_size
    plan = (
        f'{{"alpha":0.05,"min_size":{text},"rho":0.05,"rules":"calibrated","windows":20,'
        '"window_refit":"one_step","permutations":999,"max_classes":4,"min_class_share":0.07,'
        '"max_rows":20000}'
    )
    panel = migrated(tree, 1)["fit"]["panel"]["panel"]
    assert panel["plan_hash"] == hashlib.sha256(plan.encode()).hexdigest()[:12]


def test_the_plan_hash_is_read_and_not_computed(tmp_path):
    fit = load(FOLDER / "format1-vcm.gdpar")
    fit.report = fit.report.but(plan=Plan(alpha=0.2), plan_hash="as it was")
    fit.save(tmp_path / "fit")
    assert load(tmp_path / "fit").report.plan_hash == "as it was"


def test_renaming_a_class_and_a_field_leaves_the_file_unchanged(monkeypatch, tmp_path):
    file = FOLDER / f"format{FORMAT_VERSION}-vcm.gdpar"
    before = load(file).report.curves[0]
    band = dataclasses.make_dataclass(
        "Band", ["term", "variable", "grid", "estimate", "lower", "upper"]
    )
    monkeypatch.setitem(RECORDS, "curve", Stored(band, RECORDS["curve"].names, {"at": "grid"}))
    fit = load(file)
    np.testing.assert_array_equal(fit.report.curves[0].grid, before.at)
    fit.save(tmp_path / "fit")
    assert records_in(contents(tmp_path / "fit")) == records_in(contents(file))


def test_a_field_that_the_schema_lacks_is_not_lost_silently(tmp_path):
    class Wider(Panel):
        extra: int = 0

    fit = load(FOLDER / "format1-vcm.gdpar")
    fit.report = Wider(**dict(fit.report))
    with pytest.raises(StorageError, match=r"Wider cannot be saved.*'extra'"):
        fit.save(tmp_path / "fit")
    assert list(tmp_path.iterdir()) == []
