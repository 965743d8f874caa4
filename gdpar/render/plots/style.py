"""What all the plots share."""

import textwrap
from io import BytesIO
from typing import Any

from matplotlib.figure import Figure

from gdpar.render.phrases import printable

WIDTH, HEIGHT = 4.7, 3.1  # inches: small enough to stay legible on a phone
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#999999"]
BLUE, ALARM, INK = COLOURS[0], COLOURS[5], "#222222"


class Plot(Figure):
    """A figure that a notebook shows even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def literal(text: str, most: int = 48) -> str:
    """A user's name, kept out of Matplotlib's mathtext and short enough to leave room to plot."""
    shown = printable(text)
    return (shown if len(shown) <= most else f"{shown[: most - 1]}…").replace("$", r"\$")


def wrapped(text: str, width: int) -> str:
    lines = textwrap.wrap(printable(text), width, max_lines=10)
    return "\n".join(literal(line, width) for line in lines)


def finish(axes: Any, x: str = "", y: str = "") -> None:
    axes.set_xlabel(literal(x, 64), fontsize=9)
    axes.set_ylabel(literal(y), fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8.5)


def legend(axes: Any) -> None:
    """Above the axes, where it hides nothing."""
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        fontsize=8.5,
        borderaxespad=0.1,
        borderpad=0.1,
        handlelength=1.4,
        columnspacing=1.2,
    )
