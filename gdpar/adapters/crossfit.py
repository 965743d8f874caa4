"""Out-of-fold predictions: a flexible model's residuals on its own rows are too small."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters.given_rows import GivenRows, frame_of, other_columns
from gdpar.adapters.request import Request, unsupported
from gdpar.core.arrays import Array
from gdpar.core.columns import is_factor
from gdpar.core.errors import InputError
from gdpar.core.records import Convergence
from gdpar.core.table import column
from gdpar.paths.folds import assign_folds

FOLDS = 5
MOST_IN_SAMPLE = 0.03


@dataclass(frozen=True)
class Training:
    x: pd.DataFrame
    y: Array
    """Per unit of exposure, or per trial."""
    weights: Array | None


# Fits a fresh copy of the model, and gives its means for other rows and whether it converged.
Refit = Callable[[Training, pd.DataFrame], tuple[Array, bool]]


def inputs_of(request: Request, names: Any, count: int | None) -> list[Any]:
    """The columns that a model reads: the user's word, the model's, or the only ones that fit."""
    frame = frame_of(request)
    if request.covariates is not None:
        inputs = list(request.covariates)
    elif names is not None:
        inputs = list(names)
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


def out_of_fold(
    rows: GivenRows, inputs: pd.DataFrame, refit: Refit, seed: int
) -> tuple[Array, Convergence]:
    x = inputs.iloc[rows.table.position]
    fold = assign_folds(rows.table, FOLDS, np.random.default_rng(seed))
    size = np.ones(len(x)) if rows.size is None else rows.size
    weights = size * (1 if rows.table.weights is None else rows.table.weights)
    mean, converged = np.empty(len(x)), True

    def predicted(held: Array, train: Array) -> tuple[Array, bool]:
        own = None if (weights == 1).all() else weights[train]
        try:
            return refit(Training(x[train], (rows.y / size)[train], own), x[held])
        except (ValueError, TypeError, KeyError, IndexError) as error:
            # An encoder may refuse a level that no other fold has. A few such rows can train too.
            rare = _only_in(held, rows) & ~train
            if 0 < rare.mean() <= MOST_IN_SAMPLE:
                return predicted(held, train | rare)
            raise unsupported(f"A copy of the model could not be cross-fitted: {error}") from error

    for k in np.unique(fold):
        mean[fold == k], done = predicted(fold == k, fold != k)
        converged &= done
    finding = "converged" if converged else "the model did not converge when it was refitted"
    return mean * size, Convergence(converged=converged, finding=finding)


def _only_in(held: Array, rows: GivenRows) -> Array:
    alone = np.zeros(len(held), bool)
    for name in rows.covariates:
        values = rows.table.frame[name]
        if is_factor(values) or values.nunique() <= 30:
            alone |= ~values.isin(values[~held].unique()).to_numpy()
    return alone
