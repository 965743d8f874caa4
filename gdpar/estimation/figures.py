"""The routine figures of a fit: a test and degrees of freedom for each term, and the likelihood."""

import numpy as np
import pandas as pd
from scipy import optimize

from gdpar.core.arrays import Array
from gdpar.estimation.fitted import Fitted, FittedOutcome
from gdpar.estimation.tables import prefix_of
from gdpar.model import quadrature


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
    index = pd.Index(list(rows), name="term", dtype=str)
    return pd.DataFrame(list(rows.values()), index, ["edf", "df", "F", "pvalue"], float)


def _used(outcome: FittedOutcome) -> Array:
    """The degrees of freedom that each entry of the state takes up."""
    solution = outcome.penalised
    return np.asarray(1 - solution.penalty * solution.covariance.diagonal())


def loglik(outcome: FittedOutcome) -> float:
    """With unit effects integrated out. Without those, at the dispersion that maximises it."""
    problem, units = outcome.problem, outcome.estimates.units
    model, params = problem.likelihood(outcome.modulations), problem.rows.params(outcome.theta)
    if not outcome.is_usable:
        return np.nan
    if units:
        unit = (
            float(np.mean(problem.family.weight(params))) ** -0.5
            if problem.family.link == "identity"
            else 1.0
        )
        marginal = quadrature.integrated(model, np.mean(units.se**2) / unit**2, unit)
        return float(
            marginal.family.logpdf(model.y, params | {quadrature.SD: units.sd / unit}).sum()
        )
    name = (problem.family.dispersion or ("mu",))[0]

    def shifted(by: float) -> float:
        rows = problem.family.logpdf(model.y, params | {name: params[name] + by})
        return float(rows.sum() if model.weights is None else rows @ model.weights)

    if name == "mu":
        return shifted(0.0)
    return -float(optimize.minimize_scalar(lambda by: -shifted(by), (-0.1, 0.0)).fun)


def parameter_count(outcome: FittedOutcome) -> float:
    """Not a number for networks, or where sampling weights leave no true likelihood."""
    problem = outcome.problem
    if outcome.estimates.beyond_terms(problem) or problem.table.weight_kind == "sampling":
        return np.nan
    return float(_used(outcome).sum() + bool(problem.unit))
