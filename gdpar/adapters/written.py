"""An outside model's outcome and its exposure or trials, written in gdpar's formula language."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from gdpar.adapters.account import Account
from gdpar.core.arrays import Array
from gdpar.core.columns import plain
from gdpar.core.errors import InputError
from gdpar.core.words import quoted
from gdpar.model.families import get_family


@dataclass(frozen=True)
class Written:
    frame: pd.DataFrame
    """The user's rows that are in use, in the order of the account's table."""
    y: Array
    outcome: str
    """The expression that gives `y`."""
    size: str
    """That of the trials or the exposure, if there are any."""
    left: str

    @classmethod
    def of(cls, account: Account) -> Written:
        frame, family = (
            account.recipe.frame.iloc[account.table.position],
            get_family(account.family),
        )
        own, left = account.outside, as_gdpar_reads(account.recipe.left).strip()
        y = account.y if own.actual is None or own.linked else own.actual
        if "censored" in account.fixed and not left:
            raise InputError("gdpar cannot follow new times that are censored on the left.")
        if "censored" in account.fixed:
            return cls(frame, y, quoted(account.outcome), "", left)
        if family.scale:
            labels = pd.Series(np.asarray(frame[account.outcome])).groupby(y).first()
            order = ", ".join(repr(plain(label)) for label in labels)
            outcome = quoted(account.outcome)
            return cls(frame, y, outcome, "", f"{outcome} | levels({order})")
        size = _size(account, frame, left)
        outcome = _event(frame, y, account.outcome) or _column(frame, y, account.outcome)
        if not outcome:  # a transform, or a share or a rate that was turned into a count
            counted = bool(size and family.discrete)
            outcome = f"np.round({left} * {size})" if counted else left
        trials = f" | trials({size})" * family.has_trials
        return cls(frame, y, outcome, size, outcome + trials)


def as_gdpar_reads(formula: str) -> str:
    """With backticks for patsy's Q("..."), and without a word on the constant."""
    formula = re.sub(r"""Q\(['"](.+?)['"]\)""", r"`\1`", formula)
    return re.sub(r"^\s*0\s*\+|\s*(-\s*1|\+\s*0)\s*(?=$|\+)", "", formula)


def _column(frame: pd.DataFrame, values: Array, usual: str) -> str:
    """The column that holds these numbers, if there is one."""
    for name, cells in sorted(frame.items(), key=lambda item: item[0] != usual):
        if is_numeric_dtype(cells.dtype) and cells.dtype != bool and isinstance(name, str):
            numbers = cells.to_numpy(float, na_value=np.nan)
            if np.allclose(numbers, values, rtol=1e-9, atol=1e-12 * np.abs(values).max()):
                return quoted(name)
    return ""


def _event(frame: pd.DataFrame, y: Array, outcome: str) -> str:
    """A yes/no outcome, by the label that the model takes for yes."""
    name = outcome if outcome in frame else outcome.split("[")[0]
    if name not in frame or not np.isin(y, (0, 1)).all() or _column(frame[[name]], y, name):
        return ""
    return f"I(1 * ({quoted(name)} == {plain(frame[name].iloc[int(y.argmax())])!r}))"


def _size(account: Account, frame: pd.DataFrame, left: str) -> str:
    if "trials" in account.fixed:
        found = _column(frame, account.fixed["trials"], "trials")
        found = found or f"I({left})" * ("+" in left)  # successes + failures
    elif account.offset is None:
        return ""
    else:
        logged = _column(frame, account.offset, "offset")
        found = (
            f"np.exp({logged})" if logged else _column(frame, np.exp(account.offset), "exposure")
        )
    if not found:
        raise InputError(
            "New rows need the model's exposure, offset or trials, and no column of data holds "
            "them. Add that column."
        )
    return found
