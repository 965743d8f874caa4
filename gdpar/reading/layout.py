"""The rows of data in a grid that also has blank rows, repeated headers or footnotes."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array
from gdpar.core.errors import InputError

_NO_ROWS = "The file has a header, but no rows under it."
_UNIT = r"(\(\D.*\)|\[\D.*\])?"
_TOTAL = r"(?i)(grand |sub-?)?(totals?|sum|mean|average):?"


def heading(cell: Any) -> str:
    """A column's name as its author would type it."""
    text = "" if pd.isna(cell) else str(cell).replace("\0", " ")  # fixed-width exports pad with it
    return " ".join(unicodedata.normalize("NFC", text).split())


def text_of(cells: pd.Series) -> pd.Series:
    text = cells.astype("string[pyarrow]")
    return (text.fillna("") if text.hasnans else text).str.strip()


def table_in(grid: pd.DataFrame) -> pd.DataFrame:
    """The named columns of a grid whose first row is the header."""
    names, body = [heading(cell) for cell in grid.iloc[0]], grid.iloc[1:]
    if body.empty:
        raise InputError(_NO_ROWS)
    # A row that begins with two filled cells, and not as the header does, is data for sure.
    leading = body.iloc[:, :2].apply(text_of)
    doubtful = (leading == "").to_numpy(bool).any(axis=1) | (leading.iloc[:, 0] == names[0])
    data = ~doubtful.to_numpy(bool)
    if doubtful.any():
        data[~data] = _are_data(body[~data].apply(text_of), names)
    # The line under the header may give each column's unit, as in "(kg)" or "[mm]".
    data[:1] &= not text_of(body.iloc[0]).str.fullmatch(_UNIT).all()
    if not data.any():
        raise InputError(_NO_ROWS)
    table = (body if data.all() else body[data]).set_axis(names, axis=1)
    _refuse_totals(table)
    return table.loc[:, table.columns != ""]


def _are_data(text: pd.DataFrame, names: list[str]) -> Array:
    filled = (text != "").to_numpy(bool).sum(axis=1)
    data = (filled > 0) & ~(text == names).to_numpy(bool).all(axis=1)
    if sum(map(bool, names)) > 1:
        # A lone cell with words in it is a footnote or a section's title.
        lone = np.flatnonzero(filled == 1)
        data[lone] = [not re.search(r"[^\d\s.,:/+-]", "".join(r)) for r in text.iloc[lone].values]
    return np.asarray(data)


def _refuse_totals(table: pd.DataFrame) -> None:
    """A total would pass for an outlying individual, and dropping it unasked could lose one."""
    for _, cells in table.items():
        last = text_of(cells.tail(3))
        for row, cell in last[last.str.fullmatch(_TOTAL)].items():
            if (text_of(cells) == cell).sum() == 1:
                raise InputError(
                    f"Line {row} is marked {cell!r}, so it looks like a summary of the other "
                    "rows. Delete it, or rename it if it is an observation."
                )
