"""How much less than independent rows a stream of scores is worth."""

from dataclasses import dataclass

import numpy as np

from gdpar.core.arrays import Array, sum_by
from gdpar.core.table import Coded, Table

MARGIN = 1.5  # standard errors added to each correlation, since too low a guess raises alarms
FEWEST_TIMES = 10


@dataclass(frozen=True)
class Dependence:
    """Cautious estimates for each stream, from the baseline."""

    serial: Array
    """The long-run variance of the totals by time, over their plain variance."""
    within_time: Array
    within_unit: Array
    """By clustering and stream."""
    unit_size: Array
    lasting: bool
    """Whether the reference's scores are clearly correlated from one time to the next."""

    @classmethod
    def of(cls, scores: Array, table: Table, rows: Array, clusters: list[Coded]) -> Dependence:
        """`scores` follow `rows` of the table."""
        zeros = np.zeros(scores.shape[1])
        serial, within_time, lasting = zeros + 1, zeros, False
        if time := table.time and table.time.take(rows):
            within_time = _within(scores, time.codes)
            if len(time) >= FEWEST_TIMES:
                totals = sum_by(time.codes, scores, len(time)).T / np.sqrt(np.bincount(time.codes))
                serial = np.array([_long_run(series) for series in totals])
                centred = totals[0] - totals[0].mean()
                lasting = bool(
                    centred[1:] @ centred[:-1] > 1.645 * centred @ centred / np.sqrt(len(time))
                )
        codes = [own.take(rows).codes for own in clusters]
        within_unit = np.reshape([_within(scores, own) for own in codes], (-1, len(zeros)))
        unit_size = np.array([np.bincount(own)[own].mean() for own in codes])
        return cls(serial, within_time, within_unit, unit_size, lasting)

    def shared(self, same_time: Array) -> Array:
        """The share of the variance of a time's total that comes from a shock to all its rows."""
        return np.asarray(1 - 1 / (1 + np.outer(same_time - 1, self.within_time)))

    def inflation(self, same_time: Array, same_unit: Array) -> Array:
        """Each row's design effect, given how many rows share its time and its clusters."""
        by_time = 1 + np.outer(same_time - 1, self.within_time)
        by_unit = (np.maximum(same_unit, self.unit_size) - 1) @ self.within_unit
        return np.asarray(self.serial * by_time + by_unit)


def _within(scores: Array, codes: Array) -> Array:
    """The correlation between rows with the same code."""
    sizes = np.bincount(codes)
    pairs = sizes @ (sizes - 1)
    if not pairs or len(sizes) < 2:
        return np.zeros(scores.shape[1])
    products = (sum_by(codes, scores, len(sizes)) ** 2).sum(axis=0) - (scores**2).sum(axis=0)
    found = np.maximum(products / pairs, 0)
    se = np.sqrt(2 / pairs) * (1 + pairs / len(codes) * found)
    return np.asarray(np.minimum(found + MARGIN * se, 1))


def _long_run(series: Array) -> float:
    """The larger of an AR(1) bound and Geyer's sum of autocorrelations, which sees further."""
    n, centred = len(series), series - series.mean()
    covariances = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * n)) ** 2)[: n - n % 2]
    correlations = covariances / (covariances[0] or 1.0)
    pairs = np.minimum.accumulate(correlations.reshape(-1, 2).sum(axis=1))
    first = correlations[1]
    upper = np.clip(first + (1 + 4 * first) / n + MARGIN * np.sqrt((1 - first**2) / n), 0, 0.98)
    return float(max((1 + upper) / (1 - upper), 2 * pairs[pairs > 0].sum() - 1))
