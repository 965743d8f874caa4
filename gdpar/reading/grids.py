"""A text file or a worksheet as a grid of cells, from its header down.

The columns that the formula names tell which separator, sheet and row hold the header.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable
from itertools import islice
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.csv
from python_calamine import CalamineError

from gdpar.core.errors import InputError, unknown
from gdpar.reading.layout import heading

SEPARATORS = (";", "\t", "|", ",")  # the comma last: in a lone column it is a decimal mark
HEADER_WITHIN = 100
HEADER_LINES = 20


def _header(rows: Iterable[Iterable[Any]], wanted: Collection[str]) -> tuple[tuple[int, int], int]:
    """The first row with the most wanted names and then the most cells: those counts, and where."""
    names = [
        [name.lower() for name in map(heading, row) if name] for row in islice(rows, HEADER_WITHIN)
    ]
    lower = {name.lower() for name in wanted}
    merits = [(len(lower.intersection(row)), len(row)) for row in names] or [(0, 0)]
    return max(merits), merits.index(max(merits))


def delimited_grid(path: Path, wanted: Collection[str], encoding: str) -> tuple[pd.DataFrame, str]:
    """The cells as text, indexed by row number, and the separator."""
    head = _text(path, encoding, 2**20)
    if not head.strip():
        raise InputError(f"{path.name} is empty.")
    lines = head.split("\n")[: 2 * HEADER_WITHIN]

    def row_at(start: int, separator: str) -> list[str]:
        """Each line is tried as a row's first, so a quotation mark in a title harms nothing."""
        following = (line + "\n" for line in lines[start : start + HEADER_LINES])
        try:
            return next(csv.reader(following, delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            return []

    found = {s: _header((row_at(k, s) for k in range(len(lines))), wanted) for s in SEPARATORS}
    separator = max(found, key=lambda s: found[s][0])
    start = found[separator][1]
    layout = separator, start, len(row_at(start, separator))
    grid = _rectangle(path, *layout) if encoding.lower().startswith("utf-8") else None
    grid = _ragged(path, *layout, encoding) if grid is None else grid
    return grid.set_axis(pd.RangeIndex(start + 1, start + 1 + len(grid))), separator


def _text(path: Path, encoding: str, most: int = -1) -> str:
    try:
        with path.open(encoding=encoding) as file:
            return file.read(most)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"Cannot read {path.name} as text ({error}). Save it as UTF-8, or give its encoding, "
            "such as --encoding cp1252 or --encoding utf-16."
        ) from None


def _rectangle(path: Path, separator: str, start: int, width: int) -> pd.DataFrame | None:
    """By Arrow's parser, which is ten times faster. None for what it cannot be trusted with: rows
    of unequal length, and quotation marks that follow a space or span lines."""
    names = list(map(str, range(width)))
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as raw:
        quoted = raw.find(b'"') >= 0
    try:
        with pyarrow.OSFile(str(path)) as source:
            table = pyarrow.csv.read_csv(
                source,
                pyarrow.csv.ReadOptions(column_names=names, skip_rows=start),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, "large_string")),
            )
    except pyarrow.ArrowInvalid:
        return None
    grid = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    doubtful = (cells.str.contains('[\r\n]|^ +"').any() for _, cells in grid.items())
    return None if quoted and any(doubtful) else grid


def _ragged(path: Path, separator: str, start: int, width: int, encoding: str) -> pd.DataFrame:
    body = _text(path, encoding).split("\n", start)[-1]
    try:
        grid = pd.read_csv(
            io.StringIO("\n" * start + body),  # so that an error counts lines as the file does
            sep=separator,
            names=range(width + 1),  # for rows that end in a separator where the header does not
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = re.sub(r"Expected \d+ fields in (line \d+).*", r"\1 has too many cells", str(error))
        raise InputError(
            f"Cannot read {path.name} as a table: {cause.split('error: ')[-1].strip()}. "
            "A cell that holds the separator or a quotation mark needs quotes around it."
        ) from None
    grid = grid.set_axis(grid.index + 1).iloc[start:].astype("string[pyarrow]").fillna("")
    if (overflow := grid.pop(width).str.strip() != "").any():
        raise InputError(
            f"Line {overflow.idxmax()} of {path.name} has more cells than the header. A cell that "
            f"holds {separator!r} needs quotes around it, and every column needs a name."
        )
    if len(grid) < body.rstrip().count("\n") + 1:
        _refuse_swallowed_rows(grid.iloc[1:], separator, path)
    return grid


def _refuse_swallowed_rows(body: pd.DataFrame, separator: str, path: Path) -> None:
    """A stray quotation mark makes one cell of everything up to the next. Such a cell has a row's
    worth of separators for each of its line breaks, which a cell of prose has not."""
    for _, cells in body.items():
        for line, cell in cells[cells.str.contains("\n", regex=False)].items():
            rows = [row for row in cell.split("\n") if row.strip()]
            if cell.count(separator) >= (body.shape[1] - 1) * max(len(rows) - 1, 1):
                raise InputError(
                    f"Line {line} of {path.name} has a quotation mark that is only closed "
                    f"{cell.count(chr(10)):,} lines later, which makes those rows one cell. Remove "
                    "it, or write it twice inside quotes."
                )


def workbook_grid(path: Path, wanted: Collection[str], sheet: str | None) -> pd.DataFrame:
    """The cells of the one sheet that has the wanted columns, indexed by row number."""
    try:
        book = pd.ExcelFile(path, engine="calamine")
    except (CalamineError, OSError) as error:
        raise InputError(f"{path.name} is not a readable workbook: {error}") from None
    with book:
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown("sheet", sheet, book.sheet_names)
        names = book.sheet_names if sheet is None else [sheet]
        grids = pd.read_excel(book, names, header=None, dtype=object, na_filter=False)
    found = {name: _header(grid.itertuples(index=False), wanted) for name, grid in grids.items()}
    complete = [name for name in found if found[name][0][0] == len({n.lower() for n in wanted})]
    if len(complete) > 1:
        raise InputError(
            f"The sheets {', '.join(map(repr, complete))} all have these columns. "
            "Choose one with --sheet."
        )
    best = max(found, key=lambda name: found[name][0])
    if grids[best].empty:
        raise InputError(f"{path.name} is empty.")
    return grids[best].set_axis(grids[best].index + 1).iloc[found[best][1] :]
