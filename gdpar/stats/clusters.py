"""k-means from a start that the data fix, so that no seed is needed."""

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, mean_by


def k_means(points: Array, k: int, steps: int = 10) -> Array:
    """Labels for the rows of `points`. The centres start at normal quantiles of the first column,
    and keep that order."""
    centres = np.tile(points.mean(axis=0), (k, 1))
    centres[:, 0] += points[:, 0].std() * special.ndtri((np.arange(k) + 0.5) / k)
    for _ in range(steps):
        labels = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        centres = mean_by(labels, points, k)
    return np.asarray(labels)
