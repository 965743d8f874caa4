"""The segment of the covariates in which the predictions miss most clearly."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gdpar.core import words
from gdpar.core.arrays import Array, many_valued
from gdpar.core.columns import is_factor, plain
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.calibration.forecast import Forecast
from gdpar.diagnostics.null.covariates import MOST_LEVELS

CUTS = (0.1, 0.25, 0.5, 0.75, 0.9)
MOST_PAIRED = 80  # of the rules, those with the clearest misses


@dataclass(frozen=True)
class Rule:
    column: str
    relation: str
    value: Any

    def on(self, columns: Any) -> Array:
        """`columns` is a frame, or its arrays by name."""
        values = columns[self.column]
        if self.relation == "=":
            return np.asarray(values == self.value)
        return np.asarray(values > self.value) == (self.relation == ">")

    def __str__(self) -> str:
        value = (words.label if self.relation == "=" else words.number)(self.value)
        return f"{self.column} {self.relation} {value}"


@dataclass(frozen=True)
class Search:
    rules: tuple[Rule, ...]
    """The segment is the rows that meet all of them."""
    tries: int
    """What its p-value must be multiplied by. Single rules and pairs share the error rate."""


def worst_segment(
    forecast: Forecast, frame: pd.DataFrame, residual: Array, most_rows: int
) -> Search | None:
    """Among single rules and all pairs of them, by the residuals' sum over its standard error."""
    some = slice(None, None, 1 + (len(frame) - 1) // most_rows)
    table, frame = forecast.table, frame.iloc[some]
    if not (rules := [rule for name in frame for rule in _rules(frame[name])]):
        return None
    mass = np.ones(len(frame)) if table.mass is None else table.mass[some]
    squared = mass**2 if table.weight_kind == "sampling" else mass
    score, least = (forecast.weight * residual)[some], forecast.least_variance(residual)[some]
    unit = np.sqrt(least.mean())  # so that single precision holds any outcome
    parts = [mass * score / unit, squared * (score / unit) ** 2, squared * least / unit**2, mass]
    sums = np.array(parts, np.float32)
    columns = {str(name): values.values for name, values in frame.items()}
    members = np.array([rule.on(columns) for rule in rules], np.float32)

    def squares(total: Array, own: Array, floor: Array, rows: Array) -> Array:
        fewest = thresholds.FEWEST["individuals"]
        enough = (rows >= fewest) & (rows <= mass.sum() - fewest)
        return np.asarray(total**2 / (np.maximum(own, floor) + 1e-30) * enough)

    single = squares(*(sums @ members.T))
    if not single.any():
        return None
    best = np.argsort(-single, kind="stable")[:MOST_PAIRED]
    paired = squares(*((members[best] * part) @ members[best].T for part in sums))
    first, second = best[[*np.unravel_index(np.argmax(paired), paired.shape)]]
    # Pairs are more numerous, and one must beat the best single rule by that much.
    if paired.max() - 2 * np.log(len(rules)) > single.max():
        return Search((rules[min(first, second)], rules[max(first, second)]), len(rules) ** 2)
    return Search((rules[best[0]],), 2 * len(rules))


def _rules(values: pd.Series) -> list[Rule]:
    name = str(values.name)
    if is_factor(values):
        counts = np.bincount(values.cat.codes.to_numpy())
        common = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        return [Rule(name, "=", plain(level)) for level in values.cat.categories[common]]
    numbers = values.to_numpy()
    if not many_valued(numbers):
        return [Rule(name, "=", plain(value)) for value in np.unique(numbers)]
    cuts = np.unique(np.quantile(numbers, CUTS, method="lower"))
    return [Rule(name, relation, float(cut)) for cut in cuts for relation in ("<=", ">")]
