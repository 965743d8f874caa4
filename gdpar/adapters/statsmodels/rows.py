"""The rows and variables of a statsmodels model, found again in the user's frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters.kept_rows import KeptRows, formula_variables
from gdpar.adapters.request import Request
from gdpar.core.arrays import Array
from gdpar.core.errors import InputError
from gdpar.core.table import aligned, as_frame
from gdpar.model.expressions import names_in


@dataclass(frozen=True)
class ModelRows:
    rows: KeptRows
    outcomes: list[str]
    """The columns that make the outcome."""
    covariates: list[str]
    terms: list[str]
    """A name for each column of the design."""
    formula: str = ""

    @classmethod
    def of(cls, model: Any, request: Request) -> ModelRows:
        by_formula = isinstance(getattr(model, "formula", None), str)
        found = (_by_formula if by_formula else _by_arrays)(model, request)
        if request.y is not None:
            given = aligned(found.rows.frame, request.y, "y").iloc[found.rows.position]
            if given.name not in found.outcomes and not np.array_equal(given, model.endog):
                raise InputError(
                    f"y={given.name!r} is not the outcome that the model was fitted to."
                )
        return found


def _kept(model: Any) -> Array:
    missing = getattr(model.data, "missing_row_idx", [])
    kept = np.ones(len(model.endog) + len(missing), bool)
    kept[missing] = False
    return kept


def _by_formula(model: Any, request: Request) -> ModelRows:
    given, kept, labels = model.data.frame, _kept(model), model.data.row_labels
    given = pd.DataFrame(given) if isinstance(given, dict) else as_frame(given)
    outcomes, covariates = formula_variables(model.formula, given)
    if len(kept) < len(given):  # GEE forgets which rows it dropped
        complete = given[[*outcomes, *covariates]].notna().all(axis=1).to_numpy()
        kept = given.index.isin(labels) if given.index.is_unique else complete
    # statsmodels holds the user's frame itself, not a copy.
    intact = len(given) == len(kept) and given.index[kept].equals(labels)
    if intact and model.endog_names in outcomes and not hasattr(model, "k_levels"):
        intact = np.allclose(given[model.endog_names][kept].to_numpy(float), model.endog)
    if not intact:
        raise InputError("The model's data frame has changed since it was fitted. Fit it again.")
    rows = KeptRows.find(given, kept, [*outcomes, *covariates], request.data)
    # Its own list of names begins with those of any inflation, and ends with further parameters.
    terms = list(map(str, model.data.orig_exog.columns))
    # A term made from the caller's own variables, or from a date, stands as its own covariate.
    others = {
        name: values
        for name, values in zip(terms, model.exog.T)
        if np.ptp(values) > 0 and not set(names_in(name)) & {*covariates, *outcomes}
    }
    return ModelRows(
        rows.with_columns(others), outcomes, [*covariates, *others], terms, model.formula
    )


def _by_arrays(model: Any, request: Request) -> ModelRows:
    kept, labels, data = _kept(model), model.data.row_labels, request.data
    if labels is not None:
        given, kept = pd.DataFrame(index=labels), kept[kept]
        if data is not None and not labels.is_unique and len(data) == len(_kept(model)):
            given, kept = pd.DataFrame(index=data.index), _kept(model)
    elif data is not None and len(data) in (len(kept), kept.sum()):
        given, kept = data, kept if len(data) == len(kept) else kept[kept]
    elif data is None:
        given = pd.DataFrame(index=range(len(kept)))
    else:
        raise InputError(f"data has {len(data):,} rows, but the model was given {len(kept):,}.")
    rows = KeptRows.find(given, kept, [], data)
    design = getattr(model.data.orig_exog, "columns", None)
    usual = [f"x{j}" for j in range(model.exog.shape[1])] if design is None else map(str, design)
    columns = [(np.ravel(model.endog_names)[0], model.endog), *zip(usual, model.exog.T)]
    if hasattr(model, "k_levels"):  # an ordered outcome's own labels, and not their places
        columns[0] = columns[0][0], np.asarray(model.labels)[model.endog]
    named: dict[str, Array] = {}
    for name, values in columns:
        named[rows.name_of(values, str(name), named)] = values
    outcome, *terms = named
    covariates = [name for name in terms if np.ptp(named[name]) > 0]
    if outcome not in rows.frame:
        rows.check_order(model.endog)
    used = {name: named[name] for name in (outcome, *covariates)}
    return ModelRows(rows.with_columns(used), [outcome], covariates, terms)
