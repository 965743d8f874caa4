"""The scale on which an outcome looks most like one well-behaved population."""

from dataclasses import replace

import numpy as np

from gdpar.core.arrays import standardise
from gdpar.core.evidence import Evidence
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.response import Counted, Measured, Response
from gdpar.diagnostics.sample import Sample
from gdpar.model.families import get_family

CLEAR_GAIN = 6.0


def on_best_scale(
    evidence: Evidence, rough: Bulk, whole: Sample, rng: np.random.Generator
) -> tuple[Bulk, Sample]:
    """The rough bulk and the whole sample: as logs, or as counts, where the model takes the
    outcome as it stands but its effects and noise clearly multiply."""
    response, y = whole.response, evidence.y[whole.rows]
    if get_family(evidence.family).link != "identity" or evidence.offset is not None or y.min() < 0:
        return rough, whole
    assert isinstance(response, Measured)
    if not _grows_with_the_mean(rough) or not _grows_with_the_mean(mended := rough.mended()):
        return rough, whole
    rows = np.searchsorted(whole.rows, rough.sample.rows)
    # Each option comes with the log of what turns its density into one for y.
    options: list[tuple[Response, float]] = []
    if y.min() > 0:
        logs = replace(Measured.of(np.log(y), 0.0, 1.0, rng), logged=True)
        options.append((logs, -np.log(y[rows] * logs.scale).sum()))
    if y.min() <= 1 and not (y % 1).any():
        options.append((Counted(y, np.zeros(len(y)), rng.random(len(y))), 0.0))
    best = rough, whole
    bar = mended.robust_loglik().sum() - len(rows) * np.log(response.scale)
    bar += max(CLEAR_GAIN, 0.02 * len(rows))
    for other, jacobian in options:
        sample = replace(rough.sample, response=other.take(rows), effects=None)
        bulk = Bulk.start(sample, rough.regimes)
        if (loglik := bulk.mended().robust_loglik().sum() + jacobian) > bar:
            best, bar = (bulk, replace(whole, response=other)), loglik
    return best


def _grows_with_the_mean(bulk: Bulk) -> bool:
    size = np.abs(bulk.linearised[0])
    size = np.minimum(size, 6 * np.median(size))
    return bool(standardise(size) @ standardise(bulk.fit.eta) > 3 * np.sqrt(len(size)))
