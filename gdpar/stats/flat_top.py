"""The exponential power law, which runs from a rounded top to the uniform as its power grows."""

import numpy as np
from scipy import special

from gdpar.core.arrays import Array

POWERS = np.array([4.0, 8.0, 16.0, 32.0])[:, None]


def flat_top_loglik(values: Array) -> float:
    """The largest log likelihood over those powers, with the location and scale fitted."""
    centre = np.full_like(POWERS, (values.min() + values.max()) / 2)
    scaled = (values - centre) / np.ptp(values)
    for _ in range(4):  # Newton's steps on the sum of powers, which is convex
        curved = np.abs(scaled) ** (POWERS - 2)
        scaled = scaled - np.average(scaled, 1, curved, keepdims=True) / (POWERS - 1)
    log_scale = np.log(POWERS * np.mean(scaled**POWERS, axis=1, keepdims=True)) / POWERS
    by_row = -log_scale - np.log(2 * np.ptp(values)) - special.gammaln(1 + 1 / POWERS) - 1 / POWERS
    return float(len(values) * by_row.max())
