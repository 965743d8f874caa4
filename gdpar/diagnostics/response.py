"""The outcome as the battery models it: a measurement, or a count that may be overdispersed.

The battery refits small working models of its own. They are looser than the user's family, so
that a poor choice of family is a note and not an alarm.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params
from gdpar.model.families import FAMILIES
from gdpar.model.families.counts import NegativeBinomial

GAUSSIAN, BETA, BINOMIAL = (FAMILIES[name] for name in ("gaussian", "beta", "binomial"))
NEGBIN = NegativeBinomial()
MEDIAN_ABSOLUTE_NORMAL = 0.6745
NO_OVERDISPERSION = 1e-6


@dataclass(frozen=True)
class Response(ABC):
    """`eta` is the linear predictor without the offset. It broadcasts against the rows."""

    y: Array
    offset: Array

    def take(self, rows: Array) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{k: v[rows] for k, v in values.items() if np.ndim(v)})

    @property
    def is_binary(self) -> bool:
        return False

    @abstractmethod
    def linked(self) -> Array:
        """A rough `eta` for each row."""

    @abstractmethod
    def linearise(self, eta: Any, dispersion: Any) -> tuple[Array, Array]:
        """Each row's residual on the link scale, and the inverse of its variance."""

    @abstractmethod
    def z(self, eta: Any, dispersion: float) -> Array:
        """Quantile residuals: standard normal under the working model."""

    @abstractmethod
    def logpdf(self, eta: Any, dispersion: Any) -> Array: ...

    @abstractmethod
    def stray_logpdf(self, eta: Array, dispersion: float) -> Array:
        """A very wide density, for typing errors and other stray rows."""

    @abstractmethod
    def rescale(self, eta: Array, dispersion: float, z: Array) -> float:
        """A dispersion at which the middle of `z` would be closer to standard normal."""

    @abstractmethod
    def dispersion(self, eta: Array, share: Array, axis: Any) -> Array:
        """The moment estimate of the dispersion, counting each row by its `share`."""


