"""The one place where a user's frame becomes clean rows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Literal, cast, get_args

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array, canonical_order, effective, renumber, spread_over
from gdpar.core.columns import (
    as_factor,
    as_numbers,
    as_variable,
    first_row,
    is_factor,
    is_missing,
    without_dictionary,
    without_unused_labels,
)
from gdpar.core.errors import InputError, unknown
from gdpar.core.groupings import lies_within
from gdpar.core.times import time_codes

WeightKind = Literal["precision", "frequency", "sampling"]


@dataclass(frozen=True)
class Coded:
    """A time, unit or group column: a code per row, and the user's label for each code."""

    name: str
    codes: Array
    labels: pd.Index
    within: tuple[str, ...] = ()
    """For groups that divide other groups, the columns of those."""

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Any) -> Coded:
        present, codes = renumber(self.codes[rows])
        return replace(self, codes=codes, labels=self.labels[present])

    def crossed(self, other: Coded) -> Coded:
        codes, cells = pd.factorize(self.codes * len(other) + other.codes, sort=True)
        first, second = divmod(cells, len(other))
        labels = [f"{a}:{b}" for a, b in zip(self.labels[first], other.labels[second])]
        return Coded(f"{self.name}:{other.name}", codes, pd.Index(labels))

    def codes_of(self, labels: list[Any]) -> Array:
        """The code of each label, or -1 for one that does not occur."""
        wanted = pd.Index(labels, object, tupleize_cols=False)
        return np.asarray(self.labels.astype(object).get_indexer(wanted))

    @classmethod
    def of(cls, values: pd.Series) -> Coded:
        factor = as_factor(values).cat
        return cls(str(values.name), factor.codes.to_numpy(np.intp), factor.categories)


