"""The outcome as numbers that its family can take."""

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array, Params
from gdpar.core.columns import is_factor, plain
from gdpar.core.errors import InputError
from gdpar.core.table import Table
from gdpar.model.families import FAMILIES, Family

_EVENT_WORDS = {"yes", "y", "true", "t", "1", "positive", "success", "event", "case", "present"}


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
            f"family={family.name!r} needs {family.support}, but the outcome {name!r} has "
            f"{table.locate(y, outside)}. family={fits.name!r} fits these values."
        )


def check_varies(name: str, y: Array) -> None:
    if np.ptp(y) == 0:
        raise InputError(
            f"The outcome {name!r} is constant ({y[0]:g}), so there is nothing to fit."
        )
