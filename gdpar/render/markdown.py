"""The report as Markdown, for a model card."""

import re

from gdpar.core.records import Condition, Panel
from gdpar.render import grids, phrases
from gdpar.render.grids import Grid

# All that could start markup, mathematics or a link. "p < 0.001" and snake_case cannot.
_SPECIAL = re.compile(r"[\\`*\[\]|&~$#@]|<(?! )|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def _text(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", phrases.printable(text))


def _table(grid: Grid) -> str:
    lines = [list(map(_text, row)) for row in (grid.header, *grid.rows)]
    lines.insert(1, ["---"] * len(grid.header))
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    return f"{_text(grid.caption)}:\n\n{table}" if grid.caption else table


def _items(entries: list[tuple[str, str]]) -> str:
    """Each item opens with our own word, so that no user's text stands at the start of a line."""
    return "\n".join(f"- **{name}:** {_text(text)}" for name, text in entries)


def panel_markdown(panel: Panel, rows: bool = False) -> str:
    verdicts = [
        [f"{name}, {phrases.TITLES[name]}", phrases.VERDICTS[c.verdict], c.finding]
        for name, c in panel.checks.items()
    ]
    advice = [("Next", step) for step in phrases.next_steps(panel)]
    blocks = [
        "## Validity report",
        f"**{phrases.verdict_word(panel)}:** {_text(phrases.consequence(panel))}",
        _table(Grid("", ["Condition", "Verdict", "Finding"], verdicts)),
        _items(
            [
                *advice,
                *(("Override", text) for text in phrases.overrides(panel)),
                *(("Note", note.text) for note in panel.notes),
                ("Fit", " ".join(phrases.status(panel))),
            ]
        ),
    ]
    for name, condition in panel.checks.items():
        blocks += _condition(name, condition, panel)
    if listing := grids.parts(panel):
        blocks += [f"### By {phrases.part_kind(panel)}", phrases.UNCORRECTED]
        blocks += map(_table, [*grids.tally(panel), listing[0].first()])
    blocks += ["### Record", _items(list(grids.record(panel).items()))]
    blocks += map(_table, grids.row_level(panel) if rows else [])
    return "\n\n".join(blocks) + "\n"


def _condition(name: str, condition: Condition, panel: Panel) -> list[str]:
    tables = [*grids.consequences(condition, panel), *grids.tests(condition)]
    body = list(
        filter(
            None,
            [
                _items(list(phrases.facts(condition, panel.plan.alpha).items())),
                *map(_table, tables),
            ],
        )
    )
    return [f"### {name}, {phrases.TITLES[name]}", *body] if body else []
