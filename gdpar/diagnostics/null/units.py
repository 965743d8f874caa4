"""The levels of each random grouping as individuals: their own means, and their own slopes where
those clearly vary. Here they are all called units."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params, mean_by, sum_by
from gdpar.core.evidence import Evidence
from gdpar.core.groupings import Grouping, lies_within, same_levels
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.covariates import Covariates
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.outcome import Outcome
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.null.sample import UNCOUNTED, Sample, with_scores
from gdpar.diagnostics.null.slopes import Slopes, slopes_of, spanned, with_slope
from gdpar.model.families import FAMILIES, Family, get_family, ordinal_on
from gdpar.stats.effects import Effects

MOST_SLOPES = 3


def working_rows(model: Model) -> tuple[Array, Array]:
    """Each row's working residual, with wild ones pulled in, and its weight."""
    residuals = Residuals.of(model)
    # A contaminated row says next to nothing about its unit.
    weight = residuals.weight * (1 - model.posterior.background[0] + 1e-3)
    if model.sample.weight is not None:
        weight = np.where(model.sample.weight > UNCOUNTED, weight, weight * UNCOUNTED)
    reach = 4 * thresholds.OUTLYING * residuals.scale / residuals.retained
    return np.clip(residuals.working, -reach, reach), weight


@dataclass(frozen=True)
class Units:
    """One random grouping of a null model, or the user's units where those have fixed effects."""

    model: Model
    grouping: Grouping
    deviation: Array
    """Each row's working residual, with the effects of its unit and of any levels within that."""
    beside: Array
    """What the other groupings' effects add to each row."""
    weight: Array
    variance: Array
    """That those effects give to each unit's mean."""
    slopes: list[Slopes]

    @classmethod
    def of(cls, model: Model, level: float) -> list[Units]:
        """The finest first. Slopes count as varying where Cochran's Q shows it at `level`."""
        assert model.solution is not None
        effects, values, found = model.solution.effects, model.solution.values, []
        if effects is None:
            return []
        unit, places = model.sample.unit, effects.random
        if unit is not None and not any(
            same_levels(effects.groupings[k].codes, unit) for k in places
        ):
            places = sorted(
                [
                    *places,
                    *(k for k, own in enumerate(effects.groupings) if same_levels(own.codes, unit)),
                ]
            )
        residual, weight = working_rows(model)
        added = [own.on_rows(values[at]) for own, at in zip(effects.groupings, effects.slices)]
        for k in places:
            own = effects.groupings[k]
            inner = [j for j in places if lies_within(effects.groupings[j].codes, own.codes)]
            mine = np.sum([added[j] for j in inner], axis=0)
            variance = np.sum([_of_means(effects, j, own, weight) for j in inner], axis=0)
            plain, effect = model.sample.plain, values[effects.slices[k]]
            tested = slopes_of(own, effect, plain, residual, weight)
            varying = [s for s in tested if s.pvalue * len(tested) * len(places) < level]
            beside, slopes = sum(added) - mine, varying[:MOST_SLOPES]
            found.append(cls(model, own, residual + mine, beside, weight, variance, slopes))
        return found

    @property
    def unit(self) -> Array:
        return self.grouping.codes

    @property
    def are_clusters(self) -> bool:
        """Whether these are the user's `unit=`."""
        unit = self.model.sample.unit
        return unit is not None and same_levels(self.unit, unit)

    @property
    def have_own_levels(self) -> bool:
        """Whether fixed effects leave the units no level to compare."""
        fixed = (own for own in self.model.sample.groupings if own.fixed)
        return any(lies_within(own.codes, self.unit) for own in fixed)

    def beyond(self, grouping: Grouping) -> list[Slopes]:
        """The varying slopes that a grouping of the same levels has no effects for."""
        modelled = spanned(grouping, self.model.sample.plain)
        return [own for own in self.slopes if not modelled[own.column].any()]

    def individual(self, evidence: Evidence) -> Array:
        """The unit of each of the evidence's rows."""
        named = (own for own in evidence.groupings if not own.fixed)
        whole = next((own for own in named if own.name == self.grouping.name), evidence.table.unit)
        assert whole is not None
        return whole.codes

    def _total(self, values: Array) -> Array:
        return np.bincount(self.unit, values)

    def _mean(self, values: Array) -> Array:
        return self._total(self.weight * values) / self._total(self.weight)

    def confounded(self, level: float) -> list[int]:
        """The plain columns whose slope between units differs from that within them, by enough to
        move the estimate half a standard error (Mundlak, 1978)."""
        x = self.model.sample.plain
        means = sum_by(self.unit, x * self.weight[:, None], self.unit.max() + 1)
        means /= (totals := self._total(self.weight))[:, None]
        within, root = x - means[self.unit], (self.variance + 1 / totals) ** -0.5
        between = (means - np.average(means, 0, root**2)) * root[:, None]
        both = np.flatnonzero((within.std(axis=0) > 1e-6) & (means.std(axis=0) > 1e-6))
        if (
            self.grouping.fixed
            or not len(both)
            or len(means) <= x.shape[1] + thresholds.FEWEST["spare"]
        ):
            return []
        inside = np.linalg.pinv((within.T * self.weight) @ within, 1e-10)
        across = np.linalg.pinv(between.T @ between, 1e-10)
        own = inside @ (within.T @ (self.weight * self.deviation))
        gap = across @ (between.T @ (root * self._mean(self.deviation))) - own
        pvalues = special.chdtrc(1, gap[both] ** 2 / (inside + across).diagonal()[both])
        large = own[both] ** 2 > inside.diagonal()[both] / 4
        return both[large & (pvalues * len(both) < level)].tolist()

    def levels(self, evidence: Evidence) -> Sample | None:
        """The units' levels. None if the user's terms give each unit a level of its own."""
        model, family, rows = self.model, get_family(evidence.family), self.model.sample.rows
        noise = 1 / self._total(self.weight)
        if self.have_own_levels or np.mean(self._mean(self.deviation) ** 2 / noise) < 0.1:
            return None
        if family.discrete:
            # The mean of a few discrete outcomes is lumpy. Their sum has known steps.
            regimes = (
                model.effect("mu", model.of_kind("mu", "season", "regime"))
                * model.sample.outcome.scale
            )
            params = evidence.take(rows).params
            beside = self.beside * model.sample.outcome.scale
            params = params | {"mu": params["mu"] + regimes - regimes.mean() + beside}
            if family.scale:
                return self._sample(evidence, self._of_ranks(family, evidence.y[rows], params))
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

    def _of_ranks(self, family: Family, y: Array, params: Params) -> Outcome:
        """The effects at which each unit's expected total lies within half a step of its own."""
        places, total = ordinal_on(tuple(range(len(family.scale)))), self._total(y)
        edges, step = np.zeros((2, len(total))), 16.0
        for _ in range(16):
            expected = [
                places.mean(params | {"mu": params["mu"] + own[self.unit]}) for own in edges
            ]
            edges += step * np.sign(
                total + np.array([[-0.5], [0.5]]) - list(map(self._total, expected))
            )
            step /= 2
        edges[1] = np.maximum(edges[1], edges[0] + step)
        ends = [total == 0, total == self._total(np.full(len(y), places.top))]
        variance = self.variance + 1 / self._total(self.weight)
        spread = np.sqrt(variance) * self.model.sample.outcome.scale
        return Outcome.between(np.where(ends, [[-np.inf], [np.inf]], edges), spread)

    def of_slopes(self, evidence: Evidence, slopes: Slopes) -> Sample | None:
        """None where a typical unit has few events. Its slope then takes a few values, in lumps."""
        events = np.median(self._total(self.weight)) / self.model.sample.outcome.scale**2
        if get_family(evidence.family).discrete and events < thresholds.FEWEST["events"]:
            return None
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
        codes = np.empty(count, int)
        codes[self.unit] = self.individual(evidence)[sample.rows]
        return Sample(
            outcome,
            x[:, between],
            [sample.names[j] for j in between],
            np.empty(0),
            Covariates.of_columns(columns, len(known)),
            codes[known],
            # A unit's fixed effect was fitted to its own outcomes, and would give them away.
            with_scores(means((evidence.theta - evidence.of_levels)[sample.rows])),
            weight=None
            if sample.weight is None
            else means(sample.weight**2) / means(sample.weight),
        )


