"""A test martingale for a shift, at an unknown time, in any of several normal streams."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gdpar.core.arrays import Array

# The shifts bet on, in sd. One under half of the smallest loses money, so it never alarms.
SHIFTS = np.array([-1.6, -0.8, -0.4, -0.2, 0.2, 0.4, 0.8, 1.6])
HORIZON = 50.0  # rows; a short baseline can only expose a change that comes soon


@dataclass(frozen=True)
class Steps:
    """The rows of each time, summed. Arrays are steps by streams, and each row is weighted by the
    inverse of its design effect."""

    totals: Array
    information: Array
    squares: Array
    """Equal to the information on average, but larger in a noisy spell."""
    reach: Array
    """In standard errors, the most that a step counts for. A shock to all its rows can be wild."""
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, some: slice) -> Steps:
        return Steps(*(values[some] for values in vars(self).values()))


@dataclass
class Martingale:
    """One unit of capital, spread over streams, shifts and starting rows.

    A score z multiplies the stake on a shift d by exp(d z - d**2 (1 + z**2) / 4). That is the
    likelihood ratio with half of its charge made to follow z**2, so that a noisy spell does not
    pay. Its mean is under one for standard normal z, so by Ville's inequality the total reaches
    1 / alpha with probability at most alpha. Each start has a stake of its own, so a quiet stretch
    leaves no debt to work off.
    """

    log_shares: Array
    log_stakes: Array
    rows: int = 0

    @classmethod
    def of(cls, shares: Array) -> Martingale:
        log_shares = np.log(shares / shares.sum() / len(SHIFTS))[:, None]
        return cls(log_shares, np.full((len(shares), len(SHIFTS)), -np.inf))

    def update(self, steps: Steps) -> tuple[Array, Array]:
        """The log of the capital after each step, and the stream that holds most of it."""
        reserve = _reserve(self.rows + np.append(0, np.cumsum(steps.rows)))
        staked = np.log(-np.diff(reserve))[:, None, None] + self.log_shares
        root = np.sqrt(steps.information)
        totals = np.clip(steps.totals, -steps.reach * root, steps.reach * root)[..., None]
        bets = np.sign(SHIFTS) * np.minimum(np.abs(SHIFTS), (steps.reach / root)[..., None])
        gains = totals * bets - (steps.information + steps.squares)[..., None] * bets**2 / 4
        grown = np.cumsum(gains, axis=0)
        entered = np.logaddexp.accumulate(staked - grown + gains, axis=0)
        stakes = grown + np.logaddexp(self.log_stakes, entered)
        self.log_stakes, self.rows = stakes[-1].copy(), self.rows + int(steps.rows.sum())
        by_stream = special.logsumexp(stakes, axis=2)
        capital = np.logaddexp(special.logsumexp(by_stream, axis=1), np.log(reserve[1:]))
        return capital, by_stream.argmax(axis=1)

    def log_stake(self, rows: float) -> float:
        """Of what the first stream will put on one shift that starts within so many rows."""
        return float(
            np.log(_reserve(self.rows) - _reserve(self.rows + rows)) + self.log_shares[0, 0]
        )


def _reserve(rows: Array | float) -> Array:
    """What is kept for later starts. It dwindles slowly, so a late change is still caught."""
    return np.asarray((1 + rows / HORIZON) ** -0.5)
