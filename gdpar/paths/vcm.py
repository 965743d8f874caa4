"""The spline path: penalised likelihood, with each smooth's penalty chosen by REML."""

import numpy as np

from gdpar.core.records import Convergence
from gdpar.model.predictor import Modulation
from gdpar.model.problem import Problem
from gdpar.model.solver import Solution, solve
from gdpar.paths.base import Start, UnitEffects
from gdpar.paths.linear import LinearEstimates
from gdpar.paths.options import VcmOptions


def penalised_fit(problem: Problem, modulations: dict[str, Modulation]) -> Start:
    solution = solve(problem.likelihood(modulations))
    return Start(solution, modulations, _convergence(problem, solution))


def fit(problem: Problem, start: Start, options: VcmOptions, seed: int) -> LinearEstimates:
    found = start.solution
    units = UnitEffects(found.unit_effects, np.sqrt(found.unit_variance), found.unit_sd)
    return LinearEstimates(
        found.state,
        found.covariance,
        start.modulations,
        units if problem.table.unit else None,
        start.convergence,
    )


def _convergence(problem: Problem, solution: Solution) -> Convergence:
    if not solution.trouble:
        return Convergence()
    if solution.trouble == "separation":
        group = problem.table.group
        references = [f"group {label}" for label in group.labels] if group else [""]
        names = np.array([*references, *problem.designs["mu"].names], object)[solution.runaway]
        terms = ", ".join(list(dict.fromkeys(filter(None, names)))[:6]) or "the reference"
        finding = f"separation: {terms} predicts some outcomes perfectly; merge or drop it"
    elif solution.trouble == "perfect fit":
        finding = "perfect fit: the terms reproduce the outcome exactly, leaving nothing to test"
    else:
        finding = "the fit did not converge; try a simpler formula or another family"
    return Convergence(converged=False, finding=finding)
