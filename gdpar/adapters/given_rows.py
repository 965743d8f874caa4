"""The rows for a model that keeps none: the user names the outcome and everything else."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype

from gdpar.adapters.account import Account, Predict, Recipe, check_outcome
from gdpar.adapters.families import able_to_hold
from gdpar.adapters.gaps import without_gaps
from gdpar.adapters.kept_rows import few_labels, usable
from gdpar.adapters.request import Request
from gdpar.core.arrays import Array
from gdpar.core.columns import as_numbers, first_row, plain
from gdpar.core.errors import InputError
from gdpar.core.table import Table, aligned, clean, column, kind_of_weights
from gdpar.model.families import get_family
from gdpar.model.outcome import event_level, labelled

MOST_LEVELS = 200  # beyond this, a column of labels names individuals or holds free text


@dataclass(frozen=True)
class GivenRows:
    frame: pd.DataFrame
    """The user's, with the outcome and any exposure or trials."""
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
        refused: Collection[Any] = (),
        also: Sequence[pd.Series] = (),
    ) -> GivenRows:
        """A gap drops its row only in the `refused` inputs. The table holds `also` those columns,
        which are no covariates."""
        frame = frame_of(request)
        family = request.family or ("binomial" if request.trials is not None else family)
        outcome = aligned(frame, request.y, "y")
        if outcome.name in inputs:
            raise InputError(f"The outcome {outcome.name!r} is also among the model's inputs.")
        covariates = [
            part
            for name in inputs
            if describes(values := column(frame, name))
            for part in ([values] if name in refused else without_gaps(values))
        ]
        sizes = [aligned(frame, v, role) for role, v in _sizes(request, family).items()]
        used = {str(values.name): values for values in (outcome, *covariates, *sizes, *also)}
        levelled = [v for v in covariates if few_labels(v)]
        levelled += [outcome] if classes and isinstance(classes[0], str) else []
        table = clean(
            frame.drop(columns=[v.name for v in used.values()], errors="ignore").assign(**used),
            list(used),
            categorical=[str(v.name) for v in levelled],
            time=aligned(frame, request.time, "time") if request.timed else request.time,
            unit=request.unit if request.unit is None else aligned(frame, request.unit, "unit"),
            weights=request.weights,
            weight_kind=kind_of_weights(
                frame, request.weights, request.weight_kind, get_family(family).discrete
            ),
            modelled=modelled,
        )
        name = str(outcome.name)
        y, event = _outcome(table, name, classes)
        family = request.family or ("bernoulli" if event is not None else able_to_hold(family, y))
        size = _positive(sizes[0].iloc[table.position]) if sizes else None
        trials = {"trials": size} if request.trials is not None else {}
        check_outcome(name, y, get_family(family), trials, table)
        frame = frame.assign(**{str(v.name): v for v in (outcome, *sizes) if v.name not in frame})
        return cls(frame, table, family, name, y, event, [str(v.name) for v in covariates], size)

    def account(
        self, source: str, mean: Array, notes: list[str], predict: Predict | None, **more: Any
    ) -> Account:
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
            Recipe(self.frame, predict=predict),
            offset=None if binomial or self.size is None else np.log(self.size),
            fixed={"trials": self.size} if binomial else {},
            notes=notes,
            **more,
        )


def _outcome(table: Table, name: str, classes: list[Any] | None) -> tuple[Array, object]:
    """As numbers, and the label that counts as 1 if it has two."""
    values, labels = table.frame[name], labelled(table, name)
    if classes is None and labels is None:
        return values.to_numpy(float), None
    if classes is None and values.nunique() > 2:
        return as_numbers(values.set_axis(table.index[table.position])).to_numpy(), None
    classes = classes or [*values.cat.categories, event_level(values)]
    # Python's equality, by which True is the class 1.
    codes, found = pd.factorize(values)
    if (foreign := np.array([plain(label) not in classes for label in found])[codes]).any():
        where = table.locate(values, foreign)
        raise InputError(f"The outcome {name!r} has {where}; the model knows {classes}.")
    return np.array([plain(label) == classes[-1] for label in found], float)[codes], classes[-1]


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
    roles = [request.y, request.unit, request.weights, request.exposure]
    roles += [request.time] * request.timed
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
