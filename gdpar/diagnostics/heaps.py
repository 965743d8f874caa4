"""Outcomes that pile up at a limit or at zero. A heap is the family's business, but it would
pass for a class."""

from dataclasses import replace

import numpy as np
from scipy import special

from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.core.evidence import Evidence
from gdpar.core.records import Note
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.outcome_scale import CLEAR_GAIN, on_best_scale
from gdpar.diagnostics.regression import Regression
from gdpar.diagnostics.response import Counted, Measured
from gdpar.diagnostics.sample import Sample
from gdpar.diagnostics.shapes import single_population
from gdpar.diagnostics.views import large_enough

MOST_SCALE_POINTS = 11


def without_heaps(
    evidence: Evidence, bulk: Bulk, whole: Sample, rng: np.random.Generator
) -> tuple[Bulk, Sample, list[Note]]:
    """The bulk and the whole sample for HOM and CLOS, and a note if they had to change."""
    if positive := _zeros_apart(bulk):
        spread = positive.fit.dispersion > 0.05
        families = "'zinb' or 'hurdle_negbin'" if spread else "'zip' or 'hurdle_poisson'"
        text = f"Zeros follow a rule of their own: use family={families}."
        return positive.mended(), whole.positives(), [Note(kind="zeros", text=text)]
    side = _sides(evidence.y) if isinstance(whole.response, Measured) else np.zeros(1)
    if not side.any():
        return bulk, whole, []
    limits = words.listed(map(words.number, np.unique(evidence.y[side != 0])))
    text = f"{np.mean(side != 0):.0%} of outcomes pile up at {limits}"
    searched = bulk.sample.rows
    latent = _uncensored(bulk, whole, side, rng)
    advice = f"{text}: a censored or ordinal model would suit them."
    readings = [(Bulk.start(latent.take(searched), bulk.regimes).mended(), latent, advice)]
    rest = bulk.sample.take(np.flatnonzero(side[searched] == 0))
    if large_enough(rest) and len(np.unique(evidence.y)) > MOST_SCALE_POINTS:
        others = whole.take(np.flatnonzero(side == 0))
        rough, others = on_best_scale(evidence, Bulk.start(rest, bulk.regimes), others, rng)
        advice = f"{text}: model that part apart. HOM and CLOS left it out."
        readings.append((rough.mended(), others, advice))
    # Censoring or a separate process: the right reading leaves deviations nearer the normal.
    bulk, whole, advice = min(readings, key=lambda reading: _departure(reading[0]))
    return bulk, whole, [Note(kind="heap", text=advice)]


def _departure(bulk: Bulk) -> float:
    return float(np.mean(single_population(bulk) - bulk.robust_loglik(0.005)))


def _sides(y: Array) -> Array:
    """-1 for the rows in a heap at the floor, 1 for those in one at the ceiling."""
    side = np.zeros(len(y))
    for sign, at in ((-1, y == y.min()), (1, y == y.max())):
        if at.sum() >= max(5, 0.02 * len(y)):
            counts = np.unique(y, return_counts=True)[1][::-sign]
            rating = 3 <= len(counts) <= MOST_SCALE_POINTS and at.mean() > 0.05
            if rating or (len(counts) > 3 and at.sum() > 1.5 * counts[1:4].max() + 3):
                side[at] = sign
    return side


def _uncensored(bulk: Bulk, whole: Sample, side: Array, rng: np.random.Generator) -> Sample:
    """The sample with its heaps drawn from beyond their limits, by a censored normal model."""
    response = whole.response
    assert isinstance(response, Measured)
    x = np.hstack([whole.x, bulk.regimes.columns(whole)])
    ridge = np.append(whole.ridge, np.zeros(x.shape[1] - len(whole.ridge)))
    heaps = [sign for sign in (-1, 1) if (side == sign).any()]
    limits = {sign: sign * (sign * response.y[side == sign]).min() for sign in heaps}
    latent, shares = replace(response, y=response.y.copy()), 1 - rng.random(len(side))
    fit = Regression(latent, x, ridge).step(latent.linked(), 1.0, np.ones(len(side), bool))
    for _ in range(12):
        mean, sd = fit.eta + response.offset, fit.dispersion * response.spread
        for sign, limit in limits.items():
            beyond = special.log_ndtr(sign * (mean - limit) / sd) + np.log(shares)
            latent.y[side == sign] = (mean - sign * sd * special.ndtri_exp(beyond))[side == sign]
        fit = Regression(latent, x, ridge).step(fit.eta, fit.dispersion, np.abs(fit.z) < 4)
    return replace(whole, response=latent)


def _zeros_apart(bulk: Bulk) -> Bulk | None:
    """The bulk of the positive counts, if the zeros clearly follow a rule of their own."""
    sample, counts = bulk.sample, bulk.sample.response
    if type(counts) is not Counted:
        return None
    zero = counts.y == 0
    poisson = counts.zero_probability(bulk.fit.eta, 1e-6).sum()
    if abs(zero.sum() - poisson) < 3 * np.sqrt(poisson + 1) or (~zero).sum() < 30 + sample.plain:
        return None
    positive = bulk.within(sample.positives())
    eta = bulk.regression.x @ positive.fit.coef
    expected = counts.zero_probability(eta, positive.fit.dispersion)
    scale = min((~zero).sum() / (1 - expected).sum(), 1.0 if zero.any() else np.inf)
    reach = np.minimum(scale * (1 - expected), 1 - 1e-9) if zero.any() else np.ones(len(zero))
    own = np.log1p(-reach[zero]).sum() + np.log(reach[~zero]).sum() + positive.robust_loglik().sum()
    return positive if own - bulk.robust_loglik().sum() > CLEAR_GAIN else None
