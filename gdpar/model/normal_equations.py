"""The normal equations of one Newton step, and their ridge penalties chosen by REML.

Unit effects have a diagonal block, so they are eliminated first and cost time in proportion to
their number.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import linalg

from gdpar.core.arrays import Array, Params, sum_by
from gdpar.model.families.base import Information

CHUNK = 2048


@dataclass(frozen=True)
class Jacobian:
    """Derivatives of one parameter by its references (one non-zero a row) and coefficients."""

    own: Any
    x: Array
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

    def cross(self, weight: Any, other: "Jacobian") -> Array:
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

    def by_unit(self, weight: Any, unit: Array, units: int) -> Array:
        """The weighted sum of the Jacobian's rows within each unit."""
        weight = _by_row(weight, len(unit))
        cell = unit if self.group is None else unit * self.groups + self.group
        references = np.bincount(cell, weight * self.own, units * self.groups).reshape(units, -1)
        return np.hstack([references, sum_by(unit, self.x * weight[:, None], units)])


def _by_row(values: Any, rows: int) -> Array:
    return values if getattr(values, "ndim", 0) else np.broadcast_to(values, rows)


def _weighted_product(left: Array, weight: Array, right: Array) -> Array:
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


@dataclass(frozen=True)
class Step:
    """A solution of the penalised equations."""

    change: Array
    unit_change: Array
    covariance: Array
    unit_variance: Array
    """Each unit effect's posterior variance."""
    decrement: float
    """Twice the gain that the step promises."""
    gradient: Array


@dataclass(frozen=True)
class Equations:
    information: Array
    gradient: Array
    unit_information: Array
    unit_gradient: Array
    unit_cross: Array

    @classmethod
    def of(
        cls,
        jacobians: dict[str, Jacobian],
        scores: Params,
        information: Information,
        unit: Array | None,
        unit_weight_products: dict[str, Array],
    ) -> "Equations":
        """`unit_weight_products` keeps, between calls, products that no iteration changes."""

        def block(a: str, b: str) -> Array:
            left, right = jacobians[a], jacobians[b]
            if a == b and not np.ndim(information[a, b]) and not np.ndim(left.own):
                if a not in unit_weight_products:
                    unit_weight_products[a] = left.cross(1.0, left)
                return np.asarray(information[a, b] * unit_weight_products[a])
            return left.cross(information[a, b], right)

        ends = list(accumulate(j.size for j in jacobians.values()))
        at = {name: slice(end - j.size, end) for (name, j), end in zip(jacobians.items(), ends)}
        matrix = np.zeros((ends[-1], ends[-1]))
        for a, b in information:
            matrix[at[a], at[b]] = found = block(a, b)
            matrix[at[b], at[a]] = found.T
        gradient = np.concatenate([j.pull(scores[name]) for name, j in jacobians.items()])
        if unit is None:
            return cls(matrix, gradient, np.empty(0), np.empty(0), np.empty((0, len(gradient))))
        units = int(unit.max()) + 1
        cross = [
            j.by_unit(information.get(("mu", b), 0.0), unit, units) for b, j in jacobians.items()
        ]
        own = np.bincount(unit, np.broadcast_to(information["mu", "mu"], len(unit)), units)
        return cls(matrix, gradient, own, np.bincount(unit, scores["mu"], units), np.hstack(cross))

    def solve(self, state: Array, effects: Array, penalty: Array, unit_penalty: float) -> Step:
        """Raises `LinAlgError` where the information is not positive definite."""
        gradient = self.gradient - penalty * state
        unit_gradient = self.unit_gradient - unit_penalty * effects
        inverse = 1 / (self.unit_information + unit_penalty)
        if (inverse <= 0).any():
            raise np.linalg.LinAlgError
        share = self.unit_cross * inverse[:, None]
        reduced = self.information + np.diag(penalty)
        if len(effects):
            reduced -= self.unit_cross.T @ share
        factor, failed = linalg.lapack.dpotrf(reduced, lower=True)
        if failed or not np.isfinite(factor.diagonal()).all():
            raise np.linalg.LinAlgError
        half = linalg.lapack.dtrtri(factor, lower=True)[0]
        covariance = half.T @ half
        change = covariance @ (gradient - unit_gradient @ share)
        unit_change = inverse * unit_gradient - share @ change
        variance = inverse + np.einsum("ij,ij->i", share @ covariance, share)
        decrement = float(change @ gradient + unit_change @ unit_gradient)
        return Step(change, unit_change, covariance, variance, decrement, gradient)

    def reml(
        self,
        state: Array,
        effects: Array,
        penalty: Array,
        unit_penalty: float,
        free: "FreeRidges",
        sweeps: int,
    ) -> tuple[Array, float, Step]:
        """Iterate Schall's update, penalty = edf / sum of squares, for each free block."""
        penalty, before = penalty.copy(), np.array(np.inf)
        if not len(free.columns) and not len(effects):
            sweeps = 0
        for _ in range(sweeps):
            step = self.solve(state, effects, penalty, unit_penalty)
            edf = free.total(1 - penalty * step.covariance.diagonal())
            unit_edf = np.sum(1 - unit_penalty * step.unit_variance)
            now = np.append(edf, unit_edf)
            if (np.abs(now - before) < 2e-3 + 1e-5 * now).all():
                return penalty, unit_penalty, step
            before = now
            level = free.largest(np.abs(self.information.diagonal()))
            chosen = _schall(free.gamma * edf, free.total((state + step.change) ** 2), level)
            penalty[free.columns] = np.maximum(chosen, free.least)[free.block]
            if len(effects):
                squares = np.sum((effects + step.unit_change) ** 2)
                unit_penalty = float(_schall(unit_edf, squares, self.unit_information.max()))
        return penalty, unit_penalty, self.solve(state, effects, penalty, unit_penalty)


@dataclass(frozen=True)
class FreeRidges:
    """The blocks of the state whose penalties REML chooses."""

    columns: Array
    block: Array
    """The block of each of those columns."""
    least: Array
    """Each block's smallest penalty."""
    gamma: float

    @classmethod
    def of(cls, blocks: list[slice], least: list[float], gamma: float) -> "FreeRidges":
        columns = np.array([j for block in blocks for j in range(block.start, block.stop)], int)
        widths = np.array([block.stop - block.start for block in blocks], int)
        return cls(columns, np.repeat(np.arange(len(blocks)), widths), np.array(least), gamma)

    def total(self, values: Array) -> Array:
        return np.bincount(self.block, values[self.columns], len(self.least))

    def largest(self, values: Array) -> Array:
        largest = np.zeros(len(self.least))
        np.maximum.at(largest, self.block, values[self.columns])
        return largest


def _schall(edf: Any, squares: Any, information: Any) -> Any:
    return np.clip(edf / (squares + 1e-300), 1e-12 * information, 1e4 * information)
