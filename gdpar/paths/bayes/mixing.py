"""Rank-normalised split R-hat and bulk effective sample size (Vehtari and others, 2021).

They agree with ArviZ's, which take some milliseconds for each quantity; these take all at once.
"""

import numpy as np
from scipy import fft, special

from gdpar.core.arrays import Array


def rhat_and_ess(draws: Array) -> tuple[Array, Array]:
    """For each quantity, from an array by chain, draw and quantity."""
    half = draws.shape[1] // 2
    split = np.moveaxis(np.concatenate([draws[:, :half], draws[:, -half:]]), 2, 0)
    bulk = _normal_scores(split)
    tails = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    return np.maximum(_rhat(bulk), _rhat(tails)), _ess(bulk)


def _normal_scores(chains: Array) -> Array:
    flat = chains.reshape(len(chains), -1)
    count, scores = flat.shape[1], np.empty(flat.shape)
    ladder = special.ndtri((np.arange(count) + 5 / 8) / (count + 1 / 4))
    np.put_along_axis(scores, np.argsort(flat), ladder, axis=1)
    return scores.reshape(chains.shape)


def _variances(chains: Array) -> tuple[Array, Array]:
    """Within chains, and over all of them."""
    within = chains.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / chains.shape[2]) + chains.mean(axis=2).var(axis=1, ddof=1)


def _rhat(chains: Array) -> Array:
    within, overall = _variances(chains)
    return np.asarray(np.sqrt(overall / within))


def _ess(chains: Array) -> Array:
    length, count = chains.shape[2], chains[0].size
    spectrum = fft.rfft(chains - chains.mean(axis=2, keepdims=True), 2 * length)
    autocovariance = fft.irfft((np.abs(spectrum) ** 2).mean(axis=1))[:, : length // 2 * 2] / length
    within, overall = _variances(chains)
    correlation = 1 - (within[:, None] - autocovariance) / overall[:, None]
    correlation[:, 0] = 1
    # Geyer's initial monotone sequence: sums of pairs, until the first that is not positive.
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1).clip(0)
    return np.asarray(count / np.maximum(2 * pairs.sum(axis=1) - 1, 1 / np.log10(count)))
