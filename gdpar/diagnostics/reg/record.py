"""REG's findings as a record: the verdict, the breaks and their consequence."""

from dataclasses import replace

import numpy as np

from gdpar.core import words
from gdpar.core.arrays import Array, many_valued
from gdpar.core.evidence import Evidence, follow_time
from gdpar.core.groupings import lies_within
from gdpar.core.plan import Plan
from gdpar.core.records import Break, Drift, Reg, Test, Verdict
from gdpar.core.table import Coded, Table
from gdpar.core.traces import WindowTrace
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.reg.check import Regimes, Timeline
from gdpar.diagnostics.reg.course import Course
from gdpar.diagnostics.reg.evidence import detectable_shift
from gdpar.diagnostics.reg.shapes import MOST_POLISHED
from gdpar.diagnostics.reg.windows import window_references
from gdpar.diagnostics.reg.wording import finding_of, remedy_elsewhere, remedy_of
from gdpar.diagnostics.verdict import not_assessed, verdict_of
from gdpar.estimation.populations import Division, describe, labelled
from gdpar.stats.bocpd import change_probabilities

TRACE_POINTS = 200


def reg_record(evidence: Evidence, timeline: Timeline | None, plan: Plan, n_jobs: int = 1) -> Reg:
    time = evidence.table.time
    if time is None:
        return without_time(evidence.table)
    if timeline is None:
        return not_assessed(Reg, _obstacle(evidence, time))
    tests = [
        Test(name=t.change.name, statistic=t.statistic, pvalue=t.pvalue) for t in timeline.tests
    ]
    starts, probability = _bocpd(timeline)
    windows = window_references(evidence, plan, n_jobs)
    levels = [t.inflation.factor for t in timeline.tests if t.change.name == "reference, one break"]
    trace = WindowTrace(
        time.labels[time.codes[windows.middle]],
        windows.reference,
        windows.se * np.sqrt(max(levels, default=1.0)),
        evidence.reference,
        time.labels[starts],
        probability,
    )
    verdict = verdict_of(timeline.grade)
    record = Reg(verdict=verdict, finding="", pvalue=timeline.pvalue, tests=tests, trace=trace)
    record = record.but(size=timeline.size or None)
    if verdict == Verdict.PASS or timeline.regimes is None:
        return _passed(evidence, timeline, record, plan)
    breaks = _breaks(timeline.regimes.course, time, starts, probability)
    return _alarm(evidence, time, timeline, timeline.regimes, record.but(breaks=breaks))


def without_time(table: Table) -> Reg:
    if table.at_once:
        return not_assessed(Reg, "does not apply to rows collected at once").but(applies=False)
    return not_assessed(Reg, "no time column; pass time=, or time=False if there is no order")


def has_level_for_each_time(evidence: Evidence) -> bool:
    time, terms = evidence.table.time, evidence.regressors
    if time and any(lies_within(own.codes, time.codes) for own in evidence.timed_levels):
        return True
    plain = terms.x[:, terms.penalty == 0]
    return time is not None and bool(follow_time(plain, time.codes).sum() >= len(time) - 1)


def _obstacle(evidence: Evidence, time: Coded) -> str:
    if len(time) == 1:
        return "all rows share one time"
    if has_level_for_each_time(evidence):
        return "the model has a level for each time, and no slope that could change"
    return "too few rows or events to divide"


def _passed(evidence: Evidence, timeline: Timeline, record: Reg, plan: Plan) -> Reg:
    """What the scans would have found, in whatever the user's own time terms leave free."""
    single = {test.change.name: test for test in timeline.tests}
    timed = bool(evidence.time_terms.any() or evidence.timed_levels)
    for name, what, scope in (
        ("reference, one break", "shift", " beyond the model's own time terms" * bool(timed)),
        ("one slope, one break", "change in a slope", "; the model's time terms fix the level"),
    ):
        if name in single and (timed or what == "shift"):
            least = detectable_shift(timeline.observed, single[name], plan)
            if least <= thresholds.OBVIOUS["shift"]:
                finding = f"would detect a midway {what} of {least:.2g} sd{scope}"
                return record.but(finding=finding, detectable=least)
    cause = (
        "the model's time terms leave too little" if timed else "too few independent times or units"
    )
    return not_assessed(Reg, f"{cause} to show any but an obvious shift")


