"""A refit's printed overview."""

import pandas as pd

from gdpar.core import words
from gdpar.core.records import Panel
from gdpar.render.summary import frame_text
from gdpar.render.text import panel_text, wrap


def refit_text(summary: str, before_after: pd.DataFrame, panel: Panel) -> str:
    figures = frame_text(before_after[["rows", "estimate", "lower", "upper", "verdict"]])
    meanings = [
        line
        for text, labels in before_after.groupby("describes", sort=False).groups.items()
        for line in wrap(f"{words.listed(map(words.label, labels))}: {text}")
    ]
    return "\n".join([*wrap(summary), "", figures, "", *meanings, "", panel_text(panel)])
