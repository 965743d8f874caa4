"""One random intercept integrated out of the likelihood, by adaptive Gauss-Hermite quadrature.

The joint mode of coefficients and effects is far off where a unit holds little information, as a
few yes/no rows do. Here each effect is `sd` times a standard normal, so that the sd is one more
coefficient for the solver, with no boundary at zero (Liu and Pierce, 1994).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params
from gdpar.core.groupings import Grouping
from gdpar.model.families.base import NUMPY, Density, Information, Ops
from gdpar.model.families.continuous import Gaussian
from gdpar.model.jacobian import Jacobian
from gdpar.model.likelihood import Likelihood
from gdpar.model.predictor import Predictor
from gdpar.model.solver import Control, Solution, solve

SD = "unit sd"
NEGLIGIBLE = 0.002
"""A posterior variance of the effects. The joint mode is off by about half of it."""


def fit(model: Likelihood, joint: Solution) -> Solution:
    """From the joint mode of coefficients and effects."""
    assert joint.effects is not None
    params = model.params(joint.state, joint.values)
    unit = model.family.stride(params)
    weights = model.weighted({"mu": model.family.weight(params) * unit**2})["mu"]
    information = joint.effects.totals(np.broadcast_to(weights, len(model.y)))
    information = information[information > 0]
    if np.mean(1 / (information + 1e-9)) < NEGLIGIBLE:
        return joint
    sd = max(1.2 * joint.effects.roots[0].item() / unit, 0.3 * float(np.mean(information)) ** -0.5)
    marginal = integrated(model.holding(joint.penalty), np.mean(1 / (information + sd**-2)), unit)
    found = solve(marginal, np.append(joint.state, sd), control=Control(tolerance=1e-6))
    assert isinstance(marginal.family, Integrated)
    effects = marginal.family.posterior(model.y, marginal.params(found.state))
    sd = found.state[-1] * unit
    return replace(
        found,
        state=found.state[:-1],
        covariance=found.covariance[:-1, :-1],
        penalty=found.penalty[:-1],
        effects=joint.effects.with_roots({0: np.array([[abs(sd) + 1e-6 * unit]])}),
        values=sd * effects.mean,
        variances=sd**2 * effects.variance,
        marginal=(marginal, found),
    )


def integrated(model: Likelihood, variance: Any, unit: float = 1.0) -> Likelihood:
    """With the sd as a last parameter, in multiples of `unit`. A wider posterior `variance` needs
    more nodes."""
    assert model.effects is not None
    nodes = int(np.clip(4 + 16 * np.sqrt(variance), 5, 31))
    return replace(
        model,
        family=Integrated(model.family, model.effects.groupings[0], model.weights, nodes, unit),
        predictors=model.predictors | {SD: Predictor(np.empty((len(model.y), 0)))},
        weights=None,
        effects=None,
    )


@dataclass(frozen=True)
class Nodes:
    """The posterior of each unit's standardised effect. Arrays are nodes by units."""

    nodes: Array
    chances: Array
    loglik: Array
    """By unit."""

    @cached_property
    def mean(self) -> Array:
        return np.asarray(np.sum(self.chances * self.nodes, axis=0))

    @property
    def variance(self) -> Array:
        return np.asarray(np.sum(self.chances * (self.nodes - self.mean) ** 2, axis=0))


