"""The time column, ordered by instant and kept in the user's own type."""

import re

import numpy as np
import pandas as pd
from pandas.api import types

from gdpar.core.arrays import Array
from gdpar.core.columns import as_numbers, first_row, is_factor, is_missing, is_text
from gdpar.core.errors import InputError

_DAY_AND_MONTH = r"\s*\d{1,2}[./-]\d{1,2}[./-]\d{2,4}\b"
_NAMED_MONTH = r"(?i)\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\b\d{4}\b"
_QUARTER = r"\d{4}[- ]?Q[1-4]"
_HOW = "with --date-format or pandas.to_datetime(column, format='%d/%m/%Y')"


def instants(values: pd.Series) -> pd.Series:
    """A version of a gap-free time column that sorts by instant."""
    if is_factor(values):
        if values.cat.ordered:
            return values
        values = values.astype(values.cat.categories.dtype)
    if types.is_numeric_dtype(values.dtype):
        as_numbers(values)
    if not is_text(values):
        return values
    if types.infer_dtype(values) in ("time", "timedelta"):
        return values
    text = values.astype(str).str.strip()
    some = text.iloc[:: 1 + len(text) // 1000]  # enough to tell how the times are written
    if pd.to_numeric(some, errors="coerce").notna().mean() > 0.5:
        return as_numbers(values)
    if some.str.match(_DAY_AND_MONTH).any():
        return _day_and_month(text)
    if text.str.fullmatch(_QUARTER).all():
        return text.str[:4] + text.str[-1]
    # A month by name and a year in full leave nothing to swap.
    spelled = all(part.str.contains(_NAMED_MONTH).all() for part in (some, text))
    parsed = pd.to_datetime(
        text, format="mixed" if spelled else "ISO8601", errors="coerce", utc=True
    )
    if parsed.isna().any():
        raise InputError(
            f"Time column {values.name!r} has {first_row(values, parsed.isna())}, which is neither "
            f"a number nor an ISO date (2024-03-31). Give the format of dates, {_HOW}. Make "
            "named episodes an ordered categorical."
        )
    return parsed


def _day_and_month(text: pd.Series) -> pd.Series:
    """Dates such as 31/03/2024, read only where exactly one order of day and month fits all."""
    iso = [
        text.str.replace(r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4})\b", order, regex=True)
        for order in (r"\3-\2-\1", r"\3-\1-\2")
    ]
    readings = [pd.to_datetime(t, format="ISO8601", errors="coerce", utc=True) for t in iso]
    complete = [reading for reading in readings if reading.notna().all()]
    if len(complete) == 2 and complete[0].equals(complete[1]):
        return complete[0]
    if len(complete) != 1:
        raise InputError(
            f"Time column {text.name!r} has dates such as {text.iloc[0]!r}, where day and month "
            f"could be swapped. Give the format, {_HOW}, or write them as ISO dates (2024-03-31)."
        )
    return complete[0]


def dates_in_format(values: pd.Series, date_format: str) -> pd.Series:
    """A column of dates written in a format that the user has given."""
    given = ~is_missing(values)
    text = values.astype(str).str.removesuffix(".0").where(given)
    try:
        parsed = pd.to_datetime(text, format=date_format, errors="coerce", utc="%z" in date_format)
    except (ValueError, re.error) as error:
        raise InputError(f"Cannot use the date format {date_format!r}: {error}") from None
    if (unread := given & parsed.isna()).any():
        raise InputError(
            f"Time column {values.name!r} has {first_row(values, unread)}, which is not in the "
            f"format {date_format!r}."
        )
    return parsed


def time_codes(values: pd.Series) -> tuple[Array, pd.Index]:
    """Each row's rank among the distinct times, and those times as the user wrote them."""
    codes, distinct = pd.factorize(instants(values), sort=True)
    row_of = np.empty(len(distinct), int)
    row_of[codes] = np.arange(len(codes))
    return codes, pd.Index(values.iloc[row_of])
