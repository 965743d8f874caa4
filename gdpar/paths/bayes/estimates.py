"""The posterior's draws and their summaries, in plain arrays."""

from dataclasses import dataclass

import numpy as np

from gdpar.core.arrays import Array
from gdpar.paths.linear import LinearEstimates
from gdpar.stats.influence import root_of


@dataclass(frozen=True)
class Draws:
    """Each array runs by chain and then by draw."""

    state: Array
    sds: dict[str, Array]
    """Of each smooth's coefficients, of the groups' references and of the unit effects."""
    effects: Array | None
    stats: dict[str, Array]
    """The sampler's own record, under ArviZ's names."""

    def first(self, count: int) -> "Draws":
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


def joint_median(draws: Array) -> Array:
    """The median of the rows, taken along uncorrelated axes.

    Where coefficients are strongly correlated, their separate medians need not form a likely
    point; where they are not, this is those medians.
    """
    mean, sd = draws.mean(axis=0), draws.std(axis=0) + 1e-300
    left, sizes, right = np.linalg.svd((draws - mean) / sd, full_matrices=False)
    return np.asarray(mean + sd * (np.median(left @ right, axis=0) @ right.T * sizes @ right))
