"""Tweedie's compound Poisson law: a Poisson number of gamma amounts, which may be none."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params
from gdpar.model.families.base import NUMPY, Family, Information, Ops, by_differences

TERMS = 31
"""Of the density's series. They span six of its sd to either side of the largest."""


class Tweedie(Family):
    """Variance phi * mean ** (1 + power), where the power lies between 0 and 1."""

    name = "tweedie"
    links: ClassVar = {"mu": "log", "phi": "log", "power": "logit"}
    support = "numbers from 0"
    dispersion = ("phi", -1.0)
    bounds: ClassVar = {"power": (-3.0, 3.0)}
    has_zeros = True

    @staticmethod
    def _logs(p: Params, ops: Ops = NUMPY) -> tuple[Any, Any, Any]:
        """The logs of the expected number of amounts, and of their shape and scale."""
        log_power, log_rest = -ops.softplus(-p["power"]), -ops.softplus(p["power"])
        log_rate = ops.exp(log_rest) * p["mu"] - p["phi"] - log_rest
        return log_rate, -p["power"], ops.exp(log_power) * p["mu"] + p["phi"] + log_power

    def _kernel(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        log_rate, _, log_scale = self._logs(p, ops)
        return -ops.exp(log_rate) - y * ops.exp(-log_scale)

    def _series(self, y: Any, p: Params, ops: Ops = NUMPY, around: Params | None = None) -> Any:
        """The part of the log density that is free of the mean (Dunn and Smyth, 2005). Its terms
        form a smooth bell, which loses nothing by being summed at steps of under its sd. They are
        those that matter `around` some parameters."""
        log_y, around = ops.log(ops.where(y > 0, y, y + 1)), around or p
        centre = self._logs(around | {"mu": log_y}, ops)[0]
        step = 1 + ops.floor(0.4 * ops.exp(0.5 * (centre - ops.softplus(-around["power"]))))
        middle = 1 + ops.floor(ops.exp(centre))
        first = ops.where(middle > TERMS // 2 * step, middle - TERMS // 2 * step, 1.0)
        log_rate, log_shape, log_scale = self._logs(p | {"mu": 0.0}, ops)
        shape = ops.exp(log_shape)
        slope = log_rate + shape * (log_y - log_scale)

        def term(count: Any) -> Any:
            return count * slope - ops.lgamma(count + 1) - ops.lgamma(count * shape)

        top = term(middle)
        total = ops.summed(lambda k: ops.exp(term(first + k * step) - top), TERMS, top)
        return ops.where(y > 0, top + ops.log(total * step) - log_y, 0.0)

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        return self._kernel(y, p, ops) + self._series(y, p, ops)

    def observed(self, y: Array, p: Params) -> tuple[Params, Information]:
        scores, information = by_differences(lambda p: self._kernel(y, p), p, self.parameters)
        more, bends = by_differences(
            lambda own: self._series(y, own, around=p), p, self.parameters[1:]
        )
        scores |= {name: scores[name] + value for name, value in more.items()}
        return scores, information | {pair: information[pair] + v for pair, v in bends.items()}

    def derivatives(self, y: Array, p: Params) -> tuple[Params, Information]:
        # The mean is orthogonal to the others. Far from their optimum, their curvature can have
        # the wrong sign, and the products of their scores cannot.
        scores, observed = self.observed(y, p)
        pairs = [("phi", "phi"), ("phi", "power"), ("power", "power")]
        first, both, second = (np.mean(observed[pair]) for pair in pairs)
        if first <= 0 or first * second <= both**2:
            observed |= {(a, b): scores[a] * scores[b] for a, b in pairs}
        return scores, {pair: observed[pair] for pair in [("mu", "mu"), *pairs]}

    def cdf(self, y: Any, p: Params) -> Any:
        rate, shape, scale = map(np.exp, self._logs(p))
        # Each count's gamma law is narrower than the counts' own, so every one of them is needed.
        first = np.maximum(np.floor(rate - 7 * np.sqrt(rate)), 1)
        step = 1 + np.floor(0.5 * np.sqrt(rate / (1 + shape)))
        total, reach = np.exp(-rate), np.max((rate + 7 * np.sqrt(rate) + 12 - first) / step)
        for k in range(int(np.nan_to_num(reach)) + 1):
            count = first + k * step
            chance = np.exp(count * np.log(rate) - rate - special.gammaln(count + 1))
            total = total + step * chance * special.gammainc(count * shape, y / scale)
        return np.minimum(total, 1)

    def level(self, y: Array, p: Params, share: Any) -> Any:
        return self.cdf(y, p) * np.where(y > 0, 1, share)

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        rate, shape, scale = map(np.exp, self._logs(p))
        return np.asarray(rng.gamma(rng.poisson(rate) * shape, scale))

    def weight(self, p: Params) -> Any:
        return np.exp(special.expit(-p["power"]) * p["mu"] - p["phi"])

    def contains(self, y: Array, p: Params) -> Array:
        return y >= 0

    def side(self, y: Array, p: Params) -> Array:
        return -1.0 * (y == 0)

    def linked(self, y: Array, p: Params) -> Array:
        return np.asarray(np.log((y + np.mean(y)) / 2))

    def start(self, y: Array, p: Params) -> Params:
        mean = np.exp(p["mu"])
        return {"phi": np.log(np.mean((y - mean) ** 2 / mean**1.5) / 2 + 1e-300), "power": 0.0}