def with_slopes(model: Model, level: float) -> tuple[Model, list[Units]]:
    """Refitted with the random slopes that the user's formula lacks, the clearest first. Without
    them, the spread grows with their covariates, and discounts the very rows that show them."""
    groupings = Units.of(model, level)
    for _ in range(MOST_SLOPES):
        own = model.sample.groupings
        for units in groupings:
            for slopes in units.beyond(units.grouping)[:1]:
                # A refit is dear, and a slope under a tenth of the noise hardly moves a spread.
                if slopes.variance * slopes.information.sum() > len(model.sample) / 10:
                    own = with_slope(own, units.grouping, model.sample.plain[:, slopes.column])
        if own is model.sample.groupings:
            break
        fuller = replace(model, sample=replace(model.sample, groupings=own)).fit()
        if not np.isfinite(fuller.score):
            break
        model, groupings = fuller, Units.of(fuller, level)
    return model, groupings


def _of_means(effects: Effects, k: int, outer: Grouping, weight: Array) -> Array:
    """The variance that a grouping's effects give to the means of the levels that it lies in."""
    inner, home = effects.groupings[k], np.zeros(effects.groupings[k].size, int)
    home[inner.codes] = outer.codes
    sums = inner.totals(weight).reshape(inner.size, -1) @ effects.roots[k]
    totals = np.bincount(outer.codes, weight)
    return np.asarray(np.bincount(home, np.sum(sums**2, axis=1), outer.size) / totals**2)


def _is_between(values: Array, means: Array) -> Array:
    """Whether most of a column's variance lies between units."""
    return np.asarray(means.var(axis=0) > values.var(axis=0) / 2)


def _measured(values: Array, variance: Array) -> Outcome:
    return Outcome.of(FAMILIES["gaussian"], values, {"mu": 0.0, "sigma": np.log(variance) / 2})
