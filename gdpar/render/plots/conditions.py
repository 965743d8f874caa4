"""The plots of HOM, CLOS and calibration."""

from typing import Any

import numpy as np

from gdpar.core.records import Panel
from gdpar.render import phrases
from gdpar.render.plots.style import ALARM, BLUE, COLOURS, INK, finish, legend, literal

MOST_COVARIATES = 12


def deviations(figure: Any, panel: Panel) -> None:
    trace, axes = panel.hom.trace, figure.subplots()
    counts = np.atleast_2d(trace.counts)
    names = [population.label for population in panel.hom.populations]
    if len(names) != len(counts):
        names = [f"class {k + 1}" for k in range(len(counts))] if len(counts) > 1 else ["observed"]
    left, widths = trace.edges[:-1], np.diff(trace.edges)
    for count, top, name, colour in zip(counts, counts.cumsum(axis=0), names, COLOURS):
        style = {
            "color": colour,
            "edgecolor": "white",
            "linewidth": 0.4,
            "label": literal(name, 16),
        }
        axes.bar(left, count, widths, top - count, align="edge", **style)
    band = {"facecolor": (INK, 0.14), "edgecolor": INK, "linewidth": 0.7, "zorder": 2}
    axes.fill_between(left + widths / 2, trace.lower, trace.upper, label="one population", **band)
    axes.set_ylim(0, 1.05 * max(counts.sum(axis=0).max(), trace.upper.max(), 1))
    finish(axes, "deviation from the fitted mean (sd)", trace.among)
    legend(axes)


def profile(figure: Any, panel: Panel) -> None:
    clos, axes = panel.clos, figure.subplots()
    shown = sorted(clos.profile, key=lambda c: -abs(c.difference.estimate))[:MOST_COVARIATES]
    colour = ALARM if clos.alarmed else BLUE
    for row, contrast in enumerate(shown):
        found = contrast.difference
        axes.plot([found.lower, found.upper], [row, row], color=colour, linewidth=2)
        apart = found.lower > 0 or found.upper < 0
        axes.plot(found.estimate, row, "o", color=colour, mfc=colour if apart else "white")
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_yticks(range(len(shown)), [literal(contrast.covariate, 22) for contrast in shown])
    axes.set_ylim(len(shown) - 0.4, -0.6)
    # A fixed least width keeps trivial differences looking trivial.
    axes.set_xlim(min(axes.get_xlim()[0], -1), max(axes.get_xlim()[1], 1))
    if len(clos.profile) > len(shown):
        axes.set_title(
            f"the {len(shown)} largest of {len(clos.profile):,}", fontsize=8.5, loc="left"
        )
    finish(axes, f"{'subgroup' if clos.members else 'extremes'} less bulk (sd), 95% interval")
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False)
    axes.grid(axis="y", color="0.92")


def actual_against_expected(figure: Any, panel: Panel) -> None:
    trace, axes = panel.calibration.trace, figure.subplots()
    colour = ALARM if panel.calibration.alarmed else BLUE
    axes.errorbar(trace.expected, trace.actual, 1.96 * trace.se, fmt="o", color=colour, zorder=3)
    low, high = np.sort([*axes.get_xlim(), *axes.get_ylim()])[[0, -1]]
    axes.plot([low, high], [low, high], color=INK, linewidth=0.8, label="a perfect match")
    axes.set(xlim=(low, high), ylim=(low, high))
    scale = phrases.scale(panel) * trace.linked
    finish(axes, f"expected{scale}", f"actual{scale}")
    legend(axes)
