"""The sinh-arcsinh law (Jones and Pewsey, 2009): one peak, any skew, tails from flat to heavy.

With m = skew and d = exp(tail), a standardised outcome r has the normal score

    u = sinh(d * (asinh(c * r + sinh(m)) - m)).

So r has median zero. The constant c gives it unit Fisher information about its location, whatever
the shape, so that REML's correction concerns the scale alone. Zero skew and tail give the standard
normal, and a positive tail flattens the top.
"""

from dataclasses import dataclass
from functools import cached_property
from math import cosh, exp, log, sinh
from typing import Any

import numpy as np
from scipy import special

from gdpar.core.arrays import Array
from gdpar.model.families.continuous import HALF_LOG_2PI

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_ARCSINH, _BY_W = np.arcsinh(_NODES), -(_NODES**3) / np.hypot(1, _NODES)
_FAR = 1e15  # stands for an infinite edge


@dataclass(frozen=True)
class RowTerms:
    """The log likelihood of standardised outcomes, with what a Newton step needs."""

    loglik: Array
    scores: list[Array]
    """By location (in units of the scale), log scale, skew and tail."""
    normal_score: Array
    """u, or its mean over an interval."""
    retained: Any = 1.0
    """The share of an exact outcome's information about location that an interval retains."""


@dataclass(frozen=True)
class SinhArcsinh:
    skew: float = 0.0
    tail: float = 0.0

    @cached_property
    def _constant(self) -> tuple[float, float, float]:
        """c, and the derivatives of its log by skew and tail."""
        step = 1e-20j  # a complex step gives derivatives to full precision
        d = np.exp(self.tail + np.array([[0], [step]]))
        angle = _ARCSINH / d + [[self.skew + step], [self.skew]]
        score = (_BY_W * d - np.tanh(angle)) / np.cosh(angle)
        by_skew, by_tail = -np.log(score**2 @ _WEIGHTS) / 2
        return exp(by_skew.real), by_skew.imag / step.imag, by_tail.imag / step.imag

    def _inner(self, r: Array) -> tuple[Array, Array, Array, Array, Array]:
        """The argument a of asinh, 1 / sqrt(1 + a**2), the argument w of sinh, cosh(w) and u."""
        a = r * self._constant[0] + sinh(self.skew)
        root = np.sqrt(1 + a * a)
        w = exp(self.tail) * (np.copysign(np.log(np.abs(a) + root), a) - self.skew)
        w = np.maximum(np.minimum(w, 30), -30)
        grown = np.exp(w)
        stretch = (grown + 1 / grown) / 2
        return a, 1 / root, w, stretch, grown - stretch

    def _chain(self, r: Array, w: Array, by_w: Array, by_a: Array, density: bool) -> list[Array]:
        """Scores from the derivatives by w and, through w as well, by a. A density also holds
        the factor c * d / scale."""
        c, by_skew, by_tail = self._constant
        location = by_a * -c
        scale = location * r - density
        skew = cosh(self.skew) * by_a - exp(self.tail) * by_w - by_skew * scale
        return [location, scale, skew, by_w * w + density - by_tail * scale]

    def exact(self, r: Array) -> RowTerms:
        a, h, w, stretch, u = self._inner(r)
        by_w = u / stretch - u * stretch
        scores = self._chain(r, w, by_w, (by_w * exp(self.tail) - a * h) * h, True)
        height = log(self._constant[0]) + self.tail - HALF_LOG_2PI
        return RowTerms(np.log(stretch * h) - u * u / 2 + height, scores, u)

    def between(self, edges: Array) -> RowTerms:
        """`edges` stacks the lower and the upper ends, which may be infinite."""
        r = np.maximum(np.minimum(edges, _FAR), -_FAR)
        _, h, w, stretch, u = self._inner(r)
        # Measured from the nearer tail, where the distribution function keeps its digits.
        below = special.ndtr(np.where(u[0] + u[1] > 0, -u, u))
        chance = np.abs(below[1] - below[0]) + 1e-300
        density = np.exp(-u * u / 2 - HALF_LOG_2PI) / chance
        by_w = density * stretch
        ends = self._chain(r, w, by_w, by_w * h * exp(self.tail), False)
        mean = np.where(chance > 1e-280, density[0] - density[1], np.clip(0, u[0], u[1]))
        retained = np.clip(mean**2 + u[1] * density[1] - u[0] * density[0], 1e-9, 1)
        return RowTerms(np.log(chance), [end[1] - end[0] for end in ends], mean, retained)

    def at(self, normal_score: Any) -> Any:
        """The standardised outcome at a normal score: the quantile function, and the simulator."""
        d, m = exp(self.tail), self.skew
        return (np.sinh(np.arcsinh(normal_score) / d + m) - sinh(m)) / self._constant[0]

    @property
    def spread(self) -> float:
        """Half the range of the middle 68%, which for the normal is its standard deviation."""
        return float(self.at(1.0) - self.at(-1.0)) / 2

    @cached_property
    def information(self) -> Array:
        """One exact outcome's Fisher information, 4 by 4, in the order of the scores."""
        scores = np.array(self.exact(self.at(_NODES)).scores)
        return np.asarray((scores * _WEIGHTS) @ scores.T)
