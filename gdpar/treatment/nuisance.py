"""The outcome and the treatment that each row's covariates lead one to expect, out of fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters.copies import fresh_copy
from gdpar.core.arrays import Array
from gdpar.core.errors import InputError
from gdpar.estimation.cross_validation import folds_of, unpredictable
from gdpar.estimation.fitted import Fitted, FittedOutcome, estimate, fit_from
from gdpar.estimation.spec import Spec
from gdpar.paths import vcm
from gdpar.treatment.design import Design

FOLDS, FEWEST_IN_AN_ARM, ROWS_PER_COEFFICIENT = 5, 10, 2
STEADY_ROWS, MOST_REPEATS = 3_000, 5
"""With few rows the means depend on the split, so they are averaged over several."""

Learn = Callable[[Array, Array], Array]
"""From masks of the rows to learn from and of those to predict, the means of the latter."""


@dataclass(frozen=True)
class Expected:
    y: Array
    """The outcome itself."""
    outcomes: Array
    """One row or, for a yes/no treatment, a row without it and a row with it."""
    treatment: Array
    unsettled: int
    """How many of the fits did not converge."""

    @classmethod
    def of(cls, design: Design, learner: Any) -> Expected:
        spec, dose, failures = design.outcome, design.dose, [False]
        outcome, assignment = (_whole(own, design) for own in (spec, design.assignment))
        quick, rng = spec.path == "vcm" or learner is not None, np.random.default_rng(spec.seed)
        repeats = int(np.clip(STEADY_ROWS // len(dose), 1, MOST_REPEATS)) if quick else 1
        whole = Fitted(spec, design.table, [outcome])
        splits = [folds_of(whole, FOLDS, rng) for _ in range(repeats)]
        arms = [dose == 0, dose == 1] if design.binary else [np.ones(len(dose), bool)]
        _check_sizes(design, outcome, arms)
        of_outcome, of_treatment = (
            _on_path(own, spec, failures) if model is None else _by_learner(model, own, spec.seed)
            for own, model in zip((outcome, assignment), _pair(learner))
        )

        def cross_fitted(learn: Learn, among: Array) -> Array:
            means = np.zeros(len(dose))
            for held in (fold == number for fold in splits for number in np.unique(fold)):
                means[held] += learn(among & ~held, held) / repeats
            if np.isnan(means).any():
                raise InputError("A fit on part of the rows gave no means. Use a simpler formula.")
            return means

        y, treatment = outcome.problem.y, cross_fitted(of_treatment, np.any(arms, axis=0))
        # One arm's fit can run wild at the other's covariates.
        means = np.array([cross_fitted(of_outcome, arm) for arm in arms])
        means = means.clip(y.min() - np.ptp(y), y.max() + np.ptp(y))
        return cls(y, means, treatment.clip(0, 1) if design.binary else treatment, sum(failures))


def _whole(spec: Spec, design: Design) -> FittedOutcome:
    """For its design. Units get no effects: a held-out unit's would be unknown."""
    quick = replace(spec, path="vcm", errors="model")
    return estimate(quick, replace(design.table, unit=None)).outcomes[0]


def _check_sizes(design: Design, outcome: FittedOutcome, arms: list[Array]) -> None:
    columns, unit = 1 + int(np.sum(~outcome.problem.designs["mu"].penalised)), design.table.unit
    needed, rows = max(FEWEST_IN_AN_ARM, ROWS_PER_COEFFICIENT * columns), min(map(np.sum, arms))
    if rows < needed:
        where = " in each arm" * design.binary
        raise InputError(f"With these terms, effect() needs {needed} rows{where}, and has {rows}.")
    if unit and len(unit) >= FOLDS and min(len(np.unique(unit.codes[arm])) for arm in arms) < FOLDS:
        raise InputError(f"effect() needs at least {FOLDS} levels of {unit.name} in each arm.")


def _pair(learner: Any) -> tuple[Any, Any]:
    pair = tuple(learner) if isinstance(learner, tuple | list) else (learner, learner)
    usable = (own is None or (hasattr(own, "fit") and not isinstance(own, type)) for own in pair)
    if len(pair) != 2 or not all(usable):
        raise InputError(
            "learner must be a scikit-learn estimator, or one for the outcome and one for the "
            "treatment, as in learner=(RandomForestRegressor(), RandomForestClassifier())."
        )
    return pair[0], pair[1]


def _on_path(outcome: FittedOutcome, spec: Spec, failures: list[bool]) -> Learn:
    whole = outcome.problem

    def learn(seen: Array, wanted: Array) -> Array:
        # The rows of a level that these lack must join them, or its coefficient would be free.
        rows = np.flatnonzero(seen | unpredictable(whole, ~seen))
        part = whole.take(rows, whole.table.take(rows))
        estimates = fit_from(vcm.penalised_fit(part, outcome.modulations), part, spec)
        failures.append(not estimates.convergence.converged)
        new = whole.rows.take(np.flatnonzero(wanted))
        with np.errstate(over="ignore"):
            return np.asarray(whole.family.mean(new.params(estimates.theta(part, new))))

    return learn


def _by_learner(model: Any, outcome: FittedOutcome, seed: int) -> Learn:
    problem, y = outcome.problem, outcome.problem.y
    x = pd.get_dummies(problem.table.frame[problem.formula.inputs.names], dtype=float).to_numpy(
        float
    )
    classifies = hasattr(model, "predict_proba")
    if classifies and not np.isin(y, (0, 1)).all():
        raise InputError(
            f"{type(model).__name__} is a classifier, and {problem.formula.name!r} is not yes or "
            "no. Pass learner=(for_the_outcome, for_the_treatment)."
        )

    def learn(seen: Array, wanted: Array) -> Array:
        if not np.ptp(y[seen]) or not x.shape[1]:
            return np.full(wanted.sum(), y[seen].mean())
        try:
            fitted = fresh_copy(model, seed).fit(x[seen], y[seen])
            found = (
                fitted.predict_proba(x[wanted])[:, 1] if classifies else fitted.predict(x[wanted])
            )
        except Exception as error:  # each library has errors of its own
            raise InputError(
                f"The learner could not fit {problem.formula.name!r}: {error}"
            ) from error
        return np.asarray(found, float).ravel()

    return learn
