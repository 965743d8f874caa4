"""Estimates that are coefficients of the design, with their covariance."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.core.records import Convergence
from gdpar.model.predictor import Modulation, Predictor
from gdpar.model.problem import Problem, Rows
from gdpar.paths.base import LevelEffects


@dataclass(frozen=True)
class LinearEstimates:
    state: Array
    """For each of the family's parameters in turn, its references and then its coefficients."""
    covariance: Array
    modulations: dict[str, Modulation]
    effects: list[LevelEffects]
    convergence: Convergence
    held_out: None = None

    def beyond_terms(self, problem: Problem) -> Params:
        return {}

    def carried(self, covariance: Array) -> Array:
        return np.eye(len(covariance))

    def with_covariance(self, covariance: Array) -> Self:
        return replace(self, covariance=covariance)

    def mean_along(self, problem: Problem, rows: Rows, direction: Array) -> Array:
        predictor, state, select = self._predictors(problem, rows)[0]
        (own, x), change = predictor.slopes(state), select @ direction
        group = 0 if predictor.group is None else predictor.group
        return np.asarray(own * change[group] + x @ change[predictor.groups :])

    def _predictors(self, problem: Problem, rows: Rows) -> list[tuple[Predictor, Array, Array]]:
        """Each predictor with its state, and the map from the whole state to that one.

        Where the rows include an unseen group, its reference is the population's mean.
        """
        parts, start = [], 0
        for predictor in problem.predictors(rows, self.modulations).values():
            select = np.eye(predictor.size, len(self.state), start)
            start += predictor.size
            if predictor.group is not None and (predictor.group == predictor.groups).any():
                assert problem.rows.group is not None
                pooled = (
                    np.bincount(problem.rows.group, problem.table.mass)
                    / problem.table.total
                    @ select[: predictor.groups]
                )
                select = np.insert(select, predictor.groups, pooled, axis=0)
                predictor = replace(predictor, groups=predictor.groups + 1)
            parts.append((predictor, select @ self.state, select))
        return parts

    def theta(self, problem: Problem, rows: Rows) -> Params:
        parts = zip(problem.family.parameters, self._predictors(problem, rows))
        theta = {name: predictor.theta(state) for name, (predictor, state, _) in parts}
        return theta | {"mu": sum(self._absorbed(rows), theta["mu"])}

    def _absorbed(self, rows: Rows) -> list[Array]:
        parts = zip(rows.groupings, self.effects)
        return [grouping.on_rows(own.effect) for grouping, own in parts if grouping.fixed]

    def theta_covariance(self, problem: Problem, rows: Rows) -> Array:
        parts = self._predictors(problem, rows)
        slopes = [predictor.slopes(state) for predictor, state, _ in parts]
        groups = [np.zeros(rows.n, int) if p.group is None else p.group for p, _, _ in parts]
        result = np.empty((rows.n, len(parts), len(parts)))
        for a, b in zip(*np.triu_indices(len(parts))):
            block = parts[a][2] @ self.covariance @ parts[b][2].T
            (own_a, x_a), (own_b, x_b) = slopes[a], slopes[b]
            i, j = parts[a][0].groups, parts[b][0].groups
            result[:, a, b] = result[:, b, a] = (
                own_a * own_b * block[groups[a], groups[b]]
                + own_a * np.einsum("ij,ij->i", block[:i, j:][groups[a]], x_b)
                + own_b * np.einsum("ij,ij->i", block[i:, :j].T[groups[b]], x_a)
                + np.einsum("ij,ij->i", x_a @ block[i:, j:], x_b)
            )
        return result

    def _span(self, problem: Problem, parameter: str) -> tuple[slice, slice]:
        model = problem.likelihood(self.modulations)
        at, groups = model.slices[parameter], model.predictors[parameter].groups
        return slice(at.start, at.start + groups), slice(at.start + groups, at.stop)

    def references(self, problem: Problem, parameter: str) -> tuple[Array, Array]:
        at = self._span(problem, parameter)[0]
        return self.state[at], np.sqrt(np.maximum(np.diag(self.covariance)[at], 0))

    def coefficients(self, problem: Problem, parameter: str) -> tuple[Array, Array]:
        at = self._span(problem, parameter)[1]
        return self.state[at], self.covariance[at, at]

    def own_references(self, problem: Problem, rows: Rows, parameter: str) -> Array:
        """The reference of each row's group."""
        place = problem.family.parameters.index(parameter)
        predictor, state, _ = self._predictors(problem, rows)[place]
        return np.broadcast_to(state[0 if predictor.group is None else predictor.group], rows.n)

    def component_columns(self, problem: Problem, rows: Rows, parameter: str) -> dict[str, Array]:
        """For each of a, b and W in the formula, what its part of Delta is linear in."""
        place = problem.family.parameters.index(parameter)
        predictor, state, _ = self._predictors(problem, rows)[place]
        x, kind = predictor.slopes(state)[1], np.minimum(problem.designs[parameter].kind, 2)
        return {name: x * (kind == k) for k, name in enumerate("abW") if k in kind}

    def components(self, problem: Problem, rows: Rows, parameter: str) -> dict[str, Array]:
        coef = self.coefficients(problem, parameter)[0]
        found = {k: x @ coef for k, x in self.component_columns(problem, rows, parameter).items()}
        if parameter == "mu" and (absorbed := self._absorbed(rows)):
            found["a"] = sum(absorbed, found.get("a", np.zeros(rows.n)))
        return found
