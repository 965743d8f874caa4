"""A model fitted on some path, and its reduction to the battery's evidence."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gdpar.core.arrays import Array, Params, take
from gdpar.core.evidence import Evidence, Regressors
from gdpar.core.groupings import lies_within
from gdpar.core.records import Identifiability
from gdpar.core.table import Table
from gdpar.estimation.absorbed import Absorbed, absorbed_errors
from gdpar.estimation.errors import Errors, row_delta, with_robust_errors
from gdpar.estimation.spec import Spec
from gdpar.estimation.spread import Spread, spread_of
from gdpar.model import identifiability, marginal
from gdpar.model.formula import OutcomeFormula
from gdpar.model.layout import Layout, factor_terms
from gdpar.model.predictor import Modulation
from gdpar.model.problem import Problem
from gdpar.model.solver import Solution
from gdpar.paths import get_path, vcm
from gdpar.paths.base import Estimates, Start
from gdpar.stats.intervals import Joint, Marginals

MOST_DRAWN = 100_000


@dataclass(frozen=True)
class FittedOutcome:
    problem: Problem
    estimates: Estimates
    identifiability: Identifiability
    modulations: dict[str, Modulation]
    penalty: Array
    """The penalty of each entry of the penalised likelihood fit's state."""
    errors: Errors | None
    """None where the errors are the model's own."""
    runaway: Array
    """The entries of the state that have no finite estimate."""
    separated: Array | None
    """The rows whose outcomes those predict perfectly, if the others can be fitted."""
    layout: Layout

    @cached_property
    def theta(self) -> Params:
        """Every parameter on the fitted rows, without offsets or random effects."""
        return self.estimates.theta(self.problem, self.problem.rows)

    def effects_on_rows(self, fixed: bool) -> dict[str, Array]:
        """What each of the fixed groupings, or of the random ones, adds to the fitted rows."""
        parts = zip(self.problem.rows.groupings, self.estimates.effects)
        return {own.name: own.on_rows(found.effect) for own, found in parts if own.fixed == fixed}

    @cached_property
    def absorbed(self) -> list[Absorbed]:
        return absorbed_errors(self.problem, self.estimates, self.errors is not None)

    @property
    def is_usable(self) -> bool:
        return self.estimates.convergence.converged

    def delta(self, parameter: str) -> Array:
        return row_delta(self.problem, self.estimates, parameter, self.theta[parameter])

    @cached_property
    def penalised(self) -> Solution:
        """The penalised likelihood fit again, for its own covariance."""
        return marginal.fit(self.problem.likelihood(self.modulations).holding(self.penalty))

    @cached_property
    def spread(self) -> Spread | None:
        if self.errors is None:
            return None
        return spread_of(
            self.problem, self.problem.rows.params(self.estimates.held_out or self.theta)
        )

    @property
    def residual_df(self) -> float:
        """Finite where a dispersion or a variance among units was estimated."""
        problem = self.problem
        draws = [own.size for own in problem.rows.groupings if not own.fixed]
        if draws := draws + ([len(problem.table.unit)] if problem.table.unit else []):
            return max(min(draws) - 1, 1)
        spare = problem.table.size - problem.groups - (~problem.designs["mu"].penalised).sum()
        if effects := problem.effects:
            spare -= effects.fixed_df
        return max(spare, 1) if problem.family.dispersion else np.inf

    @property
    def df(self) -> Array:
        """Of each entry of the state."""
        return (
            self.errors.df if self.errors else np.full(len(self.penalty), float(self.residual_df))
        )

    @cached_property
    def slices(self) -> dict[str, slice]:
        return self.problem.likelihood(self.modulations).slices

    def coefficient_entries(self, parameter: str) -> slice:
        return slice(
            self.slices[parameter].start + self.problem.groups, self.slices[parameter].stop
        )

    def coefficients(self, parameter: str) -> Joint:
        """Of the scaled design's columns."""
        df = self.df[self.coefficient_entries(parameter)]
        return Joint(*self.estimates.coefficients(self.problem, parameter), df)

    def references(self, parameter: str) -> Marginals:
        """A reference is a population's mean, so the sampling of x adds to its uncertainty."""
        estimate, se = self.estimates.references(self.problem, parameter)
        if self.errors:
            return Marginals(estimate, *self.errors.references[parameter])
        table, delta = self.problem.table, self.delta(parameter)
        mass = self.problem.row_mass
        delta = delta - np.average(delta, weights=mass)
        squares = (
            np.sum(np.bincount(table.unit.codes, mass * delta) ** 2)
            if table.unit
            else mass @ delta**2
        )
        se = np.sqrt(se**2 + squares / mass.sum() ** 2)
        return Marginals(estimate, se, np.full(len(se), self.residual_df))

    def evidence(self) -> Evidence:
        problem, estimates = self.problem, self.estimates
        rows, table = problem.rows, problem.table
        regressors = {name: self._regressors(name) for name in problem.designs}
        random = list(self.effects_on_rows(fixed=False).values())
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
            unit_effects=np.sum(random, axis=0) if random else None,
            groupings=rows.groupings,
            absorbed=self.effects_on_rows(fixed=True),
            convergence=estimates.convergence,
            separated=self.separated,
            robust=self.errors is not None,
        )

    def _regressors(self, parameter: str) -> Regressors:
        design, penalty = (
            self.problem.designs[parameter],
            self.penalty[self.coefficient_entries(parameter)],
        )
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

    @property
    def has_fixed_units(self) -> bool:
        """Whether terms tell the units apart. A new unit then has no prediction."""
        unit, table = self.table.unit, self.table
        return unit is not None and any(
            lies_within(table.coded(columns).codes, unit.codes)
            for outcome in self.outcomes
            for columns in factor_terms(outcome.problem.formula, table).values()
        )

    def on(self, table: Table) -> Fitted:
        """With another table of the same rows."""
        outcomes = [replace(o, problem=replace(o.problem, table=table)) for o in self.outcomes]
        return Fitted(self.spec, table, outcomes)

    def __reduce__(self) -> Any:
        """A pickle holds no more of the user's frame than a saved file does."""
        own = self.on(self.table.without_the_rest())
        return Fitted, (own.spec, own.table, own.outcomes)

    def of_individuals(self, limit: int = MOST_DRAWN) -> Fitted:
        """The same estimates with a row for each individual, or for an even sample of many, where
        frequency weights count them. It serves whatever splits individuals or ranks them."""
        if self.table.counts is None:
            return self
        rows = np.append(*self.table.individuals(limit))  # no level may go missing
        rows = (
            rows[np.argsort(self.table.time.codes[rows], kind="stable")]
            if self.table.time
            else rows
        )
        table, outcomes = self.table.drawn(rows), []
        for outcome in self.outcomes:
            estimates: Any = outcome.estimates
            if estimates.held_out:
                estimates = replace(estimates, held_out=take(estimates.held_out, rows))
            problem = outcome.problem.take(rows, table)
            outcomes.append(
                replace(outcome, problem=problem, estimates=estimates, separated=problem.separated)
            )
        return Fitted(self.spec, table, outcomes)


