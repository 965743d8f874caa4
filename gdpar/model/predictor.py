"""The AMM form, theta = reference + a(x) + b(x) * reference + W(reference) x, written once.

Only arithmetic and indexing are used, so the same code runs on NumPy and PyTensor values.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gdpar.core.arrays import Array


@dataclass(frozen=True)
class Modulation:
    """What multiplies each design column in a model with groups."""

    kind: Array
    """For each column: 0 for a, 1 for b, and 2 + k for W's k-th basis function."""
    basis: str
    size: int
    anchor: float
    low: float
    high: float
    """The span of the preliminary references, over which a B-spline's knots are spread."""

    def multipliers(self, reference: Any) -> list[Any]:
        """For each kind of column, its multiplier in each group."""
        if self.basis == "polynomial":
            functions = [(reference - self.anchor) ** (k + 1) for k in range(self.size)]
        else:
            functions = [
                self._bspline(reference, k) - self._bspline(self.anchor, k)
                for k in range(self.size)
            ]
        return [reference * 0 + 1, reference, *functions]

    def _bspline(self, reference: Any, k: int) -> Any:
        distance = abs((reference - self.low) / (self.high - self.low) * (self.size - 2) - k)
        outer, inner = (reach - distance + abs(reach - distance) for reach in (2, 1))
        return (outer**3 - 4 * inner**3) / 48

    def columns(self, reference: Array) -> Array:
        """The multiplier of each column (across) in each group (down)."""
        return np.column_stack(self.multipliers(reference))[:, self.kind]


def delta(x: Any, group: Any, reference: Any, coef: Any, modulation: Modulation | None) -> Any:
    """Each row's departure from its reference."""
    if modulation is None:
        return x.dot(coef)
    total = 0
    for kind, multiplier in enumerate(modulation.multipliers(reference)):
        if len(columns := np.flatnonzero(modulation.kind == kind)):
            total = total + (x[:, columns] @ coef[columns]) * multiplier[group]
    return total


@dataclass(frozen=True)
class Predictor:
    """One parameter's design on some rows. Its state is the references, then the coefficients."""

    x: Any
    """An array or, without groups, `Repeated`."""
    group: Array | None = None
    groups: int = 1
    offset: Any = 0.0
    modulation: Modulation | None = None

    @property
    def size(self) -> int:
        return self.groups + self.x.shape[1]

    def theta(self, state: Any) -> Any:
        """The parameter without its offset: a scalar where it is the same for all rows."""
        reference, coef = state[: self.groups], state[self.groups :]
        own = reference[0] if self.group is None else reference[self.group]
        if not self.x.shape[1]:
            return own
        return own + delta(self.x, self.group, reference, coef, self.modulation)

    def slopes(self, state: Array) -> tuple[Any, Array]:
        """The derivatives of each row's theta by its own reference, and by the coefficients."""
        if self.modulation is None:
            return 1.0, self.x
        reference, coef = state[: self.groups], state[self.groups :]
        step = 1e-4 * (self.modulation.high - self.modulation.low)
        up, down = (self.modulation.columns(reference + by) for by in (step, -step))
        change = ((up - down) / (2 * step) * coef)[self.group]
        own = 1 + np.einsum("ij,ij->i", self.x, change)
        return own, self.x * self.modulation.columns(reference)[self.group]
