"""Watches arriving rows for a change in the reference or a slope."""

import warnings
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gdpar.core import words
from gdpar.core.arrays import Array, sum_by, take
from gdpar.core.columns import plain
from gdpar.core.errors import InputError
from gdpar.core.records import Panel
from gdpar.core.table import Table, as_frame, column
from gdpar.core.threads import one_thread
from gdpar.estimation.fitted import Fitted
from gdpar.estimation.predict import Prediction, conform
from gdpar.model.expressions import Variables
from gdpar.remedies.dependence import Dependence
from gdpar.remedies.innovations import Innovations
from gdpar.remedies.latest import Latest
from gdpar.remedies.martingale import Martingale
from gdpar.stats.bocpd import RunLengths

MEMORY = 2_000  # steps kept for dating a change; a step is one time, or a batch without times
HINDSIGHT = 50  # steps after the alarm that still refine its date
FEWEST_INDEPENDENT = 15


@dataclass(frozen=True)
class MonitorState:
    alarm: bool = False
    """Once raised, it stays."""
    e_value: float = 1.0
    """The test martingale, stopped at the alarm."""
    change_time: Any = None
    """After an alarm, the first time of the new regime; without a time column, its batch from 1."""
    changed: str | None = None
    """After an alarm, what holds most of the evidence: the reference, or a slope."""
    rows: int = 0
    skipped: int = 0
    """Rows with a gap, or from a group that the fit never saw."""

    def __str__(self) -> str:
        facts = f"e-value {self.e_value:.3g}; {self.rows:,} rows seen, {self.skipped:,} skipped"
        if not self.alarm:
            return f"No alarm ({facts})"
        return f"ALARM: {self.changed} changed at {words.label(self.change_time)} ({facts})"


