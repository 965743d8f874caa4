"""The plain terms on which the battery refits an outside model's mean."""

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array, standardise
from gdpar.core.columns import is_factor
from gdpar.core.errors import IdentifiabilityError
from gdpar.core.evidence import Regressors
from gdpar.core.records import Identifiability
from gdpar.core.table import Table
from gdpar.model.identifiability import SMALLEST_EIGENVALUE, check_columns
from gdpar.model.terms import check_cells

MOST_LEVELS = 30
MOST_INPUTS, MOST_BESIDE_A_LEARNER = 100, 30
SAMPLE = 20_000


def of_design(x: Array, names: list[str], table: Table) -> tuple[Regressors, Identifiability]:
    """A model's own columns, checked as gdpar's are: statsmodels fits aliased terms silently."""
    check_cells(*x.shape)
    # A column of zeros is a factor's unused level.
    constant = [name for name, v in zip(names, x.T) if v[0] != 0 and np.ptp(v) == 0]
    if len(constant) > 1:
        raise IdentifiabilityError(f"Constant over all rows, so aliased: {', '.join(constant)}.")
    keep = np.ptp(x, axis=0) > 0
    dummies = np.flatnonzero(keep & ((x == 0) | (x == 1)).all(axis=0))
    if independent(x[:, dummies]).all():  # a full set of dummies only repeats the constant
        keep[dummies] = independent(standardise(x[:, dummies]))
    terms = Regressors.of(x[:, keep], [name for name, kept in zip(names, keep) if kept], table.mass)
    return terms, check_columns(terms.x, terms.names, table.size)


def of_inputs(inputs: pd.DataFrame, theta: Array, table: Table) -> Regressors:
    """A model's inputs as plain terms, less those that repeat others or that the rows cannot carry.
    Beside a learner's predictions they only test slopes, so few are kept, numbers first."""
    some = slice(None, None, 1 + len(inputs) // SAMPLE)
    columns = {name: v for _, values in inputs.items() for name, v in encoded(values).items()}
    x = standardise(np.column_stack([*(v[some] for v in columns.values()), theta[some]]))
    x, level = x[:, :-1], x[:, -1]
    keep = independent(x)
    linear = unexplained(x[:, keep], level) < 1e-6
    numbers = np.array([name in inputs and not linear for name in columns], bool)
    order = np.lexsort([-np.abs(level @ x), ~numbers, ~keep])
    most = MOST_INPUTS if linear else MOST_BESIDE_A_LEARNER
    keep[order[min(max(table.size // 5, 1), most) :]] = False
    names = [name for name, kept in zip(columns, keep) if kept]
    chosen = np.array([*(columns[name] for name in names), np.zeros(len(inputs))]).T
    return Regressors.of(chosen, [*names, ""], table.mass)


def encoded(values: pd.Series) -> dict[str, Array]:
    """A number as it is, and a factor as dummies for its commonest levels but the first."""
    if not is_factor(values):
        return {str(values.name): values.to_numpy(float)}
    codes, levels = values.cat.codes.to_numpy(), values.cat.categories
    common = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:MOST_LEVELS])
    shown = common[1:] if len(common) == len(levels) else common
    return {f"{values.name}[T.{levels[k]}]": codes == k for k in shown}


def unexplained(x: Array, values: Array) -> float:
    """The variance that a straight-line fit on centred columns leaves."""
    centred, x = values - values.mean(), x - x.mean(axis=0)
    return float(np.var(centred - x @ np.linalg.lstsq(x.T @ x, x.T @ centred)[0]))


def independent(x: Array) -> Array:
    """Which columns are no combination of those before them."""
    left = x.T @ x
    whole, keep = np.diag(left).copy(), np.zeros(x.shape[1], bool)
    for j in range(len(keep)):
        if left[j, j] > 100 * SMALLEST_EIGENVALUE * whole[j]:
            keep[j] = True
            left[j:, j:] -= np.outer(left[j:, j], left[j, j:] / left[j, j])
    return keep
