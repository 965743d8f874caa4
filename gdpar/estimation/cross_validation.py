"""How well a fit's recipe predicts rows that it has not seen."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params
from gdpar.core.groupings import Grouping
from gdpar.estimation.absorbed import absorbed_errors, without_shares
from gdpar.estimation.fitted import Fitted, FittedOutcome, fit_from
from gdpar.estimation.spec import Spec
from gdpar.model.families import Family
from gdpar.model.families.continuous import Gaussian
from gdpar.model.problem import Problem
from gdpar.model.recording import log_chance
from gdpar.paths import vcm
from gdpar.paths.base import random_variance
from gdpar.paths.folds import assign_folds


@dataclass(frozen=True)
class HeldOut:
    """For each held-out row."""

    log_score: Array
    level: Array
    """Where the outcome fell in its predictive distribution: uniform, if that is right."""
    mean: Array
    converged: bool


def folds_of(fitted: Fitted, folds: int, rng: np.random.Generator, by_row: bool = False) -> Array:
    """Units stay whole unless they have terms of their own, which only their rows can fit."""
    table = replace(fitted.table, unit=None) if by_row or fitted.has_fixed_units else fitted.table
    return assign_folds(table, folds, rng)


def unpredictable(problem: Problem, held: Array) -> Array:
    """The held-out rows that the others say nothing about, such as all those of a rare level."""
    rows, lost = problem.rows, np.zeros(problem.rows.n, bool)
    if rows.group is not None:
        lost |= (np.bincount(rows.group[~held], minlength=problem.groups) == 0)[rows.group]
    for own in (own for own in rows.groupings if own.fixed):
        lost |= _undetermined(problem, own, held)
    for name, design in problem.designs.items():
        x = np.column_stack([np.ones(rows.n), rows.x[name][:, ~design.penalised]])
        values, directions = np.linalg.eigh(x[~held].T @ x[~held] / rows.n)
        lost |= np.abs(x @ directions[:, values < 1e-10]).sum(axis=1) > 1e-4
    return np.asarray(lost & held)


def _undetermined(problem: Problem, grouping: Grouping, held: Array) -> Array:
    """The rows of the fixed levels that the others leave empty, or at infinity."""
    side, kept = problem.family.side(problem.y, problem.rows.fixed), grouping.totals(1.0 * ~held)
    extreme = 0 if side is None else np.abs(grouping.totals(side * ~held))
    return np.asarray((extreme == kept)[grouping.codes])


def hold_out(
    outcome: FittedOutcome, spec: Spec, held: Array, shares: Array, step: float = 0.0
) -> HeldOut:
    """Refit without the rows at the positions `held`, and score them as members of new units.

    The design's columns stay as they are, since they were learned without the outcome. Uniform
    `shares` place each discrete outcome within its step. With the `step` that outcomes were
    recorded to, the score is of the recorded value, and so compares across all families.
    """
    whole = outcome.problem
    kept = np.setdiff1d(np.arange(whole.rows.n), held)
    rest = whole.take(kept, whole.table.take(kept))
    estimates = fit_from(vcm.penalised_fit(rest, outcome.modulations), rest, spec)
    rows, y, family = whole.rows.take(held), whole.y[held], whole.family
    absorbed = absorbed_errors(rest, estimates, robust=False)
    moving, noise = without_shares(rows, absorbed)
    variance = estimates.theta_covariance(rest, moving)[:, 0, 0] + noise
    variance = variance + random_variance(rows, [own.root for own in estimates.effects])
    mixture, weights = _blurred(family, rows.params(estimates.theta(rest, rows)), variance)
    with np.errstate(all="ignore"):  # a refit that did not converge is reported as such
        scores = [log_chance(family, y, p, step) if step else family.logpdf(y, p) for p in mixture]
        log_score = special.logsumexp(scores, 0, weights[:, None])
        mean = weights @ np.array([family.mean(p) + 0 * y for p in mixture])
        level = weights @ np.array([family.level(y, p, 1 - shares) for p in mixture])
    return HeldOut(log_score, level, mean, estimates.convergence.converged)


def _blurred(family: Family, params: Params, variance: Array) -> tuple[list[Params], Array]:
    """The predictive distribution where "mu" has this variance, as a weighted mixture."""
    if isinstance(family, Gaussian):
        return [params | {"sigma": np.log(1 / family.weight(params) + variance) / 2}], np.ones(1)
    blur = np.nan_to_num(np.max(variance * family.weight(params)))
    nodes, weights = special.roots_hermitenorm(int(np.clip(3 + 12 * blur, 3, 150)))
    shifted = [params | {"mu": params["mu"] + node * np.sqrt(variance)} for node in nodes]
    return shifted, weights / weights.sum()
