"""Each unit's own level, and its own slopes where those clearly vary."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, mean_by, sum_by
from gdpar.core.evidence import Evidence
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.covariates import Covariates
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.outcome import Outcome
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.null.sample import UNCOUNTED, Sample, with_scores
from gdpar.model.families import FAMILIES, get_family

MOST_SLOPES = 3


@dataclass(frozen=True)
class Slopes:
    """Each unit's own least-squares slope on one plain column, less the shared one."""

    column: int
    estimate: Array
    information: Array
    variance: float
    """Between units, by DerSimonian and Laird's moments."""
    pvalue: float


@dataclass(frozen=True)
class Units:
    """A null model with an effect for each unit, taken apart into rows and units."""

    model: Model
    unit: Array
    deviation: Array
    """Each row's working residual, with its unit's effect in it."""
    weight: Array
    variance: float
    slopes: list[Slopes]

    @classmethod
    def of(cls, model: Model, level: float) -> "Units":
        """Slopes count as varying where Cochran's Q shows it at `level`."""
        unit, solution, residuals = model.sample.unit, model.solution, Residuals.of(model)
        assert unit is not None and solution is not None
        # A contaminated row says next to nothing about its unit.
        weight = residuals.weight * (1 - model.posterior.background[0] + 1e-3)
        if model.sample.weight is not None:
            weight = np.where(model.sample.weight > UNCOUNTED, weight, weight * UNCOUNTED)
        reach = 4 * thresholds.OUTLYING * residuals.scale / residuals.retained
        deviation = np.clip(residuals.working, -reach, reach) + solution.unit_effects[unit]
        units = cls(model, unit, deviation, weight, solution.unit_sd**2, [])
        found = sorted(map(units._slopes, range(len(model.sample.names))), key=lambda s: s.pvalue)
        return replace(
            units, slopes=[s for s in found if s.pvalue * len(found) < level][:MOST_SLOPES]
        )

    def _total(self, values: Array) -> Array:
        return np.bincount(self.unit, values)

    def _mean(self, values: Array) -> Array:
        return self._total(self.weight * values) / self._total(self.weight)

    def _slopes(self, column: int) -> Slopes:
        x = self.model.sample.plain[:, column]
        within = x - self._mean(x)[self.unit]
        information = self._total(self.weight * within**2)
        information *= information > 1e-9 * self._total(self.weight)
        estimate = self._total(self.weight * within * self.deviation) / (information + 1e-300)
        estimate *= information > 0
        q, df = information @ estimate**2, np.count_nonzero(information) - 1
        pvalue = float(special.chdtrc(df, q)) if df > 0 else 1.0
        return Slopes(
            column, estimate, information, (q - df) / (information.sum() + 1e-300), pvalue
        )

    def confounded(self, level: float) -> list[int]:
        """The plain columns whose slope between units differs from that within them, by enough to
        move the estimate half a standard error (Mundlak, 1978)."""
        x = self.model.sample.plain
        means = sum_by(self.unit, x * self.weight[:, None], self.unit.max() + 1)
        means /= (totals := self._total(self.weight))[:, None]
        within, root = x - means[self.unit], (self.variance + 1 / totals) ** -0.5
        between = (means - np.average(means, 0, root**2)) * root[:, None]
        both = np.flatnonzero((within.std(axis=0) > 1e-6) & (means.std(axis=0) > 1e-6))
        if not len(both) or len(means) <= x.shape[1] + thresholds.FEWEST["spare"]:
            return []
        inside = np.linalg.pinv((within.T * self.weight) @ within, 1e-10)
        across = np.linalg.pinv(between.T @ between, 1e-10)
        own = inside @ (within.T @ (self.weight * self.deviation))
        gap = across @ (between.T @ (root * self._mean(self.deviation))) - own
        pvalues = special.chdtrc(1, gap[both] ** 2 / (inside + across).diagonal()[both])
        large = own[both] ** 2 > inside.diagonal()[both] / 4
        return both[large & (pvalues * len(both) < level)].tolist()

    def rows(self) -> Sample:
        """The rows, each less its unit's effects as the unit's other rows predict them. A row's
        own noise is then not shrunk, however few rows its unit has."""
        sample, count = self.model.sample, int(self.unit.max()) + 1
        x = np.column_stack(
            [np.ones(len(sample)), *(sample.plain[:, s.column] for s in self.slopes)]
        )
        prior = np.diag([1 / self.variance, *(1 / s.variance for s in self.slopes)])
        weighted = x * self.weight[:, None]
        products = sum_by(self.unit, (weighted[:, :, None] * x[:, None]).reshape(len(x), -1), count)
        covariance = np.linalg.inv(products.reshape(count, *prior.shape) + prior)[self.unit]
        reach = np.einsum("ni,nij->nj", x, covariance)
        effect = np.sum(
            reach * sum_by(self.unit, weighted * self.deviation[:, None], count)[self.unit], 1
        )
        leverage = np.minimum(np.sum(reach * weighted, axis=1), 1 - 1e-6)
        outcome = sample.outcome.less((effect - leverage * self.deviation) / (1 - leverage))
        wider = -np.log1p(-leverage) / 2 * (not outcome.binary)
        outcome = replace(outcome, log_spread=outcome.log_spread + wider - wider.mean())
        return replace(sample, outcome=outcome, unit=None)

    def levels(self, evidence: Evidence) -> Sample | None:
        """The units' levels. None if the user's terms give each unit a level of its own."""
        model, family, rows = self.model, get_family(evidence.family), self.model.sample.rows
        noise = 1 / self._total(self.weight)
        if np.mean(self._mean(self.deviation) ** 2 / noise) < 0.1:
            return None
        if family.discrete:
            # The mean of a few discrete outcomes is lumpy. Their sum has known steps.
            regimes = (
                model.effect("mu", model.of_kind("mu", "season", "regime"))
                * model.sample.outcome.scale
            )
            params = evidence.take(rows).params
            params = params | {"mu": params["mu"] + regimes - regimes.mean()}
            mean = self._total(family.mean(params))
            if family.link == "log":
                total, sums = FAMILIES["poisson"], {"mu": np.log(mean)}
            else:
                trials = self._total(np.broadcast_to(params.get("trials", 1.0), len(rows)))
                total, sums = (
                    FAMILIES["binomial"],
                    {"mu": special.logit(mean / trials), "trials": trials},
                )
            return self._sample(
                evidence, Outcome.of(total, self._total(evidence.y[rows]), sums, sums["mu"])
            )
        # Smooths that mostly tell units apart are fitted again among the units, where a subgroup
        # of units competes with them.
        effects = (model.effect("mu", [t]) for t in model.terms["mu"] if t.ridge is None)
        between = sum(e for e in effects if _is_between(e, self._mean(e)))
        level = self._mean(self.deviation + between)
        return self._sample(evidence, _measured(level, self.variance + noise))

    def of_slopes(self, evidence: Evidence, slopes: Slopes) -> Sample:
        variance = slopes.variance + 1 / (slopes.information + 1e-300)
        known = np.flatnonzero(slopes.information > 0.05 * slopes.information.mean())
        return self._sample(evidence, _measured(slopes.estimate[known], variance[known]), known)

    def _sample(self, evidence: Evidence, outcome: Outcome, known: Array | None = None) -> Sample:
        sample, count = self.model.sample, int(self.unit.max()) + 1
        known, own = np.arange(count) if known is None else known, sample.covariates

        def means(values: Array) -> Array:
            return mean_by(self.unit, values, count)[known]

        x = means(sample.plain)
        between = np.flatnonzero(_is_between(sample.plain, x))
        between = between[: len(between) * (len(between) <= len(known) // 5)]
        columns = [
            (name, variable, means(values).round(12 - int(np.log10(np.abs(values).max()))))
            for name, variable, values in zip(own.names, own.variables, own.x.T)
            if means(values).std() > 1e-6 * values.std()
        ]
        assert evidence.table.unit
        codes = np.empty(count, int)
        codes[self.unit] = evidence.table.unit.codes[sample.rows]
        return Sample(
            outcome,
            x[:, between],
            [sample.names[j] for j in between],
            np.empty(0),
            Covariates.of_columns(columns, len(known)),
            codes[known],
            with_scores(means(sample.fitted[:, 0])),
            weight=None
            if sample.weight is None
            else means(sample.weight**2) / means(sample.weight),
        )


def _is_between(values: Array, means: Array) -> Array:
    """Whether most of a column's variance lies between units."""
    return np.asarray(means.var(axis=0) > values.var(axis=0) / 2)


def _measured(values: Array, variance: Array) -> Outcome:
    return Outcome.of(FAMILIES["gaussian"], values, {"mu": 0.0, "sigma": np.log(variance) / 2})
