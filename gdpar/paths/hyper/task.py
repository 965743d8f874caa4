"""What the networks start from: folds, and the formula's terms fitted without each."""

from dataclasses import dataclass, replace

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.model.problem import Problem
from gdpar.model.solver import solve
from gdpar.paths.base import Start
from gdpar.paths.folds import assign_folds
from gdpar.paths.hyper.networks import Network, untrained
from gdpar.paths.linear import LinearEstimates
from gdpar.paths.options import HyperOptions

FOLDS = 5
# Held-out rows keep a trace of weight, so that a level or group found only there stays finite.
HELD_OUT_WEIGHT = 0.01


@dataclass(frozen=True)
class Task:
    """What the networks are to improve on."""

    problem: Problem
    baseline: Params
    """By seed and row: each parameter from the formula's terms, fitted without the seed's fold."""
    moves: Params
    """By seed and row: how far leaving out that fold moved each modelled parameter."""
    references: dict[str, Array]
    """Each row's reference in the penalised fit."""
    spreads: dict[str, float]
    held_out: Array
    """By seed and row: the share of the row's individuals that is held out."""


def _shares(problem: Problem, rng: np.random.Generator) -> Array:
    """By fold and row. The individuals of one row are spread over the folds, like any others."""
    table = problem.table
    if table.counts is not None and (table.unit is None or len(table.unit) < FOLDS):
        return np.asarray(
            rng.multinomial(table.counts.astype(int), [1 / FOLDS] * FOLDS).T / table.counts
        )
    folds = assign_folds(table, FOLDS, rng)
    return np.asarray(1.0 * (np.arange(folds.max() + 1)[:, None] == folds))


def prepare(
    problem: Problem,
    start: Start,
    terms: LinearEstimates,
    options: HyperOptions,
    rng: np.random.Generator,
) -> tuple[Task, list[Network]]:
    """Give each seed a fold to hold out, and the formula's terms fitted without that fold."""
    model, solution, rows = problem.likelihood(start.modulations), start.solution, problem.rows
    folds = _shares(problem, rng)
    # The held-out units are strangers, so the networks learn with random effects left in the noise.
    fixed = model.effects and model.effects.only(fixed=True)
    model = replace(model.holding(solution.penalty), effects=fixed)
    pooled = solve(model, solution.state) if problem.levels else solution
    state = solution.state if pooled.trouble else pooled.state
    whole, fits = model.params(state, pooled.values), []
    for held in folds:
        weights = 1 - held * (1 - HELD_OUT_WEIGHT)
        weights *= 1.0 if model.weights is None else model.weights
        found = solve(replace(model, weights=weights), state)
        fits.append(whole if found.trouble else model.params(found.state, found.values))
    own_fold = np.arange(options.seeds) % len(fits)
    baseline = {
        name: np.stack([np.broadcast_to(fits[fold][name], rows.n) for fold in own_fold])
        for name in problem.family.parameters
    }
    noise = float(np.mean(problem.family.weight(whole)) ** -0.5)
    # On a log or logit scale a change of one is large, however noisy the outcome.
    spreads = dict.fromkeys(baseline, 1.0)
    spreads["mu"] = noise if problem.family.link == "identity" else min(noise, 1.0)
    references = {name: terms.own_references(problem, rows, name) for name in problem.designs}
    moves = {name: baseline[name] - whole[name] for name in problem.designs}
    task = Task(problem, baseline, moves, references, spreads, folds[own_fold])
    return task, untrained(problem, start.modulations, options.hidden, spreads, options.seeds, rng)
