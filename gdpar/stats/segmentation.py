"""Where the level of a series changes: PELT, then each break to the single time value."""

from dataclasses import dataclass

import numpy as np

from gdpar.core.arrays import Array

MOST_BLOCKS = 300
# The 95% point of the likelihood ratio for the place of a break (Siegmund 1988, Hansen 2000).
INTERVAL_DEVIANCE = 7.35


@dataclass(frozen=True)
class Series:
    """A level's score and information at each distinct time, the scores of unit variance."""

    time: Array
    score: Array
    information: Array
    rows: Array
    noise: float
    """A row's variance, as successive differences show it."""

    @classmethod
    def of(cls, values: Array, direction: Array, time: Array) -> "Series":
        starts = np.flatnonzero(np.diff(time, prepend=-1))
        score, information = (
            np.add.reduceat(v, starts) for v in (values * direction, direction**2)
        )
        rows, noise = np.diff(starts, append=len(time)), float(np.mean(np.diff(values) ** 2) / 2)
        return cls(time[starts], score, information + 1e-300, rows, noise)

    def blocks(self, most: int = MOST_BLOCKS) -> tuple[Array, Array, Array]:
        """Runs of times with about equal information: first places, levels and information."""
        starts = np.arange(len(self.time))
        if len(starts) > most or self.information.max() > 30 * np.median(self.information):
            before = np.cumsum(self.information) - self.information
            targets = np.linspace(0, self.information.sum(), min(most, len(starts) // 2) + 1)[:-1]
            starts = np.unique(np.searchsorted(before, targets).clip(max=len(starts) - 1))
        information = np.add.reduceat(self.information, starts)
        return starts, np.add.reduceat(self.score, starts) / information, information

    def pelt(self, penalty: float, fewest: int) -> list[int]:
        """The places at which a new level starts, each one paying `penalty` in deviance."""
        starts, levels, information = self.blocks()
        size = max(1, round(fewest * len(starts) / self.rows.sum()))
        return self.refine(
            starts[pelt(levels * np.sqrt(information.mean()), penalty, size)].tolist(), fewest
        )

    def profile(self, low: int, high: int, fewest: int) -> Array:
        """The deviance that a break explains at each place strictly between two others."""
        score, information, rows = (
            np.cumsum(v[low:high]) for v in (self.score, self.information, self.rows)
        )
        after = np.maximum(information[-1] - information[:-1], 1e-300)
        gain = score[:-1] ** 2 / information[:-1] + (score[-1] - score[:-1]) ** 2 / after
        allowed = np.minimum(rows[:-1], rows[-1] - rows[:-1]) >= fewest
        return np.where(allowed, gain - score[-1] ** 2 / information[-1], -np.inf)

    def refine(self, places: list[int], fewest: int) -> list[int]:
        """Move each break to its best place between its neighbours."""
        edges = [0, *places, len(self.time)]
        for k in 2 * [*range(1, len(edges) - 1)]:
            gain = self.profile(edges[k - 1], edges[k + 1], fewest)
            if np.isfinite(gain.max()):
                edges[k] = edges[k - 1] + 1 + int(np.argmax(gain))
        return edges[1:-1]

    def gains(self, places: list[int]) -> list[Array]:
        edges = [0, *places, len(self.time)]
        return [self.profile(low, high, 1) for low, high in zip(edges, edges[2:])]

    def prune(self, places: list[int], penalty: float, fewest: int) -> list[int]:
        """Drop, weakest first, the breaks that do not pay their way once the rest are exact."""
        while places and min(gains := [gain.max() for gain in self.gains(places)]) < penalty:
            weakest = int(np.argmin(gains))
            places = self.refine(places[:weakest] + places[weakest + 1 :], fewest)
        return places

    def cost(self, places: list[int], price: float, further: int = 0) -> float:
        """The Schwarz criterion of these breaks with first-order autoregressive errors. Each break,
        and each of `further` ones that were removed beforehand, counts as `price` parameters."""
        left, dates = self.score - self.information * self.levels(places), len(self.time)
        total = left @ left + 1e-300
        correlation = max(left[1:] @ left[:-1] / total, 0)
        breaks = len(places) + further
        return float(dates * np.log(total * (1 - correlation**2)) + price * breaks * np.log(dates))

    def segment(self, places: list[int], fewest: int, price: float) -> list[int]:
        """The cheapest among the given breaks and those that PELT finds on a ladder of penalties.
        It has breaks if some were given."""
        options = [self.refine(places, fewest)]
        penalty = 2 * np.log(len(self.time) + 7) * self.noise + 1e-300
        while found := self.prune(self.pelt(penalty, fewest), penalty, fewest):
            options.append(found)
            penalty = max(3 * penalty, 1.01 * min(gain.max() for gain in self.gains(found)))
        return min(options, key=lambda option: self.cost(option, price))

    def intervals(self, places: list[int], inflation: float) -> list[tuple[int, int]]:
        spans = []
        for low, place, gain in zip([0, *places], places, self.gains(places)):
            near = low + 1 + np.flatnonzero(gain >= gain.max() - INTERVAL_DEVIANCE * inflation)
            spans.append((min(int(near[0]), place), max(int(near[-1]), place)))
        return spans

    def levels(self, places: list[int]) -> Array:
        """Each time's level, given the breaks."""
        starts = [0, *places]
        level = np.add.reduceat(self.score, starts) / np.add.reduceat(self.information, starts)
        return np.repeat(level, np.diff([*starts, len(self.time)]))


def pelt(levels: Array, penalty: float, fewest: int) -> Array:
    """Where the mean of a series with unit variance changes."""
    from ruptures import KernelCPD

    if len(levels) < 2 * fewest or len(levels) < 3:
        return np.empty(0, int)
    ends = KernelCPD("linear", min_size=fewest).fit(levels[:, None]).predict(pen=penalty)
    return np.array(ends[:-1], int)