def _alarm(
    evidence: Evidence, time: Coded, timeline: Timeline, regimes: Regimes, record: Reg
) -> Reg:
    course, scale = regimes.course, timeline.observed.model.sample.outcome.scale
    record = record.but(pattern=course.pattern)
    if len(regimes.changed) == 1 or course.drift:
        series, path = course.series, course.path
        if evidence.time_terms.any():
            # Beyond the user's own time terms, like the window references that it is drawn over.
            path = path - series.cross @ (series.cross.T @ path) / series.information
        path = record.trace.pooled + scale * (path - np.average(path, weights=series.rows))
        places = np.array([kink.place for kink in course.shape.kinks[:TRACE_POINTS]], int)
        some = np.linspace(0, len(series) - 1, TRACE_POINTS).astype(int)
        some = np.unique(np.concatenate([some, places, places - 1]))
        trace = replace(record.trace, course_time=time.labels[series.time[some]], course=path[some])
        ends = {"start": path[0], "end": path[-1], "lowest": path.min(), "highest": path.max()}
        record = record.but(trace=trace, drift=course.drift and Drift(kind=course.drift, **ends))
    if record.breaks and record.pattern != "wandering":
        record = _divided(evidence, time, regimes, record)
    slopes = [timeline.observed.model.sample.names[column - 1] for column in regimes.changed[1:]]
    remedy = evidence.advice(remedy_of(record), remedy_elsewhere(record, time.name))
    return record.but(finding=finding_of(record, slopes), remedy=remedy)


def _divided(evidence: Evidence, time: Coded, regimes: Regimes, record: Reg) -> Reg:
    """With each regime's reference or, where states recur, each state's."""
    course, labels = regimes.course, regimes.labels(time.codes)
    names = [f"before {words.label(record.breaks[0].time)}"]
    names += [f"from {words.label(found.time)}" for found in record.breaks]
    if record.pattern == "states":
        labels = course.states()[labels]
        names = [f"state {k + 1}" for k in range(labels.max() + 1)]
    moving = course.drift is not None or record.pattern == "turn"
    division = Division(
        names,
        labels,
        tuple(column - 1 for column in regimes.changed[1:]),
        local=unsupported(evidence, labels),
        within=course.columns(time.codes, merged=True) if moving else None,
    )
    return record.but(
        populations=describe(evidence, division),
        labels=labelled(evidence.table, labels, names, "regime"),
    )


def unsupported(evidence: Evidence, labels: Array) -> Array:
    """The columns at whose pooled mean some regime's reference would be an extrapolation."""
    terms = evidence.regressors
    order = np.argsort(labels, kind="stable")
    x, starts = terms.x[order], np.flatnonzero(np.diff(labels[order], prepend=-1))
    outside = ((np.minimum.reduceat(x, starts) > 0) | (np.maximum.reduceat(x, starts) < 0)).any(
        axis=0
    )
    outside &= np.array([many_valued(column) for column in x.T], bool)
    names = np.array(terms.names, object)
    return np.isin(names, names[outside | evidence.time_terms])


def _bocpd(timeline: Timeline) -> tuple[Array, Array]:
    """The first time of each block of times, and the probability that a regime starts there."""
    if timeline.regimes:
        course = timeline.regimes.course
        series, variance, most = course.series, course.variance, 100
        if course.drift and not course.smooth:  # BOCPD knows only levels
            moves = np.diff(course.path, prepend=0)
            moves[[kink.place for kink in course.shape.kinks]] = 0
            series = replace(series, score=series.score - series.response(np.cumsum(moves)))
    else:
        scores, most = timeline.observed.scores, 30
        series = scores.series(scores.raw[:, 0], scores.cells(scores.raw[:, 0], most), refit=False)
        variance = timeline.tests[0].inflation.factor * np.mean(scores.residual**2)
    starts, levels, information = series.blocks(most)
    levels = (levels - np.average(levels, weights=information)) / np.sqrt(variance + 1e-300)
    signal = float(np.mean(levels**2 - 1 / information))
    return series.time[starts], change_probabilities(levels, information, max(2 * signal, 0.25))


def _breaks(course: Course, time: Coded, starts: Array, probability: Array) -> list[Break]:
    breaks, codes = [], course.series.time
    for kink, (*span, chance) in zip(course.shape.kinks, course.dating()):
        first, last = np.searchsorted(starts, codes[span], side="right")
        at, lower, upper = time.labels[codes[[kink.place, *span]]].tolist()
        # BOCPD sees jumps, as long as its blocks are finer than the regimes.
        if kink.kind == "jump" and len(course.starts) <= MOST_POLISHED:
            chance = float(min(probability[max(first - 1, 0) : last + 1].sum(), 1))
        breaks.append(Break(time=at, lower=lower, upper=upper, probability=chance, kind=kink.kind))
    return breaks
