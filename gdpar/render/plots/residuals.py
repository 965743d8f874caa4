"""The quantile residuals of the user's own model, against its fitted values and the normal law."""

from typing import Any

import numpy as np
from scipy import special

from gdpar.core.records import Panel
from gdpar.render import phrases
from gdpar.render.plots.style import ALARM, BLUE, INK, finish, legend

FEWEST_IN_A_BIN, MOST_BINS = 30, 12
POINTS = {"color": BLUE, "s": 7, "alpha": 0.5, "linewidths": 0}


def against_fitted(figure: Any, panel: Panel) -> None:
    trace, axes = panel.residuals, figure.subplots()
    axes.scatter(trace.fitted, trace.residual, **POINTS)
    axes.axhline(0, color=INK, linewidth=0.8)
    count = min(len(trace.fitted) // FEWEST_IN_A_BIN, MOST_BINS, len(np.unique(trace.fitted)))
    if count > 1:
        bins = np.array_split(np.argsort(trace.fitted, kind="stable"), count)
        at = [np.median(trace.fitted[rows]) for rows in bins]
        levels = np.array([np.quantile(trace.residual[rows], [0.5, 0.16, 0.84]) for rows in bins])
        axes.plot(at, levels[:, 0], color=ALARM, label="median")
        outer = axes.plot(at, levels[:, 1:], color=ALARM, linestyle="--", linewidth=1)
        outer[0].set_label("middle 68%, which should be ±1")
        legend(axes)
    finish(axes, f"fitted{phrases.scale(panel)}", "quantile residual")


def against_normal(figure: Any, panel: Panel) -> None:
    residual, axes = np.sort(panel.residuals.residual), figure.subplots()
    n, rank = len(residual), np.arange(1, len(residual) + 1)
    expected = special.ndtri((rank - 0.5) / n)
    lower, upper = special.ndtri(special.betaincinv(rank, n + 1 - rank, [[0.025], [0.975]]))
    band = {"facecolor": (INK, 0.14), "label": "95% range of each point, if the family is right"}
    axes.fill_between(expected, lower, upper, **band)
    axes.plot(expected, expected, color=INK, linewidth=0.8)
    axes.scatter(expected, residual, zorder=3, **POINTS)
    finish(axes, "normal quantile", "quantile residual")
    legend(axes)
