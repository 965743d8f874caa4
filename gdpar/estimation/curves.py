"""The fitted curve of each smooth term, for plotting."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array
from gdpar.core.table import Table
from gdpar.core.traces import Curve
from gdpar.estimation.fitted import Fitted
from gdpar.model.design import Block, Design, Smooth
from gdpar.model.terms import Terms

POINTS = 60


def curves(fitted: Fitted) -> list[Curve]:
    """Each smooth about its mean; for s(z, by=x) with a numeric x, the coefficient of x."""
    found = []
    for name, (outcome, parameter) in fitted.coordinates.items():
        design = outcome.problem.designs[parameter]
        for block, smooth in design.smooths:
            estimate, covariance = outcome.estimates.coefficients(outcome.problem, parameter)
            at, rows = _design_along(design, smooth, fitted.table)
            rows[:, ~_own_columns(design, block, smooth)] = 0
            value = rows @ estimate
            reach = 1.96 * np.sqrt(np.einsum("ij,ij->i", rows @ covariance, rows))
            term = design.names[block.columns.start]
            label = term if name == "mu" else f"{name}: {term}"
            found.append(
                Curve(label, smooth.variable.text, at, value, value - reach, value + reach)
            )
    return found


def _own_columns(design: Design, block: Block, smooth: Smooth) -> Array:
    """The smooth's penalised columns, and the plain ones that hold its straight line."""
    plain = next(other for other in design.blocks if other.component == block.component)
    assert isinstance(plain.source, Terms)
    variable = smooth.variable.text
    by = smooth.level[0] if smooth.level else smooth.by.text if smooth.by else None
    own = np.zeros(len(design.centre), bool)
    own[block.columns] = True
    own[plain.columns] = [
        name == (by if smooth.by else variable)
        or (by is not None and by in name and f"center({variable})" in name.replace("`", ""))
        for name in plain.source.names
    ]
    return own


def _design_along(design: Design, smooth: Smooth, table: Table) -> tuple[Array, Array]:
    """Design rows in which only the smooth's variable moves, over its observed values."""
    values = smooth.variable.apply(table)
    order = np.argsort(values)
    grid = np.linspace(values.min(), values.max(), POINTS)
    spread = order[np.unique(np.searchsorted(values[order], grid).clip(max=len(values) - 1))]
    frame = table.frame.iloc[np.zeros(len(spread), int)].reset_index(drop=True)
    for name in smooth.variable.columns:
        frame[name] = table.frame[name].array[spread]
    if smooth.level:
        name, level = smooth.level
        frame[name] = pd.Series(level, frame.index, table.frame[name].dtype)

    def rows_of(frame: pd.DataFrame) -> Array:
        return design.apply(replace(table, frame=frame, position=table.position[spread]))

    if smooth.by is None:
        rows = rows_of(frame)
        nearest = np.searchsorted(values[spread], values).clip(max=len(spread) - 1)
        return values[spread], rows - np.bincount(nearest, None, len(spread)) @ rows / len(values)
    by = smooth.by.apply(table)
    ends = [
        frame.assign(**{name: table.frame[name].iloc[row] for name in smooth.by.columns})
        for row in (by.argmin(), by.argmax())
    ]
    return values[spread], (rows_of(ends[1]) - rows_of(ends[0])) / np.ptp(by)
