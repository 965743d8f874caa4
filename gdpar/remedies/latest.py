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
    def of(cls, table: Table, panel: Panel, cuts: tuple[Any, ...] = ()) -> Latest:
        """`cuts` are breaks beside the panel's own."""
        failed = panel.reg.verdict == Verdict.FAIL
        if table.time is None or not (failed or cuts):
            return cls(np.ones(len(table), bool))
        codes, labels = table.time.codes, table.time.labels
        times = [*cuts, *(found.time for found in panel.reg.breaks if failed)]
        first = table.time.codes_of(times).max(initial=0)
        if not first or (failed and panel.reg.drift):  # the last quarter of the rows is the present
            first = max(first, codes[len(codes) * 3 // 4])
        return cls(codes >= first, labels[first])