class Monitor:
    """Feed `update` each batch as it arrives, and look at the result as often as you like."""

    def __init__(self, fitted: Fitted, panel: Panel, alpha: float | None = None) -> None:
        alpha = fitted.spec.plan.alpha if alpha is None else alpha
        if not isinstance(alpha, float) or not 0 < alpha < 1:
            raise InputError(f"alpha must lie between 0 and 1, not {alpha!r}.")
        if not all(outcome.estimates.convergence.converged for outcome in fitted.outcomes):
            raise InputError("The fit did not converge, so there is no baseline to monitor.")
        latest = Latest.of(fitted.table, panel)
        if latest.since is not None:
            since = words.label(latest.since)
            warnings.warn(
                f"REG fails, so the baseline is the latest regime, from {since}.", stacklevel=3
            )
        self.alpha, self.state = alpha, MonitorState()
        self._fitted, self._rng = fitted, np.random.default_rng([fitted.spec.seed, MEMORY])
        order = self._in_time(fitted.table)
        rows = order[latest.rows[order]][-fitted.spec.plan.max_rows :]
        with one_thread():
            self._sources = [Innovations(outcome, rows, self._rng) for outcome in fitted.outcomes]
        baseline = np.hstack([source.baseline for source in self._sources])
        self._dependence = Dependence.of(baseline, fitted.table, rows)
        if (worth := len(rows) / self._dependence.serial.max()) < FEWEST_INDEPENDENT:
            warnings.warn(
                f"The baseline is worth about {worth:.0f} independent rows. An early change may go "
                "unnoticed, and under strong serial correlation false alarms may be more likely "
                "than alpha. Fit a longer period.",
                stacklevel=3,
            )
        # Half of an outcome's capital goes on its reference, and half on its slopes.
        counts = [len(source.names) - 1 for source in self._sources]
        self._martingale = Martingale(np.concatenate([[1, *np.ones(k) / k] for k in counts]))
        self._recent: deque[tuple[Any, Array, int]] = deque(maxlen=MEMORY)
        self._batches = self._tied = self._stream = self._since_alarm = 0

    def update(self, new_rows: Any) -> MonitorState:
        """Take in a batch. Its rows are ordered by the time column, never by their position."""
        frame, known = as_frame(new_rows), self._fitted.table
        if not len(frame):
            return self.state
        variables = Variables()
        for outcome in self._fitted.outcomes:
            variables.add(outcome.problem.formula.variables)
        table = conform(self._fitted, frame, variables, known.time.name if known.time else None)
        # Everything that can refuse the batch comes before anything is learned from it.
        predictions = [Prediction.of(outcome, table) for outcome in self._fitted.outcomes]
        outcomes = [p.outcome.problem.outcome_of(table, p.rows) for p in predictions]
        same_unit = self._same_unit(frame, table)
        order = self._in_time(table)
        if table.group:
            order = order[table.group.codes[order] < len(table.group)]
        self._batches += 1
        if len(order) and self._since_alarm < HINDSIGHT:
            with one_thread():
                scores = [
                    source.scores(y[order], take(p.params, order), p.rows.take(order))
                    for source, y, p in zip(self._sources, outcomes, predictions)
                ]
            self._watch(*self._steps(np.hstack(scores), table, order, same_unit[order]))
        skipped = self.state.skipped + len(frame) - len(order)
        self.state = replace(self.state, rows=self.state.rows + len(order), skipped=skipped)
        return self.state

    def __repr__(self) -> str:
        return f"<Monitor at alpha {self.alpha:g}. {self.state}>"

    def _in_time(self, table: Table) -> Array:
        """Rows by time, and at random within one."""
        order = self._rng.permutation(len(table))
        return order[np.argsort(table.time.codes[order], kind="stable")] if table.time else order

    def _same_unit(self, frame: pd.DataFrame, table: Table) -> Array:
        if not (unit := self._fitted.table.unit):
            return np.ones(len(table))
        codes, _ = pd.factorize(
            column(frame, unit.name).iloc[table.position], use_na_sentinel=False
        )
        return np.bincount(codes)[codes]

    def _steps(
        self, scores: Array, table: Table, order: Array, same_unit: Array
    ) -> tuple[list[Any], Array, Array, Array]:
        """Each step's label, its totals scaled for dependence, its sums of squares and its rows."""
        labels, step, sharing = [self._batches], np.zeros(len(order), int), np.ones(len(order))
        if table.time:
            time = table.time.take(order)
            labels, step, sizes = time.labels.tolist(), time.codes, np.bincount(time.codes)
            # One time may span batches; its new rows then pair with the earlier ones too.
            carried = self._tied if self._recent and self._recent[-1][0] == labels[0] else 0
            sharing = sizes[step] + 2 * carried * (step == 0)
            self._tied = sizes[-1] + carried * (len(sizes) == 1)
        inflation = self._dependence.inflation(sharing, same_unit)
        totals = sum_by(step, scores / np.sqrt(inflation), len(labels))
        squares = sum_by(step, 1 + (scores**2 - 1) / inflation, len(labels))
        return labels, totals, squares, np.bincount(step)

    def _watch(self, labels: list[Any], totals: Array, squares: Array, sizes: Array) -> None:
        end = 0
        while end < len(sizes) and not self.state.alarm:
            block = slice(end, end + MEMORY)
            capital, stream = self._martingale.update(totals[block], squares[block], sizes[block])
            crossed = capital >= -np.log(self.alpha)
            at = int(crossed.argmax()) if crossed.any() else len(capital) - 1
            end, self._stream = end + at + 1, int(stream[at])
            e_value = float(np.exp(min(capital[at], 700)))
            self.state = replace(self.state, alarm=bool(crossed[at]), e_value=e_value)
        after = min(len(sizes) - end, HINDSIGHT - self._since_alarm)
        self._since_alarm += after
        kept = range(max(end + after - MEMORY, 0), end + after)
        self._recent.extend((labels[i], totals[i].copy(), sizes[i]) for i in kept)
        if self.state.alarm:
            self.state = replace(self.state, change_time=self._date(), changed=self._changed())

    def _date(self) -> Any:
        """BOCPD's likeliest start of the current run, among the steps up to the alarm."""
        runs = RunLengths(hazard=1 / MEMORY, most=200)
        runs.update(0.0, 1e9)  # the first run is the baseline's, whose mean is known
        for _, totals, size in self._recent:
            runs.update(totals[self._stream] / size, size)
        possible = (runs.start > 0) & (runs.start <= len(self._recent) - self._since_alarm)
        start = runs.start[np.argmax(runs.probability * possible)]
        return plain(self._recent[max(start - 1, 0)][0])

    def _changed(self) -> str:
        several = len(self._sources) > 1
        return [
            name + f" ({outcome.problem.formula.name})" * several
            for source, outcome in zip(self._sources, self._fitted.outcomes)
            for name in source.names
        ][self._stream]
