"""Who belongs to an outlying subgroup, and whether a bend or a wider spread explains them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, standardise
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.covariates import Covariates
from gdpar.diagnostics.regression import CUT
from gdpar.diagnostics.response import Measured
from gdpar.model.families.continuous import HALF_LOG_2PI

FEWEST_MEMBERS = 3
# The members' mean must differ from the bulk's by this many sd in some direction.
LEAST_PROFILE = 0.5
# In log likelihood: what a subgroup must add, and what each further repair of a rival costs.
LEAST_GAIN = 4.0
REPAIR_COST = 6.0


@dataclass(frozen=True)
class Subgroup:
    """Deviations are the bulk's or, with a chance that follows the covariates, the subgroup's."""

    columns: Array
    gate: Array
    centre: float
    spread: float
    bulk_spread: float
    stray: float

    def parts(self, covariates: Covariates, z: Array) -> Array:
        """Log densities of each row as one of the bulk, of the subgroup and of the strays."""
        logit = _features(covariates, self.columns) @ self.gate
        outside = special.log_expit(-logit)
        return np.array(
            [
                outside + np.log1p(-self.stray) + _normal(z, 0.0, self.bulk_spread),
                outside + logit + _normal(z, self.centre, self.spread),
                outside + np.log(self.stray) + _wide(z),
            ]
        )

    def members(self, covariates: Covariates, z: Array) -> Array:
        bulk, own, stray = self.parts(covariates, z)
        return np.asarray((own > np.logaddexp(bulk, stray)) & (np.abs(z) > 1.5))


def _normal(z: Array, centre: float, spread: float) -> Array:
    return np.asarray(-0.5 * ((z - centre) / spread) ** 2 - np.log(spread) - HALF_LOG_2PI)


def _wide(z: Array) -> Array:
    return np.asarray(-np.log(4 * np.pi * (1 + (z / 4) ** 2)))


def _features(covariates: Covariates, columns: Array) -> Array:
    x = np.clip(covariates.x[:, columns], -6, 6)
    return np.column_stack([np.ones(len(x)), x, x[:, covariates.continuous[columns]] ** 2 / 2])


def find_subgroup(covariates: Covariates, z: Array) -> tuple[Subgroup, float] | None:
    """The subgroup and its gain in log likelihood over stray rows alone, if it is one: several
    outlying members, with a covariate profile that chance does not explain."""
    far = np.abs(z) > 2.5
    seeds = [seed for seed in (far & (z > 0), far & (z < 0), far) if seed.sum() >= FEWEST_MEMBERS]
    if not seeds:
        return None
    seed = max(seeds, key=lambda rows: profile_size(covariates, rows) * np.sqrt(rows.sum()))
    shift = np.abs(covariates.x[seed].mean(axis=0))
    columns = np.argsort(-shift)[: max(1, min(5, int((shift > 2 / np.sqrt(seed.sum())).sum())))]
    x = _features(covariates, columns)
    gate = np.append(special.logit(seed.mean()), np.zeros(x.shape[1] - 1))
    # Rows that the profile does not expect start as strays, so they cannot blur the subgroup.
    gate = _logistic(x, seed * 1.0, gate, 6)
    expected = special.expit(x @ gate)
    own = seed * np.minimum(expected / np.median(expected[seed]), 1)
    chances = np.array([~far, own, far - own])
    for _ in range(10):
        bulk, own, stray = chances + 1e-12
        centre = np.average(z, weights=own)
        model = Subgroup(
            columns,
            gate := _logistic(x, own, gate, 1),
            float(centre),
            max(float(np.sqrt(np.average((z - centre) ** 2, weights=own))), 0.7),
            max(float(np.sqrt(np.average(z**2, weights=bulk))), 0.3),
            float(np.clip(stray.mean(), 1e-3, 0.2)),
        )
        parts = model.parts(covariates, z)
        loglik = np.logaddexp.reduce(parts)
        chances = np.exp(parts - loglik)
    members = model.members(covariates, z)
    gain = float(loglik.sum()) - _without_subgroup(z)
    if members.sum() < FEWEST_MEMBERS or members.mean() > 0.4 or gain < LEAST_GAIN:
        return None
    outlying = _departure(covariates, z, members) >= 0.9 * CUT * model.bulk_spread
    return (
        (model, gain) if outlying and profile_size(covariates, members) >= LEAST_PROFILE else None
    )


def _departure(covariates: Covariates, z: Array, members: Array) -> float:
    """The root mean square of what a level, or a level and one slope, explains of the members'
    deviations. Scatter to both sides is a heavy tail, not a different theta."""
    own, x = z[members], standardise(covariates.x[members])
    sloped = np.max((own @ x / len(own)) ** 2, initial=0) if len(own) >= 10 else 0.0
    explained = own.mean() ** 2 + sloped
    return float(np.sqrt(explained)) if explained > 0.5 * np.mean(own**2) else 0.0


def _logistic(x: Array, target: Array, coef: Array, steps: int) -> Array:
    ridge = np.diag(0.1 * (np.arange(len(coef)) > 0) + 1e-6)
    for _ in range(steps):
        chance = special.expit(x @ coef)
        information = (x.T * (chance * (1 - chance))) @ x + ridge
        step = np.linalg.solve(information, (target - chance) @ x - ridge @ coef)
        coef = coef + step / max(np.abs(step).max() / 1.5, 1)
    return coef


def _without_subgroup(z: Array) -> float:
    spread, share = 1.0, 0.03
    for _ in range(8):
        own, stray = np.log1p(-share) + _normal(z, 0.0, spread), np.log(share) + _wide(z)
        loglik = np.logaddexp(own, stray)
        belongs = np.exp(own - loglik) + 1e-12
        spread = max(float(np.sqrt(np.average(z**2, weights=belongs))), 0.3)
        share = float(np.clip(1 - belongs.mean(), 1e-3, 0.5))
    return float(loglik.sum())


def profile_size(covariates: Covariates, members: Array) -> float:
    """The largest standardised gap between the members' covariate means and the rest's, less
    what chance would give."""
    gap = covariates.x[members].mean(axis=0) - covariates.x[~members].mean(axis=0)
    chance = 1 / members.sum()
    return float(np.sqrt(max((gap**2).max() - chance, (gap**2 - chance).sum() / 2, 0)))


def rival(bulk: Bulk, members: Array, gain: float) -> Bulk | None:
    """A model of one population that describes the members about as well as a subgroup does.

    The bulk was mended without them. A bend in a tail, a rare interaction or a noisy corner
    then looks like a subgroup, until the members too may shape the mean and the spread. A
    cluster that a gap cuts off from the other rows gets no such say.
    """
    apart = bulk.sample.apart
    if apart[members].mean() > 0.5:
        return None
    # A flexible model has seen the members, so its prediction would explain anything.
    blind = (
        bulk
        if any(r.kind == "hint" for r in bulk.repairs)
        else replace(bulk, sample=replace(bulk.sample, hint=None))
    )
    rows = (bulk.fit.kept | members) & ~(apart & ~bulk.fit.kept)
    bent = blind.refit(rows).repaired(rows, FEWEST_MEMBERS)
    options = [bent.respread(), bulk.respread(window=8.0)]

    def merit(other: Bulk) -> float:
        terms = (
            len(other.repairs)
            + len(other.spread.terms)
            - len(bulk.repairs)
            - len(bulk.spread.terms)
        )
        return _loglik(other) - REPAIR_COST * max(terms - 1, 0)

    best = max(options, key=merit)
    return best if merit(best) + LEAST_GAIN > _loglik(bulk) + gain else None


def _loglik(bulk: Bulk) -> float:
    """On the outcome's scale, with deviations shaped as in the subgroup's own comparison."""
    response, fit, pattern = bulk.sample.response, bulk.fit, bulk.regression.pattern
    z = response.z(fit.eta, fit.dispersion) / pattern
    if isinstance(response, Measured):
        stretch = np.log(bulk.linearised[1]) / 2
    else:  # beyond the range of a quantile residual, a row counts as a stray
        exact = np.abs(z * pattern) < 7.9
        stretch = np.where(exact, bulk.loglik() - _normal(z, 0, 1), bulk.stray_loglik() - _wide(z))
    return _without_subgroup(z) + float(stretch.sum())
