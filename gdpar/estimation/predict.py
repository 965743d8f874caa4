"""Predictions for new rows, with confidence and prediction intervals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from gdpar.core import words
from gdpar.core.arrays import Array, Params
from gdpar.core.errors import InputError, unknown
from gdpar.core.table import Table
from gdpar.estimation.absorbed import without_shares
from gdpar.estimation.fitted import Fitted, FittedOutcome
from gdpar.estimation.new_rows import conform
from gdpar.model.expressions import Variables
from gdpar.model.families import Family
from gdpar.model.families.base import LINKS
from gdpar.model.families.continuous import Gaussian
from gdpar.model.families.ordinal import Ordinal
from gdpar.model.problem import Rows
from gdpar.model.recording import as_recorded
from gdpar.paths.base import random_variance
from gdpar.stats.intervals import critical_value


def _averaged(function: Callable[[Params], Any], params: Params, sd: Any) -> Array:
    """Over normal effects on "mu"."""
    nodes, weights = special.roots_hermitenorm(40 if np.any(sd) else 1)
    values = (function(params | {"mu": params["mu"] + sd * z}) for z in nodes)
    return np.asarray(sum(w * value for w, value in zip(weights / weights.sum(), values)))


@dataclass(frozen=True)
class Prediction:
    """One outcome's fitted distribution on some rows."""

    outcome: FittedOutcome
    rows: Rows
    params: Params
    table: Table

    @classmethod
    def of(cls, outcome: FittedOutcome, table: Table) -> Prediction:
        rows = outcome.problem.rows_of(table)
        params = rows.params(outcome.estimates.theta(outcome.problem, rows))
        return cls(outcome, rows, params | {"mu": np.broadcast_to(params["mu"], rows.n)}, table)

    def mean(self, population: bool = False) -> Array:
        """A typical unit's, whose effect is zero, or the mean over all units."""
        return self._mean(self.params, self._sd(population))

    @cached_property
    def _random_variance(self) -> Any:
        return random_variance(self.rows, [own.root for own in self.outcome.estimates.effects])

    def _sd(self, population: bool) -> Any:
        curved = self.outcome.problem.family.link != "identity"
        return np.sqrt(self._random_variance) if population and curved else 0.0

    def _mean(self, params: Params, sd: Any) -> Array:
        return _averaged(self.outcome.problem.family.mean, params, sd)

    def columns(self, population: bool, limits: tuple[Array, ...], of_mean: bool) -> Params:
        """The mean and any `limits` on the user's scale, and each ordered level's chance."""
        problem = self.outcome.problem
        found = {"mean": self.on_scale(self.mean(population), True)}
        found |= {end: self.on_scale(own, of_mean) for end, own in zip(("lower", "upper"), limits)}
        if not isinstance(family := problem.family, Ordinal):
            return found
        chances = _averaged(family.chances, self.params, self._sd(population))
        labels = map(words.label, problem.table.scales[problem.formula.name])
        return found | {f"P({label})": chance for label, chance in zip(labels, chances)}

    def on_scale(self, values: Array, of_mean: bool) -> Array:
        """An ordinal family's means and outcomes count places, and the user's are levels."""
        family = self.outcome.problem.family
        if of_mean or not family.scale:
            return np.asarray(as_recorded(family, values))
        return np.asarray(np.interp(values, np.arange(len(family.scale)), family.scale))

    def covariance(self) -> Array:
        """Of each row's parameters. An unseen group adds the spread among the fitted groups."""
        problem, estimates = self.outcome.problem, self.outcome.estimates
        rows, noise = without_shares(self.rows, self.outcome.absorbed)
        covariance = estimates.theta_covariance(problem, rows)
        covariance[:, 0, 0] += noise
        if self.rows.group is not None and problem.groups > 1:
            for name in problem.designs:
                k = problem.family.parameters.index(name)
                spread = np.var(estimates.references(problem, name)[0], ddof=1)
                covariance[self.rows.group == problem.groups, k, k] += spread
        return covariance

    def confidence(self, level: float, population: bool = False) -> tuple[Array, Array]:
        """The delta method, on the link scale so that the limits stay in range."""
        family, trials = self.outcome.problem.family, self.params.get("trials", 1)
        (link, inverse), sd = LINKS[family.link], self._sd(population)

        def linked(name: str = "mu", by: float = 0.0, sd: Any = sd) -> Any:
            mean = self._mean(self.params | {name: self.params[name] + by}, sd) / trials
            return link(np.clip(mean, 1e-300, 1 - 1e-15 if family.link == "logit" else 1e300))

        if family.link == "log" or family.scale or np.any(sd):
            centre = linked()
            slopes = [(linked(k, 1e-4) - linked(k, -1e-4)) / 2e-4 for k in family.parameters]
        else:  # the mean is the inverse link of mu alone
            centre = self.params["mu"]
            slopes = [np.full(self.rows.n, 1.0 * (k == "mu")) for k in family.parameters]
        gradient = np.column_stack(slopes)
        variance = np.einsum("ij,ijk,ik->i", gradient, self.covariance(), gradient)
        if np.any(sd):
            by_sd = (linked(sd=sd + 1e-4) - centre) / 1e-4
            with_mu, own = self._sd_covariance()
            variance = variance + 2 * by_sd * slopes[0] * with_mu + by_sd**2 * own
        reach = critical_value(self._df(), level) * np.sqrt(np.maximum(variance, 0))
        with np.errstate(over="ignore"):  # an infinite limit is a true one
            return trials * inverse(centre - reach), trials * inverse(centre + reach)

    def _sd_covariance(self) -> tuple[Any, Any]:
        """Of the random effects' sd with each row's "mu", and its own variance."""
        outcome, total = self.outcome, 0.0
        if outcome.errors and (found := outcome.errors.unit_sd) is not None:
            return outcome.estimates.mean_along(outcome.problem, self.rows, found[:-1]), found[-1]
        for grouping, own in zip(self.rows.groupings, outcome.estimates.effects):
            if not grouping.fixed:
                variance = random_variance(replace(self.rows, groupings=[grouping]), [own.root])
                unknown = own.se.reshape(grouping.size, -1) ** 2 / np.sum(
                    np.square(own.root), axis=1
                )
                known = np.maximum(1 - unknown, 0).mean(axis=1)
                total += variance**2 / max(2 * known @ known, 1)
        return 0.0, total / (self._random_variance + 1e-300)

    def _df(self) -> Array:
        """Of each row's "mu", from those of its reference and its coefficients."""
        outcome, group = self.outcome, 0 if self.rows.group is None else self.rows.group
        se = outcome.estimates.references(outcome.problem, "mu")[1]
        group, joint = np.minimum(group, len(se) - 1), outcome.coefficients("mu")
        terms = self.rows.x["mu"] ** 2 * joint.covariance.diagonal()
        inverse = se[group] ** 2 / outcome.df[group] + terms @ (1 / joint.df)
        total = se[group] ** 2 + terms.sum(axis=1) + 1e-300
        for own in outcome.absorbed:
            codes = self.rows.groupings[own.place].codes
            total, inverse = total + own.noise[codes], inverse + (own.noise / own.df)[codes]
        return np.asarray(
            total / (inverse + (1e-300 / np.minimum(outcome.df[group], 1e9) + 1e-12 * total))
        )

    @cached_property
    def _law(self) -> tuple[Family, Params, Any]:
        """Of a new outcome, from new levels of any random groupings; then its "mu"'s variance."""
        family, params, random = self.outcome.problem.family, self.params, self._random_variance
        if spread := self.outcome.spread:
            family, params = spread.family, spread.params(self.rows, params)
            random = random_variance(self.rows, spread.roots)
        variance = self.covariance()[:, 0, 0]
        if self.outcome.separated is not None:
            # A separated row's outcome is certain, however vague its mu.
            variance = np.where(variance > 100 * family.stride(params) ** 2, 0.0, variance)
        return family, params, variance + random

    @cached_property
    def _mixture(self) -> list[tuple[float, Params]]:
        family, params, variance = self._law
        if isinstance(family, Gaussian):
            return [(1.0, params | {"sigma": np.log(variance + 1 / family.weight(params)) / 2})]
        if family.link != "identity":  # a wider law spans the whole range too, and overflows
            variance = np.minimum(variance, 100)
        # Few nodes do where the mean is known far better than one outcome is.
        blur = float(np.max(variance * family.weight(params)))
        nodes, weights = special.roots_hermitenorm(int(np.clip(2 + 12 * blur, 2, 60)))
        shifted = (params | {"mu": params["mu"] + node * np.sqrt(variance)} for node in nodes)
        return list(zip(weights / weights.sum(), shifted))

    def cdf(self, y: Array) -> Any:
        """Of a new outcome."""
        return sum(weight * self._law[0].cdf(y, params) for weight, params in self._mixture)

    def prediction(self, level: float) -> tuple[Array, Array]:
        """Quantiles of a new outcome."""
        (family, params, _), reach = self._law, critical_value(self.outcome.residual_df, level)
        if isinstance(family, Gaussian):
            half, outcome = reach * np.exp(self._mixture[0][1]["sigma"]), LINKS[family.link][1]
            return outcome(params["mu"] - half), outcome(params["mu"] + half)
        lower, upper = (family.invert(self.cdf, special.ndtr(z), params) for z in (-reach, reach))
        return lower, upper


