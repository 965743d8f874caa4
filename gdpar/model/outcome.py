"""The outcome as numbers that its family can take."""

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array, Params
from gdpar.core.columns import is_factor, plain
from gdpar.core.errors import InputError
from gdpar.core.table import Table
from gdpar.model.families import FAMILIES, Family
from gdpar.model.formula import Censoring
from gdpar.model.terms import Expression

_EVENT_WORDS = {"yes", "y", "true", "t", "1", "positive", "success", "event", "case", "present"}
_NO_WORDS = {"no", "n", "false", "f", "0", "censored"}


def event_level(values: pd.Series) -> object:
    """The level of a two-level factor that counts as 1: a word for yes, else the later one."""
    levels = values.cat.categories.tolist()
    if len(levels) != 2:
        shown = ", ".join(map(repr, levels[:5]))
        problem = "is constant" if len(levels) == 1 else "must be numbers or two labels"
        raise InputError(f"The outcome {values.name!r} {problem}; it has {shown}.")
    yes = [level for level in levels if str(level).strip().lower() in _EVENT_WORDS]
    return plain(yes[0] if len(yes) == 1 else levels[1])


def labelled(table: Table, name: str) -> pd.Series | None:
    """The outcome's column, if it holds labels rather than numbers."""
    return table.frame[name] if name in table.frame and is_factor(table.frame[name]) else None


def check_range(name: str, y: Array, family: Family, fixed: Params, table: Table) -> None:
    """Raise, naming a family that would fit, if an outcome lies outside this one's range."""
    if "trials" in fixed and (bad := (fixed["trials"] < 1) | (fixed["trials"] % 1 != 0)).any():
        where = table.locate(fixed["trials"], bad)
        raise InputError(f"The trials must be whole numbers from 1, but have {where}.")
    outside = ~family.contains(y, fixed)
    if outside.any():
        fits = next(other for other in FAMILIES.values() if other.contains(y, {}).all())
        raise InputError(
            f"family={family.name.split()[-1]!r} needs {family.support}, but the outcome "
            f"{name!r} has {table.locate(y, outside)}. family={fits.name!r} fits these values."
        )


def censored_sides(name: str, y: Array, censoring: Censoring, table: Table) -> Array:
    """1 where the true outcome lies above the recorded one, -1 where below, and else 0."""
    if censoring.event is None:
        if (beyond := (y < censoring.lower) | (y > censoring.upper)).any():
            raise InputError(
                f"The outcome {name!r} has {table.locate(y, beyond)}, beyond its limits."
            )
        return 1.0 * (y == censoring.upper) - (y == censoring.lower)
    column = censoring.event.strip("`")
    if (labels := labelled(table, column)) is not None:
        words = labels.astype(str).str.strip().str.lower()
        seen = np.where(words.isin(_EVENT_WORDS), 1.0, np.where(words.isin(_NO_WORDS), 0.0, np.nan))
    else:
        labels = seen = Expression.learn(censoring.event, table)[1]
    if (unclear := ~np.isin(seen, (0, 1))).any():
        raise InputError(
            f"event({censoring.event}) must be true or false, but has "
            f"{table.locate(labels, unclear)}. "
            f"Say which value is the event, as in event({censoring.event} == ...)."
        )
    return np.asarray(1 - seen)


def check_varies(name: str, y: Array) -> None:
    if np.ptp(y) == 0:
        raise InputError(
            f"The outcome {name!r} is constant ({y[0]:g}), so there is nothing to fit."
        )
