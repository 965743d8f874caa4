"""Figures as findings and panels word them."""

import datetime
from collections.abc import Iterable
from math import floor, isfinite, log10
from typing import Any

_COUNTS = "no one two three four five six seven eight nine".split()  # noqa: SIM905


def number(value: float, precision: float | None = None) -> str:
    """Four significant digits, or as many as it takes to show differences of `precision`."""
    digits = 4
    if value and precision and isfinite(value) and isfinite(precision):
        digits = min(max(floor(log10(abs(value))) - floor(log10(precision)) + 2, 3), 13)
    text = f"{value:.{digits}g}"
    return f"{float(text):.0f}" if "e+" in text and abs(value) < 1e13 else text


def pvalue(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def share(value: float) -> str:
    """A percentage, with the decimals that keep a small part from 0% and the rest from 100%."""
    least = min(value, 1 - value)
    return f"{value:.{min(-floor(log10(100 * least)), 6) if 0 < least < 0.01 else 0}%}"


def count(n: int) -> str:
    return _COUNTS[n] if n < len(_COUNTS) else f"{n:,}"


def label(value: Any) -> str:
    """A time, group or row label. Midnight is left off a date, and ".0" off a whole number."""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:.10g}"
    return str(value)


def listed(items: Iterable[str], most: int = 5) -> str:
    """As in "a, b and c", with the rest counted."""
    words = list(items)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def quoted(name: str) -> str:
    """A variable as a formula needs it."""
    return name if name.isidentifier() else f"`{name}`"


def crossed(labels: Iterable[Any]) -> str:
    """One label for a combination of several."""
    return " / ".join(filter(None, map(label, labels)))
