"""The course of the reference, or of a slope, over time: its breaks, its drift and their names."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import fft, special

from gdpar.core.arrays import Array
from gdpar.core.records import DriftKind, Pattern
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.reg.shapes import (
    KINDS,
    MOST_POLISHED,
    Account,
    Kink,
    Salience,
    Search,
    Shape,
)
from gdpar.stats.scan import Change
from gdpar.stats.scores import MOST_CELLS_WITH_UNITS, Scores
from gdpar.stats.segmentation import steps_in
from gdpar.stats.series import Series

INTERVAL_DEVIANCE = 7.35
"""The 95% point of the likelihood ratio for the place of a jump (Siegmund, 1988)."""
MOST_CELLS = 2000
NEAR = [-16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16]
MOST_COSINES = 30
"""Of a wandering level, in the null model."""


@dataclass(frozen=True)
class Course:
    search: Search
    shape: Shape
    path: Array
    """In each cell, up to a constant."""
    drift: DriftKind | None
    account: Account
    """The best account of the series, which for a wandering level need not have this shape."""
    lead: float
    """Twice the log Bayes factor of that account against a constant with steady errors."""
    deviance: float = np.inf
    """Where those errors are correlated, the likelihood ratio statistic of the scan's change."""
    smooth: bool = False
    """Whether the path holds a wandering or smooth part beyond the shape."""

    @property
    def series(self) -> Series:
        return self.search.series

    @property
    def starts(self) -> tuple[int, ...]:
        """The time code at which each regime after the first begins."""
        return tuple(int(self.series.time[kink.place]) for kink in self.shape.kinks)

    def as_constant(self) -> Course:
        account = self.search.account(Shape())
        return replace(self, shape=Shape(), path=account.path, drift=None, account=account)

    def on(self, time: Array) -> Array:
        """The path at some times."""
        return np.asarray(self.path[self._cell(time)])

    def columns(self, time: Array, merged: bool) -> Array:
        """Columns that can follow the path. If `merged`, many are replaced by the path itself."""
        if self.smooth or (merged and len(self.starts) > MOST_POLISHED):
            return self.on(time)[:, None] / (self.path.std() + 1e-300)
        return np.asarray(self.search.columns(self.shape)[self._cell(time)])

    def _cell(self, time: Array) -> Array:
        return np.asarray(np.maximum(np.searchsorted(self.series.time, time, "right") - 1, 0))

    def states(self) -> Array:
        """Each regime's state, numbered by level. Regimes share one where two or three levels
        account for all of them, to within chance or a trifle of their spread."""
        places, series = [0, *(kink.place for kink in self.shape.kinks)], self.series
        own = np.arange(len(places))
        if self.smooth or any(kink.kind != "jump" for kink in self.shape.kinks):
            return own
        jumps = np.diff(self.search.account(self.shape).path)[np.array(places[1:], int) - 1]
        levels, weight = np.append(0, np.cumsum(jumps)), np.add.reduceat(series.information, places)
        ordered = np.sort(levels)
        widest = ordered[1:][np.argsort(-np.diff(ordered))[:8]]

        def misfit(cuts: tuple[float, ...]) -> float:
            state = np.searchsorted(np.sort(cuts), levels, "right")
            means = np.bincount(state, weight * levels) / (np.bincount(state, weight) + 1e-300)
            return float(weight @ (levels - means[state]) ** 2)

        for count in range(2, min(len(places), 4)):
            cuts = min(combinations(widest, count - 1), key=misfit)
            state = np.searchsorted(np.sort(cuts), levels, "right")
            chance = self.variance * self.search.price * (len(places) - count)
            if np.diff(state).all() and misfit(cuts) <= chance + thresholds.SALIENT * misfit(()):
                return state
        return own

    @property
    def pattern(self) -> Pattern:
        if self.drift == "wandering":
            return "wandering"
        if not self.shape.kinks:
            return "drift"
        if any(kink.kind != "jump" for kink in self.shape.kinks):
            return "turn"
        states = self.states()
        visits = np.bincount(states)
        if visits.min() > 1:
            return "states"
        return "episode" if (states[::2] == states[0]).all() and len(states) % 2 else "step"

    @property
    def variance(self) -> float:
        """The long-run variance of what the shape leaves, to first order."""
        account = self.search.account(self.shape)
        left = account.left
        squares = left @ left + 1e-300
        correlation = np.clip(left[1:] @ left[:-1] / squares, 0, 0.98 * (account.steady.r > 0))
        plain = max(squares / max(len(left) - 1 - self.shape.size, 1), self.series.noise)
        return float(plain * (1 + correlation) / (1 - correlation)) + 1e-12

    def dating(self) -> Iterator[tuple[int, int, float]]:
        """For each break, by profile likelihood: the first and last cell in its 95% interval, and
        its probability by Schwarz's criterion."""
        kinks, variance = self.shape.kinks, self.variance
        edges = [0, *(kink.place for kink in kinks), len(self.series)]
        for low, kink, high in zip(edges, kinks, edges[2:]):
            deviance = self._profile(kink, low, high)[1:] / variance
            near = low + 1 + np.flatnonzero(deviance >= deviance.max() - INTERVAL_DEVIANCE)
            odds = (deviance.max() - thresholds.BREAK_PRICE * self.search.price) / 2
            yield min(near[0], kink.place), max(near[-1], kink.place), float(special.expit(odds))

    def _profile(self, kink: Kink, low: int, high: int) -> Array:
        """Between its neighbours, with the rest of the path as it is."""
        series, rest = self.series, self.shape.without(kink)
        if len(rest.kinks) < MOST_POLISHED:
            return np.asarray(
                series.gains(self.search.columns(rest))[KINDS.index(kink.kind)][low:high]
            )
        found, own = self.search.account(self.shape), slice(low, high)
        score = found.left * np.sqrt(series.information) + series.information * found.path
        at, ones = series.at[own], np.ones((high - low, 1))
        local = Series(
            series.time[own], at, score[own], series.information[own], series.rows[own], ones[:, :0]
        )
        line = np.column_stack([ones, at]) if "turn" in kink.kind else ones
        return np.asarray(local.gains(line)[KINDS.index(kink.kind)])


