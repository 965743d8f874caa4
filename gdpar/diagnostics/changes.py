"""The evidence for a change over time, allowing for dependent and unequally noisy rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gdpar.core.arrays import Array
from gdpar.diagnostics.dependence import Inflation, larger, over_time, over_units
from gdpar.diagnostics.regimes import Regimes
from gdpar.diagnostics.scan import Change, Scores, drift_column, scan
from gdpar.diagnostics.segments import Series


@dataclass(frozen=True)
class Weighed:
    change: Change
    statistic: float
    """An F statistic, after dividing by the inflation."""
    pvalue: float
    """Corrected for the search within its scan."""
    naive: float
    """The same, as if rows were independent."""
    inflation: Inflation


@dataclass(frozen=True)
class Fitted:
    """The scores once a change is in the model."""

    direction: Array
    """What the change adds to each row's score while it is in force."""
    contrast: Array
    """The part of the change that the pooled fit cannot absorb."""
    left: Array


def fit_change(scores: Scores, change: Change) -> Fitted:
    columns = scores.x[:, change.columns]
    inside = np.zeros_like(columns)
    inside[change.start : change.stop] = columns[change.start : change.stop]
    new = scores.without_fit(drift_column(scores)[:, None] if change.drift else inside)
    gram = new.T @ new
    coef = np.linalg.solve(
        gram + np.diag(1e-6 * np.diag(inside.T @ inside) + 1e-300), scores.residual @ new
    )
    direction = columns @ coef
    return Fitted(
        direction / (np.sqrt(np.mean(direction**2)) + 1e-300),
        new @ coef,
        scores.residual - new @ coef,
    )


def weigh_changes(scores: Scores) -> list[Weighed]:
    """Every scan's strongest change with its p-value, the most telling first."""
    changes = scan(scores)
    total = sum(change.share for change in changes)
    weighed = [
        _weigh(scores, replace(change, share=change.share / total), always=k == 0)
        for k, change in enumerate(changes)
    ]
    return sorted(weighed, key=lambda w: (w.pvalue / w.change.share, -w.statistic))


def combined(weighed: list[Weighed]) -> float:
    """A weighted Bonferroni correction over the scans."""
    return min(1.0, *(w.pvalue / w.change.share for w in weighed))


def _weigh(scores: Scores, change: Change, always: bool) -> Weighed:
    spare = max(len(scores.x) - scores.x.shape[1] - change.freedom, 1)
    total = float(scores.residual @ scores.residual)
    noise = max(total - change.gain, 1e-6 * total) / spare + 1e-300

    def test(inflation: Inflation) -> tuple[float, float]:
        statistic = change.gain / change.freedom / noise / inflation.factor
        tail = special.fdtrc(change.freedom, min(spare, inflation.freedom), statistic)
        return statistic, change.pvalue(float(tail))

    statistic, naive = test(Inflation())
    if naive > 0.2 and not always:
        return Weighed(change, statistic, naive, naive, Inflation())
    fitted = fit_change(scores, change)
    inflation = _inflation(scores, change, fitted, fitted.left)
    if naive < 1e-4 < test(inflation)[1] and inflation.correlation:
        # Further breaks pass for serial correlation, and would hide the first one.
        left, breaks = _without_further_breaks(scores, fitted)
        if breaks:
            lower = _inflation(scores, change, fitted, left, breaks)
            inflation = replace(
                lower, factor=lower.factor * (left @ left) / (fitted.left @ fitted.left)
            )
    return Weighed(change, *test(inflation), naive, inflation)


def _inflation(
    scores: Scores, change: Change, fitted: Fitted, left: Array, more: int = 0
) -> Inflation:
    levels = 2 + (change.stop < len(left)) + more
    inflation = over_time(fitted.direction * left, scores.time, levels)
    weights = fitted.contrast**2
    uneven = weights @ left**2 / (weights.sum() * np.mean(left**2) + 1e-300)
    inflation = replace(inflation, factor=inflation.factor * max(uneven, 1.0))
    if scores.unit is None:
        return inflation
    by_unit = over_units(fitted.contrast * left, scores.unit)
    inflation = larger(inflation, replace(by_unit, factor=by_unit.factor * uneven))
    # Where the change sets units against each other, they are the draws, however many rows.
    sizes = np.bincount(scores.unit)
    between = np.sum(np.bincount(scores.unit, fitted.contrast) ** 2 / np.maximum(sizes, 1))
    if between > 0.3 * weights.sum():
        return replace(inflation, freedom=min(inflation.freedom, max(len(sizes) - levels, 1)))
    return inflation


def _without_further_breaks(scores: Scores, fitted: Fitted) -> tuple[Array, int]:
    """Remove more breaks only if they describe the series better than autoregression does."""
    series = Series.of(scores.residual, fitted.direction, scores.time)
    dates = len(series.time)

    def cost(left: Array, breaks: int) -> float:
        sums = Series.of(left, fitted.direction, scores.time).score
        correlation = max(sums[1:] @ sums[:-1] / (sums @ sums), 0)
        return float(
            dates * np.log(sums @ sums * (1 - correlation**2)) + 3 * breaks * np.log(dates)
        )

    options = [(cost(fitted.left, 1), fitted.left, 0)]
    for multiple in (3, 8, 20):
        places = series.pelt(multiple * np.log(dates) * np.mean(fitted.left**2), scores.fewest)
        if 0 < len(places) <= dates // 15:
            left = scores.residual - fitted.direction * np.repeat(
                series.levels(places), series.rows
            )
            options.append((cost(left, len(places)), left, len(places)))
    return min(options, key=lambda option: option[0])[1:]


def regimes_of(scores: Scores, change: Change) -> Regimes:
    """The division of time that a change implies."""
    if change.drift:
        return Regimes(drift=int(scores.time[-1]) + 1)
    starts = [
        int(scores.time[row]) for row in (change.start, change.stop) if row < len(scores.time)
    ]
    return Regimes(tuple(starts), tuple(sorted({0, *change.columns})))
