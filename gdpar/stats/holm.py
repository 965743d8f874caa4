"""A correction for many tests."""

import numpy as np


def holm(pvalues: list[float], weights: list[float]) -> list[float]:
    """Holm's step-down correction, with each test's share of the error rate by its weight."""
    p, w = np.array(pvalues), np.array(weights)
    order = np.argsort(p / w)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate((p / w)[order] * np.cumsum(w[order][::-1])[::-1])
    return list(np.minimum(adjusted, 1))
