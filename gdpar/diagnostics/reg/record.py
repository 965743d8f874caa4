"""REG's findings as a record: the verdict, the breaks and their consequence."""

import numpy as np

from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Break, Reg, Test, Verdict
from gdpar.core.traces import WindowTrace
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.populations import Division, describe, labelled
from gdpar.diagnostics.reg.check import Regimes, Timeline
from gdpar.diagnostics.reg.evidence import detectable_shift
from gdpar.diagnostics.reg.windows import window_references
from gdpar.diagnostics.verdict import not_assessed, verdict_of
from gdpar.stats.bocpd import change_probabilities


def reg_record(evidence: Evidence, timeline: Timeline | None, plan: Plan, n_jobs: int = 1) -> Reg:
    time = evidence.table.time
    if time is None:
        return not_assessed(Reg, "no time column; pass time=")
    if timeline is None:
        few = "all rows share one time" if len(time) == 1 else "too few rows or events to divide"
        return not_assessed(Reg, few)
    verdict, regimes = verdict_of(timeline.grade), timeline.regimes
    starts, probability = _bocpd(timeline)
    windows = window_references(evidence, plan, n_jobs)
    trace = WindowTrace(
        time.labels[time.codes[windows.middle]],
        windows.reference,
        windows.se,
        float(evidence.theta.mean()),
        time.labels[timeline.series.time[starts]],
        probability,
    )
    tests = [
        Test(name=w.change.name, statistic=w.statistic, pvalue=w.pvalue) for w in timeline.tests
    ]
    record = Reg(verdict=verdict, finding="", pvalue=timeline.pvalue, tests=tests, trace=trace)
    if verdict == Verdict.PASS:
        least = detectable_shift(timeline.observed, timeline.tests, plan)
        if least > thresholds.OBVIOUS["shift"]:
            return not_assessed(
                Reg, "too few independent times or units to show any but an obvious shift"
            )
        finding = f"would detect a midway shift of {least:.2g} sd"
        return record.but(finding=finding, detectable=least, size=timeline.size or None)
    breaks = _breaks(timeline, time.labels.tolist(), starts, probability)
    names = [
        f"before {words.label(breaks[0].time)}",
        *(f"from {words.label(b.time)}" for b in breaks),
    ]
    labels = regimes.labels(time.codes)
    membership = labels == np.arange(len(names))[:, None]
    changed = tuple(column - 1 for column in regimes.changed[1:])
    return record.but(
        finding=f"{_what(breaks, regimes)}, {words.pvalue(timeline.pvalue)}",
        size=timeline.size,
        breaks=breaks,
        populations=describe(evidence, Division(names, membership, changed)),
        labels=labelled(evidence.table, labels, names, "regime"),
        remedy=f"fit.remedy() refits the {words.count(len(names))} regimes."
        + (" For a gradual drift, a smooth of time may serve better." if regimes.drift else ""),
    )


def _what(breaks: list[Break], regimes: Regimes) -> str:
    def dated(found: Break) -> str:
        time, lower, upper = map(words.label, (found.time, found.lower, found.upper))
        return time if lower == upper else f"{time} ({lower} to {upper})"

    if regimes.drift:
        return f"gradual drift, best divided at {words.listed(words.label(b.time) for b in breaks)}"
    return f"break{'s' * (len(breaks) > 1)} at {words.listed(map(dated, breaks), 4)}"


def _bocpd(timeline: Timeline) -> tuple[Array, Array]:
    """The first place of each block of time, and the probability that a regime starts there."""
    starts, levels, information = timeline.series.blocks(100 if timeline.places else 30)
    levels = (levels - np.average(levels, weights=information)) / np.sqrt(
        timeline.variance + 1e-300
    )
    signal = float(np.mean(levels**2 - 1 / information))
    return starts, change_probabilities(levels, information, max(2 * signal, 0.25))


def _breaks(
    timeline: Timeline, labels: list[object], starts: Array, probability: Array
) -> list[Break]:
    series, breaks = timeline.series, []
    for place, span in zip(timeline.places, series.intervals(timeline.places, timeline.variance)):
        first, last = np.searchsorted(starts, span, side="right")
        time, lower, upper = (labels[series.time[at]] for at in (place, *span))
        near = float(min(probability[max(first - 1, 0) : last + 1].sum(), 1))
        breaks.append(Break(time=time, lower=lower, upper=upper, probability=near))
    return breaks
