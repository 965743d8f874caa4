"""The sentences of a panel, shared by the text, Markdown and HTML reports."""

import unicodedata

from gdpar.core import words
from gdpar.core.records import Condition, GlobalVerdict, Panel, Verdict

TITLES = {"HOM": "one population", "REG": "one regime", "CLOS": "ordinary tail"}
VERDICTS = {
    Verdict.PASS: "Pass",
    Verdict.CAUTION: "Caution",
    Verdict.FAIL: "FAIL",
    Verdict.NOT_ASSESSED: "Not assessed",
}


def printable(text: str) -> str:
    """Control characters in users' names, which could restyle a terminal, shown as escapes."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf") else c for c in text)


def verdict_word(panel: Panel) -> str:
    return panel.verdict.replace("_", " ").upper()


def consequence(panel: Panel) -> str:
    """What the verdict means for the reference."""
    subject = "the references" if panel.reference is None else _reference(panel)
    conditions = panel.conditions
    if panel.verdict == GlobalVerdict.NOT_ASSESSED:
        return "no condition could be tested" if panel.convergence.converged else "the fit failed"
    if panel.verdict == GlobalVerdict.INVALID:
        failed = [name for name, c in conditions.items() if c.verdict == Verdict.FAIL]
        if not failed:
            return f"two conditions cast doubt on {subject}"
        if panel.reference is None or not all(conditions[name].populations for name in failed):
            return f"{words.listed(failed)} fails, so do not rely on {subject}"
        return f"{subject} {'; it also '.join(_effect(n, conditions[n]) for n in failed)}"
    doubts = [name for name, c in conditions.items() if c.verdict == Verdict.CAUTION]
    if doubts:
        return f"{doubts[0]} casts some doubt on {subject}"
    untested = [name for name, c in conditions.items() if c.verdict == Verdict.NOT_ASSESSED]
    if untested:
        return f"nothing speaks against {subject}, but {words.listed(untested)} went untested"
    return f"nothing speaks against {subject}"


def _reference(panel: Panel) -> str:
    assert panel.reference is not None
    scale = "" if panel.link == "identity" else f" ({panel.link} scale)"
    errors = [p.reference.se for c in panel.conditions.values() for p in c.populations]
    return f"the reference {words.number(panel.reference, min(errors, default=None))}{scale}"


def _effect(name: str, condition: Condition) -> str:
    parts = len(condition.populations)
    if name == "CLOS":
        return f"mixes the bulk with a foreign subgroup of {condition.populations[-1].rows:,} rows"
    kind = "sub-populations" if name == "HOM" else "regimes"
    return (
        f"averages {words.count(parts)} {kind} and describes {'neither' if parts == 2 else 'none'}"
    )


def details(name: str, condition: Condition) -> list[str]:
    """The lines under a condition's finding: each population, and any override."""
    lines = []
    for population in condition.populations[:8]:
        reference = words.number(population.reference.estimate, population.reference.se)
        changed = [f"{term} {value:.3g}" for term, value in population.coefficients.items()]
        slopes = f"; slope of {words.listed(changed, 4)}" if changed else ""
        lines.append(f"{population.label} ({population.share:.0%}): reference {reference}{slopes}")
    if column := getattr(condition, "explaining_column", None):
        lines.append(f"the column {column} explains the classes")
    if condition.overridden:
        computed = VERDICTS[condition.overridden.computed]
        lines.append(f"overridden from {computed}: {condition.overridden.reason}")
    return lines


def status(panel: Panel) -> list[str]:
    """Sentences on identifiability, convergence, the rows, and how far to trust the panel."""
    checked, fit, rows = panel.identifiability, panel.convergence, panel.rows
    sentences = []
    if checked.verdict == Verdict.PASS:
        sentences.append("Identifiable.")
    elif checked.verdict == Verdict.CAUTION:
        sentences.append(f"Identifiability caution: {checked.finding}.")
    figures = [f"{name} {words.number(value)}" for name, value in fit.details.items()]
    figures += [f"dormant: {words.listed(fit.dormant)}"] if fit.dormant else []
    sentences.append(
        fit.finding[0].upper() + fit.finding[1:] + (f" ({', '.join(figures)})." if figures else ".")
    )
    units = f" from {rows.units:,} units" if rows.units else ""
    gaps = ", ".join(f"{name} {count:,}" for name, count in rows.gaps.items())
    dropped = f"{rows.dropped:,} dropped (gaps: {gaps})" if rows.dropped else "none dropped"
    sentences.append(f"{rows.used:,} rows used{units}, {dropped}.")
    if panel.plan.rules == "literal":
        sentences.append("Literal rules: uncalibrated, for comparison only.")
    if panel.exploratory:
        sentences.append("Exploratory: this analysis was chosen after seeing the data.")
    return sentences


def next_steps(panel: Panel) -> list[str]:
    return [c.remedy for c in panel.conditions.values() if c.alarmed and c.remedy]


def parts(panel: Panel) -> dict[str, Panel]:
    """The panels of the coordinates and groups by name, those with an alarm first."""
    named = panel.coordinates | {words.label(k): part for k, part in panel.groups.items()}
    return dict(sorted(named.items(), key=lambda item: item[1].verdict != GlobalVerdict.INVALID))