def estimate(spec: Spec, table: Table) -> Fitted:
    """Check identifiability, then fit each outcome on the spec's path."""
    get_path(spec.path)  # a missing extra is named before any work is done
    return Fitted(spec, table, [_outcome(formula, spec, table) for formula in spec.outcomes])


def _outcome(formula: OutcomeFormula, spec: Spec, table: Table) -> FittedOutcome:
    layout = Layout.of(formula, table, beside_random=spec.path != "bayes")
    problem = Problem.build(formula, table, layout)
    checked, modulations = identifiability.check(problem)
    start = vcm.penalised_fit(problem, modulations)
    if start.convergence.converged and (separated := start.solution.separated) is not None:
        # Centred on the other rows, the reference is finite.
        problem = Problem.build(formula, table, layout, separated)
        start = vcm.penalised_fit(problem, modulations)
    estimates, errors = fit_from(start, problem, spec), None
    if spec.errors == "robust" and estimates.convergence.converged:
        estimates, errors = with_robust_errors(problem, start, estimates)
    solution = start.solution
    outcome = FittedOutcome(
        problem,
        estimates,
        checked,
        modulations,
        solution.penalty,
        errors,
        solution.runaway,
        problem.separated,
        layout,
    )
    if spec.path == "vcm" and spec.errors == "model":  # so that trials of fixes are fitted once
        vars(outcome)["penalised"] = solution
    return outcome


def fit_from(start: Start, problem: Problem, spec: Spec) -> Estimates:
    """The spec's path, unless the terms reproduce the outcome or gave nothing to start from."""
    solution = start.solution
    hopeless = solution.trouble == "perfect fit" or not np.isfinite(solution.covariance).all()
    path = vcm if hopeless else get_path(spec.path)
    return path.fit(problem, start, spec.path_options, spec.seed)
