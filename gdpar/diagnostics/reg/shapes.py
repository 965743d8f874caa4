"""Rival accounts of how a coefficient moves over time, compared by the Schwarz criterion.

A shape is a polynomial trend with jumps and turns. Its errors may be serially correlated, or may
wander. So a step, a drift and a random walk compete on one likelihood.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from gdpar.core.arrays import Array
from gdpar.core.records import BreakKind
from gdpar.diagnostics import thresholds
from gdpar.stats.segmentation import Lines
from gdpar.stats.series import Series
from gdpar.stats.spectra import Errors, spectra

KINDS: tuple[BreakKind, ...] = ("jump", "turn", "jump and turn")
MOST_POLISHED = 8
"""With more breaks than this, they stay where the partition put them."""


class Kink(NamedTuple):
    place: int
    kind: BreakKind = "jump"


@dataclass(frozen=True)
class Shape:
    kinks: tuple[Kink, ...] = ()
    degree: int = 0
    alternating: bool = False
    """Whether the jumps go back and forth between two levels."""

    @classmethod
    def of(cls, places: Iterable[int], kind: BreakKind = "jump") -> Shape:
        return cls(tuple(Kink(place, kind) for place in places), int(kind != "jump"))

    @property
    def size(self) -> int:
        """The number of coefficients."""
        if self.alternating:
            return 1
        return self.degree + sum(len(kink.kind.split(" and ")) for kink in self.kinks)

    def columns(self, series: Series) -> Array:
        if self.alternating:
            places = [kink.place for kink in self.kinks]
            return np.searchsorted(places, np.arange(len(series)), "right")[:, None] % 2.0
        columns = [(2 * series.at - 1) ** power for power in range(1, self.degree + 1)]
        for place, kind in self.kinks:
            later = np.arange(len(series)) >= place
            columns += [later] * ("jump" in kind)
            columns += [later * (series.at - series.at[place])] * ("turn" in kind)
        return np.array(columns, float).reshape(-1, len(series)).T

    def without(self, kink: Kink) -> Shape:
        return replace(self, kinks=tuple(other for other in self.kinks if other != kink))

    def plus(self, kink: Kink) -> Shape:
        return replace(self, kinks=tuple(sorted((*self.kinks, kink))))


def alternations(shapes: list[Shape]) -> Iterator[Shape]:
    """Each shape with several jumps, as switches between two levels."""
    for shape in shapes:
        if len(shape.kinks) > 1 and all("jump" in kink.kind for kink in shape.kinks):
            yield replace(Shape.of(kink.place for kink in shape.kinks), alternating=True)


@dataclass(frozen=True)
class Account:
    shape: Shape
    path: Array
    """What the shape adds to the coefficient in each cell."""
    left: Array
    """The scores beyond it, over the root of their information."""
    steady: Errors
    wandering: Errors
    price: float
    """Of the shape's own parameters."""
    handicap: float
    """What wandering errors must gain over steady ones. Below zero, they are presumed."""

    @property
    def errors(self) -> Errors:
        shown = self.steady.cost < self.wandering.cost + self.handicap
        return self.steady if shown else self.wandering

    @property
    def cost(self) -> float:
        return self.errors.cost + self.price


