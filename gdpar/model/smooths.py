"""The penalised columns of smooth terms. Each block of them has one ridge."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gdpar.core.arrays import Array, many_valued
from gdpar.core.columns import is_factor
from gdpar.core.errors import IdentifiabilityError
from gdpar.core.table import Table
from gdpar.model.formula import SmoothTerm
from gdpar.model.splines import Spline
from gdpar.model.syntax import terms_of
from gdpar.model.terms import Expression, Terms


@dataclass(frozen=True)
class Smooth:
    """One smooth term, one level of its `by` factor, or one part of a tensor product."""

    term: SmoothTerm
    variable: Expression
    spline: Spline
    by: Expression | None = None
    by_scale: float = 1.0
    level: tuple[str, object] | None = None
    across: tuple[Expression, Spline] | None = None
    """A tensor product's second variable. Each of its functions multiplies each of the first's."""
    part: str = ""

    @property
    def label(self) -> str:
        own = self.level[1] if self.level else self.part
        return f"{self.term.label}[{own}]" if self.level or self.part else self.term.label

    @property
    def lam(self) -> float | None:
        return self.term.lam

    @property
    def width(self) -> int:
        return self.spline.width * (self.across[1].width if self.across else 1)

    def holds_line(self, terms: Terms) -> list[bool]:
        """Which plain columns hold its straight line."""
        lines = [set(terms_of(line)[1]) for line in self.term.lines]
        if self.level:  # the levels' own heights are the factor's, and no part of the curves
            lines = [lines[1], {self.term.variable}] if lines[1:] else []
        return [set(factors) in lines for factors in terms.factors]

    def fill(self, out: Array, table: Table) -> None:
        values = self.variable.apply(table)
        if self.across:
            out[:] = self.products(values, self.across[0].apply(table))
            return
        self.spline.fill(out, values)
        if self.level:
            out *= np.asarray(table.frame[self.level[0]] == self.level[1], float)[:, None]
        elif self.by:
            out *= (self.by.apply(table) / self.by_scale)[:, None]

    def products(self, first: Array, second: Array) -> Array:
        assert self.across is not None
        left, right = self.spline.at(first), self.across[1].at(second)
        return np.asarray((left[:, :, None] * right[:, None]).reshape(len(first), -1))


def smooths_of(term: SmoothTerm, table: Table) -> list[Smooth]:
    variable, values = _bendable(term.variable, term, table)
    if term.second:
        return _tensor(term, variable, values, table)
    mass: Any = 1.0 if table.mass is None else table.mass

    def spline(weights: Array | None) -> Spline:
        return (
            Spline.cyclic(term.period, term.k)
            if term.period
            else Spline.learn(values, term.k, weights)
        )

    if term.by is None:
        return [Smooth(term, variable, spline(table.mass))]
    wrapped = term.by.startswith("C(")
    name = (term.by[2:-1] if wrapped else term.by).strip("`")
    if name in table.frame and (wrapped or is_factor(table.frame[name])):
        factor = table.frame[name]
        return [
            Smooth(
                term,
                variable,
                spline(mass * np.asarray(factor == level, float)),
                level=(name, level),
            )
            for level in factor.astype("category").cat.categories
        ]
    by, weights = Expression.learn(term.by, table)
    # A fixed penalty means what it does in pyGAM, where `by` keeps its units.
    scale = 1.0 if term.lam else float(np.sqrt(table.average(weights**2)))
    return [Smooth(term, variable, spline(mass * weights**2), by, scale)]


def _bendable(text: str, term: SmoothTerm, table: Table) -> tuple[Expression, Array]:
    variable, values = Expression.learn(text, table)
    if not many_valued(values % term.period if term.period else values):
        raise IdentifiabilityError(f"{term.label} needs at least three distinct values to bend.")
    return variable, values


def _tensor(term: SmoothTerm, variable: Expression, values: Array, table: Table) -> list[Smooth]:
    """Each margin is a constant, a line and a curve, and each product of those has a penalty of
    its own (Wood, Scheipl and Faraway, 2013). The constant and the two lines are plain terms."""
    assert term.second is not None
    other, others = _bendable(term.second, term, table)
    first, second = (
        {
            "flat": Spline.power(v, 0),
            "linear": Spline.power(v, 1),
            "curved": Spline.learn(v, term.k, table.mass),
        }
        for v in (values, others)
    )
    plain = {("flat", "flat"), ("flat", "linear"), ("linear", "flat")}
    return [
        Smooth(term, variable, first[a], across=(other, second[b]), part=f"{a} by {b}")
        for a in first
        for b in second
        if (a, b) not in plain
    ]
