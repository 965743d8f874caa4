"""Each row's deviation from its own component of a fitted model, in the forms that checks need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, mean_by
from gdpar.diagnostics.null.model import Model
from gdpar.model.families.sinh_arcsinh import RowTerms, SinhArcsinh
from gdpar.stats.ranks import even_shares


@dataclass(frozen=True)
class Residuals:
    model: Model
    centre: Array
    scale: Array

    @classmethod
    def of(cls, model: Model, subgroup: bool = True) -> Residuals:
        """Without `subgroup`, its members are measured from the nearest class, like all others."""
        found = model.posterior
        if model.components == 1:
            return cls(model, found.centre[0], found.scale[0])
        own, rows = found.labels, np.arange(len(model.sample))
        if model.subgroup and not subgroup:
            nearest = np.abs(found.terms.normal_score[:-1]).argmin(axis=0)
            own = np.where(own == model.classes, nearest, own)
        return cls(model, found.centre[own, rows], found.scale[own, rows])

    @property
    def law(self) -> SinhArcsinh:
        return self.model.posterior.law

    @cached_property
    def _terms(self) -> RowTerms:
        outcome = self.model.sample.outcome
        if outcome.edges is None:
            return self.law.exact((outcome.value - self.centre) / self.scale)
        return self.law.between((outcome.edges.T - self.centre) / self.scale)

    @property
    def scores(self) -> Array:
        """Normal scores under the fitted law or, for an interval, their mean over it."""
        return self._terms.normal_score

    @cached_property
    def retained(self) -> Array:
        """The share of an exact outcome's information that each row can be expected to retain: the
        mean among like rows, since a row's own share depends on its outcome."""
        outcome, n = self.model.sample.outcome, len(self.centre)
        if outcome.edges is None:
            return np.broadcast_to(1.0, n)
        key = (outcome.log_spread if np.ptp(outcome.log_spread) > 1e-9 else self.centre).round(9)
        count = int(np.clip(n // 50, 1, 11)) | 1
        bins = np.searchsorted(np.quantile(key, np.arange(1, count) / count), key)
        return np.asarray(mean_by(bins, self._terms.retained, count)[bins])

    @property
    def weight(self) -> Array:
        """The inverse variance of `working`."""
        return np.asarray(self.retained / self.scale**2)

    @property
    def working(self) -> Array:
        """Residuals on the outcome's scale, which a shift in the mean moves by as much."""
        outcome = self.model.sample.outcome
        if outcome.edges is None:
            return np.asarray(outcome.value - self.centre)
        return np.asarray(self.law.at(self.scores) * self.scale / self.retained)

    @cached_property
    def standardised(self) -> Array:
        """Residuals over their scale. Intervals are filled evenly by the fitted law, for the
        statistics that ties would fool."""
        outcome = self.model.sample.outcome
        if outcome.edges is None:
            return self.working / self.scale
        ends = (outcome.edges.T - self.centre) / self.scale
        # Each interval is mirrored into the lower half, so that the outcome's sign does not matter.
        side = np.where(self.scores > 0, -1.0, 1.0)
        low, high = np.sort(side * self.law.exact(np.clip(ends, -1e9, 1e9)).normal_score, axis=0)
        share = even_shares(np.abs(self.scores).round(6))
        level = share * special.ndtr(high) + (1 - share) * special.ndtr(low)
        inside = np.clip(special.ndtri(level), np.maximum(low, high - 8), high)
        return np.asarray(self.law.at(side * inside))
