"""Penalised splines: pyGAM's basis and penalty, turned so that the penalty is a plain ridge."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from gdpar.core.arrays import Array

# pyGAM's basis is tabulated once and interpolated, which is accurate to about 1e-5 and some
# hundred times faster than evaluating it on every row.
GRID = 2048


@cache
def wiggles(k: int) -> Array:
    """The k - 2 curved functions of a k-spline term on a grid over [0, 1], smoothest first.

    Their coefficients' sum of squares is pyGAM's penalty. The two functions that it leaves
    free, the constant and the straight line, are ordinary terms of the model.
    """
    from pygam.terms import SplineTerm

    grid = np.linspace(0, 1, GRID + 1)[:, None]
    term = SplineTerm(0, n_splines=k, lam=1.0).compile(grid)
    roughness, directions = np.linalg.eigh(term.build_penalties().toarray())
    directions *= np.sign(directions[0])  # the sign must not depend on the LAPACK build
    return np.asarray(term.build_columns(grid) @ (directions[:, 2:] / np.sqrt(roughness[2:])))


@dataclass(frozen=True)
class Spline:
    """The curved part of one smooth, over the range of its fitted rows."""

    low: float
    high: float
    table: Array
    periodic: bool = False

    @property
    def width(self) -> int:
        return int(self.table.shape[1])

    @classmethod
    def cyclic(cls, period: float, k: int) -> Spline:
        """Sines and cosines. Dividing the j-th by j squared makes a ridge penalise curvature."""
        j = np.arange(1, k // 2)
        angle = 2 * np.pi * np.outer(np.linspace(0, 1, GRID + 1), j)
        return cls(0.0, period, np.hstack([np.sin(angle) / j**2, np.cos(angle) / j**2]), True)

    @classmethod
    def power(cls, values: Array, degree: int) -> Spline:
        """The constant, or the standardised straight line."""
        line = (np.linspace(values.min(), values.max(), GRID + 1) - values.mean()) / values.std()
        return cls(float(values.min()), float(values.max()), line[:, None] ** degree)

    @classmethod
    def learn(cls, values: Array, k: int, weights: Array | None = None) -> Spline:
        """Take the straight line out of each function, so that it is left to the plain term."""
        spline = cls(float(values.min()), float(values.max()), wiggles(k))
        nearest = np.rint(spline._position(values)).astype(np.intp)
        mass = np.bincount(nearest, weights, GRID + 1)
        line = np.vander(np.linspace(0, 1, GRID + 1), 2)
        weighted = line.T * mass
        fitted = np.linalg.lstsq(weighted @ line, weighted @ spline.table)[0]
        return cls(spline.low, spline.high, spline.table - line @ fitted)

    def _position(self, values: Array) -> Array:
        values = values % self.high if self.periodic else values
        return (values - self.low) * (GRID / (self.high - self.low))

    def at(self, values: Array) -> Array:
        self.fill(out := np.empty((len(values), self.width), order="F"), values)
        return out

    def fill(self, out: Array, values: Array) -> None:
        """Write the functions at these values into the columns of `out`. Beyond the range they
        continue as straight lines."""
        position = self._position(values)
        cell = np.clip(position, 0, GRID - 1).astype(np.intp)
        beyond, level = position - cell, np.empty(len(values))
        # One column at a time, its table and its values stay in the processor's cache.
        for column, function in zip(out.T, np.ascontiguousarray(self.table.T)):
            np.diff(function).take(cell, out=column, mode="clip")
            column *= beyond
            column += function.take(cell, out=level, mode="clip")
