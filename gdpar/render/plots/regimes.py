"""The plot of REG: window references over time, above the probability of a change."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker

from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.core.errors import InputError
from gdpar.core.records import Panel
from gdpar.core.times import instants
from gdpar.render import phrases
from gdpar.render.plots.style import ALARM, BLUE, INK, finish, legend, literal


def windows(figure: Any, panel: Panel) -> None:
    reg, trace = panel.reg, panel.reg.trace
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    dated = [time for found in reg.breaks for time in (found.time, found.lower, found.upper)]
    parts: list[Any] = [
        trace.change_time,
        trace.time,
        [] if trace.course is None else trace.course_time,
    ]
    at = _positions(bottom, [*chain(*parts), *dated], trace.time.dtype)
    changes, middles, along, rest = np.split(at, np.cumsum(list(map(len, parts))))
    reach = 1.96 * trace.se
    top.fill_between(
        middles, trace.reference - reach, trace.reference + reach, color=BLUE, alpha=0.2, lw=0
    )
    top.plot(middles, trace.reference, ".-", color=BLUE, lw=1.2, ms=4, label="window (95%)")
    top.axhline(trace.pooled, color=INK, linestyle="--", linewidth=0.9, label="pooled")
    breaks = rest.reshape(-1, 3)
    for time, lower, upper in breaks:
        for axes in (top, bottom):
            axes.axvspan(lower, upper, color=ALARM, alpha=0.15, linewidth=0)
        top.axvline(time, color=ALARM, linewidth=0.9)
    if trace.course is not None:
        name = f"{reg.drift.kind} drift" if reg.pattern == "drift" and reg.drift else reg.pattern
        top.plot(along, trace.course, color=ALARM, linewidth=1.8, label=name)
    elif len(breaks) and len(reg.populations) == len(breaks) + 1:
        ends = [at.min(), *breaks[:, 0], at.max()]
        levels = [population.reference.estimate for population in reg.populations]
        top.hlines(levels, ends[:-1], ends[1:], color=ALARM, linewidth=1.8, label="regime")
    bottom.vlines(changes, 0, trace.change_probability, color=INK, linewidth=1.4)
    bottom.set_ylim(0, 1)
    bottom.set_yticks([0, 1])
    finish(top, y=f"reference{phrases.scale(panel)}")
    finish(bottom, str(trace.time.name or "time"), "P(change)")
    legend(top)
    figure.align_ylabels()


def _positions(axes: Any, times: list[Any], dtype: Any) -> Array:
    """Times of any kind as numbers, with ticks that read as the user wrote them."""
    values = pd.Series(times, dtype=dtype if isinstance(dtype, pd.CategoricalDtype) else None)
    try:
        values = instants(values)
    except InputError:  # these few labels do not show their order; they are listed in it
        values = values.astype(pd.CategoricalDtype(values.unique()))
    if isinstance(values.dtype, pd.CategoricalDtype):
        names = dict(enumerate(literal(words.label(name), 12) for name in values.cat.categories))
        axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
        axes.xaxis.set_major_formatter(lambda code, _: names.get(code, ""))
        return np.asarray(values.cat.codes, float)
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if values.dtype.kind == "m":
        axes.xaxis.set_major_formatter("{x:g} d")
        return np.asarray(values / pd.Timedelta(days=1))
    if values.dtype.kind == "M" or pd.api.types.infer_dtype(values) == "date":
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return np.asarray(dates.date2num(pd.to_datetime(values).dt.tz_localize(None)))
    numbers = np.asarray(values, float)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=not (numbers % 1).any()))
    return numbers
