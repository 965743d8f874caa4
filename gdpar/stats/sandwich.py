"""The one covariance of estimates that holds under unequal variance and dependence.

It is a sandwich whose scores are summed by row, by unit, or in Bartlett's windows of time (Newey
and West, 1987). Residuals are too small where the fit has followed them, so each direction is
scaled to be unbiased if the model is right, and each estimate has degrees of freedom of its own,
in the spirit of Bell and McCaffrey (2002). What the sums cannot see comes from the rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce
from itertools import compress
from typing import Any

import numpy as np
from scipy import special

from gdpar.core.arrays import Array
from gdpar.core.groupings import lies_within
from gdpar.stats.influence import Clusters, Influence

MOST_SCALED = 2.0
"""The most by which sums are scaled up. The rest of what the fit took from them is filled in."""
ENOUGH = 10
"""Clusters from which their sums are always used. With half as many, the degrees of freedom cost
so much that dependence must first show. In between, the two are blended."""
SHOWN = 0.1
"""The p-value at which it shows. It is lenient, since a miss makes intervals too narrow."""
MOST_DATES, MOST_CELLS = 50_000, 4_000_000


@dataclass(frozen=True)
class Covariance:
    matrix: Array
    df: Array
    by: tuple[str, ...] = ()
    """Which of "unit" and "time" its scores were summed by."""

    @property
    def variance(self) -> Array:
        return np.maximum(self.matrix.diagonal(), 1e-300)


Fallback = Callable[[], Covariance]
"""Worked out only if it is needed."""


def sandwich(
    influence: Influence, units: list[Array], time: Array | None, scales: Sequence[float] = ()
) -> Covariance:
    """Each of `units`, and `time`, has a code for each row, or -1 for a row that belongs to none.
    `scales` multiply the variance of the sums by each of the units."""

    def rows() -> Covariance:
        return Covariance(influence.by_row, influence.row_df)

    dates = None if time is None or time.max() < 1 else _Dates(influence, time)
    clusterings = [own for own in zip(units, scales or [1.0] * len(units)) if own[0].max() > 0]
    if max((codes.max() + 1 for codes, _ in clusterings), default=0) < ENOUGH:
        # Few units cannot show the serial correlation within them, but their times can.
        found = _by_units(influence, clusterings, cache(dates.covariance) if dates else rows)
    else:
        found = _by_units(influence, clusterings, rows)
        if dates and dates.have_shocks:
            found = _two_way(found, dates.covariance(), rows(), influence.root)
    matrix = found.matrix + influence.prior
    df = (
        np.maximum(found.df, 1)
        * np.clip(matrix.diagonal() / (found.variance + 1e-9 * matrix.diagonal()), 1, 1e4) ** 2
    )
    return Covariance(matrix, np.minimum(df, max(influence.spare, 1)), found.by)


def bartlett(sums: Array, width: int) -> Array:
    """The sum of the products of all pairs of rows, times 1 - lag / width where that is over 0."""
    running = np.cumsum(np.pad(sums, ((width, width - 1), (0, 0))), axis=0)
    windows = running[width:] - running[:-width]
    return np.asarray(windows.T @ windows / width)


def _by_units(
    influence: Influence, clusterings: list[tuple[Array, float]], otherwise: Fallback
) -> Covariance:
    """From the finest up. Coarse clusters take in those that lie within them, and fall back on
    those if they are few. Clusters that cross add up."""

    def together(parts: list[tuple[Array, Covariance]]) -> Covariance:
        def add(first: Covariance, second: Covariance) -> Covariance:
            return _two_way(first, second, otherwise(), influence.root)

        return reduce(add, [own for _, own in parts] or [otherwise()])

    found: list[tuple[Array, Covariance]] = []
    for codes, scale in sorted(clusterings, key=lambda own: -own[0].max()):
        within = [lies_within(fine[fine >= 0], codes[fine >= 0]) for fine, _ in found]
        own = _by_unit(influence, codes, scale, partial(together, list(compress(found, within))))
        found = [*compress(found, np.logical_not(within)), (codes, own)]
    return together(found)


def _by_unit(influence: Influence, unit: Array, scale: float, fallback: Fallback) -> Covariance:
    clusters, sums, loose = (
        influence.clusters(unit),
        influence.sums(unit),
        influence.of_rows(unit < 0),
    )
    found = Covariance(sums.T @ sums * scale, clusters.df, ("unit",))
    if clusters.taken.max() * ENOUGH <= 1 and not loose.any():  # the sums need nothing else
        matrix = clusters.scaled(found.matrix, 1 / (1 - clusters.taken))
        return Covariance(matrix, np.maximum(found.df, 1), found.by)
    otherwise = fallback()
    if loose.any():
        rest = _positive_part(otherwise.matrix - loose, influence.root)
        otherwise = replace(otherwise, matrix=rest)
    shown = _exceeds(found.variance / clusters.kept, found.df, otherwise.variance)
    return _beside(_corrected(found, clusters, otherwise, shown), loose, influence.row_df)


def _beside(found: Covariance, matrix: Array, df: Array) -> Covariance:
    """With what the rows add that belong to no cluster."""
    parts = (found.variance, found.df), (matrix.diagonal(), df)
    return Covariance(found.matrix + matrix, _satterthwaite(*parts), found.by)


def _positive_part(matrix: Array, root: Array) -> Array:
    """Along the axes in which `root` is the identity."""
    inverse = np.linalg.inv(root)
    values, vectors = np.linalg.eigh(inverse @ matrix @ inverse.T)
    half = root @ vectors * np.sqrt(np.maximum(values, 0))
    return np.asarray(half @ half.T)


def _exceeds(variance: Array, df: Array, other: Array) -> bool:
    """Whether any variance is clearly larger than the other, where it can be estimated at all."""
    df = np.maximum(df, 1e-9)
    return _any_small(special.chdtrc(df, df * variance / other)[df >= 0.9])


def _any_small(pvalues: Array) -> bool:
    return bool(pvalues.min(initial=1) * max(len(pvalues), 1) < SHOWN)


def _corrected(
    found: Covariance, clusters: Clusters, otherwise: Covariance, shown: bool
) -> Covariance:
    """Scaled up in each direction by what the fit took from it, and filled in from `otherwise`."""
    taken = clusters.taken
    trust = np.ones(len(taken)) if shown else np.clip(2 - ENOUGH * taken, 0, 1)
    scale = trust * np.minimum(1 / (1 - taken), MOST_SCALED)
    own = clusters.scaled(found.matrix, scale)
    rest = clusters.scaled(otherwise.matrix, np.maximum(1 - scale * (1 - taken), 0))
    df = _satterthwaite((own.diagonal(), found.df), (rest.diagonal(), otherwise.df))
    by = found.by * bool(trust.max() > 0) + otherwise.by * bool(trust.min() < 1)
    return Covariance(own + rest, df, by)


def _satterthwaite(*parts: tuple[Array, Array]) -> Array:
    total = sum(variance for variance, _ in parts) + 1e-300
    return np.asarray(1 / (sum((v / total) ** 2 / np.maximum(df, 1) for v, df in parts) + 1e-300))


def _two_way(first: Covariance, second: Covariance, rows: Covariance, root: Array) -> Covariance:
    """The first, plus what the second adds to the rows (Cameron, Gelbach and Miller, 2011)."""
    matrix = first.matrix + _positive_part(second.matrix - rows.matrix, root)
    shared = np.minimum(matrix.diagonal(), second.variance)
    df = _satterthwaite((matrix.diagonal() - shared, first.df), (shared, second.df))
    return Covariance(matrix, df, first.by + second.by)


@dataclass(frozen=True)
class _Dates:
    influence: Influence
    time: Array

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.time + 1)[1:]

    @cached_property
    def cell(self) -> Array:
        """Each row's date from 0, or -1. Very many are merged into runs."""
        present = self.sizes > 0
        most = min(MOST_DATES, MOST_CELLS // len(self.influence.root))
        cells = (np.cumsum(present) - 1) // (1 + present.sum() // most)
        return np.asarray(np.append(cells, -1)[self.time])

    @cached_property
    def sums(self) -> Array:
        return self.influence.sums(self.cell)

    @cached_property
    def undated(self) -> Array:
        return self.influence.of_rows(self.cell < 0)

    @cached_property
    def have_shocks(self) -> bool:
        """Whether the rows of a date move together."""
        dates = len(self.sums)
        if self.sizes.max() == 1 and not np.ndim(self.influence.counts):
            return False
        count = self.influence.effective_count(self.cell)
        variance = np.sum(self.sums**2, axis=0) * dates / (dates - 1)
        alone = np.maximum((self.influence.by_row - self.undated).diagonal(), 1e-300)
        return _exceeds(variance, count - 1, alone)

    def covariance(self) -> Covariance:
        influence, dates = self.influence, len(self.sums)
        # Lazarus, Lewis, Stock and Watson's (2018) window, where ten of them fit in.
        width = int(max(min(1.3 * np.sqrt(dates), dates / ENOUGH), 1))
        blocks = np.where(self.cell < 0, -1, self.cell * round(dates / width) // dates)
        clusters, root = influence.clusters(blocks), influence.root
        whitened = np.linalg.solve(root, self.sums.T).T
        factor, doubt, lasting = _beyond_window(whitened, width)
        recolour = root * np.sqrt(factor)
        df = clusters.df * 3 * width**2 / (2 * width**2 + 1)
        matrix = recolour @ bartlett(whitened, width) @ recolour.T
        dated = Covariance(matrix, 1 / (1 / np.maximum(df, 1e-9) + doubt / 2), ("time",))
        rows = Covariance(influence.by_row - self.undated, influence.row_df)
        settled = clusters.taken.max() * ENOUGH <= 1  # the sums are used whatever they show
        found = _corrected(dated, clusters, rows, settled or lasting or self.have_shocks)
        return _beside(found, self.undated, influence.row_df)


def _beyond_window(series: Array, width: int) -> tuple[Any, Any, bool]:
    """For each column, the long-run variance of a first-order autoregression over what Bartlett's
    window sees of it, and the variance of that factor's log. Also whether any correlation shows."""
    series = series / (np.abs(series).max(axis=0) + 1e-300)
    products, squares = series[1:] * series[:-1], np.sum(series**2, axis=0) + 1e-100
    noise = np.sum(products**2, axis=0) / squares**2
    first = products.sum(axis=0) / squares
    # The column's length, as its support shows it. Fitting a mean biases the correlation down.
    length = np.clip(3 * squares**2 / (np.sum((series**2) ** 2, axis=0) + 1e-300), 1, len(series))
    correlation = np.clip(first + (1 + 3 * first) / length, 0, 1 - 2 / (length + 2))
    noise = np.clip(noise, 0.5 / length, 1 / length * 2)
    clarity = correlation**2 / noise
    shrunk = 1 - 1 / np.maximum(clarity, 1)  # James and Stein's, so that noise alone adds little

    def log_factor(r: Array) -> Array:
        return np.asarray(-np.log1p(-2 * r * (1 - r**width) / (width * (1 - r**2))))

    r = correlation * shrunk
    slope = (log_factor(r + 1e-7) - log_factor(r)) / 1e-7
    doubt = (shrunk * slope) ** 2 * (1 - r**2) / length
    return np.exp(log_factor(r)), doubt, _any_small(special.ndtr(-np.sqrt(clarity)))
