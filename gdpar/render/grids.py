"""A panel's tables as plain text cells, shared by the Markdown and HTML reports."""

from collections import Counter
from dataclasses import dataclass
from math import floor, log10

import numpy as np
import pandas as pd

from gdpar.core import words
from gdpar.core.records import Clos, Condition, Estimate, Panel, Reg
from gdpar.render import phrases

MOST_ROWS = 20


@dataclass(frozen=True)
class Grid:
    caption: str
    header: list[str]
    rows: list[list[str]]

    def first(self, most: int = MOST_ROWS) -> Grid:
        if len(self.rows) <= most:
            return self
        caption = f"{self.caption} (the first {most} of {len(self.rows):,})"
        return Grid(caption, self.header, self.rows[:most])


def _number(value: float | None) -> str:
    return "" if value is None else words.number(value)


def _p(value: float | None) -> str:
    return "" if value is None else words.pvalue(value).removeprefix("p ").removeprefix("= ")


def _aligned(value: float | None, precision: float) -> str:
    """To two digits of `precision`, so that the decimal points of a column line up."""
    if value is None or not (1e-7 < precision < 1e9 and abs(value) < 1e13):
        return _number(value)
    return f"{value:z.{max(1 - floor(log10(precision)), 0)}f}"


def _estimate(found: Estimate, precision: float) -> list[str]:
    value, lower, upper = (
        _aligned(figure, precision) for figure in (found.estimate, found.lower, found.upper)
    )
    return [value, f"{lower} to {upper}"]


def _filled(caption: str, header: list[str], rows: list[list[str]]) -> list[Grid]:
    """The table without its empty columns, or nothing where it has no rows."""
    used = [j for j in range(len(header)) if any(row[j] for row in rows)]
    kept = [[row[j] for j in used] for row in rows]
    return [Grid(caption, [header[j] for j in used], kept)] if rows else []


def consequences(condition: Condition, panel: Panel) -> list[Grid]:
    """What an alarm found: the breaks, each population, and the subgroup's profile."""
    populations = condition.populations
    breaks = [
        [
            words.label(found.time),
            " to ".join(dict.fromkeys(map(words.label, found.interval))),
            f"{found.probability:.2f}",
            found.kind,
        ]
        for found in (condition.breaks if isinstance(condition, Reg) else [])
    ]
    finest = min((p.reference.se for p in populations), default=0.0)
    references = [
        [p.label, f"{p.rows:,} ({words.share(p.share)})", *_estimate(p.reference, finest)]
        for p in populations
    ]
    terms = dict.fromkeys(term for p in populations for term in p.coefficients)
    slopes = [
        [term, *(_number(p.coefficients.get(term)) or "the same" for p in populations)]
        for term in terms
    ]
    contrasts = condition.profile if isinstance(condition, Clos) and condition.members else []
    profile = [
        [c.covariate, _number(c.subgroup), _number(c.bulk), f"{c.difference.estimate:+.2f}"]
        for c in sorted(contrasts, key=lambda c: -abs(c.difference.estimate))
    ]
    grids = [
        *_filled("Breaks", ["New regime from", "Interval", "Probability", "Kind"], breaks),
        *_filled(
            f"Each on its own{phrases.scale(panel)}",
            ["Population", "Rows", "Reference", "95% interval"],
            references,
        ),
        *_filled("Coefficients that differ", ["Term", *(p.label for p in populations)], slopes),
        *_filled("Profile", ["Covariate", "Subgroup", "Bulk", "Gap (sd)"], profile),
    ]
    return [grid.first() for grid in grids]


def tests(condition: Condition) -> list[Grid]:
    rows = [
        [
            test.name,
            words.number(test.statistic, abs(test.statistic)),
            "" if test.critical_value is None else f"{test.critical_value:.3g}",
            _p(test.pvalue) + (f" ± {test.pvalue_se:.1g}" if test.pvalue_se else ""),
        ]
        for test in condition.tests
    ]
    simulated = any(test.pvalue_se for test in condition.tests)
    caption = "Tests, before correction" + " (± Monte Carlo error)" * simulated
    return [grid.first() for grid in _filled(caption, ["Test", "Statistic", "Critical", "p"], rows)]


def tally(panel: Panel) -> list[Grid]:
    """How the groups' and coordinates' own verdicts fall."""
    parts, rows = list(phrases.parts(panel).values()), []
    for name in panel.conditions if len(parts) > MOST_ROWS else ():
        counts = Counter(part.conditions[name].verdict for part in parts)
        rows.append([name, *(f"{counts[verdict]:,}" for verdict in phrases.VERDICTS)])
    header = ["Condition", *map(str.capitalize, phrases.VERDICTS.values())]
    return _filled("Verdicts, counted", header, rows)


def parts(panel: Panel) -> list[Grid]:
    references = [part.reference for part in panel.groups.values() if part.reference is not None]
    precision = float(np.ptp(references)) / 20 if references and not panel.coordinates else 0.0
    rows = [
        [
            name,
            f"{part.rows.used:,}",
            _aligned(part.reference, precision),
            *(phrases.VERDICTS[condition.verdict] for condition in part.conditions.values()),
        ]
        for name, part in phrases.parts(panel).items()
    ]
    header = [phrases.part_kind(panel).capitalize(), "Rows", "Reference", *panel.conditions]
    return _filled("Each on its own, alarms first", header, rows)


def record(panel: Panel) -> dict[str, str]:
    """What it takes to repeat the analysis."""
    source, checked = panel.provenance, panel.identifiability
    spectrum = ""
    if checked.smallest_eigenvalue is not None and checked.condition_number is not None:
        spectrum = (
            f"smallest eigenvalue {checked.smallest_eigenvalue:.3g}, "
            f"condition number {checked.condition_number:.3g}"
        )
    entries = {
        "Model": source.model,
        "Family": source.family and f"{source.family}, {panel.link} link",
        "Fitted by": source.source,
        "Weights": source.weights,
        "Design": spectrum,
        "Data fingerprint": source.fingerprint,
        "Plan hash": panel.plan_hash,
        "Plan": ", ".join(f"{name}={value}" for name, value in panel.plan),
        "Seed": str(source.seed),
        "Versions": ", ".join(f"{name} {version}" for name, version in source.versions.items()),
    }
    return {name: text for name, text in entries.items() if text}


def row_frame(panel: Panel) -> pd.DataFrame:
    """Each row's class, class probabilities, regime and subgroup, where any was found."""
    found = {"class": panel.hom.labels, "regime": panel.reg.labels, "part": panel.clos.labels}
    if panel.hom.membership is not None:
        found |= {f"P({name})": column for name, column in panel.hom.membership.items()}
    return pd.DataFrame({name: column for name, column in found.items() if column is not None})


def row_level(panel: Panel) -> list[Grid]:
    frame = row_frame(panel).round(3)
    # Under group=, only the rows of a group with an alarm have labels.
    cells = frame.astype(object).where(frame.notna(), "")
    rows = [list(map(words.label, row)) for row in cells.itertuples(name=None)]
    return _filled("By row", ["Row", *frame.columns], rows)
