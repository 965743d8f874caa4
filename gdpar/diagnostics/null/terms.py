"""The terms of the null model and its alternatives. Each is a block of columns under one ridge.

Added terms are functions of the covariates' normal scores. They follow a bend along a continuum
whatever the covariate's units or skew, and their penalties move smoothly with the data.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, standardise
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.sample import FEW_COVARIATES, Sample
from gdpar.stats.ranks import normal_scores

# These bound the cost. The penalties, not these sizes, set how flexible the fit is.
MEAN_COSINES, SPREAD_COSINES = 10, 4
MOST_VARIABLES, MOST_PAIRS = 15, 10
WIDE = 60
"""From so many covariates or terms on, most are set aside."""
GRID = 512
FAINT = 1e-4
"""A ridge that only carries the fit past a column that some rows leave empty."""
OF_COVARIATES = {
    *("plain", "smooth", "prediction", "curvature", "link", "interaction"),
    *("spread", "spread with mean", "gate", "slope"),
}
"""The kinds of term that are the same on rows with the same covariates."""

Build = Callable[[Sample], Array]


@dataclass(frozen=True, eq=False)
class Term:
    kind: str
    build: Build
    variables: tuple[str, ...] = ()
    ridge: Any = None
    """None lets REML choose it, down to `least`."""
    least: float = FAINT
    relative: bool = False

    def on(self, sample: Sample) -> Array:
        if self not in sample.designs:
            sample.designs[self] = self.build(sample)
        return sample.designs[self]

    def repeats_on(self, sample: Sample) -> bool:
        return self.kind in OF_COVARIATES and sample.distinct is not None

    def width(self, sample: Sample) -> int:
        repeats = sample.distinct if self.repeats_on(sample) else None
        return int(self.on(repeats[0] if repeats else sample).shape[1])


def users_terms(sample: Sample) -> list[Term]:
    """The user's model: plain terms free, and smooths at the flexibility that they were given."""
    terms = [Term("plain", lambda s: s.plain, ridge=FAINT)] * bool(sample.names)
    if len(ridge := sample.ridge):
        terms.append(Term("smooth", lambda s: s.x[:, -len(ridge) :], ridge=ridge, relative=True))
    return terms + [Term("prediction", lambda s: s.fitted[:, :1])] * sample.flexible


@dataclass(frozen=True)
class Variable:
    name: str
    scores: Build
    """One column of normal scores, or a factor's indicators."""
    continuous: bool
    values: Build | None = None
    """A continuous covariate in its own units."""

    def cosines(self, sample: Sample, most: int) -> Build:
        """The score itself, then cosines over its range. Dividing the k-th by k squared makes a
        ridge act as a smoothing spline's penalty on curvature."""
        if not self.continuous:
            return self.scores
        z = self.scores(sample)[:, 0]
        low, high = z.min() - 0.5, z.max() + 0.5
        k = np.arange(2, min(most, len(np.unique(z[:2000])) - 1) + 1)
        table = np.cos(np.pi * np.outer(np.linspace(0, 1, GRID + 1), k)) * (2 / k) ** 2

        def looked_up(s: Sample) -> Array:
            place = np.clip((self.scores(s) - low) * (GRID / (high - low)), 0, GRID - 1e-9)
            cell = place[:, 0].astype(int)
            return np.asarray(table[cell] + place % 1 * np.diff(table, axis=0)[cell])

        centre = looked_up(sample).mean(axis=0)
        return lambda s: np.hstack([self.scores(s), looked_up(s) - centre])

    def powers(self, sample: Sample) -> Array:
        z = self.scores(sample)
        return np.hstack([z, (z**2 - 1) / 2]) if self.continuous else z


def variables_of(sample: Sample, residual: Array) -> list[Variable]:
    """The covariates or, among many, those on which the residuals' level or size depends most."""
    covariates = sample.covariates

    def variable(name: str, columns: Array) -> Variable:
        continuous = len(columns) == 1 and bool(covariates.continuous[columns[0]])
        values = (lambda s: s.covariates.x[:, columns]) if continuous else None
        return Variable(name, lambda s: s.covariates.scores[:, columns], continuous, values)

    found = [variable(*item) for item in covariates.by_variable.items()]
    if len(found) > MOST_VARIABLES:
        moments = np.column_stack([residual, normal_scores(np.abs(residual))])
        scores = {v.name: standardise(v.powers(sample)).T @ moments for v in found}
        found.sort(key=lambda v: -_standardised(scores[v.name], len(sample)))
        if len(found) > WIDE:  # the first dozen of so many are mostly there by chance
            pvalues = (special.chdtrc(s.size, np.sum(s**2) / len(sample)) for s in scores.values())
            found = found[: max(sum(p * len(found) < 1 for p in pvalues), FEW_COVARIATES)]
    return found[:MOST_VARIABLES]


