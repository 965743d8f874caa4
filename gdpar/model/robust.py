"""A solved likelihood as the regression that the sandwich takes."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from gdpar.core.arrays import Array
from gdpar.core.table import Table
from gdpar.core.ties import Ties
from gdpar.model.henderson import with_effects
from gdpar.model.incidental import reference_bias
from gdpar.model.jacobian import Jacobian
from gdpar.model.likelihood import Likelihood
from gdpar.model.solver import Solution
from gdpar.stats.influence import Influence, Scored
from gdpar.stats.sandwich import Covariance, sandwich

DENSE_GROUPS = 8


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
    robust = with_effects(influence, model, solution, rows)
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
    weight = (mass if np.ptp(mass) else mass[0]) / counts / spread
    # Views, since on millions of rows these constants would take most of the memory.
    ones, weight, variance = np.broadcast_arrays(1.0, weight, weight**2 * spread, centred)[:3]
    part = Scored(ones[:, None], centred * weight, weight, variance)
    return part, spread / float(mass.sum())


def _matrix(jacobian: Jacobian) -> Any:
    n = len(jacobian.x)
    if jacobian.group is None or jacobian.groups <= max(DENSE_GROUPS, 2 * jacobian.x.shape[1]):
        return jacobian.matrix()
    own = np.broadcast_to(jacobian.own, n)
    references = sparse.csr_array((own, jacobian.group, np.arange(n + 1)), (n, jacobian.groups))
    return sparse.hstack([references, sparse.csr_array(jacobian.x)], "csr")
