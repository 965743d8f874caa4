"""The sentences of a panel, shared by the text, Markdown and HTML reports."""

import re
import unicodedata

from gdpar.core import words
from gdpar.core.records import (
    Calibration,
    Clos,
    Condition,
    GlobalVerdict,
    Hom,
    Panel,
    Population,
    Verdict,
)

TITLES = {
    "HOM": "one population",
    "REG": "one regime",
    "CLOS": "ordinary tail",
    "CAL": "calibration",
    "OVER": "overlap",
}
PLOTS = {"HOM": "hom", "REG": "reg", "CLOS": "clos", "CAL": "calibration"}
VERDICTS = {
    Verdict.PASS: "Pass",
    Verdict.CAUTION: "Caution",
    Verdict.FAIL: "FAIL",
    Verdict.NOT_ASSESSED: "Not assessed",
}
QUESTIONS = {
    "HOM": "Are there hidden sub-populations with references of their own?",
    "REG": "Do one reference and one set of coefficients hold over the whole period?",
    "CLOS": "Are the extreme individuals the tail of the same population, or a foreign subgroup?",
    "CAL": "Do the predictions match the outcomes: overall, in slope, and in every segment?",
    "OVER": "Do rows with like covariates differ in their treatment?",
}
CAPTIONS = {
    "hom": "Individuals' deviations, and the 95% range of counts from one population.",
    "reg": "The reference in sliding windows, at the pooled covariates, with its fitted course, "
    "any breaks and their intervals. Below, the probability that a new regime starts at each time.",
    "clos": "How the most deviant individuals differ from the rest in each covariate. A filled "
    "point's interval excludes zero.",
    "calibration": "The mean outcome against the mean prediction, in bins of the predictions. The "
    "95% intervals take the rows as independent.",
    "groups": "Each group's reference.",
    "curves": "Each smooth about its mean, or a varying coefficient, on the link scale.",
}
UNCORRECTED = (
    "Unlike the verdicts at the top, these are not corrected for their number: among many, a few "
    "alarms are chance."
)
MOST_POPULATIONS = 8
MOST_MEMBERS = 500


def printable(text: str) -> str:
    """Control characters in users' names, which could restyle a terminal, shown as escapes."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf") else c for c in text)


def verdict_word(panel: Panel) -> str:
    return panel.verdict.replace("_", " ").upper()


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def scale(panel: Panel) -> str:
    return "" if panel.link == "identity" else f" ({panel.link} scale)"


def marks(panel: Panel) -> list[str]:
    """What a reader must know before quoting the verdict."""
    flags = {
        "overridden": overrides(panel),
        "exploratory": panel.exploratory,
        "uncalibrated": panel.plan.rules == "literal",
    }
    return [mark for mark, applies in flags.items() if applies]


def consequence(panel: Panel) -> str:
    """What the verdict means for the reference."""
    subject = "the references" if panel.reference is None else _reference(panel)
    conditions = panel.checks
    if panel.calibration.verdict == Verdict.FAIL:
        others = [name for name, c in panel.conditions.items() if c.verdict == Verdict.FAIL]
        too = f"; {words.listed(others)} fail{'s' * (len(others) == 1)} too" * bool(others)
        return f"the predictions miss the outcomes, so do not rely on {subject}{too}"
    if panel.overlap and panel.overlap.verdict == Verdict.FAIL:
        return f"the covariates all but decide the treatment, so do not rely on {subject}"
    if panel.verdict == GlobalVerdict.NOT_ASSESSED:
        fit = panel.convergence
        return "no condition could be tested" if fit.converged else fit.finding
    if panel.verdict == GlobalVerdict.INVALID:
        failed = [name for name, c in conditions.items() if c.verdict == Verdict.FAIL]
        if not failed:
            return f"two conditions cast doubt on {subject}"
        if failed == ["REG"] and panel.reference is not None and (moving := _movement(panel)):
            return f"{subject} averages over {moving}"
        if panel.reference is None or not all(_divides_mean(panel, name) for name in failed):
            verb = "fails" if len(failed) == 1 else "fail"
            return f"{words.listed(failed)} {verb}, so do not rely on {subject}"
        effects = words.listed(_effect(name, conditions[name]) for name in failed)
        effects = re.sub("(,| and) averages", r"\1", effects)
        if failed == ["CLOS"] or len(failed) > 1:
            return f"{subject} {effects}"
        pair = len(conditions[failed[0]].populations) == 2
        return f"{subject} {effects} and describes {'neither' if pair else 'none'}"
    doubts = [name for name, c in conditions.items() if c.verdict == Verdict.CAUTION]
    if doubts:
        cause = "poor overlap" if doubts[0] == "OVER" else doubts[0]
        return f"{cause} casts some doubt on {subject}"
    untested = [name for name, c in conditions.items() if c.verdict == Verdict.NOT_ASSESSED]
    if untested := [name for name in untested if name != "REG" or panel.reg.applies]:
        return f"nothing speaks against {subject}, but {words.listed(untested)} went untested"
    return f"nothing speaks against {subject}"


def _movement(panel: Panel) -> str | None:
    """Where the mean's reference keeps moving, how."""
    reg = panel.reg
    if reg.tests != next(iter(panel.coordinates.values()), panel).reg.tests:
        return None
    if reg.drift and reg.drift.kind == "wandering":
        return "a wandering level"
    return "a trend that turns" if reg.pattern == "turn" else "a drift" if reg.drift else None


def _divides_mean(panel: Panel, name: str) -> bool:
    """Whether a condition lists populations of the mean, rather than of another coordinate."""
    populations = panel.conditions[name].populations
    mean = next(iter(panel.coordinates.values()), panel)
    return bool(populations) and populations == mean.conditions[name].populations