class Integrated(Density):
    """A unit's marginal likelihood, shared out among its rows."""

    name = "integrated"

    def __init__(
        self, family: Density, grouping: Grouping, weights: Array | None, nodes: int, scale: float
    ) -> None:
        self.scale = scale
        self.family, self.grouping, self.unit = family, grouping, grouping.codes
        self.sizes = np.maximum(np.bincount(self.unit, minlength=grouping.size), 1)
        self.weights: Any = 1.0 if weights is None else weights
        self.rule = special.roots_hermitenorm(nodes)
        self._latest: tuple[Params, Nodes] | None = None
        self._node_scores: list[Params] = []

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.family.discrete

    @property
    def parameters(self) -> list[str]:
        return [*self.family.parameters, SD]

    @property
    def limits(self) -> dict[str, tuple[float, float]]:
        return self.family.limits

    def weight(self, p: Params) -> Any:
        return self.family.weight(p)

    def linked(self, y: Array, p: Params) -> Array:
        return self.family.linked(y, p)

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        return (self.posterior(y, p).loglik / self.sizes)[self.unit]

    def _total(self, values: Any) -> Array:
        return np.asarray(
            self.grouping.totals(np.broadcast_to(values * self.weights, len(self.unit)))
        )

    def _given(self, p: Params, effects: Array) -> Params:
        return p | {"mu": p["mu"] + p[SD] * self.scale * effects[self.unit]}

    def posterior(self, y: Array, p: Params) -> Nodes:
        # The solver asks for the derivatives at the point that its line search has just tried.
        if self._latest is None or self._latest[0] is not p:
            mode, spread = self._mode(y, p)
            points, weights = self.rule
            nodes = mode + spread * points[:, None]
            joint = np.array([self._total(self.family.logpdf(y, self._given(p, z))) for z in nodes])
            joint += (
                np.log(weights / weights.sum())[:, None] + (points[:, None] ** 2 - nodes**2) / 2
            )
            loglik = special.logsumexp(joint, axis=0)
            self._latest = p, Nodes(nodes, np.exp(joint - loglik), loglik + np.log(spread))
        return self._latest[1]

    def _mode(self, y: Array, p: Params) -> tuple[Array, Array]:
        """Each posterior's mode and spread, by Newton's steps of at most 1 on the link scale."""
        sd, mode = p[SD] * self.scale, np.zeros(len(self.sizes))
        if self._latest is not None:
            mode = np.nan_to_num(self._latest[1].mean)
        longest = np.full(
            len(mode), np.inf if isinstance(self.family, Gaussian) else 1 / abs(p[SD])
        )
        last = 0 * mode
        for _ in range(60):
            scores, information = self.family.derivatives(y, self._given(p, mode))
            precision = 1 + sd**2 * np.maximum(self._total(information["mu", "mu"]), 0)
            step = (sd * self._total(scores["mu"]) - mode) / precision
            longest = np.where(step * last < 0, np.abs(last) / 2, longest)  # it has overshot
            mode = mode + (last := np.clip(step, -longest, longest))
            if not (last**2 * precision > 1e-6).any():
                break
        return mode, precision**-0.5

    def _each_node(self, y: Array, p: Params) -> Iterator[tuple[Array, Params, Information]]:
        effects = self.posterior(y, p)
        for z, chance in zip(effects.nodes, effects.chances):
            scores, information = self.family.observed(y, self._given(p, z))
            own = z[self.unit] * self.scale
            scores[SD] = scores["mu"] * own
            for name in self.family.parameters:
                information[name, SD] = information.get(("mu", name), 0.0) * own
            information[SD, SD] = information["mu", SD] * own
            yield chance[self.unit], scores, information

    def observed(self, y: Array, p: Params) -> tuple[Params, Information]:
        """The posterior means of the rows' scores and information."""
        totals: tuple[dict[Any, Any], ...] = ({}, {})
        self._node_scores = []
        for chance, scores, information in self._each_node(y, p):
            self._node_scores.append(scores)
            parts: tuple[dict[Any, Any], ...] = scores, information
            for total, part in zip(totals, parts):
                for key, value in part.items():
                    total[key] = total.get(key, 0.0) + chance * self.weights * value
        return totals[0], totals[1]

    def missing(self, y: Array, p: Params, jacobians: dict[str, Jacobian]) -> Any:
        """The posterior variance of the units' scores (Louis, 1982). It follows `observed`."""
        chances = self.posterior(y, p).chances
        mean: Any = 0.0
        squares: Any = 0.0
        for chance, scores in zip(chances, self._node_scores):
            totals = np.hstack(
                [j.by_level(scores[k] * self.weights, self.grouping) for k, j in jacobians.items()]
            )
            weighted = totals * chance[:, None]
            mean, squares = mean + weighted, squares + totals.T @ weighted
        return squares - mean.T @ mean
