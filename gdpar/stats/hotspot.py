"""Where marked rows gather among the covariates: the spatial scan of Kulldorff (1997)."""

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from gdpar.core.arrays import Array

MOST_CENTRES = 40


def hotspot(x: Array, marked: Array) -> tuple[Array, float]:
    """The marked rows in the ball where their share stands out most, and that ball's Bernoulli log
    likelihood ratio. The balls are centred on `marked` rows, which are given by their positions."""
    n, m = len(x), len(marked)
    distance = cdist(x[marked[:: 1 + m // MOST_CENTRES]], x, "sqeuclidean").round(9)
    radii = np.sort(distance[:, marked], axis=1)

    def within(squares: Array) -> Array:
        return np.array([np.searchsorted(d, r, "right") for d, r in zip(np.sort(squares), radii)])

    def loglik(hits: Array | int, rows: Array | int) -> Array:
        return np.asarray(special.entr(rows) - special.entr(hits) - special.entr(rows - hits))

    hits, rows = within(radii), within(distance)
    ratio = (loglik(hits, rows) + loglik(m - hits, n - rows) - loglik(m, n)) * (hits * n > rows * m)
    centre, size = np.unravel_index(np.argmax(ratio.round(9)), ratio.shape)
    return marked[distance[centre, marked] <= radii[centre, size]], float(ratio.max())
