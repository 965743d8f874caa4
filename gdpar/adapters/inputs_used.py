"""Which columns a bare array of predictions was made from.

Taking every column would not do. One that the model never saw may be the very one that explains
its hidden classes, and as a covariate it would make them vanish.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from gdpar.adapters.given_rows import GivenRows, describes
from gdpar.adapters.regressors import encoded
from gdpar.core.arrays import Array, standardise
from gdpar.core.columns import as_variable, is_factor, is_missing
from gdpar.core.errors import InputError
from gdpar.model.families import get_family
from gdpar.model.families.base import LINKS

SAMPLE = 5_000
MOST_CANDIDATES = 60
LEAST_SHARE = 1e-3  # of the predictions' variance, that a column must explain beyond the others


def inputs_used(rows: GivenRows, means: Array) -> list[Any]:
    table = rows.table
    assert table.spare is not None
    sample = np.arange(0, len(table), 1 + len(table) // SAMPLE)
    mean, y = means[table.position[sample]], rows.y[sample]
    rate = mean if rows.size is None else mean / rows.size[sample]
    link = get_family(rows.family).link
    if link != "identity":
        rate = LINKS[link][0](np.clip(rate, 1e-6, 1 - 1e-6 if link == "logit" else None))
    candidates = {}
    for name, values in table.spare.items():
        if not describes(values) or is_missing(values)[table.position].any():
            continue
        try:
            variable = as_variable(values.iloc[table.position[sample]])
        except InputError:
            continue  # an unused column may hold anything
        if variable.nunique() > 1 and not _derived(variable, mean, y, len(table.spare.columns)):
            candidates[name] = variable
    return _needed(candidates, standardise(rate)) if candidates and np.ptp(rate) else []


def _derived(values: pd.Series, mean: Array, y: Array, columns: int) -> bool:
    """Whether a column is the outcome, the residual or the predictions under another name."""
    numbers = np.asarray(values.cat.codes if is_factor(values) else values, float)
    if columns > 1 and np.allclose(numbers, mean, rtol=1e-6, atol=1e-3 * mean.std()):
        return True
    ranks = standardise(stats.rankdata(np.column_stack([numbers, y, y - mean]), axis=0))
    return bool(np.abs(ranks[:, 0] @ ranks[:, 1:]).max() > 0.999 * len(y))


def _basis(values: pd.Series, bends: bool) -> Array:
    columns = list(encoded(values).values())
    if bends and not is_factor(values):
        knots = np.unique(np.quantile(columns[0], [0.2, 0.4, 0.6, 0.8]))
        inner = knots[(knots > columns[0].min()) & (knots < columns[0].max())]
        columns += [np.maximum(columns[0] - knot, 0) for knot in inner]
    return standardise(np.column_stack(columns))


def _needed(candidates: dict[Any, pd.Series], target: Array) -> list[Any]:
    """Drop the least useful column until each one left explains something of its own."""
    n = len(target)
    blocks = {name: _basis(v, n > 15 * len(candidates)) for name, v in candidates.items()}
    blocks = {name: block for name, block in blocks.items() if block.shape[1] < n / 4}
    if len(blocks) > MOST_CANDIDATES or sum(b.shape[1] for b in blocks.values()) > n / 2:
        raise InputError(
            f"The data has too many columns to tell from {n:,} rows which ones the model read. "
            "Name them with covariates=[...]."
        )
    x = np.column_stack([np.empty((n, 0)), *blocks.values()])
    owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks.values()])
    gram, pull, kept = x.T @ x / n + 1e-9 * np.eye(len(owner)), target @ x / n, owner >= 0
    while kept.any():
        inverse = np.linalg.inv(gram[np.ix_(kept, kept)])
        slopes = inverse @ pull[kept]
        noise = max(1 - slopes @ pull[kept], 0) / (n - kept.sum())
        merit = {}
        for k in np.unique(owner[kept]):
            own = owner[kept] == k
            gain = slopes[own] @ np.linalg.solve(inverse[np.ix_(own, own)], slopes[own])
            # Exact predictions have no noise, so there even a slight effect is a real one.
            floor = LEAST_SHARE if noise * n > 1e-6 else 1e-6
            merit[k] = gain / max(floor, noise * stats.chi2.isf(1e-4, own.sum()))
        weakest = min(merit, key=lambda k: merit[k])
        if merit[weakest] >= 1:
            break
        kept &= owner != weakest
    return [name for k, name in enumerate(blocks) if k in owner[kept]]
