"""Plain formula terms evaluated by formulaic, on the fitted rows and again on new ones."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term
from formulaic.transforms import C, stateful_transform

from gdpar.core.arrays import Array
from gdpar.core.columns import is_factor, plain
from gdpar.core.errors import FormulaError, IdentifiabilityError, InputError
from gdpar.core.table import Table
from gdpar.model.expressions import Aliases, Variables, aliased, is_literal, is_name
from gdpar.model.formula import RightSide, as_term, factors_of, variables_of
from gdpar.model.syntax import Factors, terms_of

MAX_COLUMNS = 2_000
MAX_CELLS = 250_000_000
MOST_DRAWN = 20_000


@dataclass(frozen=True)
class Terms:
    """Formula text with the levels and transform states that it learned from the fitted rows."""

    spec: Any
    aliases: Aliases
    names: list[str]
    """Of each column, in the user's spelling."""
    factors: list[Factors]
    """Each column's term, as the formula's text has it."""
    labels: list[str]
    """The name of that term."""
    kept: Any = None
    """Which of formulaic's columns these are, if not all."""

    @classmethod
    def learn(
        cls, text: str, table: Table, shown: Mapping[str, str] | None = None
    ) -> tuple[Terms, Array]:
        """Evaluate the text on the fitted rows. The constant is left out. `shown` has the names of
        any factors that the user did not write as the text has them."""
        _check_size(text, table)
        aliases: Aliases = {}
        written: dict[str, str] = {}

        def factor(text: str) -> Factor:
            if is_literal(text):
                return Factor(text, eval_method="literal")
            written[code := aliased(text, aliases)[0]] = text
            return Factor(code, eval_method="lookup" if is_name(text) else "python")

        formula = Formula([Term(map(factor, term)) for term in terms_of(text)])
        # A transform such as center() learns from individuals, not from the rows that count them.
        learned_on = (
            table.frame
            if table.counts is None
            else table.frame.iloc[np.append(*table.individuals(MOST_DRAWN))]
        )
        matrix = _evaluate(formula, learned_on, aliases)
        spec, codes = matrix.model_spec, "|".join(map(re.escape, sorted(written, key=len)[::-1]))

        def spelt(name: str) -> str:
            return re.sub(
                rf"(?<![^:])({codes})(?=[\[:]|$)", lambda code: own(written[code[0]]), name
            )

        def own(factor: str) -> str:
            factor = (shown or {}).get(factor, factor)
            return factor.strip("`") if is_name(factor) else factor

        factors = [
            tuple(written.get(factor.expr, factor.expr) for factor in part.term.factors)
            for part in spec.structure
            for _ in part.columns
        ][1:]
        names = list(map(spelt, spec.column_names[1:]))
        terms = cls(spec, aliases, names, factors, [":".join(map(own, term)) for term in factors])
        return terms, terms._finite(matrix, table) if table.counts is None else terms.apply(table)

    def without(self, columns: list[str]) -> Terms:
        """Less the terms that read only these columns."""
        read = (set(variables_of([":".join(term)]).names) for term in self.factors)
        return self.only([j for j, names in enumerate(read) if names - set(columns)])

    def only(self, kept: Sequence[int]) -> Terms:
        return Terms(
            self.spec,
            self.aliases,
            names=[self.names[j] for j in kept],
            factors=[self.factors[j] for j in kept],
            labels=[self.labels[j] for j in kept],
            kept=[j if self.kept is None else self.kept[j] for j in kept],
        )

    def apply(self, table: Table) -> Array:
        return self._finite(_evaluate(self.spec, table.frame, self.aliases), table)

    def _finite(self, matrix: Any, table: Table) -> Array:
        x = np.asarray(matrix, float)[:, 1:]
        x = x if self.kept is None else x[:, self.kept]
        if not np.isfinite(x).all():
            j = int(np.argmin(np.isfinite(x).all(axis=0)))
            where = table.locate(x[:, j], ~np.isfinite(x[:, j]))
            raise InputError(f"The term {self.names[j]} evaluates to {where}.")
        return x


