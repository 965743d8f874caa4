"""The panel as plain text, 80 columns wide."""

import textwrap

from gdpar.core import words
from gdpar.core.records import Panel
from gdpar.render import phrases

WIDTH = 80
MOST_PARTS, MOST_NOTES = 8, 3


def wrap(text: str, lead: str = "", indent: int | None = None) -> list[str]:
    hanging = " " * (len(lead) if indent is None else indent)
    # No line may break inside "p < 0.001".
    glued = phrases.printable(text).replace("p < ", "p\xa0<\xa0").replace("p = ", "p\xa0=\xa0")
    lines = textwrap.wrap(
        glued, WIDTH, initial_indent=lead, subsequent_indent=hanging, break_on_hyphens=False
    )
    return [line.replace("\xa0", " ") for line in lines]


def panel_text(panel: Panel) -> str:
    lines = [*wrap(phrases.consequence(panel), f"{phrases.verdict_word(panel)}: ", 2), ""]
    for name, condition in panel.checks.items():
        lead = f"{name:6}{phrases.TITLES[name]:16}{phrases.VERDICTS[condition.verdict]:14}"
        lines += wrap(condition.finding, lead)
        for detail in phrases.details(name, panel):
            lines += wrap(detail, " " * len(lead), len(lead) + 2)
    lines += wrap(" ".join(phrases.status(panel)))
    lines += _parts(panel)
    steps = [line for text in phrases.next_steps(panel) for line in wrap(text, "Next: ")]
    for block in filter(None, (_notes(panel), steps)):
        lines += ["", *block]
    return "\n".join(lines)


def _notes(panel: Panel) -> list[str]:
    lines = [line for note in panel.notes[:MOST_NOTES] for line in wrap(note.text, "Note: ")]
    if rest := panel.notes[MOST_NOTES:]:
        kinds = words.listed(dict.fromkeys(note.kind.replace("_", " ") for note in rest), 9)
        lines += wrap(f"and {len(rest)} more in report.notes: {kinds}.", " " * 6)
    return lines


def _parts(panel: Panel) -> list[str]:
    parts = phrases.parts(panel)
    if not parts:
        return []
    lines = [
        "",
        f"{'Each on its own, uncorrected':36}" + "".join(f"{name:14}" for name in panel.conditions),
    ]
    for name, part in list(parts.items())[:MOST_PARTS]:
        verdicts = "".join(f"{phrases.VERDICTS[c.verdict]:14}" for c in part.conditions.values())
        lines.append(f"  {phrases.printable(name):33.33} {verdicts}")
    if len(parts) > MOST_PARTS:
        lines.append(f"  and {len(parts) - MOST_PARTS:,} more")
    return [line.rstrip() for line in lines]
