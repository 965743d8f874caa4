"""The individuals under study, rows or units, in the form that the battery's models take."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gdpar.core.arrays import Array, renumber, standardise
from gdpar.core.evidence import Evidence
from gdpar.diagnostics.covariates import Covariates
from gdpar.diagnostics.response import (
    Counted,
    Measured,
    PositiveCounts,
    Proportions,
    Response,
    Successes,
)
from gdpar.model.families import get_family


@dataclass(frozen=True)
class Sample:
    response: Response
    x: Array
    """The constant, then the plain terms, then any penalised ones."""
    names: list[str]
    """Of the plain terms."""
    ridge: Array
    """Each column's penalty, in rows' worth of information."""
    covariates: Covariates
    rows: Array
    """Which of the evidence's rows (or units) these are."""
    time: Array | None = None
    """Ascending codes of the evidence's times."""
    unit: Array | None = None
    hint: Array | None = None
    """A flexible model's out-of-fold prediction, standardised."""
    effects: Array | None = None
    """The part of the response's offset that is the unit's effect, judged by its other rows."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def plain(self) -> int:
        """How many leading columns of `x` are unpenalised, the constant included."""
        return 1 + len(self.names)

    def take(self, rows: Array) -> "Sample":
        return replace(
            self,
            response=self.response.take(rows),
            x=self.x[rows],
            covariates=self.covariates.take(rows),
            rows=self.rows[rows],
            time=None if self.time is None else self.time[rows],
            unit=None if self.unit is None else renumber(self.unit[rows])[1],
            hint=None if self.hint is None else self.hint[rows],
            effects=None if self.effects is None else self.effects[rows],
        )

    def given(self, effects: Array | None) -> "Sample":
        """With other unit effects in the offset, or none."""
        if effects is self.effects:
            return self
        change = (0 if effects is None else effects) - (0 if self.effects is None else self.effects)
        response = replace(self.response, offset=self.response.offset + change)
        return replace(self, response=response, effects=effects)

    def at_most(self, limit: int, rng: np.random.Generator) -> "Sample":
        """A random part of about `limit` rows, in whole units where there are enough of them."""
        if len(self) <= limit:
            return self
        if self.unit is not None and (units := self.unit.max() + 1) * limit > 100 * len(self):
            return self.take(np.flatnonzero((rng.random(units) < limit / len(self))[self.unit]))
        return self.take(np.sort(rng.choice(len(self), limit, replace=False)))

    @cached_property
    def order(self) -> Array:
        """The rows in ascending order of each covariate."""
        return np.argsort(self.covariates.x, axis=0).T

    @cached_property
    def rank(self) -> Array:
        """Each row's place in each covariate, from 0 to 1. Ties share their middle place."""
        ranks = np.empty(self.order.shape)
        for rank, order, column in zip(ranks, self.order, self.covariates.x.T):
            ordered = column[order]
            sides = np.searchsorted(ordered, ordered) + np.searchsorted(ordered, ordered, "right")
            rank[order] = sides / (2 * len(self))
        return ranks

    @cached_property
    def apart(self) -> Array:
        return self.covariates.apart()

    @cached_property
    def follows_time(self) -> Array:
        """Which covariates are time under another name."""
        if self.time is None:
            return np.zeros(len(self.covariates), bool)
        clock = standardise(np.searchsorted(self.time, self.time).astype(float))
        return np.asarray(np.abs(clock @ standardise(self.rank.T)) > 0.95 * len(self))

    @classmethod
    def of(cls, evidence: Evidence, rng: np.random.Generator) -> "Sample":
        terms, table, n = evidence.regressors, evidence.table, len(evidence)
        family = get_family(evidence.family)
        plain = terms.penalty == 0
        ridge = terms.penalty / np.mean(family.weight(evidence.params))
        # A column that its penalty has all but removed only costs time.
        active = ~plain & (np.einsum("ij,ij->j", terms.x, terms.x) > 0.02 * ridge)
        columns = np.append(np.flatnonzero(plain), np.flatnonzero(active))
        x = np.ones((n, 1 + len(columns)))
        x[:, 1:] = terms.x if plain.all() else terms.x[:, columns]
        return cls(
            _response(evidence, rng),
            x,
            [name for name, keep in zip(terms.names, plain) if keep],
            np.append(0.0, ridge[columns]),
            Covariates.of(evidence.covariate_frame),
            np.arange(n),
            table.time.codes if table.time else None,
            table.unit.codes if table.unit else None,
            standardise(evidence.theta) if evidence.flexible else None,
        )

    def positives(self) -> "Sample":
        """The rows with a count above zero, modelled as such."""
        counts = self.response
        assert isinstance(counts, Counted)
        truncated = PositiveCounts(counts.y, counts.offset, counts.shares)
        return replace(self, response=truncated).take(np.flatnonzero(counts.y > 0))


def _response(evidence: Evidence, rng: np.random.Generator) -> Response:
    family, y, n = get_family(evidence.family), evidence.y, len(evidence)
    offset = np.zeros(n) if evidence.offset is None else evidence.offset
    if family.name == "beta":
        return Proportions(y, offset)
    if not family.discrete:
        name, power = family.dispersion or ("", 0.0)
        spread = np.exp(-power / 2 * evidence.params.get(name, 0.0))
        return Measured.of(family.linked(y, evidence.params), offset, spread, rng)
    if family.link == "logit":
        trials = np.broadcast_to(evidence.params.get("trials", 1.0), n)
        return Successes(y, offset, rng.random(n), trials)
    return Counted(y, offset, rng.random(n))
