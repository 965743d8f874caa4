"""Robust errors for any path's estimates."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from gdpar.core.arrays import Array
from gdpar.core.evidence import Regressors, is_timed, time_terms
from gdpar.core.ties import Ties
from gdpar.model.marginal import usable
from gdpar.model.problem import Problem
from gdpar.model.robust import robust_covariance
from gdpar.paths import vcm
from gdpar.paths.base import Estimates, Start


@dataclass(frozen=True)
class Errors:
    """What goes with the robust covariance that the estimates hold."""

    df: Array
    """Of each entry of the state."""
    references: dict[str, tuple[Array, Array]]
    """By parameter, the standard errors and degrees of freedom of its references. They take in the
    sampling of the covariates, since a reference is a population's mean."""
    by: tuple[str, ...]
    """Which of "unit" and "time" the errors allow for dependence in."""
    unit_sd: Array | None
    """The covariance of the units' sd with the state, and then its variance."""


def with_robust_errors(
    problem: Problem, start: Start, estimates: Estimates
) -> tuple[Estimates, Errors | None]:
    """The sandwich is that of the penalised fit, beside whatever the path adds to its terms."""
    beside, solution = problem, start.solution
    if added := estimates.beyond_terms(problem):
        beside = problem.beside(added)
        solution = vcm.penalised_fit(beside, start.modulations).solution
    if not usable(solution):
        return estimates, None
    model, table = beside.likelihood(start.modulations), problem.table
    mass = problem.row_mass
    means = [(_sampled_delta(problem, estimates, name, mass), mass) for name in problem.designs]
    found = robust_covariance(model, solution, Ties.of(table), means)
    size = len(solution.state)
    carry = linalg.block_diag(estimates.carried(solution.covariance), np.eye(len(found.df) - size))
    covariance, references = carry @ found.matrix @ carry.T, {}
    for mean, name in enumerate(problem.designs, first := len(found.df) - len(means)):
        own = model.slices[name].start + np.arange(problem.groups)
        given, sampling = covariance[own, own], covariance[mean, mean]
        if problem.designs[name].group_centres is not None or name in start.modulations:
            sampling = sampling * _steepness(problem, *means[mean - first])
        variance = np.maximum(given + sampling + 2 * covariance[own, mean], 0)
        # The two parts come from the same rows, but are all but independent.
        df = (given + sampling) ** 2 / (given**2 / found.df[own] + sampling**2 / found.df[mean])
        references[name] = (
            np.sqrt(variance),
            np.minimum(df, np.maximum(found.df[own], found.df[mean])),
        )
    unit_sd = None
    if solution.marginal:  # the sign of its coefficient is arbitrary
        unit_sd = covariance[size, : size + 1].copy()
        unit_sd[:-1] *= np.sign(solution.marginal[1].state[-1])
    errors = Errors(found.df[:size], references, found.by, unit_sd)
    return estimates.with_covariance(covariance[:size, :size]), errors


def _steepness(problem: Problem, delta: Array, mass: Array) -> Array:
    """Delta's variance in each group, over the whole's. Where slopes differ by group, so does the
    effect of the covariates' sampling."""
    group = np.asarray(problem.rows.group)
    totals = np.bincount(group, mass) + 1e-300
    within = delta - (np.bincount(group, mass * delta) / totals)[group]
    whole = np.average(delta**2, weights=mass) + 1e-300
    return np.asarray(np.bincount(group, mass * within**2) / totals / whole)


def row_delta(problem: Problem, estimates: Estimates, parameter: str, theta: Array) -> Array:
    """Each fitted row's theta less its own group's reference."""
    references = estimates.references(problem, parameter)[0]
    own = references[0] if problem.rows.group is None else references[problem.rows.group]
    return np.broadcast_to(theta - own, problem.rows.n)


def _sampled_delta(problem: Problem, estimates: Estimates, parameter: str, mass: Array) -> Array:
    """Delta about its mean, without the terms of time: the period is given, and was not drawn."""
    delta = row_delta(
        problem, estimates, parameter, estimates.theta(problem, problem.rows)[parameter]
    )
    design, x = problem.designs[parameter], problem.rows.x[parameter]
    terms = Regressors(x, design.names, design.scale, design.penalised)
    timed = time_terms(terms, problem.table, problem.formula.covariates.names) & (design.kind == 0)
    delta = delta - x[:, timed] @ estimates.coefficients(problem, parameter)[0][timed]
    time = problem.table.time
    for own, found in zip(problem.rows.groupings, estimates.effects):
        if parameter == "mu" and own.fixed and time and is_timed(own, time.codes):
            delta = delta - own.on_rows(found.effect)
    return np.asarray(delta - np.average(delta, weights=mass))
