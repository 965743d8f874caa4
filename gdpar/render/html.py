"""The report as one HTML file that needs no network and no scripts."""

import warnings
from base64 import b64encode
from functools import cache
from io import BytesIO
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup

from gdpar.core.records import GlobalVerdict, Panel
from gdpar.render import grids, phrases, plots

MOST_DETAILED_PARTS = 3
MOST_CURVES = 12


def panel_html(panel: Panel, rows: bool = False, page: bool = True) -> str:
    """A whole page or, for a notebook, a fragment whose styles reach nothing outside it."""
    parts = phrases.parts(panel)
    # Among many parts some are invalid by chance, so they get room only if the whole is in doubt.
    in_doubt = any(condition.alarmed for condition in panel.conditions.values())
    invalid = [item for item in parts.items() if item[1].verdict == GlobalVerdict.INVALID]
    return _template().render(
        panel=panel,
        page=page,
        detailed=invalid[:MOST_DETAILED_PARTS] if in_doubt else [],
        curves=[panel.but(curves=[curve]) for curve in panel.curves[:MOST_CURVES]],
        row_level=grids.row_level(panel) if rows else [],
    )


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
    return environment.get_template("report.html")


def _printable(value: Any) -> Any:
    return value if isinstance(value, Markup) else phrases.printable(str(value))


def _image(panel: Panel, which: str) -> Markup:
    """A plot as a data address. Inside an image, the SVG's own styles and ids stay apart."""
    buffer = BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # a report looks the same whatever the analyst's style
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gdpar"})
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        figure = plots.plot(panel, which, titled=False)
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return Markup(f"data:image/svg+xml;base64,{b64encode(buffer.getvalue()).decode()}")
