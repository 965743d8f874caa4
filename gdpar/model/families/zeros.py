"""Count families with a share of zeros of their own, built on the plain count families."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params
from gdpar.model.families.base import NUMPY, Family, Information, Ops, by_differences
from gdpar.model.families.counts import NegativeBinomial, Poisson


class ZeroModified(Family):
    """Zero with its own probability; otherwise the plain count, rescaled to fill the rest."""

    count: ClassVar[Poisson]
    support = Poisson.support
    discrete = True
    incidental = True
    bounds: ClassVar = NegativeBinomial.bounds | {"zero": (-12.0, 12.0)}

    def log_scale(self, p: Params, ops: Ops = NUMPY) -> Any:
        """The log of the factor on the plain family's probability of each positive count."""
        return -ops.softplus(p["zero"])

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        return ops.where(y > 0, self.count.logpdf(y, p, ops), 0.0) + self._rest(y, p, ops)

    def _rest(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        """The log probability of a zero, and of any other count less the plain family's."""
        scale = self.log_scale(p, ops)
        positive = scale + ops.log(-ops.expm1(self.count.log_zero(p, ops) - 1e-300))
        return ops.where(y > 0, scale, ops.log(1e-300 - ops.expm1(positive)))

    def observed(self, y: Array, p: Params) -> tuple[Params, Information]:
        scores, information = by_differences(lambda p: self._rest(y, p), p, self.parameters)
        plain_scores, plain_information = self.count.observed(y, p)
        scores |= {k: scores[k] + (y > 0) * value for k, value in plain_scores.items()}
        information |= {k: information[k] + (y > 0) * v for k, v in plain_information.items()}
        return scores, information

    def cdf(self, y: Any, p: Params) -> Any:
        return 1 - np.exp(self.log_scale(p)) * (1 - self.count.cdf(y, p))

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        return self.quantile(rng.random(np.shape(p["mu"])), p)

    def mean(self, p: Params) -> Any:
        return np.exp(self.log_scale(p) + p["mu"])

    def weight(self, p: Params) -> Any:
        return special.expit(-p["zero"]) * self.count.weight(p)

    def contains(self, y: Array, p: Params) -> Array:
        return self.count.contains(y, p)

    def side(self, y: Array, p: Params) -> Array:
        return self.count.side(y, p)

    def linked(self, y: Array, p: Params) -> Array:
        return self.count.linked(np.where(y > 0, y, y.sum() / max((y > 0).sum(), 1)), p)

    def start(self, y: Array, p: Params) -> Params:
        zero = special.logit(np.clip(np.mean(y == 0), 0.02, 0.9))
        return dict.fromkeys(self.parameters[1:], 1.0) | {"zero": zero}


class Hurdle(ZeroModified):
    """All zeros come from the zero share."""

    def side(self, y: Array, p: Params) -> Array:
        return -1.0 * (y <= 1)

    def log_scale(self, p: Params, ops: Ops = NUMPY) -> Any:
        return -ops.softplus(p["zero"]) - ops.log(-ops.expm1(self.count.log_zero(p, ops)))


class ZeroInflatedPoisson(ZeroModified):
    name = "zip"
    overdispersed = "zinb"
    count = Poisson()
    links: ClassVar = Poisson.links | {"zero": "logit"}


class ZeroInflatedNegativeBinomial(ZeroModified):
    name = "zinb"
    count = NegativeBinomial()
    links: ClassVar = NegativeBinomial.links | {"zero": "logit"}


class HurdlePoisson(Hurdle, ZeroInflatedPoisson):
    name = "hurdle_poisson"
    overdispersed = "hurdle_negbin"


class HurdleNegativeBinomial(Hurdle, ZeroInflatedNegativeBinomial):
    name = "hurdle_negbin"
