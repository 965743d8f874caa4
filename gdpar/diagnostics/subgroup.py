"""Who belongs to an outlying subgroup."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, standardise
from gdpar.diagnostics.covariates import Covariates
from gdpar.diagnostics.regression import CUT
from gdpar.model.families.continuous import HALF_LOG_2PI

FEWEST_MEMBERS = 3
LEAST_SHARE = 0.0025
LEAST_DISTANCE = 3.5
# The members' mean must differ from the bulk's by this many sd in some direction.
LEAST_PROFILE = 0.5
# In log likelihood: what a subgroup must add to stray rows alone, and to a long tail.
LEAST_GAIN = 4.0
LEAST_PEAK = 1.5


@dataclass(frozen=True)
class Subgroup:
    """Deviations are the bulk's or, with a chance that follows the covariates, the subgroup's."""

    columns: Array
    gate: Array
    centre: float
    spread: float
    bulk_spread: float
    stray: float
    tail: bool = False
    """The rival shape: no peak of its own, but a long tail from the bulk toward `centre`."""

    def parts(self, covariates: Covariates, z: Array) -> Array:
        """Log densities of each row as one of the bulk, of the subgroup and of the strays."""
        logit = _features(covariates, self.columns) @ self.gate
        outside = special.log_expit(-logit)
        own = normal(z, self.centre, self.spread)
        if self.tail:
            own = np.where(z * self.centre > 0, -z / self.centre, -50) - np.log(abs(self.centre))
        return np.array(
            [
                outside + np.log1p(-self.stray) + normal(z, 0.0, self.bulk_spread),
                outside + logit + own,
                outside + np.log(self.stray) + wide(z),
            ]
        )

    def members(self, covariates: Covariates, z: Array) -> Array:
        bulk, own, stray = self.parts(covariates, z)
        return np.asarray((own > np.logaddexp(bulk, stray)) & (np.abs(z) > 1.5))

    def fit(
        self, covariates: Covariates, z: Array, chances: Array
    ) -> tuple["Subgroup", Array, float]:
        """EM from each row's chances of being in the three parts; also the log likelihood."""
        model, x = self, _features(covariates, self.columns)
        for _ in range(10):
            bulk, own, stray = chances + 1e-12
            centre = float(np.average(z, weights=own))
            model = replace(
                model,
                gate=_logistic(x, own, model.gate, 1),
                centre=centre or 1e-9,
                spread=max(float(np.sqrt(np.average((z - centre) ** 2, weights=own))), 0.7),
                bulk_spread=max(float(np.sqrt(np.average(z**2, weights=bulk))), 0.3),
                stray=float(np.clip(stray.mean(), 1e-3, 0.2)),
            )
            parts = model.parts(covariates, z)
            loglik = np.logaddexp.reduce(parts)
            chances = np.exp(parts - loglik)
        return model, chances, float(loglik.sum())


def normal(z: Array, centre: float, spread: float) -> Array:
    return np.asarray(-0.5 * ((z - centre) / spread) ** 2 - np.log(spread) - HALF_LOG_2PI)


def wide(z: Array) -> Array:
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
    gaps = _gaps(covariates, seed)
    columns = np.argsort(-gaps)[: max(1, min(5, int((gaps > 2 / np.sqrt(seed.sum())).sum())))]
    x = _features(covariates, columns)
    gate = _logistic(x, seed * 1.0, np.append(special.logit(seed.mean()), x[0, 1:] * 0), 6)
    # Rows that the profile does not expect start as strays, so they cannot blur the subgroup.
    expected = special.expit(x @ gate)
    own = seed * np.minimum(expected / np.median(expected[seed]), 1)
    distance = np.abs(z - np.median(z[seed]))
    own *= distance <= 5 * max(np.median(distance[seed]), 0.7)  # nor can typing errors
    start = Subgroup(columns, gate, 0.0, 1.0, 1.0, 0.01)
    model, chances, loglik = start.fit(covariates, z, np.array([~far, own, far - own]))
    members, gain = model.members(covariates, z), loglik - without_subgroup(z)
    count = int(members.sum())
    if count < max(FEWEST_MEMBERS, LEAST_SHARE * len(z)) or count > 0.4 * len(z):
        return None
    # Any rows picked for being extreme lie about three sd out, and a handful can lie further.
    least = max(LEAST_DISTANCE * model.bulk_spread, CUT + 0.2 + 3 / count)
    outlying = gain >= LEAST_GAIN and _departure(covariates, z, members) >= least
    if not outlying or profile_size(covariates, members) < LEAST_PROFILE:
        return None
    # Skew that is stronger in one corner of the covariates gives a tail there, but no peak.
    tail = replace(model, tail=True).fit(covariates, z, chances)[2]
    return (model, gain) if loglik - tail > LEAST_PEAK else None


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


def without_subgroup(z: Array) -> float:
    spread, share = 1.0, 0.03
    for _ in range(8):
        own, stray = np.log1p(-share) + normal(z, 0.0, spread), np.log(share) + wide(z)
        loglik = np.logaddexp(own, stray)
        belongs = np.exp(own - loglik) + 1e-12
        spread = max(float(np.sqrt(np.average(z**2, weights=belongs))), 0.3)
        share = float(np.clip(1 - belongs.mean(), 1e-3, 0.5))
    return float(loglik.sum())


def _gaps(covariates: Covariates, members: Array) -> Array:
    """How far the members are from the rest in each covariate: by mean, or by a narrow range."""
    inside = covariates.x[members]
    narrow = np.maximum(0.8 - inside.std(axis=0), 0) * covariates.continuous * (len(inside) >= 15)
    return np.asarray(np.hypot(inside.mean(axis=0) - covariates.x[~members].mean(axis=0), narrow))


def profile_size(covariates: Covariates, members: Array) -> float:
    """The largest gap between the members' covariates and the rest's, less what chance gives."""
    excess = _gaps(covariates, members) ** 2 - 1 / members.sum()
    return float(np.sqrt(max(excess.max(), excess.sum() / 2, 0)))
