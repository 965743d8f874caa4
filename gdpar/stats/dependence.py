"""How much dependence between rows inflates the variance of a sum over them."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, renumber

MOST_LAGS = 12


@dataclass(frozen=True)
class Inflation:
    factor: float = 1.0
    df: float = np.inf
    """The degrees of freedom of the factor's estimate."""
    correlation: float = 0.0
    """Between neighbouring dates."""
    serial: float = 1.0
    """The p-value of that correlation."""
    shocks: float = 1.0
    """The p-value of shocks that the rows of a date share."""


def over_time(values: Array, time: Array, level: float, fitted: int = 1) -> Inflation:
    """The long-run variance over the plain one, for values in time order from which `fitted`
    means were removed. It is that of an autoregression on each date's sum (Berk, 1974).

    With few dates, allowing for shocks that the rows of a date share costs nearly all the degrees
    of freedom. So where rows share dates, dependence must first show at `level`.
    """
    sums = np.bincount(renumber(time)[1], values)
    dates, own = len(sums), float(values @ values)
    if dates <= fitted or own == 0:
        return Inflation()
    shared = float(sums @ sums) / own * dates / (dates - fitted) * (1 - fitted / len(values))
    serial = _autoregression(sums, fitted)
    shocks = special.chdtrc(dates - fitted, shared * (dates - fitted))
    lasting = special.ndtr(-serial.correlation * np.sqrt(dates))
    if dates < len(values) and 2 * min(shocks, lasting) > level:
        return Inflation()
    factor = max(shared * serial.factor, 1.0)
    return Inflation(factor, serial.df, serial.correlation, lasting, shocks)


def _unbiased(correlation: float, n: float, fitted: int) -> float:
    """Fitting means biases a first-order correlation down (Kendall, 1954)."""
    return min(max(float(correlation + (fitted + 3 * correlation) / n), -0.98), 0.98)


def _autoregression(series: Array, fitted: int) -> Inflation:
    """By Levinson's recursion, to the order that BIC chooses."""
    n = len(series)
    lags = min(MOST_LAGS, n // 10)
    if not lags or not series.any():
        return Inflation(df=n - fitted)
    auto = np.array([series[k:] @ series[: n - k] for k in range(lags + 1)]) / (series @ series)
    coef, left, factor, variance, best = np.empty(0), 1.0, 1.0, 0.0, (np.inf, 1.0, 0.0)
    for order in range(1, lags + 1):
        partial = (auto[order] - coef @ auto[order - 1 : 0 : -1]) / left
        coef, left = np.array([*(coef - partial * coef[::-1]), partial]), left * (1 - partial**2)
        partial = _unbiased(partial, n if order == 1 else np.inf, fitted)
        factor *= (1 + partial) / (1 - partial)
        variance += 4 / (n - fitted) / (1 - partial**2)  # of the factor's log
        best = min(best, (n * np.log(left + 1e-300) + order * np.log(n), factor, variance))
    return Inflation(best[1], max(2 / best[2], min(n - fitted, 8)), float(auto[1]))


def over_units(values: Array, unit: Array) -> Inflation:
    """For mean-zero values, when whole units are the independent draws."""
    sums, squares = np.bincount(unit, values), np.bincount(unit, values**2)
    factor = float(sums @ sums) / (squares.sum() + 1e-300)
    even = float(squares.sum() ** 2 / (squares @ squares + 1e-300))  # fewer where a few dominate
    return Inflation(factor, max(even - 1, min(len(sums) - 1, 4), 1)) if factor > 1 else Inflation()


def of_shape(scores: Array) -> float:
    """The inflation of a statistic of shape, for normal scores in time order. Shape begins with
    the third Hermite polynomial, whose correlations are the cubes of the scores' own."""
    centred = scores - scores.mean()
    correlation = float(centred[1:] @ centred[:-1] / (centred @ centred + 1e-300))
    cubed = max(_unbiased(correlation, len(scores), 1), 0.0) ** 3
    return (1 + cubed) / (1 - cubed)


def of_weights(scores: Array, mass: Array) -> float:
    """The inflation of a statistic of shape beyond Kish's, where the rows that weigh most are also
    those that tell most: the larger design effect of the third and fourth Hermite polynomials
    (Rao and Scott, 1981). `mass` sums to Kish's effective sample size."""
    squares = np.polynomial.hermite_e.hermevander(scores, 4)[:, 3:] ** 2
    return float(max(np.max(mass**2 @ squares / (mass @ squares + 1e-300)), 1))
