"""The fitted curve of each smooth term, for plotting."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.core.table import Table
from gdpar.core.traces import Curve
from gdpar.estimation.fitted import Fitted
from gdpar.estimation.tables import prefix_of
from gdpar.model.design import Block, Design
from gdpar.model.smooths import Smooth
from gdpar.model.syntax import terms_of
from gdpar.model.terms import Terms

POINTS = 100


def curves(fitted: Fitted) -> list[Curve]:
    """Each smooth about its mean; for s(z, by=x) with a numeric x, the coefficient of x."""
    found = []
    for name, (outcome, parameter) in fitted.coordinates.items():
        design = outcome.problem.designs[parameter]
        coefficients = outcome.coefficients(parameter)
        for term, smooth, at, rows in _drawn(design, fitted.table):
            curve, variable = coefficients.combined(rows), smooth.variable.text.strip("`")
            found.append(
                Curve(prefix_of(name) + term, variable, at, curve.estimate, *curve.limits())
            )
    return found


def _drawn(design: Design, table: Table) -> Iterator[tuple[str, Smooth, Array, Array]]:
    """Each curve's name and smooth, its grid, and the design on that."""
    tensors: dict[object, list[tuple[Block, Smooth]]] = {}
    for block, smooth in design.smooths:
        if smooth.across:
            tensors.setdefault((block.component, smooth.term), []).append((block, smooth))
        else:
            yield (
                design.names[block.columns.start],
                smooth,
                *_design_along(design, block, smooth, table),
            )
    for parts in tensors.values():
        yield from _slices(design, parts, table)


def _slices(
    design: Design, parts: list[tuple[Block, Smooth]], table: Table
) -> Iterator[tuple[str, Smooth, Array, Array]]:
    """A tensor product about its mean, along its first variable at three values of its second."""
    block, smooth = parts[0]
    assert smooth.across is not None
    (plain, terms), term = design.plain_of(block), smooth.term
    first, second = smooth.variable.apply(table), smooth.across[0].apply(table)

    def columns(first: Array, second: Array) -> Array:
        rows = np.zeros((len(first), len(design.centre)))
        for own, part in parts:
            rows[:, own.columns] = part.products(first, second)
        for line, values in zip(term.lines, (first, second)):
            if (factors := terms_of(line)[1]) in terms.factors:
                rows[:, plain.start + terms.factors.index(factors)] = values
        return np.asarray(rows / design.scale)

    some = slice(None, None, 1 + len(first) // 5000)
    grid = np.linspace(first.min(), first.max(), POINTS)
    mean = np.average(
        columns(first[some], second[some]), 0, None if table.mass is None else table.mass[some]
    )
    for value in np.quantile(second, [0.1, 0.5, 0.9]):
        label = f"{term.label} at {term.second} = {words.number(value)}"
        yield label, smooth, grid, columns(grid, np.full(POINTS, value)) - mean


def _design_along(
    design: Design, block: Block, smooth: Smooth, table: Table
) -> tuple[Array, Array]:
    """An even grid over the smooth's variable, and the columns of that smooth alone on it."""
    values = smooth.variable.apply(table)
    values = values % smooth.term.period if smooth.term.period else values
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
