"""A model's groupings: learned on the fitted rows, and evaluated again on new ones."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pandas as pd
from scipy import linalg

from gdpar.core.arrays import Array
from gdpar.core.columns import is_factor
from gdpar.core.errors import IdentifiabilityError, InputError
from gdpar.core.groupings import Grouping, lies_within, same_levels
from gdpar.core.table import Coded, Table
from gdpar.model.formula import OutcomeFormula
from gdpar.model.layout import Layout, factor_columns
from gdpar.model.random_terms import RandomTerm, column_of
from gdpar.model.syntax import terms_of
from gdpar.model.terms import Terms

INTERCEPT = "intercept"
MOST_EFFECTS = 12


@dataclass(frozen=True)
class Slopes:
    """What one random term's effects multiply. They are fitted on uncorrelated columns of unit
    size, or only scaled if the term is of the kind (x || g)."""

    terms: Terms
    first: str | None
    """The name of any column before those: the intercept, or a factor's baseline level."""
    centre: Array
    turn: Array
    correlated: bool

    @classmethod
    def learn(cls, term: RandomTerm, table: Table) -> Slopes:
        terms, first = Terms.learn(term.slopes, table)[0], INTERCEPT if term.constant else None
        if not first and (columns := factor_columns(terms.factors[0], table)):
            first = f"{terms.labels[0]}[{table.coded(columns).labels[0]}]"
        raw = cls(terms, first, np.zeros(1), np.eye(len(terms.names) + bool(first)), True)
        z = raw.on(table)
        centre = np.append(0, table.average(z[:, 1:])) * (term.constant and term.correlated)
        gram = (z - centre).T @ (z - centre) / len(z)
        _check_independent(gram, raw.names, term.by)
        turn = np.linalg.inv(linalg.cholesky(gram if term.correlated else np.diag(np.diag(gram))))
        return cls(terms, first, centre, turn, term.correlated)

    @property
    def names(self) -> list[str]:
        own = self.terms.names
        if self.first not in (None, INTERCEPT):  # each level has an effect, and none is a contrast
            own = [name.replace("[T.", "[") for name in own]
        return [*filter(None, [self.first]), *own]

    def on(self, table: Table) -> Array:
        z = self.terms.apply(table)
        if self.first:
            dummies = [own == self.terms.labels[0] for own in self.terms.labels]
            z = np.insert(z, 0, 1 - z[:, dummies].sum(axis=1) * (self.first != INTERCEPT), axis=1)
        return np.asarray((z - self.centre) @ self.turn)

    @property
    def to_users(self) -> Array:
        """Carries the fitted effects to those of the user's own columns."""
        found = self.turn.copy()
        found[0] -= self.centre @ self.turn
        return found


def _check_independent(gram: Array, names: list[str], by: tuple[str, ...]) -> None:
    size = np.sqrt(gram.diagonal()) + 1e-300
    if np.linalg.eigvalsh(gram / np.outer(size, size))[0] < 1e-10:
        raise IdentifiabilityError(
            f"The random effects of {':'.join(by)} repeat each other: {', '.join(names)}. "
            "Give each term once, as in (1 | g) + (0 + x | g)."
        )


@dataclass(frozen=True)
class Levels:
    name: str
    columns: tuple[str, ...]
    """Empty for the units, which need not be a column."""
    labels: pd.Index
    fixed: bool = False
    slopes: tuple[Slopes, ...] = ()
    """Empty for an intercept alone."""

    @property
    def names(self) -> list[str]:
        """Of each level's effects."""
        return [name for own in self.slopes for name in own.names] or [INTERCEPT]

    @property
    def to_users(self) -> Array:
        return np.asarray(linalg.block_diag(*[own.to_users for own in self.slopes] or [np.eye(1)]))

    def fitted(self, table: Table) -> Grouping:
        coded = table.coded(self.columns) if self.columns else table.unit
        assert coded is not None
        return self._grouping(coded.codes, table)

    def on(self, table: Table) -> Grouping:
        """New rows are of new levels where the effects are random, and of known ones otherwise."""
        if not self.fixed:
            return self._grouping(np.zeros(len(table), int), table)
        coded = table.coded(self.columns)
        if (codes := self.labels.get_indexer(coded.labels)[coded.codes]).min(initial=0) < 0:
            where = table.locate(np.asarray(coded.labels)[coded.codes], codes < 0)
            raise InputError(f"{self.name} has the level {where}, which the fit never saw.")
        return self._grouping(codes, table)

    def _grouping(self, codes: Array, table: Table) -> Grouping:
        if not self.slopes:
            return Grouping(self.name, codes, len(self.labels), fixed=self.fixed)
        blocks = (np.maximum(np.eye(len(own.turn)), own.correlated) for own in self.slopes)
        z, linked = np.hstack([own.on(table) for own in self.slopes]), linalg.block_diag(*blocks)
        return Grouping(self.name, codes, len(self.labels), z, linked > 0)


