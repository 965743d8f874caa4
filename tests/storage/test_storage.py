"""A saved fit comes back whole, and a file that is anything else gives a clear error."""

import datetime
import decimal
import io
import json
import os
import shutil
import zipfile

import numpy as np
import pandas as pd
import panels
import pytest
from saved_fits import FOLDER

from gdpar import InputError, StorageError, gdpar, load
from gdpar.storage import FORMAT_VERSION
from gdpar.storage.codec import Decoder, Encoder


def through_codec(value):
    with zipfile.ZipFile(io.BytesIO(), "w") as archive:
        return Decoder(archive).decode(json.loads(json.dumps(Encoder(archive).encode(value))))


@pytest.fixture
def saved(data, tmp_path):
    gdpar("y ~ x1 + site", data, time="t").save(tmp_path / "fit.gdpar")
    return tmp_path / "fit.gdpar"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(name, content))


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("y ~ s(x1) + poly(x2, 2) + site + offset(x2 / 3)", {"weights": "x2", "unit": "id"}),
        (["y ~ x2 + b(x1)", "sigma ~ x2"], {"group": "site"}),
        (["high ~ x1", "count ~ C(id)"], {"family": ["bernoulli", "poisson"]}),
        ("count ~ x1", {"family": "negbin", "weights": "copies"}),
        ("y ~ x1 + x2", {"path": "hyper"}),
        ("y ~ x1 + x2", {"path": "bayes"}),
    ],
)
def test_a_loaded_fit_is_the_same_fit(data, rng, tmp_path, formula, arguments):
    data = data.assign(
        id=data.t % 20,
        high=np.where(data.y > 1, "Yes", "No"),
        count=rng.poisson(3, len(data)),
        copies=1 + data.t % 2,
        x1=data.x1.mask(data.t == 5),
    ).set_axis([f"row {k}" for k in range(len(data))])
    fit = gdpar(formula, data, time="t", **arguments)
    fit.report = fit.report.override("HOM", "caution", "known subtypes")
    fit.save(tmp_path / "fit")
    again = load(tmp_path / "fit")
    for name in ("theta_ref", "theta", "delta", "deviation", "coef"):
        pd.testing.assert_frame_equal(getattr(again, name), getattr(fit, name), check_exact=True)
    predictions = (f.predict(data.head(9), "prediction") for f in (again, fit))
    pd.testing.assert_frame_equal(*predictions, check_exact=True)
    assert again.report.to_json(rows=True) == fit.report.to_json(rows=True)
    assert (again.summary(), again.timings) == (fit.summary(), fit.timings)


INDEXES = [
    pd.RangeIndex(2, 8, 2, name="row"),
    pd.Index([2**62, -1, 0]),
    pd.Index([0.1, np.nan, np.inf]),
    pd.Index(["a", None, "<é>"]),
    pd.Index([1, "1", (2, "b")], tupleize_cols=False),
    pd.Index([1, pd.NA, 3], dtype="Int64"),
    pd.Index([datetime.date(2024, 1, d) for d in (1, 2, 3)]),
    pd.Index([decimal.Decimal("1.10"), b"\xff", datetime.time(8, 30)]),
    pd.to_datetime(["2024-03-30", "2024-04-01", "2024-04-09"]),
    pd.to_datetime(["2024-03-30", "2024-04-01", "2024-04-09"]).tz_localize("Europe/Paris"),
    pd.to_timedelta([1, 5, 7], "h"),
    pd.period_range("2024Q1", periods=3, freq="Q"),
    pd.interval_range(0, 3),
    pd.CategoricalIndex(["low", "high", "mid"], ["low", "mid", "high"], ordered=True),
    pd.MultiIndex.from_tuples([("a", 1), ("a", 2), (None, 1)], names=["site", None]),
]


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: str(index.dtype))
def test_labels_keep_their_type(index):
    pd.testing.assert_index_equal(through_codec(index), index, exact=True)
    labels = index.tolist()
    assert list(map(repr, through_codec(labels))) == list(map(repr, labels))


