"""Array types and the few array idioms that every layer uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
# A family's parameters by name, on the link scale, plus "trials" where it has them. Each value
# is a scalar or an array that broadcasts against the outcome.
type Params = dict[str, Any]


def take(params: Params, rows: Any) -> Params:
    """The parameters of some rows; scalars stay scalars."""
    return {name: value[rows] if np.ndim(value) else value for name, value in params.items()}


def sum_by(codes: Array, values: Array, size: int, weights: Array | None = None) -> Array:
    """Sum a vector, or the rows of a matrix, with any weights within each code."""
    if values.ndim == 1:
        values = values if weights is None else values * weights
        if len(codes) > max(100 * size, 20_000) and (codes[1:] >= codes[:-1]).all():
            # Long runs of one code, as times have, are summed ten times faster as runs.
            edges = np.searchsorted(codes, np.arange(size + 1))
            present, sums = np.diff(edges) > 0, np.zeros(size)
            sums[present] = np.add.reduceat(values, edges[:-1][present], dtype=float)
            return sums
        return np.bincount(codes, values, size)
    if 0 < values.shape[1] <= 2 and isinstance(values, np.ndarray):
        return np.column_stack([sum_by(codes, column, size, weights) for column in values.T])
    from scipy.sparse import csc_array

    n = len(codes)
    weights = np.ones(n) if weights is None else np.ascontiguousarray(weights)
    return dense_of(csc_array((weights, codes, np.arange(n + 1)), (size, n)) @ values)


def mean_by(codes: Array, values: Array, size: int) -> Array:
    """Average a vector, or the rows of a matrix, within each code; zero for absent codes."""
    return (sum_by(codes, values, size).T / np.maximum(np.bincount(codes, minlength=size), 1)).T


def renumber(codes: Array) -> tuple[Array, Array]:
    """The codes that occur, and the same codes numbered from zero in the same order."""
    present = np.bincount(codes) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[codes]


def effective(weights: Array) -> Array:
    """Weights scaled to sum to Kish's effective sample size."""
    relative = weights / weights.max()
    return np.asarray(relative * (relative.sum() / (relative @ relative)))


def spread_over(counts: Array, limit: int) -> Array:
    """Each row as often as it counts or, past `limit` in all, in proportion."""
    total = round(counts.sum())
    drawn = min(total, limit)
    return np.searchsorted(np.cumsum(counts), (np.arange(drawn) + 0.5) * (total / max(drawn, 1)))


def standardise(values: Array) -> Array:
    """Columns with mean zero and standard deviation one; constant columns become zero."""
    centred = values - values.mean(axis=0)
    spread = np.sqrt((centred**2).mean(axis=0))
    return np.asarray(centred / np.where(spread > 0, spread, 1.0))


def whole_spread(centred: Array) -> float:
    """The root mean square, with the outer 5% pulled in so that no wild value sets it."""
    size = np.abs(centred)
    reach = np.quantile(size, 0.95, method="lower") or size.max() or 1.0
    return float(reach * np.sqrt(np.mean(np.minimum(size / reach, 1) ** 2)) or 1.0)


def many_valued(values: Array) -> bool:
    """Whether there are more than two distinct values, found without sorting."""
    return bool(((values > values.min()) & (values < values.max())).any())


def canonical_order(columns: list[Array]) -> Array:
    """A shuffle that depends only on the rows' contents, not on their order or units.

    Everything random downstream is seeded and works by position, so this one ordering makes
    results independent of how the user's rows happened to be sorted.
    """
    rng = np.random.default_rng(0)
    key, part = np.zeros((2, len(columns[0])))
    for column, weight in zip(columns, rng.uniform(1, 2, len(columns))):
        low, high = float(column.min()), float(column.max())
        np.subtract(column, low, out=part)
        key += np.multiply(part, weight / ((high - low) or 1.0), out=part)
    return np.argsort(key)[rng.permutation(len(key))]


def mixed_columns(x: Array) -> Array:
    """One number for each row, which is all but sure to differ between rows that do."""
    return np.asarray(x @ np.cos(np.arange(x.shape[1]) ** 2 + 0.5))


def dense_of(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def row_products(left: Any, right: Any) -> Array:
    """The inner product of each pair of rows. The left matrix may be sparse."""
    if isinstance(left, np.ndarray):
        return np.asarray(np.einsum("ij,ij->i", left, right))
    return np.asarray((left * right).sum(axis=1))
