"""Where a series divides into level pieces, by PELT, or into straight ones."""

from collections.abc import Iterator

import numpy as np

from gdpar.core.arrays import Array
from gdpar.stats.series import Series

LEVEL_BLOCKS, LINE_BLOCKS = 2000, 150
MOST_BREAKS = 1000


def pelt(levels: Array, penalty: float, fewest: int) -> Array:
    """Where the mean of a series with unit variance changes (Killick and others, 2012)."""
    from ruptures import KernelCPD

    if len(levels) < 2 * fewest or len(levels) < 3:
        return np.empty(0, int)
    ends = KernelCPD("linear", min_size=fewest).fit(levels[:, None]).predict(pen=penalty)
    return np.array(ends[:-1], int)


def steps_in(series: Series, fewest: int) -> Iterator[list[int]]:
    """The places at which a new level starts, on a ladder of penalties that begins at Schwarz's.
    Each break explains at least the penalty, and each piece has at least `fewest` rows."""
    squares = np.diff(series.score / np.sqrt(series.information)) ** 2
    noise = max(series.noise, np.median(squares), squares.mean() / 1000) + 1e-300
    penalty = 2 * np.log(len(series) + 7) * noise
    places = _first_guess(series, LEVEL_BLOCKS, penalty, fewest)
    # Short pieces need finer blocks. PELT is quick on them, but not where breaks are few.
    if len(series) > LEVEL_BLOCKS and len(places) > LEVEL_BLOCKS / 20:
        places = _first_guess(series, 5 * LEVEL_BLOCKS, penalty, fewest)
    edges, steps = [0, *places, len(series)], _Steps(series, fewest)
    gains = [np.inf] * len(edges)
    for k in 2 * [*range(1, len(edges) - 1)]:
        edges[k], gains[k] = steps.best(edges[k - 1], edges[k + 1], edges[k])
    while len(edges) > 2:
        if min(gains) >= penalty and len(edges) <= MOST_BREAKS:
            yield edges[1:-1]
            penalty = max(3 * penalty, 1.01 * min(gains))
        weakest = gains.index(min(gains))
        del edges[weakest], gains[weakest]
        for k in {weakest - 1, weakest} - {0, len(edges) - 1}:
            edges[k], gains[k] = steps.best(edges[k - 1], edges[k + 1], edges[k])


def _first_guess(series: Series, blocks: int, penalty: float, fewest: int) -> list[int]:
    starts, levels, information = series.blocks(blocks)
    size = max(1, round(fewest * len(starts) / series.rows.sum()))
    return list(starts[pelt(levels * np.sqrt(information.mean()), penalty, size)].tolist())


class _Steps:
    def __init__(self, series: Series, fewest: int) -> None:
        totals = np.array([series.score, series.information, series.rows])
        self.before, self.fewest = np.insert(totals.cumsum(axis=1), 0, 0, axis=1), fewest

    def best(self, low: int, high: int, otherwise: int) -> tuple[int, float]:
        """The best single break between two places, and the sum of squares that it explains."""
        whole = self.before[:, high] - self.before[:, low]
        score, information, rows = self.before[:, low + 1 : high] - self.before[:, [low]]
        spread = np.maximum(information * (1 - information / whole[1]), 1e-12 * whole[1])
        gains = (score - information * whole[0] / whole[1]) ** 2 / spread
        gains *= np.minimum(rows, whole[2] - rows) >= self.fewest
        return (
            (low + 1 + int(gains.argmax()), float(gains.max())) if gains.any() else (otherwise, 0.0)
        )


class Lines:
    """Optimal partitioning (Jackson and others, 2005) into pieces that are level or straight."""

    def __init__(self, series: Series, fewest: int) -> None:
        self.starts = series.blocks(LINE_BLOCKS)[0]
        weight, score, at = series.information, series.score, series.at
        parts = np.array([weight, weight * at, weight * at**2, score, score * at, series.rows])
        before = np.insert(np.add.reduceat(parts, self.starts, axis=1).cumsum(axis=1), 0, 0, axis=1)
        w, wt, wtt, s, st, rows = before[:, :, None] - before[:, None, :]
        allowed = rows >= min(fewest, series.rows.sum())
        w = np.where(allowed, w, 1.0)
        self.level = np.where(allowed, s**2 / w, -np.inf)
        """By end and start, the sum of squares that a level explains."""
        self.slope = (st - s * wt / w) ** 2 / (np.abs(wtt - wt**2 / w) + 1e-12 * np.abs(w))

    def pieces(self, penalty: float, of_slope: float) -> list[int]:
        """The places at which a new piece starts. Each pays `penalty`, and more for a slope."""
        gains = self.level + np.maximum(self.slope - of_slope, 0) - penalty
        best, previous = np.zeros(len(gains)), np.zeros(len(gains), int)
        for end in range(1, len(gains)):
            total = best[:end] + gains[end, :end]
            previous[end] = total.argmax()
            best[end] = total[previous[end]]
        places, end = [], len(gains) - 1
        while end := previous[end]:
            places.append(int(self.starts[end]))
        return places[::-1]
