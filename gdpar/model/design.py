"""One parameter's right side as centred, scaled columns that can be rebuilt on new rows."""

from dataclasses import dataclass, replace

import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.errors import IdentifiabilityError
from gdpar.core.table import Table
from gdpar.model.formula import Basis, RightSide
from gdpar.model.layout import factor_columns
from gdpar.model.smooths import Smooth, smooths_of
from gdpar.model.terms import Expression, Terms, check_cells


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
    group_centres: Array | None = None
    """Where terms differ by group: each group's columns at the covariates of all rows. They are
    taken off first, so that a group's reference still stands at those covariates."""

    @classmethod
    def learn(
        cls, side: RightSide, table: Table, mass: Array | None, by_group: bool = True
    ) -> tuple[Design, Array]:
        """The design, and its columns on the fitted rows. They are centred with weights `mass`."""
        blocks: list[Block] = []
        known: dict[str, Array] = {}
        width, tied = 0, [n for n in side.covariates.names if by_group and n in table.group_columns]
        for name, component in side.components.items():
            shown = {smooth.centred: smooth.variable for smooth in component.smooths if smooth.by}
            terms, known[name] = Terms.learn(component.text, table, shown)
            if component.headless and not (
                terms.factors[:1] and factor_columns(terms.factors[0], table)
            ):
                terms, known[name] = terms.only(range(1, len(terms.names))), known[name][:, 1:]
            if tied:  # a term of the groups alone is their references
                terms = terms.without(tied)
                known[name] = terms.apply(table)
            copies = side.basis.size if name == "W" and table.group else 1
            sources: list[tuple[Terms | Smooth, int]] = [(terms, k) for k in range(copies)]
            sources += [(s, 0) for term in component.smooths for s in smooths_of(term, table)]
            for source, k in sources:
                size = source.width if isinstance(source, Smooth) else len(source.names)
                blocks.append(Block(name, source, slice(width, width + size), k))
                width += size
        check_cells(len(table), width)
        offsets = [Expression.learn(text, table)[0] for text in side.offsets]
        x, centre, scale = _columns(blocks, table, known), np.zeros(width), np.ones(width)
        group_centres = _group_centres(blocks, table, tied) if tied else None
        if group_centres is not None and table.group:
            x -= group_centres[table.group.codes]
        for block in blocks:
            at = block.columns
            if isinstance(block.source, Smooth):
                centre[at] = x[:, at].mean(axis=0)
            else:
                centre[at], scale[at] = _moments(x[:, at], block.source.names, table)
        if mass is not None:
            centre += mass @ (x - centre) / mass.sum()
        if group_centres is not None:  # all that centring may add would move the references
            centre[:] = 0
        design = cls(blocks, offsets, side.basis, bool(table.group), centre, scale, group_centres)
        return design, design._standardised(x)

    def apply(self, table: Table) -> Array:
        x = _columns(self.blocks, table, {})
        if self.group_centres is not None and table.group:
            x -= self.group_centres[table.group.codes]
        return self._standardised(x)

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


def _group_centres(blocks: list[Block], table: Table, tied: list[str]) -> Array:
    assert table.group is not None
    centres = []
    for row in np.unique(table.group.codes, return_index=True)[1]:
        own = {name: table.frame[name].array[np.full(len(table), row)] for name in tied}
        centres.append(
            table.average(_columns(blocks, replace(table, frame=table.frame.assign(**own)), {}))
        )
    return np.array(centres)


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
