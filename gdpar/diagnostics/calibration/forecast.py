"""Each row's outcome beside its prediction, on a scale where the two should agree on average."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdpar.core.arrays import Array, standardise
from gdpar.core.evidence import Evidence
from gdpar.core.table import Table
from gdpar.model.families import Family, get_family
from gdpar.model.families.base import LINKS
from gdpar.model.recording import as_recorded
from gdpar.model.robust import of_means
from gdpar.stats.intervals import Marginals


@dataclass(frozen=True)
class Forecast:
    """Where rows differ in exposure or trials, both are for a row of the average size."""

    table: Table
    actual: Array
    expected: Array
    weight: Array
    """Each row's precision and size, with a mean of one. Separated rows have none."""
    linked: bool = False
    """Whether the two are on the link scale, and not the outcome's."""
    link: str = "identity"
    """Otherwise, the link on which their ratio tells more than their difference."""
    ceiling: float = 1.0
    """Under a logit link, the largest outcome."""
    variance: Array | None = None
    """Of each outcome, where the family ties it to the mean."""

    @classmethod
    def of(cls, evidence: Evidence) -> Forecast:
        family, table, y = get_family(evidence.family), evidence.table, evidence.y
        params = evidence.params | {"mu": np.broadcast_to(evidence.params["mu"], len(y))}
        weight = np.ones(len(y)) if table.precision is None else table.precision
        if evidence.separated is not None:
            weight = weight * ~evidence.separated
        weight = weight / table.average(weight)
        own = evidence.outside
        if own and own.actual is not None:
            return cls(table, own.actual, own.expected, weight, own.linked)
        if not family.describes_mean and (own is None or own.expected is None):
            return cls(table, _working(family, y, params), params["mu"], weight, linked=True)
        mean = family.mean(params) if own is None or own.expected is None else own.expected
        if family.scale:
            return cls(
                table, np.array(family.scale)[y.astype(int)], as_recorded(family, mean), weight
            )
        if family.link == "identity":
            return cls(table, y, mean, weight)
        size = np.broadcast_to(params.get("trials", 1.0), len(y))
        steepness = mean * (1 - mean / size) if family.link == "logit" else mean
        if family.link == "log" and evidence.offset is not None:
            size = np.exp(evidence.offset - evidence.offset.max())
        usual = table.average(weight * size)
        variance = np.nan_to_num((steepness * usual / size) ** 2 / family.weight(params))
        actual, expected = y * usual / size, mean * usual / size
        return cls(
            table, actual, expected, weight * size / usual, False, family.link, usual, variance
        )

    @cached_property
    def miss(self) -> Array:
        return np.asarray(self.actual - self.expected)

    def mean(self, values: Array) -> float:
        return float(self.table.average(self.weight * values))

    def within(self, rows: Array) -> tuple[float, float]:
        """The mean outcome and the mean prediction of some rows, given as a mask."""
        share = self.mean(rows)
        return self.mean(rows * self.actual) / share, self.mean(rows * self.expected) / share

    def least_variance(self, residual: Array) -> Array:
        """Of each row's weighted miss. A stretch of rows that happens to lack the rare large
        outcomes shows too little variance by itself."""
        if self.variance is None:
            return self.weight * self.mean(residual**2)
        dispersion = self.mean(residual**2) / (self.mean(self.variance) + 1e-300)
        return np.asarray(self.weight**2 * self.variance * max(dispersion, 1.0))

    def tested(self, contrasts: list[Array], estimates: Array, residual: Array) -> Marginals:
        """Estimates that are each the mean of a contrast times the misses. Their errors allow for
        unequal variance, for skew, and for dependence within units and over time."""
        table, least = self.table, self.least_variance(residual)
        values = [self.weight * own * residual for own in contrasts]
        found = of_means(values, table)
        if table.weight_kind == "sampling":
            least = least * table.mass
        floors = [table.average(own**2 * least) / table.total for own in contrasts]
        se = np.sqrt(found.variance)
        # Hall's (1992) correction. It only widens: a sample's skew is too unsure to narrow by.
        skew = np.array([table.average(z * z * z) for z in map(standardise, values)])
        tilt = skew / (3 * np.sqrt(table.total)) * estimates / se
        se = se / np.minimum(1 + tilt + tilt**2 / 3, 1)
        return Marginals(estimates, np.maximum(se, np.sqrt(floors)), found.df)

    def log_ratio(self, actual: float, expected: float) -> float:
        """Of two means, or of their odds, where the outcome has a natural zero."""
        if self.link == "identity":
            return 0.0
        top = 1 - 1e-12 if self.link == "logit" else None
        means = np.clip(np.array([actual, expected]) / self.ceiling, 1e-300, top)
        return float(np.diff(LINKS[self.link][0](means))[0])


def _working(family: Family, y: Array, params: dict[str, Array]) -> Array:
    """The outcome as the family's likelihood sees it: "mu", plus one step of scoring."""
    scores, information = family.derivatives(y, params)
    weight = family.weight(params)
    # A censored row holds less than the family's information.
    held = np.mean(information["mu", "mu"] / weight)
    return np.asarray(params["mu"] + scores["mu"] / weight / held)
