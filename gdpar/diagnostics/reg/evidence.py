"""The evidence for a change over time, allowing for dependent and unequally noisy rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from gdpar.core.arrays import Array
from gdpar.core.plan import Plan
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.reg.scores import Observed
from gdpar.stats.dependence import Inflation, over_time, over_units
from gdpar.stats.scan import Change, Scores, fit_change, scan
from gdpar.stats.segmentation import Series


@dataclass(frozen=True)
class Tested:
    change: Change
    share: float
    """This scan's share of the condition's error rate."""
    statistic: float
    """An F statistic, after dividing by the inflation."""
    pvalue: float
    """Corrected for the search within its scan."""
    inflation: Inflation

    @property
    def corrected(self) -> float:
        return min(self.pvalue / self.share, 1.0)


def scan_tests(scores: Scores, unit: Array | None, plan: Plan) -> list[Tested]:
    """Every scan's strongest change with its p-value, the most telling first."""
    changes = scan(scores)
    total = sum(thresholds.SCAN_SHARES[change.name] for change in changes)
    tests = [
        _test(scores, unit, change, thresholds.SCAN_SHARES[change.name] / total, plan)
        for change in changes
    ]
    return sorted(tests, key=lambda test: (test.pvalue / test.share, -test.statistic))


def _test(scores: Scores, unit: Array | None, change: Change, share: float, plan: Plan) -> Tested:
    spare, total = max(scores.df - change.df, 1), float(scores.residual @ scores.values)
    noise = max(total - change.gain, 1e-6 * total) / spare + 1e-300

    def test(inflation: Inflation) -> Tested:
        statistic = change.gain / change.df / noise / inflation.factor
        tail = special.fdtrc(change.df, min(spare, inflation.df), statistic)
        return Tested(change, share, statistic, change.pvalue(float(tail)), inflation)

    direction, contrast = fit_change(scores, change)
    left = scores.residual - contrast

    def inflation_of(left: Array, levels: int) -> Inflation:
        return _inflation(direction, contrast, left, scores.time, unit, levels, plan)

    found = test(inflation_of(left, 2 + (change.stop < len(left))))
    if found.inflation.correlation > 0 and test(Inflation()).corrected < plan.fail_level:
        # Further breaks pass for serial correlation, and would hide the first one.
        series = Series.of(scores.residual, direction, scores.time)
        rival = Series.of(left, direction, scores.time).cost([], thresholds.BREAK_PRICE, 1)
        places = series.segment([], scores.fewest, thresholds.BREAK_PRICE)
        if places and series.cost(places, thresholds.BREAK_PRICE) < rival:
            less = scores.residual - direction * np.repeat(series.levels(places), series.rows)
            lower = inflation_of(less, 1 + 2 * len(places))
            return test(
                replace(lower, factor=lower.factor * (less @ less) / (left @ left + 1e-300))
            )
    return found


def detectable_shift(observed: Observed, tests: list[Tested], plan: Plan) -> float:
    """The shift in the reference, in sd, at the cut nearest the middle, that would usually Fail."""
    scores, single = observed.scores, max(tests, key=lambda test: test.share)
    contrast = scores.without_fit(observed.midway)
    left = scores.residual - contrast * (contrast @ scores.residual) / (
        contrast @ contrast + 1e-300
    )
    inflation = _inflation(scores.x[:, 0], contrast, left, scores.time, observed.unit, 2, plan)
    level = plan.fail_level * single.share
    tail = np.exp(
        optimize.brentq(lambda t: single.change.pvalue(np.exp(t)) - level, -80, 0, xtol=0.01)
    )
    df = min(inflation.df, max(scores.df - 1, 1.0))
    se = np.sqrt(inflation.factor / max(float(contrast @ observed.midway), 1e-300)) / observed.sd
    return float(
        max(-special.stdtrit(df, tail / 2) * se, plan.min_size)
        + special.ndtri(thresholds.POWER) * se
    )


def _inflation(
    direction: Array,
    contrast: Array,
    left: Array,
    time: Array,
    unit: Array | None,
    levels: int,
    plan: Plan,
) -> Inflation:
    """The larger of the inflations by time and by unit, times White's for unequal variance."""
    inflation, weights = over_time(direction * left, time, plan.alpha, levels), contrast**2
    uneven = weights @ left**2 / (weights.sum() * np.mean(left**2) + 1e-300)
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
