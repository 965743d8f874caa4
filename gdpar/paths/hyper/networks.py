"""The networks for a, b and W, written once for NumPy and torch.

Every array of weights has the seeds along its first axis, so that all seeds run as one batch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from gdpar.core.arrays import Array
from gdpar.model.predictor import Modulation
from gdpar.model.problem import Problem

CHUNK = 1024


def _silu(x: Array) -> Array:
    return np.asarray(x * special.expit(x))


@dataclass(frozen=True)
class Network:
    """What one AMM component of one parameter adds to its terms in the formula.

    For a and b the inputs are the component's variables. For W the input is the reference, and
    the outputs are the slopes of its variables.
    """

    parameter: str
    component: str
    columns: Array
    """Of the parameter's design."""
    unit: float
    """What an output of one is worth, which frees the weights from the data's units."""
    modulation: Modulation | None
    """None with one reference, where the product b * theta_ref is what is learned."""
    weights: list[Any]
    biases: list[Any]
    centre: Any = 0.0
    """Each seed's mean output over the fitted rows."""

    def output(self, inputs: Any, activation: Callable[[Any], Any] = _silu) -> Any:
        for weight, bias in zip(self.weights[:-1], self.biases):
            inputs = activation(inputs @ weight + bias)
        return (inputs @ self.weights[-1] + self.biases[-1]) * self.unit

    def slopes(self, position: Any, activation: Callable[[Any], Any] = _silu) -> Any:
        """W at some positions of the reference, less its value at the anchor."""
        return self.output(position, activation) - self.output(position[..., :1, :] * 0, activation)

    def driver(self, references: Array) -> Array:
        """The form in which the component takes the references."""
        if self.modulation is None or self.component == "a":
            return np.ones_like(references)
        if self.component == "b":
            return references
        span = self.modulation.high - self.modulation.low
        return (references - self.modulation.anchor) * (3 / span)

    def departure(self, x: Any, driver: Any, activation: Callable[[Any], Any] = _silu) -> Any:
        """By seed and row. `x` holds the network's own columns."""
        if self.component == "W":
            return (self.slopes(driver[..., None], activation) * x).sum(-1)
        return (self.output(x, activation)[..., 0] - self.centre) * driver

    def on_rows(self, design: Array, references: Array) -> Array:
        """The departure of each row, given its design and its own reference."""
        driver = self.driver(references)
        chunks = (slice(first, first + CHUNK) for first in range(0, len(design), CHUNK))
        return np.hstack([self.departure(design[at][:, self.columns], driver[at]) for at in chunks])

    def centred(self, design: Array, mass: Array | None) -> Network:
        """With a mean of exactly zero over these rows. W has one already, as x is centred."""
        if self.component == "W":
            return self
        bare = replace(self, centre=0.0).on_rows(design, np.ones(len(design)))
        return replace(self, centre=np.average(bare, 1, mass, keepdims=True))


def untrained(
    problem: Problem,
    modulations: dict[str, Modulation],
    hidden: tuple[int, ...],
    spreads: dict[str, float],
    seeds: int,
    rng: np.random.Generator,
) -> list[Network]:
    """A network for each component of each formula. Each starts with an output of zero."""
    networks = []
    for name, design in problem.designs.items():
        modulation = modulations.get(name)
        for kind, component in enumerate("abW"):
            columns = np.flatnonzero((design.kind == kind) & ~design.penalised)
            # With one reference, W(theta_ref) x is a linear term and has nothing to learn.
            if not len(columns) or (component == "W" and modulation is None):
                continue
            unit = spreads[name]
            if component == "b" and modulation:
                unit /= max(abs(modulation.low), abs(modulation.high))
            ends = (1, len(columns)) if component == "W" else (len(columns), 1)
            shapes = list(pairwise([ends[0], *hidden, ends[1]]))
            weights = [rng.normal(0, fan**-0.5, (seeds, fan, width)) for fan, width in shapes]
            biases = [rng.normal(0, 0.3, (seeds, 1, width)) for _, width in shapes]
            weights[-1][:], biases[-1][:] = 0, 0
            networks.append(Network(name, component, columns, unit, modulation, weights, biases))
    return networks
