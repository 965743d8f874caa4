"""The time column, ordered by instant and kept in the user's own type."""

import re

import numpy as np
import pandas as pd
from pandas.api import types

from gdpar.core.arrays import Array
from gdpar.core.columns import (
    as_numbers,
    first_row,
    is_factor,
    is_missing,
    is_text,
    plain,
    without_unused_labels,
)
from gdpar.core.errors import InputError
from gdpar.core.written_dates import DIGITS, WRITTEN, readings

_NAMED_MONTH = r"(?i)\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\b\d{4}\b"
_HOW = "with --date-format or pandas.to_datetime(column, format='%d/%m/%Y')"


def instants(values: pd.Series) -> pd.Series:
    """A version of a gap-free time column that sorts by instant."""
    if is_factor(values):
        if values.cat.ordered:
            return values
        values = values.astype(values.cat.categories.dtype)
    if types.is_numeric_dtype(values.dtype):
        return _of_numbers(values)
    if not is_text(values) or types.infer_dtype(values) == "timedelta":
        return values
    codes, distinct = pd.factorize(values.astype(str).str.strip())
    text = pd.Series(distinct, name=values.name)
    some = text.iloc[:: 1 + len(text) // 1000]  # enough to tell how the times are written
    if pd.to_numeric(some, errors="coerce").notna().mean() > 0.5:
        numbers = as_numbers(values)
        found = readings(text, DIGITS)
        return _only(values, [reading[codes] for reading in found]) if found else numbers
    iso = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    if iso.isna().any() and (found := readings(text, WRITTEN)):
        return _only(values, [reading[codes] for reading in found])
    # A month by name and a year in full leave nothing to swap.
    if all(part.str.contains(_NAMED_MONTH).all() for part in (some, text)):
        iso = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
    if iso.isna().any():
        raise InputError(
            f"Time column {values.name!r} has {first_row(values, iso.isna().to_numpy()[codes])}, "
            f"which is neither a number nor a date written like the others. Give the format of "
            f"dates, {_HOW}. Make named episodes an ordered categorical."
        )
    return iso.iloc[codes].set_axis(values.index)


def _of_numbers(values: pd.Series) -> pd.Series:
    """Numbers, unless all of them spell dates: 20240131, or the 1.201 that was once 01.2010."""
    numbers = as_numbers(values).to_numpy()
    if not 1 < numbers.min() < numbers.max() < 1e8:
        return values
    digits = 0 if not (numbers % 1).any() else 4 if numbers.max() < 13 else 2
    if np.abs(numbers.round(digits) - numbers).max() > 1e-9:
        return values

    def read(some: Array) -> list[Array]:
        return readings(pd.Series([f"{number:.{digits}f}" for number in some]), DIGITS)

    if not read(numbers[:: 1 + len(numbers) // 20]):
        return values
    distinct, codes = np.unique(numbers, return_inverse=True)
    found = read(distinct)
    if len(found) != 1 and all((own[1:] > own[:-1]).all() for own in found):
        return values
    return _only(values, [reading[codes] for reading in found])


def _only(values: pd.Series, found: list[Array]) -> pd.Series:
    if len(found) > 1:
        raise InputError(
            f"Time column {values.name!r} has dates such as {plain(values.iloc[0])!r}, where day "
            f"and month could be swapped. Give the format, {_HOW}, or write them as ISO dates "
            "(2024-03-31)."
        )
    return pd.Series(found[0], values.index, name=values.name)


def elapsed(labels: pd.Index) -> tuple[Array, str]:
    """How long after the first each of some ascending times comes, and in what unit."""
    try:
        times = instants(pd.Series(labels))
    except InputError:  # a few of the dates may not show which part is the day
        return np.arange(len(labels), dtype=float), "times"
    if isinstance(times.dtype, pd.PeriodDtype):
        times = times.dt.start_time
    if types.is_numeric_dtype(times.dtype):
        since, unit = (times - times.iloc[0]).to_numpy(float), ""
    elif not is_factor(times):
        since, unit = np.asarray((times - times.iloc[0]) / pd.Timedelta(days=1), float), "days"
    if is_factor(times) or (np.diff(since) <= 0).any():
        return np.arange(len(labels), dtype=float), "times"
    return since, unit


def placed(known: pd.Index, times: pd.Series) -> Array:
    """Gap-free times on the scale that `elapsed` gives to the known ones. They are read together,
    since a few dates may not show how they are written."""
    own = pd.Series(known, name=times.name)
    if is_factor(own) and is_factor(times) and own.isin(times.cat.categories).all():
        own = own.astype(times.dtype)
    elif is_factor(own) and times.isin(own).all():
        times = times.astype(own.dtype)
    both = pd.concat([own, times], ignore_index=True)
    codes, labels = time_codes(both.set_axis([*times.index[:1].repeat(len(own)), *times.index]))
    (since, unit), (scale, own_unit) = elapsed(labels), elapsed(known)
    if own_unit == "times":
        return np.asarray(np.interp(codes[len(own) :], codes[: len(own)], scale))
    if unit != own_unit:
        raise InputError(f"Write the times in {times.name!r} like the fitted ones: {known[0]}.")
    return np.asarray(since[codes[len(own) :]] - since[codes[0]])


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
    return codes, without_unused_labels(pd.Index(values.iloc[row_of]))
