"""Other readings of what looks like a subgroup, compared by penalised likelihood."""

from dataclasses import replace

import numpy as np

from gdpar.core.arrays import Array
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.repairs import Repair, corners
from gdpar.diagnostics.response import Measured
from gdpar.diagnostics.subgroup import (
    LEAST_GAIN,
    Subgroup,
    find_subgroup,
    normal,
    wide,
    without_subgroup,
)

REPAIR_COST = 6.0


def one_population(bulk: Bulk, members: Array, gain: float) -> Bulk | None:
    """A model of one population that describes the members about as well as a subgroup does.

    The bulk was mended without them. A bend in a tail, a rare interaction or a noisy corner
    then looks like a subgroup, until the members too may shape the mean and the spread. A
    cluster that a gap cuts off from the other rows gets no such say.
    """
    apart = bulk.sample.apart
    if apart[members].mean() > 0.5:
        return None
    # A flexible model has seen the members, so its prediction would explain anything.
    blind = bulk
    if Repair("hint") not in bulk.repairs:
        blind = replace(bulk, sample=replace(bulk.sample, hint=None))
    rows = (bulk.fit.kept | members) & ~(apart & ~bulk.fit.kept)
    # A real bend also passes through rows that are not yet outlying.
    fewest = int(1.2 * members.sum()) + 3
    bent = blind.refit(rows).repaired(rows, fewest, corners(bulk.sample, members, fewest))
    options = [bent.respread(), bulk.respread(window=8.0)]

    # Its first new term is free, as the subgroup's own parameters are.
    best = max(options, key=_merit)
    free = REPAIR_COST * (best.mendings > bulk.mendings)
    return best if _merit(best) + free + LEAST_GAIN > _merit(bulk) + gain else None


def swallowed(bulk: Bulk) -> Bulk | None:
    """The bulk mended without a subgroup that its bends have followed, if that fits better."""
    covariates = bulk.sample.covariates
    rough = Bulk.start(bulk.sample, bulk.regimes)
    if not (suspect := find_subgroup(covariates, rough.fit.z)):
        return None
    members = suspect[0].members(covariates, rough.fit.z)
    clean = Bulk.start(bulk.sample, bulk.regimes, members).mended()
    found = find_subgroup(covariates, clean.fit.z)
    # What is left of a bend ramps up; a subgroup sits at one distance, and spares the mean a bend.
    if not found or found[0].spread > 1.6 or len(clean.repairs) >= len(bulk.repairs):
        return None
    better = _merit(clean) + found[1] > _merit(bulk) + REPAIR_COST
    return replace(clean, barred=False) if better else None


def loglik_with(bulk: Bulk, subgroup: Subgroup) -> float:
    """The log likelihood of the bulk and the subgroup together."""
    z = bulk.fit.z
    together = np.logaddexp.reduce(subgroup.parts(bulk.sample.covariates, z)).sum()
    return _loglik(bulk) + float(together) - without_subgroup(z)


def _merit(bulk: Bulk) -> float:
    return _loglik(bulk) - REPAIR_COST * bulk.mendings


def best_subgroup(bulk: Bulk, subgroup: Subgroup) -> tuple[Bulk, Subgroup]:
    """The subgroup found afresh, against a bulk in which it has no say.

    A large subgroup pulls on the bulk's fit. Where it outnumbers the ordinary rows, the mended
    mean may even follow it and call those the outliers; so its whole region is also left out.
    """
    covariates = bulk.sample.covariates
    members = subgroup.members(covariates, bulk.fit.z)
    readings = [Bulk.start(bulk.sample, bulk.regimes, members).mended()]
    lead = covariates.x[:, subgroup.columns[0]]
    lead = lead * np.sign(lead[members].mean())
    region = lead >= np.quantile(lead[members], 0.1)
    if bulk.repairs and region.mean() < 0.4:
        outside = Bulk.start(bulk.sample, bulk.regimes, region).mended()
        readings.append(outside.refit(barred=region & (np.abs(outside.fit.z) > 2.5)))
    scored = [
        (_merit(reading) + found[1], reading, found[0])
        for reading in readings
        if (found := find_subgroup(covariates, reading.fit.z))
    ]
    return max(scored, key=lambda item: item[0])[1:] if scored else (bulk, subgroup)


def _loglik(bulk: Bulk) -> float:
    """On the outcome's scale, with deviations shaped as in the subgroup's own comparison."""
    response, fit, pattern = bulk.sample.response, bulk.fit, bulk.regression.pattern
    z = response.z(fit.eta, fit.dispersion) / pattern
    if isinstance(response, Measured):
        stretch = np.log(bulk.linearised[1]) / 2
    else:  # beyond the range of a quantile residual, a row counts as a stray
        exact = np.abs(z * pattern) < 7.9
        stretch = np.where(exact, bulk.loglik() - normal(z, 0, 1), bulk.stray_loglik() - wide(z))
    return without_subgroup(z) + float(stretch.sum())
