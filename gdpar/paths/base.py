"""What a path provides. Each turns a problem into estimates; the rest of gdpar is shared."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

from gdpar.core.arrays import Array, Params
from gdpar.core.records import Convergence
from gdpar.model.predictor import Modulation
from gdpar.model.problem import Problem, Rows
from gdpar.model.solver import Solution


@dataclass(frozen=True)
class Start:
    """The penalised likelihood fit, which every path receives to start from."""

    solution: Solution
    modulations: dict[str, Modulation]
    convergence: Convergence


@dataclass(frozen=True)
class UnitEffects:
    """Each unit's own deviation in the mean parameter, in the order of the unit codes."""

    effect: Array
    se: Array
    sd: float
    """The standard deviation of the deviations in the population."""


class Estimates(Protocol):
    """A fitted model. It is a dataclass of arrays and records, so that it can be saved."""

    @property
    def convergence(self) -> Convergence: ...

    @property
    def units(self) -> UnitEffects | None: ...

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
        """Every parameter of the family, without offsets or unit effects."""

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


class Path(Protocol):
    """A module in this package."""

    def fit(self, problem: Problem, start: Start, options: Any, seed: int) -> Estimates: ...
