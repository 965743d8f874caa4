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


def learn_bulk(rough: Bulk, full: Sample, alpha: float) -> tuple[Bulk, Timeline | None]:
    """The mended bulk with any regimes in it, and the scans of all rows that decided them."""
    if full.time is None or full.time[0] == full.time[-1]:
        return rough.mended(), None
    # Mend with the likeliest break in the model. A real break then asks for no bend, while a
    # real bend is still found, and takes the false break away.
    scores = scores_without_regimes(rough)
    weighed = weigh_changes(scores)
    if not weighed:
        return rough.mended(), None
    suspect = min(weighed, key=lambda w: w.naive / w.change.share)
    bulk = rough
    if suspect.naive / suspect.change.share < 0.1:
        bulk = _with_regimes(rough, regimes_of(scores, suspect.change))
    bulk = bulk.mended()
    if bulk is not rough or len(full) > len(bulk.sample):
        scores = scores_without_regimes(bulk.on(full))
        weighed = weigh_changes(scores) or weighed
    best = weighed[0]
    if combined(weighed) > alpha:
        series = Series.of(scores.residual, scores.x[:, 0] / scores.x[:, 0].mean(), scores.time)
        variance = best.inflation.factor * float(np.mean(scores.residual**2))
        timeline = Timeline(scores, weighed, series, variance, [])
        return _with_regimes(bulk, Regimes()) if bulk.regimes else bulk, timeline
    regimes = regimes_of(scores, best.change)
    if regimes != bulk.regimes:
        bulk = _with_regimes(bulk, regimes)
    series, inflation, places = _date(bulk.on(full), best)
    bulk = _with_regimes(bulk, replace(regimes, starts=tuple(series.time[places].tolist())))
    bulk = _with_changed_slopes(bulk)
    bulk = bulk.mended() if len(places) > len(regimes.starts) else bulk
    return bulk, Timeline(scores, weighed, series, inflation, places, _size(bulk))


def _with_regimes(bulk: Bulk, regimes: Regimes) -> Bulk:
    if regimes == bulk.regimes:
        return bulk
    if not (bulk.repairs or bulk.spread.terms):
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
        places = series.prune(series.refine(scanned, scores.fewest), penalty / 2, scores.fewest)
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
    sample, timeless = bulk.sample, bulk.timeless
    assert sample.time is not None
    signal = bulk.regression.x[:, timeless:] @ bulk.fit.coef[timeless:]
    x, labels = sample.x[:, bulk.regimes.changed], bulk.regimes.labels(sample.time)

    def departure(own: Array) -> float:
        implied = x[own] @ np.linalg.lstsq(x[~own], signal[~own])[0]
        return float(np.sqrt(np.mean((signal[own] - implied) ** 2)))

    return max(departure(labels == label) for label in np.unique(labels)) / bulk.residual_sd
