"""The `Monitor`, which watches arriving rows for a change in the reference or a slope."""

import warnings
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters.account import Predict
from gdpar.adapters.arrays import PREDICTION, draws_of
from gdpar.adapters.request import frame_from
from gdpar.api.report import Report
from gdpar.core import words
from gdpar.core.arrays import Array, take
from gdpar.core.errors import InputError
from gdpar.core.records import Panel
from gdpar.core.table import Table, column
from gdpar.core.threads import one_thread
from gdpar.diagnostics.thresholds import FEWEST
from gdpar.estimation.fitted import Fitted
from gdpar.estimation.new_rows import conform
from gdpar.estimation.predict import Prediction
from gdpar.model.expressions import Variables
from gdpar.remedies.latest import Latest
from gdpar.remedies.watch import MonitorState, Watch, clusters

MOST_ROWS = 100_000
"""Of the baseline: the latest ones."""


class Monitor:
    """Feed `update` each batch as it arrives, and look at the result as often as you like."""

    def __init__(
        self, fitted: Fitted, panel: Panel, watch: Watch, predict: Predict | None = None
    ) -> None:
        self._fitted, self._watch, self._predict = fitted, watch, predict
        self.report = Report.of(panel)
        """On the rows that the monitor started from."""

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        panel: Panel,
        alpha: float | None,
        predict: Predict | None = None,
        cuts: tuple[Any, ...] = (),
    ) -> Monitor:
        """`cuts` are the breaks that a remedy has dealt with."""
        alpha = fitted.spec.plan.alpha if alpha is None else alpha
        if not isinstance(alpha, float) or not 0 < alpha < 1:
            raise InputError(f"alpha must lie between 0 and 1, not {alpha!r}.")
        if not all(outcome.estimates.convergence.converged for outcome in fitted.outcomes):
            raise InputError("The fit did not converge, so there is no baseline to monitor.")
        each, rng = fitted.of_individuals(MOST_ROWS), np.random.default_rng([fitted.spec.seed, 0])
        latest = Latest.of(each.table, panel, cuts)
        order = _in_time(each.table, np.arange(len(each.table)), rng)
        rows = order[latest.rows[order]][-MOST_ROWS:]
        # A short last regime may be one more swing of a level that never settles.
        unsettled = panel.reg.alarmed and panel.reg.pattern == "wandering"
        unsettled |= latest.since is not None and len(rows) < FEWEST["individuals"]
        with one_thread():
            watch = Watch.of(each, rows, alpha, unsettled, rng)
        if latest.since is not None and panel.reg.alarmed:
            since = words.label(latest.since)
            warnings.warn(
                f"REG fails, so the baseline is the latest regime, from {since}.", stacklevel=3
            )
        return cls(fitted, panel, watch, predict)

    @property
    def alpha(self) -> float:
        return self._watch.alpha

    @property
    def state(self) -> MonitorState:
        return self._watch.state

    def update(self, new_rows: Any, predictions: Any = None) -> MonitorState:
        """Take in a batch. Its rows are ordered by the time column, never by their position.

        `predictions` are an outside model's means for these rows, where the monitor has no model
        to ask: it was made from an array, or loaded from a file.
        """
        frame, known, watch = frame_from(new_rows), self._fitted.table, self._watch
        if not len(frame):
            return self.state
        variables = Variables()
        for outcome in self._fitted.outcomes:
            variables.add(outcome.problem.formula.variables)
        if PREDICTION in variables.names:
            frame = frame.assign(**{PREDICTION: self._predicted(frame, variables, predictions)})
        time = known.time.name if known.time else None
        table = conform(self._fitted.table, frame, variables, time, skip_unseen=True, counted=True)
        rng = np.random.default_rng([self._fitted.spec.seed, watch.batches + 1])
        drawn = table.individuals(MOST_ROWS)[0]
        skipped = len(frame) - len(table)
        order = _in_time(table, drawn, rng)
        if table.group:
            skipped += int(np.sum(table.group.codes == len(table.group)))
            order = order[table.group.codes[order] < len(table.group)]
        if len(order):
            self._take_in(frame, table, order, rng)
        watch.count(len(order), skipped)
        return self.state

    def _predicted(self, frame: pd.DataFrame, variables: Variables, given: Any) -> Array:
        if given is not None:
            return np.asarray(draws_of(given, frame).mean(axis=0))
        if self._predict is None:
            raise InputError(
                "This monitor holds no model to ask. Pass the model's means for the new rows: "
                "update(new_rows, predictions=...)."
            )
        # The model may refuse the rows that would be skipped anyway.
        others = replace(variables, names=[name for name in variables.names if name != PREDICTION])
        rows = np.sort(conform(self._fitted.table, frame, others, skip_unseen=True).position)
        means = np.full(len(frame), np.nan)
        means[rows] = self._predict(frame.iloc[rows]) if len(rows) else ()
        return means

    def _take_in(
        self, frame: pd.DataFrame, table: Table, order: Array, rng: np.random.Generator
    ) -> None:
        # Everything that can refuse the batch comes before anything is learned from it.
        predictions = [Prediction.of(outcome, table) for outcome in self._fitted.outcomes]
        outcomes = [p.outcome.problem.outcome_of(table, p.rows) for p in predictions]
        same_unit, watch = self._same_unit(frame, table), self._watch
        watch.batches += 1
        if watch.finished:
            return
        with one_thread():
            scores = [
                source.scores(y[order], take(p.params, order), p.rows.take(order), rng)
                for source, y, p in zip(watch.sources, outcomes, predictions)
            ]
        watch.take_in(
            np.hstack(scores), table.time.take(order) if table.time else None, same_unit[order]
        )

    def _same_unit(self, frame: pd.DataFrame, table: Table) -> Array:
        """By row and clustering, how many of the batch's rows share the cluster."""
        sizes = []
        for names in clusters(self._fitted):
            labels = [column(frame, name).array[table.position] for name in names]
            codes = pd.MultiIndex.from_arrays(labels).factorize(use_na_sentinel=False)[0]
            sizes.append(np.bincount(codes, table.counts)[codes])
        return np.reshape(sizes, (-1, len(table))).T

    def save(self, path: str | PathLike[str]) -> None:
        """Write the monitor and its fit to one file. `gdpar.load` reopens it, ready to go on."""
        from gdpar import storage

        storage.write(path, storage.contents_of(self._fitted, self.report, {}, self._watch))

    def __repr__(self) -> str:
        return f"<Monitor at alpha {self.alpha:g}. {self.state}>"


def _in_time(table: Table, rows: Array, rng: np.random.Generator) -> Array:
    """Rows by time, and at random within one."""
    order = rng.permutation(rows)
    return order[np.argsort(table.time.codes[order], kind="stable")] if table.time else order
