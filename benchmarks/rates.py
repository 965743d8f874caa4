"""Monte Carlo figures with their standard errors."""

import numpy as np


def mean_with_error(values):
    values = np.asarray(values, float)
    return f"{values.mean():.3f} ± {values.std(ddof=1) / np.sqrt(len(values)):.3f}"


def rate(flags):
    """A share in percent, with its Monte Carlo standard error."""
    share = np.mean(flags)
    return f"{100 * share:.1f} ({100 * np.sqrt(share * (1 - share) / len(flags)):.1f})"
