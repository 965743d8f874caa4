"""The bulk's own model: the formula, mended for everyday misfit, fitted without the outliers.

Everything here is learned from rows that agree with the fit so far, so it follows a bend out
along a continuum but cannot swallow a subgroup.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gdpar.core.arrays import Array
from gdpar.diagnostics.regimes import Regimes
from gdpar.diagnostics.regression import CUT, Regression, Trimmed
from gdpar.diagnostics.repairs import Repair, find_repairs
from gdpar.diagnostics.response import Measured
from gdpar.diagnostics.sample import Sample
from gdpar.diagnostics.spread import Spread, learn_spread
from gdpar.diagnostics.units import UnitModel


def _design(sample: Sample, repairs: tuple[Repair, ...], regimes: Regimes) -> tuple[Array, Array]:
    if not repairs and not regimes:
        return sample.x, sample.ridge
    x = np.column_stack([sample.x, *(r.values(sample) for r in repairs), regimes.columns(sample)])
    return x, np.append(sample.ridge, np.zeros(x.shape[1] - len(sample.ridge)))


@dataclass(frozen=True)
class Bulk:
    sample: Sample
    regression: Regression
    """Its columns are the sample's, then the repairs', then the regimes'."""
    fit: Trimmed
    regimes: Regimes = field(default_factory=Regimes)
    repairs: tuple[Repair, ...] = ()
    spread: Spread = field(default_factory=Spread)
    units: UnitModel | None = None
    barred: Any = False
    """Rows that have no say in the fit, however well they agree with it."""

    @classmethod
    def start(cls, sample: Sample, regimes: Regimes | None = None, barred: Any = False) -> "Bulk":
        """The formula as it stands, from a high-breakdown start."""
        sample, regimes = sample.given(None), regimes or Regimes()
        regression = Regression(sample.response, *_design(sample, (), regimes))
        fit = regression.high_breakdown(sample, barred)
        bulk = cls(sample, regression, fit, regimes, barred=barred)
        return bulk if sample.unit is None else bulk._given_units()._given_units()

    def _given_units(self) -> "Bulk":
        """With each row's unit effect, as the unit's other rows show it, in the offset."""
        marginal, fit = self.sample.given(None), self.fit
        units, effects = UnitModel.learn(marginal, fit.eta, fit.dispersion, self.units)
        sharper = replace(self, fit=replace(fit, dispersion=units.dispersion))
        return sharper.refit(sample=marginal.given(effects), units=units)

    @property
    def timeless(self) -> int:
        """How many leading columns do not belong to the regimes."""
        return self.sample.x.shape[1] + len(self.repairs)

    @property
    def mendings(self) -> int:
        """How many terms the mean and the spread have gained."""
        return len(self.repairs) + len(self.spread.terms)

    @property
    def regime_signal(self) -> Array:
        """What the regimes add to each row's fitted mean."""
        return self.regression.x[:, self.timeless :] @ self.fit.coef[self.timeless :]

    @cached_property
    def linearised(self) -> tuple[Array, Array]:
        """Each row's residual on the link scale, and the inverse of its variance."""
        return self.regression.linearise(self.fit)

    @property
    def residual_sd(self) -> float:
        """One over the root of the mean Fisher weight: the unit of every size."""
        return float(self.linearised[1].mean() ** -0.5)

    def refit(self, kept: Array | None = None, **changes: Any) -> "Bulk":
        """The fit after a change of sample, regimes, repairs or spread."""
        new, eta = replace(self, **changes), self.fit.eta
        design = _design(new.sample, new.repairs, new.regimes)
        regression = Regression(new.sample.response, *design, new.spread.pattern(new.sample, eta))
        kept = self.fit.kept if kept is None else kept
        fit = regression.settle(eta, self.fit.dispersion, kept, CUT, new.barred)
        return replace(new, regression=regression, fit=fit)

    def repaired(self, rows: Array, fewest: int, offered: Sequence[Repair] = ()) -> "Bulk":
        """With the terms of the mean that some rows call for."""
        (residual, weight), model = self.linearised, self.regression
        found = find_repairs(
            self.sample,
            model.x,
            model.ridge,
            residual,
            weight * rows,
            fewest,
            self.repairs,
            offered,
        )
        return self.refit(rows, repairs=(*self.repairs, *found)) if found else self

    def respread(self, **window: float) -> "Bulk":
        """With the spread that the rows call for."""
        if self.sample.response.is_binary:
            return self
        usable = np.broadcast_to(~np.asarray(self.barred), len(self.sample))
        spread = learn_spread(self.sample, self.fit.eta, self.fit.z, self.spread, usable, **window)
        return self.refit(spread=spread) if spread.terms else self

    def mended(self) -> "Bulk":
        """Mend the mean and the spread in turn, until the bulk asks for nothing more."""
        bulk, fewest = self, max(8, min(len(self.sample) // 40, 60))
        for _ in range(5):
            before = bulk.mendings
            for _ in range(4):  # each mended fit takes in more of a bent tail
                earlier, bulk = bulk, bulk.repaired(bulk.fit.kept, fewest)
                if bulk is earlier:
                    break
            bulk = bulk.respread()
            if bulk.mendings == before:
                break
        return bulk._given_units() if bulk.units and bulk.repairs else bulk

    def on(self, sample: Sample) -> "Bulk":
        """The same model, evaluated on the larger sample that this one was drawn from."""
        if len(sample) == len(self.sample):
            return self
        x, ridge = _design(sample, self.repairs, self.regimes)
        if self.units:
            sample = sample.given(self.units.effects(sample, x @ self.fit.coef))
        pattern = self.spread.pattern(sample, x @ self.fit.coef)
        regression = Regression(sample.response, x, ridge, pattern)
        fit = regression.standing(self.fit.coef, self.fit.inverse, self.fit.dispersion, False)
        fit = replace(fit, kept=np.abs(fit.z) < CUT)
        return replace(self, sample=sample, regression=regression, fit=fit, barred=False)

    def rows(self, rows: Array) -> "Bulk":
        """The same fit, on some of its rows."""
        sample, model, fit = self.sample.take(rows), self.regression, self.fit
        pattern = model.pattern[rows] if np.ndim(model.pattern) else model.pattern
        regression = Regression(sample.response, model.x[rows], model.ridge, pattern)
        fit = replace(fit, eta=fit.eta[rows], z=fit.z[rows], kept=fit.kept[rows])
        return replace(self, sample=sample, regression=regression, fit=fit, barred=False)

    def within(self, sample: Sample) -> "Bulk":
        """The same terms, refitted to another view of the outcome on some of the rows."""
        return self.rows(np.searchsorted(self.sample.rows, sample.rows)).refit(sample=sample)

    def loglik(self) -> Array:
        """Each row's log density, with the spread's pattern acting on its quantile residual."""
        response, fit, pattern = self.sample.response, self.fit, self.regression.pattern
        z = response.z(fit.eta, fit.dispersion)
        stretch = (z**2 - (z / pattern) ** 2) / 2 - np.log(pattern)
        return np.asarray(response.logpdf(fit.eta, fit.dispersion) + stretch)

    def robust_loglik(self, stray: float = 0.03) -> Array:
        """The same with a share of stray rows, so that no single row decides a comparison."""
        parts = self.loglik() + np.log1p(-stray), self.stray_loglik() + np.log(stray)
        return np.asarray(np.logaddexp(*parts))

    def stray_loglik(self) -> Array:
        width = self.fit.dispersion
        if isinstance(self.sample.response, Measured):
            width = width * self.regression.pattern
        return self.sample.response.stray_logpdf(self.fit.eta, width)
