"""The rows for a model that keeps none: the user names the outcome and everything else."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype

from gdpar.adapters.account import Account, check_outcome
from gdpar.adapters.kept_rows import few_labels, usable
from gdpar.adapters.request import Request
from gdpar.core.arrays import Array
from gdpar.core.columns import as_numbers, first_row
from gdpar.core.errors import InputError
from gdpar.core.table import Table, aligned, clean, column, kind_of_weights
from gdpar.model.families import get_family
from gdpar.model.outcome import event_level, labelled
from gdpar.model.terms import Expression

MOST_LEVELS = 200  # beyond this, a column of labels names individuals or holds free text


@dataclass(frozen=True)
class GivenRows:
    table: Table
    family: str
    outcome: str
    y: Array
    event: object
    covariates: list[str]
    size: Array | None
    """The exposure or the trials, by which the model's rate or share is multiplied."""

    @classmethod
    def of(
        cls,
        request: Request,
        inputs: list[Any],
        family: str,
        modelled: Array | None = None,
        classes: list[Any] | None = None,
    ) -> "GivenRows":
        frame = frame_of(request)
        family = request.family or ("binomial" if request.trials is not None else family)
        outcome = aligned(frame, request.y, "y")
        if outcome.name in inputs:
            raise InputError(f"The outcome {outcome.name!r} is also among the model's inputs.")
        covariates = [column(frame, name) for name in inputs]
        covariates = [values for values in covariates if describes(values)]
        sizes = [aligned(frame, v, role) for role, v in _sizes(request, family).items()]
        used = {str(values.name): values for values in (outcome, *covariates, *sizes)}
        levelled = [v for v in covariates if modelled is None and few_labels(v)]
        levelled += [outcome] if classes and isinstance(classes[0], str) else []
        table = clean(
            frame.drop(columns=[v.name for v in used.values()], errors="ignore").assign(**used),
            list(used),
            categorical=[str(v.name) for v in levelled],
            time=request.time if request.time is None else aligned(frame, request.time, "time"),
            unit=request.unit if request.unit is None else aligned(frame, request.unit, "unit"),
            weights=request.weights,
            weight_kind=kind_of_weights(
                frame, request.weights, request.weight_kind, get_family(family).discrete
            ),
            modelled=modelled,
        )
        name, labels = str(outcome.name), labelled(table, str(outcome.name))
        event = None
        if classes is not None:
            if (foreign := ~table.frame[name].astype(object).isin(classes)).any():
                where = table.locate(table.frame[name], foreign)
                raise InputError(f"The outcome {name!r} has {where}; the model knows {classes}.")
            event = classes[1]
        elif labels is not None and labels.nunique() <= 2:
            event = event_level(labels)
        if event is not None:
            y, family = np.asarray(table.frame[name] == event, float), request.family or "bernoulli"
        else:
            y = Expression.learn(f"`{name}`", table)[1]
        size = _positive(sizes[0].iloc[table.position]) if sizes else None
        trials = {"trials": size} if request.trials is not None else {}
        check_outcome(name, y, get_family(family), trials, table)
        return cls(table, family, name, y, event, [str(v.name) for v in covariates], size)

    def account(self, source: str, mean: Array, notes: list[str], **more: Any) -> Account:
        binomial = get_family(self.family).has_trials
        if self.event not in (None, 1):
            notes = [*notes, f"The event is {self.outcome} = {self.event}."]
        return Account(
            self.table,
            f"{self.outcome} ~ {' + '.join(self.covariates) or 1}",
            source,
            self.family,
            self.outcome,
            self.y,
            mean,
            self.covariates,
            offset=None if binomial or self.size is None else np.log(self.size),
            trials=self.size if binomial else None,
            notes=notes,
            **more,
        )


def frame_of(request: Request) -> pd.DataFrame:
    if request.y is None:
        raise InputError("This model does not keep its outcome. Name that column with y=.")
    if request.data is not None:
        return request.data
    if np.ndim(request.y) != 1:
        raise InputError("Pass the rows that the model was fitted on as data.")
    return pd.DataFrame(index=pd.Series(request.y).index)


def other_columns(request: Request) -> list[Any]:
    """The columns of the data to which the user has given no role."""
    frame = frame_of(request)
    roles = [request.y, request.time, request.unit, request.weights, request.exposure]
    given = [aligned(frame, role, "") for role in (*roles, request.trials) if role is not None]
    taken = {values.name for values in given}
    return [name for name in frame.columns[~frame.columns.duplicated(False)] if name not in taken]


def describes(values: pd.Series) -> bool:
    """Whether a model's input can describe an individual: no date, identifier or free text."""
    if not usable(values) or (values.dtype == object and values.map(is_list_like).any()):
        return False
    if is_numeric_dtype(values.dtype) or values.nunique() <= MOST_LEVELS:
        return True
    return bool(pd.to_numeric(values.astype(str), errors="coerce").notna().mean() > 0.5)


def _sizes(request: Request, family: str) -> dict[str, Any]:
    if request.exposure is not None and get_family(family).link != "log":
        raise InputError("exposure needs a family with a log link, such as family='poisson'.")
    sizes = {"exposure": request.exposure, "trials": request.trials}
    return {role: values for role, values in sizes.items() if values is not None}


def _positive(values: pd.Series) -> Array:
    numbers = as_numbers(values)
    if (numbers <= 0).any():
        where = first_row(numbers, numbers <= 0)
        raise InputError(f"Column {values.name!r} must be above zero, but has {where}.")
    return np.asarray(numbers)
