"""Plots of the fitted model: its smooth terms and its groups' references."""

from math import ceil
from typing import Any

from gdpar.core import words
from gdpar.core.records import GlobalVerdict, Panel
from gdpar.render import phrases
from gdpar.render.plots.style import ALARM, BLUE, HEIGHT, INK, WIDTH, finish, legend, literal

MOST_CURVES = 24
MOST_NAMED_GROUPS = 14


def _grid(count: int) -> tuple[int, int]:
    count = min(max(count, 1), MOST_CURVES)
    across = 2 if count == 4 else min(count, 3)
    return ceil(count / across), across


def curves_size(count: int) -> tuple[float, float]:
    rows, across = _grid(count)
    return (WIDTH, HEIGHT) if across == 1 else (3.6 * across, 2.6 * rows)


def curves(figure: Any, panel: Panel) -> None:
    shown = panel.curves[:MOST_CURVES]
    for number, curve in enumerate(shown, 1):
        axes = figure.add_subplot(*_grid(len(shown)), number)
        axes.fill_between(curve.at, curve.lower, curve.upper, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(curve.at, curve.estimate, color=BLUE)
        axes.axhline(0, color=INK, linewidth=0.6)
        axes.set_title(literal(curve.term, 40), fontsize=10)
        finish(axes, curve.variable, "effect, 95% band")
    if len(panel.curves) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(panel.curves):,} curves", fontsize=10)


def groups(figure: Any, panel: Panel) -> None:
    axes = figure.subplots()
    known = [(label, part) for label, part in panel.groups.items() if part.reference is not None]
    known.sort(key=lambda item: item[1].reference or 0.0)
    few = len(known) <= MOST_NAMED_GROUPS
    for invalid, style in (
        (False, {"marker": "o", "color": BLUE, "ms": 6 if few else 2.5, "label": "group"}),
        (
            True,
            {"marker": "X", "color": ALARM, "ms": 8 if few else 6, "label": "invalid on its own"},
        ),
    ):
        points = [
            (part.reference, rank)
            for rank, (_, part) in enumerate(known, 1)
            if (part.verdict == GlobalVerdict.INVALID) == invalid
        ]
        if points:
            axes.plot(*zip(*points), linestyle="", **style)
    if few:
        names = [literal(words.label(label), 22) for label, _ in known]
        axes.set_yticks(range(1, len(known) + 1), names)
        axes.set_ylim(0.4, len(known) + 0.6)
        axes.grid(axis="y", color="0.9")
    finish(axes, f"reference{phrases.scale(panel)}", "" if few else "groups, in order")
    if any(part.verdict == GlobalVerdict.INVALID for _, part in known):
        legend(axes)
