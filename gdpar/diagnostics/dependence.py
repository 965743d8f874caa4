"""How much dependence between rows inflates the variance of a sum over them."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, renumber


@dataclass(frozen=True)
class Inflation:
    factor: float = 1.0
    freedom: float = np.inf
    """The degrees of freedom of the factor's estimate."""
    correlation: float = 0.0
    """Between neighbouring dates, where that is clearly there."""
    shocks: bool = False
    """Whether the rows of one date clearly move together."""

    @property
    def clear(self) -> bool:
        return bool(self.correlation or self.shocks)


def of_deviations(z: Array, time: Array | None) -> Inflation:
    """For standardised deviations, clipped so that outliers do not hide their dependence."""
    clipped = np.clip(z, -3, 3)
    return Inflation() if time is None else over_time(clipped - clipped.mean(), time)


def over_time(values: Array, time: Array, fitted: int = 2) -> Inflation:
    """For mean-zero values in time order, of which `fitted` levels were estimated."""
    sums = np.bincount(renumber(time)[1], values)
    dates, own = len(sums), float(values @ values) + 1e-300
    if dates <= fitted:
        return Inflation()
    shared = float(sums @ sums) / own * dates / (dates - fitted) * (1 - fitted / len(values))
    tied = len(values) > 1.5 * dates
    evidence = special.chdtrc(dates - fitted, shared * (dates - fitted)) if tied else 1.0
    if dates < 10:
        shocks = evidence < 0.001
        return Inflation(shared, dates - fitted, 0.0, shocks) if evidence < 0.025 else Inflation()
    factor, freedom, correlation = _autoregressive(sums, own, fitted)
    serial = correlation * np.sqrt(dates)
    if tied and evidence > 0.1 and serial < 1.64:
        return Inflation()
    # One autoregressive term misses long memory and overrates a short cycle. Sums over longer
    # spans do neither, and take over where they clearly disagree.
    lingering = correlation
    while lingering * np.sqrt(len(sums)) > 2.5 and len(sums) >= 96:
        sums = sums[: len(sums) // 4 * 4].reshape(-1, 4).sum(axis=1)
        coarse, coarse_freedom, lingering = _autoregressive(sums, own, fitted)
        error = np.sqrt(max(2 / coarse_freedom - 2 / freedom, 1e-9))
        if not -2.5 * error < np.log(coarse / factor) < 1.3 * error:
            factor, freedom = coarse, coarse_freedom
    return Inflation(max(factor, 1.0), freedom, correlation * (serial > 3), evidence < 0.001)


def _autoregressive(sums: Array, own: float, fitted: int) -> tuple[float, float, float]:
    n, total = len(sums), float(sums @ sums) + 1e-300
    correlation = float(sums[1:] @ sums[:-1]) / total
    # Fitting levels, and choosing where they change, biases the correlation down.
    correlation = float(np.clip(correlation + (fitted + 3 * correlation) / n, 0, 0.98))
    factor = total / own * (1 + correlation) / (1 - correlation)
    freedom = max((n - fitted) * (1 - correlation**2) / 2, min(n - fitted, 8))
    return factor, freedom, correlation


def over_units(values: Array, unit: Array) -> Inflation:
    """For mean-zero values, when whole units are the independent draws."""
    sums = np.bincount(unit, values)
    squares = np.bincount(unit, values**2)
    factor = float(sums @ sums) / (squares.sum() + 1e-300)
    even = squares.sum() ** 2 / (squares @ squares + 1e-300)  # fewer where a few units dominate
    freedom = max(even - 1, min(len(sums) - 1, 4), 1)
    return Inflation(factor, freedom) if factor > 1 else Inflation()


def larger(first: Inflation, second: Inflation) -> Inflation:
    return max(first, second, key=lambda inflation: inflation.factor)
