"""A fitted model's references, coefficients and individual parameters, as frames."""

import numpy as np
import pandas as pd
from scipy import special

from gdpar.core.arrays import Array
from gdpar.estimation.fitted import Fitted, FittedOutcome
from gdpar.model.families.base import LINKS
from gdpar.model.problem import Problem


def critical_value(problem: Problem, level: float) -> float:
    """Student's t where a dispersion or a variance among units was estimated, else normal."""
    freedom = np.inf
    if problem.table.unit:
        freedom = len(problem.table.unit) - 1
    elif problem.family.dispersion:
        freedom = problem.rows.n - problem.groups - (~problem.designs["mu"].penalised).sum()
    return float(special.stdtrit(max(freedom, 1), (1 + level) / 2))


def _intervals(estimate: Array, se: Array, index: pd.Index, problem: Problem) -> pd.DataFrame:
    reach = critical_value(problem, 0.95) * se
    columns = {"estimate": estimate, "se": se, "lower": estimate - reach, "upper": estimate + reach}
    return pd.DataFrame(columns, index)


def row_delta(outcome: FittedOutcome, parameter: str) -> Array:
    """Each fitted row's theta less its own group's reference."""
    problem = outcome.problem
    references = outcome.estimates.references(problem, parameter)[0]
    own = references[0] if problem.rows.group is None else references[problem.rows.group]
    return np.broadcast_to(outcome.theta[parameter] - own, problem.rows.n)


def theta_ref(fitted: Fitted) -> pd.DataFrame:
    group, unit, parts = fitted.table.group, fitted.table.unit, {}
    for name, (outcome, parameter) in fitted.coordinates.items():
        estimate, se = outcome.estimates.references(outcome.problem, parameter)
        # The reference is a population's mean, so the sampling of x adds to its uncertainty.
        departures = row_delta(outcome, parameter)
        departures = departures - departures.mean()
        totals = np.bincount(unit.codes, departures) if unit else departures
        se = np.sqrt(se**2 + totals @ totals / len(departures) ** 2)
        index = group.labels.rename(group.name) if group else pd.Index([name], name="coordinate")
        parts[name] = _intervals(estimate, se, index, outcome.problem)
    return pd.concat(parts, names=["coordinate"]) if group else pd.concat(parts.values())


def by_row(fitted: Fitted, values: dict[str, Array]) -> pd.DataFrame:
    """Columns by table row, put back on the user's index."""
    rows, index = fitted.table.user_order()
    n = len(fitted.table)
    return pd.DataFrame({name: np.broadcast_to(v, n)[rows] for name, v in values.items()}, index)


def theta(fitted: Fitted) -> pd.DataFrame:
    return by_row(fitted, {k: o.theta[p] for k, (o, p) in fitted.coordinates.items()})


def delta(fitted: Fitted) -> pd.DataFrame:
    return by_row(fitted, {k: row_delta(o, p) for k, (o, p) in fitted.coordinates.items()})


def deviation(fitted: Fitted) -> pd.DataFrame:
    """Random effects by unit, or each row's quantile residual where there are no units."""
    means = {k: o for k, (o, parameter) in fitted.coordinates.items() if parameter == "mu"}
    if unit := fitted.table.unit:
        effects = {k: o.estimates.units.effect for k, o in means.items() if o.estimates.units}
        return pd.DataFrame(effects, unit.labels.rename(unit.name))
    shares = np.random.default_rng(fitted.spec.seed).random(len(fitted.table))
    residuals = {
        name: o.problem.family.quantile_residuals(
            o.problem.y, o.problem.rows.params(o.estimates.held_out or o.theta), shares
        )
        for name, o in means.items()
    }
    return by_row(fitted, residuals)


def coef(fitted: Fitted) -> pd.DataFrame:
    """Coefficients in the data's own units. A smooth is listed by its straight-line part."""
    parts = []
    for name, (outcome, parameter) in fitted.coordinates.items():
        problem, design = outcome.problem, outcome.problem.designs[parameter]
        estimate, covariance = outcome.estimates.coefficients(problem, parameter)
        variance = np.diag(covariance)
        if problem.groups == 1 and (is_b := design.kind == 1).any():
            # Only the product b * theta_ref was fitted; centring leaves the two uncorrelated.
            (reference,), (se,) = outcome.estimates.references(problem, parameter)
            estimate = np.where(is_b, estimate / reference, estimate)
            variance = np.where(is_b, (variance + (estimate * se) ** 2) / reference**2, variance)
        prefix = "" if name == "mu" else f"{name}: "
        index = pd.Index([prefix + term for term in design.names], name="term", dtype=str)
        frame = _intervals(estimate / design.scale, variance**0.5 / design.scale, index, problem)
        parts.append(frame[~design.penalised])
    return pd.concat(parts)


def constants(fitted: Fitted) -> dict[str, float]:
    """The parameters without a formula, on their natural scale, and the sd among units."""
    found = {}
    for outcome in fitted.outcomes:
        problem = outcome.problem
        prefix = f"{problem.formula.name}:" if len(fitted.outcomes) > 1 else ""
        for name, link in problem.family.links.items():
            if name not in problem.designs:
                found[prefix + name] = float(LINKS[link][1](np.mean(outcome.theta[name])))
        if outcome.estimates.units:
            found[prefix + "unit sd"] = outcome.estimates.units.sd
    return found
