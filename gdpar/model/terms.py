"""Plain formula terms evaluated by formulaic, on the fitted rows and again on new ones."""

import warnings
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula
from formulaic.errors import DataMismatchWarning, FormulaicError

from gdpar.core.arrays import Array
from gdpar.core.columns import is_factor, plain
from gdpar.core.errors import FormulaError, IdentifiabilityError, InputError
from gdpar.core.table import Table
from gdpar.model.expressions import Variables, variables_in
from gdpar.model.formula import RightSide, as_term, factors_of, variables_of

MAX_COLUMNS = 2_000
MAX_CELLS = 250_000_000


@dataclass(frozen=True)
class Terms:
    """Formula text with the levels and transform states that it learned from the fitted rows."""

    spec: Any

    @property
    def names(self) -> list[str]:
        return list(self.spec.column_names[1:])

    @classmethod
    def learn(cls, text: str, table: Table) -> tuple["Terms", Array]:
        """Evaluate the text on the fitted rows. The constant is left out."""
        _check_hidden(text, table.frame)
        _check_size(text, table.frame)
        matrix = _evaluate(Formula(text), table.frame)
        terms = cls(matrix.model_spec)
        return terms, terms._finite(matrix, table)

    def apply(self, table: Table) -> Array:
        return self._finite(_evaluate(self.spec, table.frame), table)

    def _finite(self, matrix: Any, table: Table) -> Array:
        x = np.asarray(matrix, float)[:, 1:]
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
    def learn(cls, text: str, table: Table) -> tuple["Expression", Array]:
        if text.strip("`") in table.frame:
            expression = cls(text.strip("`"), None)
            return expression, expression.apply(table)
        if text.replace(".", "", 1).isdigit():
            return cls(text, None), np.full(len(table), float(text))
        terms, x = Terms.learn(f"1 + {as_term(text)}", table)
        if x.shape[1] != 1:
            raise FormulaError(f"{text} must give one number a row.")
        return cls(text, terms), x[:, 0]

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return variables_in(self.text).names if self.terms else [self.text]

    def apply(self, table: Table) -> Array:
        if self.terms:
            return self.terms.apply(table)[:, 0]
        if self.text not in table.frame:
            return np.full(len(table), float(self.text))
        if is_factor(values := table.frame[self.text]):
            example = plain(values.cat.categories[-1])
            raise InputError(f"Column {self.text!r} must hold numbers here, but has {example!r}.")
        return np.asarray(values, float)


def _evaluate(source: Any, frame: pd.DataFrame) -> Any:
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            # formulaic would encode an unseen level as the baseline, and only warn.
            warnings.simplefilter("error", DataMismatchWarning)
            return source.get_model_matrix(frame, context={}, output="numpy", na_action="ignore")
    except (FormulaicError, DataMismatchWarning, ValueError, TypeError) as error:
        raise FormulaError(f"Cannot evaluate the formula: {str(error).splitlines()[0]}") from None


def _check_hidden(text: str, frame: pd.DataFrame) -> None:
    called = {name for term in factors_of(text) for factor in term for name in factor.called}
    for name in sorted(called.intersection(frame.columns)):
        raise FormulaError(
            f"The column {name!r} hides {name}(), which the formula needs. Rename it."
            + " Or write contr.treatment()." * (name == "Treatment")
        )


def _check_size(text: str, frame: pd.DataFrame) -> int:
    """Refuse terms that cannot be estimated or held, before allocating them; else their width."""
    widths = []
    for term in factors_of(text):
        names = [name for factor in term for name in factor.names]
        for name in (n for n in names if is_factor(frame[n]) and frame[n].nunique() == 1):
            raise IdentifiabilityError(f"{name!r} is constant, so its effect cannot be estimated.")
        width = prod(factor.width * max(_levels(factor, frame) - 1, 1) for factor in term)
        widths.append((width, ":".join(names)))
    (most, widest), columns, rows = max(widths), sum(width for width, _ in widths), len(frame)
    cause = f" {widest} alone takes {most:,}. If it names individuals, pass it as unit= instead."
    hint = cause if most > 5 else ""
    if columns >= rows:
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


def check_side(side: RightSide, frame: pd.DataFrame) -> None:
    """Refuse a design whose smooths make it too large, before its plain terms are allocated."""
    parts = side.components.values()
    if smooths := [smooth for part in parts for smooth in part.smooths]:
        copies = [_levels(variables_of([s.by or "1"]), frame) for s in smooths]
        curved = sum((smooth.k - 2) * count for smooth, count in zip(smooths, copies))
        check_cells(len(frame), curved + sum(_check_size(part.text, frame) for part in parts))


def check_cells(rows: int, columns: int, hint: str = "") -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The design would be {rows:,} rows by {columns:,} columns; the limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells.{hint}"
        )
