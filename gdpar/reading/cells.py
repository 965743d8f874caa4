"""Cells of text turned into numbers and gaps, under one decimal mark for the whole file."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
import pyarrow
from pandas.api import types

from gdpar.core.arrays import Array
from gdpar.core.errors import InputError
from gdpar.reading.layout import heading, text_of

GAPS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N"]
# These can be real labels, so they are gaps only among numbers.
GAPS_AMONG_NUMBERS = ["-", "--", "\u2013", "\u2014", ".", "?", "na", "n.a.", "None", "none"]
SIGNS, MINUS = "$€£¥%", "\u2212"
SAMPLE = 1_000
MONTH = r"(?:0?[1-9]|1[0-2])\.(?:19|20)\d\d|(?:19|20)\d\d\.(?:0?[1-9]|1[0-2])"
_SPACERS = "' \xa0\u202f\u2019"


def _spelling(mark: str) -> str:
    """A number with this decimal mark, and perhaps the other one between thousands."""
    between = f"[{'.' if mark == ',' else ','}{_SPACERS}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{between}\d{{3}})+)"
    return rf"[-+{MINUS}]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+{MINUS}]?\d+)?"


def typed(
    table: pd.DataFrame, wanted: Collection[str], decimal: str | None, usual_mark: str | None
) -> pd.DataFrame:
    """Each column as numbers if most of its cells are numbers, and otherwise as tidy labels."""
    columns = [_Column(cells) for _, cells in table.items()]
    used = [column for column in columns if column.name in wanted]
    mark = decimal or _shown_mark(used) or _shown_mark(columns) or usual_mark
    return pd.concat([column.values(mark, column in used) for column in columns], axis=1)


def _shown_mark(columns: list[_Column]) -> str | None:
    """The decimal mark, if the columns that can be read in only one way agree on it."""
    marks = {mark for column in columns if len(column.readable) == 1 for mark in column.readable}
    return marks.pop() if len(marks) == 1 else None


class _Column:
    def __init__(self, cells: pd.Series) -> None:
        self.name, self.cells = cells.name, cells
        # Most columns are nothing but numbers as programs write them, and need no tidying.
        self.plain = None if cells.dtype == object else _plain_numbers(cells)
        text = text_of(cells) if self.plain is None else cells
        self.filled, self.text = np.ones(len(cells), bool), text
        if self.plain is None and (gaps := text.isin(GAPS + GAPS_AMONG_NUMBERS)).any():
            self.filled, self.text = ~gaps.to_numpy(bool), text.mask(text.isin(GAPS))
        # A workbook's own numbers have no decimal mark to settle.
        self.native = np.zeros(len(cells), bool)
        if cells.dtype == object:
            self.native = self.filled & cells.map(type).isin([int, float]).to_numpy()
        self.written = self.filled & ~self.native
        self.digits, self.scale = _without_sign(text if self.written.all() else text[self.written])
        # A sample rules out most readings at a fraction of the cost.
        step = 1 + len(self.digits) // SAMPLE
        likely = _readable(self.digits.iloc[::step], ".,", self.native.sum() / step)
        if self.plain is None and "." in likely:
            self.plain = _plain_numbers(self.digits)
        everywhere = np.ones(len(self.digits), bool)
        self.readable = {".": everywhere} if self.plain is not None else {}
        """The marks under which the most cells are numbers, and which cells those are."""
        if self.plain is None or ("," in likely and _holds(self.digits, ".").any()):
            self.readable = _readable(self.digits, likely, self.native.sum())
        elif "," in likely:
            self.readable[","] = everywhere

    def values(self, mark: str | None, used: bool) -> pd.Series:
        if not self.readable or self._holds_identifiers():
            return self._labels()
        if len(self.readable) == 1:
            return self._numbers(next(iter(self.readable)))
        if mark is None and (unclear := self._marked()).any():
            if not used:
                return self.text
            raise InputError(
                f"Column {self.name!r} has {self.digits[unclear].iloc[0]!r} on line "
                f"{self.digits.index[unclear][0]}, where the mark could stand before decimals or "
                "between thousands. Give the decimal mark: --decimal . or --decimal ,"
            )
        return self._numbers(mark or ".")

    def _marked(self) -> Array:
        marked = _holds(self.digits, ".") | _holds(self.digits, ",")
        return np.asarray(marked & (self.readable["."] | self.readable[","]))

    def _holds_identifiers(self) -> bool:
        """Codes such as 007, those too long for a float, and months such as 01.2010 or 2010.10
        stay as they are written."""
        first = self.digits.head(SAMPLE)
        if first.str.fullmatch(MONTH).all() and self.digits.str.fullmatch(MONTH).all():
            return bool(self.digits.str.contains(r"\.(?:10|\d{4})$").any())
        plain = first.str.fullmatch(r"\d+").all()
        if not plain:
            return False
        odd = self.digits.str.startswith("0") | (self.digits.str.len() >= 16)  # far quicker
        return bool(self.digits[odd].str.fullmatch(r"0\d+|\d{16,}").any())

    def _numbers(self, mark: str) -> pd.Series:
        values = self.plain
        if values is None or mark == ",":
            bare = self.digits[self.readable[mark]].str.replace(MINUS, "-")
            bare = bare.str.replace(rf"[^-+\deE{mark}]", "", regex=True).str.replace(",", ".")
            values = bare.astype("float64[pyarrow]").to_numpy(float)
        values = values if self.scale == 1 else values / self.scale
        if len(read := values) < len(self.cells):
            values = np.full(len(self.cells), np.nan)
            values[self.native] = self.cells[self.native].astype(float)
            values[np.flatnonzero(self.written)[self.readable[mark]]] = read
        numbers, known = pd.Series(values, self.cells.index, name=self.name), ~np.isnan(values)
        if known.any() and _whole(values[:SAMPLE]) and _whole(values):
            numbers = numbers.astype("Int64")
        # Stray words stay among the numbers, so that the error can name them if the row is used.
        stray = self.filled & ~known
        return numbers.astype(object).mask(stray, self.text) if stray.any() else numbers

    def _labels(self) -> pd.Series:
        typed = ("datetime", "date", "boolean")
        if self.cells.dtype == object and types.infer_dtype(self.cells[self.filled]) in typed:
            return self.cells.where(self.filled).infer_objects()
        # A no-break space or a decomposed accent would make one label into two.
        labels = pd.Series(self.text.unique())
        if not len(odd := labels[labels.str.contains(r"[^ -~]|  ", na=False)]):
            return self.text
        tidy = self.text.map({label: heading(label) for label in odd})
        return self.text.mask(tidy.notna(), tidy)


def _whole(values: Array) -> bool:
    return not ((np.floor(values) < values) | (np.abs(values) >= 2**53)).any()


def _holds(digits: pd.Series, sign: str) -> Array:
    return np.asarray(digits.str.contains(sign, regex=False), bool)


def _plain_numbers(digits: pd.Series) -> Array | None:
    """If every cell is a finite number as programs write them."""
    try:
        pyarrow.array(digits.head(SAMPLE)).cast(pyarrow.float64())  # failing late is slow
        numbers = pyarrow.array(digits).cast(pyarrow.float64()).to_numpy()
    except pyarrow.ArrowInvalid:
        return None
    return numbers if np.isfinite(numbers).all() else None


def _readable(digits: pd.Series, marks: Iterable[str], native: float) -> dict[str, Array]:
    fits = {mark: digits.str.fullmatch(_spelling(mark)).to_numpy(bool) for mark in marks}
    most = max((fit.sum() for fit in fits.values()), default=0)
    numeric = most + native >= 0.8 * (len(digits) + native)
    return {mark: fit for mark, fit in fits.items() if numeric and fit.sum() == most}


def _without_sign(digits: pd.Series) -> tuple[pd.Series, int]:
    """The cells less the currency or percent sign that they all have, and what it divides by."""
    for sign in SIGNS:
        if len(digits) and sign in digits.iloc[0] and digits.str.contains(sign, regex=False).all():
            return digits.str.replace(sign, "").str.strip(), 100 if sign == "%" else 1
    return digits, 1
