"""Gaps in a model's inputs: which ones it accepts, and how they enter the battery's covariates."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters.kept_rows import few_labels
from gdpar.core.columns import as_variable, is_factor, is_missing
from gdpar.core.errors import InputError

MISSING = "(missing)"


def refused_gaps(inputs: pd.DataFrame, predict: Callable[[pd.DataFrame], Any]) -> list[Any]:
    """The columns whose gaps leave the model without a prediction. It is asked, column by column,
    about a row that lacks nothing else."""
    gaps = {name: is_missing(values) for name, values in inputs.items()}

    def refuses(name: Any) -> bool:
        cells = {
            other: inputs[other].iloc[[np.argmax(own == (other == name))]].reset_index(drop=True)
            for other, own in gaps.items()
        }
        try:
            return not np.isfinite(predict(pd.DataFrame(cells))).all()
        except InputError:
            return True

    return [name for name, own in gaps.items() if own.any() and refuses(name)]


def without_gaps(values: pd.Series) -> list[pd.Series]:
    """A gap becomes a level of its own or, in a number, the median and a column that marks it."""
    gaps = is_missing(values)
    if not gaps.any() or gaps.all():
        return [] if gaps.any() else [values]
    present = as_variable(values[~gaps], few_labels(values))
    if is_factor(present):
        return [values.astype(object).mask(gaps, MISSING).astype("category")]
    filled = np.full(len(gaps), present.median())
    filled[~gaps] = present
    return [
        pd.Series(filled, values.index, name=values.name),
        pd.Series(gaps * 1.0, values.index, name=f"{values.name} {MISSING}"),
    ]
