"""First guesses at a subgroup's rows. They say where the search looks, and decide nothing."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, standardise
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.fit import stiffened
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.stats.hotspot import hotspot

SAME_GUESS = 0.8
"""The share of rows in common from which a guess is not tried again."""
CENTRAL = 0.7
"""The share of rows, nearest the middle of the covariates, that the stiff fit rests on."""


def starts(base: Model) -> Iterator[tuple[Model, Array]]:
    """Each guess at the members, with the fit to start from."""
    tried: list[Array] = []
    for (start, deviations), side in product(_deviations(base), (1, -1)):
        for members in _guesses(base, side * deviations):
            clear = np.sum(side * deviations[members] > thresholds.SUBGROUP_DISTANCE.fail)
            repeated = any((members & t).sum() > SAME_GUESS * (members | t).sum() for t in tried)
            if clear > 1 and not repeated:
                tried.append(members)
                yield start, members


def _guesses(base: Model, deviations: Array) -> Iterator[Array]:
    """The far outliers, all the outliers, and those that gather in one place. Scattered outliers
    beside a subgroup would otherwise hide its profile from the first steps."""
    for multiple in (2, 1):
        outliers = deviations > multiple * thresholds.OUTLYING
        if outliers.sum() > 1 and _has_profile(base, outliers):
            yield outliers
    if outliers.sum() > 2:
        farthest = np.argsort(-deviations.round(6), kind="stable")[: outliers.sum()]
        studied = np.hstack([variable.scores(base.sample) for variable in base.variables])
        gathered, ratio = hotspot(studied, farthest)
        if ratio > np.log(len(deviations)):  # Schwarz's price for a centre and a radius
            yield np.isin(np.arange(len(deviations)), gathered)


def _deviations(base: Model) -> Iterator[tuple[Model, Array]]:
    """Two fits, each with the deviations from it in robust sd. The model may have widened its
    spread around a subgroup, or bent to reach it. A stiff fit to central covariates has not."""

    def robust(values: Array) -> Array:
        centred = values - np.median(values)
        return np.asarray(centred * special.ndtri(0.75) / (np.median(np.abs(centred)) + 1e-300))

    sample, residuals = base.sample, Residuals.of(base)
    yield base, robust(residuals.standardised * np.sqrt(residuals.scale))
    if base.classes > 1:
        return
    x = sample.covariates.x[:, sample.covariates.continuous]
    apart = np.abs(x - np.median(x, axis=0))
    usual = np.maximum(np.median(apart, axis=0), apart.mean(axis=0) / 9)  # most may be tied
    radius = np.sum((apart / usual) ** 2, axis=1)
    weights = 1e-3 + (radius <= np.quantile(radius, CENTRAL) * (1 + 1e-6))
    stiff = stiffened(base, weights)
    # A row is not outlying merely because the fit must be extrapolated to it.
    x = np.insert(sample.plain, 0, 1, axis=1)
    leverage = np.sum(x @ np.linalg.pinv((x.T * weights) @ x) * x, axis=1)
    yield stiff, robust(Residuals.of(stiff).standardised / np.sqrt(1 + leverage))


def _has_profile(model: Model, members: Array) -> bool:
    """A score test of the gate at even odds, which saves fitting a subgroup that has no profile."""
    pvalues = []
    for variable in model.variables:
        shifts = standardise(variable.powers(model.sample))[members].sum(axis=0)
        pvalues.append(special.chdtrc(len(shifts), shifts @ shifts / members.sum()))
    return bool(min(pvalues) * len(model.sample.covariates.by_variable) < 0.5)
