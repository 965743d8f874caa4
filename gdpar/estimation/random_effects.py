"""A fit's random effects and their variance components, as frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array
from gdpar.core.groupings import Grouping, same_levels
from gdpar.estimation.fitted import Fitted, FittedOutcome
from gdpar.model.levels import INTERCEPT, Levels
from gdpar.paths.base import LevelEffects, given_effects

BOUNDARY = 2e-3
"""The share of a direction's variance that the data account for, below which it is none."""


@dataclass(frozen=True)
class Random:
    """One random grouping of one outcome, in terms of the user's own columns."""

    prefix: str
    """Names the outcome, among several."""
    levels: Levels
    grouping: Grouping
    found: LevelEffects
    outcome: FittedOutcome

    @property
    def name(self) -> str:
        return self.prefix + self.levels.name

    @property
    def of_units(self) -> bool:
        unit = self.outcome.problem.table.unit
        return unit is not None and same_levels(self.grouping.codes, unit.codes)

    @cached_property
    def covariance(self) -> Array:
        root = self.levels.to_users @ np.asarray(self.found.root)
        return np.asarray(root @ root.T)

    @property
    def frame(self) -> pd.DataFrame:
        values = self.found.effect.reshape(self.grouping.size, -1) @ self.levels.to_users.T
        return pd.DataFrame(values, self.levels.labels.rename(self.levels.name), self.levels.names)

    def boundary(self) -> tuple[Array, Array]:
        """For each effect, whether it has no variance at all, and whether it has none beyond what
        the earlier effects determine."""
        problem, z = self.outcome.problem, self.grouping.columns
        params = given_effects(problem, self.outcome.estimates)
        weight = problem.likelihood({}).weighted({"mu": problem.family.weight(params)})["mu"]
        # The effects in units of what one level's rows can show. Each stands at the mean of the
        # later ones' columns, so that no origin matters.
        gram = (z.T * weight) @ z / self.grouping.size
        root = np.sqrt(gram.diagonal())[:, None] * np.asarray(self.found.root)
        sizes = (np.linalg.svd(root[: k + 1], compute_uv=False) for k in range(len(root)))
        ranks = [np.sum(own**2 > BOUNDARY) for own in sizes]
        users = self.levels.to_users
        zero = self.covariance.diagonal() <= BOUNDARY * (users**2 @ (1 / gram.diagonal()))
        return zero, np.diff(ranks, prepend=0) < 1


def random_groupings(fitted: Fitted) -> Iterator[Random]:
    for outcome in fitted.outcomes:
        problem = outcome.problem
        prefix = f"{problem.formula.name}:" if len(fitted.outcomes) > 1 else ""
        parts = zip(problem.levels, problem.rows.groupings, outcome.estimates.effects)
        for levels, grouping, found in parts:
            if not levels.fixed:
                yield Random(prefix, levels, grouping, found, outcome)


def variance_components(fitted: Fitted) -> pd.DataFrame:
    """A row for each effect of each grouping, with its correlation with each one before it."""
    rows = {}
    for own in random_groupings(fitted):
        sd, names = np.sqrt(own.covariance.diagonal()), own.levels.names
        # A prior keeps the estimates off the boundary.
        zero, boundary = (found & (fitted.spec.path != "bayes") for found in own.boundary())
        sd = np.where(zero & boundary, np.nan, sd)
        correlations, sd = own.covariance / np.outer(sd, sd), np.nan_to_num(sd)
        for j, name in enumerate(names):
            row = {"levels": own.grouping.size, "sd": sd[j], "boundary": boundary[j]}
            earlier = np.flatnonzero(own.grouping.pattern[j, :j])
            rows[own.name, name] = row | {f"with {names[k]}": correlations[j, k] for k in earlier}
    index = pd.MultiIndex.from_tuples(rows, names=["grouping", "term"])
    return pd.DataFrame(list(rows.values()), index, None if rows else ["levels", "sd", "boundary"])


def unit_sds(fitted: Fitted) -> dict[str, float]:
    return {
        f"{own.prefix}unit sd": float(np.sqrt(own.covariance[at, at]))
        for own in random_groupings(fitted)
        if own.of_units
        for at, name in enumerate(own.levels.names)
        if name == INTERCEPT
    }


def unit_deviations(fitted: Fitted) -> pd.DataFrame | None:
    """The units' effects: the intercept under its coordinate's name, and any slopes after it."""
    frames = [
        own.frame.rename(columns=lambda k, own=own: own.prefix + ("mu" if k == INTERCEPT else k))
        for own in random_groupings(fitted)
        if own.of_units
    ]
    return pd.concat(frames, axis=1) if frames else None
