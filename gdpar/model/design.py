"""One parameter's right side as centred, scaled columns that can be rebuilt on new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gdpar.core.arrays import Array, many_valued
from gdpar.core.columns import is_factor
from gdpar.core.errors import IdentifiabilityError
from gdpar.core.table import Table
from gdpar.model.formula import Basis, RightSide, SmoothTerm
from gdpar.model.splines import Spline
from gdpar.model.syntax import terms_of
from gdpar.model.terms import Expression, Terms, check_cells


@dataclass(frozen=True)
class Smooth:
    """The penalised columns of one smooth term, or of one level of its `by` factor."""

    term: SmoothTerm
    variable: Expression
    spline: Spline
    by: Expression | None = None
    by_scale: float = 1.0
    level: tuple[str, object] | None = None

    @property
    def label(self) -> str:
        return f"{self.term.label}[{self.level[1]}]" if self.level else self.term.label

    @property
    def lam(self) -> float | None:
        return self.term.lam

    def holds_line(self, terms: Terms) -> list[bool]:
        """Which plain columns hold its straight line."""
        lines = [set(terms_of(line)[1]) for line in self.term.lines]
        if self.level:  # the levels' own heights are the factor's, and no part of the curves
            lines = [lines[1], {self.term.variable}]
        return [set(factors) in lines for factors in terms.factors]

    @property
    def width(self) -> int:
        return self.spline.table.shape[1]

    def multiplier(self, table: Table) -> Array | None:
        if self.level:
            return np.asarray(table.frame[self.level[0]] == self.level[1], float)
        return self.by.apply(table) / self.by_scale if self.by else None

    def fill(self, out: Array, table: Table) -> None:
        self.spline.fill(out, self.variable.apply(table))
        if (by := self.multiplier(table)) is not None:
            out *= by[:, None]


@dataclass(frozen=True)
class Block:
    """A run of design columns: one component's plain terms, or one smooth."""

    component: str
    source: Terms | Smooth
    columns: slice
    basis_function: int = 0
    """With groups, W's columns stand once for each of its basis functions."""


@dataclass(frozen=True)
class Design:
    blocks: list[Block]
    offsets: list[Expression]
    basis: Basis
    grouped: bool
    centre: Array
    scale: Array

    @classmethod
    def learn(cls, side: RightSide, table: Table, mass: Array | None) -> tuple["Design", Array]:
        """The design, and its columns on the fitted rows. They are centred with weights `mass`."""
        blocks: list[Block] = []
        known: dict[str, Array] = {}
        width = 0
        for name, component in side.components.items():
            shown = {smooth.centred: smooth.variable for smooth in component.smooths if smooth.by}
            terms, known[name] = Terms.learn(component.text, table, shown)
            copies = side.basis.size if name == "W" and table.group else 1
            sources: list[tuple[Terms | Smooth, int]] = [(terms, k) for k in range(copies)]
            sources += [(s, 0) for term in component.smooths for s in _smooths(term, table)]
            for source, k in sources:
                size = source.width if isinstance(source, Smooth) else len(source.names)
                blocks.append(Block(name, source, slice(width, width + size), k))
                width += size
        check_cells(len(table), width)
        offsets = [Expression.learn(text, table)[0] for text in side.offsets]
        x, centre, scale = _columns(blocks, table, known), np.zeros(width), np.ones(width)
        for block in blocks:
            at = block.columns
            if isinstance(block.source, Smooth):
                centre[at] = x[:, at].mean(axis=0)
            else:
                centre[at], scale[at] = _moments(x[:, at], block.source.names, table)
        if mass is not None:
            centre += mass @ (x - centre) / mass.sum()
        design = cls(blocks, offsets, side.basis, bool(table.group), centre, scale)
        return design, design._standardised(x)

    def apply(self, table: Table) -> Array:
        return self._standardised(_columns(self.blocks, table, {}))

    def _standardised(self, x: Array) -> Array:
        x -= self.centre
        for j in np.flatnonzero(self.scale != 1):
            x[:, j] /= self.scale[j]
        return x

    def offset(self, table: Table) -> Array | None:
        return np.sum([o.apply(table) for o in self.offsets], axis=0) if self.offsets else None

    @property
    def smooths(self) -> list[tuple[Block, Smooth]]:
        return [(b, b.source) for b in self.blocks if isinstance(b.source, Smooth)]

    @property
    def penalised(self) -> Array:
        mask = np.zeros(len(self.centre), bool)
        for block, _ in self.smooths:
            mask[block.columns] = True
        return mask

    @property
    def kind(self) -> Array:
        """For each column: 0 for a, 1 for b, and 2 + k for W's k-th basis function."""
        kinds = np.zeros(len(self.centre), int)
        for block in self.blocks:
            kinds[block.columns] = "abW".index(block.component) + block.basis_function
        return kinds

    @property
    def names(self) -> list[str]:
        """A name for each column. All the columns of a smooth carry its label."""
        return [name for block in self.blocks for name in self._names(block)]

    @property
    def terms(self) -> dict[str, Array]:
        """The columns of each of the formula's terms. A smooth takes in its straight line."""
        labels = np.empty(len(self.centre), object)
        for block in self.blocks:
            source = block.source
            own = (
                [source.term.label] * source.width if isinstance(source, Smooth) else source.labels
            )
            labels[block.columns] = [_within(block.component, label) for label in own]
        for block, smooth in self.smooths:
            plain, terms = self.plain_of(block)
            labels[plain][smooth.holds_line(terms)] = labels[block.columns.start]
        return {label: np.flatnonzero(labels == label) for label in dict.fromkeys(labels)}

    def plain_of(self, block: Block) -> tuple[slice, Terms]:
        """The plain terms of a block's component."""
        plain = next(other for other in self.blocks if other.component == block.component)
        assert isinstance(plain.source, Terms)
        return plain.columns, plain.source

    def _names(self, block: Block) -> list[str]:
        source = block.source
        names = [source.label] * source.width if isinstance(source, Smooth) else source.names
        numbered = block.component == "W" and self.grouped and self.basis.size > 1
        suffix = f"[{block.basis_function + 1}]" if numbered else ""
        return [_within(block.component, name) + suffix for name in names]