Interval = Literal["confidence", "prediction", "conformal"]
Mean = Literal["typical", "population", "both"]
Limits = Callable[[int, Any, bool], tuple[Array, Array]]
"""From the outcome's number, its prediction, and whether the mean is the population's."""
MEANS = {
    "typical": ("typical unit", {"": False}),
    "population": ("population", {"": True}),
    "both": ("typical unit, and population", {"": False, "population_": True}),
}


def limits_of(interval: Any, level: float, conformal: Limits | None) -> Limits | None:
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, not {level!r}.")
    kinds: dict[str | None, Limits | None] = {
        None: None,
        "confidence": lambda _, prediction, population: prediction.confidence(level, population),
        "prediction": lambda _, prediction, __: prediction.prediction(level),
        "conformal": conformal,
    }
    if interval not in kinds:
        raise unknown("interval", interval, kinds)
    return kinds[interval]


def inputs_of(fitted: Fitted) -> Variables:
    inputs = Variables()
    for outcome in fitted.outcomes:
        inputs.add(outcome.problem.formula.inputs)
    return inputs


def predict(
    fitted: Fitted, data: Any, limits: Limits | None, mean: str, of_mean: bool
) -> pd.DataFrame:
    """A frame on the new rows' index. A row with a gap in an input gets NaN. `of_mean` says
    whether the limits are of the mean, or of a new outcome."""
    table = conform(fitted.table, data, inputs_of(fitted))
    predictions = [Prediction.of(outcome, table) for outcome in fitted.outcomes]
    return predicted_frame(predictions, table.position, table.index, limits, mean, of_mean)


def predicted_frame(
    predictions: list[Any],
    position: Array,
    index: pd.Index,
    limits: Limits | None,
    mean: str,
    of_mean: bool,
) -> pd.DataFrame:
    """From each outcome's `Prediction`, or a mixture of several, for the rows at some positions."""
    if not isinstance(mean, str) or mean not in MEANS:
        raise unknown("mean", mean, MEANS)
    (title, kinds), frames = MEANS[mean], {}
    for number, prediction in enumerate(predictions):
        problem = prediction.outcome.problem
        columns: Params = {}
        for prefix, population in kinds.items():
            own = limits(number, prediction, population) if limits else ()
            found = prediction.columns(population, own, of_mean)
            columns |= {prefix + name: values for name, values in found.items()}
        filled = np.full((len(index), len(columns)), np.nan)
        filled[position] = np.column_stack(list(columns.values()))
        mixed = any(not own.fixed for own in problem.levels)
        names = pd.Index(list(columns), name=title if mixed else None)
        frames[problem.formula.name] = pd.DataFrame(filled, index, names)
    return pd.concat(frames, axis=1) if len(frames) > 1 else frames.popitem()[1]
