"""Regimes and everyday misfit, learned against each other so that neither passes for the other."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gdpar.core.arrays import Array
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.changes import Weighed, combined, fit_change, regimes_of, weigh_changes
from gdpar.diagnostics.regimes import Regimes
from gdpar.diagnostics.sample import Sample
from gdpar.diagnostics.scan import Scores
from gdpar.diagnostics.scores import scores_with_regimes, scores_without_regimes
from gdpar.diagnostics.segments import Series


@dataclass(frozen=True)
class Timeline:
    scores: Scores
    weighed: list[Weighed]
    """The most telling first."""
    series: Series
    inflation: float
    """Of the series' variance."""
    places: list[int]
    """Where in the series each break falls."""
    size: float = 0.0

    @property
    def pvalue(self) -> float:
        return combined(self.weighed)


def learn_bulk(
    rough: Bulk, full: Sample, alpha: float, level: float
) -> tuple[Bulk, Timeline | None]:
    """The mended bulk with any regimes in it, and the scans of all rows that decided them.

    `level` is the p-value that a Fail needs.
    """
    if full.time is None or not (first := _Scan.of(rough, rough.sample)).weighed:
        return rough.mended(), None
    # Mend with the likeliest break in the model. A real break then asks for no bend, while a
    # real bend is still found, and takes the false break away.
    suspect = min(first.weighed, key=lambda w: w.naive / w.change.share)
    likely = suspect.naive / suspect.change.share < 0.1
    bulk = _with_regimes(rough, regimes_of(first.scores, suspect.change) if likely else Regimes())
    bulk = bulk.mended()
    scan = first if bulk is rough and len(full) == len(rough.sample) else _Scan.of(bulk, full)
    if scan.pvalue <= alpha and bulk.regimes and (plain := rough.mended()).repairs:
        # In a small sample the break can hide the bend instead; then the better fit decides.
        rival = _Scan.of(plain, full)
        if rival.pvalue > scan.pvalue and _merit(plain) > _merit(bulk):
            bulk, scan = plain, rival
    if not scan.weighed:
        return _with_regimes(bulk, Regimes()), None
    scores, weighed = scan.scores, scan.weighed
    best = weighed[0]
    if scan.pvalue > alpha:
        series = Series.of(scores.residual, scores.x[:, 0] / scores.x[:, 0].mean(), scores.time)
        variance = best.inflation.factor * float(np.mean(scores.residual**2))
        return _with_regimes(bulk, Regimes()), Timeline(scores, weighed, series, variance, [])
    regimes = regimes_of(scores, best.change)
    bulk = _with_regimes(bulk, regimes)
    series, inflation, places = _date(bulk.on(full), best)
    bulk = _with_regimes(bulk, replace(regimes, starts=tuple(series.time[places].tolist())))
    bulk = _with_changed_slopes(bulk)
    bulk = bulk.mended() if len(places) > len(regimes.starts) else bulk
    if level < scan.pvalue < 1e-3:
        # Ranks cap the evidence that few rows can give, which matters among a thousand groups.
        sharper = weigh_changes(scores_with_regimes(bulk.on(full)))
        weighed = min(weighed, sharper or weighed, key=combined)
    return bulk, Timeline(scores, weighed, series, inflation, places, _size(bulk))


@dataclass(frozen=True)
class _Scan:
    scores: Scores
    weighed: list[Weighed]

    @classmethod
    def of(cls, bulk: Bulk, sample: Sample) -> "_Scan":
        scores = scores_without_regimes(bulk.on(sample))
        return cls(scores, weigh_changes(scores))

    @property
    def pvalue(self) -> float:
        return combined(self.weighed) if self.weighed else 1.0


def _merit(bulk: Bulk) -> float:
    """The log likelihood, less BIC's price for each coefficient, knot and break."""
    searched = bulk.mendings + len(bulk.regimes.starts)
    price = (bulk.regression.x.shape[1] + searched) * np.log(len(bulk.sample)) / 2
    return float(bulk.robust_loglik().sum() - price)


def _with_regimes(bulk: Bulk, regimes: Regimes) -> Bulk:
    if regimes == bulk.regimes:
        return bulk
    if not bulk.mendings:
        return Bulk.start(bulk.sample, regimes)
    # The rows of a short regime were outliers until now; those that come in runs get back in.
    outlying = np.convolve(~bulk.fit.kept, np.ones(5), "same") >= 3
    return bulk.refit(bulk.fit.kept | outlying, regimes=regimes)


def _date(bulk: Bulk, best: Weighed) -> tuple[Series, float, list[int]]:
    scores, regimes = scores_with_regimes(bulk), bulk.regimes
    rows = [*np.searchsorted(scores.time, regimes.starts), len(scores.time)]
    change = best.change if regimes.drift else replace(best.change, start=rows[0], stop=rows[1])
    fitted = fit_change(scores, change)
    series = Series.of(scores.values, fitted.direction, scores.time)
    inflation = best.inflation.factor * float(np.mean(fitted.left**2))
    penalty = (2 * np.log(len(series.time)) + 4) * inflation
    places = series.prune(series.pelt(penalty, scores.fewest), penalty, scores.fewest)
    if len(places) < max(len(regimes.starts), 1):
        # The scan's own breaks stand, as far as they add anything to each other.
        scanned = np.searchsorted(series.time, regimes.starts).tolist() or [len(series.time) // 2]
        places = series.prune(series.refine(scanned, scores.fewest), penalty, scores.fewest)
    return series, inflation, places


def _with_changed_slopes(bulk: Bulk) -> Bulk:
    """Free every slope that clearly differs between the regimes, whichever scan found them."""
    sample, regimes = bulk.sample, bulk.regimes
    assert sample.time is not None
    labels, others = regimes.labels(sample.time), [*range(1, sample.plain)]
    if not others or np.bincount(labels).min() < sample.plain + 5 or len(regimes.starts) > 10:
        return bulk
    free = bulk.refit(regimes=replace(regimes, changed=(0, *others)))
    changed = {0}
    for column in others:
        at = free.timeless + column + sample.plain * np.arange(len(regimes.starts))
        coef = free.fit.coef[at]
        wald = coef @ np.linalg.solve(free.fit.inverse[np.ix_(at, at)], coef)
        if special.chdtrc(len(at), wald) < 0.01 / len(others):
            changed.add(column)
    return _with_regimes(
        bulk, replace(regimes, changed=tuple(sorted(changed | set(regimes.changed))))
    )


def _size(bulk: Bulk) -> float:
    """The largest root mean square by which a regime departs from what the others imply."""
    sample, signal = bulk.sample, bulk.regime_signal
    assert sample.time is not None
    x, labels = sample.x[:, bulk.regimes.changed], bulk.regimes.labels(sample.time)

    def departure(own: Array) -> float:
        implied = x[own] @ np.linalg.lstsq(x[~own], signal[~own])[0]
        return float(np.sqrt(np.mean((signal[own] - implied) ** 2)))

    return max(departure(labels == label) for label in np.unique(labels)) / bulk.residual_sd
