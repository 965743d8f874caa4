"""A model's residuals as scores that are independent and equally noisy if nothing changes."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from gdpar.core.arrays import Array
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.stats.scan import Scores


@dataclass(frozen=True)
class Observed:
    """The rows in time order, with any regimes of the model left in them."""

    scores: Scores
    """Bounded, so that a few wild rows neither make nor hide a break: for testing."""
    levels: Scores
    """With only isolated outliers pulled in, so that a large step keeps its edge: for dating."""
    unit: Array | None
    sd: float
    """The residual standard deviation, in the units of the coefficients."""
    midway: Array
    """What a unit shift at the cut nearest the middle would add to the scores."""


def observe(model: Model, learned_here: bool) -> Observed:
    """If the added terms were `learned_here`, the scans allow for their being refitted. From a
    random part of many rows, they are known well enough to stand as they are."""
    sample, own = model.sample, Residuals.of(model)
    assert sample.time is not None and model.solution is not None
    regimes = model.of_kind("mu", "regime")
    terms = [
        t for t in model.terms["mu"] if t not in regimes and (learned_here or t.ridge is not None)
    ]
    signal = model.effect("mu", regimes)
    signal -= np.average(signal, weights=own.weight)
    # Shrunken terms go back into the scores, or the scans' own fit would shrink them twice.
    known = model.effect("mu", [term for term in terms if term.kind != "plain"])
    if sample.unit is not None:
        known += model.solution.unit_effects[sample.unit]
    root, reach = np.sqrt(own.weight), thresholds.OUTLYING
    # As one regime would have it. Each row counts toward a component by its chance of belonging.
    found = model.posterior
    if regimes:
        pooled = model.params | {"mu": found.centre[0] - signal}
        found = model.family.posterior(sample.outcome.value, pooled)
    scores = np.sum(found.chances * np.clip(found.terms.normal_score, -reach, reach), axis=0)
    bounded = scores / np.sqrt(own.retained)
    levels = own.working + signal
    middle = ndimage.median_filter(levels, 2 * thresholds.SHORTEST_REGIME - 1, mode="mirror")
    bound = reach * own.scale / own.retained
    levels = middle + np.clip(levels - middle, -bound, bound)
    x = np.column_stack([np.ones(len(sample)), *(term.on(sample) for term in terms)])
    ridge = np.concatenate([[0.0], *(model.penalty["mu", term] for term in terms)])
    whiten = _Whitening(root, sample.unit, model.solution.unit_sd)
    fewest = min(thresholds.SHORTEST_REGIME / own.retained.mean(), max(len(x) / 3, 1))
    fewest = max(int(fewest), thresholds.SHORTEST_REGIME)
    tested = Scores(
        whiten(bounded / root + known), whiten(x), ridge, 1 + len(sample.names), sample.time, fewest
    )
    starts = np.flatnonzero(np.diff(sample.time, prepend=0))
    later = np.arange(len(x)) >= min(
        starts[:: 1 + len(starts) // 999], key=lambda s: abs(2 * s - len(x)), default=0
    )
    return Observed(
        tested,
        tested.of(whiten(levels + known)),
        sample.unit,
        float(own.law.spread / np.sqrt(own.weight.mean())),
        whiten(1.0 * later),
    )


@dataclass(frozen=True)
class _Whitening:
    """Generalised least squares: each row is scaled to unit variance, after taking out the share of
    its unit's mean that leaves rows uncorrelated."""

    root: Array
    unit: Array | None
    unit_sd: float

    def __call__(self, values: Array) -> Array:
        if values.ndim > 1:
            return np.column_stack([self(column) for column in values.T])
        if self.unit is None:
            return np.asarray(values * self.root)
        information = np.bincount(self.unit, self.root**2) + 1e-300
        share = (1 - (1 + self.unit_sd**2 * information) ** -0.5) / information
        means = share * np.bincount(self.unit, self.root**2 * values)
        return np.asarray((values - means[self.unit]) * self.root)
