"""The battery's settings, fixed before the data are seen."""

from numbers import Integral
from typing import Literal

from pydantic import Field

from gdpar.core.errors import InputError
from gdpar.core.settings import Settings


class Plan(Settings):
    """Every setting of the battery. Its hash goes into the report."""

    alpha: float = Field(default=0.05, gt=0, le=0.5)
    """Evidence at `alpha` with size is a Caution; at `alpha / 5` it is a Fail."""
    min_size: float = Field(default=0.2, ge=0)
    """The smallest departure that matters, in residual standard deviations."""
    rho: float = Field(default=0.05, gt=0, lt=0.5)
    """The share of individuals that CLOS calls extreme."""
    rules: Literal["calibrated", "literal"] = "calibrated"
    """`literal` runs the published tests word for word, for comparison."""
    windows: int = Field(default=20, ge=3, le=500)
    """How many sliding windows get their own reference."""
    window_refit: Literal["one_step", "full"] = "one_step"
    """One Newton step from the pooled fit, or a full refit of each window."""
    permutations: int = Field(default=999, ge=99)
    """Draws for CLOS. More are added when the p-value is close to its floor."""
    max_classes: int = Field(default=4, ge=2, le=8)
    min_class_share: float = Field(default=0.07, gt=0, lt=0.5)
    """Smaller clusters with no covariate profile are stray rows, not a sub-population."""
    max_rows: int = Field(default=20_000, ge=1_000)
    """Searches use a random sample of this many rows; the report says when they did."""

    @property
    def fail_level(self) -> float:
        return self.alpha / 5


def checked_plan(plan: object, seed: object) -> Plan:
    """The plan to run, once it and the seed are known to be usable."""
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"seed must be a whole number from 0, not {seed!r}.")
    if plan is not None and not isinstance(plan, Plan):
        raise InputError(f"plan must be a gdpar.Plan, such as Plan(alpha=0.01), not {plan!r}.")
    return plan or Plan()