def test_held_fields_come_back():
    panel = panels.grouped([pd.Timestamp("2024-01-01"), ("a", 1)])
    old, new = (p.groups["a", 1] for p in (panel, through_codec(panel)))
    pd.testing.assert_series_equal(new.hom.labels, old.hom.labels)
    pd.testing.assert_frame_equal(new.hom.membership, old.hom.membership)
    pd.testing.assert_index_equal(new.reg.trace.time, old.reg.trace.time)
    np.testing.assert_array_equal(new.curves[0].estimate, old.curves[0].estimate)
    assert new.model_dump() == old.model_dump()


def test_the_file_holds_only_the_models_own_data(data, tmp_path):
    data = data.assign(note="private note", x1=data.x1.mask(data.t == 5))
    data["site"] = pd.Categorical(data.site, ["a", "b", "c", "unused level"])
    data.index = pd.MultiIndex.from_arrays([[f"<patient {k}>" for k in data.t], data.t])
    gdpar("y ~ x1 + site", data[1:]).save(tmp_path / "fit")
    with zipfile.ZipFile(tmp_path / "fit") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"<patient 4>" in content
    for absent in (b"private note", b"unused level", b"<patient 5>", b"<patient 0>", b"x2"):
        assert absent not in content


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.99])
def test_a_truncated_file(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(StorageError, match="truncated"):
        load(saved)


def test_one_changed_byte_is_noticed(saved):
    content = bytearray(saved.read_bytes())
    content[1000] ^= 1
    saved.write_bytes(content)
    with pytest.raises(StorageError, match="damaged"):
        load(saved)


def test_foreign_and_absent_files(tmp_path):
    np.savez(tmp_path / "other.npz", a=np.ones(3))
    with pytest.raises(StorageError, match="not a saved gdpar fit"):
        load(tmp_path / "other.npz")
    with pytest.raises(StorageError, match="No such file"):
        load(tmp_path / "absent")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": %d' % FORMAT_VERSION, b'"version": 99', "newer gdpar"),
        (b'"version": %d' % FORMAT_VERSION, b'"version": 0', "damaged"),
        (b'{"coded_column"', b'{"Popen"', "none of gdpar's types"),
        (b'"alpha": 0.05, ', b"", "'plan' record has missing or unknown fields .'alpha'"),
        (b'"alpha"', b'"beta": 1, "alpha"', "'plan' record has missing or unknown fields .'beta'"),
        (b"y ~ x1", b"y ~ print(x1)", "cannot call print"),
        (b"y ~ x1", b"y ~ I(x1 ** 3)", "no longer gives its own fitted values"),
    ],
)
def test_a_file_that_says_something_else(saved, old, new, message):
    rewrite(saved, lambda _, content: content.replace(old, new))
    with pytest.raises(StorageError, match=message):
        load(saved)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(b'"Spec"', b'"Popen"', "none of gdpar's types"), (b'"Plan"', b'"Note"', "damaged")],
)
def test_an_older_file_that_says_something_else(tmp_path, old, new, message):
    older = shutil.copy(FOLDER / "format1-vcm.gdpar", tmp_path)
    rewrite(older, lambda _, content: content.replace(old, new))
    with pytest.raises(StorageError, match=message):
        load(older)


def test_a_pickled_array_is_not_opened(saved):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], object))
    rewrite(saved, lambda name, content: pickled.getvalue() if name.endswith("npy") else content)
    with pytest.raises(StorageError, match="allow_pickle"):
        load(saved)


@pytest.mark.parametrize(
    ("trouble", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), InputError)],
)
def test_an_interrupted_save_leaves_the_earlier_file(saved, data, monkeypatch, trouble, raised):
    def fail(*_):
        raise trouble

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        gdpar("y ~ x2", data).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_again_keeps_a_private_file_private(saved):
    saved.chmod(0o600)
    load(saved).save(saved)
    assert saved.stat().st_mode & 0o777 == 0o600
