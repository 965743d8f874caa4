"""Predictions for new rows, with confidence and prediction intervals."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gdpar.core.arrays import Array, Params
from gdpar.core.columns import as_numbers, first_row, is_factor, plain
from gdpar.core.errors import InputError
from gdpar.core.table import Coded, Table, as_frame, clean
from gdpar.estimation.fitted import Fitted, FittedOutcome
from gdpar.estimation.tables import critical_value
from gdpar.model.expressions import Variables
from gdpar.model.families.base import LINKS
from gdpar.model.families.continuous import Gaussian
from gdpar.model.problem import Rows


def conform(
    fitted: Fitted,
    data: Any,
    variables: Variables,
    time: str | None = None,
    skip_unseen: bool = False,
) -> Table:
    """New rows, cleaned like the fitted ones and given their factor levels and group codes."""
    frame, known = as_frame(data), fitted.table
    factors = {name for name in variables.names if is_factor(known.frame[name])}
    weighted = known.weights is not None and known.weight_name in frame.columns
    table = clean(
        frame,
        variables.names,
        categorical=factors | variables.categorical,
        time=time,
        group=known.group.name if known.group else None,
        weights=known.weight_name if weighted else None,
    )
    levels = {
        name: known.frame[name].astype("category").cat.categories
        for name in variables.names
        if name in factors or name in variables.categorical
    }
    for name, own in levels.items():
        if (unseen := ~table.frame[name].isin(own).to_numpy()).any():
            if not skip_unseen:
                where = first_row(table.frame[name].set_axis(table.index[table.position]), unseen)
                raise InputError(f"Column {name!r} has the level {where}, which the fit never saw.")
            table = table.take(~unseen)
    for name in variables.names:
        values = table.frame[name].set_axis(table.index[table.position])
        if name in factors:
            table.frame[name] = pd.Categorical(np.asarray(values), levels[name])
        elif is_factor(values):
            table.frame[name] = as_numbers(values).to_numpy()
    if not (known.group and table.group):
        return table
    code = known.group.labels.get_indexer(table.group.labels)
    if (code < 0).any() and not skip_unseen:
        names = ", ".join(repr(plain(label)) for label in table.group.labels[code < 0][:5])
        warnings.warn(
            f"Groups that the fit never saw get the population's reference: {names}.", stacklevel=4
        )
    codes = np.where(code < 0, len(known.group), code)[table.group.codes]
    return replace(table, group=Coded(known.group.name, codes, known.group.labels))


@dataclass(frozen=True)
class Prediction:
    """One outcome's fitted distribution on some rows."""

    outcome: FittedOutcome
    rows: Rows
    params: Params
    table: Table

    @classmethod
    def of(cls, outcome: FittedOutcome, table: Table) -> "Prediction":
        rows = outcome.problem.rows_of(table)
        params = rows.params(outcome.estimates.theta(outcome.problem, rows))
        return cls(outcome, rows, params | {"mu": np.broadcast_to(params["mu"], rows.n)}, table)

    @property
    def mean(self) -> Array:
        return np.asarray(self.outcome.problem.family.mean(self.params))

    def covariance(self) -> Array:
        """Of each row's parameters. An unseen group adds the spread among the fitted groups."""
        problem, estimates = self.outcome.problem, self.outcome.estimates
        covariance = estimates.theta_covariance(problem, self.rows)
        if self.rows.group is not None and problem.groups > 1:
            for name in problem.designs:
                k = problem.family.parameters.index(name)
                spread = np.var(estimates.references(problem, name)[0], ddof=1)
                covariance[self.rows.group == problem.groups, k, k] += spread
        return covariance

    def confidence(self, level: float) -> tuple[Array, Array]:
        """The delta method, on the link scale so that the limits stay in range."""
        family, trials = self.outcome.problem.family, self.params.get("trials", 1)
        link, inverse = LINKS[family.link]

        def linked(name: str, by: float) -> Any:
            return link(family.mean(self.params | {name: self.params[name] + by}) / trials)

        slopes = [(linked(name, 1e-4) - linked(name, -1e-4)) / 2e-4 for name in family.parameters]
        if family.link != "log":  # the mean is then the inverse link of mu alone
            slopes = [np.full(self.rows.n, float(name == "mu")) for name in family.parameters]
        gradient = np.column_stack(slopes)
        se = np.sqrt(np.einsum("ij,ijk,ik->i", gradient, self.covariance(), gradient))
        reach = critical_value(self.outcome.problem, level) * se
        centre = linked("mu", 0.0) if family.link == "log" else self.params["mu"]
        return trials * inverse(centre - reach), trials * inverse(centre + reach)

    def prediction(self, level: float) -> tuple[Array, Array]:
        """Quantiles of a new outcome, from a new unit where the model has units."""
        problem, units = self.outcome.problem, self.outcome.estimates.units
        family, mu = problem.family, self.params["mu"]
        variance = self.covariance()[:, 0, 0] + (units.sd**2 if units else 0)
        reach = critical_value(problem, level)
        if isinstance(family, Gaussian):
            half = reach * np.sqrt(variance + 1 / family.weight(self.params))
            return LINKS[family.link][1](mu - half), LINKS[family.link][1](mu + half)
        # Few nodes do where the mean is known far better than one outcome is.
        blur = float(np.max(variance * family.weight(self.params)))
        nodes, weights = special.roots_hermitenorm(int(np.clip(2 + 12 * blur, 2, 60)))

        def cdf(y: Array) -> Any:
            shifted = (self.params | {"mu": mu + node * np.sqrt(variance)} for node in nodes)
            return sum(w * family.cdf(y, p) for w, p in zip(weights, shifted)) / weights.sum()

        lower, upper = (family.invert(cdf, special.ndtr(z), self.params) for z in (-reach, reach))
        return lower, upper


Limits = Callable[[int, Prediction], tuple[Array, Array]]


def predict(fitted: Fitted, data: Any, limits: Limits | None) -> pd.DataFrame:
    """A frame on the new rows' index. A row with a gap in an input gets NaN."""
    inputs = Variables()
    for outcome in fitted.outcomes:
        inputs.add(outcome.problem.formula.inputs)
    table, frames = conform(fitted, data, inputs), {}
    for number, outcome in enumerate(fitted.outcomes):
        prediction = Prediction.of(outcome, table)
        values = [prediction.mean, *(limits(number, prediction) if limits else ())]
        filled = np.full((len(table.index), len(values)), np.nan)
        filled[table.position] = np.column_stack(values)
        columns = ["mean", "lower", "upper"][: len(values)]
        frames[outcome.problem.formula.name] = pd.DataFrame(filled, table.index, columns)
    return pd.concat(frames, axis=1) if len(frames) > 1 else frames.popitem()[1]
