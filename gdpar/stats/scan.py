"""Scans of the cumulative scores for a change: at one time, over an interval, or as a drift."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gdpar.core.arrays import Array
from gdpar.stats.scores import Scores

COARSE_CUTS = 12


@dataclass(frozen=True)
class Change:
    """The strongest change that one scan found, as if rows were independent."""

    name: str
    start: int
    stop: int
    """The rows that differ from the rest. A drift spans all rows."""
    columns: tuple[int, ...]
    gain: float
    """The sum of squares that it explains."""
    df: float
    steps: Array
    """For each place searched, how far the statistic decorrelates toward the next one, along
    each end that moves."""
    repeats: int = 1
    drift: bool = False

    def pvalue(self, pointwise: float) -> float:
        """The chance that the largest statistic of the scan has so small a p-value of its own,
        by Siegmund's approximation for a discretely sampled Gaussian field."""
        if pointwise <= 0:
            return 0.0
        level = special.chdtri(self.df, min(pointwise, 0.2))
        half = np.sqrt(level * self.steps) / 2
        overshoot = (special.ndtr(half) - 0.5) / half
        overshoot /= half * special.ndtr(half) + np.exp(-(half**2) / 2) / np.sqrt(2 * np.pi)
        rate = np.minimum(max(level - self.df + 1, 1) * self.steps / 2 * overshoot, 1)
        clumps = self.repeats * (1 + rate.prod(axis=1).sum())
        return float(-np.expm1(clumps * np.log1p(-min(pointwise, 1 - 1e-12))))


def scan(scores: Scores) -> list[Change]:
    """The strongest change of each kind. Empty if time cannot be divided."""
    cuts, q = scores.cuts, len(scores.tested)
    if len(cuts) < 3:
        return []
    last, inner = len(cuts) - 1, np.arange(1, len(cuts) - 1)
    single = (inner, np.full(len(inner), last))
    found = [
        _one_column(scores, "reference, one break", [0], *single),
        _one_column(scores, "reference, interval", [0], *_pairs(inner)),
        _drift(scores),
    ]
    if q > 1:
        coarse = inner[
            np.searchsorted(cuts[inner], np.linspace(0, cuts[-2], COARSE_CUTS + 1)[1:-1])
        ]
        found += [
            _one_column(scores, "one slope, one break", list(range(1, q)), *single),
            _all_columns(scores, "all coefficients, one break", *single),
            _all_columns(scores, "all coefficients, interval", *_pairs(np.unique(coarse))),
        ]
    return [change for change in found if change]


def _pairs(cuts: Array) -> tuple[Array, Array]:
    first, second = np.triu_indices(len(cuts), 1)
    return cuts[first], cuts[second]


def _steps(scores: Scores, first: Array, second: Array) -> Array:
    """Twice one minus the correlation between neighbouring places, at each end that moves."""
    cuts, steps = scores.cuts / scores.cuts[-1], []
    length = cuts[second] - cuts[first]
    for end in (first, second):
        places = np.unique(end)
        if len(places) > 1:
            steps.append(np.gradient(cuts[places])[np.searchsorted(places, end)])
    return np.transpose(steps) / (length * (1 - length))[:, None] if steps else np.empty((0, 1))


def _long_enough(scores: Scores, first: Array, second: Array, rows: int) -> tuple[Array, Array]:
    length = scores.cuts[second] - scores.cuts[first]
    keep = np.minimum(length, scores.cuts[-1] - length) >= rows
    return first[keep], second[keep]


def _one_column(
    scores: Scores, name: str, columns: list[int], first: Array, second: Array
) -> Change | None:
    first, second = _long_enough(scores, first, second, scores.fewest * (1 + (columns[0] > 0)))
    if not len(first):
        return None
    places = np.array(scores.tested)[columns]
    sums, own, gram = _sums(scores, columns, places)

    def variance(first: Array, second: Array) -> Array:
        absorbed = gram[:, second, second] + gram[:, first, first] - 2 * gram[:, first, second]
        return np.asarray(own[second] - own[first] - absorbed.T)

    spans = variance(first, second)
    usable = spans > 1e-5 * own[-1] * min(1, 1000 / len(scores.x))
    if not usable.any():
        return None
    gain = np.where(usable, (sums[second] - sums[first]) ** 2 / np.where(usable, spans, 1), 0)
    at, column = np.unravel_index(np.argmax(gain), gain.shape)
    start, stop = scores.cuts[[first[at], second[at]]]
    steps = _steps(scores, first, second)
    if columns == [0]:
        # Where unit effects or time terms take up the slow part, the statistic forgets faster.
        moves = [variance(end - 1, end) for end in (first, second) if np.ptp(end)]
        exact = np.hstack([steps[:, :0], *moves]) / np.maximum(spans, 1e-300) if moves else steps
        steps = np.clip(exact, steps, np.maximum(steps, 2))[usable[:, 0]] if moves else steps
    return Change(name, start, stop, (int(places[column]),), gain.max(), 1, steps, len(columns))


