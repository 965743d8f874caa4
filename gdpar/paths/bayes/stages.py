"""One pool's effects as a function of standard normal coordinates, given its sds and correlations.

Each level's small matrices are lists of arrays, so that the same arithmetic runs on NumPy and
PyTensor values, and along any leading axes of draws.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gdpar.core.arrays import Array

Matrix = list[list[Any]]
"""Lower triangular, by row."""


@dataclass(frozen=True)
class Stage:
    """What the likelihood says about one pool, given all the unknowns before it. The pool's
    unknowns stand column by column."""

    size: int
    """Its levels."""
    width: int
    pairs: tuple[tuple[int, int], ...]
    """The columns that correlate, the later one first."""
    information: Array
    """By column, column and level."""
    score: Array
    cross: Array
    turn: Array | None = None
    """The axes along which its levels are taken, if they inform on each other."""

    def root(self, sds: list[Any], partials: list[Any]) -> Matrix:
        """Of the covariance, from the sds and each pair's partial correlation given the columns
        before both (Lewandowski, Kurowicka and Joe, 2009)."""
        given, rows = dict(zip(self.pairs, partials)), []
        for a, left in enumerate(sds):
            row = []
            for b in range(a):
                row.append(left * given[a, b] if (a, b) in given else 0.0)
                left = left * (1 - given.get((a, b), 0.0) ** 2) ** 0.5
            rows.append([*row, left])
        return rows

    def draw(self, root: Matrix, before: Any, z: Any, xp: Any) -> tuple[Matrix, list[Any], Any]:
        """The standardised effects and the effects themselves by column, and the log Jacobian.
        They have the conditional posterior that the quadratic approximation gives."""
        columns = range(self.width)
        pull = self.score - before @ self.cross
        pull, z = (
            [v[..., c * self.size : (c + 1) * self.size] for c in columns] for v in (pull, z)
        )
        factor: Matrix = []
        for a in columns:
            factor.append([])
            for b in range(a + 1):
                entry = float(a == b) + sum(
                    root[i][a] * root[j][b] * self.information[i, j]
                    for i in columns[a:]
                    for j in columns[b:]
                )
                entry = entry - sum(factor[a][k] * factor[b][k] for k in range(b))
                factor[a].append(xp.sqrt(entry) if a == b else entry / factor[b][b])
        half: list[Any] = []
        for a in columns:
            own = sum(root[i][a] * pull[i] for i in columns[a:])
            half.append((own - sum(factor[a][k] * half[k] for k in range(a))) / factor[a][a])
        v: list[Any] = [None] * self.width
        for a in reversed(columns):
            later = sum(factor[k][a] * v[k] for k in columns[a + 1 :])
            v[a] = (half[a] + z[a] - later) / factor[a][a]
        effects = [sum(root[a][b] * v[b] for b in range(a + 1)) for a in columns]
        return v, effects, -sum(xp.log(factor[a][a]).sum(axis=-1) for a in columns)


def partial_correlations(covariance: Array, pairs: tuple[tuple[int, int], ...]) -> list[float]:
    root = np.linalg.cholesky(covariance)
    return [root[a, b] / np.linalg.norm(root[a, b:]) for a, b in pairs]


def as_array(root: Matrix) -> Array:
    """Along any leading axes."""
    shape, width = np.shape(root[0][0])[:-1], len(root)
    found = np.zeros((*shape, width, width))
    for a, row in enumerate(root):
        for b, entry in enumerate(row):
            found[..., a, b : b + 1] = entry
    return found
