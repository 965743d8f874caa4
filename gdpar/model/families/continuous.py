"""Families for measurements."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params
from gdpar.model.families.base import NUMPY, Family, Information, Ops, log_spread

EVERY_PATH = ("vcm", "bayes", "hyper")
LOG_PI = float(np.log(np.pi))
HALF_LOG_2PI = 0.5 * float(np.log(2 * np.pi))


class Gaussian(Family):
    name = "gaussian"
    links: ClassVar = {"mu": "identity", "sigma": "log"}
    support = "finite numbers"
    dispersion = ("sigma", -2.0)
    dispersion_factors_out = True
    symmetric = True
    scoring_can_cycle = True
    tails_on = EVERY_PATH

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        return -0.5 * ((y - p["mu"]) * ops.exp(-p["sigma"])) ** 2 - (p["sigma"] + HALF_LOG_2PI)

    def log_tail(self, y: Any, p: Params, side: Any, ops: Ops = NUMPY) -> Any:
        return ops.log_ndtr(side * (p["mu"] - y) * ops.exp(-p["sigma"]))

    def cdf(self, y: Any, p: Params) -> Any:
        return special.ndtr((y - p["mu"]) * np.exp(-p["sigma"]))

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        return np.asarray(rng.normal(p["mu"], np.exp(p["sigma"])))

    def weight(self, p: Params) -> Any:
        return np.exp(-2 * p["sigma"])

    def contains(self, y: Array, p: Params) -> Array:
        return np.asarray(np.isfinite(y))

    def start(self, y: Array, p: Params) -> Params:
        return {"sigma": log_spread(self.linked(y, p) - p["mu"])}

    def derivatives(self, y: Array, p: Params) -> tuple[Params, Information]:
        residual, weight = self.linked(y, p) - p["mu"], self.weight(p)
        score = residual * weight
        information = {("mu", "mu"): weight, ("sigma", "sigma"): 2.0}
        return {"mu": score, "sigma": residual * score - 1}, information

    def observed(self, y: Array, p: Params) -> tuple[Params, Information]:
        scores, information = self.derivatives(y, p)
        bends = {("mu", "sigma"): 2 * scores["mu"], ("sigma", "sigma"): 2 * (scores["sigma"] + 1)}
        return scores, information | bends

    def quantile_residuals(self, y: Array, p: Params, share: Any = 0.5) -> Array:
        return np.asarray((self.linked(y, p) - p["mu"]) * np.exp(-p["sigma"]))


class LogNormal(Gaussian):
    """A Gaussian for log y, so "mu" is the log of the median."""

    name = "lognormal"
    describes_mean = False
    links: ClassVar = {"mu": "log", "sigma": "log"}
    support = "positive numbers"

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        return super().logpdf(ops.log(y), p, ops) - ops.log(y)

    def log_tail(self, y: Any, p: Params, side: Any, ops: Ops = NUMPY) -> Any:
        return super().log_tail(ops.log(y), p, side, ops)

    def cdf(self, y: Any, p: Params) -> Any:
        return super().cdf(np.log(y), p)

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        return np.asarray(np.exp(super().sample(p, rng)))

    def contains(self, y: Array, p: Params) -> Array:
        return y > 0

    def mean(self, p: Params) -> Any:
        return np.exp(p["mu"] + np.exp(2 * p["sigma"]) / 2)


class StudentT(Family):
    name = "student_t"
    describes_mean = False
    links: ClassVar = {"mu": "identity", "sigma": "log", "nu": "log"}
    support = "finite numbers"
    dispersion = ("sigma", -2.0)
    symmetric = True
    scoring_can_cycle = True
    bounds: ClassVar = {"nu": (0.0, 6.0)}
    tails_on = ("vcm",)

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        nu, z = ops.exp(p["nu"]), (y - p["mu"]) * ops.exp(-p["sigma"])
        height = ops.lgamma((nu + 1) / 2) - ops.lgamma(nu / 2) - (p["nu"] + LOG_PI) / 2
        return height - p["sigma"] - (nu + 1) / 2 * ops.log1p(z**2 / nu)

    def log_tail(self, y: Any, p: Params, side: Any, ops: Ops = NUMPY) -> Any:
        return np.log(
            special.stdtr(np.exp(p["nu"]), side * (p["mu"] - y) * np.exp(-p["sigma"])) + 1e-300
        )

    def cdf(self, y: Any, p: Params) -> Any:
        return special.stdtr(np.exp(p["nu"]), (y - p["mu"]) * np.exp(-p["sigma"]))

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        noise = rng.standard_t(np.exp(p["nu"]), np.shape(p["mu"]))
        return np.asarray(p["mu"] + np.exp(p["sigma"]) * noise)

    def weight(self, p: Params) -> Any:
        nu = np.exp(p["nu"])
        return (nu + 1) / (nu + 3) * np.exp(-2 * p["sigma"])

    def contains(self, y: Array, p: Params) -> Array:
        return np.asarray(np.isfinite(y))

    def start(self, y: Array, p: Params) -> Params:
        return {"sigma": log_spread(y - p["mu"]) - 0.25, "nu": np.log(5)}

    def derivatives(self, y: Array, p: Params) -> tuple[Params, Information]:
        # Expected information: the observed one is negative in the tails.
        nu, inverse = np.exp(p["nu"]), np.exp(-p["sigma"])
        z = (y - p["mu"]) * inverse
        pull = (nu + 1) / (nu + z**2) * z
        height = special.digamma((nu + 1) / 2) - special.digamma(nu / 2)
        scores = {
            "mu": pull * inverse,
            "sigma": pull * z - 1,
            "nu": (nu * (height - np.log1p(z**2 / nu)) + pull * z - 1) / 2,
        }
        bend = special.polygamma(1, nu / 2) - special.polygamma(1, (nu + 1) / 2)
        return scores, {
            ("mu", "mu"): self.weight(p),
            ("sigma", "sigma"): 2 * nu / (nu + 3),
            ("sigma", "nu"): -2 * nu / ((nu + 1) * (nu + 3)),
            ("nu", "nu"): nu**2 * bend / 4 - nu * (nu + 5) / (2 * (nu + 1) * (nu + 3)),
        }


class Gamma(Family):
    name = "gamma"
    links: ClassVar = {"mu": "log", "shape": "log"}
    support = "positive numbers"
    dispersion = ("shape", 1.0)
    scoring_can_cycle = True
    tails_on = ("vcm",)
    dispersion_factors_out = True

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        shape, log_ratio = ops.exp(p["shape"]), ops.log(y) - p["mu"]
        kernel = shape * (p["shape"] + log_ratio - ops.exp(log_ratio))
        return kernel - ops.log(y) - ops.lgamma(shape)

    def log_tail(self, y: Any, p: Params, side: Any, ops: Ops = NUMPY) -> Any:
        above = special.gammaincc(np.exp(p["shape"]), y * np.exp(p["shape"] - p["mu"]))
        return np.log(np.where(side > 0, above, self.cdf(y, p)) + 1e-300)

    def cdf(self, y: Any, p: Params) -> Any:
        return special.gammainc(np.exp(p["shape"]), y * np.exp(p["shape"] - p["mu"]))

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        return np.asarray(rng.gamma(np.exp(p["shape"]), np.exp(p["mu"] - p["shape"])))

    def weight(self, p: Params) -> Any:
        return np.exp(p["shape"])

    def contains(self, y: Array, p: Params) -> Array:
        return y > 0

    def start(self, y: Array, p: Params) -> Params:
        return {"shape": -2 * log_spread(np.log(y) - p["mu"])}

    def derivatives(self, y: Array, p: Params) -> tuple[Params, Information]:
        shape, log_ratio = np.exp(p["shape"]), np.log(y) - p["mu"]
        excess = np.expm1(log_ratio)
        scores = {
            "mu": shape * excess,
            "shape": shape * (p["shape"] - special.digamma(shape) + log_ratio - excess),
        }
        bend = np.maximum(shape * (shape * special.zeta(2, shape) - 1), 0.5)
        return scores, {("mu", "mu"): shape, ("shape", "shape"): bend}

    def observed(self, y: Array, p: Params) -> tuple[Params, Information]:
        scores, expected = self.derivatives(y, p)
        return scores, {
            ("mu", "mu"): expected["mu", "mu"] + scores["mu"],
            ("mu", "shape"): -scores["mu"],
            ("shape", "shape"): expected["shape", "shape"] - scores["shape"],
        }


class Weibull(Family):
    """An accelerated failure time: "mu" is the log of the scale, by which 63% have failed."""

    name = "weibull"
    describes_mean = False
    links: ClassVar = {"mu": "log", "shape": "log"}
    support = "positive numbers"
    dispersion = ("shape", 2.0)
    tails_on = EVERY_PATH

    @staticmethod
    def _log_hazard(y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        """The log of the cumulative hazard."""
        return ops.exp(p["shape"]) * (ops.log(y) - p["mu"])

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        z = self._log_hazard(y, p, ops)
        return p["shape"] + z - ops.exp(z) - ops.log(y)

    def log_tail(self, y: Any, p: Params, side: Any, ops: Ops = NUMPY) -> Any:
        hazard = ops.exp(self._log_hazard(y, p, ops))
        return ops.where(side > 0, -hazard, ops.log(1e-300 - ops.expm1(-hazard)))

    def cdf(self, y: Any, p: Params) -> Any:
        return -np.expm1(-np.exp(np.minimum(self._log_hazard(y, p), 50)))

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        return np.asarray(np.exp(p["mu"]) * rng.weibull(np.exp(p["shape"]), np.shape(p["mu"])))

    def mean(self, p: Params) -> Any:
        return np.exp(p["mu"] + special.gammaln(1 + np.exp(-p["shape"])))

    def weight(self, p: Params) -> Any:
        return np.exp(2 * p["shape"])

    def contains(self, y: Array, p: Params) -> Array:
        return y > 0

    def start(self, y: Array, p: Params) -> Params:
        return {"shape": -log_spread(np.log(y) - p["mu"])}


def beta_shapes(p: Params, ops: Ops = NUMPY) -> tuple[Any, Any]:
    return ops.exp(p["phi"] - ops.softplus(-p["mu"])), ops.exp(p["phi"] - ops.softplus(p["mu"]))


class Beta(Family):
    name = "beta"
    links: ClassVar = {"mu": "logit", "phi": "log"}
    support = "shares strictly between 0 and 1"
    dispersion = ("phi", 1.0)
    tails_on = ("vcm",)

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        a, b = beta_shapes(p, ops)
        height = ops.lgamma(ops.exp(p["phi"])) - ops.lgamma(a) - ops.lgamma(b)
        return height + (a - 1) * ops.log(y) + (b - 1) * ops.log1p(-y)

    def log_tail(self, y: Any, p: Params, side: Any, ops: Ops = NUMPY) -> Any:
        mirrored = p | {"mu": -side * p["mu"]}
        return np.log(self.cdf(np.where(side > 0, 1 - y, y), mirrored) + 1e-300)

    def cdf(self, y: Any, p: Params) -> Any:
        return special.betainc(*beta_shapes(p), y)

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        return np.asarray(np.clip(rng.beta(*beta_shapes(p)), 1e-12, 1 - 1e-12))

    def weight(self, p: Params) -> Any:
        a, b = beta_shapes(p)
        return (a * b / (a + b)) ** 2 * (special.polygamma(1, a) + special.polygamma(1, b))

    def contains(self, y: Array, p: Params) -> Array:
        return (y > 0) & (y < 1)

    def start(self, y: Array, p: Params) -> Params:
        mean = self.mean(p)
        return {"phi": np.log(np.mean(mean * (1 - mean))) - 2 * log_spread(y - mean)}
