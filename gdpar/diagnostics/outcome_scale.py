"""The scale on which an outcome looks most like one well-behaved population."""

from dataclasses import replace

import numpy as np

from gdpar.core.arrays import standardise
from gdpar.core.evidence import Evidence
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.response import Measured
from gdpar.diagnostics.sample import Sample
from gdpar.model.families import get_family

CLEAR_GAIN = 6.0


def on_log_scale(
    evidence: Evidence, rough: Bulk, whole: Sample, rng: np.random.Generator
) -> tuple[Bulk, Sample]:
    """The rough bulk and the whole sample: for log y if effects and noise clearly multiply."""
    response, y = whole.response, evidence.y[whole.rows]
    if (
        get_family(evidence.family).link != "identity"
        or evidence.offset is not None
        or y.min() <= 0
    ):
        return rough, whole
    assert isinstance(response, Measured)
    size, level = np.minimum(np.abs(rough.fit.z), 4), rough.fit.eta
    if standardise(size) @ standardise(level) < 3 * np.sqrt(len(size)):
        return rough, whole
    logs = replace(Measured.of(np.log(y), 0.0, 1.0, rng), logged=True)
    rows = np.searchsorted(whole.rows, rough.sample.rows)
    logged = Bulk.start(
        replace(rough.sample, response=logs.take(rows), effects=None), rough.regimes
    )
    jacobian = np.log(y[rows] * logs.scale / response.scale).sum()
    gain = logged.mended().robust_loglik().sum() - jacobian - rough.mended().robust_loglik().sum()
    if gain < max(CLEAR_GAIN, 0.02 * len(rows)):
        return rough, whole
    return logged, replace(whole, response=logs)
