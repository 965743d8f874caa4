"""The rows that a statsmodels or Bambi model kept, found again in the user's frame."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from gdpar.adapters.request import Request
from gdpar.core.arrays import Array
from gdpar.core.columns import is_text
from gdpar.core.errors import InputError
from gdpar.core.table import Table, WeightKind, aligned, clean
from gdpar.model.expressions import names_in


@dataclass(frozen=True)
class KeptRows:
    frame: pd.DataFrame
    """The user's rows, with the model's variables."""
    position: Array
    """Where each of the model's rows stands in `frame`."""

    @classmethod
    def find(
        cls, given: pd.DataFrame, kept: Array, variables: list[str], data: pd.DataFrame | None
    ) -> "KeptRows":
        """`given` is what the model was handed, of which it `kept` some rows."""
        if data is None or data is given:
            return cls(given, np.flatnonzero(kept))
        own = given.loc[kept, variables]
        shared = [name for name in variables if name in data.columns]
        for position in _placements(own.index, kept, data, shared):
            if all(_same(own[name], data[name].iloc[position]) for name in shared):
                found = cls(data, position)
                added = {name: found.spread(own[name]) for name in variables if name not in shared}
                return cls(data.assign(**added), position)
        raise InputError(
            f"data ({len(data):,} rows) does not hold the {len(own):,} rows that the model was "
            "fitted on, by index or in order. Pass the frame that was used for the fit."
        )

    def spread(self, values: Any, name: str | None = None) -> pd.Series:
        """The model's values on the frame's index. Rows that it left out repeat its first."""
        return pd.Series(values, name=name).iloc[self._row_at.clip(0)].set_axis(self.frame.index)

    def name_of(self, values: Array, otherwise: str) -> str:
        """The user's own name for a column that the model kept as a bare array."""
        # The model's own name comes first, in case two columns hold the same values.
        for name, column in sorted(self.frame.items(), key=lambda item: item[0] != otherwise):
            first = column.iloc[self.position[:20]]
            if _same(first, values[:20]) and _same(column.iloc[self.position], values):
                return str(name)
        return self.free_name(otherwise)

    def free_name(self, name: str) -> str:
        return f"{name} (model)" if name in self.frame.columns else name

    @property
    def _row_at(self) -> Array:
        row_at = np.full(len(self.frame), -1)
        row_at[self.position] = np.arange(len(self.position))
        return row_at

    def table(
        self,
        request: Request,
        variables: list[str],
        formula: str = "",
        groups: Any = None,
        weights: tuple[Array, WeightKind] | None = None,
    ) -> tuple[Table, Array]:
        """The clean table, and the model's row for each of its rows."""
        if any(v is not None for v in (request.weights, request.exposure, request.trials)):
            raise InputError("This model keeps its own weights, exposure and trials: omit them.")
        wrapped = names_in(" ".join(re.findall(r"\bC\(([^,()]+)[,)]", formula)))
        unit = request.unit
        if unit is None and groups is not None:
            unit = self.spread(groups, self.name_of(np.asarray(groups), "groups"))
        row_at = self._row_at
        table = clean(
            self.frame,
            variables,
            categorical=[
                v for v in variables if v in wrapped or is_text(aligned(self.frame, v, v))
            ],
            time=request.time,
            unit=unit,
            weights=weights and self.spread(weights[0], self.name_of(weights[0], "weights")),
            weight_kind=weights[1] if weights else "precision",
            modelled=row_at >= 0,
        )
        return table, row_at[table.position]


def formula_variables(formula: str, frame: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The columns that a formula's left side reads, and the covariates on its right."""
    left, right = (
        [n for n in names_in(side) if n in frame.columns] for side in formula.split("~", 1)
    )
    return left, [name for name in right if name not in left and usable(frame[name])]


def usable(values: pd.Series) -> bool:
    """Whether a column is numbers or labels. Dates can feed a model, but describe no individual."""
    kind = types.infer_dtype(values)
    return not kind.startswith(("date", "time", "period", "interval", "complex", "unknown"))


def _placements(
    labels: pd.Index, kept: Array, data: pd.DataFrame, shared: list[str]
) -> Iterator[Array]:
    """Where the model's rows might stand: by label, in order, or among the complete rows."""
    if labels.is_unique and data.index.is_unique and labels.nlevels == data.index.nlevels:
        position = data.index.get_indexer(labels)
        if (position >= 0).all():
            yield position
    if len(data) == len(kept):
        yield np.flatnonzero(kept)
    if len(complete := np.flatnonzero(data[shared].notna().all(axis=1))) == len(labels):
        yield complete


def _same(first: Any, second: Any) -> bool:
    try:
        return bool(np.all(np.asarray(first) == np.asarray(second)))
    except (TypeError, ValueError):  # pandas' NA, or nested values
        return False
