"""Regression on functions of time, from each time's sums over its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdpar.core.arrays import Array


@dataclass(frozen=True)
class Series:
    """The score and information of a coefficient in each cell, which is a run of adjacent times.

    The model's other terms are refitted along with any function g of time, so the information
    about it is g' (diag(information) - cross cross') g.
    """

    time: Array
    """Each cell's first time, as a code."""
    at: Array
    """Where each cell lies in the period, from 0 to 1."""
    score: Array
    information: Array
    rows: Array
    cross: Array
    noise: float = 0.0
    """A row's variance, where the rows within the cells show it."""

    def __len__(self) -> int:
        return len(self.time)

    def response(self, columns: Array) -> Array:
        """What each column, as a path of the coefficient, would add to the scores."""
        return np.asarray((self.information * columns.T).T - self.cross @ (self.cross.T @ columns))

    def fit(self, columns: Array) -> tuple[Array, Array]:
        """The columns' coefficients, and the scores that they leave."""
        response, inverse = self._inverse(columns)
        coef = inverse @ (self.score @ columns)
        return coef, self.score - response @ coef

    def fit_levels(self, places: list[int]) -> tuple[Array, Array]:
        """The path with a new level at each place, and the scores that it leaves. Woodbury's
        identity keeps the cost linear in the number of places."""
        starts = [0, *places]
        information = np.add.reduceat(self.information, starts) * (1 + 1e-9)
        own, cross = np.add.reduceat(self.score, starts), np.add.reduceat(self.cross, starts)
        scaled = cross / information[:, None]
        inner = np.linalg.solve(np.eye(cross.shape[1]) - cross.T @ scaled, own @ scaled)
        path = np.repeat(own / information + scaled @ inner, np.diff([*starts, len(self)]))
        return path, self.score - self.response(path)

    def _inverse(self, columns: Array) -> tuple[Array, Array]:
        """A faint ridge drops the columns that the model's own terms span."""
        response, faint = self.response(columns), 1e-8 * self.information @ columns**2 + 1e-300
        return response, np.linalg.inv(columns.T @ response + np.diag(faint))

    def by_differences(self, left: Array) -> Array:
        """Standardised scores, with the model's terms refitted to their successive differences.
        Under a wandering level the terms' least-squares errors would look like white noise."""
        columns, steps, values, vectors = self._differenced
        moves = np.diff(left)
        prior = moves @ moves / (left @ left + 1e-300)
        return np.asarray(
            left - columns @ (vectors @ (moves @ steps @ vectors / (values + prior + 1e-12)))
        )

    @cached_property
    def _differenced(self) -> tuple[Array, Array, Array, Array]:
        columns = self.cross / np.sqrt(self.information)[:, None]
        columns = columns if 2 * columns.shape[1] < len(self) else columns[:, :0]
        steps = np.diff(columns, axis=0)
        return columns, steps, *np.linalg.eigh(steps.T @ steps)

    def leaves_free(self, column: Array) -> bool:
        """Whether the model's own terms leave any of this path unexplained."""
        centred = column - np.average(column, weights=self.information)
        return bool(centred @ self.response(centred) > 1e-3 * self.information @ centred**2)

    def gains(self, columns: Array) -> Array:
        """Beyond the columns, the sum of squares that a jump, a turn, and both would explain at
        each cell. A jump adds 1 from that cell on, and a turn the time since it."""
        response, inverse = self._inverse(columns)
        left = self.score - response @ (inverse @ (self.score @ columns))
        stacked = np.column_stack([left, self.information, self.cross, response])
        jump = _from_each(stacked)
        turn = _from_each(stacked * self.at[:, None]) - jump * self.at[:, None]
        squares = _from_each(self.information * self.at**2) - self.at * (
            2 * turn[:, 1] + self.at * jump[:, 1]
        )
        split = 2 + self.cross.shape[1]

        def absorbed(a: Array, b: Array) -> Array:
            own = np.einsum("ij,ij->i", a[:, 2:split], b[:, 2:split])
            return np.asarray(own + np.einsum("ij,ij->i", a[:, split:] @ inverse, b[:, split:]))

        def ratio(score: Array, information: Array, plain: Array) -> Array:
            usable = information > 1e-6 * plain + 1e-13 * jump[0, 1]
            return np.where(usable, score / np.where(usable, information, 1), 0)

        of_jump, of_turn = jump[:, 1] - absorbed(jump, jump), squares - absorbed(turn, turn)
        shared = turn[:, 1] - absorbed(jump, turn)
        share = ratio(shared, of_jump, jump[:, 1])
        by_jump = ratio(jump[:, 0] ** 2, of_jump, jump[:, 1])
        further = ratio((turn[:, 0] - share * jump[:, 0]) ** 2, of_turn - share * shared, squares)
        return np.array([by_jump, ratio(turn[:, 0] ** 2, of_turn, squares), by_jump + further])

    def blocks(self, most: int) -> tuple[Array, Array, Array]:
        """Runs of cells with about equal information: first places, levels and information."""
        starts = even_runs(self.information, most)
        information = np.add.reduceat(self.information, starts)
        return starts, np.add.reduceat(self.score, starts) / information, information


def _from_each(values: Array) -> Array:
    """The sum from each place to the end."""
    return np.cumsum(values[::-1], axis=0)[::-1]


def even_runs(information: Array, most: int) -> Array:
    """The first places of at most so many runs with about equal information."""
    n = len(information)
    if n <= most and information.max() <= 30 * np.median(information):
        return np.arange(n)
    before = np.cumsum(information) - information
    targets = np.linspace(0, information.sum(), max(n // max(-(-n // most), 2), 2) + 1)[:-1]
    return np.unique(np.searchsorted(before + information / 2, targets).clip(max=n - 1))
