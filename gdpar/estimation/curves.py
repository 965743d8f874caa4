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

POINTS = 100


def curves(fitted: Fitted) -> list[Curve]:
    """Each smooth about its mean; for s(z, by=x) with a numeric x, the coefficient of x."""
    found = []
    for name, (outcome, parameter) in fitted.coordinates.items():
        design = outcome.problem.designs[parameter]
        for block, smooth in design.smooths:
            coefficients = outcome.coefficients(parameter)
            at, rows = _design_along(design, block, smooth, fitted.table)
            curve = coefficients.combined(rows)
            term = design.names[block.columns.start]
            label = term if name == "mu" else f"{name}: {term}"
            variable = smooth.variable.text.strip("`")
            found.append(Curve(label, variable, at, curve.estimate, *curve.limits()))
    return found


def _design_along(
    design: Design, block: Block, smooth: Smooth, table: Table
) -> tuple[Array, Array]:
    """An even grid over the smooth's variable, and the columns of that smooth alone on it."""
    values = smooth.variable.apply(table)
    grid = np.linspace(values.min(), values.max(), POINTS)
    rows = np.zeros((POINTS, len(design.centre)))
    smooth.spline.fill(rows[:, block.columns], grid)
    rows /= smooth.by_scale
    plain, terms = design.plain_of(block)
    ends = _plain_at(np.array([values.argmin(), values.argmax()]), terms, smooth, table)
    rows[:, plain] = np.linspace(ends[0], ends[1], POINTS) * smooth.holds_line(terms)
    rows /= design.scale
    if smooth.by is None:
        nearest = np.rint((values - grid[0]) / (grid[1] - grid[0])).astype(int)
        rows -= np.bincount(nearest, table.mass, POINTS) @ rows / table.total
    return grid, rows


def _plain_at(ends: Array, terms: Terms, smooth: Smooth, table: Table) -> Array:
    """The plain columns with the smooth's variable as in two rows: at its level of a factor, or
    for each unit of a numeric `by`."""
    frame = table.frame.iloc[[0, 0]].reset_index(drop=True)
    for name in smooth.variable.columns:
        frame[name] = table.frame[name].array[ends]
    if smooth.level:
        name, level = smooth.level
        frame[name] = pd.Series(level, frame.index, table.frame[name].dtype)

    def columns(frame: pd.DataFrame) -> Array:
        return terms.apply(replace(table, frame=frame, position=table.position[ends]))

    if smooth.by is None:
        return columns(frame)
    by = smooth.by.apply(table)
    low, high = (
        frame.assign(**{name: table.frame[name].array[[row, row]] for name in smooth.by.columns})
        for row in (by.argmin(), by.argmax())
    )
    return np.asarray((columns(high) - columns(low)) / np.ptp(by))
