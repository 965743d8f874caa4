"""A fitted model's references, coefficients and individual parameters, as frames."""

from itertools import pairwise

import numpy as np
import pandas as pd

from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.estimation.fitted import Fitted, FittedOutcome
from gdpar.estimation.random_effects import random_groupings, unit_deviations, unit_sds
from gdpar.model.families.base import LINKS
from gdpar.model.families.ordinal import Ordinal
from gdpar.stats.intervals import Marginals


def intervals(found: Marginals, index: pd.Index, infinite: Array | None = None) -> pd.DataFrame:
    lower, upper = found.limits()
    columns = {"estimate": found.estimate, "se": found.se, "lower": lower, "upper": upper}
    frame = pd.DataFrame(columns | {"df": found.df, "pvalue": found.pvalue}, index)
    if infinite is not None and infinite.any():
        frame.loc[infinite, "estimate"] *= np.inf
        frame.loc[infinite, ["se", "lower", "upper", "pvalue"]] = np.inf, -np.inf, np.inf, np.nan
    return frame


def _infinite(fitted: Fitted, outcome: FittedOutcome, first: int, count: int) -> Array:
    """Which of some entries of the state have no finite estimate. A prior gives them one."""
    return np.isin(first + np.arange(count), outcome.runaway) & (fitted.spec.path != "bayes")


def prefix_of(coordinate: str) -> str:
    return "" if coordinate == "mu" else f"{coordinate}: "


def theta_ref(fitted: Fitted) -> pd.DataFrame:
    group, parts = fitted.table.group, {}
    for name, (outcome, parameter) in fitted.coordinates.items():
        index = group.labels.rename(group.name) if group else pd.Index([name], name="coordinate")
        infinite = _infinite(fitted, outcome, outcome.slices[parameter].start, len(index))
        parts[name] = intervals(outcome.references(parameter), index, infinite).iloc[:, :4]
    return pd.concat(parts, names=["coordinate"]) if group else pd.concat(parts.values())


def by_row(fitted: Fitted, values: dict[str, Array]) -> pd.DataFrame:
    """Columns by table row, put back on the user's index."""
    rows, index = fitted.table.user_order()
    n = len(fitted.table)
    return pd.DataFrame({name: np.broadcast_to(v, n)[rows] for name, v in values.items()}, index)


def theta(fitted: Fitted) -> pd.DataFrame:
    return by_row(fitted, {k: o.theta[p] for k, (o, p) in fitted.coordinates.items()})


def delta(fitted: Fitted) -> pd.DataFrame:
    return by_row(fitted, {k: o.delta(p) for k, (o, p) in fitted.coordinates.items()})


def deviation(fitted: Fitted) -> pd.DataFrame:
    """Random effects by unit, or each row's quantile residual where units have none."""
    means = {k: o for k, (o, parameter) in fitted.coordinates.items() if parameter == "mu"}
    if (effects := unit_deviations(fitted)) is not None:
        return effects
    shares = np.random.default_rng(fitted.spec.seed).random(len(fitted.table))
    residuals = {
        name: o.problem.family.quantile_residuals(
            o.problem.y, o.problem.rows.params(o.estimates.held_out or o.theta), shares
        )
        for name, o in means.items()
    }
    return by_row(fitted, residuals)


def coef(fitted: Fitted, absorbed: bool = True) -> pd.DataFrame:
    """Coefficients in the data's own units. A smooth is listed by its straight-line part. The
    levels of `absorbed` factors come last."""
    return pd.concat(
        [*_coefficients(fitted).values(), *(_levels(fitted).values() if absorbed else ())]
    )