def _sums(scores: Scores, columns: list[int], places: Array) -> tuple[Array, Array, Array]:
    """Up to each cut, each column's score and information. Then, by column, the Gram matrix of
    what the pooled fit absorbs of them."""
    if columns == [0] and scores.whiten.effects:
        # Units that enter at different times show a shift mostly within those that span it.
        series = scores.series(scores.raw[:, 0], scores.cuts[:-1])
        parts = np.column_stack([series.score, series.information, series.cross])
        before = np.insert(parts.cumsum(axis=0), 0, 0, axis=0)
        return before[:, :1], before[:, 1:2], (before[:, 2:] @ before[:, 2:].T)[None]
    sums, products = (part[:, columns] for part in scores.cumulative)
    by_column = products.transpose(1, 0, 2)
    gram = by_column @ scores.inverse @ by_column.transpose(0, 2, 1)
    return sums, products[:, np.arange(len(columns)), places], gram


def _all_columns(scores: Scores, name: str, first: Array, second: Array) -> Change | None:
    tested, q = scores.tested, len(scores.tested)
    first, second = _long_enough(scores, first, second, max(q + 5, scores.fewest * 2))
    if not len(first):
        return None
    sums, products = (part[second] - part[first] for part in scores.cumulative)
    variance = products[:, :, tested] - products @ scores.inverse @ products.transpose(0, 2, 1)
    # A level absent from a span leaves a direction empty; the ridge drops it from the count.
    ridge = np.diag(
        1e-5 * np.diag(scores.cumulative[1][-1][:, tested]) * min(1, 1000 / len(scores.x)) + 1e-300
    )
    inverse = np.linalg.inv(variance + ridge)
    gain = np.maximum(np.einsum("ki,kij,kj->k", sums, inverse, sums), 0)
    df = np.maximum(np.einsum("kij,kji->k", inverse, variance), 1)
    noise = np.mean(scores.residual**2) + 1e-300
    at = int(np.argmax(np.sqrt(gain / noise) - np.sqrt(df)))
    start, stop = scores.cuts[[first[at], second[at]]]
    steps = _steps(scores, first, second)
    return Change(name, start, stop, tested, gain[at], df[at], steps)


def drift_column(scores: Scores) -> Array:
    return scores.whiten(scores.at - scores.at.mean())


def _drift(scores: Scores) -> Change | None:
    column = drift_column(scores)
    new = scores.without_fit(column)
    if len(scores.cuts) < 5 or new @ new <= 1e-4 * (column @ column):
        return None
    gain = (new @ scores.residual) ** 2 / (new @ new)
    none = np.empty((0, 1))
    return Change("reference, drift", 0, len(column), (0,), gain, 1, none, drift=True)


def fit_change(scores: Scores, change: Change) -> tuple[Array, Array]:
    """The combination of columns whose coefficient changes, with a mean square of 1, and the part
    of the fitted change that the pooled fit cannot absorb. The first is not whitened."""
    raw, columns, rows = scores.raw, list(change.columns), slice(change.start, change.stop)
    new = np.zeros((len(raw), len(columns)), order="F")
    new[rows] = raw[rows, columns]
    new = drift_column(scores)[:, None] if change.drift else scores.whiten(new)
    squares = np.einsum("ij,ij->j", new, new)
    new -= scores.fitted(new)
    coef = np.linalg.solve(new.T @ new + np.diag(1e-6 * squares + 1e-300), scores.residual @ new)
    direction = raw @ np.bincount(columns, coef, raw.shape[1])
    return direction / (np.sqrt(np.mean(direction**2)) + 1e-300), new @ coef
