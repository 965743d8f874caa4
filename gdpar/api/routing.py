"""A refit's predictions: each new row goes to its population, or to a mixture of those possible."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gdpar.api.analysis import GroupAnalysis
from gdpar.api.refitted import Refitted, joint_of
from gdpar.core.arrays import Array
from gdpar.core.errors import InputError
from gdpar.core.table import as_frame, column
from gdpar.core.threads import one_thread
from gdpar.estimation.new_rows import conform
from gdpar.estimation.predict import Prediction, inputs_of, limits_of, predicted_frame
from gdpar.remedies.blend import Blend


def predict_by_population(
    refitted: Refitted, fits: dict[Any, Any], new: Any, interval: Any, level: float, mean: str
) -> pd.DataFrame:
    partition, frame = refitted.partition, as_frame(new)
    if partition.labels is None or len(partition.labels) == 1:
        return next(iter(fits.values())).predict(frame, interval, level, mean)
    table = conform(partition.table, frame, inputs_of(refitted.analyses[0].fitted))
    keys, whole = partition.keys_of(frame, table)
    if not whole.any():
        raise InputError("No complete rows are left: each lacks its time or its label.")
    shares, sizes = partition.shares([key[whole] for key in keys], int(whole.sum()))
    levels = [name for name in frame.index.names if isinstance(name, str) and name not in frame]
    plain = frame.assign(**{name: column(frame, name) for name in levels}).reset_index(drop=True)
    position = table.position[whole]
    if (gate := partition.gate) is None:
        own = (position[shares.argmax(axis=1) == k] for k in range(len(fits)))
        found = [
            fit.predict(plain.iloc[rows], interval, level, mean)
            for fit, rows in zip(fits.values(), own)
            if len(rows)
        ]
        return pd.concat(found).reindex(plain.index).set_axis(frame.index)
    if interval == "conformal":
        raise InputError(
            "A new row's class is unknown, so no class's held-out rows are like it. The conformal "
            "interval of the fit before the remedy holds whatever the classes."
        )
    x = gate.on(partition.table, table)[whole]
    chances, parts = gate.chances(x, shares), _populations(refitted, plain.iloc[position], shares)
    for k in range(len(fits)):
        # A population's own fit knows only the factor levels that occur in it.
        chances[np.setdiff1d(np.arange(len(x)), parts[k][0] if k in parts else []), k] = 0
    chances /= chances.sum(axis=1, keepdims=True) + 1e-300
    chances[~chances.any(axis=1)] = np.nan

    def doubt(means: Array) -> Array:
        """The gate's, and that of shares which rest on one regime's or group's rows."""
        spread = np.sum(chances * means**2, axis=1) - np.sum(chances * means, axis=1) ** 2
        rare = np.maximum(1 / sizes - 1 / partition.table.total, 0)
        return np.asarray(gate.variance(x, chances, means) + np.maximum(spread, 0) * rare)

    with one_thread():
        blends = [
            Blend({k: (rows, own[number]) for k, (rows, own) in parts.items()}, chances, doubt)
            for number in range(len(partition.spec.outcomes))
        ]
        limits = limits_of(interval, level, None)
        return predicted_frame(
            blends, position, frame.index, limits, mean, interval == "confidence"
        )


def _populations(
    refitted: Refitted, frame: pd.DataFrame, shares: Array
) -> dict[int, tuple[Array, list[Prediction]]]:
    """By population, the rows that it can hold, and its prediction of each outcome for them."""
    found = {}
    for k, part in enumerate(refitted.parts.values()):
        fitted, rows = joint_of(part).fitted, np.flatnonzero(shares[:, k])
        if not len(rows):
            continue
        own = frame.iloc[rows]
        if isinstance(part, GroupAnalysis):
            own = part.with_label(own)
        table = conform(fitted.table, own, inputs_of(fitted), skip_unseen=True)
        if len(table):
            found[k] = (
                rows[table.position],
                list(map(partial(Prediction.of, table=table), fitted.outcomes)),
            )
    return found
