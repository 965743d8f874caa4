"""The arrays behind a report's plots. They are summaries, of a size that ignores the row count."""

from dataclasses import dataclass

import pandas as pd

from gdpar.core.arrays import Array


@dataclass(frozen=True)
class DeviationTrace:
    """A histogram of individuals' deviations, against one population's simulated envelope."""

    edges: Array
    counts: Array
    """One row per class; a single row where there are no classes."""
    lower: Array
    upper: Array
    """The 95% envelope of each bin's total count."""
    among: str
    """Either "rows" or "units"."""


@dataclass(frozen=True)
class WindowTrace:
    """References in sliding windows, and the probability of a change through time."""

    time: pd.Index
    """The middle of each window, in the user's type."""
    reference: Array
    se: Array
    pooled: float
    change_time: pd.Index
    change_probability: Array
    """The posterior probability that a regime starts at each `change_time`."""
    course_time: pd.Index | None = None
    course: Array | None = None
    """After an alarm, the reference's fitted course at each `course_time`."""


@dataclass(frozen=True)
class CalibrationTrace:
    """The mean prediction and the mean outcome, in bins of the predictions."""

    expected: Array
    actual: Array
    se: Array
    """Of `actual`, if the rows are independent."""
    linked: bool
    """Whether they are on the link scale."""


@dataclass(frozen=True)
class ResidualTrace:
    """The quantile residuals of the rows, or of an even sample of many."""

    fitted: Array
    """The mean parameter, on the link scale."""
    residual: Array


@dataclass(frozen=True)
class Curve:
    """A fitted smooth or varying coefficient, with a pointwise 95% band."""

    term: str
    variable: str
    at: Array
    estimate: Array
    lower: Array
    upper: Array
