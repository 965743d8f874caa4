"""The rows of data in a grid that also has blank rows, repeated headers or footnotes."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from gdpar.core.errors import InputError

_NO_ROWS = "The file has a header, but no rows under it."
_UNIT = r"(\(\D.*\)|\[\D.*\])?"
_TOTAL = r"(?i)(grand |sub-?)?(totals?|sum|mean|average):?"


def heading(cell: Any) -> str:
    """A column's name as its author would type it."""
    return "" if pd.isna(cell) else " ".join(unicodedata.normalize("NFC", str(cell)).split())


def text_of(cells: pd.Series) -> pd.Series:
    return cells.astype("string[pyarrow]").fillna("").str.strip()


def table_in(grid: pd.DataFrame) -> pd.DataFrame:
    """The named columns of a grid whose first row is the header."""
    names, body = [heading(cell) for cell in grid.iloc[0]], grid.iloc[1:]
    if body.empty:
        raise InputError(_NO_ROWS)
    text = body.apply(text_of)
    filled = (text != "").to_numpy(bool).sum(axis=1)
    data = (filled > 0) & ~(text == names).to_numpy(bool).all(axis=1)
    if sum(map(bool, names)) > 1:
        # A lone cell with words in it is a footnote or a section's title.
        lone = np.flatnonzero(filled == 1)
        data[lone] = [not re.search(r"[^\d\s.,:/+-]", "".join(r)) for r in text.iloc[lone].values]
    # The line under the header may give each column's unit, as in "(kg)" or "[mm]".
    data[:1] &= not text[:1].apply(lambda cells: cells.str.fullmatch(_UNIT)).all(axis=None)
    if not data.any():
        raise InputError(_NO_ROWS)
    _refuse_totals(text[data])
    table = body[data].set_axis(names, axis=1)
    return table.loc[:, table.columns != ""]


def _refuse_totals(text: pd.DataFrame) -> None:
    """A total would pass for an outlying individual, and dropping it unasked could lose one."""
    for _, cells in text.items():
        for row, cell in cells.tail(3)[cells.tail(3).str.fullmatch(_TOTAL)].items():
            if (cells == cell).sum() == 1:
                raise InputError(
                    f"Line {row} is marked {cell!r}, so it looks like a summary of the other "
                    "rows. Delete it, or rename it if it is an observation."
                )
