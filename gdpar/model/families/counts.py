"""Families for counts and for successes out of trials."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params
from gdpar.model.families.base import NUMPY, Family, Information, Ops


class Poisson(Family):
    name = "poisson"
    links: ClassVar = {"mu": "log"}
    support = "whole numbers from 0"
    discrete = True

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        return y * p["mu"] - ops.exp(p["mu"]) - ops.lgamma(y + 1)

    def log_zero(self, p: Params, ops: Ops = NUMPY) -> Any:
        """The log probability of a count of zero."""
        return -ops.exp(p["mu"])

    def cdf(self, y: Any, p: Params) -> Any:
        return special.gammaincc(y + 1, np.exp(p["mu"]))

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        return np.asarray(rng.poisson(np.exp(p["mu"])), float)

    def weight(self, p: Params) -> Any:
        return np.exp(p["mu"])

    def contains(self, y: Array, p: Params) -> Array:
        return (y >= 0) & (y == np.floor(y))

    def linked(self, y: Array, p: Params) -> Array:
        # Halfway to the overall mean, since the log of a sparse count is badly biased.
        return np.asarray(np.log((y + np.mean(y) + 1e-8) / 2))

    def derivatives(self, y: Array, p: Params) -> tuple[Params, Information]:
        mean = np.exp(p["mu"])
        return {"mu": y - mean}, {("mu", "mu"): mean}


class NegativeBinomial(Poisson):
    """Variance mean + mean**2 / shape."""

    name = "negbin"
    links: ClassVar = {"mu": "log", "shape": "log"}
    bounds: ClassVar = {"shape": (-8.0, 11.0)}

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        shape, log_odds = ops.exp(p["shape"]), p["mu"] - p["shape"]
        ways = ops.lgamma(y + shape) - ops.lgamma(shape) - ops.lgamma(y + 1)
        return ways + y * log_odds - (y + shape) * ops.softplus(log_odds)

    def log_zero(self, p: Params, ops: Ops = NUMPY) -> Any:
        return -ops.exp(p["shape"]) * ops.softplus(p["mu"] - p["shape"])

    def cdf(self, y: Any, p: Params) -> Any:
        return special.betainc(np.exp(p["shape"]), y + 1, special.expit(p["shape"] - p["mu"]))

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        rate = rng.gamma(np.exp(p["shape"]), np.exp(p["mu"] - p["shape"]))
        return np.asarray(rng.poisson(rate), float)

    def weight(self, p: Params) -> Any:
        return 1 / (np.exp(-p["mu"]) + np.exp(-p["shape"]))

    def start(self, y: Array, p: Params) -> Params:
        mean = np.exp(p["mu"])
        excess = np.sum((y - mean) ** 2 - mean) / np.sum(mean**2)
        return {"shape": -np.log(np.clip(excess, 0.02, 5))}

    def derivatives(self, y: Array, p: Params) -> tuple[Params, Information]:
        return Family.derivatives(self, y, p)


class Binomial(Family):
    name = "binomial"
    links: ClassVar = {"mu": "logit"}
    support = "whole numbers from 0 to the trials"
    discrete = True

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        if "trials" not in p:
            return y * p["mu"] - ops.softplus(p["mu"])
        n = p["trials"]
        ways = ops.lgamma(n + 1) - ops.lgamma(y + 1) - ops.lgamma(n - y + 1)
        return ways + y * p["mu"] - n * ops.softplus(p["mu"])

    def cdf(self, y: Any, p: Params) -> Any:
        left = p.get("trials", 1) - y
        below = special.betainc(np.maximum(left, 1), y + 1, special.expit(-p["mu"]))
        return np.where(left > 0, below, 1.0)

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        trials = np.asarray(p.get("trials", 1), int)
        return np.asarray(rng.binomial(trials, special.expit(p["mu"])), float)

    def mean(self, p: Params) -> Any:
        return p.get("trials", 1) * special.expit(p["mu"])

    def weight(self, p: Params) -> Any:
        return self.mean(p) * special.expit(-p["mu"])

    def contains(self, y: Array, p: Params) -> Array:
        return (y >= 0) & (y <= p.get("trials", 1)) & (y == np.floor(y))

    def linked(self, y: Array, p: Params) -> Array:
        return np.asarray(special.logit((y + 0.5) / (p.get("trials", 1) + 1)))

    def derivatives(self, y: Array, p: Params) -> tuple[Params, Information]:
        return {"mu": y - self.mean(p)}, {("mu", "mu"): self.weight(p)}


class Bernoulli(Binomial):
    name = "bernoulli"
    support = "0 and 1"
