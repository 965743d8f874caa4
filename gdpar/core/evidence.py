"""The battery's one input, to which every path and every outside model is reduced."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array, Params, take
from gdpar.core.groupings import Grouping, lies_within
from gdpar.core.records import Basis, Convergence
from gdpar.core.table import Table


@dataclass(frozen=True)
class Regressors:
    """The columns that one coordinate is linear in, without the constant."""

    x: Array
    """Centred over the population that the fitted rows stand for."""
    names: list[str]
    scale: Array
    """What each column was divided by, to report coefficients in the data's own units."""
    penalty: Array
    """Each column's ridge penalty, in units of Fisher information; zero for plain terms."""

    def take(self, rows: Array) -> Regressors:
        return replace(self, x=self.x[rows])

    def centred(self, table: Table, rows: Any) -> Regressors:
        """Over some of the rows."""
        mass = None if table.mass is None else table.mass[rows]
        return replace(self, x=self.x - np.average(self.x[rows], axis=0, weights=mass))

    @classmethod
    def of(cls, x: Array, names: list[str], mass: Array | None = None) -> Regressors:
        """Plain terms from raw columns. Constant columns, such as an intercept, are left out."""
        varies = np.ptp(x, axis=0) > 0
        shares = np.full(len(x), 1 / len(x)) if mass is None else mass / mass.sum()
        centred = x[:, varies] - x[0, varies]
        centred -= shares @ centred
        scale = np.sqrt(shares @ centred**2)
        kept = [name for name, keep in zip(names, varies) if keep]
        return cls(centred / scale, kept, scale, np.zeros(len(kept)))


@dataclass(frozen=True)
class Outside:
    """What a model fitted elsewhere says for itself."""

    basis: Basis
    expected: Any = None
    """Its predictions, if they are offered as means. Otherwise its family speaks for it."""
    actual: Array | None = None
    """What those predict, where that is not the evidence's outcome."""
    linked: bool = False
    """Whether the two are on the link scale."""
    aim: str = ""
    """Why it does not predict the mean, where its settings say so."""


@dataclass(frozen=True)
class Evidence:
    """One outcome of a fitted model. All arrays follow the rows of `table`."""

    table: Table
    outcome: str
    family: str
    y: Array
    params: Params
    """The predictive distribution of each row: offsets and precision weights included, random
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
    """The model's own estimate of what its random effects add to each row."""
    groupings: list[Grouping] = field(default_factory=list)
    """The model's random effects and absorbed fixed effects."""
    absorbed: dict[str, Array] = field(default_factory=dict)
    """By fixed grouping, what it adds to each row's `theta`."""
    convergence: Convergence = field(default_factory=Convergence)
    separated: Array | None = None
    """Rows whose outcomes the terms predict perfectly, so that they can show nothing."""
    robust: bool = True
    """Whether intervals are robust, or the model's own."""
    outside: Outside | None = None
    """Of a model fitted elsewhere. Its arrays serve calibration, which takes all the rows."""

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def covariate_frame(self) -> pd.DataFrame:
        """Only a column that the model takes as labels, as in C(x), still holds integers."""
        frame = self.table.frame[self.covariates]
        labels = [name for name, dtype in frame.dtypes.items() if dtype.kind == "i"]
        return frame.astype(dict.fromkeys(labels, "category")) if labels else frame

    @cached_property
    def theta(self) -> Array:
        """The fitted mean parameter without offsets."""
        mu = np.broadcast_to(self.params["mu"], self.y.shape)
        return mu if self.offset is None else mu - self.offset

    @property
    def of_levels(self) -> Array:
        """The fixed effects' part of `theta`."""
        return sum(self.absorbed.values(), np.zeros(len(self)))

    @cached_property
    def timed_levels(self) -> list[Grouping]:
        """The fixed groupings whose levels each last for one stretch of time, as years do."""
        time = self.table.time
        return [own for own in self.groupings if own.fixed and time and is_timed(own, time.codes)]

    @property
    def mass(self) -> Array:
        """Each row's part in the reference."""
        mass = np.ones(len(self)) if self.table.mass is None else self.table.mass
        return mass if self.separated is None or self.separated.all() else mass * ~self.separated

    @property
    def reference(self) -> float:
        """The population's mean parameter."""
        return float(np.average(self.theta, weights=self.mass))

    @cached_property
    def time_terms(self) -> Array:
        return time_terms(self.regressors, self.table, self.covariates)

    def advice(self, own: str, elsewhere: str) -> str:
        """In gdpar's own terms, or in those of any library."""
        return elsewhere if self.outside else own

    def take(self, rows: Array) -> Evidence:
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
            groupings=[own.take(rows).compact() for own in self.groupings],
            absorbed=take(self.absorbed, rows),
            separated=some(self.separated),
        )


def is_timed(grouping: Grouping, time: Array) -> bool:
    """Whether each level lies within one time, or is one run of times. Rows are in time order."""
    codes = grouping.codes
    runs = np.count_nonzero(np.diff(codes)) < grouping.size and lies_within(time, codes)
    return runs or lies_within(codes, time)


def time_terms(terms: Regressors, table: Table, covariates: list[str]) -> Array:
    """Which columns are terms of time itself: by their course, or as a smooth of it."""
    if table.time is None:
        return np.zeros(len(terms.names), bool)
    found = follow_time(terms.x, table.time.codes)
    if not terms.penalty.any():
        return found
    frame = table.frame[covariates].select_dtypes("number")
    timed = frame.columns[follow_time(frame.to_numpy(float), table.time.codes)]
    smooths = tuple(start + name + end for name in timed for start in ("s(", "te(") for end in "),")
    return found | np.array([name.replace("`", "").startswith(smooths) for name in terms.names])


def follow_time(x: Array, time: Array) -> Array:
    """Which columns are a trend, a low power of time or a dummy for one stretch of it: those that
    the time fixes, and that change direction at most twice."""

    def follows(rows: slice, column: Array) -> bool:
        steps = np.diff(column[rows])
        moves = np.abs(steps) > 1e-9 * np.abs(column[rows]).max()
        turns = np.count_nonzero(np.diff(np.sign(steps[moves])))
        return bool(turns <= 2 and np.diff(time[rows])[moves].all())

    return np.array([follows(slice(200), c) and follows(slice(None), c) for c in x.T], bool)
