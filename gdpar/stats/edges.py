"""One-peaked laws with hard edges, which the sinh-arcsinh law cannot reach."""

import numpy as np
from scipy import special

from gdpar.core.arrays import Array

POWERS = np.array([4.0, 8.0, 16.0, 32.0])[:, None]


def flat_top_loglik(values: Array) -> float:
    """Of the best exponential power law, which runs from a rounded top to the uniform."""
    centre = np.full_like(POWERS, (values.min() + values.max()) / 2)
    scaled = (values - centre) / np.ptp(values)
    for _ in range(4):  # Newton's steps on the sum of powers, which is convex
        curved = np.abs(scaled) ** (POWERS - 2)
        scaled = scaled - np.average(scaled, 1, curved, keepdims=True) / (POWERS - 1)
    log_scale = np.log(POWERS * np.mean(scaled**POWERS, axis=1, keepdims=True)) / POWERS
    by_row = -log_scale - np.log(2 * np.ptp(values)) - special.gammaln(1 + 1 / POWERS) - 1 / POWERS
    return float(len(values) * by_row.max())


def sharp_peak_loglik(values: Array) -> float:
    """Of the best asymmetric Laplace law, which ends in the exponential. Its peak is at one of the
    values (Kotz, Kozubowski and Podgorski, 2001, section 3.5)."""
    ordered, n = np.sort(values), len(values)
    below = np.arange(1, n + 1) * ordered - np.cumsum(ordered)
    above = below + ordered.sum() - n * ordered
    width = np.sqrt(np.maximum([below, above], 0) / n).sum(axis=0).min()
    return float(-n * (2 * np.log(width) + 1))
