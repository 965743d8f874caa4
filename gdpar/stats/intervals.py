"""Estimates with their standard errors and degrees of freedom, and what follows from those."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from gdpar.core.arrays import Array


def critical_value(df: Any, level: float) -> Any:
    """Student's t, which is the normal at infinite degrees of freedom."""
    return special.stdtrit(np.minimum(df, 1e12), (1 + level) / 2)


def pooled_df(parts: Array, df: Array) -> Array:
    """Of a variance that is a sum along the last axis. The parts' estimates may move together, so
    this is their weighted harmonic mean, and not Satterthwaite's larger figure."""
    return np.asarray(
        (parts.sum(axis=-1) + 1e-300) / ((parts + 1e-300 / len(df)) @ (1 / np.minimum(df, 1e9)))
    )


@dataclass(frozen=True)
class Marginals:
    estimate: Array
    se: Array
    df: Array

    def limits(self, level: float = 0.95) -> tuple[Array, Array]:
        reach = critical_value(self.df, level) * self.se
        return self.estimate - reach, self.estimate + reach

    @property
    def pvalue(self) -> Array:
        with np.errstate(all="ignore"):  # a perfect fit has no error
            statistic = np.abs(self.estimate) / self.se
        return np.asarray(2 * special.stdtr(np.minimum(self.df, 1e12), -statistic))


@dataclass(frozen=True)
class Joint:
    estimate: Array
    covariance: Array
    df: Array

    @property
    def marginals(self) -> Marginals:
        return Marginals(self.estimate, np.sqrt(self.covariance.diagonal()), self.df)

    def take(self, entries: Any) -> Joint:
        return Joint(self.estimate[entries], self.covariance[entries][:, entries], self.df[entries])

    def combined(self, weights: Array) -> Marginals:
        """A linear combination for each row of `weights`."""
        variance = np.maximum(np.einsum("ij,ij->i", weights @ self.covariance, weights), 0)
        df = pooled_df(weights**2 * self.covariance.diagonal(), self.df)
        return Marginals(weights @ self.estimate, np.sqrt(variance), df)

    def test(self, metric: Array) -> tuple[float, float, float]:
        """The df, F and p-value for all being zero. Their square in `metric` is referred to
        its own first two moments (Box, 1954), which is the usual F test if the metric inverts the
        covariance. Wald's test would invert a robust covariance, which few clusters leave
        singular."""
        product = metric @ self.covariance
        mean = np.trace(product)
        statistic = float(self.estimate @ metric @ self.estimate / mean)
        rank = mean**2 / np.sum(product * product.T)
        df = float(pooled_df(metric.diagonal() * self.covariance.diagonal(), self.df))
        return df, statistic, float(special.fdtrc(rank, df, statistic))