def learn_levels(formula: OutcomeFormula, table: Table, layout: Layout) -> list[Levels]:
    """The one with the most effects first."""
    found = [_fixed(term, table) for term in layout.absorbed]
    by_columns: dict[frozenset[str], list[RandomTerm]] = {}
    for term in formula.sides["mu"].random:
        by_columns.setdefault(frozenset(term.by), []).append(term)
    if by_columns and table.weight_kind == "sampling":
        raise InputError(
            "Sampling weights by row do not say how likely a level was to be drawn, which random "
            "effects need. Take them out of the formula, and pass the clusters as unit=."
        )
    found += [_random(terms, formula, table) for terms in by_columns.values()]
    if layout.unit_effect and table.unit:
        found.append(Levels(table.unit.name, (), table.unit.labels))
    _check_distinct(found, table)
    return sorted(found, key=lambda own: -len(own.labels) * len(own.names))


def _fixed(term: str, table: Table) -> Levels:
    factors = terms_of(term)[1]
    columns = tuple(str(column_of(factor)) for factor in factors)
    name = ":".join(f if f.startswith("C(") else c for f, c in zip(factors, columns))
    return Levels(name, columns, table.coded(columns).labels, fixed=True)


def _random(terms: list[RandomTerm], formula: OutcomeFormula, table: Table) -> Levels:
    coded: Coded = table.coded(terms[0].by)
    if len(coded) < 2:
        raise InputError(
            f"The grouping {coded.name!r} has one level, {coded.labels[0]!r}, so its effects "
            "have no variance to estimate. Take it out of the formula."
        )
    levels = Levels(coded.name, terms[0].by, coded.labels)
    if len(terms) > 1 or len(terms_of(terms[0].slopes)) > 1:
        levels = replace(levels, slopes=tuple(Slopes.learn(term, table) for term in terms))
        z = levels.fitted(table).columns
        _check_independent(z.T @ z, levels.names, levels.columns)
    if (width := len(levels.names)) > MOST_EFFECTS:
        factor = any(is_factor(table.frame[name]) for name in formula.covariates.names)
        raise InputError(
            f"Each level of {coded.name} would have {width} effects; the limit is {MOST_EFFECTS}."
            + " For a factor's levels, write (1 | g:f) in place of (f | g)." * factor
        )
    # Counts show their own noise, so there a level may be a single row.
    noisy = formula.family.dispersion or not formula.family.discrete
    if noisy and len(coded) * width >= table.size:
        raise IdentifiabilityError(
            f"{coded.name} has {len(coded) * width:,} random effects for {table.size:,} rows, so "
            "they cannot be told from the noise. Drop the term, or its slopes."
        )
    return levels


def _check_distinct(found: list[Levels], table: Table) -> None:
    codes = [own.fitted(table).codes for own in found] if len(found) > 1 else []
    for (a, first), (b, second) in permutations(zip(found, codes), 2):
        if a.fixed and INTERCEPT in b.names and lies_within(first, second):
            raise IdentifiabilityError(
                f"Each level of {a.name} lies within one of {b.name}, so its fixed effects leave "
                f"nothing for the intercepts of {b.name}. Drop those."
            )
        if not (a.fixed or b.fixed) and set(a.names) & set(b.names) and same_levels(first, second):
            raise IdentifiabilityError(
                f"{a.name} and {b.name} divide the rows alike, so their effects cannot be told "
                "apart. Drop one."
            )
