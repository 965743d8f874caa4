"""A weighted regression in time order, and the sums over time that tests of it need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdpar.core.arrays import Array
from gdpar.stats.series import Series, even_runs
from gdpar.stats.whitening import Whitening

CUTS = 80
MOST_CELLS_WITH_UNITS = 600
FEWEST_WITHIN = 12
"""The degrees of freedom within the cells from which they show a row's variance."""


@dataclass(frozen=True)
class Scores:
    """A regression of scores that are independent with equal variance if nothing changes."""

    values: Array
    """Whitened."""
    raw: Array
    """The columns. The first is the reference's."""
    whiten: Whitening
    ridge: Array
    tested: tuple[int, ...]
    """The columns whose coefficients may change, the reference's first."""
    time: Array
    at: Array
    """Where each row lies in the period, from 0 to 1."""
    fewest: int
    """The fewest rows that can make a regime."""
    mass: Array | None = None
    """Sampling weights. The whitened scores' variances are then in proportion to them."""

    @cached_property
    def x(self) -> Array:
        return self.whiten(self.raw)

    @cached_property
    def inverse(self) -> Array:
        gram = self.x.T @ self.x
        return np.linalg.inv(gram + np.diag(self.ridge + 1e-10 * gram.diagonal() + 1e-300))

    @cached_property
    def df(self) -> float:
        """The residual degrees of freedom."""
        used = np.sum(1 - self.ridge * self.inverse.diagonal())
        return float(len(self.x) - self.whiten.spent - used)

    def fitted(self, values: Array) -> Array:
        return np.asarray(self.x @ (self.inverse @ (self.x.T @ values)))

    def without_fit(self, values: Array) -> Array:
        return np.asarray(values - self.fitted(values))

    @cached_property
    def residual(self) -> Array:
        return self.without_fit(self.values)

    @cached_property
    def cuts(self) -> Array:
        """Row positions that fall between distinct times, densest near both ends."""
        n = len(self.values)
        near = np.geomspace(self.fewest, max(n / CUTS * 4, self.fewest), 12 + n // 50_000)
        wanted = (
            np.concatenate([near, np.linspace(0, n, CUTS), n - near]).astype(int).clip(0, n - 1)
        )
        sides = [np.searchsorted(self.time, self.time[wanted], side) for side in ("left", "right")]
        cuts = np.where(wanted - sides[0] <= sides[1] - wanted, *sides)
        inside = (cuts >= self.fewest) & (cuts <= n - self.fewest)
        return np.unique(np.concatenate([[0, n], cuts[inside]]))

    @cached_property
    def cumulative(self) -> tuple[Array, Array]:
        """Up to each cut: the tested columns' scores, and their products with all columns."""
        x, cuts, q = self.x, self.cuts, len(self.tested)
        scores, products = np.zeros((len(cuts), q)), np.zeros((len(cuts), q, x.shape[1]))
        for k, (a, b) in enumerate(zip(cuts[:-1], cuts[1:]), 1):  # noqa: RUF007
            own = x[a:b, self.tested]
            scores[k], products[k] = self.residual[a:b] @ own, own.T @ x[a:b]
        return scores.cumsum(axis=0), products.cumsum(axis=0)

    def series(self, direction: Array, starts: Array, refit: bool = True) -> Series:
        """Of the coefficient of `direction`, in cells that begin at the given rows. Without
        `refit`, the model's terms are taken as known, which is far quicker."""
        whiten, at = self.whiten, self.at

        def total(values: Array) -> Array:
            return np.asarray(np.add.reduceat(values, starts))

        weighted, rows = direction * whiten.root, np.diff(starts, append=len(at))
        information, cross = total(weighted**2) + 1e-300, np.empty((len(starts), 0))
        if refit:
            values, vectors = np.linalg.eigh(self.inverse)
            cross = total(direction[:, None] * whiten.scores(self.x)) @ (
                vectors * np.abs(values) ** 0.5
            )
        if refit and whiten.effects and len(starts) <= MOST_CELLS_WITH_UNITS:
            cell = np.repeat(np.arange(len(starts)), rows)
            cross = np.hstack([cross, whiten.by_effects(direction, cell)])
        within = self.residual @ self.residual - np.sum(
            total(weighted * self.residual) ** 2 / information
        )
        spare = len(at) - len(starts) - whiten.spent
        noise = max(within, 0) / spare if spare >= FEWEST_WITHIN else 0.0
        score = total(direction * whiten.scores(self.residual))
        return Series(self.time[starts], total(at) / rows, score, information, rows, cross, noise)

    def cells(self, direction: Array, most: int) -> Array:
        """The first rows of at most so many runs of whole times, with about equal information."""
        starts = np.flatnonzero(np.diff(self.time, prepend=-1))
        return np.asarray(starts[even_runs(np.add.reduceat(direction**2, starts), most)])
