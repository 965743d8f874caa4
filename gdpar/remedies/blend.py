"""The prediction for rows whose population is unknown: a mixture of each population's."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.estimation.fitted import FittedOutcome
from gdpar.estimation.predict import Prediction
from gdpar.stats.intervals import critical_value

BISECTIONS = 40


@dataclass(frozen=True)
class Blend:
    parts: dict[int, tuple[Array, Prediction]]
    """By population, the rows that may belong to it and its prediction for them."""
    chances: Array
    """Rows by populations."""
    doubt: Callable[[Array], Array]
    """The variance that the chances give to their mix of each population's means."""

    @property
    def outcome(self) -> FittedOutcome:
        return next(iter(self.parts.values()))[1].outcome

    def _table(self, values: Iterable[Array], otherwise: float = 0.0) -> Array:
        table = np.full(self.chances.shape, otherwise)
        for (k, (rows, _)), own in zip(self.parts.items(), values):
            table[rows, k] = own
        return table

    def _mix(self, values: Iterable[Array]) -> Array:
        return np.asarray(np.sum(self.chances * self._table(values), axis=1))

    @property
    def _predictions(self) -> list[Prediction]:
        return [own for _, own in self.parts.values()]

    def columns(self, population: bool, limits: tuple[Array, ...], of_mean: bool) -> Params:
        each = [own.columns(population, (), of_mean) for own in self._predictions]
        mixed = {name: self._mix(own[name] for own in each) for name in each[0]}
        ends = (self._predictions[0].on_scale(values, of_mean) for values in limits)
        return {"mean": mixed.pop("mean"), **dict(zip(("lower", "upper"), ends)), **mixed}

    def confidence(self, level: float, population: bool = False) -> tuple[Array, Array]:
        """The populations' errors are added in full, as they are where Delta is shared."""
        means = self._table(own.mean(population) for own in self._predictions)
        mean = np.sum(self.chances * means, axis=1)
        ends = list(zip(*(own.confidence(level, population) for own in self._predictions)))
        doubt = critical_value(np.inf, level) * np.sqrt(self.doubt(means))
        down, up = (np.hypot(self._mix(end) - mean, doubt) for end in ends)
        least, most = self._range(ends)
        return np.maximum(mean - down, least), np.minimum(mean + up, most)

    def _range(self, ends: list[tuple[Array, ...]]) -> tuple[Array, Array]:
        return self._table(ends[0], np.inf).min(axis=1), self._table(ends[1], -np.inf).max(axis=1)

    def prediction(self, level: float) -> tuple[Array, Array]:
        """Each of the mixture's quantiles lies between those of its parts."""
        discrete = self.outcome.problem.family.discrete
        least, most = self._range(list(zip(*(own.prediction(level) for own in self._predictions))))

        def quantile(wanted: float) -> Array:
            low, high = least - discrete, most
            for _ in range(BISECTIONS):
                middle = (low + high + 1) // 2 if discrete else (low + high) / 2
                short = self._mix(own.cdf(middle[at]) for at, own in self.parts.values()) < wanted
                low, high = np.where(short, middle, low), np.where(short, high, middle)
            return np.where(low > least, high, high if discrete else least)

        return quantile((1 - level) / 2), quantile((1 + level) / 2)
