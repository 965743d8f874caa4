"""CSV, Excel and Parquet files, as people save them, read into frames for the command line."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from gdpar.core.errors import InputError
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
            return pd.read_parquet(path), None
        except (ValueError, OSError) as error:
            raise InputError(f"{path.name} is not a readable Parquet file: {error}") from None
    if suffix in WORKBOOKS:
        grid, usual_mark = workbook_grid(path, wanted, sheet), None
    else:
        grid, separator = delimited_grid(path, wanted, encoding)
        usual_mark = "." if separator == "," else None
    frame = typed(table_in(grid), wanted, decimal, usual_mark)
    return frame.reset_index(drop=True), frame.index
