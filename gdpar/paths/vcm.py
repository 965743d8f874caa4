"""The spline path: penalised likelihood, with each smooth's penalty chosen by REML."""

import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.records import Convergence
from gdpar.model import quadrature
from gdpar.model.predictor import Modulation
from gdpar.model.problem import Problem
from gdpar.model.solver import Solution
from gdpar.paths.base import Start, UnitEffects
from gdpar.paths.linear import LinearEstimates
from gdpar.paths.options import VcmOptions


def penalised_fit(problem: Problem, modulations: dict[str, Modulation]) -> Start:
    solution = quadrature.fit(problem.likelihood(modulations))
    return Start(solution, modulations, _convergence(problem, solution))


def fit(problem: Problem, start: Start, options: VcmOptions, seed: int) -> LinearEstimates:
    found = start.solution
    units = UnitEffects(found.unit_effects, np.sqrt(found.unit_variance), found.unit_sd)
    return LinearEstimates(
        found.state,
        found.covariance,
        start.modulations,
        units if problem.unit else None,
        start.convergence,
    )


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
    if quadrature.usable(solution):
        if not len(solution.runaway):
            return Convergence()
        terms = runaway_terms(problem, solution.runaway)
        return Convergence(finding=f"converged, but for {terms}, which has no finite estimate")
    if solution.trouble == "separation":
        terms = runaway_terms(problem, solution.runaway)
        finding = f"separation: {terms} predicts some outcomes perfectly; merge or drop it"
    elif solution.trouble == "perfect fit":
        finding = "perfect fit: the terms reproduce the outcome exactly, leaving nothing to test"
    else:
        finding = "the fit did not converge; try a simpler formula or another family"
    return Convergence(converged=False, finding=finding)