def _of_products(left: Array, right: Array, residual: Array) -> float:
    """A score statistic for each pair's product, without making those columns."""
    n = len(residual)
    variance = (left**2).T @ right**2 / n - (left.T @ right / n) ** 2
    sums = (left.T * (residual - residual.mean())) @ right
    return _standardised(sums / np.sqrt(np.where(variance > 1e-12, variance, np.inf)), n)


def _standardised(scores: Array, rows: int) -> float:
    """So that blocks of any width can be ranked together."""
    return float(((scores**2).sum() / rows - scores.size) / np.sqrt(scores.size))


_FITTED = Variable("", lambda s: s.fitted[:, 1:], True)


def _is_time(variable: Variable, sample: Sample) -> bool:
    """A smooth of time under another name would hide the changes that REG looks for."""
    if sample.clock is None:
        return False
    place, scores = standardise(normal_scores(sample.clock)), variable.scores(sample)
    explained = scores @ np.linalg.lstsq(scores.T @ scores, place @ scores)[0]
    return bool(explained.std() > thresholds.SAME_AS_TIME)


def mean_terms(sample: Sample, variables: list[Variable], residual: Array) -> Iterator[Term]:
    """A smooth of each covariate and of the fitted mean, and products of pairs of covariates."""
    free = [variable for variable in variables if not _is_time(variable, sample)]
    for variable in free:
        if variable.continuous:
            yield Term("curvature", variable.cosines(sample, MEAN_COSINES), (variable.name,))
    if len(free) > 1 and len(free) == len(variables) and np.ptp(sample.fitted):
        yield Term("link", _FITTED.cosines(sample, MEAN_COSINES))
    bases = {variable.name: variable.cosines(sample, 3) for variable in free}
    pairs = list(combinations(free, 2))
    if len(pairs) > MOST_PAIRS:
        scores = {variable.name: variable.scores(sample) for variable in free}
        pairs.sort(key=lambda p: -_of_products(scores[p[0].name], scores[p[1].name], residual))
    for a, b in pairs[:MOST_PAIRS]:
        build = _interaction(bases[a.name], bases[b.name], a.continuous, b.continuous)
        if build(sample.take(np.arange(1))).shape[1] <= 6 * MEAN_COSINES:
            yield Term("interaction", build, (a.name, b.name))


def _products(left: Array, right: Array) -> Array:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def _interaction(left: Build, right: Build, *continuous: bool) -> Build:
    def build(sample: Sample) -> Array:
        parts = left(sample), right(sample)
        orders = [np.arange(p.shape[1]) * smooth for p, smooth in zip(parts, continuous)]
        return _products(*parts)[:, np.add.outer(*orders).ravel() <= 2]

    return build


def spread_terms(sample: Sample, variables: list[Variable]) -> Iterator[Term]:
    """The log spread is additive in the covariates, the fitted mean and time."""
    term = Term("spread", lambda s: s.x, least=thresholds.PRIOR_SD["sigma"] ** -2)
    for variable in variables:
        build = variable.cosines(sample, SPREAD_COSINES)
        yield replace(term, build=build, variables=(variable.name,))
    if len(variables) > 1 and np.ptp(sample.fitted):
        yield replace(term, kind="spread with mean", build=_FITTED.cosines(sample, SPREAD_COSINES))
    if sample.clock is not None and sample.clock[-1]:
        clock = Variable("", lambda s: (np.asarray(s.clock)[:, None] - 0.5) * 12**0.5, True)
        yield replace(term, kind="spread over time", build=clock.cosines(sample, SPREAD_COSINES))
    if np.ptp(sample.outcome.log_spread) > 1e-9:
        # The user's pattern of spread may be too strong, as a Poisson's is under overdispersion.
        yield replace(term, kind="own spread", build=lambda s: s.outcome.log_spread[:, None])


def subgroup_gate(variables: list[Variable], sample: Sample) -> list[Term]:
    """Log odds of membership that can enclose a region in any few of the covariates. Each enters
    in its own units too, since ranks hide the gap between a far cluster and the other rows."""

    def columns(variable: Variable) -> Build:
        if (values := variable.values) is None:
            return variable.powers
        centre, sd = values(sample).mean(), values(sample).std() + 1e-300
        return lambda s: np.hstack(
            [variable.powers(s), (values(s) - centre) / sd - variable.scores(s)]
        )

    least = thresholds.PRIOR_SD["gate"] ** -2
    return [
        Term("gate", columns(variable), (variable.name,), least=least) for variable in variables
    ]


def class_gate(variables: list[Variable]) -> list[Term]:
    """Log odds of membership that lean on the covariates."""

    def build(sample: Sample) -> Array:
        return np.hstack([variable.scores(sample) for variable in variables])

    return [Term("gate", build, least=thresholds.PRIOR_SD["gate"] ** -2)] * bool(variables)


def class_slopes(sample: Sample) -> list[Term]:
    """A class's differences from the first in the user's plain coefficients."""
    return [Term("slope", lambda s: s.plain)] * bool(sample.names)
