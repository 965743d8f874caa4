"""What a family is: one density, written once for NumPy, PyTensor and torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params

# Information by pair of parameters, in the family's order. A missing pair is zero.
Information = dict[tuple[str, str], Any]


@dataclass(frozen=True)
class Ops:
    """The array functions that a density may call, so that any backend can supply its own."""

    exp: Callable[[Any], Any]
    log: Callable[[Any], Any]
    log1p: Callable[[Any], Any]
    expm1: Callable[[Any], Any]
    lgamma: Callable[[Any], Any]
    softplus: Callable[[Any], Any]
    where: Callable[[Any, Any, Any], Any]
    floor: Callable[[Any], Any]
    log_ndtr: Callable[[Any], Any]
    summed: Callable[[Callable[[Any], Any], int, Any], Any]
    """A function's sum over 0, 1, ... up to a count. Its values are like the last argument."""


def _softplus(x: Any) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _summed(function: Callable[[Any], Any], count: int, like: Any) -> Any:
    return sum(map(function, range(count)))


NUMPY = Ops(
    np.exp,
    np.log,
    np.log1p,
    np.expm1,
    special.gammaln,
    _softplus,
    np.where,
    np.floor,
    special.log_ndtr,
    _summed,
)

LINKS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "identity": (lambda mean: mean, lambda theta: theta),
    "log": (np.log, np.exp),
    "logit": (special.logit, special.expit),
}


class Density(ABC):
    """All that the solver needs of a distribution. Every parameter is handled on its link scale."""

    name: ClassVar[str]
    links: ClassVar[dict[str, str]]
    """The link of each parameter; "mu" comes first."""
    discrete: ClassVar[bool] = False
    dispersion: ClassVar[tuple[str, float] | None] = None
    """The parameter that scales the mean's information, and the power at which it does."""
    dispersion_factors_out: ClassVar[bool] = False
    """Whether the mean's estimate is the same at any dispersion."""
    symmetric: ClassVar[bool] = False
    """Whether errors are added to "mu", and are as likely up as down."""
    incidental: ClassVar[bool] = False
    """Whether many fixed effects bias the other estimates, beyond what REML corrects."""
    scoring_can_cycle: ClassVar[bool] = False
    """Whether far outcomes hold so much more than the expected information that steps overshoot."""
    bounds: ClassVar[dict[str, tuple[float, float]]] = {}
    """Limits for parameters whose estimate may lie at infinity."""

    @property
    def parameters(self) -> list[str]:
        return list(self.links)

    @property
    def link(self) -> str:
        return self.links["mu"]

    @property
    def limits(self) -> dict[str, tuple[float, float]]:
        return self.bounds

    @abstractmethod
    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any: ...

    @abstractmethod
    def weight(self, p: Params) -> Any:
        """The Fisher information that one row holds about "mu"."""

    def stride(self, p: Params) -> float:
        """A large step in "mu": 1 on a log or logit scale, and otherwise one row's noise."""
        return float(np.mean(self.weight(p))) ** -0.5 if self.link == "identity" else 1.0

    def dispersions(self, y: Array, p: Params) -> Params:
        """The parameters that act as the dispersion, each with its share in every row."""
        return {self.dispersion[0]: 1.0} if self.dispersion else {}

    def linked(self, y: Array, p: Params) -> Array:
        """The outcome carried to the link scale, finite at the edges of its range."""
        return np.asarray(LINKS[self.link][0](y))

    def side(self, y: Array, p: Params) -> Array | None:
        """-1 or 1 for the outcomes that would be likeliest with "mu" at that infinity, else 0.
        None if there can be no such outcomes."""
        return None

    def start(self, y: Array, p: Params) -> Params:
        """Rough constants for the parameters other than "mu", given a rough "mu"."""
        return {}

    def derivatives(self, y: Array, p: Params) -> tuple[Params, Information]:
        """Each row's scores and information. A family may give the information's expectation."""
        return self.observed(y, p)

    def observed(self, y: Array, p: Params) -> tuple[Params, Information]:
        """Each row's scores and observed information."""
        return by_differences(lambda moved: self.logpdf(y, moved), p, self.parameters)

    def missing(self, y: Array, p: Params, jacobians: Any) -> Any:
        """By how much the rows' information overstates the whole likelihood's, as a matrix."""
        return 0.0


def by_differences(
    function: Callable[[Params], Any], p: Params, names: list[str]
) -> tuple[Params, Information]:
    """A function's first derivatives, and minus its second, by central differences."""
    step = 1e-3

    def at(**moves: int) -> Any:
        return function(p | {name: p[name] + step * by for name, by in moves.items()})

    centre, scores, bends, information = at(), {}, {}, {}
    for name in names:
        up, down = at(**{name: 1}), at(**{name: -1})
        scores[name] = (up - down) / (2 * step)
        bends[name] = up + down - 2 * centre
        information[name, name] = -bends[name] / step**2
    for a, b in combinations(names, 2):
        both = at(**{a: 1, b: 1}) + at(**{a: -1, b: -1}) - 2 * centre
        information[a, b] = (bends[a] + bends[b] - both) / (2 * step**2)
    return scores, information


