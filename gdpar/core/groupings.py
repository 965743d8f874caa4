"""Rows divided into levels, each of which has effects of its own on the mean."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gdpar.core.arrays import Array, renumber, sum_by


@dataclass(frozen=True, eq=False)
class Grouping:
    """Its effects stand in one vector, level by level."""

    name: str
    codes: Array
    size: int
    """The number of levels. Some may have no rows."""
    z: Array | None = None
    """By row, what each of its level's effects multiplies. None for an intercept alone."""
    linked: Array | None = None
    """Which pairs of a level's effects may correlate. None for all."""
    fixed: bool = False
    """Whether the effects are free, rather than drawn from a normal law."""

    @property
    def width(self) -> int:
        return 1 if self.z is None else self.z.shape[1]

    @property
    def columns(self) -> Array:
        return np.broadcast_to(1.0, (len(self.codes), 1)) if self.z is None else self.z

    @property
    def pattern(self) -> Array:
        return np.ones((self.width,) * 2, bool) if self.linked is None else self.linked

    def take(self, rows: Any) -> Grouping:
        return replace(self, codes=self.codes[rows], z=None if self.z is None else self.z[rows])

    def compact(self) -> Grouping:
        """Without the levels that have no rows."""
        present, codes = renumber(self.codes)
        return replace(self, codes=codes, size=len(present))

    @cached_property
    def matrix(self) -> Any:
        """Sparse, rows by effects."""
        from scipy.sparse import csr_array

        rows, width = len(self.codes), self.width
        places = (self.codes[:, None] * width + np.arange(width)).ravel()
        return csr_array(
            (self.columns.ravel(), places, width * np.arange(rows + 1)), (rows, self.size * width)
        )

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=self.size)

    def on_rows(self, effects: Any) -> Any:
        """What some effects, or each column of them, add to each row."""
        if self.z is None and isinstance(effects, np.ndarray):
            return effects.take(self.codes, axis=0)
        return self.matrix @ effects

    def totals(self, values: Any) -> Any:
        """The transpose of `on_rows`."""
        if self.z is None and isinstance(values, np.ndarray):
            return sum_by(self.codes, values, self.size)
        return self.matrix.T @ values


def lies_within(inner: Array, outer: Array) -> bool:
    """Whether rows that share one code always share the other."""
    if inner is outer or (np.array_equal(inner[:99], outer[:99]) and np.array_equal(inner, outer)):
        return True
    some = slice(None, None, 1 + len(inner) // 5000)  # most pairs show at once that they cross
    for fine, coarse in ((inner[some], outer[some]), (inner, outer)):
        own = np.empty(fine.max(initial=0) + 1, coarse.dtype)
        own[fine] = coarse
        if not np.array_equal(own[fine], coarse):
            return False
    return True


def same_levels(first: Array, second: Array) -> bool:
    return lies_within(first, second) and lies_within(second, first)


def with_unit(groupings: list[Grouping], name: str, unit: Array) -> list[Grouping]:
    """With a random intercept for the units, unless the groupings provide for them."""
    covered = any(
        lies_within(own.codes, unit) if own.fixed else same_levels(own.codes, unit)
        for own in groupings
    )
    return groupings if covered else [*groupings, Grouping(name, unit, int(unit.max()) + 1)]
