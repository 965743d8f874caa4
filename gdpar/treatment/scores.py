"""Each row's part in the effect: the orthogonal scores of Chernozhukov and others (2018)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.records import Estimate, Population
from gdpar.core.table import Table
from gdpar.model.robust import of_means
from gdpar.stats.intervals import Marginals
from gdpar.treatment.design import Design
from gdpar.treatment.nuisance import Expected


@dataclass(frozen=True)
class Scores:
    """The effect in any set of rows is the sum of their `signal` over the sum of their `weight`."""

    table: Table
    y: Array
    dose: Array
    surprise: Array
    """The treatment, less what the covariates lead one to expect."""
    signal: Array
    weight: Array
    """With a mean of one."""
    fitted: Array
    """The expected outcome, at the row's own treatment."""
    otherwise: Array | None
    """For a yes/no treatment, that in the other arm."""

    @classmethod
    def of(cls, design: Design, expected: Expected, table: Table, rows: Array) -> Scores:
        """Augmented inverse-probability weighting, or Robinson's partially linear regression."""
        y, dose, chance = expected.y[rows], design.dose[rows], expected.treatment[rows]
        surprise, means = dose - chance, expected.outcomes[:, rows]
        if design.binary:
            fitted, otherwise = np.where(dose == 1, means[::-1], means)
            signal = means[1] - means[0] + surprise / (chance * (1 - chance)) * (y - fitted)
            return cls(table, y, dose, surprise, signal, np.ones(len(y)), fitted, otherwise)
        variance = np.mean(surprise**2)
        signal = surprise * (y - means[0]) / variance
        fitted = means[0] + signal.mean() * surprise
        return cls(table, y, dose, surprise, signal, surprise**2 / variance, fitted, None)

    @cached_property
    def average(self) -> Marginals:
        return self.within(np.zeros(len(self.y), int))

    @property
    def effect(self) -> float:
        return float(self.average.estimate[0])

    @cached_property
    def sd(self) -> float:
        """An effect that moves the outcome by one residual sd: from no to yes, or over the two sd
        of a dose that this step spans."""
        step = 1.0 if self.otherwise is not None else 2 * self.surprise.std()
        return float(np.std(self.y - self.fitted) / step) + 1e-300

    def within(self, codes: Array) -> Marginals:
        """The effect in each of some sets of rows."""
        totals = np.bincount(codes, self.weight)
        effects = np.bincount(codes, self.signal) / totals
        left = (self.signal - effects[codes] * self.weight) * (len(codes) / totals)[codes]
        found = of_means([left * (codes == k) for k in range(len(totals))], self.table)
        return Marginals(effects, np.sqrt(found.variance), found.df)

    def populations(self, codes: Array, names: list[str]) -> list[Population]:
        found, sizes = self.within(codes), np.bincount(codes)
        figures = zip(names, sizes, found.estimate, found.se, *found.limits())
        return [
            Population(
                label=name,
                rows=int(rows),
                share=rows / len(codes),
                reference=Estimate(estimate=estimate, se=se, lower=lower, upper=upper),
            )
            for name, rows, estimate, se, lower, upper in figures
        ]