class Family(Density):
    """An outcome's distribution, as a user's model has it."""

    support: ClassVar[str]
    """The outcome's range, in words."""
    has_zeros: ClassVar[bool] = False
    """Whether a continuous outcome is exactly zero with some chance."""
    tails_on: ClassVar[tuple[str, ...]] = ()
    """The paths on which `log_tail` works, which censoring needs."""
    has_trials: ClassVar[bool] = False
    describes_mean: ClassVar[bool] = True
    """Whether the fit aims at the outcome's mean, and not at a middle such as that of its log."""
    scale: tuple[float, ...] = ()
    """The numbers that ordered levels stand for."""
    overdispersed: ClassVar[str | None] = None
    """The family that adds a dispersion to this one, and keeps its mean."""

    @property
    def title(self) -> str:
        """The name that the user gave, without what the formula or the data added to it."""
        return self.name.removeprefix("censored ").split()[0]

    @property
    def spread(self) -> str | None:
        """The parameter that sets how far outcomes scatter about a given mean."""
        return next((name for name in ("sigma", "shape", "phi") if name in self.links), None)

    @property
    def sets_zeros_apart(self) -> bool:
        """Whether the battery judges the zeros separately from the other outcomes."""
        return self.has_zeros or "zero" in self.links

    def observed(self, y: Array, p: Params) -> tuple[Params, Information]:
        if self.link != "identity":
            return super().observed(y, p)
        # In units of each row's spread about its mean, so that one step suits any outcome.
        spread = np.exp(p["sigma"])
        z, standard = (y - p["mu"]) / spread, p | {"mu": 0.0, "sigma": 0.0}
        scores, information = by_differences(lambda p: self.logpdf(z, p), standard, self.parameters)
        scores["mu"] = scores["mu"] / spread
        return scores, {pair: v / spread ** pair.count("mu") for pair, v in information.items()}

    @abstractmethod
    def cdf(self, y: Any, p: Params) -> Any: ...

    @abstractmethod
    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        """One outcome for each entry of `p["mu"]`."""

    @abstractmethod
    def contains(self, y: Array, p: Params) -> Array:
        """Which outcomes lie in the family's range."""

    def log_tail(self, y: Any, p: Params, side: Any, ops: Ops = NUMPY) -> Any:
        """The log chance of an outcome above y where `side` is 1, and below it where that is -1."""
        raise NotImplementedError

    def mean(self, p: Params) -> Any:
        return LINKS[self.link][1](p["mu"])

    def quantile(self, level: Any, p: Params) -> Array:
        return self.invert(lambda y: self.cdf(y, p), level, p)

    def invert(self, cdf: Callable[[Array], Any], level: Any, p: Params) -> Array:
        """The smallest outcome at which `cdf` reaches `level`, by bisection from around `p`."""
        shape = np.broadcast_shapes(np.shape(level), *map(np.shape, p.values()))
        if self.discrete:
            low, high = (
                np.full(shape, -1.0),
                np.ceil(np.fmin(np.broadcast_to(self.mean(p), shape), 1e15)) + 1,
            )
            while (short := (cdf(high) < level) & (high < 1e15)).any():
                low, high = np.where(short, high, low), np.where(short, 2 * high, high)
            while (high - low > 1).any():
                middle = np.ceil((low + high) / 2)
                short = cdf(middle) < level
                low, high = np.where(short, middle, low), np.where(short, high, middle)
            return high
        # The search runs on asinh of the standardised link scale, which spans the widest tails.
        outcome, spread = LINKS[self.link][1], self.weight(p) ** -0.5
        at, step = np.zeros(shape), 6.0
        with np.errstate(all="ignore"):
            for _ in range(30):
                at += np.where(cdf(outcome(p["mu"] + spread * np.sinh(at))) < level, step, -step)
                step /= 2
            found = outcome(p["mu"] + spread * np.sinh(at))
            if self.has_zeros:
                found = np.where(cdf(np.zeros(shape)) >= level, 0, found)
        return np.asarray(found)

    def level(self, y: Array, p: Params, share: Any) -> Any:
        """The distribution function or, for an outcome with a chance of its own, the point `share`
        of the way up its step."""
        level = self.cdf(y, p)
        return level - (1 - share) * np.exp(self.logpdf(y, p)) if self.discrete else level

    def quantile_residuals(self, y: Array, p: Params, share: Any = 0.5) -> Array:
        """Normal scores of the outcome. Uniform shares make them exactly normal under the model."""
        level = self.level(y, p, share)
        return np.asarray(special.ndtri(np.clip(level, 1e-15, 1 - 1e-15)))


def log_spread(residuals: Array) -> float:
    """The log of the root mean square, kept finite for a perfect fit."""
    return float(np.log(np.sqrt(np.mean(residuals**2)) + 1e-150))
