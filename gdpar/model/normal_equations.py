"""The normal equations of one Newton step, and their penalties chosen by REML.

The groupings' effects are eliminated first, which leaves equations for the state alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import linalg

from gdpar.core.arrays import Array, Params
from gdpar.model.families.base import Information
from gdpar.model.jacobian import Jacobian
from gdpar.stats.effects import Effects, of_eigenvalues
from gdpar.stats.elimination import Precision


@dataclass(frozen=True)
class Elimination:
    """The effects' part in a solution."""

    precision: Precision
    share: Array
    """By how much each effect falls when each entry of the state rises."""
    values: Array
    """Before the step."""
    change: Array

    @property
    def effects(self) -> Effects:
        return self.precision.effects

    def covariances(self, of_state: Array | None) -> list[Array]:
        """By grouping and level, of the standardised effects, given the covariance of the first
        entries of the state. With None, the state is taken as known."""
        found = self.precision.covariances
        if of_state is None or not self.effects.random:
            return found
        share = self.effects.standardised(self.share[:, : len(of_state)])
        moved, found = share @ of_state, list(found)
        for k in self.effects.random:
            at, shape = self.effects.slices[k], (*found[k].shape[:2], -1)
            parts = moved[at].reshape(shape), share[at].reshape(shape)
            found[k] = found[k] + np.einsum("jap,jbp->jab", *parts)
        return found


@dataclass(frozen=True)
class Step:
    """A solution of the penalised equations."""

    change: Array
    covariance: Array
    decrement: float
    """Twice the gain that the step promises."""
    gradient: Array
    eliminated: Elimination | None = None

    @cached_property
    def reliability(self) -> dict[int, Array]:
        """For each random grouping, the share of its effects' variance that the data account for,
        summed over its levels. The trace is their effective number."""
        if self.eliminated is None or not self.eliminated.effects.random:
            return {}
        found = self.eliminated.covariances(self.covariance)
        return {
            k: len(found[k]) * np.eye(found[k].shape[1]) - found[k].sum(axis=0)
            for k in self.eliminated.effects.random
        }


@dataclass(frozen=True)
class Equations:
    information: Array
    gradient: Array
    weights: Any = None
    """Each row's information about its mean. It and the next two are there only with effects."""
    effect_gradient: Any = None
    cross: Any = None
    """The information between the effects and the state."""

    @classmethod
    def of(
        cls,
        jacobians: dict[str, Jacobian],
        scores: Params,
        information: Information,
        effects: Effects | None,
        unit_weight_products: dict[str, Array],
    ) -> Equations:
        """`unit_weight_products` keeps, between calls, products that no iteration changes."""

        def weighted(a: str, b: str, key: str, product: Callable[[Any], Array]) -> Array:
            if a != b or np.ndim(information[a, b]) or np.ndim(jacobians[a].own):
                return product(information[a, b])
            if key not in unit_weight_products:
                unit_weight_products[key] = product(1.0)
            return np.asarray(information[a, b] * unit_weight_products[key])

        ends = list(accumulate(j.size for j in jacobians.values()))
        at = {name: slice(end - j.size, end) for (name, j), end in zip(jacobians.items(), ends)}
        matrix = np.zeros((ends[-1], ends[-1]))
        for a, b in information:
            found = weighted(a, b, a, partial(jacobians[a].cross, other=jacobians[b]))
            matrix[at[a], at[b]], matrix[at[b], at[a]] = found, found.T
        gradient = np.concatenate([j.pull(scores[name]) for name, j in jacobians.items()])
        if effects is None:
            return cls(matrix, gradient)
        cross = np.zeros((effects.size, ends[-1]))
        for grouping, own in zip(effects.groupings, effects.slices):
            for b in (b for a, b in information if a == "mu"):
                product = partial(jacobians[b].by_level, grouping=grouping)
                cross[own, at[b]] = weighted("mu", b, f"effects from {own.start}", product)
        return cls(matrix, gradient, information["mu", "mu"], effects.totals(scores["mu"]), cross)

    def solve(
        self, state: Array, penalty: Array, values: Array, precision: Precision | None
    ) -> Step:
        """From a state and the effects' `values`. Raises `LinAlgError` where the information is
        not positive definite."""
        gradient = self.gradient - penalty * state
        reduced = self.information + np.diag(penalty)
        if precision is None:
            covariance = inverse_of(reduced)
            change = covariance @ gradient
            return Step(change, covariance, float(change @ gradient), gradient)
        own = self.effect_gradient - precision.effects.prior_pull(values)
        solved = precision.solve(np.column_stack([own, self.cross]))
        share = solved[:, 1:]
        covariance = inverse_of(reduced - self.cross.T @ share)
        change = covariance @ (gradient - own @ share)
        moved = solved[:, 0] - share @ change
        eliminated = Elimination(precision, share, values, moved)
        return Step(
            change, covariance, float(change @ gradient + moved @ own), gradient, eliminated
        )

    def reml(
        self,
        state: Array,
        penalty: Array,
        values: Array,
        effects: Effects | None,
        free: FreeRidges,
        sweeps: int,
    ) -> tuple[Array, Step]:
        """Iterate Schall's update, penalty = edf / sum of squares, for each free block and each
        random grouping."""
        penalty, before = penalty.copy(), np.array(np.inf)
        sweeps *= bool(len(free.columns) or (effects and effects.random))
        precision = Precision.of(effects, self.weights) if effects else None
        for _ in range(sweeps):
            step = self.solve(state, penalty, values, precision)
            edf = free.total(1 - penalty * step.covariance.diagonal())
            now = np.concatenate([edf, *map(np.diagonal, step.reliability.values())])
            if (np.abs(now - before) < 2e-3 + 1e-5 * now).all():
                return penalty, step
            before = now
            level = free.largest(np.abs(self.information.diagonal()))
            chosen = _schall(free.gamma * edf, free.total((state + step.change) ** 2), level)
            penalty[free.columns] = np.maximum(chosen, free.least)[free.block]
            if step.eliminated and step.reliability:
                precision = Precision(_updated(step.eliminated, step.reliability), self.weights)
        return penalty, self.solve(state, penalty, values, precision)


def inverse_of(information: Array) -> Array:
    factor, failed = linalg.lapack.dpotrf(information, lower=True)
    if failed or not np.isfinite(factor.diagonal()).all():
        raise np.linalg.LinAlgError
    half = linalg.lapack.dtrtri(factor, lower=True)[0]
    return np.asarray(half.T @ half)


def _updated(found: Elimination, reliability: dict[int, Array]) -> Effects:
    """Schall's update for a covariance: the effects' sum of squares over their effective number."""
    effects, roots = found.effects, {}
    standardised = effects.standardised(found.values + found.change)
    for k, known in reliability.items():
        root, pattern = effects.roots[k], effects.groupings[k].pattern
        v = standardised[effects.slices[k]].reshape(-1, len(root))
        stretch = root @ of_eigenvalues(known * pattern, lambda own: np.maximum(own, 1e-12) ** -0.5)
        most = found.precision.information[k].max() / np.sum(root**2) + 1e-300
        limited = partial(np.clip, a_min=1e-4 / most, a_max=1e12 / most)
        covariance = of_eigenvalues(stretch @ (v.T @ v * pattern) @ stretch.T, limited)
        # Rounding must not leave a correlation beyond one.
        roots[k] = np.linalg.cholesky(covariance * pattern * (1 + 1e-10 * np.eye(len(root))))
    return effects.with_roots(roots)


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
    def of(cls, blocks: list[slice], least: list[float], gamma: float) -> FreeRidges:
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
