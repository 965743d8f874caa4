"""Any model that maps columns to predictions, and keeps neither its rows nor a design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters.account import Account, Predict
from gdpar.adapters.crossfit import Copies, Refit
from gdpar.adapters.gaps import refused_gaps
from gdpar.adapters.given_rows import GivenRows, frame_of, other_columns
from gdpar.adapters.request import Request, needs_other_rows, unsupported
from gdpar.core.arrays import Array, standardise
from gdpar.core.columns import is_missing
from gdpar.core.errors import InputError
from gdpar.core.evidence import Outside
from gdpar.core.records import Convergence
from gdpar.core.table import column

ROWS_PER_COEFFICIENT = 10
UNLIKE = (
    "Copies that were fitted to these rows follow them more closely than the model does, so it was "
    "fitted to other rows or in another way. Calibration judges its own predictions. If it has not "
    "seen these rows, pass held_out=True."
)


@dataclass(frozen=True)
class Learner:
    source: str
    inputs: list[Any]
    """The data's columns that it takes, in its order."""
    predict: Predict | None
    """None if it has not been fitted."""
    refit: Refit | None
    """None if a copy would not learn anew."""
    family: str = "gaussian"
    read: list[Any] | None = None
    """The inputs less any that it ignores, which could hide classes as covariates."""
    classes: list[Any] | None = None
    """A classifier's two, the event last."""
    coefficients: int | None = None
    """How many, if it is a plain regression."""
    aim: str = ""
    transform: Callable[[Array], Array] | None = None
    """To the scale on which it was fitted, where that is not the outcome's."""
    convergence: Convergence = field(default_factory=Convergence)

    def account(self, request: Request) -> Account:
        inputs = _columns(frame_of(request), self.inputs)
        read = self.inputs if self.read is None else self.read
        refused = read if self.predict is None else refused_gaps(inputs, self.predict)
        modelled = _complete(inputs, refused)
        rows = GivenRows.of(request, read, self.family, modelled, self.classes, refused)
        x, size = inputs.iloc[rows.table.position], 1.0 if rows.size is None else rows.size
        plain = len(x) >= ROWS_PER_COEFFICIENT * (self.coefficients or np.inf)
        outside, convergence, notes = Outside("out of fold"), self.convergence, []
        if self.predict and (plain or request.held_out):
            mean = expected = self.predict(x)
            outside = Outside("held out" if request.held_out else "own rows")
        elif self.refit is None or request.held_out:
            if self.predict is None:
                raise InputError("Fit the model first.")
            raise needs_other_rows("The model is frozen, or cannot be refitted")
        else:
            copies = Copies.of(rows, x, self.refit, request.seed)
            mean = expected = copies.held_out
            if convergence.converged and not copies.converged:
                finding = "the model did not converge when it was refitted"
                convergence = Convergence(converged=False, finding=finding)
            if self.predict and copies.stand_for(own := self.predict(x.iloc[copies.compared])):
                expected = copies.moved_to(own)
            elif self.predict:
                expected, outside, notes = self.predict(x), Outside("as given"), [UNLIKE]
        if not np.isfinite(expected).all():
            where = rows.table.locate(expected, ~np.isfinite(expected))
            raise InputError(f"The model predicts {where}.")
        account = rows.account(
            self.source,
            mean * size,
            notes,
            self.predict and self._for_any_rows,
            outside=replace(outside, expected=expected * size, aim=self.aim),
            convergence=convergence,
        )
        return self._on_its_scale(account)

    def _for_any_rows(self, frame: pd.DataFrame) -> Array:
        assert self.predict is not None
        inputs, means = _columns(frame, self.inputs), np.full(len(frame), np.nan)
        if (usable := _complete(inputs, refused_gaps(inputs, self.predict))).any():
            means[usable] = self.predict(inputs[usable])
        return means

    def _on_its_scale(self, account: Account) -> Account:
        """The conditions are judged where the model adds its errors, and calibration on what it
        predicts."""
        if self.transform is None:
            return account
        y = self.transform(account.y)
        if abs(np.mean(standardise(y) * standardise(account.y))) > 1 - 1e-9:
            return account
        aim = self.aim or "it is fitted to a transformed outcome, so it predicts about the median"
        return replace(
            account,
            y=y,
            mean=self.transform(account.mean),
            outside=replace(account.outside, actual=account.y, aim=aim),
            notes=[
                *account.notes,
                "The reference and the conditions are on the transformed scale.",
            ],
        )


def inputs_of(request: Request, names: Sequence[Any] | None, count: int | None) -> list[Any]:
    """The columns that a model reads: the user's word, the model's, or the only ones that fit."""
    frame = frame_of(request)
    if request.covariates is not None:
        inputs = list(request.covariates)
    elif names is not None:
        # LightGBM writes a name's spaces as underscores.
        spelt = {str(name).replace(" ", "_"): name for name in frame.columns}
        inputs = [name if name in frame.columns else spelt.get(name, name) for name in names]
    else:
        inputs = other_columns(request)
    for name in inputs:
        column(frame, name)
    if not inputs or count not in (None, len(inputs)):
        raise InputError(
            f"The model reads {count or 'some'} columns, and {len(inputs)} are on offer. Pass its "
            "inputs in data, and name them in its order with covariates=[...]."
        )
    return inputs


def means_by(call: Callable[[pd.DataFrame], Any]) -> Predict:
    """A library's own call, as one mean for each row or an error that says why not."""

    def predict(x: pd.DataFrame) -> Array:
        try:
            means = call(x)
        except Exception as error:  # each library has errors of its own
            raise InputError(f"The model cannot predict these rows: {error}") from error
        if np.size(means) != len(x):
            raise unsupported("The model predicts several outcomes; diagnose them one at a time.")
        return np.asarray(means, float).ravel()

    return predict


def _columns(frame: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    return pd.DataFrame({name: column(frame, name).array for name in names}, frame.index)


def _complete(inputs: pd.DataFrame, columns: list[Any]) -> Array:
    gaps = [is_missing(inputs[name]) for name in columns]
    return np.asarray(~np.any([np.zeros(len(inputs), bool), *gaps], axis=0))
