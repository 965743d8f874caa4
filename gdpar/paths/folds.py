"""Folds for cross-validation."""

import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.table import Table


def assign_folds(table: Table, folds: int, rng: np.random.Generator) -> Array:
    """Each row's fold. Units stay whole, unless they are too few; each group is spread evenly."""
    whole = table.unit.codes if table.unit and len(table.unit) >= folds else np.arange(len(table))
    stratum = np.zeros(whole.max() + 1, int)
    if table.group:
        stratum[whole] = table.group.codes
    fold = np.empty_like(stratum)
    fold[np.lexsort((rng.random(len(fold)), stratum))] = np.arange(len(fold)) % folds
    return np.asarray(fold[whole])
