"""Values turned into JSON and arrays, and back.

Anything that JSON lacks is written as `{"tag": payload}`. Only the containers named here and the
records in `schema` can be rebuilt.
"""

import datetime
import decimal
import uuid
from collections.abc import Callable
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa

from gdpar.core.errors import StorageError
from gdpar.storage.schema import ENUMS, RECORDS

# Labels that their text rebuilds.
_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "uuid": (uuid.UUID, uuid.UUID),
}


class Encoder:
    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.members = 0

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.number | np.bool_ | np.str_) and value.dtype.kind != "m":
            value = value.item()
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        tag, payload = self._tagged(value)
        return {tag: payload}

    def _tagged(self, value: Any) -> tuple[str, Any]:
        for base in type(value).__mro__:  # a Report is stored as the Panel that it extends
            for tag, layout in RECORDS.items():
                if layout.kind is base:
                    return tag, self._fields(tag, value)
        for tag, choices in ENUMS.items():
            if isinstance(value, choices):
                return tag, value.value
        for tag, (kind, _) in _AS_TEXT.items():
            if type(value) is kind:
                return tag, str(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            with self.archive.open(self._member("npy"), "w", force_zip64=True) as member:
                np.save(member, value, allow_pickle=False)
            return "array", self.archive.filelist[-1].filename
        if isinstance(value, pd.api.extensions.ExtensionArray) and not isinstance(
            value, pd.Categorical
        ):
            return "arrow", self._arrow(value)
        tag, parts = _taken_apart(value)
        return tag, self.encode(parts)

    def _fields(self, tag: str, record: Any) -> dict[str, Any]:
        layout = RECORDS[tag]
        if mismatch := layout.mismatch(type(record)):
            raise StorageError(
                f"A {type(record).__name__} cannot be saved: it differs from the file's {tag!r} "
                f"record in {sorted(mismatch)}."
            )
        return {name: self.encode(getattr(record, own)) for name, own in layout.attributes.items()}

    def _member(self, suffix: str) -> str:
        self.members += 1
        return f"{self.members}.{suffix}"

    def _arrow(self, values: Any) -> str:
        """Arrow knows pandas' own types: text, time zones, periods, intervals and nullables."""
        table = pa.Table.from_pandas(pd.DataFrame({"values": values}), preserve_index=False)
        sink, name = pa.BufferOutputStream(), self._member("arrow")
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        self.archive.writestr(name, sink.getvalue().to_pybytes())
        return name


def _values(column: pd.Series | pd.Index) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _taken_apart(value: Any) -> tuple[str, list[Any]]:
    """A container's tag, and the arguments from which `_BUILDERS` makes it again."""
    match value:
        case tuple():
            return "tuple", list(value)
        case dict():
            return "dict", [list(item) for item in value.items()]
        case bytes():
            return "bytes", [value.hex()]
        case np.ndarray():
            return "objects", value.tolist()
        case pd.Categorical():
            # Unused levels could name people who are not in the model.
            used = value.remove_unused_categories()
            return "categorical", [used.codes, used.categories, used.ordered]
        case pd.RangeIndex():
            return "range", [value.start, value.stop, value.step, value.name]
        case pd.MultiIndex():
            used = value.remove_unused_levels()
            return "levels", [list(used.levels), list(used.codes), list(used.names)]
        case pd.Index():
            return "index", [_values(value), value.name]
        case pd.Series():
            return "series", [_values(value), value.index, value.name]
        case pd.DataFrame():
            return "frame", [[_values(v) for _, v in value.items()], value.index, value.columns]
        case _ if value is pd.NA:
            return "na", []
        case datetime.datetime() | datetime.timedelta() | pd.Period() | pd.Interval():
            return "scalar", [pd.Index([value])]
    raise StorageError(
        f"A label of type {type(value).__name__} cannot be saved. Make it text or a number."
    )


def _column(values: Any) -> pd.Series:
    return pd.Series(values, dtype=values.dtype, copy=False)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "dict": lambda *items: dict(items),
    "bytes": bytes.fromhex,
    "objects": lambda *items: np.fromiter(items, object, len(items)),
    "categorical": pd.Categorical.from_codes,
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "levels": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index": lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    "series": lambda values, index, name: pd.Series(values, index, values.dtype, name),
    "frame": lambda values, index, columns: (
        pd.DataFrame(dict(enumerate(map(_column, values))), pd.RangeIndex(len(index)))
        .set_axis(index)
        .set_axis(columns, axis=1)
    ),
    "na": lambda: pd.NA,
    "scalar": lambda index: index[0],
}


class Decoder:
    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, payload),) = value.items()
        if tag == "array":
            with self.archive.open(payload) as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        if tag == "arrow":
            table = pa.ipc.open_stream(self.archive.read(payload)).read_all()
            table.validate(full=True)
            return table.to_pandas()["values"].array
        if tag in _BUILDERS:
            return _BUILDERS[tag](*self.decode(payload))
        if tag in _AS_TEXT:
            return _AS_TEXT[tag][1](payload)
        if tag in ENUMS:
            return ENUMS[tag](payload)
        if tag in RECORDS:
            return self._record(tag, payload)
        raise ValueError(f"it holds a {tag!r}, which is none of gdpar's types")

    def _record(self, tag: str, fields: dict[str, Any]) -> Any:
        layout = RECORDS[tag]
        # A default must not stand in for a missing field: it could differ from the saved value.
        if mismatch := fields.keys() ^ layout.attributes.keys():
            raise ValueError(f"its {tag!r} record has missing or unknown fields {sorted(mismatch)}")
        values = {own: self.decode(fields[name]) for name, own in layout.attributes.items()}
        return layout.kind(**values, **layout.unstored)