@dataclass(frozen=True)
class Search:
    series: Series
    fewest: int
    """The fewest rows between two breaks."""
    kinds: tuple[BreakKind, ...] = KINDS
    width: float = 1
    """How many coefficients change at a break. The scan has paid for those of the first."""
    known: dict[Shape, Account] = field(default_factory=dict, init=False)

    @property
    def price(self) -> float:
        """Of one coefficient."""
        return float(np.log(self.series.rows.sum()))

    @property
    def few_times(self) -> bool:
        """Too few to tell a walk from a shape, so that the scans alone give the evidence."""
        return len(self.series) < thresholds.FEWEST["individuals"]

    def columns(self, shape: Shape) -> Array:
        return shape.columns(self.series)

    def account(self, shape: Shape) -> Account:
        if shape not in self.known:
            path, left = self._fit(shape)
            left = left / np.sqrt(self.series.information)
            steady, wandering = self._errors(left, constant := shape == Shape())
            handicap = -thresholds.WALK_PRESUMED * (wandering.v == 0) if constant else self.price
            price = self._price_of(shape, path, left)
            self.known[shape] = Account(shape, path, left, steady, wandering, price, handicap)
        return self.known[shape]

    def _fit(self, shape: Shape) -> tuple[Array, Array]:
        if len(shape.kinks) > MOST_POLISHED and shape == Shape.of(k.place for k in shape.kinks):
            return self.series.fit_levels([kink.place for kink in shape.kinks])
        coef, left = self.series.fit(columns := self.columns(shape))
        return columns @ coef, left

    def _errors(self, left: Array, constant: bool) -> tuple[Errors, Errors]:
        """Only beside a constant may steady errors be more persistent than the period can show."""
        series, (everyday, spans) = self.series, thresholds.PERSISTENCE
        shown = 1 - spans * (1 if constant else 2) / len(series)
        family = spectra(len(series), max(everyday if constant else everyday / 2, shown))
        least = max(series.noise, 1e-12 * np.mean(series.score**2 / series.information))
        # Least squares suits white noise. Persistent errors call for differences, and are not
        # shrunk by a cell's information.
        root, refitted = np.sqrt(series.information), series.by_differences(left)
        forms = [left, refitted, refitted * np.exp(np.log(root).mean()) / root]
        return family.fit(np.array(forms), self.price, least)

    def _price_of(self, shape: Shape, path: Array, left: Array) -> float:
        """Schwarz's price for each coefficient, and once more for having any trend or turn. A date
        costs twice the log of the number of dates that could be told apart."""
        series, count = self.series, len(shape.kinks)
        jumps = sum("jump" in kink.kind for kink in shape.kinks)
        pure = np.array([kink.place for kink in shape.kinks if kink.kind == "jump"], int)
        sharpness = (path[pure] - path[pure - 1]) ** 2 * series.information.mean()
        blur = np.minimum(1 + 4 * np.mean(left**2) / (sharpness + 1e-300), 1 + len(series) / 10)
        dates = count * np.log(max(len(series) - 1, 1)) - np.log(blur).sum()
        if shape.alternating:  # one choice among the sets of so many dates
            dates -= special.gammaln(count + 1)
        # A short series is overfitted by more than Schwarz's price (McQuarrie, 1999).
        short = series.rows.sum() / max(series.rows.sum() - shape.size - count - 2, 1)
        coefficients = (
            shape.size
            + (shape.size > jumps)
            + (self.width - 1) * max(count - 1 - shape.alternating, 0)
        )
        return float((thresholds.BREAK_PRICE - 1) * dates + self.price * short * coefficients)

    def cost(self, shape: Shape) -> float:
        found = self.account(shape)
        if self.few_times:
            return found.steady.cost + found.price
        # A walk that noise hides can mimic any shape, so against shapes it pays twice for that.
        handicap = self.price if found.wandering.v else found.handicap
        return min(found.steady.cost, found.wandering.cost + handicap) + found.price

    def best(self, steps: list[list[int]], start: Shape) -> Shape:
        """Of the trends, the given divisions into levels, straight pieces, and a further start."""
        starts = [start, min(map(Shape.of, steps), key=self.cost, default=start)]
        trends = [Shape()]
        if "turn" in self.kinds and len(self.series) > 3:
            trends += [Shape((), degree) for degree in range(1, min(4, len(self.series) // 3 + 1))]
            starts.append(min(self._straight(), key=self.cost, default=start))
        found = [*trends, *map(self.polished, dict.fromkeys(starts))]
        pairs = [shape for shape in self.known if len(shape.kinks) == 2]
        return min([*found, *alternations([*found, *pairs, *map(Shape.of, steps)])], key=self.cost)

    def _straight(self) -> Iterator[Shape]:
        lines, scores = Lines(self.series, self.fewest), self.account(Shape()).left
        penalty = thresholds.BREAK_PRICE * self.price * float(np.mean(np.diff(scores) ** 2)) / 2
        penalty = max(penalty, 1e-5 * float(scores @ scores), 1e-300)
        while places := lines.pieces(penalty, penalty / thresholds.BREAK_PRICE):
            yield Shape.of(places, "jump and turn")
            penalty *= 4

    def polished(self, shape: Shape) -> Shape:
        """Each break in turn is moved, changed in kind or dropped, and one may be added."""
        for _ in range(3 * (len(shape.kinks) <= MOST_POLISHED)):
            before = shape
            for kink in before.kinks:
                rest = shape.without(kink)
                shape = min([rest, shape, *self._with_one_more(rest)], key=self.cost)
            degrees = range(2 if "turn" in self.kinds and len(self.series) > 3 else 1)
            shape = min([replace(shape, degree=degree) for degree in degrees], key=self.cost)
            if (shape := min([shape, *self._with_one_more(shape)], key=self.cost)) == before:
                break
        return shape

    def _with_one_more(self, shape: Shape) -> Iterator[Shape]:
        for kind, gains in zip(self.kinds, self.profiles(shape)):
            if gains.any() and shape.size + 1 + (kind != "jump") * 2 < len(self.series):
                yield shape.plus(Kink(int(gains.argmax()), kind))

    def profiles(self, shape: Shape) -> Array:
        """For each kind of break, what one more would explain at each place where it could be."""
        before = np.append(0, np.cumsum(self.series.rows))
        edges = before[[0, *(kink.place for kink in shape.kinks), -1]]
        if shape.kinks:  # a regime that the period cuts short may be half as long
            edges[[0, -1]] += [-(self.fewest // 2), self.fewest // 2]
        after = np.searchsorted(edges, before[:-1], "right")
        room = np.minimum(before[:-1] - edges[after - 1], edges[after] - before[:-1])
        return np.asarray(
            self.series.gains(self.columns(shape)) * (room >= self.fewest) * (before[:-1] > 0)
        )


@dataclass(frozen=True)
class Salience(Search):
    """For a path that never settles: the few breaks that stand out from its whole variation."""

    @property
    def penalty(self) -> float:
        scores = self.account(Shape()).left
        return float(thresholds.SALIENT * scores @ scores)

    def cost(self, shape: Shape) -> float:
        left = self.account(shape).left
        return float(left @ left + self.penalty * (len(shape.kinks) + shape.size) / 2)

    def outline(self) -> Shape:
        places = Lines(self.series, self.fewest).pieces(self.penalty, self.penalty / 2)
        return self.polished(Shape.of(places, "jump and turn"))
