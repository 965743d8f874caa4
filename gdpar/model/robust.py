"""A solved likelihood as the regression that the sandwich takes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from gdpar.core.arrays import Array
from gdpar.core.groupings import lies_within, same_levels
from gdpar.core.table import Table
from gdpar.model.incidental import reference_bias
from gdpar.model.normal_equations import Jacobian
from gdpar.model.solver import Likelihood, Solution
from gdpar.stats.effects import Effects, stacked
from gdpar.stats.elimination import Precision
from gdpar.stats.influence import Influence, Scored
from gdpar.stats.sandwich import Covariance, sandwich

DENSE_GROUPS = 8


@dataclass(frozen=True)
class Ties:
    """How the rows of a likelihood hang together."""

    unit: Array | None
    time: Array | None
    counts: Array | None
    """How many identical individuals each row stands for."""

    @property
    def units(self) -> list[Array]:
        return [] if self.unit is None else [self.unit]

    @classmethod
    def of(cls, table: Table, rows: Any = slice(None)) -> "Ties":
        unit, time = (coded.codes[rows] if coded else None for coded in (table.unit, table.time))
        return cls(unit, time, None if table.counts is None else table.counts[rows])


def robust_covariance(
    model: Likelihood, solution: Solution, rows: Ties, means: list[tuple[Array, Array]]
) -> Covariance:
    """Of the state; then of the units' sd, if it was estimated by quadrature; and then of some
    weighted means over the rows, each given by its centred values and its weights."""
    n, counts = len(model.y), 1.0 if rows.counts is None else rows.counts
    inner, found = solution.marginal or (model, solution)
    scores, information = inner.family.derivatives(model.y, inner.params(found.state, found.values))
    # Both come to be those of one individual.
    factor = (1.0 if inner.weights is None else inner.weights) / counts
    weight = (1.0 if model.weights is None else model.weights) / counts
    parts = []
    for name, jacobian in inner.jacobians(found.state).items():
        own = np.broadcast_to(np.maximum(information[name, name], 0) * factor, n)
        score = scores[name] * factor
        if name == "mu" and solution.separated is not None:
            score = np.where(solution.separated, np.sqrt(own), score)  # they have no residuals
        parts.append(Scored(_matrix(jacobian), score, own, own * weight))
    further = [_mean(values, mass, counts) for values, mass in means]
    parts += [part for part, _ in further]
    covariance = linalg.block_diag(found.covariance, *(variance for _, variance in further))
    penalty = np.pad(found.penalty, (0, len(means)))
    influence = Influence(parts, covariance, penalty, counts)
    if solution.effects is None:
        return sandwich(influence, rows.units, rows.time)
    robust = _with_effects(influence, model, solution, rows)
    added = np.zeros(robust.matrix.shape)
    added[: len(solution.state), : len(solution.state)] = solution.from_roots
    references = model.predictors["mu"].groups
    added[:references, :references] += reference_bias(model, solution) ** 2
    return replace(robust, matrix=robust.matrix + added)


def of_means(values: list[Array], table: Table) -> Covariance:
    """Of some columns' means over the population."""
    rows, mass = Ties.of(table), np.ones(len(table)) if table.mass is None else table.mass
    counts = 1.0 if rows.counts is None else rows.counts
    parts, variances = zip(*(_mean(v - table.average(v), mass, counts) for v in values))
    influence = Influence(list(parts), np.diag(variances), np.zeros(len(parts)), counts)
    return sandwich(influence, rows.units, rows.time)


def _mean(centred: Array, mass: Array, counts: Any) -> tuple[Scored, float]:
    """With its variance under a model of equal spread, which gives it the values' own units."""
    spread = float(mass @ centred**2 / mass.sum()) or 1.0
    weight = mass / counts / spread
    part = Scored(np.ones((len(centred), 1)), centred * weight, weight, weight**2 * spread)
    return part, spread / float(mass.sum())


def _matrix(jacobian: Jacobian) -> Any:
    n = len(jacobian.x)
    if jacobian.group is None or jacobian.groups <= max(DENSE_GROUPS, 2 * jacobian.x.shape[1]):
        return jacobian.matrix()
    own = np.broadcast_to(jacobian.own, n)
    references = sparse.csr_array((own, jacobian.group, np.arange(n + 1)), (n, jacobian.groups))
    return sparse.hstack([references, sparse.csr_array(jacobian.x)], "csr")


