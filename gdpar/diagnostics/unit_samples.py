"""Units as the individuals: one sample for their levels, and one for each slope that varies."""

from dataclasses import replace

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, mean_by
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.response import Counted, Measured, Response, Successes
from gdpar.diagnostics.sample import Sample


def unit_samples(bulk: Bulk, codes: Array, rng: np.random.Generator) -> dict[int, Sample]:
    """By column of the row sample's `x`. `codes` are the evidence's unit codes of its rows."""
    sample, model = bulk.sample, bulk.units
    assert model and sample.unit is not None and sample.effects is not None
    unit, units = sample.unit, int(sample.unit.max()) + 1
    residual, weight = bulk.linearised
    # A stray row says nothing of its unit, unless the unit has no other kind.
    counts = bulk.fit.kept | (np.bincount(unit, bulk.fit.kept) == 0)[unit]
    own, weight = sample.effects + residual, weight * counts

    def total(values: Array) -> Array:
        return np.bincount(unit, values, units)

    means = mean_by(unit, sample.x[:, : sample.plain], units)
    between = np.flatnonzero(means.var(axis=0) > 0.5)[: units // 10]
    covariates = mean_by(unit, sample.covariates.x, units)
    labels = np.empty(units, int)
    labels[unit] = codes
    template = Sample(
        _level(bulk, own, weight, counts, rng),
        np.column_stack([np.ones(units), means[:, between]]),
        [sample.names[j - 1] for j in between],
        np.zeros(1 + len(between)),
        replace(sample.covariates, x=covariates).varying(),
        labels,
    )
    samples = {0: template}
    for column, variance in zip(model.columns[1:], model.variances[1:]):
        x = sample.x[:, column]
        centred = x - (total(weight * x) / total(weight))[unit]
        information = total(weight * centred**2) + 1e-300
        spread = np.sqrt(variance + 1 / information)
        known = information > 0.05 * np.mean(information)
        slope = np.where(known, total(weight * centred * own) / information, 0)
        response = Measured.of(slope, 0.0, spread / spread[known].mean(), rng)
        samples[column] = replace(template, response=response).take(np.flatnonzero(known))
    return samples


def _level(
    bulk: Bulk, own: Array, weight: Array, counts: Array, rng: np.random.Generator
) -> Response:
    """Discrete outcomes are summed, since the mean of a few of them is itself lumpy."""
    assert bulk.units and bulk.sample.unit is not None
    unit, response = bulk.sample.unit, bulk.sample.given(None).response
    shares = rng.random(int(unit.max()) + 1)
    if type(response) in (Counted, Successes):
        assert isinstance(response, Counted | Successes)
        observed, expected = (
            np.bincount(unit, v * counts) for v in (response.y, response.moments(bulk.fit.eta)[0])
        )
        if isinstance(response, Counted):
            return Counted(observed, np.log(expected), shares)
        trials = np.bincount(unit, response.trials * counts)
        return Successes(observed, special.logit(expected / trials), shares, trials)
    information = np.bincount(unit, weight)
    spread = np.sqrt(bulk.units.variances[0] + 1 / information)
    return Measured.of(np.bincount(unit, weight * own) / information, 0.0, spread, rng)
