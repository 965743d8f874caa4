"""The posterior's draws and their summaries, in plain arrays."""

from dataclasses import dataclass

import numpy as np

from gdpar.core.arrays import Array
from gdpar.paths.base import LevelEffects
from gdpar.paths.bayes.priors import Pool
from gdpar.paths.linear import LinearEstimates
from gdpar.stats.influence import root_of


@dataclass(frozen=True)
class Draws:
    """Each array runs by chain and then by draw."""

    state: Array
    sds: dict[str, Array]
    """Of each smooth's coefficients, of the groups' references and of the random effects. Also the
    correlations among those."""
    effects: Array | None
    """Of all the random groupings in turn."""
    stats: dict[str, Array]
    """The sampler's own record, under ArviZ's names."""

    def first(self, count: int) -> Draws:
        return Draws(
            self.state[:, :count],
            {name: values[:, :count] for name, values in self.sds.items()},
            None if self.effects is None else self.effects[:, :count],
            {name: values[:, :count] for name, values in self.stats.items()},
        )


@dataclass(frozen=True, kw_only=True)
class BayesEstimates(LinearEstimates):
    """The state is the posterior median, and the covariance the posterior's or a robust one."""

    draws: Draws

    def carried(self, covariance: Array) -> Array:
        """The posterior is stretched as the sandwich stretches the likelihood (Shaby, 2014)."""
        root = root_of(covariance)
        inverse = np.linalg.inv(root)
        values, vectors = np.linalg.eigh(inverse @ self.covariance @ inverse.T)
        return np.asarray(root @ (vectors * np.sqrt(np.abs(values)) @ vectors.T) @ inverse)


def named_spreads(pool: Pool, roots: Array) -> dict[str, Array]:
    """The draws of a pool's sds and correlations, in the user's own terms."""
    roots = pool.levels.to_users @ roots if pool.levels else roots
    covariance = roots @ roots.swapaxes(-1, -2)
    sds = np.sqrt(covariance.diagonal(0, -2, -1))
    found = dict(zip(pool.names, np.moveaxis(sds, -1, 0)))
    for a, b in pool.pairs:
        found[_correlation(pool, a, b)] = covariance[..., a, b] / (sds[..., a] * sds[..., b])
    return found


def _correlation(pool: Pool, a: int, b: int) -> str:
    assert pool.levels is not None
    return f"{pool.levels.name}: {pool.levels.names[a]} with {pool.levels.names[b]}"


def level_effects(draws: Draws, pools: list[Pool]) -> list[LevelEffects]:
    """Each sd is its posterior median, and each correlation its mean."""
    found, first = [], 0
    for pool in reversed(pools):
        if pool.levels and draws.effects is not None:
            own = draws.effects[..., first : (first := first + pool.size * len(pool.names))]
            correlations = np.eye(len(pool.names))
            for a, b in pool.pairs:
                correlations[a, b] = draws.sds[_correlation(pool, a, b)].mean()
            sds = np.array([[np.median(draws.sds[name])] for name in pool.names])
            root = np.linalg.solve(pool.levels.to_users, sds * np.linalg.cholesky(correlations))
            found.append(LevelEffects(np.median(own, axis=(0, 1)), own.std(axis=(0, 1)), root))
    return found


def joint_median(draws: Array) -> Array:
    """The median of the rows, taken along uncorrelated axes.

    Where coefficients are strongly correlated, their separate medians need not form a likely
    point; where they are not, this is those medians.
    """
    mean, sd = draws.mean(axis=0), draws.std(axis=0) + 1e-300
    left, sizes, right = np.linalg.svd((draws - mean) / sd, full_matrices=False)
    return np.asarray(mean + sd * (np.median(left @ right, axis=0) @ right.T * sizes @ right))