def trace_course(levels: Scores, direction: Array, change: Change, level: bool) -> Course:
    """The best account of the coefficient whose column is `direction`. `change` is a scan's own
    guess. Only the `level` may drift or turn."""
    fewest, time = levels.fewest, levels.time
    dates = np.flatnonzero(np.diff(time, prepend=-1))
    steps = [dates[places] for places in steps_in(levels.series(direction, dates, False), fewest)]
    ends = np.array([row for row in (change.start, change.stop) if 0 < row < len(time)], int)
    # Many times are merged into cells, which stay fine around every likely break.
    likely = np.searchsorted(dates, np.concatenate([ends, *steps]))
    near = np.add.outer(likely, NEAR if len(np.unique(likely)) < 3 * MOST_POLISHED else 0)
    most = MOST_CELLS if levels.whiten.effects is None else MOST_CELLS_WITH_UNITS // 3
    most = max([most, *(10 * len(rows) for rows in steps)])
    cells = np.union1d(levels.cells(direction, most), dates[near.clip(0, len(dates) - 1)])
    series = levels.series(direction, cells)
    guess, *options = (np.searchsorted(cells, rows).tolist() for rows in (ends, *steps))
    search = Search(series, fewest) if level else Search(series, fewest, KINDS[:1], change.df)
    account, constant = (
        search.account(search.best(options, Shape.of(guess))),
        search.account(Shape()),
    )
    lead, shape = constant.steady.cost - account.cost, account.shape
    if shape == Shape():  # should the scans raise an alarm all the same, it needs a description
        others = [other for other in search.known if other != shape]
        shape = min(others, key=search.cost, default=Shape.of([len(series) // 2]))
    if 0 < account.errors.r < 1 and any("turn" in kink.kind for kink in shape.kinks):
        # Where the level swings about its straight pieces, slight turns only trace those swings.
        salient = Salience(series, fewest).polished(shape)
        shape = shape if salient == Shape() else salient
    drift = _drift_of(shape, series)
    course = Course(
        search, replace(shape, alternating=False), search.account(shape).path, drift, account, lead
    )
    if search.few_times:
        return replace(course, lead=constant.steady.cost - search.cost(account.shape))
    if constant.steady.r > 0:
        own = search.account(Shape.of(guess) if guess else Shape((), 1))
        course = replace(
            course, deviance=constant.steady.cost - min(own.steady.cost, own.wandering.cost)
        )
    return unsettled(course) if level and account.errors.wanders else course


def _drift_of(shape: Shape, series: Series) -> DriftKind | None:
    if shape.degree > 1:
        return "curved"
    return "steady" if shape.degree and series.leaves_free(series.at) else None


def unsettled(course: Course) -> Course:
    """A level that never returns to its mean. It drifts if a smooth curve describes it, and
    otherwise it wanders."""
    search, account, series, n = course.search, course.account, course.series, len(course.series)
    signal = account.errors.signal_share(n)
    share = signal * (np.arange(n) <= np.clip(n // 6, 3, MOST_COSINES))
    smoothed = fft.idct(fft.dct(account.left / np.sqrt(series.information)) * share)
    shape = replace(account.shape, alternating=False)
    course = replace(course, shape=shape, path=account.path + smoothed, drift="curved", smooth=True)

    def unexplained(degree: int) -> float:
        left = search.account(replace(shape, degree=degree)).left
        return float(left @ left / np.sum(search.account(Shape()).left ** 2))

    df = signal.sum()
    if df < 2 + np.sqrt(n) and (account.errors.s == 1 or unexplained(3) < thresholds.SALIENT):
        return course
    if unexplained(1) < thresholds.SALIENT and not account.shape.kinks:
        return replace(course, drift="steady")
    return replace(course, shape=Salience(series, search.fewest).outline(), drift="wandering")
