"""Dates and times of day as people write them. Each way of reading must fit every value."""

import calendar
import re

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array

_PARTS = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d{4}|\d\d)",
    "C": r"(?P<year>(?:1[89]|20)\d\d)",  # among bare digits, only a year of recent centuries
    "m": r"(?P<month>\d\d?)",
    "M": r"(?P<month>\d\d)",
    "b": r"(?P<name>[a-z]{3})[a-z]*\.?",
    "d": r"(?P<day>\d\d?)(?:st|nd|rd|th)?",
    "D": r"(?P<day>\d\d)",
    "q": r"(?P<quarter>[1-4])",
    "w": r"(?P<week>\d\d?)(?:-?(?P<weekday>[1-7]))?",
    "_": r"[-./, ]+",
    "T": r"(?:[ t,]+(?P<clock>\d\d?[: ].*))?",
}
WRITTEN = (
    "{Y}{_}{m}{_}{d}{T}",
    "{d}{_}{m}{_}{y}{T}",
    "{m}{_}{d}{_}{y}{T}",
    r"(?P<year>\d\d)-{M}-{D}{T}",
    "{d}{_}{b}{_}{y}{T}",
    "{b}{_}{d}{_}{y}{T}",
    "{m}{_}{Y}",
    "{Y}(?:{_}|m){m}",
    "{Y}{_}{b}",
    "{Y}[- ]?q{q}",
    "(?:q{q}){_}?{y}",
    "{q}q[- ]?{y}",
    "{Y}[- ]?w{w}",
    r"(?P<clock>\d\d?(?::.*|\s*[ap]\.?m\.?))",
)
DIGITS = (
    "{C}{M}{D}",
    "{d}{M}{C}",
    "{m}{D}{C}",
    r"{C}(?:\.{m})",
    "{C}{M}",
    r"{m}\.?{C}",
    "{C}{q}",
    r"{C}\.{q}0",
)
"""Dates that look like numbers, perhaps without their leading zero."""
_MONTHS = {name.lower(): k for k, name in enumerate(calendar.month_abbr) if name}


def readings(text: pd.Series, forms: tuple[str, ...]) -> list[Array]:
    """The different instants that the values could stand for, one array for each reading."""
    found: list[Array] = []
    text = text.str.lower()
    for form in forms:
        pattern = "^" + re.sub(r"{(\D)}", lambda part: _PARTS[part[1]], form) + "$"
        if not all(re.match(pattern, value) for value in text.iloc[:: 1 + len(text) // 20]):
            continue
        parts = text.astype(object).str.extract(pattern)
        read = _instants(parts) if parts.notna().any(axis=1).all() else None
        if read is not None and not any(np.array_equal(read, other) for other in found):
            found.append(read)
    return found


def _instants(parts: pd.DataFrame) -> Array | None:
    """None where any value is no date."""

    def number(name: str, default: int) -> Array:
        values = parts[name].fillna(default) if name in parts else pd.Series(default, parts.index)
        return np.asarray(values.astype(int))

    year, month = _with_century(number("year", 2000)), number("month", 1)
    if "name" in parts:
        month = np.asarray(parts["name"].map(_MONTHS).fillna(0).astype(int))
    month = month + 3 * (number("quarter", 1) - 1)
    months = (12 * (year - 1970) + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + np.asarray(number("day", 1) - 1, "m8[D]")
    valid = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    if "week" in parts:  # the first week holds the 4th of January
        monday = np.busday_offset(days + np.timedelta64(3, "D"), 0, roll="backward", weekmask="Mon")
        days = monday + np.asarray(7 * (number("week", 1) - 1) + number("weekday", 1) - 1, "m8[D]")
        valid &= (number("week", 1) >= 1) & (number("week", 1) <= 53)
    clock = parts["clock"].fillna("0:00") if "clock" in parts else pd.Series(["0:00"])
    codes, distinct = pd.factorize(clock)
    times = pd.to_datetime("2000-01-01 " + distinct, format="mixed", errors="coerce", utc=True)
    if not valid.all() or times.isna().any():
        return None
    since = (times - pd.Timestamp("2000-01-01", tz="UTC")).to_numpy().astype("m8[us]")
    return np.asarray(days + since[codes])


def _with_century(years: Array) -> Array:
    """Years of two digits begin after the longest stretch of years that none of them falls in."""
    short = np.unique(years[years < 100])
    if not len(short):
        return years
    first = short[np.argmax(np.diff(short, prepend=short[-1] - 100))]
    return np.where(years < 100, first + (years - first) % 100 + 1900 + 100 * (first < 30), years)