def _with_effects(
    influence: Influence, model: Likelihood, solution: Solution, rows: Ties
) -> Covariance:
    """Each random effect is one more row, which says that it is zero (Henderson, 1975). All the
    effects are then eliminated from the mean's columns, as they are from the normal equations."""
    effects, mean = solution.effects, influence.parts[0]
    assert effects is not None
    counts, n = influence.counts, len(mean.score)
    weights = mean.information * counts
    precision = Precision.of(effects, weights if np.ptp(weights) else weights[0])
    share = _by_rows(precision.solve(effects.totals(mean.x * weights[:, None])))
    absorbed = np.minimum(mean.information * precision.row_variances, 1)
    parts = [replace(mean, x=_by_rows(mean.x - effects.on_rows(share)), absorbed=absorbed)]
    for name, part in zip(
        [*model.predictors, *[""] * len(influence.parts)][1:], influence.parts[1:]
    ):
        spent = name in model.predictors and not solution.marginal
        parts.append(_for_spent_rows(part, name, model, absorbed, counts) if spent else part)
    clusterings = _clusterings(effects, rows)
    edf = _edf(precision)
    scales = [
        _for_crossed(codes, effects, edf, np.sum(counts * np.ones(n))) for codes in clusterings
    ]
    if not effects.random:
        return sandwich(replace(influence, parts=parts), clusterings, rows.time, scales)

    entries = np.concatenate([np.arange(effects.size)[effects.slices[k]] for k in effects.random])
    unknown = np.concatenate(
        [precision.covariances[k].diagonal(0, 1, 2).ravel() for k in effects.random]
    )
    # The added rows are given the others' units, so that all can pool their variance.
    unit = float(np.mean(mean.information)) ** 0.5
    x, level = _by_rows(effects.standardised(share))[entries] / unit, np.full(len(entries), unit**2)
    prior = Scored(x, effects.standardised(solution.values)[entries] * unit, level, level, unknown)
    parts = [_extended(parts[0], prior), *(_padded(part, len(entries)) for part in parts[1:])]
    whole = replace(
        influence, parts=parts, counts=np.append(counts * np.ones(n), np.ones(len(entries)))
    )
    found = sandwich(
        whole,
        [np.append(codes, _homes(effects, codes, 0.5)) for codes in clusterings],
        None if rows.time is None else np.append(rows.time, _homes(effects, rows.time, 1 - 1e-9)),
        scales,
    )
    # What sets levels against each other has them as its draws, even if their sd came out as zero.
    at, df, first = influence.slices[0], found.df.copy(), 0
    covariance = influence.covariance[at, at]
    for own in (effects.groupings[k] for k in effects.random):
        mine = slice(first, first := first + own.size * own.width)
        weight = unit**2 / np.maximum(1 - unknown[mine], 1e-14)
        between = weight @ (x[mine] @ covariance) ** 2 / covariance.diagonal()
        draws = min(
            own.size, *(c.max() + 1 for c in rows.units if lies_within(own.codes, c)), np.inf
        )
        df[at] = np.minimum(df[at], max(draws - 1, 1) / np.clip(between, 1e-6, 1) ** 2)
    return replace(found, df=df)


def _for_spent_rows(
    part: Scored, name: str, model: Likelihood, spent: Array, counts: Any
) -> Scored:
    """Another parameter's scores, allowing for the share of each row that the effects used up."""
    dispersion = model.family.dispersion
    if dispersion and name == dispersion[0]:
        score = part.score - dispersion[1] / 2 * spent
    else:
        score = part.score - spent * np.sum(part.score * counts) / np.sum(spent * counts)
    return replace(part, score=score / max(1 - spent.mean(), 0.1))


def _clusterings(effects: Effects, rows: Ties) -> list[Array]:
    """The units and the random groupings, each once. One that is the time is left to that."""
    found: list[Array] = []
    for codes in [*rows.units, *(effects.groupings[k].codes for k in effects.random)]:
        others = found if rows.time is None else [*found, rows.time]
        if not any(same_levels(codes, other) for other in others):
            found.append(codes)
    return found


def _edf(precision: Precision) -> list[float]:
    """Of each grouping."""
    effects = precision.effects
    return [
        np.count_nonzero(effects.centring[at]) - 1.0
        if own.fixed
        else own.size * own.width - np.einsum("jaa->", covariances)
        for own, at, covariances in zip(effects.groupings, effects.slices, precision.covariances)
    ]


def _for_crossed(codes: Array, effects: Effects, edf: list[float], rows: float) -> float:
    """The factor on the variance of clusters' sums for what effects that cross them have taken."""
    within = [lies_within(own.codes, codes) for own in effects.groupings]
    return float(max(rows - np.dot(edf, within), 1) / max(rows - sum(edf), 1))


def _homes(effects: Effects, codes: Array, share: float) -> Array:
    """For each random effect, the code that holds over `share` of its level's rows, or -1."""
    found = []
    for own in (effects.groupings[k] for k in effects.random):
        counts = sparse.csr_array(
            (np.ones(len(codes)), (own.codes, codes)), (own.size, codes.max() + 1)
        )
        cells, homes = counts.tocoo(), np.full(own.size, -1)
        most = cells.data > share * counts.sum(axis=1)[cells.row]
        homes[cells.row[most]] = cells.col[most]
        found.append(np.repeat(homes, own.width))
    return np.concatenate(found)


def _extended(part: Scored, more: Scored) -> Scored:
    fields = ("score", "information", "variance", "absorbed")
    return Scored(
        stacked([part.x, more.x]), *(np.append(getattr(part, k), getattr(more, k)) for k in fields)
    )


def _padded(part: Scored, rows: int) -> Scored:
    """With further rows that hold nothing."""
    n = len(part.score)
    x = part.x[np.minimum(np.arange(n + rows), n - 1)]
    return Scored(x, *(np.pad(v, (0, rows)) for v in (part.score, part.information, part.variance)))


def _by_rows(x: Any) -> Any:
    return x.tocsr() if sparse.issparse(x) else x
