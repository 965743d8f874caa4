"""A model fitted on some path, and its reduction to the battery's evidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.core.evidence import Evidence, Regressors
from gdpar.core.records import Identifiability
from gdpar.core.table import Table
from gdpar.estimation.spec import Spec
from gdpar.model import identifiability
from gdpar.model.predictor import Modulation
from gdpar.model.problem import Problem
from gdpar.paths import get_path, vcm
from gdpar.paths.base import Estimates, Start


@dataclass(frozen=True)
class FittedOutcome:
    problem: Problem
    estimates: Estimates
    identifiability: Identifiability
    modulations: dict[str, Modulation]
    penalty: Array
    """The penalty of each entry of the penalised likelihood fit's state."""

    @cached_property
    def theta(self) -> Params:
        """Every parameter on the fitted rows, without offsets or unit effects."""
        return self.estimates.theta(self.problem, self.problem.rows)

    def evidence(self) -> Evidence:
        problem, estimates = self.problem, self.estimates
        rows, table = problem.rows, problem.table
        regressors = {name: self._regressors(name) for name in problem.designs}
        units = estimates.units
        return Evidence(
            table,
            problem.formula.name,
            problem.family.name,
            problem.y,
            rows.params(estimates.held_out or self.theta),
            problem.formula.covariates.names,
            regressors.pop("mu"),
            offset=rows.offsets.get("mu"),
            flexible=estimates.held_out is not None,
            further=regressors,
            unit_effects=units.effect[table.unit.codes] if units and table.unit else None,
            convergence=estimates.convergence,
        )

    def _regressors(self, parameter: str) -> Regressors:
        design, model = self.problem.designs[parameter], self.problem.likelihood(self.modulations)
        penalty = self.penalty[model.slices[parameter]][self.problem.groups :]
        return Regressors(self.problem.rows.x[parameter], design.names, design.scale, penalty)


@dataclass(frozen=True)
class Fitted:
    spec: Spec
    table: Table
    outcomes: list[FittedOutcome]

    @property
    def coordinates(self) -> dict[str, tuple[FittedOutcome, str]]:
        """Each modelled parameter of each outcome: "mu", or "y1:mu" among several outcomes."""
        several = len(self.outcomes) > 1
        return {
            f"{outcome.problem.formula.name}:{name}" if several else name: (outcome, name)
            for outcome in self.outcomes
            for name in outcome.problem.designs
        }


def estimate(spec: Spec, table: Table) -> Fitted:
    """Check identifiability, then fit each outcome on the spec's path."""
    get_path(spec.path)  # a missing extra is named before any work is done
    outcomes = []
    for formula in spec.outcomes:
        problem = Problem.build(formula, table)
        checked, modulations = identifiability.check(problem)
        start = vcm.penalised_fit(problem, modulations)
        estimates = fit_from(start, problem, spec)
        outcomes.append(
            FittedOutcome(problem, estimates, checked, modulations, start.solution.penalty)
        )
    return Fitted(spec, table, outcomes)


def fit_from(start: Start, problem: Problem, spec: Spec) -> Estimates:
    """The spec's path, unless the terms reproduce the outcome or gave nothing to start from."""
    solution = start.solution
    hopeless = solution.trouble == "perfect fit" or not np.isfinite(solution.covariance).all()
    path = vcm if hopeless else get_path(spec.path)
    return path.fit(problem, start, spec.path_options, spec.seed)
