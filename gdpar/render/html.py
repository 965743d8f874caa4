"""The report as one HTML file that needs no network and no scripts."""

import re
import warnings
from base64 import b64encode
from functools import cache
from io import BytesIO
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup, escape

from gdpar.core.records import Panel
from gdpar.core.threads import SETTINGS
from gdpar.render import grids, phrases, plots

MOST_FURTHER_ALARMS = 3
MOST_CURVES = 12


def panel_html(panel: Panel, rows: bool = False, page: bool = True) -> str:
    """A whole page or, for a notebook, a fragment whose styles reach nothing outside it."""
    return _template().render(
        panel=panel,
        page=page,
        detailed=_further_alarms(panel)[:MOST_FURTHER_ALARMS],
        curves=[panel.but(curves=[curve]) for curve in panel.curves[:MOST_CURVES]],
        row_level=grids.row_level(panel) if rows else [],
    )


def _further_alarms(panel: Panel) -> list[tuple[str, Panel, str]]:
    """The parts' alarms that are too strong to be chance among so many, besides the one that the
    top level shows."""
    parts = phrases.parts(panel)
    return [
        (label, part, name)
        for label, part in parts.items()
        for name, condition in part.conditions.items()
        if condition.alarmed
        and (condition.pvalue or 0) * len(parts) <= panel.plan.alpha
        and condition.tests != panel.conditions[name].tests
    ]


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gdpar.render"),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        phrases=phrases, grids=grids, available=plots.available, image=_image
    )
    environment.filters["unbroken"] = _unbroken
    return environment.get_template("report.html")


def _printable(value: Any) -> Any:
    return value if isinstance(value, Markup) else phrases.printable(str(value))


def _unbroken(text: str) -> Markup:
    """Keeps each p-value and date on one line."""
    figures = r"\bp (?:&lt;|=) [\d.]+|\d{4}-\d\d-\d\d"
    safe = str(escape(_printable(text)))
    return Markup(re.sub(figures, r'<span class="gd-whole">\g<0></span>', safe))


def _image(panel: Panel, which: str) -> Markup:
    """A plot as a data address. Inside an image, the SVG's own styles and ids stay apart."""
    buffer = BytesIO()
    with SETTINGS, matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # a report looks the same whatever the analyst's style
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gdpar"})
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        figure = plots.plot(panel, which, titled=False)
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return Markup(f"data:image/svg+xml;base64,{b64encode(buffer.getvalue()).decode()}")