@dataclass(frozen=True)
class Table:
    """Rows without gaps, sorted by time and otherwise in an order that their contents fix."""

    frame: pd.DataFrame
    """The model's variables, on a range index."""
    position: Array
    """Where each row stands in the user's frame. A table of `individuals` repeats positions."""
    index: pd.Index
    """The user's whole index."""
    time: Coded | None = None
    unit: Coded | None = None
    group: Coded | None = None
    weights: Array | None = None
    weight_kind: WeightKind | None = None
    weight_name: str | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    """The count of unusable cells in each column that has some."""
    rows_dropped: int = 0
    spare: pd.DataFrame | None = None
    """The user's other columns, by the user's positions: candidates to explain a finding."""
    scales: dict[str, list[Any]] = field(default_factory=dict)
    """Each ordinal outcome's levels in order. Some rows keep all of them, and so the same scale."""
    at_once: bool = False
    """Whether the user has said, by `time=False`, that the rows have no order in time."""
    clocks: dict[str, Any] = field(default_factory=dict)
    """The columns of `frame` that a remedy made from the time. One that runs in a single group
    has that group's column and label, and any other has None."""

    def __len__(self) -> int:
        return len(self.position)

    @property
    def precision(self) -> Array | None:
        return self.weights if self.weight_kind == "precision" else None

    @property
    def counts(self) -> Array | None:
        """How many identical individuals each row stands for."""
        return self.weights if self.weight_kind == "frequency" else None

    @cached_property
    def mass(self) -> Array | None:
        """Each row's part of the population, in individuals' worth of information."""
        if self.weights is not None and self.weight_kind == "sampling":
            return effective(self.weights)
        return self.counts

    @property
    def total(self) -> float:
        return len(self) if self.mass is None else float(self.mass.sum())

    @property
    def size(self) -> int:
        """The number of individual rows."""
        return len(self) if self.counts is None else int(self.counts.sum())

    def average(self, values: Array) -> Any:
        """Over the population, along the first axis."""
        return values.mean(axis=0) if self.mass is None else self.mass @ values / self.total

    @cached_property
    def _coded(self) -> dict[tuple[str, ...], Coded]:
        return {}

    def coded(self, columns: tuple[str, ...]) -> Coded:
        """The levels of a column of the frame, or the combinations of several that occur."""
        if columns not in self._coded:
            first, *others = (Coded.of(self.frame[name]) for name in columns)
            self._coded[columns] = reduce(Coded.crossed, others, first)
        return self._coded[columns]

    @cached_property
    def group_columns(self) -> list[str]:
        """The columns of the frame that make the groups. Labels such as `data.age > 50` have a
        column's name, but are not that column."""
        if (group := self.group) is None:
            return []
        names = (name for name in (*group.within, group.name) if name in self.frame)
        return [name for name in names if lies_within(group.codes, self.coded((name,)).codes)]

    def individuals(self, limit: int) -> tuple[Array, Array]:
        """The row of each individual or, past `limit` and the number of rows, of an even sample of
        them. Then the rows that this sample misses."""
        if self.counts is None:
            return np.arange(len(self)), np.empty(0, int)
        rows = spread_over(self.counts, max(limit, len(self)))
        roles = {"unit": self.unit, "group": self.group, "time": self.time}
        coded = {role: replace(c, codes=c.codes[rows]) for role, c in roles.items() if c}
        variables = (values.iloc[rows] for _, values in self.frame.items())
        missed = np.flatnonzero(np.bincount(rows, minlength=len(self)) == 0)
        return rows[_row_order(len(rows), variables, coded, None)], missed

    def take(self, rows: Array) -> Table:
        """Some rows, by ascending positions or a mask, with their codes renumbered."""
        frame = self.frame.iloc[rows].reset_index(drop=True)
        for name in (name for name in frame if is_factor(frame[name])):
            frame[name] = frame[name].cat.remove_unused_categories()
        return replace(
            self,
            frame=frame,
            position=self.position[rows],
            time=self.time.take(rows) if self.time else None,
            unit=self.unit.take(rows) if self.unit else None,
            group=self.group.take(rows) if self.group else None,
            weights=None if self.weights is None else self.weights[rows],
            dropped={},
            rows_dropped=0,
        )

    def drawn(self, rows: Array) -> Table:
        """The table of some `individuals`."""
        return self if self.counts is None else replace(self.take(rows), weights=None)

    def without_the_rest(self) -> Table:
        """Without the user's other columns, or the labels of dropped rows."""
        used, position = np.unique(self.position, return_inverse=True)
        index = self.index if len(used) == len(self.index) else self.index[used]
        return replace(self, position=position, index=without_unused_labels(index), spare=None)

    def user_order(self) -> tuple[Array, pd.Index]:
        """One table row for each of the user's rows in use, in the user's order, and its label."""
        row_at = np.full(len(self.index), -1)
        row_at[self.position] = np.arange(len(self))
        used = row_at >= 0
        index = self.index if used.all() else self.index[used]
        return row_at[used], without_unused_labels(index)

    def series(self, values: Any, name: str) -> pd.Series:
        """Values by table row, put back on the user's index."""
        rows, index = self.user_order()
        return pd.Series(values[rows], index, name=name)

    def labels_of(self, rows: Array) -> list[Any]:
        """The user's index labels of some table rows, in the user's order."""
        return list(self.index[np.unique(self.position[rows])].tolist())

    def locate(self, values: Any, bad: Any) -> str:
        """Words for the first of the user's rows, among the `bad` ones, with its value."""
        rows, index = self.user_order()
        return first_row(pd.Series(np.asarray(values)[rows], index), np.asarray(bad)[rows])


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas view of a pandas or Polars frame or an Arrow table."""
    if isinstance(data, pd.DataFrame):
        if data.columns.nlevels > 1:
            raise InputError("The data's columns have several levels. Give each a single name.")
        return data
    import narwhals
    import pyarrow

    try:
        arrow = narwhals.from_native(data, eager_only=True).to_arrow()
    except TypeError:
        raise InputError(
            f"data must be a pandas or Polars frame or an Arrow table, not {type(data).__name__}."
        ) from None
    frame = arrow.to_pandas()
    for name, values in zip(arrow.column_names, arrow.columns):
        # As floats, long identifiers would merge.
        if values.null_count and pyarrow.types.is_integer(values.type) and name in frame:
            frame[name] = pd.arrays.ArrowExtensionArray(values)
    return frame


def column(frame: pd.DataFrame, name: Any) -> pd.Series:
    """One column, or an index level, by name."""
    if name not in frame.columns:
        if name is not None and name in frame.index.names:
            return pd.Series(frame.index.get_level_values(name), frame.index, name=name)
        written = [label for label in frame.columns if str(label) == name]
        if not written:  # a formula can only name the column 0 as `0`
            raise unknown("column", name, frame.columns)
        return column(frame, written[0]).rename(name)
    values = frame[name]
    if values.ndim > 1:
        raise InputError(f"The data has {values.shape[1]} columns named {name!r}. Rename them.")
    return without_dictionary(values)


def aligned(frame: pd.DataFrame, source: Any, role: str) -> pd.Series:
    """A column by name, or values that line up with the rows; a Series aligns by its index."""
    if not pd.api.types.is_list_like(source):
        return column(frame, source)
    if isinstance(source, pd.Series):
        name = role if source.name is None else source.name
        if source.index.equals(frame.index):
            return source.rename(name)
        comparable = source.index.is_unique and source.index.nlevels == frame.index.nlevels
        if not comparable or not source.index.isin(frame.index).any():
            raise InputError(f"The index of {role} does not line up with the data's index.")
        return source.reindex(frame.index).rename(name)
    if np.ndim(source) != 1 or len(source) != len(frame):
        raise InputError(
            f"{role} must be a column name or one value for each of the {len(frame)} rows."
        )
    return pd.Series(source, frame.index, name=role)


def kind_of_weights(frame: pd.DataFrame, weights: Any, kind: Any, discrete: bool) -> WeightKind:
    """The kind given. Failing that, counts have no dispersion for a precision to divide, so their
    whole weights count rows."""
    if kind is not None:
        if kind not in get_args(WeightKind):
            raise unknown("weight_kind", kind, get_args(WeightKind))
        return cast(WeightKind, kind)
    if weights is None or not discrete:
        return "precision"
    given = aligned(frame, weights, "weights")
    return "frequency" if (as_numbers(given[~is_missing(given)]) % 1 == 0).all() else "precision"


def clean(
    data: Any,
    variables: Sequence[str],
    *,
    categorical: Collection[str] = (),
    time: Any = None,
    unit: Any = None,
    group: Any = None,
    weights: Any = None,
    weight_kind: WeightKind = "precision",
    modelled: Array | None = None,
) -> Table:
    """Drop rows with gaps, once for all columns in use, and reduce those columns to plain types.

    `modelled` marks the rows for which a model fitted elsewhere has a prediction.
    """
    frame = as_frame(data)
    used = {name: column(frame, name) for name in variables}
    at_once, time = time is False, None if time is False else time
    given = {"time": time, "unit": unit, "group": group, "weights": weights}
    roles = {role: aligned(frame, v, role) for role, v in given.items() if v is not None}
    keep, dropped = _complete_rows(len(frame), [*used.values(), *roles.values()])
    if "weights" in roles:
        roles["weights"] = _weights(roles["weights"], keep, weight_kind)
        weightless = keep & (roles["weights"] == 0).to_numpy()
        if weightless.any():
            dropped[f"{roles['weights'].name} (zero)"] = int(weightless.sum())
            keep &= ~weightless
    if modelled is not None and (keep & ~modelled).any():
        dropped["(left out by the model)"] = int((keep & ~modelled).sum())
        keep &= modelled
    if not keep.any():
        gaps = ", ".join(f"{name!r} {count}" for name, count in dropped.items())
        raise InputError(
            f"No complete rows are left. Gaps: {gaps}." if gaps else "The data has no rows."
        )
    if not keep.all():
        used, roles = ({k: v[keep] for k, v in part.items()} for part in (used, roles))

    values = {name: as_variable(v, name in categorical) for name, v in used.items()}
    coded: dict[str, Coded] = {
        role: Coded.of(roles[role]) for role in ("unit", "group") if role in roles
    }
    amounts = roles["weights"].to_numpy() if "weights" in roles else None
    size = amounts.sum() if amounts is not None and weight_kind == "frequency" else keep.sum()
    if "unit" in coded and len(coded["unit"]) == size:
        del coded["unit"]  # one row each: the rows are the individuals already
    if "time" in roles:
        coded["time"] = Coded(str(roles["time"].name), *time_codes(roles["time"]))
    order = _row_order(int(keep.sum()), values.values(), coded, amounts)
    taken = {*variables, *(series.name for series in roles.values())}
    ordered = {role: replace(c, codes=c.codes[order]) for role, c in coded.items()}
    return Table(
        pd.DataFrame(
            {name: v.array.take(order) for name, v in values.items()},
            pd.RangeIndex(len(order)),
            copy=False,
        ),
        np.flatnonzero(keep)[order],
        frame.index,
        ordered.get("time"),
        ordered.get("unit"),
        ordered.get("group"),
        weights=None if amounts is None else amounts[order],
        weight_kind=None if amounts is None else weight_kind,
        weight_name=None if amounts is None else str(roles["weights"].name),
        dropped=dropped,
        rows_dropped=int((~keep).sum()),
        at_once=at_once,
        spare=frame.loc[
            :,
            ~frame.columns.map(str).isin(set(map(str, taken)))
            & ~frame.columns.duplicated(keep=False),
        ],
    )


def _complete_rows(n: int, columns: list[pd.Series]) -> tuple[Array, dict[str, int]]:
    keep, dropped = np.ones(n, bool), {}
    for values in columns:
        missing = is_missing(values)
        if missing.any():
            dropped[str(values.name)] = int(missing.sum())
            keep &= ~missing
    return keep, dropped


def _weights(values: pd.Series, keep: Array, kind: WeightKind) -> pd.Series:
    numbers = as_numbers(values[keep])
    if (numbers < 0).any():
        raise InputError(f"Weights {values.name!r} have {first_row(numbers, numbers < 0)}.")
    if kind == "frequency" and (numbers % 1 != 0).any():
        raise InputError(
            f"Frequency weights count rows, but {values.name!r} has "
            f"{first_row(numbers, numbers % 1 != 0)}."
        )
    filled = np.zeros(len(values))
    filled[keep] = numbers
    return pd.Series(filled, values.index, name=values.name)


def _row_order(
    n: int,
    variables: Iterable[pd.Series],
    coded: dict[str, Coded],
    weights: Array | None,
) -> Array:
    columns = [(v.cat.codes if is_factor(v) else v).to_numpy() for v in variables]
    columns += [c.codes for c in coded.values()] or [np.zeros(n)]
    if "time" in coded and len(coded["time"]) == n:
        return np.argsort(coded["time"].codes)
    order = canonical_order(columns if weights is None else [*columns, weights])
    if "time" in coded:
        narrow = coded["time"].codes.astype(np.min_scalar_type(len(coded["time"])))  # sorts faster
        order = order[np.argsort(narrow[order], kind="stable")]
    return order
