"""Where EM starts from. Every start is deterministic."""

import numpy as np
from scipy.cluster import hierarchy

from gdpar.core.arrays import Array, many_valued, standardise
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.regression import CUT


def mixture_starts(bulk: Bulk, classes: int) -> list[tuple[Array, Array, Array, Array]]:
    """Labels, then the free, gating and dropped columns."""
    sample = bulk.sample
    reach = max(6, np.quantile(np.abs(bulk.fit.z), 0.97))
    z = np.clip(bulk.fit.z, -reach, reach)
    column = np.arange(bulk.regression.x.shape[1])
    level, none = column == 0, column < 0
    if classes == 2:
        cuts = list(np.quantile(z, [[0.5], [0.15], [0.85]]))
        cuts += [[side * CUT] for side in (-1, 1) if np.mean(side * z > CUT) > 0.04]
    else:
        low, high = np.quantile(z, [0.03, 0.97])
        even = np.linspace(low, high, classes + 1)[1:-1]
        cuts = [np.quantile(z, np.arange(1, classes) / classes), even]
    starts = [(np.searchsorted(cut, z), level, none, none) for cut in cuts]
    if sample.plain == 1:
        return starts
    x = standardise(sample.x[:, 1 : sample.plain])
    if classes == 2:
        # Classes that differ in a slope show as residuals that fan out along that term.
        size = standardise(np.minimum(np.abs(bulk.linearised[0] / bulk.residual_sd), 5))
        j = int(np.argmax(np.maximum(np.abs(size @ standardise(np.abs(x))), np.abs(size @ x))))
        # On a two-valued term, crossing would only swap the labels within one of its values.
        crossing = (z * x[:, j] > 0).astype(int) if many_valued(x[:, j]) else starts[0][0]
        starts.append((crossing, level | (column == j + 1), none, none))
        if len(sample) > 20 * sample.plain:
            labels = crossing if sample.plain > 2 else starts[0][0]
            starts.append((labels, column < sample.plain, none, none))
    if classes <= 3 and len(sample) > 60:
        leading = np.argsort(-np.abs(bulk.fit.coef[1 : sample.plain]))[:2]
        gate = np.isin(column - 1, [*leading, *np.argsort(-np.abs(z**3 @ x))[:2]])
        outcome = standardise(bulk.fit.eta / bulk.residual_sd + z)
        labels = _cluster(np.column_stack([x[:, leading], outcome, z]), classes)
        starts.append((labels, level, gate, none))
        if bulk.repairs:  # classes that sit at different covariates bend the pooled mean
            repairs = (column >= sample.x.shape[1]) & (column < bulk.timeless)
            labels = _cluster(np.column_stack([x[:, leading], outcome]), classes)
            starts.append((labels, level, gate, repairs))
    return starts


def _cluster(points: Array, classes: int, most: int = 150) -> Array:
    """Ward's clusters of some of the points, extended to all by the nearest centre."""
    some = points[np.linspace(0, len(points) - 1, min(most, len(points))).astype(int)]
    labels = hierarchy.fcluster(hierarchy.ward(some), classes, "maxclust")
    centres = np.array([some[labels == label].mean(axis=0) for label in np.unique(labels)])
    return np.asarray((2 * points @ centres.T - (centres**2).sum(axis=1)).argmax(axis=1))