def _within(component: str, name: str) -> str:
    return name if component == "a" else f"{component}({name})"


def _columns(blocks: list[Block], table: Table, known: dict[str, Array]) -> Array:
    """The raw columns. `known` holds plain ones that are evaluated already."""
    x = np.empty((len(table), blocks[-1].columns.stop if blocks else 0), order="F")
    for block in blocks:
        if isinstance(block.source, Smooth):
            block.source.fill(x[:, block.columns], table)
            continue
        if block.component not in known:
            known[block.component] = block.source.apply(table)
        x[:, block.columns] = known[block.component]
    return x


def _moments(x: Array, names: list[str], table: Table) -> tuple[Array, Array]:
    shifted = x - x[0]  # exact for a constant, and safe from cancellation far from zero
    shares = (np.ones(len(x)) if table.mass is None else table.mass) / table.total
    mean = shares @ shifted
    spread = np.sqrt(np.maximum(shares @ np.square(shifted, out=shifted) - mean**2, 0))
    if (constant := spread <= 1e-15 * np.abs(x[0])).any():
        which = ", ".join(name for name, flat in zip(names, constant) if flat)
        raise IdentifiabilityError(f"Constant over all rows, so not estimable: {which}.")
    return x[0] + mean, spread


def _smooths(term: SmoothTerm, table: Table) -> list[Smooth]:
    variable, values = Expression.learn(term.variable, table)
    if not many_valued(values):
        raise IdentifiabilityError(f"{term.label} needs at least three distinct values to bend.")
    mass: Any = 1.0 if table.mass is None else table.mass
    if term.by is None:
        return [Smooth(term, variable, Spline.learn(values, term.k, table.mass))]
    wrapped = term.by.startswith("C(")
    name = (term.by[2:-1] if wrapped else term.by).strip("`")
    if name in table.frame and (wrapped or is_factor(table.frame[name])):
        factor = table.frame[name]
        return [
            Smooth(
                term,
                variable,
                Spline.learn(values, term.k, mass * np.asarray(factor == level, float)),
                level=(name, level),
            )
            for level in factor.astype("category").cat.categories
        ]
    by, weights = Expression.learn(term.by, table)
    # A fixed penalty means what it does in pyGAM, where `by` keeps its units.
    scale = 1.0 if term.lam else float(np.sqrt(table.average(weights**2)))
    spline = Spline.learn(values, term.k, mass * weights**2)
    return [Smooth(term, variable, spline, by, scale)]
