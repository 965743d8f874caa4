"""Priors that scale with the data, and the user's replacements for them.

The unknowns are of two kinds. Each *free* one has a prior of its own: a parameter's reference
(with groups, the mean of their population) and its plain coefficients. Each *pool* shares a normal
prior of unknown sd: a smooth's coefficients, a parameter's groups, or a random grouping's
levels, whose effects may correlate.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.errors import unknown
from gdpar.core.groupings import Grouping, same_levels
from gdpar.model.levels import INTERCEPT, Levels
from gdpar.model.predictor import Predictor
from gdpar.model.problem import Problem
from gdpar.paths.base import Start
from gdpar.paths.options import Prior

WIDTH = 2.5  # of a default prior, in spreads of the outcome
NORMAL_DF = 1e8
LKJ = 2.0  # the correlations' prior, which leans a little towards none
# Shapes and zero shares can be estimated at infinity, which is no place to centre a prior.
FARTHEST_CENTRE = 3.0


@dataclass(frozen=True)
class Free:
    name: str
    entries: slice
    """The entries of the state that it moves."""
    origin: float
    """Its value in the penalised fit."""
    prior: Prior


@dataclass(frozen=True)
class Pool:
    names: list[str]
    """Of its sds."""
    kind: Literal["smooth", "group", "levels"]
    entries: slice
    """Of the state. Levels have none."""
    size: int
    covariance: Array
    """As the penalised fit suggests it."""
    priors: list[Prior]
    """Of its sds."""
    pairs: tuple[tuple[int, int], ...] = ()
    """The effects that may correlate, the later one first."""
    levels: Levels | None = None

    @property
    def shapes(self) -> list[float]:
        """Under an LKJ prior, each partial correlation has a symmetric beta law of this shape."""
        return [LKJ + (sum(b == other for _, other in self.pairs) - 1) / 2 for _, b in self.pairs]


def unknowns(
    problem: Problem, start: Start, given: dict[str, Prior]
) -> tuple[list[Free], list[Pool]]:
    """Every unknown with its prior. Smooths come first among the pools, and the
    largest random grouping last."""
    builder = _Builder(problem, start, given)
    model = problem.likelihood(start.modulations)
    for name, predictor in model.predictors.items():
        builder.add_references(name, predictor, model.slices[name].start)
        if predictor.x.shape[1]:
            builder.add_coefficients(name, predictor, model.slices[name])
    if effects := start.solution.effects:
        for k in reversed(effects.random):
            builder.add_levels(problem.levels[k], effects.groupings[k], effects.roots[k])
    for name in builder.given.keys() - set(builder.names):
        raise unknown("prior", name, builder.names)
    order = ["smooth", "group", "levels"]
    return builder.free, sorted(builder.pools, key=lambda pool: order.index(pool.kind))


def _own_priors(problem: Problem, given: dict[str, Prior]) -> dict[str, Prior]:
    """Among several outcomes, a name may start with the one that it is for, as in `fit.coef`."""
    formula = problem.formula
    others = set(problem.table.frame).difference(
        formula.columns.names, [own.name for own in problem.levels]
    )
    return {
        name.removeprefix(f"{formula.name}:").removeprefix("mu: "): prior
        for name, prior in given.items()
        if name.split(":")[0] not in others
    }


class _Builder:
    def __init__(self, problem: Problem, start: Start, given: dict[str, Prior]) -> None:
        self.problem, self.solution = problem, start.solution
        self.given = _own_priors(problem, given)
        self.names: list[str] = []
        self.free: list[Free] = []
        self.pools: list[Pool] = []
        rows = problem.rows
        self.linked = problem.family.linked(problem.y, rows.fixed) - rows.offsets.get("mu", 0.0)

    def spread(self, parameter: str) -> float:
        """How far the parameter can plausibly vary among rows, on its link scale."""
        spread = float(np.std(self.linked)) if parameter == "mu" else 1.0
        return spread if self.problem.family.links[parameter] == "identity" else max(spread, 1.0)

    def prior(self, name: str, default: Prior, unit: float = 1.0) -> Prior:
        """`unit` carries a prior from the data's own units to those of the state."""
        self.names.append(name)
        if (given := self.given.get(name)) is None:
            return default
        return Prior(mean=given.mean * unit, scale=given.scale * abs(unit), df=given.df)

    def add_pool(
        self,
        name: str,
        kind: Literal["smooth", "group"],
        entries: slice,
        sd: float,
        natural: float,
    ) -> None:
        prior = self.prior(name, Prior(scale=max(natural, sd), df=3))
        size = int(entries.stop - entries.start)
        self.pools.append(Pool([name], kind, entries, size, np.array([[sd**2]]), [prior]))

    def add_levels(self, levels: Levels, grouping: Grouping, root: Array) -> None:
        unit, covariance = self.problem.table.unit, root @ root.T
        own = "unit" if unit and same_levels(grouping.codes, unit.codes) else levels.name
        names = [f"{own} sd" if k == INTERCEPT else f"{levels.name}: {k} sd" for k in levels.names]
        defaults = (
            Prior(scale=max(self.spread("mu"), sd), df=3) for sd in covariance.diagonal() ** 0.5
        )
        priors = list(map(self.prior, names, defaults, 1 / levels.to_users.diagonal()))
        pairs = tuple((a, b) for a, b in np.argwhere(np.tril(grouping.pattern, -1)).tolist())
        pool = Pool(names, "levels", slice(0), grouping.size, covariance, priors, pairs, levels)
        self.pools.append(pool)

    def add_references(self, name: str, predictor: Predictor, first: int) -> None:
        entries, spread = slice(first, first + predictor.groups), self.spread(name)
        references = self.solution.state[entries]
        centre = origin = float(np.median(references))
        if name in self.problem.family.bounds:
            centre = float(np.clip(origin, -FARTHEST_CENTRE, FARTHEST_CENTRE))
        elif name == "mu" and self.solution.trouble:
            centre = float(np.mean(self.linked))
        prior = self.prior(name, Prior(mean=centre, scale=WIDTH * spread))
        self.free.append(Free(name, entries, origin, prior))
        if predictor.groups > 1:
            variance = np.diag(self.solution.covariance)[entries]
            excess = ((references - origin) ** 2 - variance)[variance < (WIDTH * spread) ** 2]
            sd = float(np.sqrt(max(excess.sum(), 0) / predictor.groups))
            self.add_pool(f"{_prefix(name)}group sd", "group", entries, sd, spread)

    def add_coefficients(self, name: str, predictor: Predictor, span: slice) -> None:
        design, state, spread = self.problem.designs[name], self.solution.state, self.spread(name)
        first, x = span.start + predictor.groups, predictor.slopes(state[span])[1]
        labels = [_prefix(name) + term for term in design.names]

        def add(column: int, prior: Prior) -> None:
            at = first + column
            self.free.append(Free(labels[column], slice(at, at + 1), state[at], prior))

        # With one reference the state holds b * theta_ref, while the user's prior is on b.
        product = (design.kind == 1) & (predictor.groups == 1)
        units = design.scale * np.where(product, state[span.start], 1.0)
        plain = np.flatnonzero(~design.penalised).tolist()
        for j, own in zip(plain, _own_spread(x[:, plain])):
            add(j, self.prior(labels[j], Prior(scale=WIDTH * spread / own), units[j]))
        for block, smooth in design.smooths:
            low, high = block.columns.start, block.columns.stop
            sd = float(self.solution.penalty[first + low] ** -0.5)
            if smooth.lam is None:
                natural = spread * np.sqrt(len(x)) / np.linalg.norm(x[:, block.columns])
                entries = slice(first + low, first + high)
                self.add_pool(f"{labels[low]} sd", "smooth", entries, sd, float(natural))
            else:
                for j in range(low, high):
                    add(j, Prior(scale=sd))


def _prefix(parameter: str) -> str:
    return "" if parameter == "mu" else f"{parameter}: "


def _own_spread(x: Array) -> Array:
    """The sd of the part of each column that the others leave unexplained.

    Scaling by it keeps the priors weak on correlated terms, whose coefficients are large.
    """
    gram = x.T @ x / len(x)
    size = np.sqrt(np.diag(gram))
    return np.asarray(size / np.sqrt(np.diag(np.linalg.inv(gram / np.outer(size, size)))))
