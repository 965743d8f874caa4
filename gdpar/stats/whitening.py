"""Generalised least squares for rows that share effects, by a map that keeps their places."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gdpar.core.arrays import Array, dense_of
from gdpar.core.groupings import Grouping, lies_within
from gdpar.stats.effects import Effects, by_level, of_eigenvalues, stacked
from gdpar.stats.elimination import CELLS, Precision, level_products


@dataclass(frozen=True)
class _Shrinkage:
    """The inverse square root of I + C C', where C has the columns of `grouping`."""

    grouping: Grouping
    blocks: Array

    @classmethod
    def of(cls, grouping: Grouping, columns: Array) -> _Shrinkage:
        def share(values: Array) -> Array:
            root = np.sqrt(1 + np.maximum(values, 0))
            return np.asarray(1 / (root * (root + 1)))

        own = Grouping(grouping.name, grouping.codes, grouping.size, columns)
        return cls(own, of_eigenvalues(level_products(own, columns, 1.0), share))

    def __call__(self, values: Array) -> Array:
        own = self.grouping
        return np.asarray(values - own.on_rows(by_level(self.blocks, own.totals(values))))


@dataclass(frozen=True)
class Whitening:
    """Each row is scaled to unit variance. Fixed effects are projected out, and each random
    grouping in turn loses the share of its levels' fits that leaves rows uncorrelated. That is
    exact for nested groupings, and close for crossed ones."""

    root: Array
    unit: Array | None = None
    """The clusters, if any."""
    effects: Effects | None = None

    @cached_property
    def _weighted(self) -> Effects | None:
        """Centred by the rows' information, so that the projection leaves the constant as it is."""
        if self.effects is None:
            return None
        return Effects(self.effects.groupings, self.effects.roots, self.root**2)

    @cached_property
    def _fixed(self) -> Precision | None:
        fixed = self._weighted and self._weighted.only(fixed=True)
        return Precision.of(fixed, self.root**2) if fixed else None

    @cached_property
    def _random(self) -> list[_Shrinkage]:
        effects, found = self.effects, list[_Shrinkage]()
        for k in effects.random if effects else ():
            assert effects is not None
            own = effects.groupings[k]
            columns = own.columns @ effects.roots[k] * self.root[:, None]
            for earlier in (e for e in found if lies_within(e.grouping.codes, own.codes)):
                columns = earlier(columns)
            found.append(_Shrinkage.of(own, columns))
        return found

    @property
    def spent(self) -> int:
        """The degrees of freedom that the projection takes."""
        return self._weighted.fixed_df if self._weighted else 0

    def _projected(self, scaled: Array) -> Array:
        if self._fixed is None:
            return scaled
        effects = self._fixed.effects
        fitted = effects.on_rows(self._fixed.solve(effects.totals((scaled.T * self.root).T)))
        left = scaled - (fitted.T * self.root).T
        # What the fixed effects span leaves only rounding, which must not pass for a contrast.
        return np.asarray(left * (np.sum(left**2, axis=0) > 1e-12 * np.sum(scaled**2, axis=0)))

    def __call__(self, values: Array) -> Array:
        found = self._projected(np.asarray(values.T * self.root).T)
        for shrinkage in self._random:
            found = shrinkage(found)
        return found

    def scores(self, whitened: Array) -> Array:
        """The transposed map: from whitened residuals to each row's score for its own mean."""
        for shrinkage in reversed(self._random):
            whitened = shrinkage(whitened)
        return np.asarray(self._projected(whitened).T * self.root).T

    @cached_property
    def _precision(self) -> Precision:
        assert self._weighted is not None
        if self._fixed and not self._weighted.random:
            return self._fixed
        return Precision.of(self._weighted, self.root**2)

    def by_effects(self, direction: Array, cell: Array) -> Array:
        """A root of the information about each cell's coefficient that the effects take."""
        precision, rows = self._precision, np.arange(len(cell) + 1)
        weighted = sparse.csr_array((direction * self.root**2, cell, rows))
        shared = sparse.csc_array(
            stacked([g.matrix.T @ weighted for g in precision.effects.groupings])
        )
        step = max(CELLS // shared.shape[0], 1)
        parts = [
            shared.T @ precision.solve(shared[:, first : first + step])
            for first in range(0, shared.shape[1], step)
        ]
        taken = np.hstack(list(map(dense_of, parts)))
        values, vectors = np.linalg.eigh(taken)
        return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))[:, values > 1e-9 * values[-1]]
