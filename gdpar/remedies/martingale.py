"""A test martingale for a shift, at an unknown time, in any of several normal streams."""

import numpy as np
from scipy import special

from gdpar.core.arrays import Array

# The shifts bet on, in sd. One under half of the smallest loses money, so it never alarms.
SHIFTS = np.array([-1.6, -0.8, -0.4, -0.2, 0.2, 0.4, 0.8, 1.6])
HORIZON = 50.0  # rows; a short baseline can only expose a change that comes soon


class Martingale:
    """One unit of capital, spread over streams, shifts and starting rows.

    A score z multiplies the stake on a shift d by exp(d z - d**2 (1 + z**2) / 4). That is the
    likelihood ratio with half of its charge made to follow z**2, so that a noisy spell does not
    pay. Its mean is under one for standard normal z, so by Ville's inequality the total reaches
    1 / alpha with probability at most alpha.
    """

    def __init__(self, shares: Array) -> None:
        self.log_shares = np.log(shares / shares.sum() / len(SHIFTS))[:, None]
        self.log_stakes = np.full((len(shares), len(SHIFTS)), -np.inf)
        self.rows = 0

    def update(self, totals: Array, squares: Array, sizes: Array) -> tuple[Array, Array]:
        """Take in steps, each with the total and the sum of squares of its scores in every stream.

        Returns the log of the capital after each step, and the stream that holds most of it.
        """
        seen = self.rows + np.append(0, np.cumsum(sizes))
        # The reserve for later starts dwindles slowly, so a change after years is still caught.
        reserve = (1 + seen / HORIZON) ** -0.5
        staked = np.log(-np.diff(reserve))[:, None, None] + self.log_shares
        gains = totals[..., None] * SHIFTS - (sizes[:, None] + squares)[..., None] * SHIFTS**2 / 4
        grown = np.cumsum(gains, axis=0)
        entered = np.logaddexp.accumulate(staked - grown + gains, axis=0)
        stakes = grown + np.logaddexp(self.log_stakes, entered)
        self.log_stakes, self.rows = stakes[-1].copy(), int(seen[-1])
        by_stream = special.logsumexp(stakes, axis=2)
        capital = np.logaddexp(special.logsumexp(by_stream, axis=1), np.log(reserve[1:]))
        return capital, by_stream.argmax(axis=1)
