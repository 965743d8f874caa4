"""Which scale, and which rows, show the outcome as one well-behaved population would."""

from dataclasses import replace

import numpy as np

from gdpar.core.arrays import Array, standardise
from gdpar.core.evidence import Evidence
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.response import Counted, Measured
from gdpar.diagnostics.sample import Sample
from gdpar.model.families import get_family

CLEAR_GAIN = 6.0


def on_log_scale(
    evidence: Evidence, rough: Bulk, whole: Sample, rng: np.random.Generator
) -> tuple[Bulk, Sample] | None:
    """The rough bulk and the whole sample for log y, if effects and noise clearly multiply."""
    response, y = whole.response, evidence.y
    if (
        get_family(evidence.family).link != "identity"
        or evidence.offset is not None
        or y.min() <= 0
    ):
        return None
    assert isinstance(response, Measured)
    size, level = np.minimum(np.abs(rough.fit.z), 4), rough.fit.eta
    if standardise(size) @ standardise(level) < 3 * np.sqrt(len(size)):
        return None
    logs = replace(Measured.of(np.log(y), 0.0, 1.0, rng), logged=True)
    rows = rough.sample.rows
    logged = Bulk.start(replace(rough.sample, response=logs.take(rows), effects=None))
    jacobian = np.log(y[rows] * logs.scale / response.scale).sum()
    gain = logged.mended().robust_loglik().sum() - jacobian - rough.mended().robust_loglik().sum()
    return (logged, replace(whole, response=logs)) if gain > CLEAR_GAIN else None


def piled_up(y: Array) -> Array:
    """The rows of a measurement that sit in a heap at its floor or its ceiling."""
    heap = np.zeros(len(y), bool)
    for limit in (y.min(), y.max()):
        at = y == limit
        if at.sum() >= max(5, 0.02 * len(y)):
            values, counts = np.unique(y, return_counts=True)
            nearby = counts[1:4] if limit == values[0] else counts[-4:-1]
            if len(values) >= 10 and at.sum() > 1.5 * nearby.max() + 3:
                heap |= at
    return heap


def zeros_apart(bulk: Bulk) -> Bulk | None:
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
