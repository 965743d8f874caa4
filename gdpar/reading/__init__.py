"""CSV, Excel and Parquet files, as people save them, read into frames for the command line."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow.parquet

from gdpar.core import words
from gdpar.core.columns import is_factor, is_text, same_but_for_case
from gdpar.core.errors import InputError
from gdpar.core.table import as_frame
from gdpar.reading.cells import typed
from gdpar.reading.grids import delimited_grid, workbook_grid
from gdpar.reading.layout import table_in

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")


def read_file(
    path: Path,
    wanted: Collection[str],
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> tuple[pd.DataFrame, pd.Index | None]:
    """The table that has the `wanted` columns, and each row's number as a spreadsheet shows it."""
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        try:
            return _spelt_as(as_frame(pyarrow.parquet.read_table(path)), wanted), None
        except (ValueError, OSError) as error:
            raise InputError(f"{path.name} is not a readable Parquet file: {error}") from None
    if suffix in WORKBOOKS:
        grid, usual_mark = workbook_grid(path, wanted, sheet), None
    else:
        grid, separator = delimited_grid(path, wanted, encoding)
        usual_mark = "." if separator == "," else None
    frame = typed(_spelt_as(table_in(grid), wanted), wanted, decimal, usual_mark)
    return frame.reset_index(drop=True), frame.index


def _spelt_as(frame: pd.DataFrame, wanted: Collection[str]) -> pd.DataFrame:
    """With each wanted name that only one column has, in another letter case."""
    names = {}
    for name in set(wanted).difference(frame.columns):
        alike = [own for own in frame.columns if str(own).lower() == name.lower()]
        if len(alike) == 1 and alike[0] not in wanted:
            names[alike[0]] = name
    return frame.rename(columns=names)


def settle_case(frame: pd.DataFrame, names: Collection[str], choice: str | None) -> None:
    """In a typed file, "Male" and "male" are usually one label, but "Aa" and "aa" are two."""
    for name, values in frame.items():
        if choice == "keep" or name not in names or not (is_text(values) or is_factor(values)):
            continue
        by_count = pd.Index(values.value_counts().index.tolist())
        if (alike := same_but_for_case(by_count)) and choice is None:
            raise InputError(
                f"Column {name!r} has the labels {words.listed(map(repr, alike))}, which differ "
                "only in letter case. Give --label-case ignore if they are one label, or "
                "--label-case keep if not."
            )
        if alike:
            usual = {label.lower(): label for label in by_count[::-1]}
            frame[name] = values.str.lower().map(usual)
