"""Split conformal intervals: a refit's own interval, stretched until held-out rows are covered."""

import warnings
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import pandas as pd

from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.core.errors import InputError
from gdpar.core.records import Panel
from gdpar.core.table import Table
from gdpar.core.threads import one_thread
from gdpar.estimation.fitted import Fitted, FittedOutcome, estimate
from gdpar.estimation.predict import Prediction
from gdpar.model.families.base import LINKS, Family
from gdpar.remedies.holdout import Split, splits
from gdpar.remedies.latest import Latest

ROUNDING = 1e-9


def conformal_quantile(scores: Array, level: float, unit: Array | None = None) -> float:
    """The ceil((n + 1) level)-th smallest of n scores, and infinity past n.

    With units, n counts units, and each unit's rows share its one vote (Lee, Barber and Willett,
    "Distribution-free inference with hierarchical data").
    """
    unit = np.arange(len(scores)) if unit is None else unit
    sizes, order = np.bincount(unit), np.argsort(scores)
    votes = np.cumsum(1 / sizes[unit[order]])
    at = np.searchsorted(votes, (np.count_nonzero(sizes) + 1) * level - ROUNDING)
    return float(scores[order[at]]) if at < len(scores) else np.inf


@dataclass(frozen=True)
class HeldOutScores:
    """One outcome's refit, and the rows that it never saw."""

    held_out: Prediction
    y: Array
    split: Split
    latest: Latest

    def limits(self, prediction: Prediction, level: float) -> tuple[Array, Array]:
        # New rows go through the same refit as the held-out ones, or the ranks prove nothing.
        outcome, unit = self.held_out.outcome, self.held_out.table.unit
        family = outcome.problem.family
        centre, width = _own_interval(self.held_out, level)
        with np.errstate(over="ignore"):  # an interval of no width is missed infinitely
            scores = np.abs(_to_scale(family, self.y) - centre) / width
        stretch = conformal_quantile(scores, level, unit.codes if unit else None)
        for caveat in self._caveats(prediction.table, stretch, level):
            warnings.warn(caveat, stacklevel=5)
        new = Prediction.of(outcome, prediction.table)
        centre, width = _own_interval(new, level)
        reach = (stretch + ROUNDING) * width
        if family.has_zeros:
            return np.maximum(centre - reach, 0), centre + reach
        if not family.discrete:
            with np.errstate(over="ignore"):
                inverse = LINKS[family.link][1]
                return inverse(centre - reach), inverse(centre + reach)
        most = new.params.get("trials", 1 if family.link == "logit" else np.inf)
        lower, upper = np.ceil(centre - reach), np.floor(centre + reach)
        return np.clip(np.minimum(lower, upper), 0, most), np.clip(
            np.maximum(lower, upper), 0, most
        )

    def _caveats(self, new: Table, stretch: float, level: float) -> list[str]:
        caveats, held = [], self.held_out.table
        if self.latest.since is not None:
            caveats.append(
                "REG fails, so the conformal limits are calibrated on the latest regime, from "
                f"{words.label(self.latest.since)}. The mean still pools all regimes."
            )
        if np.isinf(stretch):
            caveats.append(
                f"Level {level:g} needs {ceil(level / (1 - level) - ROUNDING):,} held-out "
                f"{'units' if held.unit else 'rows'} and there are {len(held.unit or held):,}, so "
                "the conformal limits span the outcome's whole range."
            )
        elif rare := int(self.split.rare(new).sum()):
            caveats.append(
                f"The conformal guarantee leaves out {rare:,} of the new rows: their factor level "
                "or group was too rare to hold any of it out."
            )
        return caveats


def calibrate(fitted: Fitted, panel: Panel) -> list[HeldOutScores]:
    """Refit on about half of the individuals, and hold out the others."""
    if any(outcome.problem.formula.censoring for outcome in fitted.outcomes):
        raise InputError(
            "Censored outcomes cannot show whether an interval covers, so there are no conformal "
            "limits. Use interval='prediction'."
        )
    fitted = fitted.of_individuals()
    latest = Latest.of(fitted.table, panel)
    with one_thread():
        refit, split = _refit(fitted, latest)
    # The refit saw every level and group, so the whole table's codes are its codes too.
    held = _keeping_codes(fitted.table, split.held_out)
    held = replace(held, unit=None) if fitted.has_fixed_units else held
    return [
        HeldOutScores(Prediction.of(part, held), whole.problem.y[split.held_out], split, latest)
        for part, whole in zip(refit, fitted.outcomes)
    ]


def _refit(fitted: Fitted, latest: Latest) -> tuple[list[FittedOutcome], Split]:
    """The first split that can be fitted. The choice never looks at the held-out outcomes."""
    cause = "too few individuals are left to hold out"
    for split in splits(fitted, latest.rows):
        try:
            return estimate(fitted.spec, fitted.table.take(split.training)).outcomes, split
        except InputError as error:
            cause = str(error).rstrip(".")
    raise InputError(
        f"Conformal intervals need a refit without some of the rows, which failed: {cause}. "
        "Use interval='prediction', or a smaller model."
    )


def _keeping_codes(table: Table, rows: Array) -> Table:
    frame: pd.DataFrame = table.frame.iloc[rows].reset_index(drop=True)
    group = replace(table.group, codes=table.group.codes[rows]) if table.group else None
    return replace(table.take(rows), frame=frame, group=group)


def _to_scale(family: Family, y: Array) -> Array:
    """Counts as they are; measurements on the link scale, where no stretch leaves the range."""
    with np.errstate(divide="ignore"):
        linked = y if family.discrete or family.has_zeros else LINKS[family.link][0](y)
    return np.asarray(np.nan_to_num(linked, posinf=745.0, neginf=-745.0))


def _own_interval(prediction: Prediction, level: float) -> tuple[Array, Array]:
    """The middle and width of the model's prediction interval."""
    family = prediction.outcome.problem.family
    with np.errstate(all="ignore"):  # a level with one training row may have no finite variance
        lower, upper = (_to_scale(family, limit) for limit in prediction.prediction(level))
    return (lower + upper) / 2, np.maximum(upper - lower + family.discrete, 1e-300)
