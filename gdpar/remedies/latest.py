"""The rows that new data should resemble: all of them, or the latest regime under a REG Fail."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.records import Panel, Verdict
from gdpar.core.table import Table


@dataclass(frozen=True)
class Latest:
    rows: Array
    """A mask on the table."""
    since: Any = None
    """The regime's first time; None where all rows are one regime."""

    @classmethod
    def of(cls, table: Table, panel: Panel) -> "Latest":
        if table.time is None or panel.reg.verdict != Verdict.FAIL:
            return cls(np.ones(len(table), bool))
        codes, labels = table.time.codes, table.time.labels
        dated = table.time.codes_of([found.time for found in panel.reg.breaks]).max(initial=0)
        # Under a drift, the last quarter of the rows is the present.
        first = dated if dated and not panel.reg.drift else max(dated, codes[len(codes) * 3 // 4])
        return cls(codes >= first, labels[first])