@dataclass(frozen=True)
class Expression:
    """One number a row: an outcome, an offset, the trials, or the variable of a smooth."""

    text: str
    terms: Terms | None

    @classmethod
    def learn(cls, text: str, table: Table) -> tuple[Expression, Array]:
        if (
            is_name(text)
            or is_literal(text)
            or (text[0] == text[-1] == "`" and text[1:-1] in table.frame)
        ):
            expression = cls(text, None)
            return expression, expression.apply(table)
        terms, x = Terms.learn(f"1 + {as_term(text)}", table)
        if x.shape[1] != 1:
            raise FormulaError(f"{text} must give one number a row.")
        return cls(text, terms), x[:, 0]

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return variables_of([as_term(self.text)]).names

    def apply(self, table: Table) -> Array:
        if self.terms:
            return self.terms.apply(table)[:, 0]
        if is_literal(self.text):
            return np.full(len(table), float(self.text))
        if is_factor(values := _as_kind(table.frame[self.text.strip("`")], float)):
            example = plain(values.cat.categories[-1])
            raise InputError(f"Column {values.name!r} must hold numbers here, but has {example!r}.")
        return np.asarray(values, float)


def _as_kind(values: pd.Series, kind: type | None) -> pd.Series:
    """A boolean factor as numbers or truth values."""
    boolean = is_factor(values) and values.cat.categories.inferred_type == "boolean"
    return values.astype(kind) if boolean and kind else values


@stateful_transform
def _checked_levels(values: Any, *rest: Any, _state: Any = None, **named: Any) -> Any:
    """`C`, but for an unseen level, which formulaic would encode as the baseline and only warn."""
    present = set(pd.unique(np.asarray(values)))
    if unseen := present - _state.setdefault("levels", set(named.get("levels") or present)):
        raise ValueError(f"{plain(unseen.pop())!r} is not among the levels of the fit")
    return C(values, *rest, **named)


def _evaluate(source: Any, frame: pd.DataFrame, aliases: Aliases) -> Any:
    columns = {alias: _as_kind(frame[name], kind) for (name, kind), alias in aliases.items()}
    try:
        with np.errstate(all="ignore"):
            return source.get_model_matrix(
                pd.DataFrame(
                    {k: v.array for k, v in columns.items()}, pd.RangeIndex(len(frame)), copy=False
                ),
                context={"C": _checked_levels},
                output="numpy",
                na_action="ignore",
            )
    except (FormulaicError, ValueError, TypeError) as error:
        names = {alias: name for (name, _), alias in aliases.items()}
        cause = re.sub(r"_\d+_", lambda alias: names.get(alias[0], ""), str(error).splitlines()[0])
        raise FormulaError(f"Cannot evaluate the formula: {cause}") from None


def _check_size(text: str, table: Table) -> int:
    """Refuse terms that cannot be estimated or held, before allocating them; else their width."""
    frame, widths = table.frame, []
    for term in factors_of(text):
        names = [name for factor in term for name in factor.names]
        for name in (n for n in names if is_factor(frame[n]) and frame[n].nunique() == 1):
            raise IdentifiabilityError(f"{name!r} is constant, so its effect cannot be estimated.")
        width = prod(factor.width * max(_levels(factor, frame) - 1, 1) for factor in term)
        widths.append((width, ":".join(names)))
    (most, widest), columns, rows = max(widths), sum(width for width, _ in widths), len(frame)
    cause = f" {widest} alone takes {most:,}. If it names individuals, pass it as unit= instead."
    hint = cause if most > 5 else ""
    if columns > rows or columns >= table.size:
        raise IdentifiabilityError(
            f"The terms {text.removeprefix('1 + ')} and the reference take {columns:,} "
            f"coefficients, too many for {rows:,} rows.{hint}"
        )
    check_cells(rows, columns, hint)
    return columns


def _levels(factor: Variables, frame: pd.DataFrame) -> int:
    """The levels of the factor that an expression makes; 1 if it makes a number."""
    levelled = [n for n in factor.names if n in factor.categorical or is_factor(frame[n])]
    return prod(int(frame[name].nunique()) for name in levelled)


def check_side(side: RightSide, table: Table) -> None:
    """Refuse a design whose smooths make it too large, before its plain terms are allocated."""
    parts, frame = side.components.values(), table.frame
    if smooths := [smooth for part in parts for smooth in part.smooths]:
        copies = [_levels(variables_of([s.by or "1"]), frame) for s in smooths]
        curved = sum(smooth.width * count for smooth, count in zip(smooths, copies))
        check_cells(len(frame), curved + sum(_check_size(part.text, table) for part in parts))


def check_cells(rows: int, columns: int, hint: str = "") -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The design would be {rows:,} rows by {columns:,} columns; the limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells.{hint}"
        )
