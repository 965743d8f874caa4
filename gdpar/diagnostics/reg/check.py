"""The scans over time on a fitted model, and the course of whatever they find to change."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, mean_by
from gdpar.core.plan import Plan
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.null.terms import FAINT, Term
from gdpar.diagnostics.reg.course import Course, trace_course, unsettled
from gdpar.diagnostics.reg.evidence import Tested, of_course, scan_tests
from gdpar.diagnostics.reg.scores import Observed
from gdpar.diagnostics.reg.shapes import MOST_POLISHED
from gdpar.diagnostics.verdict import evidence_grade, size_grade
from gdpar.stats.dependence import over_time
from gdpar.stats.scan import fit_change


@dataclass(frozen=True)
class Regimes:
    course: Course
    changed: tuple[int, ...] = (0,)
    """Which differ between regimes, of the constant and the plain terms."""

    def labels(self, time: Array) -> Array:
        return np.searchsorted(self.course.starts, time, side="right")

    def columns(self, x: Array, time: Array) -> Array:
        """`x` begins with the constant and the plain terms."""
        later = (x[:, self.changed[1:]] * (time >= start)[:, None] for start in self.course.starts)
        return np.hstack([self.course.columns(time, merged=len(self.changed) == 1), *later])

    def terms(self) -> list[Term]:
        def build(sample: Sample) -> Array:
            return self.columns(np.insert(sample.plain, 0, 1, axis=1), np.asarray(sample.time))

        return [Term("regime", build, ridge=FAINT)]

    def same_as(self, other: Regimes | None) -> bool:
        def outline(regimes: Regimes) -> object:
            return regimes.course.starts, regimes.course.drift, regimes.changed

        return other is not None and outline(self) == outline(other)


@dataclass(frozen=True)
class Timeline:
    observed: Observed
    tests: list[Tested]
    """The most telling first."""
    pvalue: float
    grade: float
    regimes: Regimes | None = None
    """Wherever there is evidence of a change, with size or without."""
    size: float = 0.0


def find_regimes(observed: Observed | None, plan: Plan) -> Timeline | None:
    """None if time cannot be divided, or the model's terms leave nothing free to change."""
    if not observed or not (tests := scan_tests(observed.scores, plan)):
        return None
    found: list[Timeline] = []
    for test in _leads(observed, tests, plan):
        if all(each.grade < 1 for each in found):
            found.append(_followed(observed, tests, test, plan))
    best = max(found, key=lambda each: each.grade, default=None)
    if best is None or best.regimes is None:
        return Timeline(observed, tests, best.pvalue if best else tests[0].corrected, -np.inf)
    regimes = replace(best.regimes, changed=_changed(observed, best.regimes, plan))
    size = _size(observed, regimes) / observed.sd
    return replace(
        best, grade=min(best.grade, size_grade(size, plan.min_size)), regimes=regimes, size=size
    )


def _leads(observed: Observed, tests: list[Tested], plan: Plan) -> list[Tested]:
    """The best scan of the reference and the best of the slopes, the more telling first, if they
    would raise an alarm among independent rows. Serial correlation is followed up as well."""

    def schwarz(test: Tested) -> float:
        return float(test.change.df * (np.log(test.spare) - test.chow))

    scores, leads = observed.scores, []
    for level in (True, False):
        own = [test for test in tests if test.of_level == level]
        alarming = [test for test in own if test.if_independent <= plan.alpha]
        if own and level and not alarming:
            serial = over_time(scores.residual * scores.x[:, 0], scores.time, plan.alpha).serial
            alarming = own * bool(serial <= plan.alpha)
        leads += sorted(alarming, key=schwarz)[:1]
    return sorted(leads, key=schwarz)


