"""The outcome as numbers that its family can take."""

from typing import Any

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array, Params
from gdpar.core.columns import is_factor, plain
from gdpar.core.errors import InputError
from gdpar.core.table import Table, column
from gdpar.model.families import FAMILIES, Family, ordinal_on
from gdpar.model.families.ordinal import MOST_LEVELS
from gdpar.model.formula import Censoring, OutcomeFormula
from gdpar.model.terms import Expression

_EVENT_WORDS = {"yes", "y", "true", "t", "1", "positive", "success", "event", "case", "present"}
_NO_WORDS = {"no", "n", "false", "f", "0", "censored"}


def event_level(values: pd.Series) -> object:
    """The level of a two-level factor that counts as 1: a word for yes, else the later one."""
    levels = values.cat.categories.tolist()
    if len(levels) != 2:
        shown = ", ".join(map(repr, levels[:5]))
        problem = "is constant" if len(levels) == 1 else "must be numbers or two labels"
        hint = " For labels that have an order, use family='ordinal'." * (len(levels) > 2)
        raise InputError(f"The outcome {values.name!r} {problem}; it has {shown}.{hint}")
    yes = [level for level in levels if str(level).strip().lower() in _EVENT_WORDS]
    return plain(yes[0] if len(yes) == 1 else levels[1])


def labelled(table: Table, name: str) -> pd.Series | None:
    """The outcome's column, if it holds labels rather than numbers."""
    return table.frame[name] if name in table.frame and is_factor(table.frame[name]) else None


def scale_of(formula: OutcomeFormula, table: Table, frame: pd.DataFrame) -> list[Any]:
    """An ordinal outcome's levels that occur, in order. `frame` is the user's."""
    name, labels = formula.name, labelled(table, formula.name)
    values = _levels_of(formula, table)
    found = [
        plain(level) for level in (np.unique(values) if labels is None else labels.cat.categories)
    ]
    if formula.order:
        if (unknown := ~pd.Series(values).isin(formula.order)).any():
            raise InputError(
                f"The outcome {name!r} has {table.locate(values, unknown)}, which levels() lacks."
            )
        found = [level for level in formula.order if level in found]
    elif labels is not None and len(found) == 2 and not _is_ordered(column(frame, name)):
        found.sort(key=lambda level: level == event_level(labels))
    elif labels is not None and len(found) > 2 and not _is_ordered(column(frame, name)):
        shown = ", ".join(map(repr, found[:MOST_LEVELS]))
        raise InputError(
            f"The outcome {name!r} has labels in no order. Make it an ordered categorical, or list "
            f"them from lowest to highest in the formula: {formula.outcome} | levels({shown}) ~ ..."
        )
    if labels is None and (fractional := values % 1 != 0).any():
        raise InputError(
            f"family='ordinal' needs ordered labels or whole numbers, but the outcome {name!r} has "
            f"{table.locate(values, fractional)}. family='gaussian' fits these values."
        )
    if len(found) > MOST_LEVELS:
        raise InputError(
            f"The outcome {name!r} has {len(found):,} levels, and family='ordinal' takes "
            f"{MOST_LEVELS}. Merge some, or fit it as a number."
        )
    return found if labels is not None else list(map(int, found))


def _is_ordered(values: pd.Series) -> bool:
    return is_factor(values) and bool(values.cat.ordered)


def _levels_of(formula: OutcomeFormula, table: Table) -> Array:
    labels = labelled(table, formula.name)
    return (
        Expression.learn(formula.outcome, table)[1]
        if labels is None
        else np.asarray(labels, object)
    )


def places(formula: OutcomeFormula, table: Table, scale: list[Any]) -> Array:
    """Each row's place on an ordinal scale, from 0."""
    values = _levels_of(formula, table)
    found = pd.Index(scale, object).get_indexer(pd.Index(values, object))
    if (found < 0).any():
        where = table.locate(values, found < 0)
        raise InputError(
            f"The outcome {formula.name!r} has {where}, a level that the fit never saw."
        )
    return np.asarray(found, float)


def ordinal_family(scale: list[Any]) -> Family:
    """Rising numbers stand for themselves, and other levels for their ranks."""
    numbers = all(type(level) is int for level in scale) and scale == sorted(scale)
    return ordinal_on(tuple(map(float, scale if numbers else range(1, len(scale) + 1))))


def check_range(name: str, y: Array, family: Family, fixed: Params, table: Table) -> None:
    """Raise, naming a family that would fit, if an outcome lies outside this one's range."""
    if "trials" in fixed and (bad := (fixed["trials"] < 1) | (fixed["trials"] % 1 != 0)).any():
        where = table.locate(fixed["trials"], bad)
        raise InputError(f"The trials must be whole numbers from 1, but have {where}.")
    outside = ~family.contains(y, fixed)
    if outside.any():
        fits = next(other for other in FAMILIES.values() if other.contains(y, {}).all())
        raise InputError(
            f"family={family.title!r} needs {family.support}, but the outcome "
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
