"""The scans over time on a fitted model, and the regimes behind any alarm."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gdpar.core.arrays import Array
from gdpar.core.plan import Plan
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.null.terms import FAINT, Term
from gdpar.diagnostics.reg.evidence import Tested, scan_tests
from gdpar.diagnostics.reg.scores import Observed, observe
from gdpar.diagnostics.verdict import evidence_grade, size_grade
from gdpar.stats.scan import Scores, fit_change
from gdpar.stats.segmentation import Series


@dataclass(frozen=True)
class Regimes:
    starts: tuple[int, ...] = ()
    """The time code at which each regime after the first begins."""
    changed: tuple[int, ...] = (0,)
    """Which differ between regimes, of the constant and the plain terms."""
    drift: bool = False

    def labels(self, time: Array) -> Array:
        return np.searchsorted(self.starts, time, side="right")

    def columns(self, x: Array, time: Array) -> Array:
        """`x` begins with the constant and the plain terms."""
        return np.hstack([x[:, self.changed] * (time >= start)[:, None] for start in self.starts])

    def terms(self) -> list[Term]:
        def build(sample: Sample) -> Array:
            assert sample.time is not None and sample.clock is not None
            steps = self.columns(np.insert(sample.plain, 0, 1, axis=1), sample.time)
            return np.column_stack([steps, sample.clock]) if self.drift else steps

        return [Term("regime", build, ridge=FAINT)] if self.starts else []


@dataclass(frozen=True)
class Timeline:
    observed: Observed
    tests: list[Tested]
    """The most telling first."""
    series: Series
    variance: float
    """The long-run variance of the series' scores."""
    grade: float
    regimes: Regimes = Regimes()
    size: float = 0.0

    @property
    def pvalue(self) -> float:
        return self.tests[0].corrected

    @property
    def places(self) -> list[int]:
        """Where in the series each break falls."""
        return list(np.searchsorted(self.series.time, self.regimes.starts).tolist())


def find_regimes(model: Model, whole: Sample, plan: Plan) -> Timeline | None:
    """None if time cannot be divided."""
    if whole.time is None:
        return None
    model = model if whole.unit is not None else model.pruned()
    observed = observe(model.refitted_on(whole), model.sample is whole)
    if not (tests := scan_tests(observed.scores, observed.unit, plan)):
        return None
    best, levels = tests[0], observed.levels
    if (grade := evidence_grade(best.corrected, plan)) < 0:
        series = Series.of(levels.residual, levels.x[:, 0] / levels.x[:, 0].mean(), levels.time)
        return Timeline(
            observed, tests, series, best.inflation.factor * np.mean(levels.residual**2), grade
        )
    regimes, series = _dated(levels, best)
    left = _fit(levels, regimes)[1]
    variance = (
        max(best.inflation.factor, 1) * (left @ left) / max(levels.df - len(regimes.starts), 1)
    )
    regimes = replace(regimes, changed=_changed(levels, regimes, variance, plan))
    size = _size(whole, regimes, _fit(levels, regimes)[0]) / observed.sd
    grade = min(grade, size_grade(size, plan.min_size))
    return Timeline(observed, tests, series, variance + 1e-300, grade, regimes, size)


def _fit(levels: Scores, regimes: Regimes) -> tuple[Array, Array]:
    """The regimes' coefficients, and the residuals beyond them."""
    columns = regimes.columns(levels.x, levels.time)
    new = levels.without_fit(columns)
    gram = columns.T @ new + np.diag(1e-9 * np.sum(columns**2, axis=0) + 1e-300)
    coef = np.linalg.solve(gram, columns.T @ levels.residual)
    return coef, levels.residual - new @ coef


def _dated(levels: Scores, best: Tested) -> tuple[Regimes, Series]:
    """The breaks in what the scan found to change. The model's other terms take up part of a change
    that they were fitted without, so they are fitted again with the breaks in between."""
    change, time = best.change, levels.time
    direction, _ = fit_change(levels, change)
    ends = [len(time) // 2] if change.drift else [change.start, change.stop]
    starts = {max(int(time[row]), int(time[0]) + 1) for row in ends if row < len(time)}
    regimes = Regimes(tuple(sorted(starts)), tuple(sorted({0, *change.columns})), change.drift)
    for _ in range(2):
        coef, left = _fit(levels, regimes)
        values = left + regimes.columns(levels.x, time) @ coef
        series = Series.of(values - direction * (direction @ values) / len(time), direction, time)
        first = np.searchsorted(series.time, regimes.starts).tolist()
        places = series.segment(first, levels.fewest, thresholds.BREAK_PRICE)
        regimes = replace(regimes, starts=tuple(series.time[places].tolist()))
    return regimes, series


def _changed(levels: Scores, regimes: Regimes, variance: float, plan: Plan) -> tuple[int, ...]:
    """The reference, and every slope that clearly differs between the regimes, by Wald's test."""
    everything = replace(regimes, changed=tuple(range(levels.plain)))
    smallest = np.bincount(regimes.labels(levels.time)).min()
    if levels.plain == 1 or smallest < levels.plain + levels.fewest or len(regimes.starts) > 10:
        return regimes.changed
    columns = everything.columns(levels.x, levels.time)
    gram = columns.T @ levels.without_fit(columns)
    inverse = np.linalg.inv(gram + np.diag(1e-9 * np.sum(columns**2, axis=0) + 1e-12))
    coef, changed = inverse @ (columns.T @ levels.residual), [0]
    for column in range(1, levels.plain):
        at = column + levels.plain * np.arange(len(regimes.starts))
        wald = coef[at] @ np.linalg.solve(inverse[np.ix_(at, at)], coef[at]) / (variance + 1e-300)
        if special.chdtrc(len(at), wald) < plan.fail_level / (levels.plain - 1):
            changed.append(column)
    return tuple(changed) if len(changed) > 1 else regimes.changed


def _size(sample: Sample, regimes: Regimes, coef: Array) -> float:
    """The largest root mean square by which a regime departs from what the others imply."""
    assert sample.time is not None
    x = np.insert(sample.plain, 0, 1, axis=1)
    signal, labels = regimes.columns(x, sample.time) @ coef, regimes.labels(sample.time)
    x = x[:, regimes.changed]

    def departure(own: Array) -> float:
        implied = x[own] @ np.linalg.lstsq(x[~own], signal[~own])[0]
        return float(np.sqrt(np.mean((signal[own] - implied) ** 2)))

    return max(departure(labels == label) for label in np.unique(labels))
