"""Cells of text turned into numbers and gaps, under one decimal mark for the whole file."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
from pandas.api import types

from gdpar.core.errors import InputError
from gdpar.reading.layout import heading, text_of

GAPS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N"]
# These can be real labels, so they are gaps only among numbers.
GAPS_AMONG_NUMBERS = ["-", "--", "\u2013", "\u2014", ".", "?", "na", "n.a.", "None", "none"]
SIGNS = "$€£¥%"
SAMPLE = 1_000
MONTH = r"(?:0?[1-9]|1[0-2])\.(?:19|20)\d\d|(?:19|20)\d\d\.(?:0?[1-9]|1[0-2])"
_SPACERS = "' \xa0\u202f\u2019"


def _spelling(mark: str) -> str:
    """A number with this decimal mark, and perhaps the other one between thousands."""
    between = f"[{'.' if mark == ',' else ','}{_SPACERS}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{between}\d{{3}})+)"
    return rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


def typed(
    table: pd.DataFrame, wanted: Collection[str], decimal: str | None, usual_mark: str | None
) -> pd.DataFrame:
    """Each column as numbers if most of its cells are numbers, and otherwise as tidy labels."""
    columns = [_Column(cells) for _, cells in table.items()]
    used = [column for column in columns if column.name in wanted]
    mark = decimal or _shown_mark(used) or _shown_mark(columns) or usual_mark
    return pd.concat([column.values(mark, column in used) for column in columns], axis=1)


def _shown_mark(columns: "list[_Column]") -> str | None:
    """The decimal mark, if the columns that can be read in only one way agree on it."""
    marks = {mark for column in columns if len(column.readable) == 1 for mark in column.readable}
    return marks.pop() if len(marks) == 1 else None


class _Column:
    def __init__(self, cells: pd.Series) -> None:
        text = text_of(cells)
        self.name, self.cells = cells.name, cells
        self.text = text.mask(text.isin(GAPS))
        self.filled = (self.text.notna() & ~text.isin(GAPS_AMONG_NUMBERS)).to_numpy(bool)
        # A workbook's own numbers have no decimal mark to settle.
        self.native = np.zeros(len(cells), bool)
        if cells.dtype == object:
            self.native = self.filled & cells.map(type).isin([int, float]).to_numpy()
        self.digits, self.scale = _without_sign(text[self.filled & ~self.native])
        # A sample rules out most readings at a fraction of the cost.
        step = 1 + len(self.digits) // SAMPLE
        likely = _readable(self.digits.iloc[::step], ".,", self.native.sum() / step)
        self.readable = _readable(self.digits, likely, self.native.sum())
        """The marks under which the most cells are numbers, and which cells those are."""

    def values(self, mark: str | None, used: bool) -> pd.Series:
        if not self.readable or self._holds_identifiers():
            return self._labels()
        if len(self.readable) == 1:
            return self._numbers(next(iter(self.readable)))
        unclear = self.digits.str.contains("[.,]") & (self.readable["."] | self.readable[","])
        if mark is None and unclear.any():
            if not used:
                return self.text
            raise InputError(
                f"Column {self.name!r} has {self.digits[unclear].iloc[0]!r} on line "
                f"{unclear.idxmax()}, where the mark could stand before decimals or between "
                "thousands. Give the decimal mark: --decimal . or --decimal ,"
            )
        return self._numbers(mark or ".")

    def _holds_identifiers(self) -> bool:
        """Codes such as 007, those too long for a float, and months such as 01.2010 or 2010.10
        stay as they are written."""
        first = self.digits.head(SAMPLE)
        if first.str.fullmatch(MONTH).all() and self.digits.str.fullmatch(MONTH).all():
            return bool(self.digits.str.contains(r"\.(?:10|\d{4})$").any())
        plain = first.str.fullmatch(r"\d+").all()
        return bool(plain and self.digits.str.fullmatch(r"0\d+|\d{16,}").any())

    def _numbers(self, mark: str) -> pd.Series:
        bare = self.digits[self.readable[mark]]
        bare = bare.str.replace(rf"[^-+\deE{mark}]", "", regex=True).str.replace(",", ".")
        numbers = self.cells[self.native].astype(float).reindex(self.cells.index)
        numbers[bare.index] = bare.astype("float64[pyarrow]").to_numpy(float) / self.scale
        whole = (numbers.dropna() % 1 == 0).all() and numbers.abs().max() < 2**53
        numbers = numbers.astype("Int64") if whole else numbers
        # Stray words stay among the numbers, so that the error can name them if the row is used.
        stray = self.filled & numbers.isna()
        return numbers.astype(object).mask(stray, self.text) if stray.any() else numbers

    def _labels(self) -> pd.Series:
        if types.infer_dtype(self.cells[self.filled]) in ("datetime", "date", "boolean"):
            return self.cells.where(self.filled).infer_objects()
        # A no-break space or a decomposed accent would make one label into two.
        odd = self.text[self.text.str.contains(r"[^ -~]|  ", na=False)].unique()
        tidy = self.text.map({label: heading(label) for label in odd})
        return self.text.mask(tidy.notna(), tidy) if len(odd) else self.text


def _readable(digits: pd.Series, marks: Iterable[str], native: float) -> dict[str, pd.Series]:
    fits = {mark: digits.str.fullmatch(_spelling(mark)) for mark in marks}
    most = max((fit.sum() for fit in fits.values()), default=0)
    numeric = most + native >= 0.8 * (len(digits) + native)
    return {mark: fit for mark, fit in fits.items() if numeric and fit.sum() == most}


def _without_sign(digits: pd.Series) -> tuple[pd.Series, int]:
    """The cells less the currency or percent sign that they all have, and what it divides by."""
    digits = digits.str.replace("\u2212", "-")
    for sign in SIGNS:
        if len(digits) and sign in digits.iloc[0] and digits.str.contains(sign, regex=False).all():
            return digits.str.replace(sign, "").str.strip(), 100 if sign == "%" else 1
    return digits, 1
