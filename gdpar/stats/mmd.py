"""Do some individuals differ from the rest in their covariates? MMD and mean differences, with
p-values by permutation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special
from scipy.spatial.distance import cdist

from gdpar.core.arrays import Array

LANDMARKS = 32
MOST_MEMBERS = 300
MOST_DRAWS = 1_000_000


def kernel_features(x: Array) -> Array:
    """Nystrom's map of the Gaussian kernel, whose width is the median non-zero distance.

    Any map that treats the rows alike leaves a permutation test valid; this one costs linear time.
    """
    landmarks = np.linspace(0, len(x) - 1, min(LANDMARKS, len(x))).astype(int)
    squares = cdist(x, x[landmarks], "sqeuclidean")
    kernel = np.exp(-squares / (np.median(squares[squares > 0]) if squares.any() else 1.0))
    values, vectors = np.linalg.eigh(kernel[landmarks])
    return np.asarray(kernel @ (vectors / np.sqrt(np.abs(values) + 1e-4)))


@dataclass(frozen=True)
class Permuted:
    """Each statistic on the observed set, and then on every random one."""

    statistics: dict[str, Array]
    by_covariate: Array
    """The p-value of each covariate's mean difference in the first set."""
    inflation: float
    """Of a mean difference's variance, by dependence."""

    @cached_property
    def tails(self) -> Array:
        """For each statistic and draw, the share of draws at least as large."""
        places = np.empty(np.shape(list(self.statistics.values())))
        for own, values in zip(places, self.statistics.values()):
            order = np.argsort(values)  # sorted values are looked up several times faster
            own[order] = np.searchsorted(values[order], values[order] * (1 - 1e-5))
        return np.asarray(1 - places / len(places[0]))

    @cached_property
    def pvalue(self) -> float:
        """Over all the statistics, by the smallest p-value. The others break its ties."""
        logs = np.log(self.tails)
        smallest = logs.min(axis=0) + 1e-9 * logs.sum(axis=0)
        return float(np.mean(smallest <= smallest[0]))


class Comparison:
    """Compares sets of rows with all the others. The draws are fixed by the order of the rows."""

    def __init__(self, scores: Array, continuous: Array, cluster: Array | None = None) -> None:
        """`scores` are normal scores, and centred indicators with a step of two. `cluster` ascends,
        and rows that it puts within 1 of each other are drawn together."""
        self.level, self.cluster = ~continuous, cluster
        self.share = np.mean(scores > scores.mean(axis=0), axis=0)
        kernel = kernel_features(scores)
        features = np.hstack([kernel, np.where(continuous, scores, scores / 2)])
        self.features = (features - features.mean(axis=0)).astype("f", order="C")
        self.rank = kernel.shape[1]

    def _statistics(self, sets: Array, weights: Array) -> tuple[Array, Array]:
        """The squared MMD of each set against the rest, and each covariate's standardised shift."""
        m, n = weights.sum(), len(self.features)
        entries = np.tile(weights.astype("f"), len(sets)), sets.ravel()
        starts = len(weights) * np.arange(len(sets) + 1)
        sums = sparse.csr_array((*entries, starts), (len(sets), n)) @ self.features
        kernel, means = sums[:, : self.rank], sums[:, self.rank :].astype(float)
        shift = np.abs(means) / np.sqrt(m)
        if self.level.any():  # a rare level's count is far from normal
            expected = m * self.share[self.level]
            seen = np.clip((means[:, self.level] + expected).round(3), 0, m)
            deviance = special.rel_entr(seen, expected) + special.rel_entr(m - seen, m - expected)
            shift[:, self.level] = np.sqrt(2 * np.maximum(deviance, 0))
        return np.einsum("ij,ij->i", kernel, kernel) * (n / (m * (n - m))) ** 2, shift

    def _random_sets(self, members: Array, count: int, rng: np.random.Generator) -> Iterator[Array]:
        n, m = len(self.features), len(members)
        for size in np.diff([*range(0, count, 20_000), count]):
            if self.cluster is None:
                # Each permutation of the rows is cut into as many sets as it holds.
                each = n // m
                shuffles = rng.permuted(np.tile(np.arange(n), (-(-size // each), 1)), axis=1)
                yield shuffles[:, : each * m].reshape(-1, m)[:size]
                continue
            new = np.diff(self.cluster[members], prepend=-np.inf) >= 1
            run = np.cumsum(new) - 1
            offset = members - members[new][run]
            # Each run of members lands at random, and within one cluster if there is room.
            places = rng.integers(n, size=(size, run[-1] + 1))
            first, end = (
                np.searchsorted(self.cluster, self.cluster, s)[places] for s in ("left", "right")
            )
            span = np.maximum.reduceat(offset, np.flatnonzero(new))
            yield (np.maximum(np.minimum(places, end - 1 - span), first)[:, run] + offset) % n

    def test(self, sets: dict[str, Array], draws: int, levels: tuple[float, ...] = ()) -> Permuted:
        """Each set gives every row a weight from 0 to 1. Draws are added until the p-value is
        nearly three standard errors from each of the `levels`."""
        most = min(MOST_DRAWS, 200 / min(levels, default=1.0))
        while True:
            result = self._test(sets, draws)
            gaps = [abs(result.pvalue - level) / np.sqrt(level / draws) for level in levels]
            if draws >= most or min(gaps, default=3) >= 2.8:
                return result
            draws = min(5 * draws + 4, MOST_DRAWS)

    def _test(self, sets: dict[str, Array], draws: int) -> Permuted:
        statistics, shifts, rng = {}, [], np.random.default_rng(0)
        for name, weights in sets.items():
            members = np.flatnonzero(weights >= min(0.05, weights.max()))
            members = members[:: 1 + len(members) // MOST_MEMBERS]
            drawn = (members[None], *self._random_sets(members, draws, rng))
            found = (self._statistics(each, weights[members]) for each in drawn)
            mmd, shift = (np.concatenate(part) for part in zip(*found))
            statistics[f"MMD, {name}"] = mmd
            statistics[f"largest mean difference, {name}"] = shift.max(axis=1)
            shifts.append(shift)
        by_covariate = np.mean(shifts[0] >= shifts[0][0] * (1 - 1e-5), axis=0)
        return Permuted(statistics, by_covariate, float(np.mean(shifts[0][1:] ** 2)))
