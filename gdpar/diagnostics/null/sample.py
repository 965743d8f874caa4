"""The individuals under study, rows or units, in the form that the null model takes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array, effective, mixed_columns, renumber, standardise
from gdpar.core.evidence import Evidence
from gdpar.core.groupings import Grouping, with_unit
from gdpar.core.plan import Plan
from gdpar.core.table import Coded
from gdpar.core.times import elapsed
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.covariates import Covariates
from gdpar.diagnostics.null.outcome import Outcome
from gdpar.model.families import get_family
from gdpar.model.problem import multipliers
from gdpar.stats.ranks import normal_scores

UNCOUNTED = 1e-9
"""The weight of a row that a sample of individuals missed."""
FEW_COVARIATES, LEAST_SHARE, ROWS_PER_COLUMN = 5, 0.25, 50
LEVELS_PER_NUMBER = 3
"""So many levels of a factor add as many columns to the models as one number does."""
MANY_ROWS = 2_000


@dataclass(frozen=True)
class Sample:
    outcome: Outcome
    x: Array
    """The user's columns: the plain terms, then any penalised ones."""
    names: list[str]
    """Of the plain terms."""
    ridge: Array
    """The penalty of each penalised column, in rows' worth of information."""
    covariates: Covariates
    rows: Array
    """Which of the evidence's rows (or units) these are."""
    fitted: Array
    """Two columns: the user's fitted mean, standardised, and its normal scores."""
    flexible: bool = False
    """Whether that mean reaches beyond `x`. It is then an out-of-fold prediction."""
    time: Array | None = None
    """Ascending codes of the evidence's times."""
    clock: Array | None = None
    """The share of all rows that come before each row's time."""
    unit: Array | None = None
    at: Array | None = None
    """Where each row lies in the period, from 0 to 1."""
    weight: Array | None = None
    """Each row's share of the population, up to a factor."""
    time_terms: Array = field(default_factory=lambda: np.empty(0, bool))
    """Which of the user's columns are terms of time itself."""
    groupings: list[Grouping] = field(default_factory=list)
    """The user's, and an intercept for the units if they lack one."""
    held: int = 0
    """How many more plain terms have been fitted, and taken off the outcome."""
    designs: dict[object, Array] = field(default_factory=dict, init=False)
    """The columns that have been built on these rows, by term."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def mass(self) -> Array:
        """How many independent individuals each row is worth."""
        return np.ones(len(self)) if self.weight is None else effective(self.weight)

    def mean(self, values: Array) -> Any:
        """Over the population, along the last axis."""
        return values @ self.mass / self.mass.sum()

    @cached_property
    def representative(self) -> Array:
        """Rows thinned to equal weights, for the statistics that cannot take any."""
        return np.diff(np.floor(np.cumsum(self.mass / self.mass.max()) + 0.5), prepend=0) > 0

    @cached_property
    def counted(self) -> Sample:
        """Without the rows that are only there to be labelled."""
        if self.weight is None or self.weight.min() > UNCOUNTED:
            return self
        return replace(self.take(np.flatnonzero(self.weight > UNCOUNTED)), weight=None)

    @cached_property
    def distinct(self) -> tuple[Sample, Array] | None:
        """Where most rows share their covariates: one row of each kind, and each row's kind."""

        def kinds(rows: slice) -> Array:
            parts = [mixed_columns(x[rows]) for x in (self.x, self.covariates.scores, self.fitted)]
            return np.asarray(pd.factorize(mixed_columns(np.column_stack(parts)).round(12))[0])

        if len(self) < MANY_ROWS or kinds(slice(MANY_ROWS)).max() > 0.9 * MANY_ROWS:
            return None
        if 2 * (index := kinds(slice(None))).max() > len(self):
            return None
        first = np.flatnonzero(np.diff(np.maximum.accumulate(index), prepend=-1))
        return self.take(first), index

    @property
    def plain(self) -> Array:
        return self.x[:, : len(self.names)]

    @property
    def spare(self) -> int:
        """How many individuals there are beyond the number of plain coefficients."""
        fixed = sum(own.size - 1 for own in self.groupings if own.fixed)
        return len(self) - 1 - len(self.names) - self.held - fixed

    @property
    def large_enough(self) -> bool:
        return (
            len(self) >= thresholds.FEWEST["individuals"]
            and self.spare >= thresholds.FEWEST["spare"]
        )

    def take(self, rows: Array | slice) -> Sample:
        return replace(
            self,
            outcome=self.outcome.take(rows),
            x=self.x[rows],
            covariates=self.covariates.take(rows),
            rows=self.rows[rows],
            fitted=self.fitted[rows],
            time=None if self.time is None else self.time[rows],
            clock=None if self.clock is None else self.clock[rows],
            at=None if self.at is None else self.at[rows],
            weight=None if self.weight is None else self.weight[rows],
            unit=None if self.unit is None else renumber(self.unit[rows])[1],
            groupings=[own.take(rows).compact() for own in self.groupings],
        )

    def at_most(self, limit: int, seed: int) -> Sample:
        """Past `limit` rows, a random part, in whole levels where there are enough of them. The
        work for each row grows with the covariates, so beyond a few the part is smaller."""
        if self.counted is not self:
            return self.counted.at_most(limit, seed)
        if len(self) <= limit:
            return self
        work = max(len(self.covariates.by_variable), len(self.covariates) / LEVELS_PER_NUMBER, 1)
        share = max(FEW_COVARIATES / work, LEAST_SHARE)
        limit = min(limit, int(max(share * limit, ROWS_PER_COLUMN * self.x.shape[1])))
        rng = np.random.default_rng(seed)
        finest = max(self.groupings, key=lambda own: own.size, default=None)
        if finest and finest.size * limit > 100 * len(self):
            drawn = rng.random(finest.size) < limit / len(self)
            return self.take(np.flatnonzero(drawn[finest.codes]))
        return self.take(np.sort(rng.choice(len(self), limit, replace=False)))

    @cached_property
    def background(self) -> dict[str, Array]:
        """Each row's log likelihood as contamination, an outcome that is unrelated to its row
        (a standard Cauchy), and as a member of a heap that some other process fills."""
        outcome = self.outcome
        if outcome.edges is None:
            return {"contamination": -np.log(np.pi) - 2 * np.log(np.hypot(1, outcome.value))}
        chance = np.diff(np.arctan(outcome.edges))[:, 0] / np.pi
        heaps = {} if outcome.binary else {"floor": outcome.heap < 0, "ceiling": outcome.heap > 0}
        return {"contamination": np.log(chance + 1e-100)} | {
            name: np.where(rows, 0.0, -np.inf) for name, rows in heaps.items() if rows.any()
        }

    @classmethod
    def of(cls, evidence: Evidence, most_drawn: int = Plan().max_rows) -> Sample:
        """Rows with frequency weights give their individuals, or an even sample of very many.
        Separated rows are left out, and so are zeros with a chance of their own, which are a
        separate coordinate."""
        family, time, timed = get_family(evidence.family), evidence.table.time, evidence.time_terms
        rows, missed = evidence.table.individuals(most_drawn)
        weight = multipliers(evidence.table, family)
        if evidence.table.counts is not None:
            weight = np.repeat([1, UNCOUNTED], [len(rows), len(missed)]) if len(missed) else None
        elif weight is not None:
            weight = np.maximum(weight / weight.max(), 2 * UNCOUNTED)
        rows = np.append(rows, missed)
        shown = telling(evidence)[rows]
        rows, weight = rows[shown], None if weight is None else weight[shown]
        codes = time.codes[rows] if time else None
        if evidence.table.counts is not None or not shown.all():
            evidence = evidence.take(rows)
        terms, unit = evidence.regressors, evidence.table.unit
        plain = terms.penalty == 0
        columns = np.argsort(~plain, kind="stable")
        before = None if codes is None else np.cumsum(np.append(0, np.bincount(codes)))[codes]
        outcome = Outcome.of(family, evidence.y, evidence.params, evidence.offset)
        groupings = evidence.groupings
        if unit:
            groupings = with_unit(groupings, unit.name, unit.codes)
        return cls(
            # The null model's fixed effects start from the user's.
            outcome.less(evidence.of_levels / outcome.scale) if evidence.absorbed else outcome,
            terms.x if plain.all() else terms.x[:, columns],
            [name for name, keep in zip(terms.names, plain) if keep],
            terms.penalty[~plain] / np.mean(family.weight(evidence.params)),
            Covariates.of(evidence.covariate_frame),
            rows,
            with_scores(evidence.theta),
            evidence.flexible,
            codes,
            None if before is None else before / len(rows),
            unit.codes if unit else None,
            in_period(time)[codes] if time else None,
            weight,
            timed[columns],
            # An effect for each row is one more source of its noise.
            [own for own in groupings if own.size < len(rows)],
        )


def telling(evidence: Evidence) -> Array:
    """The rows that can say something about the mean. One that is alone in a fixed level cannot."""
    rows = np.ones(len(evidence), bool) if evidence.separated is None else ~evidence.separated
    if get_family(evidence.family).sets_zeros_apart:
        rows = rows & (evidence.y > 0)
    counts = 1.0 if evidence.table.counts is None else evidence.table.counts
    for own in (own for own in evidence.groupings if own.fixed):
        rows = rows & (own.totals(rows * counts) > 1)[own.codes]
    return rows


def in_period(time: Coded) -> Array:
    """Where each time lies between the first and the last, from 0 to 1."""
    since = elapsed(time.labels)[0]
    return np.asarray(since / (since[-1] or 1.0))


def with_scores(mean: Array) -> Array:
    """A fitted mean as `Sample.fitted`. Means that differ only by rounding count as tied."""
    level = standardise(mean - mean[0])
    return np.column_stack([level, normal_scores(level.round(6))])
