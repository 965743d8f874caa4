"""A cycle in time that the user's terms leave out. It is misfit, and no change of regime."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage, optimize

from gdpar.core.arrays import Array
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.terms import FAINT, Term
from gdpar.diagnostics.reg.scores import Observed
from gdpar.diagnostics.reg.shapes import Search, Shape, alternations
from gdpar.stats.segmentation import steps_in
from gdpar.stats.series import Series

MOST_TIMES = 20_000
FREQUENCY_PRICE = 3
"""In parameters. A frequency is estimated far more precisely than a coefficient (Hannan, 1993)."""


@dataclass(frozen=True)
class Season:
    cycles: float
    """Over the whole period."""
    harmonics: int = 1

    def columns(self, at: Array) -> Array:
        angles = 2 * np.pi * self.cycles * np.outer(at, np.arange(1, self.harmonics + 1))
        return np.hstack([np.sin(angles), np.cos(angles)])

    def term(self) -> Term:
        return Term("season", lambda sample: self.columns(np.asarray(sample.at)), ridge=FAINT)


def omitted_season(observed: Observed) -> Season | None:
    """The strongest cycle, if it fits the series better than correlated errors or breaks."""
    ones = observed.x[:, 0]
    cells = observed.scores.cells(ones, MOST_TIMES)
    if len(cells) < 6 * thresholds.FEWEST_CYCLES:
        return None
    if (peak := _peak(observed.scores.series(ones, cells, refit=False))) is None:
        return None
    series = observed.levels.series(ones, cells)
    fewest, spacing = observed.scores.fewest, np.median(np.diff(series.at))
    plain = Search(series, fewest)
    # Errors are judged on the series less its trend, which would otherwise leak into every cycle.
    trend = plain.columns(Shape((), 3))

    def less(season: Season) -> Search:
        columns = season.columns(series.at)
        coef = series.fit(np.hstack([columns, trend]))[0][: columns.shape[1]]
        return Search(replace(series, score=series.score - series.response(columns @ coef)), fewest)

    def price(season: Season) -> float:
        return (2 * season.harmonics + FREQUENCY_PRICE) * plain.price

    def cost(season: Season) -> float:
        return less(season).cost(Shape((), 1)) + price(season)

    def tuned(season: Season) -> Season:
        def misfit(cycles: float) -> float:
            columns = np.hstack([replace(season, cycles=cycles).columns(series.at), trend])
            return float(np.sum(series.fit(columns)[1] ** 2 / series.information))

        reach = 0.4 / season.harmonics
        bounds = season.cycles - reach, season.cycles + reach
        found = optimize.minimize_scalar(misfit, bounds=bounds, options={"xatol": 1e-3})
        return replace(season, cycles=found.x)

    if cost(first := tuned(Season(peak))) > plain.cost(Shape((), 1)):
        return None
    options = [  # the peak may be a harmonic
        Season(first.cycles / order, harmonics)
        for order in range(1, min(3, int(first.cycles / thresholds.FEWEST_CYCLES)) + 1)
        for harmonics in range(order, 1 + _most_harmonics(order / first.cycles / spacing))
    ]
    season = tuned(min(options, key=cost, default=first))
    return season if _with_breaks(less(season)) + price(season) < _with_breaks(plain) else None


def _most_harmonics(times: float) -> int:
    """A cycle of up to a dozen times can take any form. A longer one is smooth."""
    return round(times) // 2 if round(times) <= 12 else 3


def _peak(series: Series) -> float | None:
    """The cycles at which the periodogram stands highest above its surroundings, if clearly so."""
    scores = series.score / np.sqrt(series.information)
    size = int(min(round(1 / np.median(np.diff(series.at))), 4 * len(series)))
    grid = np.bincount((series.at * size).round().astype(int), scores - scores.mean())
    power = np.abs(fft.rfft(grid * np.hanning(len(grid) + 2)[1:-1] ** 0.25, 2 * size)) ** 2
    around = ndimage.median_filter(power, 41, mode="mirror") / np.log(2)
    excess = power / (around + 1e-12 * power.max() + 1e-300)
    excess[: 2 * thresholds.FEWEST_CYCLES] = 0
    clear = excess > 2 * np.log(len(power))
    return float(np.argmax(power * clear)) / 2 if clear.any() else None


def _with_breaks(search: Search) -> float:
    """The cost of the best account without a further cycle."""
    steps = [Shape.of(places) for places in steps_in(search.series, search.fewest)]
    return min(map(search.cost, [Shape(), Shape((), 1), *steps, *alternations(steps)]))
