"""From evidence and size to a condition's verdict.

Each requirement gives a grade: 0 where Caution begins, and 1 where Fail does. A finding has the
lowest of its grades. Since grades are continuous, a small change in a fit moves a verdict at most
one step.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gdpar.core.plan import Plan
from gdpar.core.records import Condition, Verdict
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.thresholds import Band


class Tested(Protocol):
    @property
    def pvalue(self) -> float: ...


def evidence_grade(pvalue: float, plan: Plan) -> float:
    return Band(*np.log([plan.alpha, plan.fail_level])).grade(np.log(max(pvalue, 1e-300)))


def size_grade(size: float, least: float) -> float:
    """For a size that matters from `least` on."""
    return Band(thresholds.CAUTION_SIZE * least, least).grade(size) if least else np.inf


def verdict_of(grade: float) -> Verdict:
    return Verdict.FAIL if grade >= 1 else Verdict.CAUTION if grade >= 0 else Verdict.PASS


def not_assessed[C: Condition](kind: type[C], reason: str) -> C:
    return kind(verdict=Verdict.NOT_ASSESSED, finding=reason)


def explained[C: Condition](condition: C, other: str) -> C:
    """A Pass that was reached only once another condition's remedy was applied."""
    finding = f"an alarm here is explained by {other}; beyond that, {condition.finding}"
    return condition.but(explained_by=other, finding=finding)


def strongest[V, F: Tested](found: Sequence[tuple[V, F, float]]) -> tuple[V, F, float]:
    """Of each view's finding and its grade, the one to report. A finding among the units shows
    among their rows as well, so the units, which come last, win where the verdict is the same."""
    if alarms := [each for each in reversed(found) if each[2] >= 0]:
        return max(alarms, key=lambda each: each[2] >= 1)
    return min(found, key=lambda each: each[1].pvalue)
