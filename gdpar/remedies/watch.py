"""What a monitor knows: its streams of scores, its bets on them, and the latest steps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gdpar.core import words
from gdpar.core.arrays import Array, sum_by
from gdpar.core.columns import plain
from gdpar.core.errors import InputError
from gdpar.core.groupings import same_levels
from gdpar.core.table import Coded
from gdpar.diagnostics.thresholds import OUTLYING, POWER
from gdpar.estimation.fitted import Fitted
from gdpar.remedies.dependence import Dependence
from gdpar.remedies.innovations import Innovations
from gdpar.remedies.martingale import SHIFTS, Martingale, Steps
from gdpar.stats.bocpd import RunLengths

MEMORY = 2_000  # steps kept for dating a change; a step is one time, or a batch without times
HINDSIGHT = 50  # steps after the alarm that still refine its date
FEWEST_INDEPENDENT = 15
LARGEST_SHIFT = 2.0  # in sd; ranks hardly grow beyond it
EFFICIENCY = 0.8
"""The share of a shift that survives the ranks, the jitter and the coarse grid of bets."""


@dataclass(frozen=True)
class MonitorState:
    alarm: bool = False
    """Once raised, it stays."""
    e_value: float = 1.0
    """The test martingale, stopped at the alarm."""
    change_time: Any = None
    """After an alarm, the first time of the new regime; without a time column, its batch from 1."""
    changed: str | None = None
    """After an alarm, what has moved the most: the reference, or a slope."""
    rows: int = 0
    skipped: int = 0
    """Rows with a gap, or with a level or group that the fit never saw."""
    detectable: float | None = None
    """The lasting shift in the reference, in sd, that would be caught four times in five if it
    began now. None while no size is sure to be."""
    within: int = 0
    """In how many rows."""

    def __str__(self) -> str:
        facts = f"e-value {self.e_value:.3g}; {self.rows:,} rows seen, {self.skipped:,} skipped"
        if self.alarm:
            return f"ALARM: {self.changed} changed at {words.label(self.change_time)} ({facts})"
        if self.detectable is None:
            return f"No alarm, but too few rows yet to promise that a shift would be seen ({facts})"
        reach = f"a shift of {self.detectable:.2g} sd within {self.within:,} rows"
        return f"No alarm; would detect {reach} ({facts})"


def clusters(fitted: Fitted) -> dict[tuple[str, ...], Coded]:
    """By their columns, the units and the groupings of random effects."""
    table = fitted.table
    found = {
        own.columns: table.coded(own.columns)
        for outcome in fitted.outcomes
        for own in outcome.problem.levels
        if own.columns and not own.fixed
    }
    unit = table.unit
    if unit and not any(same_levels(own.codes, unit.codes) for own in found.values()):
        found[unit.name,] = unit
    return found


@dataclass
class Watch:
    alpha: float
    sources: list[Innovations]
    names: list[str]
    """Of the streams."""
    dependence: Dependence
    martingale: Martingale
    baseline: int
    """Its rows."""
    step_rows: float
    """How many rows usually share a time."""
    times: pd.Index
    totals: Array
    information: Array
    """These three are of the latest steps."""
    state: MonitorState = MonitorState()
    batches: int = 0
    tied: int = 0
    """The rows so far at the latest time."""
    stream: int = 0
    since_alarm: int = 0

    @classmethod
    def of(
        cls, fitted: Fitted, rows: Array, alpha: float, unsettled: bool, rng: np.random.Generator
    ) -> Watch:
        """From the fitted rows that new ones should resemble, in order of time."""
        sources, scores = zip(*(Innovations.of(outcome, rows, rng) for outcome in fitted.outcomes))
        dependence = Dependence.of(
            np.hstack(scores), fitted.table, rows, [*clusters(fitted).values()]
        )
        time = fitted.table.time
        times = len(time.take(rows)) if time else len(rows)
        if unsettled or (dependence.lasting and times / dependence.serial[0] < FEWEST_INDEPENDENT):
            raise InputError(
                f"The baseline's {times:,} times are too few, or too correlated, to show how far "
                "the level moves by itself, so false alarms could not be bounded. Fit a longer "
                "period, or add the previous outcome to the formula."
            )
        names = [
            name + f" ({outcome.problem.formula.name})" * (len(sources) > 1)
            for source, outcome in zip(sources, fitted.outcomes)
            for name in source.names
        ]
        # Half of an outcome's capital goes on its reference, and half on its slopes.
        counts = [len(source.names) - 1 for source in sources]
        bets = Martingale.of(np.concatenate([[1, *np.ones(k) / k] for k in counts]))
        none = np.empty((0, len(names)))
        watch = cls(
            alpha,
            list(sources),
            names,
            dependence,
            bets,
            len(rows),
            len(rows) / times,
            pd.Index([]),
            none,
            none,
        )
        watch.count(0, 0)
        return watch

    @property
    def finished(self) -> bool:
        return self.since_alarm >= HINDSIGHT

    def count(self, rows: int, skipped: int) -> None:
        state = self.state
        self.state = replace(state, rows=state.rows + rows, skipped=state.skipped + skipped)
        within, detectable = self._reach()
        self.state = replace(self.state, detectable=detectable, within=within)

    def _reach(self) -> tuple[int, float | None]:
        """The predictions learn a lasting shift, so it must show before the rows since its start
        outnumber those before. The rows allowed are as many as the baseline has."""
        seen, within = self.baseline + self.state.rows, self.baseline
        effect = self.dependence.inflation(np.array([self.step_rows]), np.ones((1, 1)))[0, 0]
        needed = -np.log(self.alpha) - self.martingale.log_stake(max(within / 5, self.step_rows))
        unlearned = (seen / within * np.log1p(within / seen)) ** 2  # by the fit, then by the ranks
        z = np.sqrt(2 * needed) + special.ndtri(POWER)
        shift = max(z * np.sqrt(effect / within) / unlearned, np.abs(SHIFTS).min()) / EFFICIENCY
        return within, float(shift) if shift <= LARGEST_SHIFT else None

    def take_in(self, scores: Array, time: Coded | None, same_unit: Array) -> None:
        """One batch's scores in order of time, and how many rows share each row's clusters."""
        labels, steps = self._steps(scores, time, same_unit)
        end = 0
        while end < len(steps) and not self.state.alarm:
            capital, stream = self.martingale.update(steps[end : end + MEMORY])
            crossed = capital >= -np.log(self.alpha)
            at = int(crossed.argmax()) if crossed.any() else len(capital) - 1
            end, self.stream = end + at + 1, int(stream[at])
            e_value = float(np.exp(min(capital[at], 700)))
            self.state = replace(self.state, alarm=bool(crossed[at]), e_value=e_value)
        after = min(len(steps) - end, HINDSIGHT - self.since_alarm)
        self.since_alarm, kept = self.since_alarm + after, slice(end + after)
        self.times = (self.times.append(labels[kept]) if len(self.times) else labels[kept])[
            -MEMORY:
        ]
        self.totals = np.vstack([self.totals, steps.totals[kept]])[-MEMORY:].copy()
        self.information = np.vstack([self.information, steps.information[kept]])[-MEMORY:].copy()
        if self.state.alarm:
            start = self._start()
            when, what = plain(self.times[start]), self.names[self._moved(start)]
            self.state = replace(self.state, change_time=when, changed=what)

    def _steps(self, scores: Array, time: Coded | None, same_unit: Array) -> tuple[pd.Index, Steps]:
        labels, step, sharing = (
            pd.Index([self.batches]),
            np.zeros(len(scores), int),
            np.ones(len(scores)),
        )
        if time:
            labels, step, sizes = time.labels, time.codes, np.bincount(time.codes)
            # One time may span batches; its new rows then pair with the earlier ones too.
            carried = self.tied if len(self.times) and self.times[-1] == labels[0] else 0
            sharing = sizes[step] + 2 * carried * (step == 0)
            self.tied = int(sizes[-1] + carried * (len(sizes) == 1))
        weight, rows = 1 / self.dependence.inflation(sharing, same_unit), np.bincount(step)

        def total(values: Array) -> Array:
            return sum_by(step, values, len(labels))

        shared = total(self.dependence.shared(sharing)) / rows[:, None]
        squares = total(weight * (1 + (scores**2 - 1) * weight))
        reach = OUTLYING / np.sqrt(shared + 1e-12)
        return labels, Steps(total(scores * weight), total(weight), squares, reach, rows)

    def _start(self) -> int:
        """BOCPD's likeliest start of the current run, among the steps up to the alarm."""
        runs = RunLengths(hazard=1 / MEMORY, most=200)
        runs.update(0.0, 1e9)  # the first run is the baseline's, whose mean is known
        for total, information in zip(
            self.totals[:, self.stream], self.information[:, self.stream]
        ):
            runs.update(total / information, information)
        possible = (runs.start > 0) & (runs.start <= len(self.times) - self.since_alarm)
        start = runs.start[np.argmax(runs.probability * possible)]
        return int(max(start - 1, 0))

    def _moved(self, start: int) -> int:
        """The stream that has surely moved the most. The one that raised the alarm may only be
        the quickest to show a trace of it."""
        information = self.information[start:].sum(axis=0)
        return int(
            np.argmax(
                (np.abs(self.totals[start:].sum(axis=0)) - 2 * information**0.5) / information
            )
        )