@dataclass(frozen=True)
class Measured(Response):
    """Gaussian on the link scale. The dispersion is the standard deviation."""

    spread: Any
    """Each row's standard deviation relative to the others, as far as the model knows it."""
    scale: float = 1.0
    """The size of one unit of `y` on the link scale."""
    logged: bool = False
    """Whether the battery took logs of an outcome that the model has on its own scale."""

    @classmethod
    def of(cls, values: Array, offset: Any, spread: Any, rng: np.random.Generator) -> "Measured":
        """Standardise, and spread tied values over their rounding step: ties fool the dip test."""
        n, scale = len(values), float(np.std(values)) or 1.0
        jitter = _rounding_steps(values) * rng.uniform(-0.5, 0.5, n) / scale
        offset = np.broadcast_to(offset - np.mean(offset), n) / scale
        y = (values - values.mean()) / scale + jitter
        return cls(y, offset, spread / np.mean(spread), scale)

    def linked(self) -> Array:
        return self.y - self.offset

    def linearise(self, eta: Any, dispersion: Any) -> tuple[Array, Array]:
        residual = self.linked() - eta
        return residual, np.broadcast_to((self.spread * dispersion) ** -2, residual.shape)

    def z(self, eta: Any, dispersion: float) -> Array:
        return np.asarray((self.linked() - eta) / (self.spread * dispersion))

    def logpdf(self, eta: Any, dispersion: Any) -> Array:
        params = {"mu": eta, "sigma": np.log(self.spread * dispersion)}
        return np.asarray(GAUSSIAN.logpdf(self.linked(), params))

    def stray_logpdf(self, eta: Array, dispersion: float) -> Array:
        width = 4 * dispersion  # of a Cauchy density
        return np.asarray(-np.log(np.pi * width * self.spread * (1 + self.z(eta, width) ** 2)))

    def rescale(self, eta: Array, dispersion: float, z: Array) -> float:
        middle = np.partition(np.abs(z), len(z) // 2)[len(z) // 2]
        return max(dispersion * middle / MEDIAN_ABSOLUTE_NORMAL, 1e-10)

    def dispersion(self, eta: Array, share: Array, axis: Any) -> Array:
        squares = (share * self.z(eta, 1.0) ** 2).sum(axis, keepdims=True)
        return np.asarray(np.sqrt(squares / share.sum(axis, keepdims=True)) + 1e-10)


def _rounding_steps(values: Array) -> Any:
    """Each value's distance to its nearest distinct neighbour, if ties are common."""
    ordered = np.sort(values)
    gaps = np.diff(ordered)
    if np.mean(gaps == 0) < 0.05 or not gaps.any():
        return 0.0
    distinct, gaps = ordered[np.append(True, gaps > 0)], gaps[gaps > 0]
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    # A lone value far out is not coarsely rounded.
    return np.minimum(nearest, 3 * np.median(gaps))[np.searchsorted(distinct, values)]


@dataclass(frozen=True)
class Proportions(Response):
    """Beta, whose skew follows its mean as no one shape on the logit scale could. The variance
    is the dispersion times mean * (1 - mean)."""

    def _params(self, eta: Any, dispersion: Any) -> Params:
        return {"mu": np.clip(eta + self.offset, -20, 20), "phi": np.log(1 / dispersion - 1)}

    def linked(self) -> Array:
        return np.asarray(special.logit(self.y) - self.offset)

    def linearise(self, eta: Any, dispersion: Any) -> tuple[Array, Array]:
        mean = BETA.mean(self._params(eta, 0.5))
        return (self.y - mean) / (mean * (1 - mean)), mean * (1 - mean) / dispersion

    def z(self, eta: Any, dispersion: float) -> Array:
        return BETA.quantile_residuals(self.y, self._params(eta, dispersion))

    def logpdf(self, eta: Any, dispersion: Any) -> Array:
        return np.asarray(BETA.logpdf(self.y, self._params(eta, dispersion)))

    def stray_logpdf(self, eta: Array, dispersion: float) -> Array:
        return np.asarray(BETA.logpdf(self.y, {"mu": 0.0, "phi": 0.0}))

    def rescale(self, eta: Array, dispersion: float, z: Array) -> float:
        odds = dispersion / (1 - dispersion) * (np.median(np.abs(z)) / MEDIAN_ABSOLUTE_NORMAL) ** 2
        return float(np.clip(odds / (1 + odds), 1e-9, 0.95))

    def dispersion(self, eta: Array, share: Array, axis: Any) -> Array:
        residual, weight = self.linearise(eta, 1.0)
        total = (share * residual**2 * weight).sum(axis, keepdims=True)
        return np.asarray(np.clip(total / share.sum(axis, keepdims=True), 1e-9, 0.95))


@dataclass(frozen=True)
class Discrete(Response):
    """Its variance is the family's own times 1 + dispersion * reach."""

    shares: Array
    """Uniform draws that place each outcome within its step of the distribution function."""

    @abstractmethod
    def moments(self, eta: Any) -> tuple[Array, Array, Any]:
        """The mean, the variance without overdispersion, and the reach of overdispersion."""

    def linearise(self, eta: Any, dispersion: Any) -> tuple[Array, Array]:
        mean, variance, reach = self.moments(eta)
        return (self.y - mean) / variance, variance / (1 + dispersion * reach)

    def rescale(self, eta: Array, dispersion: float, z: Array) -> float:
        if self.is_binary:
            return NO_OVERDISPERSION
        reach = max(float(np.median(self.moments(eta)[2])), 0.3)
        excess = np.minimum(z**2, 2.25).mean() / 0.7785  # the same mean for a standard normal
        return self._bounded(((1 + dispersion * reach) * excess**1.5 - 1) / reach)

    def dispersion(self, eta: Array, share: Array, axis: Any) -> Array:
        mean, variance, reach = self.moments(eta)
        excess = (share * ((self.y - mean) ** 2 / variance - 1)).sum(axis, keepdims=True)
        return np.asarray(self._bounded(excess / ((share * reach).sum(axis, keepdims=True) + 1e-9)))

    def _bounded(self, dispersion: Any) -> Any:
        return np.clip(dispersion, NO_OVERDISPERSION, 50)


@dataclass(frozen=True)
class Counted(Discrete):
    """Negative binomial; the dispersion is one over its shape."""

    def _params(self, eta: Any, dispersion: Any) -> Params:
        return {"mu": np.clip(eta + self.offset, -25, 30), "shape": -np.log(dispersion)}

    def linked(self) -> Array:
        exposure = np.exp(self.offset)
        rate = self.y.sum() / exposure.sum()
        return np.asarray(np.log((self.y + 0.5) / (exposure + 0.5 / (rate + 1e-9))))

    def moments(self, eta: Any) -> tuple[Array, Array, Any]:
        mean = np.exp(self._params(eta, 1.0)["mu"])
        return mean, mean, mean

    def z(self, eta: Any, dispersion: float) -> Array:
        return NEGBIN.quantile_residuals(self.y, self._params(eta, dispersion), self.shares)

    def logpdf(self, eta: Any, dispersion: Any) -> Array:
        return np.asarray(NEGBIN.logpdf(self.y, self._params(eta, dispersion)))

    def zero_probability(self, eta: Any, dispersion: Any) -> Array:
        return np.asarray(np.exp(NEGBIN.log_zero(self._params(eta, dispersion))))

    def stray_logpdf(self, eta: Array, dispersion: float) -> Array:
        return np.logaddexp(self.logpdf(eta + 1.5, 2.0), self.logpdf(eta + 4, 3.0) - 2) - 0.127


@dataclass(frozen=True)
class PositiveCounts(Counted):
    """Counts given that they are not zero, for outcomes whose zeros follow their own rule."""

    def _positive(self, eta: Any, dispersion: Any) -> Array:
        return np.asarray(-np.expm1(NEGBIN.log_zero(self._params(eta, dispersion))))

    def linearise(self, eta: Any, dispersion: Any) -> tuple[Array, Array]:
        rate = self.moments(eta)[0]
        mean, inflation = rate / self._positive(eta, dispersion), 1 + dispersion * rate
        variance = np.maximum(mean * (inflation + rate - mean), 1e-9)
        return (self.y - mean) * inflation / variance, variance / inflation**2

    def z(self, eta: Any, dispersion: float) -> Array:
        above = special.ndtr(-super().z(eta, dispersion)) / self._positive(eta, dispersion)
        return np.asarray(-special.ndtri(np.clip(above, 1e-15, 1 - 1e-15)))

    def logpdf(self, eta: Any, dispersion: Any) -> Array:
        return np.asarray(super().logpdf(eta, dispersion) - np.log(self._positive(eta, dispersion)))

    def dispersion(self, eta: Array, share: Array, axis: Any) -> Array:
        # The second factorial moment over the first does not feel the missing zeros.
        rate = self.moments(eta)[0]
        pairs = (share * self.y * (self.y - 1) / rate).sum(axis, keepdims=True)
        return np.asarray(self._bounded(pairs / (share * self.y).sum(axis, keepdims=True) - 1))


@dataclass(frozen=True)
class Successes(Discrete):
    """Beta-binomial; the dispersion is the correlation between a row's trials."""

    trials: Array

    @property
    def is_binary(self) -> bool:
        return bool(self.trials.max() == 1)

    def _logit(self, eta: Any) -> Array:
        return np.asarray(np.clip(eta + self.offset, -25, 25))

    def linked(self) -> Array:
        return BINOMIAL.linked(self.y, {"trials": self.trials}) - self.offset

    def moments(self, eta: Any) -> tuple[Array, Array, Any]:
        chance = special.expit(self._logit(eta))
        return self.trials * chance, self.trials * chance * (1 - chance), self.trials - 1

    def z(self, eta: Any, dispersion: float) -> Array:
        # Overdispersed trials are worth fewer independent ones; the step keeps its true height.
        worth = 1 / (1 + dispersion * (self.trials - 1))
        params = {"mu": self._logit(eta), "trials": self.trials * worth}
        failure = special.expit(-params["mu"])

        def cdf(y: Array) -> Array:
            up_to = np.maximum((y + 0.5) * worth + 0.5, 1e-9)
            level = special.betainc(np.maximum(params["trials"] + 1 - up_to, 1e-9), up_to, failure)
            return np.where(y < 0, 0.0, np.where(y >= self.trials, 1.0, level))

        level = self.shares * cdf(self.y) + (1 - self.shares) * cdf(self.y - 1)
        return np.asarray(special.ndtri(np.clip(level, 1e-15, 1 - 1e-15)))

    def logpdf(self, eta: Any, dispersion: Any) -> Array:
        logit, total, n = self._logit(eta), 1 / dispersion - 1, self.trials
        if self.is_binary:
            return np.asarray(BINOMIAL.logpdf(self.y, {"mu": logit}))
        a, b = total * special.expit(logit), total * special.expit(-logit)
        ways = -np.log(n + 1) - special.betaln(self.y + 1, n - self.y + 1)
        return np.asarray(ways + special.betaln(self.y + a, n - self.y + b) - special.betaln(a, b))

    def stray_logpdf(self, eta: Array, dispersion: float) -> Array:
        return np.asarray(-np.log(self.trials + 1))

    def _bounded(self, dispersion: Any) -> Any:
        return np.clip(dispersion, NO_OVERDISPERSION, 0.9)
