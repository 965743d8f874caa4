"""A continuous family, some of whose outcomes are only known to lie beyond a value."""

from typing import Any

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.model.families.base import NUMPY, Family, Ops


class Censored(Family):
    """The fixed parameter "censored" is 1 where the true outcome lies above y, -1 where it lies
    below, and otherwise 0. The mean, quantiles and draws are those of the true outcome."""

    incidental = True
    describes_mean = False

    def __init__(self, family: Family) -> None:
        self.family = family
        shared = ("links", "support", "dispersion", "bounds")
        vars(self).update({name: getattr(family, name) for name in shared})
        vars(self)["name"] = f"censored {family.name}"

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        side = p["censored"]
        tail = self.family.log_tail(y, p, side + 1 - side * side, ops)
        return ops.where(side * side > 0, tail, self.family.logpdf(y, p, ops))

    def level(self, y: Array, p: Params, share: Any) -> Any:
        level, side = self.cdf(y, p), p.get("censored", 0)
        return np.where(
            side > 0, level + share * (1 - level), np.where(side < 0, share * level, level)
        )

    def cdf(self, y: Any, p: Params) -> Any:
        return self.family.cdf(y, p)

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        return self.family.sample(p, rng)

    def mean(self, p: Params) -> Any:
        return self.family.mean(p)

    def weight(self, p: Params) -> Any:
        return self.family.weight(p)

    def contains(self, y: Array, p: Params) -> Array:
        return self.family.contains(y, p)

    def side(self, y: Array, p: Params) -> Array:
        return np.broadcast_to(p["censored"], len(y))

    def start(self, y: Array, p: Params) -> Params:
        return self.family.start(y, p)
