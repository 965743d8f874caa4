"""How far outcomes scatter about a fitted mean, where the user's family has that wrong."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params, many_valued
from gdpar.model import marginal
from gdpar.model.families import Family, get_family
from gdpar.model.likelihood import Likelihood, Ridge
from gdpar.model.predictor import Predictor
from gdpar.model.problem import Problem, Rows
from gdpar.model.solver import Solution

MOST_ROWS, MOST_COLUMNS = 20_000, 50
SHOWN = 0.01
"""The p-value from which the family's own spread is given up."""


@dataclass(frozen=True)
class Features:
    """The plain terms, the groups and the fitted mean, and their squares, within their range."""

    columns: Array
    groups: int
    limits: Array
    centre: Array
    sd: Array
    squared: Array

    @classmethod
    def of(cls, problem: Problem, theta: Array) -> Features:
        columns = np.flatnonzero(~problem.designs["mu"].penalised)[:MOST_COLUMNS]
        groups = problem.groups * (1 < problem.groups <= MOST_COLUMNS)
        x = _raw(problem.rows, theta, columns, groups)
        squared = np.array([many_valued(column) for column in x.T])
        limits = np.where(squared, np.quantile(x, [0.005, 0.995], axis=0), [x.min(0), x.max(0)])
        x = np.clip(x, *limits)
        sd = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
        return cls(columns, groups, limits, x.mean(axis=0), sd, squared)

    def on(self, rows: Rows, theta: Array) -> Array:
        x = np.clip(_raw(rows, theta, self.columns, self.groups), *self.limits)
        x = (x - self.centre) / self.sd
        return np.hstack([x, (x[:, self.squared] ** 2 - 1) / 2])


def _raw(rows: Rows, theta: Array, columns: Array, groups: int) -> Array:
    own = [rows.group == code for code in range(groups)]
    return np.column_stack([rows.x["mu"][:, columns], *own, np.broadcast_to(theta, rows.n)])


@dataclass(frozen=True)
class Spread:
    """A family with the user's mean, and a dispersion that may follow the covariates."""

    family: Family
    dispersion: str
    shifts: dict[str, float]
    """What each parameter but the mean gains."""
    features: Features
    coef: Array
    roots: list[Any]
    """Of each of the problem's groupings."""

    def params(self, rows: Rows, params: Params) -> Params:
        moved = params | {name: params.get(name, 0.0) + by for name, by in self.shifts.items()}
        pattern = self.features.on(rows, params["mu"]) @ self.coef
        return moved | {self.dispersion: moved[self.dispersion] + pattern}


def spread_of(problem: Problem, params: Params) -> Spread | None:
    """None where nothing speaks against the family's own. `params` are those of the fitted rows."""
    family = get_family(problem.family.overdispersed or problem.family.name)
    name = family.spread
    if name is None or np.max(params.get("trials", 2)) == 1:
        return None
    some = _some_rows(problem)
    params = {k: np.broadcast_to(value, problem.rows.n)[some] for k, value in params.items()}
    part = problem.take(some, problem.table.take(some))
    features, none = Features.of(part, params["mu"]), np.empty((len(some), 0))
    predictors = {k: Predictor(none, offset=params.get(k, 0.0)) for k in family.parameters}
    model = replace(part.likelihood({}), family=family, predictors=predictors, ridges=[])
    found = marginal.fit(model)
    at, added = family.parameters.index(name), name not in params
    if found.trouble or (added and not _is_dispersed(found, at, family)):
        return None
    x = features.on(part.rows, params["mu"])
    coef, levels = np.zeros(x.shape[1]), found.state
    if _has_pattern(model, found, name, x):
        ridges = [Ridge(name, slice(j, j + 1), least=1.0) for j in range(len(coef))]
        patterned = predictors | {name: replace(predictors[name], x=x)}
        start = np.insert(levels, at + 1, coef)
        if not (
            fuller := marginal.fit(replace(model, predictors=patterned, ridges=ridges), start)
        ).trouble:
            own = np.arange(len(coef)) + at + 1
            found, coef, levels = fuller, fuller.state[own], np.delete(fuller.state, own)
    if not added and not coef.any():
        return None
    shifts = dict(zip(family.parameters, levels))
    if family.dispersion:  # the mean's coefficients have used up some of the rows
        used = min(len(features.columns) / problem.table.total, 0.5)
        shifts[name] += np.log1p(-used) / family.dispersion[1]
    # Beside random effects, a dispersion moves the typical unit's mean too.
    shifts["mu"] *= bool(found.effects and found.effects.random)
    return Spread(
        family, name, shifts, features, coef, found.effects.roots if found.effects else []
    )


def _some_rows(problem: Problem) -> Array:
    """An even sample of many: of whole levels, where those would be left with few rows."""
    step, groupings = 1 + problem.rows.n // MOST_ROWS, problem.rows.groupings
    by_level = groupings and groupings[0].size > 100 * step
    rows = (
        np.flatnonzero(groupings[0].codes % step == 0)
        if by_level
        else np.arange(0, problem.rows.n, step)
    )
    return rows if problem.separated is None else rows[~problem.separated[rows]]


def _is_dispersed(found: Solution, at: int, family: Family) -> bool:
    """Wald's test of the excess variance, which is the reciprocal of the added parameter."""
    limit = family.bounds[family.parameters[at]][1]
    return bool(
        found.state[at] < limit and found.covariance[at, at] ** -0.5 > -special.ndtri(SHOWN)
    )


def _has_pattern(model: Likelihood, found: Solution, name: str, x: Array) -> bool:
    """A score test of each feature, studentised as Koenker's (1981) is."""
    params = model.params(found.state, found.values)
    weights = np.ones(len(x)) if model.weights is None else model.weights
    score = model.family.derivatives(model.y, params)[0][name]
    score, x = score - np.average(score, weights=weights), x - np.average(x, 0, weights)
    variance = np.average(score**2, weights=weights) * (weights @ x**2) + 1e-300
    return bool(
        special.chdtrc(1, np.max(((weights * score) @ x) ** 2 / variance)) * x.shape[1] < SHOWN
    )
