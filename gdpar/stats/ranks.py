"""Ranks, and the normal scores that follow from them."""

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, standardise

GOLDEN = (5**0.5 - 1) / 2


def normal_scores(values: Array) -> Array:
    """Normal quantiles at the mid-ranks, standardised. Ties share their middle place."""
    order = np.argsort(values)
    ordered = values[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] > ordered[:-1]))
    counts, scores = np.diff(starts, append=len(values)), np.empty(len(values))
    scores[order] = np.repeat(special.ndtri((starts + counts / 2) / len(values)), counts)
    return standardise(scores)


def even_shares(*keys: Array) -> Array:
    """Numbers in (0, 1) that fill it evenly within any run of rows sorted by the keys, the last
    key first. They stand in for uniform draws, and need no seed."""
    shares = np.empty(len(keys[0]))
    shares[np.lexsort(keys)] = (0.5 + GOLDEN * np.arange(len(shares))) % 1
    return shares
