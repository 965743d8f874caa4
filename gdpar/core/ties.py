"""Which rows of a likelihood may depend on each other."""

from dataclasses import dataclass
from typing import Any

from gdpar.core.arrays import Array
from gdpar.core.table import Table


@dataclass(frozen=True)
class Ties:
    unit: Array | None
    time: Array | None
    counts: Array | None
    """How many identical individuals each row stands for."""

    @property
    def units(self) -> list[Array]:
        return [] if self.unit is None else [self.unit]

    @classmethod
    def of(cls, table: Table, rows: Any = slice(None)) -> Ties:
        unit, time = (coded.codes[rows] if coded else None for coded in (table.unit, table.time))
        return cls(unit, time, None if table.counts is None else table.counts[rows])
