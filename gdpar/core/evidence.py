"""The battery's one input, to which every path and every outside model is reduced."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array, Params, take
from gdpar.core.records import Convergence
from gdpar.core.table import Table


@dataclass(frozen=True)
class Regressors:
    """The columns that one coordinate is linear in, without the constant."""

    x: Array
    """Centred over the fitted rows."""
    names: list[str]
    scale: Array
    """What each column was divided by, to report coefficients in the data's own units."""
    penalty: Array
    """Each column's ridge penalty, in units of Fisher information; zero for plain terms."""

    def take(self, rows: Array) -> "Regressors":
        return replace(self, x=self.x[rows])

    @classmethod
    def of(cls, x: Array, names: list[str]) -> "Regressors":
        """Plain terms from raw columns. Constant columns, such as an intercept, are left out."""
        varies = np.ptp(x, axis=0) > 0
        centred = x[:, varies] - x[:, varies].mean(axis=0)
        scale = centred.std(axis=0)
        kept = [name for name, keep in zip(names, varies) if keep]
        return cls(centred / scale, kept, scale, np.zeros(len(kept)))


@dataclass(frozen=True)
class Evidence:
    """One outcome of a fitted model. All arrays follow the rows of `table`."""

    table: Table
    outcome: str
    family: str
    y: Array
    params: Params
    """The predictive distribution of each row: offsets and precision weights included, unit
    effects left out. Posterior medians on a Bayesian fit; out of fold for a flexible one."""
    covariates: list[str]
    """The columns of `table.frame` that describe an individual."""
    regressors: Regressors
    """The terms of the mean. For a flexible model, its inputs as plain terms."""
    offset: Array | None = None
    flexible: bool = False
    """Whether the fitted mean reaches beyond `regressors`, as a network or forest does."""
    further: dict[str, Regressors] = field(default_factory=dict)
    """The terms of each other parameter that has a formula, such as "sigma"."""
    unit_effects: Array | None = None
    """The model's own estimate of each row's unit effect."""
    convergence: Convergence = field(default_factory=Convergence)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def covariate_frame(self) -> pd.DataFrame:
        return self.table.frame[self.covariates]

    @property
    def theta(self) -> Array:
        """The fitted mean parameter without offsets."""
        mu = np.broadcast_to(self.params["mu"], self.y.shape)
        return mu if self.offset is None else mu - self.offset

    def take(self, rows: Array) -> "Evidence":
        def some(values: Array | None) -> Array | None:
            return None if values is None else values[rows]

        return replace(
            self,
            table=self.table.take(rows),
            y=self.y[rows],
            params=take(self.params, rows),
            regressors=self.regressors.take(rows),
            offset=some(self.offset),
            further={name: terms.take(rows) for name, terms in self.further.items()},
            unit_effects=some(self.unit_effects),
        )
