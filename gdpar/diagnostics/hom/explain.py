"""The unused column, if any, that accounts for found classes."""

import numpy as np
import pandas as pd
from scipy import special

from gdpar.core.arrays import Array
from gdpar.core.table import Table

MOST_ROWS = 5000
MOST_LEVELS = 30
LEAST_EXPLAINED = 0.35


def explaining_column(table: Table, labels: Array) -> str | None:
    """The column that removes the largest share of the labels' entropy, if that is large."""
    if table.spare is None:
        return None
    rows = slice(None, None, 1 + len(labels) // MOST_ROWS)
    spare = table.spare.iloc[table.position[rows]]
    shares = {name: _explained(spare[name], labels[rows]) for name in spare}
    best = max(shares, key=shares.__getitem__, default=None)
    return str(best) if best is not None and shares[best] >= LEAST_EXPLAINED else None


def _explained(values: pd.Series, labels: Array) -> float:
    numeric = pd.api.types.is_numeric_dtype(values.dtype)
    codes, levels = pd.factorize(values if numeric else values.astype(str), sort=True)
    if len(levels) > (10 if numeric else MOST_LEVELS):
        if not numeric:
            return 0.0
        codes = np.searchsorted(np.quantile(codes, np.linspace(0, 1, 9)[1:-1]), codes)
    counts = np.zeros((codes.max() + 2, labels.max() + 1))
    np.add.at(counts, (codes, labels), 1)
    n = len(labels)
    entropy = special.entr(counts.sum(axis=0) / n).sum()
    shared = entropy + special.entr(counts.sum(axis=1) / n).sum() - special.entr(counts / n).sum()
    # BIC's price for the levels keeps chance agreement, and needless detail, from winning.
    price = (len(np.unique(codes)) - 1) * labels.max() * np.log(n) / (2 * n)
    return float((shared - price) / (entropy + 1e-300))
