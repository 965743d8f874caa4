"""The choices by which a formula becomes a design. A saved fit keeps its own."""

from dataclasses import dataclass, replace

from gdpar.core.columns import is_factor
from gdpar.core.groupings import lies_within, same_levels
from gdpar.core.table import Table
from gdpar.model.formula import Component, OutcomeFormula, RightSide, variables_of
from gdpar.model.random_terms import column_of
from gdpar.model.syntax import Factors, terms_of

MOST_DUMMIES = 50
"""A factor with more levels is absorbed."""
MOST_CELLS_BESIDE = 5_000_000
"""Beside an absorbed factor, so is one whose dummies would take more cells than this."""
FEWEST_LEVELS = 12


@dataclass(frozen=True)
class Layout:
    absorbed: tuple[str, ...] = ()
    """The terms of the mean that are fixed effects, with no columns."""
    unit_effect: bool = True
    """Whether `unit=` adds a random intercept."""
    by_group: bool = True
    """Whether terms that differ by group are centred in each. Not so in format 1."""

    @classmethod
    def of(cls, formula: OutcomeFormula, table: Table, beside_random: bool = True) -> Layout:
        """Without `beside_random`, no factor is absorbed in a model that has random effects."""
        side = formula.sides["mu"]
        factors = factor_terms(formula, table)
        # Under sampling weights, units are the clusters of a survey. Weights by row do not say how
        # likely a unit was to be drawn, which a model of the effects would need.
        unit = None if table.weight_kind == "sampling" else table.unit
        unit_effect = unit is not None and not (
            any(lies_within(table.coded(own).codes, unit.codes) for own in factors.values())
            or any(same_levels(table.coded(term.by).codes, unit.codes) for term in side.random)
        )
        if not beside_random and (unit_effect or side.random):
            return cls((), unit_effect)
        return cls(_absorbed(side, factors, table), unit_effect)

    def plain(self, side: RightSide) -> RightSide:
        """The mean's right side without the absorbed terms."""
        if not self.absorbed:
            return side
        additive = side.components["a"]
        rest = replace(additive, plain=[t for t in additive.plain if t not in self.absorbed])
        parts = side.components | {"a": rest}
        return replace(side, components={k: v for k, v in parts.items() if v.plain or v.smooths})


def factor_columns(term: Factors, table: Table) -> tuple[str, ...]:
    """Its columns, if a term is nothing but factors in their default coding."""
    names = [column_of(factor) for factor in term]
    factors = (
        name is not None and (factor.startswith("C(") or is_factor(table.frame[name]))
        for name, factor in zip(names, term)
    )
    return tuple(map(str, names)) if all(factors) else ()


def _terms(side: RightSide) -> list[Factors]:
    return [term for part in side.components.values() for term in terms_of(part.text)[1:]]


def factor_terms(formula: OutcomeFormula, table: Table) -> dict[Factors, tuple[str, ...]]:
    """The columns of each such term of the mean."""
    terms = _terms(formula.sides["mu"])
    return {term: own for term in terms if (own := factor_columns(term, table))}


def _absorbed(
    side: RightSide, factors: dict[Factors, tuple[str, ...]], table: Table
) -> tuple[str, ...]:
    """A factor that is part of another term stays: formulaic codes the one by the other."""
    additive = side.components.get("a", Component()).plain
    tied = set(table.group_columns)
    read = [set(variables_of([":".join(term)]).names) for term in _terms(side)]
    sizes = {
        ":".join(term): len(table.coded(columns))
        for term, columns in factors.items()
        if ":".join(term) in additive and not tied & (own := set(columns))
        if sum(own <= other or own > other for other in read) == 1
    }
    if max(sizes.values(), default=0) <= MOST_DUMMIES:
        return ()
    most = min(MOST_DUMMIES, max(MOST_CELLS_BESIDE / len(table), FEWEST_LEVELS))
    return tuple(term for term, size in sizes.items() if size > most)
