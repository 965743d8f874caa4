"""CLOS for an effect: whether a subgroup of the covariates carries it."""

import numpy as np

from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.core.plan import Plan
from gdpar.core.records import Clos, Note, Test, Verdict
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.calibration.forecast import Forecast
from gdpar.diagnostics.calibration.segments import worst_segment
from gdpar.diagnostics.clos.record import contrasts
from gdpar.diagnostics.null.covariates import Covariates
from gdpar.diagnostics.verdict import evidence_grade, not_assessed, size_grade, verdict_of
from gdpar.estimation.populations import labelled
from gdpar.stats.intervals import critical_value
from gdpar.treatment.scores import Scores

STATED_SHARE = 0.25
"""Of the rows, for the subgroup that a Pass says it would detect."""


def carriers(
    scores: Scores, course: Array, covariates: list[str], plan: Plan
) -> tuple[Clos, list[Note]]:
    """By calibration's search for the segment whose rows depart most clearly from the `course` of
    the effect. An effect that only varies with the covariates is a note."""
    table, frame = scores.table, scores.table.frame[covariates]
    left = scores.signal - course * scores.weight
    left = left - left.mean() * scores.weight
    forecast = Forecast(table, left, 0 * left, np.ones(len(left)))
    if (search := worst_segment(forecast, frame, left, plan.max_rows)) is None:
        reason = "too few rows to divide" if covariates else "the model has no covariates"
        return not_assessed(Clos, reason), []
    members = np.all([rule.on(frame) for rule in search.rules], axis=0)
    codes, rule = members.astype(int), " and ".join(map(str, search.rules))
    totals = np.bincount(codes, scores.weight)
    levels = np.bincount(codes, left) / totals
    gap, contrast = np.diff(levels), (np.array([-1, 1]) * len(left) / totals)[codes]
    found = forecast.tested([contrast], gap, left - levels[codes] * scores.weight)
    pvalue, size = min(float(found.pvalue[0]) * search.tries, 1.0), abs(gap[0]) / scores.sd
    clear = min(evidence_grade(pvalue, plan), size_grade(size, plan.min_size))
    carrying = [_carrying(scores.effect, levels[1 - k], totals[k] / len(left)) for k in (0, 1)]
    test = Test(name="segment", statistic=gap[0] / found.se[0], pvalue=found.pvalue[0])
    record = Clos(
        verdict=verdict_of(min(clear, max(carrying))), finding="", pvalue=pvalue, tests=[test]
    )
    both = scores.within(codes)
    rest, there = map(words.number, both.estimate, both.se)
    finding = f"the effect is {there} where {rule}, and {rest} elsewhere, {words.pvalue(pvalue)}"
    if record.verdict == Verdict.PASS:
        notes = [Note(kind="segment", text=f"T{finding[1:]}.")] * bool(clear >= 1)
        # The p-value is for any difference, and is no evidence that a subgroup carries the effect.
        record = record.but(pvalue=None if clear >= 0 else pvalue)
        return _passed(record, scores, search.tries, plan), notes
    members = members if np.argmax(carrying) else ~members
    names, described = ["bulk", "subgroup"], Covariates.of(frame)
    return record.but(
        finding=finding,
        size=size,
        members=table.labels_of(members),
        labels=labelled(table, members.astype(int), names, "part"),
        populations=scores.populations(members.astype(int), names),
        profile=contrasts(described, members, np.full(len(described), np.nan)),
        remedy="Report the subgroup's effect apart. It was found by a search, so confirm its size "
        "on new rows.",
    ), []


def _carrying(effect: float, others: float, share: float) -> float:
    """The grade of one side of a division, given how far the `others` lie from the average."""
    carried = abs(others) / (max(abs(effect), abs(effect + others)) + 1e-300)
    return min(thresholds.CARRIED.grade(carried), thresholds.CARRIER_SHARE.grade(share))


def _passed(record: Clos, scores: Scores, tries: int, plan: Plan) -> Clos:
    se = scores.average.se[0] / np.sqrt(STATED_SHARE * (1 - STATED_SHARE))
    reach = critical_value(scores.average.df[0], 1 - plan.fail_level / tries)
    least = float(
        max(
            (reach + critical_value(np.inf, 2 * thresholds.POWER - 1)) * se,
            plan.min_size * scores.sd,
        )
    )
    if least > thresholds.OBVIOUS["classes"] * scores.sd:
        return not_assessed(Clos, "the effect is too uncertain for any subgroup to stand out")
    finding = (
        f"would detect an effect of {words.number(least, least)} in only a quarter of the rows"
    )
    return record.but(finding=finding, detectable=least / scores.sd)
