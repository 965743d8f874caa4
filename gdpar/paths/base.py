"""What a path provides. Each turns a problem into estimates; the rest of gdpar is shared."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.core.records import Convergence
from gdpar.model.predictor import Modulation
from gdpar.model.problem import Problem, Rows
from gdpar.model.solver import Solution
from gdpar.stats.effects import Effects


@dataclass(frozen=True)
class Start:
    """The penalised likelihood fit, which every path receives to start from."""

    solution: Solution
    modulations: dict[str, Modulation]
    convergence: Convergence


@dataclass(frozen=True)
class LevelEffects:
    """One grouping's effects on the mean parameter, level by level."""

    effect: Array
    se: Array
    """Given the data and the law of the effects. Empty if they are fixed."""
    root: Any
    """A square root of their covariance in the population."""


class Estimates(Protocol):
    """A fitted model. It is a dataclass of arrays and records, so that it can be saved."""

    @property
    def convergence(self) -> Convergence: ...

    @property
    def effects(self) -> list[LevelEffects]:
        """For each of the problem's groupings."""

    @property
    def held_out(self) -> Params | None:
        """A flexible model's out-of-fold theta for the fitted rows; None for the others."""

    def beyond_terms(self, problem: Problem) -> Params:
        """What `held_out` has that the formula's terms lack. Empty if they are the whole model."""

    def carried(self, covariance: Array) -> Array:
        """The map that carries errors of the penalised fit, of this covariance, to its own."""

    def with_covariance(self, covariance: Array) -> Self:
        """With another covariance of the terms' state."""

    def mean_along(self, problem: Problem, rows: Rows, direction: Array) -> Array:
        """How each row's "mu" moves as the terms' state moves in some direction."""

    def theta(self, problem: Problem, rows: Rows) -> Params:
        """Every parameter of the family, without offsets or random effects."""

    def theta_covariance(self, problem: Problem, rows: Rows) -> Array:
        """For each row, the covariance of its parameters, in the family's order."""

    def references(self, problem: Problem, parameter: str) -> tuple[Array, Array]:
        """Each group's reference, and its standard error given the fitted covariates."""

    def coefficients(self, problem: Problem, parameter: str) -> tuple[Array, Array]:
        """The coefficient of each scaled design column, and their covariance.

        With one reference, those of b and W are the products b * theta_ref and W(theta_ref).
        """

    def components(self, problem: Problem, rows: Rows, parameter: str) -> dict[str, Array]:
        """Each row's Delta, split among those of "a", "b" and "W" that the formula has."""


def fitted_effects(problem: Problem, estimates: Estimates) -> tuple[Effects, Array]:
    """A problem's effects with their estimated roots, and their values."""
    roots = [np.asarray(own.root) for own in estimates.effects]
    values = np.concatenate([own.effect for own in estimates.effects])
    return Effects(problem.rows.groupings, roots, problem.mass), values


def given_effects(problem: Problem, estimates: Estimates) -> Params:
    """The fitted rows' distribution, with their own random effects."""
    params = problem.rows.params(estimates.theta(problem, problem.rows))
    parts = zip(problem.rows.groupings, estimates.effects)
    random = (own.on_rows(found.effect) for own, found in parts if not own.fixed)
    return params | {"mu": sum(random, params["mu"])}


def random_variance(rows: Rows, roots: list[Any]) -> Any:
    """Of what the random effects add to each row, over the population of levels."""
    parts = ((own.z, np.asarray(root)) for own, root in zip(rows.groupings, roots) if not own.fixed)
    return sum(
        root.item() ** 2 if z is None else np.sum((z @ root) ** 2, axis=1) for z, root in parts
    )


class Path(Protocol):
    """A module in this package."""

    def fit(self, problem: Problem, start: Start, options: Any, seed: int) -> Estimates: ...