def _followed(observed: Observed, tests: list[Tested], test: Tested, plan: Plan) -> Timeline:
    """The course of one scan's coefficient, and the evidence for it."""
    change, level = test.change, test.of_level
    direction = observed.x[:, 0] if level else fit_change(observed.levels, change)[0]
    course = trace_course(observed.levels, direction, change, level)
    pvalue = min(other.corrected for other in tests if other.of_level == level)
    pvalue = max(pvalue, test.by_likelihood(course.deviance))
    # The reciprocal of a Bayes factor is a p-value too, by Markov's inequality.
    odds = float(np.exp(-max(course.lead, 0) / 2))
    if observed.scores.mass is not None:
        pvalue = max(pvalue, odds)  # the course's likelihood knows nothing of a design effect
    elif course.smooth:
        pvalue = odds
    elif odds < pvalue and not _sorts_units(observed, course):
        pvalue = min(pvalue, max(odds, of_course(observed.levels, test, direction, course, plan)))
    grade = evidence_grade(pvalue, plan)
    # A level that is not shown to return to its mean is never a Pass.
    if level and grade < 0 and (course.smooth or course.as_constant().account.errors.wanders):
        described = course.smooth or odds <= plan.fail_level
        course, grade = course if described else unsettled(course.as_constant()), 0.0
    regimes = Regimes(course, (0,) if level else tuple(sorted({0, *change.columns})))
    return Timeline(observed, tests, pvalue, grade, regimes if grade >= 0 else None)


def _sorts_units(observed: Observed, course: Course) -> bool:
    """Whether most units lie within one regime. The course has then been fitted to the units' own
    effects, and what it leaves understates the noise."""
    if (unit := observed.model.sample.unit) is None:
        return False
    regime = Regimes(course).labels(observed.scores.time)
    return bool(np.mean(regime == mean_by(unit, regime, unit.max() + 1)[unit]) > 0.5)


def _fit(observed: Observed, columns: Array) -> tuple[Array, Array]:
    """The coefficients of further columns, and their covariance for scores of unit variance."""
    levels, whitened = observed.levels, observed.levels.whiten(columns)
    gram = whitened.T @ levels.without_fit(whitened)
    inverse = np.linalg.inv(gram + np.diag(1e-8 * np.sum(whitened**2, axis=0) + 1e-12))
    return inverse @ (levels.residual @ whitened), inverse


def _changed(observed: Observed, regimes: Regimes, plan: Plan) -> tuple[int, ...]:
    """The reference, and every slope that clearly differs between the regimes, by Wald's test."""
    levels, course = observed.levels, regimes.course
    slopes, breaks = levels.tested[1:], len(course.starts)
    smallest = np.bincount(regimes.labels(levels.time)).min()
    if not slopes or not 0 < breaks <= MOST_POLISHED or smallest <= len(slopes) + levels.fewest:
        return regimes.changed
    columns = replace(regimes, changed=levels.tested).columns(observed.x, levels.time)
    coef, covariance = _fit(observed, columns)
    changed = [0]
    for k, column in enumerate(slopes):
        at = len(coef) + k - len(slopes) * np.arange(1, breaks + 1)
        wald = coef[at] @ np.linalg.solve(covariance[np.ix_(at, at)], coef[at]) / course.variance
        if special.chdtrc(breaks, wald) < plan.fail_level / len(slopes):
            changed.append(column)
    return tuple(changed) if len(changed) > 1 else regimes.changed


def _size(observed: Observed, regimes: Regimes) -> float:
    """The largest root mean square by which a regime departs from what the others imply. Of a
    drift, the step between two halves that would move the reference as much."""
    time, x = observed.levels.time, observed.x[:, regimes.changed]
    columns = regimes.columns(observed.x, time)
    signal, labels = columns @ _fit(observed, columns)[0], regimes.labels(time)

    def departure(own: Array) -> float:
        implied = x[own] @ np.linalg.lstsq(x[~own], signal[~own])[0]
        return float(np.sqrt(np.mean((signal[own] - implied) ** 2)))

    if not 0 < labels.max() <= MOST_POLISHED:
        return float(2 * signal.std())
    largest = max(departure(labels == label) for label in np.unique(labels))
    return max(largest, 2 * signal.std() * (regimes.course.drift is not None))
