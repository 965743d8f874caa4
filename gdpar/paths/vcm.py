"""The spline path: penalised likelihood, with each smooth's penalty chosen by REML."""

import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.records import Convergence
from gdpar.model import marginal
from gdpar.model.predictor import Modulation
from gdpar.model.problem import Problem
from gdpar.model.solver import Solution
from gdpar.paths.base import LevelEffects, Start
from gdpar.paths.linear import LinearEstimates
from gdpar.paths.options import VcmOptions


def penalised_fit(problem: Problem, modulations: dict[str, Modulation]) -> Start:
    solution = marginal.fit(problem.likelihood(modulations))
    return Start(solution, modulations, _convergence(problem, solution))


def fit(problem: Problem, start: Start, options: VcmOptions, seed: int) -> LinearEstimates:
    found = start.solution
    covariance = found.covariance + found.from_roots
    return LinearEstimates(
        found.state, covariance, start.modulations, level_effects(found), start.convergence
    )


def level_effects(found: Solution) -> list[LevelEffects]:
    if (effects := found.effects) is None:
        return []
    se = [np.zeros(own.size * own.width * (not own.fixed)) for own in effects.groupings]
    if found.variances is not None:
        se = [np.sqrt(found.variances)]
    elif effects.random and found.step and found.step.eliminated:
        covariances = found.step.eliminated.covariances(found.step.covariance)
        for k in effects.random:
            root = effects.roots[k]
            se[k] = np.sqrt(np.einsum("ab,jbc,ac->ja", root, covariances[k], root).ravel())
    return [
        LevelEffects(found.values[at], *own) for at, *own in zip(effects.slices, se, effects.roots)
    ]


def runaway_terms(problem: Problem, entries: Array) -> str:
    """In words, the terms at some entries of the state."""
    group, names = problem.table.group, []
    for parameter in problem.family.parameters:
        own = [""]
        if design := problem.designs.get(parameter):
            own = [*([f"group {label}" for label in group.labels] if group else own), *design.names]
        names += [f"{parameter}: {name}" if name and parameter != "mu" else name for name in own]
    return (
        ", ".join(list(dict.fromkeys(filter(None, np.array(names)[entries])))[:6])
        or "the reference"
    )


def _convergence(problem: Problem, solution: Solution) -> Convergence:
    if marginal.usable(solution):
        if not len(solution.runaway):
            return Convergence()
        terms = runaway_terms(problem, solution.runaway)
        return Convergence(finding=f"converged, but for {terms}, which has no finite estimate")
    if solution.trouble == "separation":
        terms = runaway_terms(problem, solution.runaway)
        finding = f"separation: {terms} predicts some outcomes perfectly; merge or drop it"
    elif solution.trouble == "perfect fit":
        finding = "perfect fit: the terms reproduce the outcome exactly, leaving nothing to test"
    elif solution.effects and solution.effects.has_fixed:
        finding = (
            "the fit did not converge; in this family the fixed effects may have too few rows "
            "each, so try random ones, as in (1 | g)"
        )
    else:
        finding = "the fit did not converge; try a simpler formula or another family"
    return Convergence(converged=False, finding=finding)
