"""New rows, made to conform to those that a model was fitted to."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gdpar.core import words
from gdpar.core.columns import as_numbers, first_row, is_factor, is_missing, plain
from gdpar.core.errors import InputError
from gdpar.core.table import Table, as_frame, clean, column
from gdpar.core.times import elapsed, placed
from gdpar.model.expressions import Variables


def conform(
    known: Table,
    data: Any,
    variables: Variables,
    time: str | None = None,
    skip_unseen: bool = False,
    counted: bool = False,
) -> Table:
    """New rows, cleaned like the fitted ones and given their factor levels and group codes.
    With `counted`, they keep any frequency weights."""
    frame = _with_clocks(as_frame(data), known, variables)
    factors = {name for name in variables.names if is_factor(known.frame[name])}
    weighted = known.weight_kind in ("precision", *["frequency"] * counted)
    weighted = weighted and known.weight_name in frame.columns
    table = clean(
        frame,
        variables.names,
        categorical=factors | variables.categorical,
        time=time,
        group=_group_of(frame, known),
        weights=known.weight_name if weighted else None,
        weight_kind=known.weight_kind or "precision",
    )
    levels = {
        name: known.frame[name].astype("category").cat.categories
        for name in variables.names
        if name in factors or name in variables.categorical
    }
    for name, own in levels.items():
        if (unseen := ~table.frame[name].isin(own).to_numpy()).any():
            if not skip_unseen:
                where = first_row(table.frame[name].set_axis(table.index[table.position]), unseen)
                raise InputError(f"Column {name!r} has the level {where}, which the fit never saw.")
            table = table.take(~unseen)
    for name in variables.names:
        values = table.frame[name].set_axis(table.index[table.position])
        if name in factors:
            table.frame[name] = pd.Categorical(np.asarray(values), levels[name])
        elif is_factor(values):
            table.frame[name] = as_numbers(values).to_numpy()
    if not (known.group and table.group):
        return table
    code = known.group.labels.get_indexer(table.group.labels)
    if (code < 0).any() and not skip_unseen:
        names = ", ".join(repr(plain(label)) for label in table.group.labels[code < 0][:5])
        warnings.warn(
            f"Groups that the fit never saw get the population's reference: {names}.", stacklevel=4
        )
    codes = np.where(code < 0, len(known.group), code)[table.group.codes]
    return replace(table, group=replace(known.group, codes=codes))


def _with_clocks(frame: pd.DataFrame, known: Table, variables: Variables) -> pd.DataFrame:
    """With the columns that a remedy made from the time, unless the user has made them."""
    for name, within in known.clocks.items():
        if known.time and name in variables.names and name not in frame:
            times, clock = column(frame, known.time.name), np.full(len(frame), np.nan)
            if (given := ~is_missing(times)).any():
                clock[given] = placed(known.time.labels, times[given])
            # The first time may have left with a subgroup's rows.
            running = known.frame[name].to_numpy()
            last = running.argmax()
            clock += running[last] - elapsed(known.time.labels)[0][known.time.codes[last]]
            runs = True if within is None else np.asarray(column(frame, within[0]) == within[1])
            frame = frame.assign(**{name: clock * runs})
    return frame


def _group_of(frame: pd.DataFrame, known: Table) -> Any:
    """The group's column or, where a refit has divided groups, the labels that they both give."""
    if not known.group or not known.group.within:
        return known.group and known.group.name
    parts = [column(frame, name) for name in (*known.group.within, known.group.name)]
    labels = pd.Series(
        [words.crossed(row) for row in zip(*parts)], frame.index, name=known.group.name
    )
    return labels.mask(np.any([part.isna() for part in parts], axis=0))
