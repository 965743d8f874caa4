"""The Gaussian likelihood of a series under a family of error processes, by Whittle's method.

In the discrete cosine transform, differencing multiplies the variance at frequency w by
d = 2 - 2 cos w, so the coefficients of a random walk are exactly independent and those of an
autoregression nearly so. The family is white noise of variance v plus two autoregressions in turn:

    f(w) = 1 / (((1 - r)**2 + r d) ((1 - s)**2 + s d)) + v

With r = 1 the level is a random walk, and with s = 1 as well it is a smoothing spline's prior.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from gdpar.core.arrays import Array

BANDS = 40


@dataclass(frozen=True)
class Errors:
    cost: float
    """Minus twice the log likelihood, plus Schwarz's price of the parameters."""
    r: float
    s: float
    v: float

    @property
    def wanders(self) -> bool:
        return self.r == 1

    def signal_share(self, n: int) -> Array:
        """For each cosine, the share of its variance that is not white noise: Wiener's filter."""
        signal = _signal(self.r, self.s, np.pi * np.arange(1, n) / n)
        return np.append(1.0, signal / (signal + self.v))


def _signal(r: Array | float, s: Array | float, frequency: Array) -> Array:
    d = 2 - 2 * np.cos(frequency)
    return np.asarray(1 / (((1 - r) ** 2 + r * d) * ((1 - s) ** 2 + s * d)))


@dataclass(frozen=True)
class Spectra:
    """A grid over the family, for series of one length. Close frequencies share a band."""

    bands: Array
    parameters: Array
    """Rows of r, s and v. Those that wander come last."""
    precision: Array
    log_determinant: Array
    free: Array
    """How many of the three are free parameters."""

    def fit(self, series: Array, price: float, least: float = 0.0) -> tuple[Errors, Errors]:
        """The best errors that return to their mean, and the best that wander, for whichever of
        the rows of `series` they suit best. The innovations' variance is at least `least`."""
        count = series.shape[1] - 1
        squares = np.add.reduceat(fft.dct(series, norm="ortho")[:, 1:] ** 2, self.bands, axis=1)
        total = np.min(squares @ self.precision.T, axis=0)
        scale = np.maximum(total / count, least * np.exp(-self.log_determinant / count) + 1e-300)
        costs = total / scale + count * np.log(scale) + self.log_determinant + price * self.free
        first = int(np.searchsorted(self.parameters[:, 0], 1))
        best = np.argmin(costs[:first]), first + np.argmin(costs[first:])
        steady, wandering = (Errors(costs[k], *self.parameters[k]) for k in best)
        return steady, wandering


@lru_cache(maxsize=8)
def spectra(n: int, persistence: float) -> Spectra:
    """`persistence` is the largest r that counts as returning to the mean."""
    edges = np.concatenate([np.geomspace(1, n, BANDS), np.linspace(1, n, BANDS // 2)])
    edges = np.unique(edges.round()).astype(int)
    frequency = np.pi * (edges[:-1] + edges[1:] - 1) / 2 / n
    steps = np.arange(np.arctanh(persistence) / 0.125 - 0.5)
    pairs = [
        (r, s)
        for r in (*np.tanh(0.125 * steps), persistence, 1.0)
        for s in (0, 0.3, 0.55, 0.75, 0.9, 1)
        if s <= r
    ]
    r, s = np.array(pairs).T[:, :, None]
    # The noise ranges from hiding all but the slowest cosine to hiding none.
    v = np.hstack([0 * r, _signal(r, s, np.geomspace(np.pi / n / 2, np.pi, 16))])
    v = np.hstack([v, v[:, -1:] / 3])
    keep = ((r > 0.3) | (v == 0)).ravel()
    parameters = np.stack(np.broadcast_arrays(r, s, v), axis=-1).reshape(-1, 3)[keep]
    variance = (_signal(r, s, frequency)[:, None] + v[..., None]).reshape(-1, len(frequency))[keep]
    free = np.sum(parameters[:, :2] % 1 != 0, axis=1) + (parameters[:, 2] > 0)
    return Spectra(
        edges[:-1] - 1, parameters, 1 / variance, np.log(variance) @ np.diff(edges), free
    )
