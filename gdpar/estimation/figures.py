"""The routine figures of a fit: a test and degrees of freedom for each term, and the likelihood."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import optimize

from gdpar.core.arrays import Array
from gdpar.estimation.fitted import Fitted, FittedOutcome
from gdpar.estimation.tables import prefix_of
from gdpar.model import marginal
from gdpar.model.predictor import Predictor
from gdpar.paths.base import fitted_effects


def terms(fitted: Fitted) -> pd.DataFrame:
    """For each term, a test that all its coefficients are zero."""
    rows = {}
    for name, (outcome, parameter) in fitted.coordinates.items():
        design, joint = outcome.problem.designs[parameter], outcome.coefficients(parameter)
        at = outcome.coefficient_entries(parameter)
        covariance, used = outcome.penalised.covariance[at, at], _used(outcome)[at]
        for term, columns in design.terms.items():
            figures = np.nan, np.nan, np.nan
            if outcome.is_usable and not np.isin(at.start + columns, outcome.runaway).any():
                if design.penalised[columns].any():
                    # A smooth is judged by its values, since its wiggliest coefficients are shrunk.
                    x = outcome.problem.rows.x[parameter][:, columns]
                    metric = x.T @ x
                else:
                    metric = np.linalg.inv(covariance[np.ix_(columns, columns)])
                figures = joint.take(columns).test(metric)
            rows[prefix_of(name) + term] = used[columns].sum(), *figures
        for own in outcome.absorbed if parameter == "mu" else ():
            term = prefix_of(name) + outcome.problem.levels[own.place].name
            rows[term] = len(own.effect) - 1.0, np.nan, np.nan, np.nan
    index = pd.Index(list(rows), name="term", dtype=str)
    return pd.DataFrame(list(rows.values()), index, ["edf", "df", "F", "pvalue"], float)


def _used(outcome: FittedOutcome) -> Array:
    """The degrees of freedom that each entry of the state takes up."""
    solution = outcome.penalised
    return np.asarray(1 - solution.penalty * solution.covariance.diagonal())


def loglik(outcome: FittedOutcome) -> float:
    """With random effects integrated out. Without those, at the dispersion that maximises it."""
    problem, estimates = outcome.problem, outcome.estimates
    model, params = problem.likelihood(outcome.modulations), problem.rows.params(outcome.theta)
    if not outcome.is_usable:
        return np.nan
    if model.effects and model.effects.random:
        effects, none = fitted_effects(problem, estimates)[0], np.empty((problem.rows.n, 0))
        found = [estimates.effects[k] for k in effects.random]
        known = {name: Predictor(none, offset=params[name]) for name in model.predictors}
        model = replace(model, predictors=known, effects=effects.only(fixed=False), ridges=[])
        values = np.concatenate([own.effect for own in found])
        return marginal.loglik(model, np.zeros(len(known)), values, np.mean(found[0].se ** 2))
    name = (problem.family.dispersion or ("mu",))[0]

    def shifted(by: float) -> float:
        return model.loglik(params | {name: params[name] + by})

    if name == "mu":
        return shifted(0.0)
    return -float(optimize.minimize_scalar(lambda by: -shifted(by), (-0.1, 0.0)).fun)


def aic(outcome: FittedOutcome) -> float:
    """Not a number for networks, or where sampling weights leave no true likelihood."""
    problem = outcome.problem
    if outcome.estimates.beyond_terms(problem) or problem.table.weight_kind == "sampling":
        return np.nan
    return 2 * (parameter_count(outcome) - loglik(outcome))


def parameter_count(outcome: FittedOutcome) -> float:
    problem = outcome.problem
    effects = problem.effects
    variances = (np.tril(own.pattern).sum() for own in problem.rows.groupings if not own.fixed)
    return float(_used(outcome).sum() + sum(variances) + (effects.fixed_df if effects else 0))
