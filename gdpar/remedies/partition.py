"""A model's rows divided into populations, and how a new row finds its own."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array
from gdpar.core.columns import first_row, is_missing
from gdpar.core.errors import InputError
from gdpar.core.table import Coded, Table, column
from gdpar.core.times import placed
from gdpar.estimation.spec import Spec
from gdpar.model.editing import with_plain_slopes
from gdpar.remedies.division import crossed
from gdpar.remedies.membership import Gate


@dataclass(frozen=True)
class Partition:
    spec: Spec
    table: Table
    labels: Coded | None = None
    """None while the rows are one population."""
    share: bool = True
    """Whether the populations share Delta."""
    given: Coded | None = None
    """The user's own labels, which `labels` may divide further."""
    cuts: tuple[Any, ...] = ()
    """The times at which a regime begins."""
    hidden: bool = False
    """Whether classes or a subgroup divide the rows, which a new row does not show."""
    gate: Gate | None = None

    def __reduce__(self) -> Any:
        own = self.without_the_rest()
        return Partition, tuple(getattr(own, field.name) for field in fields(own))

    def without_the_rest(self) -> Partition:
        return replace(self, table=self.table.without_the_rest())

    def grouped(self, labels: Coded | None) -> Table:
        """The table with a group for each label, within any groups of the user's."""
        if labels is None or (own := self.table.group) is None:
            return replace(self.table, group=labels or self.table.group)
        group = replace(crossed([own, labels], labels.name), within=(*own.within, own.name))
        return replace(self.table, group=group)

    @property
    def shared_spec(self) -> Spec:
        """Among groups, W is zero at its anchor, so the slopes that it stood for would be lost."""
        formulas = tuple(map(with_plain_slopes, self.spec.formulas))
        return self.spec if self.table.group else replace(self.spec, formulas=formulas)

    def with_gate(self) -> Partition:
        if not self.hidden or self.labels is None:
            return self
        table, shares = self.table, self.shares(self._keys())[0]
        return replace(self, gate=Gate.of(table, self.covariates, self.labels.codes, shares))

    @property
    def covariates(self) -> list[str]:
        names = (name for own in self.spec.outcomes for name in own.covariates.names)
        return list(dict.fromkeys(names))

    def _keys(self) -> list[Array]:
        """What the fitted rows show of their population: the user's label, regime and group."""
        time, group = self.table.time, self.table.group
        keys = [self.given.codes] if self.given else []
        if time and self.cuts:
            keys.append(self._regime(pd.Series(time.labels))[time.codes])
        return keys + ([group.codes] if group else [])

    def _regime(self, times: pd.Series) -> Array:
        assert self.table.time is not None
        known = self.table.time.labels
        starts = np.sort(placed(known, pd.Series(self.cuts, dtype=known.dtype)))
        return np.searchsorted(starts, placed(known, times), side="right")

    def keys_of(self, frame: pd.DataFrame, new: Table) -> tuple[list[Array], Array]:
        """The same for new rows, and which of those have no gap in them."""
        needed = [own for own in (self.given, self.table.time if self.cuts else None) if own]
        keys, whole = [], np.ones(len(new), bool)
        for own in needed:
            if own.name not in {*frame.columns, *frame.index.names}:
                what = "label" if own is self.given else "regime"
                raise InputError(
                    f"New rows need the column {own.name!r}, which gives their {what}."
                )
            values = column(frame, own.name).iloc[new.position]
            present, codes = ~is_missing(values), np.zeros(len(new), int)
            if own is self.given:
                codes[present] = own.codes_of(values[present].tolist())
                if (codes < 0).any():
                    where = first_row(values, codes < 0)
                    raise InputError(f"Column {own.name!r} has {where}, which the fit never saw.")
            elif present.any():
                codes[present] = self._regime(values[present])
            keys.append(codes)
            whole &= present
        return keys + ([new.group.codes] if new.group else []), whole

    def shares(self, keys: list[Array], rows: int | None = None) -> tuple[Array, Array]:
        """For each row, every population's share among the fitted rows with its keys, and their
        number. Where there are none, the last keys are set aside."""
        assert self.labels is not None
        table, rows = self.table, len(self.table) if rows is None else rows
        own, counts = self._keys(), np.zeros((rows, len(self.labels)))
        for depth in range(len(keys), -1, -1):
            both = [np.zeros(len(table) + rows, int), *map(np.append, own[:depth], keys[:depth])]
            cell = pd.MultiIndex.from_arrays(both).factorize()[0]
            tally = np.zeros((cell.max() + 1, len(self.labels)))
            mass = 1.0 if table.mass is None else table.mass
            np.add.at(tally, (cell[: len(table)], self.labels.codes), mass)
            empty = ~counts.any(axis=1)
            counts[empty] = tally[cell[len(table) :]][empty]
            if counts.any(axis=1).all():
                break
        sizes = counts.sum(axis=1)
        return counts / sizes[:, None], sizes
