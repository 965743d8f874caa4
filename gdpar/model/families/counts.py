"""Families for counts and for successes out of trials."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params
from gdpar.model.families.base import NUMPY, Family, Information, Ops
from gdpar.model.families.continuous import beta_shapes

EXACT_COUNTS = 200


class Poisson(Family):
    name = "poisson"
    links: ClassVar = {"mu": "log"}
    support = "whole numbers from 0"
    discrete = True
    overdispersed: ClassVar[str | None] = "negbin"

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

    def side(self, y: Array, p: Params) -> Array:
        return -1.0 * (y == 0)

    def linked(self, y: Array, p: Params) -> Array:
        # Halfway to the overall mean, since the log of a sparse count is badly biased.
        return np.asarray(np.log((y + np.mean(y) + 1e-8) / 2))

    def observed(self, y: Array, p: Params) -> tuple[Params, Information]:
        mean = np.exp(p["mu"])
        return {"mu": y - mean}, {("mu", "mu"): mean}


class NegativeBinomial(Poisson):
    """Variance mean + mean**2 / shape."""

    name = "negbin"
    links: ClassVar = {"mu": "log", "shape": "log"}
    bounds: ClassVar = {"shape": (-8.0, 11.0)}
    incidental = True
    overdispersed = None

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

    def observed(self, y: Array, p: Params) -> tuple[Params, Information]:
        # Differences would be lost in the rounding of a large count's log gamma.
        shape, mean = np.exp(p["shape"]), np.exp(p["mu"])
        share, excess = shape / (shape + mean), (y - mean) / (shape + mean)
        rise = special.digamma(y + shape) - special.digamma(shape)
        score = shape * (rise - np.log1p(mean / shape) - excess)
        bend = special.zeta(2, y + shape) - special.zeta(2, shape)
        return {"mu": shape * excess, "shape": score}, {
            ("mu", "mu"): mean * share * (1 + excess),
            ("mu", "shape"): -mean * share * excess,
            ("shape", "shape"): -score - shape**2 * bend - share * (mean + shape * excess),
        }


class Binomial(Family):
    name = "binomial"
    links: ClassVar = {"mu": "logit"}
    support = "whole numbers from 0 to the trials"
    discrete = True
    incidental = True
    has_trials: ClassVar[bool] = True
    overdispersed: ClassVar[str | None] = "beta_binomial"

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

    def side(self, y: Array, p: Params) -> Array:
        return np.asarray(1.0 * (y == p.get("trials", 1)) - (y == 0))

    def linked(self, y: Array, p: Params) -> Array:
        return np.asarray(special.logit((y + 0.5) / (p.get("trials", 1) + 1)))

    def observed(self, y: Array, p: Params) -> tuple[Params, Information]:
        return {"mu": y - self.mean(p)}, {("mu", "mu"): self.weight(p)}


class Bernoulli(Binomial):
    name = "bernoulli"
    support = "0 and 1"
    has_trials = False
    overdispersed = None


class BetaBinomial(Binomial):
    """Each row's chance is drawn from a beta law, so its trials correlate by 1 / (1 + phi)."""

    name = "beta_binomial"
    links: ClassVar = {"mu": "logit", "phi": "log"}
    bounds: ClassVar = {"phi": (-6.0, 10.0)}
    overdispersed = None

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        (a, b), n, lgamma = beta_shapes(p, ops), p["trials"], ops.lgamma
        ways = lgamma(n + 1) - lgamma(y + 1) - lgamma(n - y + 1)
        rise = (lgamma(y + a) - lgamma(a)) + (lgamma(n - y + b) - lgamma(b))
        return ways + rise - (lgamma(n + a + b) - lgamma(a + b))

    def cdf(self, y: Any, p: Params) -> Any:
        """Up to `EXACT_COUNTS` the sum of the chances. Beyond, the binomial's distribution
        function is integrated over the narrower of its two beta laws."""
        y, n, a, b = np.broadcast_arrays(np.floor(y), p["trials"], *beta_shapes(p))
        upper = y > n / 2  # counted from the nearer end
        k = np.where(upper, n - y - 1, y)
        a, b = np.where(upper, b, a), np.where(upper, a, b)
        tail, few = np.zeros(y.shape), (k >= 0) & (k <= EXACT_COUNTS)
        for method, rows in ((_summed, few), (_integrated, k > EXACT_COUNTS)):
            if rows.any():
                tail[rows] = method(k[rows], n[rows], a[rows], b[rows])
        return np.clip(np.where(upper, 1 - tail, tail), 0, 1)

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        return np.asarray(
            rng.binomial(np.asarray(p["trials"], int), rng.beta(*beta_shapes(p))), float
        )

    def weight(self, p: Params) -> Any:
        return super().weight(p) / (1 + (p["trials"] - 1) * special.expit(-p["phi"]))

    def start(self, y: Array, p: Params) -> Params:
        variance = Binomial.weight(self, p)
        excess = np.sum((y - self.mean(p)) ** 2 - variance) / (variance @ (p["trials"] - 1) + 1e-9)
        return {"phi": -special.logit(np.clip(excess, 0.002, 0.7))}

    def observed(self, y: Array, p: Params) -> tuple[Params, Information]:
        (a, b), n = beta_shapes(p), p["trials"]
        parts, phi = ((y, a), (n - y, b), (n, a + b)), a + b
        da, db, both = (special.digamma(k + v) - special.digamma(v) for k, v in parts)
        ca, cb, curve = (special.zeta(2, v) - special.zeta(2, k + v) for k, v in parts)
        slope = a * b / phi
        scores = {"mu": slope * (da - db), "phi": a * da + b * db - phi * both}
        return scores, {
            ("mu", "mu"): slope**2 * (ca + cb) - scores["mu"] * (b - a) / phi,
            ("mu", "phi"): slope * (a * ca - b * cb) - scores["mu"],
            ("phi", "phi"): a**2 * ca + b**2 * cb - phi**2 * curve - scores["phi"],
        }


def _summed(k: Array, n: Array, a: Array, b: Array) -> Array:
    term = special.betaln(a, n + b) - special.betaln(a, b)
    total = np.exp(term)
    for j in range(int(k.max())):
        left = np.maximum(n - j, 1)
        term += np.log(left * (j + a) / ((j + 1) * (left - 1 + b)))
        total += np.exp(np.where(j < k, term, -np.inf))
    return np.asarray(total)


def _integrated(k: Array, n: Array, a: Array, b: Array) -> Array:
    """The chance that the row's own chance is below a Beta(k + 1, n - k) variable."""
    nodes, weights = special.roots_hermitenorm(20)
    swap, own, other = a + b > n, np.array([a, b]), np.array([k + 1, n - k])
    narrow, wide = np.where(swap, own, other), np.where(swap, other, own)
    below = special.betainc(*wide, special.betaincinv(*narrow, special.ndtr(nodes)[:, None]))
    return np.asarray(weights @ np.where(swap, 1 - below, below) / weights.sum())
