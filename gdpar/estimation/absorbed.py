"""The errors of absorbed fixed effects, which no covariance matrix holds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array
from gdpar.core.groupings import Grouping
from gdpar.model.problem import Problem, Rows
from gdpar.paths.base import Estimates, fitted_effects, given_effects
from gdpar.stats.elimination import Precision
from gdpar.stats.intervals import Joint, Marginals

POOLED_ROWS = 4
"""A level's noise is estimated from its own rows, and from this many of typical noise."""


@dataclass(frozen=True)
class Absorbed:
    """One fixed grouping. Each array runs by level."""

    place: int
    """Among the problem's groupings."""
    effect: Array
    finite: Array
    share: Array
    """By how much the effect falls when each of the mean's coefficients rises."""
    noise: Array
    """The variance given those coefficients, and the other groupings' effects."""
    inflation: Array
    """Of a level's difference from the first finite one, by not knowing those effects. It is not a
    number where they are too many to tell."""
    df: Array

    def contrasts(self, coefficients: Joint) -> tuple[Array, Marginals]:
        """Which levels are set against the first finite one, and their differences from it."""
        base = int(np.argmax(self.finite))
        others = np.delete(np.arange(len(self.effect)), base)
        passed = np.zeros(len(others))
        if self.share.size:
            passed = coefficients.combined(self.share[others] - self.share[base]).se ** 2
        variance = self.noise[others] + self.noise[base] + 1e-300
        own = self.noise[others] / variance
        df = 1 / (own**2 / self.df[others] + (1 - own) ** 2 / self.df[base])
        estimate = self.effect[others] - self.effect[base]
        return others, Marginals(estimate, np.sqrt(variance * self.inflation[others] + passed), df)


def absorbed_errors(problem: Problem, estimates: Estimates, robust: bool) -> list[Absorbed]:
    if not any(own.fixed for own in problem.levels):
        return []
    (effects, values), params = (
        fitted_effects(problem, estimates),
        given_effects(problem, estimates),
    )
    model, family = problem.likelihood({}), problem.family
    scores, information = map(model.weighted, family.derivatives(problem.y, params))
    weights = np.broadcast_to(np.maximum(information["mu", "mu"], 0), problem.rows.n)
    precision, x = Precision.of(effects, weights), problem.rows.x["mu"]
    effects = precision.effects
    share = (
        precision.solve(effects.totals(x * weights[:, None]))
        if x.size
        else np.empty((effects.size, 0))
    )
    counts = 1.0 if problem.table.counts is None else problem.table.counts
    left = np.clip(1 - weights / counts * precision.row_variances, 0, 1)
    found, spare = [], max(problem.table.size - effects.fixed_df - x.shape[1] - 1, 1)
    for k, (own, at) in enumerate(zip(effects.groupings, effects.slices)):
        if own.fixed:
            factor, df = np.ones(own.size), np.full(own.size, float(spare))
            if robust:
                factor, df = _dispersions(problem, own, scores["mu"], weights, left)
            finite, alone = effects.centring[at] > 0, 1 / (own.totals(weights) + 1e-300)
            inflation = _inflation(precision, k, int(np.argmax(finite)), alone)
            found.append(
                Absorbed(k, values[at], finite, share[at], factor * alone * finite, inflation, df)
            )
    return found


def _inflation(precision: Precision, k: int, base: int, alone: Array) -> Array:
    effects = precision.effects
    if not precision.exact:
        return np.full(len(alone), np.nan)
    at, unit = effects.slices[k], np.zeros(effects.size)
    unit[at.start + base] = 1
    variance = precision.covariances[k].ravel() * effects.roots[k].item() ** 2
    difference = variance + variance[base] - 2 * precision.uncentred(unit)[at]
    return np.asarray(np.maximum(difference / (alone + alone[base]), 1))


def _dispersions(
    problem: Problem, grouping: Grouping, score: Array, weights: Array, left: Array
) -> tuple[Array, Array]:
    """Each level's variance over the model's, and its degrees of freedom. The scores are summed
    by row, by unit and by time, and the largest variance counts."""
    table = problem.table
    counts = np.ones(len(score)) if table.counts is None else table.counts
    expected, squares = grouping.totals(weights * left), grouping.totals(score**2 / counts)
    df = grouping.totals(left * counts)
    typical = POOLED_ROWS * np.array([squares.sum(), expected.sum()]) / (df.sum() + 1e-300)
    for coded in filter(None, (table.unit, table.time)):
        cell, levels = pd.factorize(coded.codes * grouping.size + grouping.codes)
        levels, sums = levels % grouping.size, np.bincount(cell, score)
        cells = np.bincount(levels, minlength=grouping.size)
        own = np.bincount(levels, sums**2, grouping.size) * cells / np.maximum(cells - 1, 1)
        df, squares = (
            np.where(own > squares, np.minimum(df, cells - 1), df),
            np.maximum(own, squares),
        )
    factor = (squares + typical[0]) / (expected + typical[1] + 1e-300)
    # The last cells are those of time, in their order.
    return factor * (_serial(levels, sums, cells) if table.time else 1.0), df + POOLED_ROWS


def _serial(levels: Array, sums: Array, times: Array) -> Array:
    """For each level, how much a first-order autoregression that all share adds to the variance of
    its mean, beyond what its residuals show. Their own sum is zero, and shows nothing."""
    order = np.argsort(levels, kind="stable")
    same, ordered = np.diff(levels[order]) == 0, sums[order]
    first, second = ordered[:-1][same], ordered[1:][same]
    if (typical := np.median(times[times > 0])) < 3:
        return np.ones(len(times))
    r = 2 * first @ second / (first @ first + second @ second + 1e-300)
    # Fitting a level takes about (1 + r) / times from the correlation (Nickell, 1981).
    r = np.clip((r * (typical - 1) + 1) / (typical - 2), 0, 0.95)
    count = np.maximum(times, 2)
    factor = 1 + 2 * r / (1 - r) * (1 - (1 - r**count) / (count * (1 - r)))
    return np.asarray(factor * (count - 1) / (count - factor))


def without_shares(rows: Rows, absorbed: list[Absorbed]) -> tuple[Rows, Array]:
    """Rows whose columns move with the coefficients as their fitted means do, once the fixed
    effects have followed. Also the variance that those effects add."""
    x, noise = rows.x["mu"], np.zeros(rows.n)
    for own in absorbed:
        codes = rows.groupings[own.place].codes
        x, noise = x - own.share[codes], noise + own.noise[codes]
    return replace(rows, x=rows.x | {"mu": x}), noise
