"""Which of the user's slopes vary among the levels of a grouping."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from gdpar.core.arrays import Array
from gdpar.core.groupings import Grouping


@dataclass(frozen=True)
class Slopes:
    """Each level's own slope on one plain column, less the shared one."""

    column: int
    estimate: Array
    information: Array
    variance: float
    """Between levels, by DerSimonian and Laird's moments."""
    pvalue: float
    """Of Cochran's Q."""


def spanned(grouping: Grouping, plain: Array) -> Array:
    """By plain column and effect, the slope that one unit of the effect amounts to."""
    if grouping.z is None:
        return np.zeros((plain.shape[1], 1))
    x = plain - plain.mean(axis=0)
    found = np.linalg.lstsq(x.T @ x, x.T @ grouping.z)[0]
    exact = np.std(grouping.z - x @ found, axis=0) <= 1e-5 * grouping.z.std(axis=0)
    return np.asarray(found * exact * (np.abs(found) > 1e-6 * grouping.z.std(axis=0)))


def slopes_of(
    grouping: Grouping, effects: Array, plain: Array, residual: Array, weight: Array
) -> list[Slopes]:
    """Of each plain column, the most varied first. The model's own estimate of a slope is put back,
    but those of its other slopes stay out: in a few rows, any two columns correlate."""
    codes, found = grouping.codes, []
    modelled = effects.reshape(grouping.size, -1) @ spanned(grouping, plain).T
    totals = np.bincount(codes, weight)
    for column, x in enumerate(plain.T):
        within = x - (np.bincount(codes, weight * x) / totals)[codes]
        information = np.bincount(codes, weight * within**2)
        information *= information > 1e-9 * totals
        left = np.bincount(codes, weight * within * residual) / (information + 1e-300)
        estimate = (left + modelled[:, column]) * (information > 0)
        q, df = information @ estimate**2, np.count_nonzero(information) - 1
        pvalue = float(special.chdtrc(df, q)) if df > 0 else 1.0
        variance = (q - df) / (information.sum() + 1e-300)
        found.append(Slopes(column, estimate, information, variance, pvalue))
    return sorted(found, key=lambda own: (own.pvalue, -own.variance * own.information.sum()))


def with_slope(groupings: list[Grouping], own: Grouping, x: Array) -> list[Grouping]:
    """With one more random slope for one of the groupings, unrelated to its other effects."""
    if own.fixed:
        return [*groupings, replace(own, z=x[:, None], fixed=False)]
    linked = linalg.block_diag(own.pattern, 1) > 0
    wider = replace(own, z=np.column_stack([own.columns, x]), linked=linked)
    return [wider if other is own else other for other in groupings]
