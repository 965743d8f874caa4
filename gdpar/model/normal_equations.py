"""The normal equations of one Newton step, and their ridge penalties chosen by REML.

Unit effects have a diagonal block, so they are eliminated first and cost time in proportion to
their number.
"""

from dataclasses import dataclass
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
            return np.asarray(np.ones(len(values)) @ values)[None]
        return sum_by(self.group, values, self.groups)

    def pull(self, values: Any) -> Array:
        """The transpose times one value a row."""
        values = np.broadcast_to(values, len(self.x))
        return np.concatenate([self.by_reference(values * self.own), values @ self.x])

    def cross(self, weight: Any, other: "Jacobian") -> Array:
        """The transpose times the weights times another Jacobian."""
        n = len(self.x)
        weight = np.broadcast_to(weight, n)
        both = weight * self.own * other.own
        if self.group is not None and other.group is not None:
            corner = np.diag(self.by_reference(both))
        else:
            grouped = self if other.group is None else other
            corner = grouped.by_reference(both).reshape(self.groups, other.groups)
        top = self._spread(weight, other.x)
        side = top.T if other is self else other._spread(weight, self.x).T
        return np.block([[corner, top], [side, _weighted_product(self.x, weight, other.x)]])

    def _spread(self, weight: Array, x: Array) -> Array:
        if self.group is None:
            return np.asarray((weight * self.own) @ x)[None]
        return sum_by(self.group, x * (weight * self.own)[:, None], self.groups)

    def by_unit(self, weight: Any, unit: Array, units: int) -> Array:
        """The weighted sum of the Jacobian's rows within each unit."""
        weight = np.broadcast_to(weight, len(unit))
        cell = unit if self.group is None else unit * self.groups + self.group
        references = np.bincount(cell, weight * self.own, units * self.groups).reshape(units, -1)
        return np.hstack([references, sum_by(unit, self.x * weight[:, None], units)])


def _weighted_product(left: Array, weight: Array, right: Array) -> Array:
    if not weight.strides[0]:
        return np.asarray(weight[0] * (left.T @ right))
    symmetric = left is right and weight.min() >= 0  # BLAS then does half the work
    factor = (np.sqrt(weight) if symmetric else weight)[:, None]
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
            if (a, b) not in information:
                return np.zeros((left.groups + left.x.shape[1], right.groups + right.x.shape[1]))
            if a == b and not np.ndim(information[a, b]) and not np.ndim(left.own):
                if a not in unit_weight_products:
                    unit_weight_products[a] = left.cross(1.0, left)
                return np.asarray(information[a, b] * unit_weight_products[a])
            return left.cross(information[a, b], right)

        upper = np.triu(np.block([[block(a, b) for b in jacobians] for a in jacobians]))
        matrix = upper + np.triu(upper, 1).T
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
        reduced = self.information + np.diag(penalty) - self.unit_cross.T @ share
        factor, failed = linalg.lapack.dpotrf(reduced, lower=True)
        if failed or not np.isfinite(factor).all():
            raise np.linalg.LinAlgError
        half = linalg.lapack.dpotri(factor, lower=True)[0]
        covariance = half + np.tril(half, -1).T
        change = covariance @ (gradient - unit_gradient @ share)
        unit_change = inverse * unit_gradient - share @ change
        variance = inverse + np.einsum("ij,ij->i", share @ covariance, share)
        decrement = float(change @ gradient + unit_change @ unit_gradient)
        return Step(change, unit_change, covariance, variance, decrement)

    def reml(
        self, state: Array, effects: Array, penalty: Array, unit_penalty: float, free: list[slice]
    ) -> tuple[Array, float, Step]:
        """Iterate Schall's update, penalty = edf / sum of squares, for each free block."""
        penalty, before = penalty.copy(), np.full(len(free) + 1, np.inf)
        diagonal = np.diag(self.information)
        for _ in range(60):
            step = self.solve(state, effects, penalty, unit_penalty)
            if not free and not len(effects):
                break
            shrunk = 1 - penalty * np.diag(step.covariance)
            edf = np.array([shrunk[b].sum() for b in free])
            unit_edf = np.sum(1 - unit_penalty * step.unit_variance)
            now = np.append(edf, unit_edf)
            if (np.abs(now - before) < 2e-3 + 1e-5 * now).all():
                break
            before = now
            for block, freedom in zip(free, edf):
                penalty[block] = _schall(freedom, (state + step.change)[block], diagonal[block])
            if len(effects):
                unit_penalty = _schall(unit_edf, effects + step.unit_change, self.unit_information)
        else:
            step = self.solve(state, effects, penalty, unit_penalty)
        return penalty, unit_penalty, step


def _schall(edf: float, coefficients: Array, information: Array) -> float:
    level = float(np.abs(information).max())
    return float(np.clip(edf / (coefficients @ coefficients + 1e-300), 1e-12 * level, 1e4 * level))
