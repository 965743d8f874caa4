"""The chance of an outcome as it was recorded, on which a density and a discrete law compare."""

from typing import Any

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.model.families import Family


def step_of(y: Array) -> float:
    """The finest difference that the outcomes show: one, for whole numbers."""
    if not (y % 1).any():
        return 1.0
    return max(float(np.diff(np.unique(y)).min()), 1e-9 * float(np.std(y)))


def log_chance(family: Family, y: Array, params: Params, step: float) -> Array:
    """Of the outcome itself where it has a chance of its own, and else of all that rounds to it."""
    own = family.logpdf(y, params)
    if family.discrete:
        return np.asarray(own)
    rounded = own + np.log(step)
    # The density times the step will do, unless it changes within one.
    if (
        np.max(family.weight(params) if family.link == "identity" else np.exp(2 * own)) * step**2
        > 0.1
    ):
        least, most = (-np.inf, np.inf) if family.link == "identity" else (1e-300, np.inf)
        most = 1 - 1e-16 if family.link == "logit" else most
        with np.errstate(all="ignore"):
            low, high = (
                family.cdf(np.clip(y + by, least, most), params) for by in (-step / 2, step / 2)
            )
            rounded = np.where(high - low > 1e-9, np.log(high - low), np.minimum(rounded, -20))
    exact = (params.get("censored", 0) != 0) | (family.has_zeros & (y == 0))
    return np.where(exact, own, rounded)


def as_recorded(family: Family, mean: Any) -> Any:
    """An ordinal family's mean counts places. This is on the scale of the levels themselves."""
    if not family.scale:
        return mean
    return family.scale[0] + mean * np.ptp(family.scale) / (len(family.scale) - 1)
