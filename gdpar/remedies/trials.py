"""A model with some changes, fitted quickly on a sample of the rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array, Params
from gdpar.core.changes import Change
from gdpar.core.errors import GdparError
from gdpar.core.table import Table
from gdpar.estimation import figures
from gdpar.estimation.fitted import Fitted, FittedOutcome, estimate
from gdpar.estimation.spec import Spec
from gdpar.model.editing import with_terms
from gdpar.model.families import get_family
from gdpar.model.formula import Censoring
from gdpar.model.outcome import scale_of
from gdpar.model.problem import Problem
from gdpar.model.recording import as_recorded, log_chance, step_of
from gdpar.model.syntax import split

MOST_ROWS = 4_000


def changed(spec: Spec, change: Change) -> Spec:
    """A formula for the spread goes over to the new family's, and those it has no use for go."""
    texts, formulas, names = iter(spec.formulas), [], []
    for outcome in spec.outcomes:
        own, family = {side: next(texts) for side in outcome.sides}, outcome.family
        if outcome.name == change.outcome:
            if change.family:
                old, family = family, get_family(change.family)
                if old.spread in own and family.spread:
                    own[family.spread] = f"{family.spread} ~ {split(own.pop(old.spread), '~')[1]}"
            if change.limits:
                left, right = split(own["mu"], "~")
                own["mu"] = f"{left} | limits({change.limits}) ~ {right}"
            if change.terms and (side := family.spread if change.of_spread else "mu"):
                own[side] = with_terms(own.get(side, f"{side} ~ 1"), change.terms)
        formulas += [text for side, text in own.items() if side in family.parameters]
        names.append(family.title)
    families = names[:1] if len(set(names)) == 1 else names
    return replace(spec, formulas=tuple(formulas), families=tuple(families))


def table_for(spec: Spec, table: Table) -> Table:
    """With the time or the unit among the columns, if a new term reads it, and any new scale."""
    wanted = spec.variables(()).names
    added = {
        own.name: own.labels[own.codes].astype(float if own is table.time else "category")
        for own in (table.time, table.unit)
        if own and own.name in wanted and own.name not in table.frame
    }
    table = replace(table, frame=table.frame.assign(**added)) if added else table
    new = (own for own in spec.outcomes if own.family.scale and own.name not in table.scales)
    scales = {own.name: scale_of(own, table, pd.DataFrame()) for own in new}
    return replace(table, scales=table.scales | scales) if scales else table


def sample_of(fitted: Fitted, most: int = MOST_ROWS) -> Table:
    """Individuals, in whole units where there are enough of those."""
    table = fitted.of_individuals(most).table
    if len(table) <= most:
        return table
    whole = table.unit and len(table.unit) * most > 50 * len(table)
    codes = table.unit.codes if table.unit and whole else np.arange(len(table))
    drawn = np.random.default_rng(fitted.spec.seed).permutation(codes.max() + 1)
    return table.take(drawn[codes] < len(drawn) * most / len(table))


@dataclass(frozen=True)
class Trial:
    spec: Spec
    """As the user would fit it. The trial itself is by penalised likelihood, on any path."""
    fitted: Fitted
    steps: list[float]
    """What each outcome was recorded to."""
    score: float
    """Akaike's estimate of the log score on new rows, in total."""

    @classmethod
    def of(cls, spec: Spec, table: Table, steps: list[float] | None = None) -> Trial | None:
        """None if the model is refused, or cannot be fitted."""
        try:
            with np.errstate(all="ignore"):  # a family that does not suit may overflow
                fitted = estimate(replace(spec, path="vcm", errors="model"), table_for(spec, table))
                if not all(outcome.is_usable for outcome in fitted.outcomes):
                    return None
                steps = steps or [step_of(own.problem.y) for own in fitted.outcomes]
                score = sum(map(_score, fitted.outcomes, steps))
        except GdparError, np.linalg.LinAlgError:
            return None
        return cls(spec, fitted, steps, score) if np.isfinite(score) else None

    def after(self, change: Change) -> Trial | None:
        """None too if the change adds nothing, or sends a coefficient to infinity."""
        try:
            spec = changed(self.spec, change)
        except GdparError:
            return None
        found = None if spec == self.spec else Trial.of(spec, self.fitted.table, self.steps)
        return found if found and found._runaways <= self._runaways else None

    @cached_property
    def errors(self) -> Array:
        """Each outcome's mean squared error, on the trial's own rows."""
        misses = (
            miss_of(own.problem, own.problem.family.mean(_params(own)))
            for own in self.fitted.outcomes
        )
        with np.errstate(all="ignore"):
            return np.array([self.fitted.table.average(miss**2) for miss in misses])

    @property
    def _runaways(self) -> int:
        return sum(len(outcome.runaway) for outcome in self.fitted.outcomes)


def miss_of(problem: Problem, means: Array, rows: Any = slice(None)) -> Array:
    """The family's means less the outcomes, as recorded: in levels, and within any limits."""
    family, y, limits = problem.family, problem.y[rows], problem.formula.censoring or Censoring()
    y = np.array(family.scale)[y.astype(int)] if family.scale else y
    return np.asarray(np.clip(as_recorded(family, means), limits.lower, limits.upper) - y)


def _params(outcome: FittedOutcome) -> Params:
    """Given any random effects."""
    params = outcome.problem.rows.params(outcome.theta)
    return params | {"mu": sum(outcome.effects_on_rows(fixed=False).values(), params["mu"])}


def _score(outcome: FittedOutcome, step: float) -> float:
    problem, params = outcome.problem, _params(outcome)
    family, weights = problem.family, 1.0 if problem.weights is None else problem.weights
    rounding = log_chance(family, problem.y, params, step) - family.logpdf(problem.y, params)
    penalised = figures.loglik(outcome) - figures.parameter_count(outcome)
    return float(penalised + np.sum(weights * rounding))
