"""What the solver maximises: a density, its predictors, effects and penalties."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gdpar.core.arrays import Array, Params, take
from gdpar.model.families.base import Density
from gdpar.model.jacobian import Jacobian
from gdpar.model.predictor import Predictor
from gdpar.stats.effects import Effects

REFERENCE = slice(-1, 0)
"""As a ridge's columns: the parameter's single reference, which stands just before them."""


@dataclass(frozen=True)
class Ridge:
    """A penalty on some columns of one parameter's design."""

    parameter: str
    columns: slice
    value: Any = None
    """None lets REML choose it."""
    relative: bool = False
    """Whether `value` applies to the deviance, as in pyGAM, and so scales with the dispersion."""
    least: float = 0.0
    """The smallest penalty that REML may choose."""


@dataclass(frozen=True)
class Likelihood:
    """A family, its outcomes, and a predictor for every one of its parameters."""

    family: Density
    y: Array
    predictors: dict[str, Predictor]
    fixed: Params = field(default_factory=dict)
    weights: Array | None = None
    """Multipliers of each row's log likelihood."""
    effects: Effects | None = None
    ridges: list[Ridge] = field(default_factory=list)

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each parameter's references and coefficients stand in the state."""
        ends = np.cumsum([predictor.size for predictor in self.predictors.values()])
        return {k: slice(end - p.size, end) for (k, p), end in zip(self.predictors.items(), ends)}

    def columns(self, ridge: Ridge) -> slice:
        first = self.slices[ridge.parameter].start + self.predictors[ridge.parameter].groups
        return slice(first + ridge.columns.start, first + ridge.columns.stop)

    def params(self, state: Any, effects: Any = None) -> Params:
        values = {
            name: predictor.theta(state[at]) + predictor.offset
            for (name, predictor), at in zip(self.predictors.items(), self.slices.values())
        }
        if self.effects and effects is not None:
            values["mu"] = values["mu"] + self.effects.on_rows(effects)
        return values | self.fixed

    def jacobians(self, state: Array) -> dict[str, Jacobian]:
        return {
            name: Jacobian(*p.slopes(state[self.slices[name]]), p.group, p.groups)
            for name, p in self.predictors.items()
        }

    @cached_property
    def bounded(self) -> list[tuple[slice, float, float]]:
        """The entries of the state that have limits."""
        return [
            (slice(at.start, at.start + self.predictors[name].groups), *self.family.limits[name])
            for name, at in self.slices.items()
            if name in self.family.limits
        ]

    def within_bounds(self, state: Array) -> Array:
        state = state.copy()
        for at, low, high in self.bounded:
            state[at] = np.clip(state[at], low, high)
        return state

    def weighted(self, parts: Any) -> dict[Any, Any]:
        """Scores or information, times the rows' weights."""
        return {k: v if self.weights is None else v * self.weights for k, v in parts.items()}

    def loglik(self, params: Params) -> float:
        rows = self.family.logpdf(self.y, params)
        return float(rows.sum() if self.weights is None else rows @ self.weights)

    def holding(self, penalty: Array) -> Likelihood:
        """With the penalties that a fit has chosen."""
        held = [Ridge(r.parameter, r.columns, penalty[self.columns(r)]) for r in self.ridges]
        return replace(self, ridges=held)

    def take(self, rows: Any) -> Likelihood:
        def some(values: Any) -> Any:
            return values[rows] if np.ndim(values) else values

        predictors = {
            name: replace(p, x=p.x[rows], group=some(p.group), offset=some(p.offset))
            for name, p in self.predictors.items()
        }
        return replace(
            self,
            y=self.y[rows],
            predictors=predictors,
            fixed=take(self.fixed, rows),
            weights=some(self.weights),
            effects=self.effects and self.effects.take(rows),
        )
