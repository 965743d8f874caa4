"""From evidence and size to a condition's verdict."""

from typing import TypeVar

import numpy as np

from gdpar.core.plan import Plan
from gdpar.core.records import Condition, Verdict

C = TypeVar("C", bound=Condition)
POWER_Z = 0.84  # a violation is "detectable" if it would Fail four times in five


def judge(pvalue: float, size: float, plan: Plan) -> Verdict:
    if not np.isfinite(pvalue) or np.isnan(size):
        return Verdict.NOT_ASSESSED
    if pvalue > plan.alpha or size <= 0 or size < plan.min_size:
        return Verdict.PASS
    return Verdict.FAIL if pvalue <= plan.fail_level else Verdict.CAUTION


def not_assessed(kind: type[C], reason: str) -> C:
    return kind(verdict=Verdict.NOT_ASSESSED, finding=reason)


def explained(condition: C, other: str) -> C:
    """A Pass that was reached only once another condition's remedy was applied."""
    finding = f"an alarm here is explained by {other}; beyond that, {condition.finding}"
    return condition.but(explained_by=other, finding=finding)
