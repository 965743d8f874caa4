"""Do the extremes differ from the rest in their covariates? MMD and mean differences."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.spatial.distance import pdist

from gdpar.core.arrays import Array, standardise
from gdpar.core.records import Contrast, Estimate, Test
from gdpar.diagnostics.covariates import Covariates

FREQUENCIES = 16
MOST_EXTREMES = 300
MOST_DRAWS = 1_000_000
BOOTSTRAP_DRAWS = 200


def kernel_features(covariates: Covariates) -> Array:
    """A fixed low-rank map of the Gaussian kernel, whose width is the median non-zero distance.

    Any map that ignores the outcome leaves a permutation test exact; this one costs linear time.
    """
    # A rare level is not far from everything merely because it is rare.
    x = covariates.x * np.where(covariates.continuous, 1, 2 / np.ptp(covariates.x, axis=0))
    distances = pdist(x[:: 1 + len(x) // 120])
    width = np.median(distances[distances > 0]) if distances.any() else 1.0
    frequencies = np.random.default_rng(0).normal(size=(x.shape[1], FREQUENCIES)) / width
    angles = (x @ frequencies).astype(np.float32)
    return np.hstack([np.cos(angles), np.sin(angles)]) / np.float32(np.sqrt(FREQUENCIES))


@dataclass(frozen=True)
class ProfileTest:
    tests: list[Test]
    pvalue: float
    """Over all the tests, by permutation min-p."""
    by_covariate: Array
    critical_shift: float
    """The mean difference, in standard errors, that would be evidence for a Fail."""


class Comparison:
    """Compares sets of individuals with all the others."""

    def __init__(
        self, covariates: Covariates, ranks: Array, sequence: Array | None, cluster: Array | None
    ) -> None:
        """Where individuals are dependent, `sequence` puts related ones side by side, and
        `cluster` (in that order) says how far apart two are; those within 1 move together."""
        self.continuous = covariates.continuous
        scores = standardise(special.ndtri(ranks.T))
        indicators = covariates.x > covariates.x.mean(axis=0)
        self.share = indicators.mean(axis=0)
        means = np.where(self.continuous, scores, indicators).astype(np.float32)
        features = np.hstack([kernel_features(covariates), means])
        self.features = features - features.mean(axis=0)
        self.sequence, self.cluster = sequence, cluster

    def _statistics(self, sets: Array) -> tuple[Array, Array]:
        """The squared MMD of each set against the rest, and each covariate's standardised shift."""
        (count, m), n = sets.shape, len(self.features)
        sums = np.zeros((count, self.features.shape[1]), np.float32)
        for members in sets.T:
            sums += self.features.take(members, axis=0)
        kernel, means = sums[:, : 2 * FREQUENCIES], sums[:, 2 * FREQUENCIES :].astype(float)
        shift = np.abs(means) / np.sqrt(m)
        if (level := ~self.continuous).any():  # a rare level's count is far from normal
            expected = m * self.share[level]
            count_in = np.clip(np.rint(means[:, level] + expected), 0, m)
            deviance = special.rel_entr(count_in, expected) + special.rel_entr(
                m - count_in, m - expected
            )
            shift[:, level] = np.sqrt(2 * np.maximum(deviance, 0))
        return np.einsum("ij,ij->i", kernel, kernel) * (n / (m * (n - m))) ** 2, shift

    def _random_sets(self, members: Array, count: int, rng: np.random.Generator) -> Iterator[Array]:
        n, m = len(self.features), len(members)
        for size in np.diff([*range(0, count, 20_000), count]):
            if self.sequence is None or self.cluster is None:
                # Each permutation of the individuals is cut into as many sets as it holds.
                each = n // m
                shuffles = [rng.permutation(n)[: each * m] for _ in range(-(-size // each))]
                yield np.reshape(shuffles, (-1, m))[:size]
                continue
            places = np.sort(np.argsort(self.sequence)[members])
            run = np.cumsum(np.diff(self.cluster[places], prepend=-np.inf) >= 1) - 1
            moves = rng.integers(n, size=(size, run[-1] + 1))
            yield self.sequence[(places + moves[:, run]) % n]

    def test(
        self, sets: dict[str, Array], draws: int, level: float, rng: np.random.Generator
    ) -> ProfileTest:
        """`level` is the p-value that a Fail needs; draws are added until it is within reach."""
        sets = {
            name: np.sort(rng.permutation(members)[:MOST_EXTREMES])
            for name, members in sets.items()
        }
        while True:
            result = self._test(sets, draws, level, rng)
            if result.pvalue < level / 2 or result.pvalue * draws > 25 or draws >= MOST_DRAWS:
                return result
            draws = min(5 * draws + 4, MOST_DRAWS)

    def _test(
        self, sets: dict[str, Array], draws: int, level: float, rng: np.random.Generator
    ) -> ProfileTest:
        columns, shifts = {}, []
        for name, members in sets.items():
            parts = [
                self._statistics(s)
                for s in (members[None], *self._random_sets(members, draws, rng))
            ]
            mmd, shift = (np.concatenate(part) for part in zip(*parts))
            columns[f"MMD, {name}"], columns[f"largest mean difference, {name}"] = (
                mmd,
                shift.max(axis=1),
            )
            shifts.append(shift)
        tails = np.array([_tail(values) for values in columns.values()])
        tests = [
            Test(
                name=name,
                statistic=float(values[0]),
                pvalue=tail[0],
                pvalue_se=float(np.sqrt(tail[0] * (1 - tail[0]) / draws)),
                critical_value=float(np.sort(values)[int(0.95 * draws)]),
            )
            for (name, values), tail in zip(columns.items(), tails)
        ]
        # Among draws with the same smallest p-value, the other tests break the tie.
        smallest = np.log(tails.min(axis=0)) + 1e-9 * np.log(tails).sum(axis=0)
        by_covariate = np.mean(shifts[0] >= shifts[0][0] * (1 - 1e-6), axis=0)
        critical = -special.ndtri(level / 3 / (2 * len(self.share))) * np.sqrt(
            np.mean(shifts[0][1:] ** 2)
        )
        return ProfileTest(
            tests, float(np.mean(smallest <= smallest[0])), by_covariate, float(critical)
        )


def _tail(values: Array) -> Array:
    """For each draw, the observed one first, the share of draws at least as large."""
    return np.asarray(1 - np.searchsorted(np.sort(values), values * (1 - 1e-6)) / len(values))


def contrasts(
    covariates: Covariates, members: Array, pvalues: Array, rng: np.random.Generator
) -> list[Contrast]:
    """Each covariate's mean among some members and among the rest, the largest gap first."""
    inside, outside = covariates.x[members], covariates.x[~members]
    rest = outside.mean(axis=0)
    some = inside[:: 1 + len(inside) // MOST_EXTREMES]
    resamples = some[rng.integers(len(some), size=(BOOTSTRAP_DRAWS, len(some)))].mean(axis=1)
    errors = (resamples - some.mean(axis=0)) * np.sqrt(len(some) / len(inside))
    errors += rng.normal(size=errors.shape) / np.sqrt(len(outside))
    gap = inside.mean(axis=0) - rest
    lower, upper = gap + np.quantile(errors, [0.025, 0.975], axis=0)
    return [
        Contrast(
            covariate=covariates.names[j],
            subgroup=covariates.centre[j] + covariates.scale[j] * (rest[j] + gap[j]),
            bulk=covariates.centre[j] + covariates.scale[j] * rest[j],
            difference=Estimate(
                estimate=gap[j], se=errors[:, j].std(), lower=lower[j], upper=upper[j]
            ),
            pvalue=pvalues[j],
        )
        for j in np.argsort(-np.abs(gap))
    ]
