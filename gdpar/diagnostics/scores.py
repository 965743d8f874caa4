"""The bulk's residuals as scores that are independent and equally noisy if nothing changes."""

from typing import Any

import numpy as np
from scipy import ndimage, special

from gdpar.core.arrays import Array
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.regression import CUT, Regression, normal_scores
from gdpar.diagnostics.response import Discrete
from gdpar.diagnostics.scan import FEWEST_ROWS, Scores

CLIP = 2.3
FEWEST_EVENTS = 5


def scores_without_regimes(bulk: Bulk, classes: Array | None = None) -> Scores:
    """Scores under one regime, clipped so that a few wild rows neither make nor hide a break.

    Measurements enter by their ranks, which also makes skew and heavy tails harmless.
    `classes` are further columns to allow for.
    """
    sample, model, fit = bulk.sample, bulk.regression, bulk.fit
    x, ridge = model.x[:, : bulk.timeless], model.ridge[: bulk.timeless]
    if classes is not None:
        x, ridge = np.hstack([x, classes]), np.append(ridge, np.zeros(classes.shape[1]))
    pattern, discrete = model.pattern, isinstance(sample.response, Discrete)
    if bulk.regimes:  # a spread that follows the fitted mean must not carry the regimes in
        signal = bulk.regime_signal
        pattern = bulk.spread.pattern(sample, fit.eta - signal + signal.mean())
    null = Regression(sample.response, x, ridge, pattern)
    eta, z = fit.eta, fit.z
    for _ in range(2 * (bool(bulk.regimes) or classes is not None)):
        step = null.step(eta, fit.dispersion, fit.kept)
        eta, z = step.eta, step.z
    residual, weight = sample.response.linearise(eta, fit.dispersion)
    if discrete:  # a Pearson residual grows about as the square of the quantile residual
        residual = residual / np.maximum(np.abs(z) / CUT, 1) ** 2
        residual = np.clip(residual, *(sign * 8 / np.sqrt(weight) for sign in (-1, 1)))
    # Clipping is enough for most outliers, but not for those with leverage. Judging them under
    # the regimes alone would trim the rows that speak against the regimes.
    far = np.minimum(np.abs(fit.z), np.abs(z)) > np.where(sample.apart, CUT, 2 * CUT)
    rows = ~_lone(far)
    scores = _whitened(bulk, residual, weight / pattern**2, x, ridge, rows)
    if discrete:
        return scores
    values = scores.residual if bulk.units else z[rows]
    return scores.of(np.clip(normal_scores(values / _volatility(values)), -CLIP, CLIP))


def _volatility(values: Array, span: int = 15) -> Any:
    """The local spread, where calm and wild spells clearly alternate: a wild spell would pass
    for a short regime. It is judged by successive differences, which a shift leaves alone."""
    jumps = np.abs(np.diff(values, prepend=values[1]))
    jumps = np.minimum(jumps, 8 * np.median(jumps[:: 1 + len(jumps) // 5000]))
    centred = jumps - jumps.mean()
    together = sum(centred[lag:] @ centred[:-lag] for lag in (2, 3, 4)) / (
        centred @ centred + 1e-300
    )
    if len(values) < 4 * span or together < max(0.3, 8 / np.sqrt(len(values))):
        return 1.0
    return ndimage.uniform_filter1d(jumps, span) + 0.2 * jumps.mean()


def scores_with_regimes(bulk: Bulk) -> Scores:
    """The regimes' own signal plus clipped noise, in residual standard deviations: for dating."""
    model, timeless = bulk.regression, bulk.timeless
    residual, weight = bulk.linearised
    signal = bulk.regime_signal
    # A row on the wrong side of a roughly placed break, or in a regime not yet found, must keep
    # its whole distance.
    assert bulk.sample.time is not None
    doubtful = np.abs(bulk.fit.z) > CUT
    doubtful &= ~_lone(doubtful)
    for row in np.searchsorted(bulk.sample.time, bulk.regimes.starts):
        doubtful[max(row - 5, 0) : row + 5] = True
    reach = CLIP / np.sqrt(weight) + (np.ptp(signal) + CUT / np.sqrt(weight)) * doubtful
    residual = np.clip(residual, -reach, reach) + signal - signal.mean()
    return _whitened(bulk, residual, weight, model.x[:, :timeless], model.ridge[:timeless], True)


def _lone(outlying: Array, span: int = 9) -> Array:
    """Outliers in no longer a run than chance would give. They say nothing about time."""
    by_chance = outlying.sum() * special.bdtrc(np.arange(span) - 1, span - 1, outlying.mean())
    run = int(np.clip(1 + (by_chance > 0.05).sum(), 4, span))
    return np.asarray(outlying & (np.convolve(outlying, np.ones(span), "same") < run))


def _whitened(
    bulk: Bulk, residual: Array, weight: Array, x: Array, ridge: Array, rows: Any
) -> Scores:
    sample = bulk.sample
    assert sample.time is not None
    rows = slice(None) if np.all(rows) else np.flatnonzero(rows)
    if sample.effects is not None:
        residual = residual + sample.effects
    residual, weight, x = residual[rows], weight[rows], x[rows]
    unit = None if sample.unit is None else sample.unit[rows]
    time, root, exposure = sample.time[rows], np.sqrt(weight), 1.0
    if bulk.units and unit is not None:
        # Generalised least squares: take out the share of its unit's mean that leaves rows
        # uncorrelated.
        information = np.bincount(unit, weight) + 1e-300
        share = (1 - (1 + bulk.units.variances[0] * information) ** -0.5) / information

        def within(values: Array) -> Array:
            return np.asarray(values - (share * np.bincount(unit, weight * values))[unit])

        residual, x = within(residual), np.column_stack([within(column) for column in x.T])
        later, level = 1.0 * (time > np.median(time) - 0.25), root * x[:, 0]
        contrast = level * (later - np.average(later, weights=level**2))
        exposure = contrast @ (root * within(later)) / (contrast @ contrast + 1e-300) or 1.0
    fewest = FEWEST_ROWS
    if isinstance(sample.response, Discrete):
        events = sample.response.moments(bulk.fit.eta)[1].sum()
        share = FEWEST_EVENTS / events if events < 3 else min(FEWEST_EVENTS / events, 1 / 3)
        fewest = max(fewest, int(min(share, 1) * len(sample)))
    values, x = root * residual, x * root[:, None]
    return Scores(values, x, ridge, sample.plain, time, unit, fewest, weight.mean(), exposure)
