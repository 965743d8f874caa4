"""The rows that a statsmodels or Bambi model kept, found again in the user's frame."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from gdpar.adapters.request import Request
from gdpar.core.arrays import Array
from gdpar.core.columns import MAX_TEXT_CODES, is_text
from gdpar.core.errors import InputError
from gdpar.core.table import Table, WeightKind, clean, column, kind_of_weights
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
    ) -> KeptRows:
        """`given` is what the model was handed, of which it `kept` some rows."""
        if data is None or data is given:
            return cls(given, np.flatnonzero(kept))
        own = given.loc[kept, variables]
        shared = [name for name in variables if name in data.columns]
        for position in _placements(own.index, kept, data, shared):
            if all(_same(own[name], data[name].iloc[position]) for name in shared):
                return cls(data, position).with_columns(dict(own.items()))
        raise InputError(
            f"data ({len(data):,} rows) does not hold the {len(own):,} rows that the model was "
            "fitted on, by index or in order. Pass the frame that was used for the fit."
        )

    def with_columns(self, columns: dict[str, Any]) -> KeptRows:
        """With those of the model's columns that the frame lacks."""
        added = {name: self.spread(v) for name, v in columns.items() if name not in self.frame}
        return replace(self, frame=self.frame.assign(**added))

    def check_holds(self, columns: dict[str, Array]) -> None:
        """Raise if the frame has one of the model's columns with other values."""
        for name, values in columns.items():
            if name in self.frame and not _same(self.values_of(name, values), values):
                raise InputError(f"Column {name!r} is not the one that the model was fitted on.")

    def check_order(self, outcome: Array) -> None:
        """Bare arrays give nothing to match rows by, but a reordered outcome gives itself away."""
        ordered = np.sort(outcome)
        for name, cells in self.frame.select_dtypes("number").items():
            if _same(cells.iloc[self.position].sort_values(), ordered):
                raise InputError(
                    f"Column {name!r} holds the model's outcome in another order. Pass data with "
                    "its rows and index as they were for the fit."
                )

    def spread(self, values: Any, name: str | None = None) -> pd.Series:
        """The model's values on the frame's index. Rows that it left out repeat its first."""
        return pd.Series(values, name=name).iloc[self._row_at.clip(0)].set_axis(self.frame.index)

    def name_of(self, values: Array, otherwise: str, taken: Collection[str] = ()) -> str:
        """The user's own name for a column that the model kept as a bare array."""
        # The model's own name comes first, in case two columns hold the same values.
        for name, cells in sorted(self.frame.items(), key=lambda item: item[0] != otherwise):
            if not isinstance(name, str) or name in taken:
                continue
            first = cells.iloc[self.position[:20]]
            if _same(first, values[:20]) and _same(cells.iloc[self.position], values):
                return name
        return f"{otherwise} (model)" if otherwise in {*self.frame.columns, *taken} else otherwise

    def values_of(self, name: str, otherwise: Array) -> Array:
        """A column on the model's rows."""
        return np.asarray(self.frame[name])[self.position] if name in self.frame else otherwise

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
        levelled: Collection[str] = (),
    ) -> tuple[Table, Array]:
        """The clean table, and the model's row for each of its rows."""
        if any(v is not None for v in (request.weights, request.exposure, request.trials)):
            raise InputError("This model keeps its own weights, exposure and trials: omit them.")
        wrapped = names_in(" ".join(re.findall(r"\bC\(([^,()]+)[,)]", formula)))
        wrapped += levelled
        unit = request.unit
        if unit is None and groups is not None:
            unit = self.spread(groups, self.name_of(np.asarray(groups), "groups"))
        row_at = self._row_at
        table = clean(
            self.frame,
            variables,
            categorical=[v for v in variables if v in wrapped or few_labels(column(self.frame, v))],
            time=request.time,
            unit=unit,
            weights=weights and self.spread(weights[0], self.name_of(weights[0], "weights")),
            weight_kind=kind_of_weights(
                self.frame, None, request.weight_kind or (weights and weights[1]), False
            ),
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


def few_labels(values: pd.Series) -> bool:
    """Text that an outside model took as levels. With many, it may be numbers and a stray word."""
    return is_text(values) and values.astype(str).nunique() <= MAX_TEXT_CODES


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
    except TypeError, ValueError:  # pandas' NA, or nested values
        return False
