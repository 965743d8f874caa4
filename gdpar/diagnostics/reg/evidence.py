"""The evidence for a change over time, allowing for dependent and unequally noisy rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from gdpar.core.arrays import Array
from gdpar.core.plan import Plan
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.reg.course import Course
from gdpar.diagnostics.reg.scores import Observed
from gdpar.stats.dependence import Inflation, over_time, over_units
from gdpar.stats.scan import Change, fit_change, scan
from gdpar.stats.scores import Scores


@dataclass(frozen=True)
class Tested:
    change: Change
    share: float
    """This scan's share of the condition's error rate."""
    chow: float
    """The F statistic, as if rows were independent."""
    spare: float
    inflation: Inflation
    of_level: bool
    """Whether it is mostly the reference that changes, and not the slopes."""

    @property
    def statistic(self) -> float:
        return self.chow / self.inflation.factor

    @property
    def pvalue(self) -> float:
        """Corrected for the search within its scan."""
        df = min(self.spare, self.inflation.df)
        return self.change.pvalue(float(special.fdtrc(self.change.df, df, self.statistic)))

    @property
    def corrected(self) -> float:
        return min(self.pvalue / self.share, 1.0)

    def by_likelihood(self, deviance: float) -> float:
        """The corrected p-value of a likelihood ratio. In a short and persistent series it holds
        its level better than the F test, which must estimate the long-run variance."""
        return min(self.change.pvalue(float(special.chdtrc(1, max(deviance, 0)))) / self.share, 1.0)

    @property
    def if_independent(self) -> float:
        return replace(self, inflation=Inflation()).corrected


def scan_tests(scores: Scores, plan: Plan) -> list[Tested]:
    """Every scan's strongest change with its p-value, the most telling first."""
    changes, tests = scan(scores), []
    total = sum(thresholds.SCAN_SHARES[change.name] for change in changes)
    for change in changes:
        direction, contrast = fit_change(scores, change)
        left, fitted = scores.residual - contrast, 2 + (change.stop < len(contrast))
        spare, squares = max(scores.df - change.df, 1), float(scores.residual @ scores.values)
        noise = max(squares - change.gain, 1e-6 * squares) / spare + 1e-300
        inflation = _inflation(scores, direction, contrast, left, fitted, plan)
        share = thresholds.SCAN_SHARES[change.name] / total
        of_level = change.columns == (0,)
        if not of_level:
            shift = fit_change(scores, replace(change, columns=(0,)))[1]
            of_level = bool(shift @ shift > change.gain / 2)
        tests.append(
            Tested(change, share, change.gain / change.df / noise, spare, inflation, of_level)
        )
    return sorted(tests, key=lambda test: (test.pvalue / test.share, -test.statistic))


def of_course(levels: Scores, test: Tested, direction: Array, course: Course, plan: Plan) -> float:
    """The corrected p-value of a test for the whole course, whose breaks are all removed before
    the noise is measured. Further breaks would pass for serial correlation, and hide the first."""
    contrast = levels.without_fit(levels.whiten(direction * course.on(levels.time)))
    left, fitted = levels.residual - contrast, course.shape.size + len(course.starts)
    spare, size = max(levels.df - fitted, 1), max(course.account.shape.size, 1) * test.change.df
    chow = contrast @ contrast / size / (left @ left / spare + 1e-300)
    inflation = _inflation(levels, direction, contrast, left, 1 + fitted, plan)
    return replace(test, chow=chow, spare=spare, inflation=inflation).corrected


def detectable_shift(observed: Observed, single: Tested, plan: Plan) -> float:
    """The shift in the coefficient of a scan for one break that would usually Fail: in sd, at the
    cut nearest the middle."""
    scores, column = observed.scores, observed.x[:, single.change.columns[0]]
    n = len(column)
    later = np.arange(n) >= min(scores.cuts[1:-1], key=lambda cut: abs(2 * cut - n))
    midway = scores.whiten(later * column / np.sqrt(np.mean(column**2)))
    contrast = scores.without_fit(midway)
    left = scores.residual - contrast * (contrast @ scores.residual) / (
        contrast @ contrast + 1e-300
    )
    inflation = _inflation(scores, column, contrast, left, 2, plan)
    level = plan.fail_level * single.share
    tail = np.exp(
        optimize.brentq(lambda t: single.change.pvalue(np.exp(t)) - level, -80, 0, xtol=0.01)
    )
    df = min(inflation.df, single.spare)
    se = np.sqrt(inflation.factor / max(float(contrast @ midway), 1e-300)) / observed.sd
    least = max(-special.stdtrit(df, tail / 2) * se, plan.min_size)
    return float(least + special.ndtri(thresholds.POWER) * se)


def _inflation(
    scores: Scores, direction: Array, contrast: Array, left: Array, levels: int, plan: Plan
) -> Inflation:
    """The larger of the inflations by time and by unit, times White's for unequal variance."""
    unit, weights = scores.whiten.unit, contrast**2
    inflation = over_time(direction * scores.whiten.scores(left), scores.time, plan.alpha, levels)
    uneven = weights @ left**2 / (weights.sum() * np.mean(left**2) + 1e-300)
    if scores.mass is not None:  # a stretch may lack the heavy rows by chance
        uneven = max(uneven, np.average(left**2, weights=scores.mass) / (np.mean(left**2) + 1e-300))
    inflation = replace(inflation, factor=inflation.factor * max(uneven, 1.0))
    if unit is None:
        return inflation
    by_unit = over_units(contrast * left, unit)
    if by_unit.factor * uneven > inflation.factor:
        inflation = replace(by_unit, factor=by_unit.factor * uneven)
    # Where the change sets units against each other, they are the draws, however many rows.
    sizes = np.bincount(unit)
    between = np.sum(np.bincount(unit, contrast) ** 2 / np.maximum(sizes, 1)) / (
        weights.sum() + 1e-300
    )
    return replace(
        inflation, df=min(inflation.df, max(len(sizes) - levels, 1) / (between**2 + 1e-300))
    )
