"""A panel's figures. None of them touches pyplot, and none grows with the row count."""

from collections.abc import Callable
from math import ceil
from typing import Any

from gdpar.core.errors import unknown
from gdpar.core.records import Panel
from gdpar.core.threads import SETTINGS
from gdpar.render import phrases
from gdpar.render.plots import conditions, model, regimes, residuals
from gdpar.render.plots.style import HEIGHT, WIDTH, Plot, wrapped

DRAW: dict[str, Callable[[Any, Panel], None]] = {
    "hom": conditions.deviations,
    "reg": regimes.windows,
    "clos": conditions.profile,
    "calibration": conditions.actual_against_expected,
    "residuals": residuals.against_fitted,
    "qq": residuals.against_normal,
    "groups": model.groups,
    "curves": model.curves,
}
ABSENT = {"groups": "the model has no groups", "curves": "the model has no smooth terms"}
ABSENT |= dict.fromkeys(("residuals", "qq"), "this report holds no residuals")


def available(panel: Panel) -> list[str]:
    """The plots for which the panel holds something to draw."""
    contents = {
        "hom": panel.hom.trace,
        "reg": panel.reg.trace,
        "clos": panel.clos.profile,
        "calibration": panel.calibration.trace,
        "residuals": panel.residuals,
        "qq": panel.residuals,
        "groups": any(part.reference is not None for part in panel.groups.values()),
        "curves": panel.curves,
    }
    return [name for name, content in contents.items() if content]


def plot(panel: Panel, which: str = "overview", titled: bool = True) -> Plot:
    with SETTINGS:  # another thread's HTML report draws under settings of its own
        return _overview(panel) if which == "overview" else _single(panel, which, titled)


def _single(panel: Panel, which: str, titled: bool) -> Plot:
    if not isinstance(which, str) or which not in DRAW:
        raise unknown("plot", which, ["overview", *DRAW])
    sizes = {
        "curves": model.curves_size(len(panel.curves)),
        "clos": (WIDTH, min(1.3 + 0.25 * len(panel.clos.profile), HEIGHT)),
    }
    figure = Plot(figsize=sizes.get(which, (WIDTH, HEIGHT)), layout="constrained")
    _fill(figure, panel, which, titled)
    return figure


def _overview(panel: Panel) -> Plot:
    names = [phrases.PLOTS[name] for name in panel.checks if name in phrases.PLOTS]
    names += ["groups"] * bool(panel.groups)
    rows = ceil(len(names) / 3)
    across = ceil(len(names) / rows)
    figure = Plot(figsize=(across * WIDTH, rows * (HEIGHT + 0.3) + 0.4), layout="constrained")
    headline = f"{phrases.verdict_word(panel)}: {phrases.consequence(panel)}"
    figure.suptitle(wrapped(headline, 42 * across), fontsize=12, fontweight="bold")
    for part, name in zip(figure.subfigures(rows, across, squeeze=False, wspace=0.03).flat, names):
        _fill(part, panel, name, titled=True)
    return figure


def _fill(figure: Any, panel: Panel, which: str, titled: bool) -> None:
    """Draw one plot or, where there is nothing to draw, the reason."""
    name = next((name for name, own in phrases.PLOTS.items() if own == which), "")
    condition = getattr(panel, which) if name else None
    if titled and condition:
        verdict = phrases.VERDICTS[condition.verdict]
        figure.suptitle(f"{name}, {phrases.TITLES[name]}: {verdict}", fontsize=10)
    elif titled and which == "groups":
        figure.suptitle("Each group's reference", fontsize=10)
    if which in available(panel):
        DRAW[which](figure, panel)
        return
    reason = condition.finding if condition else ABSENT[which]
    if not panel.convergence.converged:
        reason = panel.convergence.finding
    axes = figure.subplots()
    axes.set_axis_off()
    axes.text(0.5, 0.5, wrapped(reason, 44), ha="center", va="center", color="0.35")
