"""One parameter's derivatives by the state, and the products of them that the equations need."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gdpar.core.arrays import Array, sum_by
from gdpar.core.groupings import Grouping
from gdpar.model.repeated import Repeated
from gdpar.stats.effects import Effects

CHUNK = 2048


@dataclass(frozen=True)
class Jacobian:
    """Derivatives of one parameter by its references (one non-zero a row) and coefficients."""

    own: Any
    x: Any
    """An array or, without groups, `Repeated`."""
    group: Array | None
    groups: int

    def by_reference(self, values: Array) -> Array:
        if self.group is None:
            return np.add.reduce(values, keepdims=True)
        return sum_by(self.group, values, self.groups)

    def pull(self, values: Any) -> Array:
        """The transpose times one value a row."""
        values = _by_row(values, len(self.x))
        own = self.by_reference(self._own(values))
        return np.concatenate([own, values @ self.x]) if self.x.shape[1] else own

    def _own(self, values: Any) -> Any:
        return values if isinstance(self.own, float) and self.own == 1 else values * self.own

    @cached_property
    def size(self) -> int:
        return self.groups + self.x.shape[1]

    def cross(self, weight: Any, other: Jacobian) -> Array:
        """The transpose times the weights times another Jacobian."""
        if other.size == 1:
            return self.pull(other._own(weight))[:, None]
        if self.size == 1:
            return other.pull(self._own(weight))[None]
        weight, product = _by_row(weight, len(self.x)), np.empty((self.size, other.size))
        both, down, across = other._own(self._own(weight)), self.groups, other.groups
        if self.group is not None and other.group is not None:
            product[:down, :across] = np.diag(self.by_reference(both))
        else:
            grouped = self if other.group is None else other
            product[:down, :across] = grouped.by_reference(both).reshape(down, across)
        top = product[:down, across:] = self._spread(weight, other.x)
        product[down:, :across] = top.T if other is self else other._spread(weight, self.x).T
        product[down:, across:] = _weighted_product(self.x, weight, other.x)
        return product

    def _spread(self, weight: Array, x: Array) -> Array:
        if self.group is None:
            return np.asarray(self._own(weight) @ x)[None]
        return sum_by(self.group, x * (weight * self.own)[:, None], self.groups)

    def matrix(self, rows: Any = slice(None)) -> Array:
        x, own = self.x[rows], np.broadcast_to(self.own, len(self.x))[rows, None]
        if self.group is not None:
            own = own * (self.group[rows, None] == np.arange(self.groups))
        found = np.empty((len(x), self.size), order="F")
        found[:, : self.groups], found[:, self.groups :] = own, x
        return found

    def leverage(self, covariance: Array, effects: Effects, share: Array) -> Array:
        """The variance that the state adds to each row, once the effects have followed it."""
        step, found = max(1_000_000 // self.size, 1), []
        for rows in (slice(start, start + step) for start in range(0, len(self.x), step)):
            own = effects if len(self.x) <= step else effects.take(rows)
            x = self.matrix(rows) - own.on_rows(share)
            found.append(np.einsum("ij,ij->i", x @ covariance, x))
        return np.concatenate(found)

    def by_level(self, weight: Any, grouping: Grouping) -> Array:
        """For each of a grouping's effects, the weighted sum of the Jacobian's rows."""
        weight, found = _by_row(weight, len(self.x)), []
        cell = grouping.codes if self.group is None else grouping.codes * self.groups + self.group
        for scaled in [weight] if grouping.z is None else (weight * z for z in grouping.z.T):
            references = sum_by(cell, self._own(scaled), grouping.size * self.groups)
            if isinstance(self.x, Repeated):
                terms = self.x.sum_by(grouping.codes, grouping.size, scaled)
            else:
                terms = sum_by(grouping.codes, self.x, grouping.size, scaled)
            found.append(np.hstack([references.reshape(grouping.size, -1), terms]))
        return np.stack(found, axis=1).reshape(-1, self.size)


def _by_row(values: Any, rows: int) -> Array:
    return values if getattr(values, "ndim", 0) else np.broadcast_to(values, rows)


def _weighted_product(left: Any, weight: Array, right: Any) -> Array:
    if isinstance(right, Repeated) and not isinstance(left, Repeated):
        return _weighted_product(right, weight, left).T
    if isinstance(left, Repeated):
        if isinstance(right, Repeated):  # one sample's designs repeat alike
            return _weighted_product(left.distinct, left.totals(weight), right.distinct)
        return np.asarray(left.distinct.T @ left.totals(right, weight))
    if not weight.strides[0]:
        return np.asarray(weight[0] * (left.T @ right))
    symmetric = left is right and weight.min() >= 0  # BLAS then does half the work
    factor = (np.sqrt(weight) if symmetric else weight)[:, None]
    if not symmetric and right.shape[1] < left.shape[1]:
        return _weighted_product(right, weight, left).T  # the narrower is cheaper to scale
    total = np.zeros((left.shape[1], right.shape[1]))
    for start in range(0, len(weight) if total.size else 0, CHUNK):
        rows = slice(start, start + CHUNK)
        scaled = left[rows] * factor[rows]
        total += scaled.T @ (scaled if symmetric else right[rows])
    return total
