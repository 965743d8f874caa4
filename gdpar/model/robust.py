"""A solved likelihood as the regression that the sandwich takes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from gdpar.core.arrays import Array
from gdpar.core.table import Table
from gdpar.model.normal_equations import Jacobian
from gdpar.model.solver import Likelihood, Solution
from gdpar.stats.influence import Influence, Scored
from gdpar.stats.sandwich import Covariance, sandwich

DENSE_GROUPS = 8


@dataclass(frozen=True)
class Dependence:
    """How the rows of a likelihood hang together."""

    unit: Array | None
    time: Array | None
    counts: Array | None
    """How many identical individuals each row stands for."""

    @classmethod
    def of(cls, table: Table, rows: Any = slice(None)) -> "Dependence":
        unit, time = (coded.codes[rows] if coded else None for coded in (table.unit, table.time))
        return cls(unit, time, None if table.counts is None else table.counts[rows])


def robust_covariance(
    model: Likelihood, solution: Solution, rows: Dependence, means: list[tuple[Array, Array]]
) -> Covariance:
    """Of the state; then of the units' sd, if it was estimated by quadrature; and then of some
    weighted means over the rows, each given by its centred values and its weights."""
    n, counts = len(model.y), 1.0 if rows.counts is None else rows.counts
    inner, found = solution.marginal or (model, solution)
    scores, information = inner.family.derivatives(
        model.y, inner.params(found.state, found.unit_effects)
    )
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
    parts += [_mean(values, mass / counts) for values, mass in means]
    covariance = linalg.block_diag(found.covariance, *(1 / mass.sum() for _, mass in means))
    penalty = np.pad(found.penalty, (0, len(means)))
    if model.unit is None:
        return sandwich(Influence(parts, covariance, penalty, counts), rows.unit, rows.time)
    if model.family.dispersion and not solution.marginal:
        at = model.family.parameters.index(model.family.dispersion[0])
        parts[at] = _for_spent_rows(parts[at], parts[0], model, solution, counts)
    return _with_units(Influence(parts, covariance, penalty, counts), model.unit, solution, rows)


def of_means(values: list[Array], table: Table) -> Covariance:
    """Of some columns' means over the population."""
    rows, mass = Dependence.of(table), np.ones(len(table)) if table.mass is None else table.mass
    counts = 1.0 if rows.counts is None else rows.counts
    parts = [_mean(column - table.average(column), mass / counts) for column in values]
    influence = Influence(parts, np.eye(len(parts)) / table.total, np.zeros(len(parts)), counts)
    return sandwich(influence, rows.unit, rows.time)


def _mean(centred: Array, weight: Array) -> Scored:
    return Scored(np.ones((len(centred), 1)), centred * weight, weight, weight**2)


def _matrix(jacobian: Jacobian) -> Any:
    n = len(jacobian.x)
    own = np.broadcast_to(jacobian.own, n)
    if jacobian.group is None:
        return np.column_stack([own, jacobian.x])
    references = sparse.csr_array((own, jacobian.group, np.arange(n + 1)), (n, jacobian.groups))
    if jacobian.groups <= max(DENSE_GROUPS, 2 * jacobian.x.shape[1]):
        return np.hstack([references.toarray(), jacobian.x])
    return sparse.hstack([references, sparse.csr_array(jacobian.x)], "csr")


def _for_spent_rows(
    dispersion: Scored, mean: Scored, model: Likelihood, solution: Solution, counts: Any
) -> Scored:
    """A dispersion's scores, allowing for the share of each row that its unit's effect used up."""
    assert model.unit is not None and model.family.dispersion
    precision = np.bincount(model.unit, mean.information * counts) + solution.unit_sd**-2
    spent = mean.information / precision[model.unit]
    score = dispersion.score - model.family.dispersion[1] / 2 * spent
    return replace(dispersion, score=score / max(1 - spent.mean(), 0.1))


def _with_units(
    influence: Influence, unit: Array, solution: Solution, rows: Dependence
) -> Covariance:
    """Each effect is one more row, which says that it is zero (Henderson, 1975). The effects are
    then eliminated from the mean's columns, as they are from the normal equations."""
    mean, n, units = influence.parts[0], len(unit), len(solution.unit_effects)
    counts, prior = np.broadcast_to(influence.counts, n), solution.unit_sd**-2
    weights = mean.information * counts
    own = np.bincount(unit, weights, units) + 1e-300
    share = (
        sparse.csc_array((weights / (own + prior)[unit], unit, np.arange(n + 1)), (units, n))
        @ mean.x
    )
    stack = sparse.vstack if sparse.issparse(mean.x) else np.vstack
    priors = np.full(units, prior)
    parts = [
        Scored(
            _by_rows(stack([mean.x - _by_rows(share)[unit], share])),
            np.append(mean.score, prior * solution.unit_effects),
            np.append(mean.information, priors),
            np.append(mean.variance, priors),
            np.append(mean.information / (own + prior)[unit], prior / (own + prior)),
        )
    ]
    for part in influence.parts[1:]:
        x = part.x[np.minimum(np.arange(n + units), n - 1)]
        parts.append(
            Scored(
                x, *(np.pad(v, (0, units)) for v in (part.score, part.information, part.variance))
            )
        )
    cluster = np.empty(units, int)
    cluster[unit] = unit if rows.unit is None else rows.unit
    whole = replace(influence, parts=parts, counts=np.append(counts, np.ones(units)))
    time = None if rows.time is None else np.append(rows.time, np.full(units, -1))
    found = sandwich(whole, np.append(cluster[unit], cluster), time)
    # What sets units against each other has them as its draws, even if their sd came out as zero.
    at = influence.slices[0]
    covariance = influence.covariance[at, at]
    between = (prior + prior**2 / own) @ (share @ covariance) ** 2 / covariance.diagonal()
    df = found.df.copy()
    df[at] = np.minimum(df[at], max(cluster.max(), 1) / np.clip(between, 1e-6, 1) ** 2)
    return replace(found, df=df)


def _by_rows(x: Any) -> Any:
    return x.tocsr() if sparse.issparse(x) else x
