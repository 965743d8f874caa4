"""Out-of-fold predictions: a flexible model's residuals on its own rows are too small."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gdpar.adapters.account import Predict
from gdpar.adapters.given_rows import GivenRows
from gdpar.adapters.request import needs_other_rows
from gdpar.core.arrays import Array
from gdpar.core.columns import is_factor
from gdpar.core.errors import InputError
from gdpar.model.families import get_family
from gdpar.paths.folds import assign_folds

FOLDS, FOLDS_OF_MANY, MANY_ROWS = 5, 2, 50_000
MOST_IN_SAMPLE = 0.03
MOST_COMPARED = 10_000
CLEAR = 3.0  # standard errors


@dataclass(frozen=True)
class Training:
    x: pd.DataFrame
    y: Array
    """Per unit of exposure, or per trial."""
    weights: Array | None


# Fits a fresh copy of the model, and says whether it converged.
Refit = Callable[[Training], tuple[Predict, bool]]


@dataclass(frozen=True)
class Copies:
    """What copies of a model predict, per unit of exposure or per trial."""

    rows: GivenRows
    held_out: Array
    compared: Array
    """The positions of some rows."""
    trained: Array
    """For those, the prediction of a copy that has seen them."""
    converged: bool

    @classmethod
    def of(cls, rows: GivenRows, x: pd.DataFrame, refit: Refit, seed: int) -> Copies:
        folds = FOLDS if len(x) < MANY_ROWS else FOLDS_OF_MANY
        fold = assign_folds(rows.table, folds, np.random.default_rng(seed))
        rate, weights = _rates(rows)
        compared = np.arange(0, len(x), 1 + len(x) // MOST_COMPARED)
        held_out, trained, converged = np.empty(len(x)), np.empty(len(x)), True

        def predicted(wanted: Array, train: Array) -> tuple[Array, bool]:
            own = None if (weights == 1).all() else weights[train]
            try:
                predict, done = refit(Training(x[train], rate[train], own))
                return predict(x[wanted]), done
            except Exception as error:  # each library has errors of its own
                # An encoder may refuse a level that no other fold has. A few such rows can train.
                rare = _only_in(~train, rows)
                if 0 < rare.mean() <= MOST_IN_SAMPLE:
                    return predicted(wanted, train | rare)
                cause = error.__cause__ if isinstance(error, InputError) else error
                raise needs_other_rows(
                    f"A copy of the model could not be refitted: {cause or error}"
                ) from error

        present = np.unique(fold)
        for k, following in zip(present, np.roll(present, -1)):
            held, seen = fold == k, np.zeros(len(x), bool)
            seen[compared] = fold[compared] == following
            means, done = predicted(held | seen, ~held)
            held_out[held], trained[seen] = means[held[held | seen]], means[seen[held | seen]]
            converged &= done
        if not np.isfinite(held_out).all():
            raise needs_other_rows("A copy of the model gives no prediction for some rows")
        return cls(rows, held_out, compared, trained[compared], converged)

    def stand_for(self, own: Array) -> bool:
        """Whether the model, given its predictions for the compared rows, follows those rows about
        as its copies follow theirs. If not, it was fitted to others, or in another way."""
        if np.ptp(own) > 0 and np.array_equal(own, self.held_out[self.compared]):
            raise needs_other_rows("Copies of the model ignore the rows that they are fitted to")
        rate, weights = (values[self.compared] for values in _rates(self.rows))
        seen, unseen = (rate - self.trained) ** 2, (rate - self.held_out[self.compared]) ** 2
        excess = weights * ((rate - own) ** 2 - (seen + unseen) / 2)
        return bool(excess.mean() * np.sqrt(len(excess)) <= CLEAR * excess.std())

    def moved_to(self, own: Array) -> Array:
        """Out of fold, and at the model's own level: it may have had weights or an outcome that
        the copies lack."""
        weights = _rates(self.rows)[1][self.compared]
        level, copied = (np.average(values, weights=weights) for values in (own, self.trained))
        link = get_family(self.rows.family).link
        if link == "identity" or copied <= 0:
            return np.asarray(self.held_out + level - copied)
        return np.asarray(self.held_out * level / copied)


def _rates(rows: GivenRows) -> tuple[Array, Array]:
    """The outcome as the model was given it, and its weights."""
    size = np.ones(len(rows.y)) if rows.size is None else rows.size
    return rows.y / size, size * (1 if rows.table.weights is None else rows.table.weights)


def _only_in(held: Array, rows: GivenRows) -> Array:
    alone = np.zeros(len(held), bool)
    for name in rows.covariates:
        values = rows.table.frame[name]
        if is_factor(values) or values.nunique() <= 30:
            alone |= ~values.isin(values[~held].unique()).to_numpy()
    return alone
