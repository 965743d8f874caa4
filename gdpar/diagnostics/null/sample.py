"""The individuals under study, rows or units, in the form that the null model takes."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gdpar.core.arrays import Array, renumber, standardise
from gdpar.core.evidence import Evidence
from gdpar.core.table import Coded
from gdpar.core.times import elapsed
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.covariates import Covariates
from gdpar.diagnostics.null.outcome import Outcome
from gdpar.model.families import get_family
from gdpar.model.families.zeros import ZeroModified
from gdpar.stats.ranks import normal_scores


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
    designs: dict[object, Array] = field(default_factory=dict, init=False)
    """The columns that have been built on these rows, by term."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def plain(self) -> Array:
        return self.x[:, : len(self.names)]

    @property
    def spare(self) -> int:
        """How many individuals there are beyond the number of plain coefficients."""
        return len(self) - 1 - len(self.names)

    @property
    def large_enough(self) -> bool:
        return (
            len(self) >= thresholds.FEWEST["individuals"]
            and self.spare >= thresholds.FEWEST["spare"]
        )

    def take(self, rows: Array) -> "Sample":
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
            unit=None if self.unit is None else renumber(self.unit[rows])[1],
        )

    def at_most(self, limit: int, seed: int) -> "Sample":
        """A random part of about `limit` rows, in whole units where there are enough of them."""
        if len(self) <= limit:
            return self
        rng = np.random.default_rng(seed)
        if self.unit is not None and (units := self.unit.max() + 1) * limit > 100 * len(self):
            return self.take(np.flatnonzero((rng.random(units) < limit / len(self))[self.unit]))
        return self.take(np.sort(rng.choice(len(self), limit, replace=False)))

    @cached_property
    def time_terms(self) -> Array:
        """Which of the user's columns are terms of time itself."""
        return follow_time(self.x, np.asarray(self.time))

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
    def of(cls, evidence: Evidence) -> "Sample":
        """A zero-modified family's zeros are left out: they are a coordinate of their own."""
        family, rows, time = (
            get_family(evidence.family),
            np.arange(len(evidence)),
            evidence.table.time,
        )
        codes = time.codes if time else None
        if isinstance(family, ZeroModified):
            rows = np.flatnonzero(evidence.y > 0)
            evidence, codes = evidence.take(rows), None if codes is None else codes[rows]
        terms, unit = evidence.regressors, evidence.table.unit
        plain = terms.penalty == 0
        columns = np.argsort(~plain, kind="stable")
        before = None if codes is None else np.cumsum(np.append(0, np.bincount(codes)))[codes]
        return cls(
            Outcome.of(family, evidence.y, evidence.params, evidence.offset),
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
        )


def in_period(time: Coded) -> Array:
    """Where each time lies between the first and the last, from 0 to 1."""
    since = elapsed(time.labels)[0]
    return np.asarray(since / (since[-1] or 1.0))


def follow_time(x: Array, time: Array) -> Array:
    """Which columns are a trend, a low power of time or a dummy for one stretch of it: those that
    the time fixes, and that change direction at most twice."""

    def follows(rows: slice, column: Array) -> bool:
        steps = np.diff(column[rows])
        moves = np.abs(steps) > 1e-9 * np.abs(column[rows]).max()
        turns = np.count_nonzero(np.diff(np.sign(steps[moves])))
        return bool(turns <= 2 and np.diff(time[rows])[moves].all())

    return np.array([follows(slice(200), c) and follows(slice(None), c) for c in x.T], bool)


def with_scores(mean: Array) -> Array:
    """A fitted mean as `Sample.fitted`. Means that differ only by rounding count as tied."""
    level = standardise(mean - mean[0])
    return np.column_stack([level, normal_scores(level.round(6))])