def _levels(fitted: Fitted) -> dict[str, pd.DataFrame]:
    parts = {}
    for name, (outcome, parameter) in fitted.coordinates.items():
        frames = []
        for own in outcome.absorbed if parameter == "mu" else ():
            levels = outcome.problem.levels[own.place]
            others, found = own.contrasts(outcome.coefficients("mu"))
            names = [
                f"{prefix_of(name)}{levels.name}[T.{label}]" for label in levels.labels[others]
            ]
            index = pd.Index(names, name="term", dtype=str)
            frames.append(intervals(found, index, ~own.finite[others]))
        if frames:
            parts[name] = pd.concat(frames)
    return parts


def _coefficients(fitted: Fitted) -> dict[str, pd.DataFrame]:
    parts = {}
    for name, (outcome, parameter) in fitted.coordinates.items():
        problem, design = outcome.problem, outcome.problem.designs[parameter]
        joint = outcome.coefficients(parameter)
        estimate, variance = joint.estimate, joint.covariance.diagonal()
        if problem.groups == 1 and (is_b := design.kind == 1).any():
            # Only the product b * theta_ref was fitted; centring leaves the two uncorrelated.
            (reference,), (se,) = outcome.estimates.references(problem, parameter)
            estimate = np.where(is_b, estimate / reference, estimate)
            variance = np.where(is_b, (variance + (estimate * se) ** 2) / reference**2, variance)
        index = pd.Index([prefix_of(name) + term for term in design.names], name="term", dtype=str)
        found = Marginals(estimate / design.scale, variance**0.5 / design.scale, joint.df)
        first = outcome.coefficient_entries(parameter).start
        frame = intervals(found, index, _infinite(fitted, outcome, first, len(index)))
        parts[name] = frame[~design.penalised]
    return parts


def ratios(fitted: Fitted, absorbed: bool = True) -> pd.DataFrame:
    """Under a log link, the factor on the parameter; under a logit link, that on its odds."""
    additive = []
    for name, frame in _coefficients(fitted).items():
        outcome, parameter = fitted.coordinates[name]
        design = outcome.problem.designs[parameter]
        # A term of b or W multiplies the reference, so it has no one ratio.
        additive.append((name, frame[design.kind[~design.penalised] == 0]))
    parts = []
    for name, frame in [*additive, *(_levels(fitted).items() if absorbed else ())]:
        outcome, parameter = fitted.coordinates[name]
        link = outcome.problem.family.links[parameter]
        with np.errstate(over="ignore"):
            factors = np.exp(
                frame[["estimate", "lower", "upper"]][: len(frame) * (link != "identity")]
            )
        parts.append(factors.assign(kind="odds ratio" if link == "logit" else "ratio"))
    return pd.concat(parts)


def errors_used(fitted: Fitted) -> str:
    """In words."""
    if not (found := [outcome.errors for outcome in fitted.outcomes if outcome.errors]):
        return "standard errors: the model's own"
    table, by = fitted.table, {role for errors in found for role in errors.by}
    parts = ["robust to unequal variance"]
    if "unit" in by:
        names = [table.unit.name] if table.unit else []
        names += [own.levels.name for own in random_groupings(fitted) if not own.of_units]
        parts.append(f"clustered by {words.listed(dict.fromkeys(names))}")
    if table.time and "time" in by:
        parts.append(f"allowing for correlation over {table.time.name}")
    return f"standard errors: {', '.join(parts)}"


def constants(fitted: Fitted) -> dict[str, float]:
    """The parameters without a formula, on their natural scale, and the sd among units."""
    found = {}
    for outcome in fitted.outcomes:
        problem = outcome.problem
        prefix = f"{problem.formula.name}:" if len(fitted.outcomes) > 1 else ""
        if isinstance(family := problem.family, Ordinal):
            pairs = pairwise(map(words.label, fitted.table.scales[problem.formula.name]))
            for (low, high), cut in zip(pairs, family.cutpoints(outcome.theta)):
                found[f"{prefix}cut {low}|{high}"] = float(np.mean(cut))
            continue
        for name, link in problem.family.links.items():
            if name not in problem.designs:
                found[prefix + name] = float(LINKS[link][1](np.mean(outcome.theta[name])))
    return found | unit_sds(fitted)
