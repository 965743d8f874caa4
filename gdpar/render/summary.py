"""A fit's printed overview."""

import pandas as pd

from gdpar.core.records import Panel
from gdpar.render.phrases import printable
from gdpar.render.text import panel_text


class Text(str):
    """Text that shows as itself at a prompt or in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def frame_text(frame: pd.DataFrame) -> str:
    safe = frame.rename(index=lambda label: printable(str(label)))
    formats = {"df": "{:.0f}".format, "pvalue": "{:.2g}".format, "edf": "{:.1f}".format}
    return str(
        safe.to_string(
            formatters=formats, float_format="{:.6g}".format, max_rows=60, index_names=False
        )
    )


def summary_text(panel: Panel, facts: list[str], frames: dict[str, pd.DataFrame]) -> Text:
    source = panel.provenance
    head = [source.model, f"family {source.family}, path {source.source}", source.weights, *facts]
    sections = [
        "\n".join(printable(line) for line in head if line),
        *(f"{title}\n{frame_text(frame)}" for title, frame in frames.items() if len(frame)),
        panel_text(panel),
    ]
    return Text("\n\n".join(filter(None, sections)))
