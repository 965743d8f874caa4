"""The bulk's residuals as scores that are independent and equally noisy if nothing changes."""

from typing import Any

import numpy as np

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
    null, discrete = (
        Regression(sample.response, x, ridge, model.pattern),
        isinstance(sample.response, Discrete),
    )
    eta, z = fit.eta, fit.z
    for _ in range(2 * (bool(bulk.regimes) or classes is not None)):
        step = null.step(eta, fit.dispersion, fit.kept)
        eta, z = step.eta, step.z
    residual, weight = sample.response.linearise(eta, fit.dispersion)
    if discrete:  # a Pearson residual grows about as the square of the quantile residual
        residual = residual / np.maximum(np.abs(z) / CUT, 1) ** 2
        residual = np.clip(residual, *(sign * 8 / np.sqrt(weight) for sign in (-1, 1)))
    rows = ~_lone_outliers(fit.z)
    scores = _whitened(bulk, residual, weight / model.pattern**2, x, ridge, rows)
    if discrete:
        return scores
    values = scores.residual if bulk.units else z[rows]
    return scores.of(np.clip(normal_scores(values), -CLIP, CLIP))


def scores_with_regimes(bulk: Bulk) -> Scores:
    """The regimes' own signal plus clipped noise, in residual standard deviations: for dating."""
    model, timeless = bulk.regression, bulk.timeless
    residual, weight = bulk.linearised
    signal = model.x[:, timeless:] @ bulk.fit.coef[timeless:]
    # A row on the wrong side of a roughly placed break must keep its whole distance.
    reach = CUT / np.sqrt(weight) + np.ptp(signal)
    residual = np.clip(residual, -reach, reach) + signal - signal.mean()
    return _whitened(bulk, residual, weight, model.x[:, :timeless], model.ridge[:timeless], True)


def _lone_outliers(z: Array) -> Array:
    """Outliers that do not come in a run. They say nothing about time."""
    sign = np.sign(z) * (np.abs(z) > CUT)
    return np.asarray((sign != 0) & (sign * np.convolve(sign, np.ones(9), "same") < 4))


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
    if bulk.units and unit is not None:
        # Generalised least squares: take out the share of its unit's mean that leaves rows
        # uncorrelated.
        information = np.bincount(unit, weight) + 1e-300
        share = (1 - (1 + bulk.units.variances[0] * information) ** -0.5) / information

        def within(values: Array) -> Array:
            return np.asarray(values - (share * np.bincount(unit, weight * values))[unit])

        residual, x = within(residual), np.column_stack([within(column) for column in x.T])
    root, fewest = np.sqrt(weight), FEWEST_ROWS
    if isinstance(sample.response, Discrete):
        fewest = max(fewest, int(FEWEST_EVENTS / sample.response.moments(bulk.fit.eta)[1].mean()))
    return Scores(
        root * residual,
        x * root[:, None],
        ridge,
        sample.plain,
        sample.time[rows],
        unit,
        fewest,
        float(weight.mean()),
    )