def _reference(panel: Panel) -> str:
    assert panel.reference is not None
    errors = [p.reference.se for c in panel.conditions.values() for p in c.populations]
    figure = words.number(panel.reference, min(errors, default=None))
    return f"the {_estimand(panel)} {figure}{scale(panel)}"


def _estimand(panel: Panel) -> str:
    return "effect" if panel.overlap else "reference"


def _effect(name: str, condition: Condition) -> str:
    if name == "CLOS":
        return f"mixes the bulk with a foreign subgroup of {condition.populations[-1].rows:,} rows"
    kind = "sub-populations" if name == "HOM" else "regimes"
    kind = "states" if getattr(condition, "pattern", None) == "states" else kind
    return f"averages {words.count(len(condition.populations))} {kind}"


def details(name: str, panel: Panel) -> list[str]:
    """The lines under a condition's finding: each population, and any override."""
    condition = panel.checks[name]
    lines, populations = [], condition.populations
    # Slopes given for the first population alone are also those that all of them share.
    shared = all(p.coefficients == populations[0].coefficients for p in populations)
    shared |= name != "CLOS" and not any(p.coefficients for p in populations[1:])
    for population in populations[:MOST_POPULATIONS]:
        reference = words.number(population.reference.estimate, population.reference.se)
        slopes = f"; {_slopes(population)}" if population.coefficients and not shared else ""
        share = words.share(population.share)
        lines.append(f"{population.label} ({share}): {_estimand(panel)} {reference}{slopes}")
    if len(populations) > MOST_POPULATIONS:
        lines.append(f"and {len(populations) - MOST_POPULATIONS} more")
    if shared and populations and populations[0].coefficients:
        lines.append(f"within each, {_slopes(populations[0])}")
    if column := getattr(condition, "explaining_column", None):
        lines.append(f"the column {column} explains the classes")
    return lines + _override(condition)


def _slopes(population: Population) -> str:
    changed = [f"{term} {value:.3g}" for term, value in population.coefficients.items()]
    return f"slope of {words.listed(changed, 4)}"


def _override(condition: Condition) -> list[str]:
    old = condition.overridden
    return [f"overridden from {VERDICTS[old.computed]}: {old.reason}"] if old else []


def overrides(panel: Panel) -> list[str]:
    return [f"{name} {line}" for name, c in panel.checks.items() for line in _override(c)]


def facts(condition: Condition, alpha: float) -> dict[str, str]:
    """A condition's figures beyond its finding, by name."""
    found: dict[str, str | None] = {}
    if condition.pvalue is not None:
        found["Evidence"] = f"{words.pvalue(condition.pvalue)}, corrected over its tests"
        passed = condition.verdict == Verdict.PASS and not condition.overridden
        if passed and condition.pvalue <= alpha:
            found["Evidence"] = f"{found['Evidence']}; what it shows is too small to matter"
    if condition.size:
        found["Size"] = f"{condition.size:.2f} residual sd"
    found["Explained by"] = condition.explained_by
    if isinstance(condition, Hom):
        if condition.bic_difference is not None:
            found["BIC difference"] = f"{condition.bic_difference:+,.1f} (classes if well over 0)"
        if condition.silhouette is not None:
            found["Silhouette"] = f"{condition.silhouette:.2f}"
        found["Explaining column"] = condition.explaining_column
    if isinstance(condition, Calibration):
        found["Predictions"] = condition.basis
        if slope := condition.slope:
            found["Slope"] = f"{slope.estimate:.2f} ({slope.lower:.2f} to {slope.upper:.2f})"
        if worst := condition.segment:
            found["Worst segment"] = (
                f"{worst.rule} ({worst.rows:,} rows): predicted {words.number(worst.expected)}, "
                f"actual {words.number(worst.actual)}, {words.pvalue(worst.pvalue)}"
            )
    if isinstance(condition, Clos):
        found["Subgroup's rows"] = words.listed(map(words.label, condition.members), MOST_MEMBERS)
    return {name: text for name, text in found.items() if text}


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
    sentences.append(sentence(fit.finding + f" ({', '.join(figures)})" * bool(figures)))
    units = f" from {rows.units:,} units" if rows.units else ""
    gaps = ", ".join(f"{name} {count:,}" for name, count in rows.gaps.items())
    dropped = f"{rows.dropped:,} dropped" if rows.dropped else "none dropped"
    dropped += f" (gaps: {gaps})" if gaps else ""
    sentences.append(f"{rows.used:,} rows used{units}, {dropped}.")
    if panel.plan.rules == "literal":
        sentences.append("Literal rules: uncalibrated, for comparison only.")
    if panel.exploratory:
        sentences.append("Exploratory: this analysis was chosen after seeing the data.")
    return sentences


def next_steps(panel: Panel) -> list[str]:
    steps = [c.remedy for c in panel.checks.values() if c.alarmed and c.remedy]
    mendable = any(note.fix for note in panel.notes) and not panel.exploratory
    return steps + ["fit.improve() applies the fixes that predict new rows better."] * mendable


def part_kind(panel: Panel) -> str:
    kinds = {"coordinate": panel.coordinates, "group": panel.groups}
    return " and ".join(kind for kind, present in kinds.items() if present)


def parts(panel: Panel) -> dict[str, Panel]:
    """The panels of the coordinates and groups by name: the strongest alarm first, then the rest
    in their own order."""

    def urgency(item: tuple[str, Panel]) -> tuple[bool, float]:
        alarms = [c.pvalue or 0.0 for c in item[1].conditions.values() if c.alarmed]
        return item[1].verdict != GlobalVerdict.INVALID, min(alarms, default=2.0)

    named = panel.coordinates | {words.label(k): part for k, part in panel.groups.items()}
    return dict(sorted(named.items(), key=urgency))
