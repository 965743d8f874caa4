"""A design whose rows repeat, as those of factors do, held once for each distinct row."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gdpar.core.arrays import Array, sum_by


@dataclass(frozen=True)
class Repeated:
    """It stands for `distinct[index]` in the products that a Newton step takes."""

    distinct: Array
    index: Array
    __array_ufunc__ = None  # so that an array leaves `@` to this class

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), self.distinct.shape[1]

    def __len__(self) -> int:
        return len(self.index)

    def dot(self, coef: Array) -> Array:
        return np.asarray((self.distinct @ coef)[self.index])

    def __rmatmul__(self, values: Array) -> Array:
        return np.asarray(self.totals(values) @ self.distinct)

    def totals(self, values: Array, weights: Array | None = None) -> Array:
        """Over the repeats of each distinct row."""
        return sum_by(self.index, values, len(self.distinct), weights)

    def sum_by(self, codes: Array, size: int, weights: Array) -> Array:
        """The weighted rows, summed within each code."""
        counts = sparse.coo_array((weights, (codes, self.index)), (size, len(self.distinct)))
        return np.asarray(counts.tocsr() @ self.distinct)
