"""Monte Carlo figures with their standard errors, for the studies of the guarantees."""

import numpy as np


def mean_with_error(values):
    values = np.asarray(values, float)
    return f"{values.mean():.3f} ± {values.std(ddof=1) / np.sqrt(len(values)):.3f}"
