"""The sets of individuals that HOM and CLOS examine: the rows and, where given, the units."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.response import Measured
from gdpar.diagnostics.sample import Sample
from gdpar.diagnostics.unit_samples import unit_samples

FEWEST_INDIVIDUALS = 20
FEWEST_SPARE = 12
"""Individuals beyond the number of coefficients."""


@dataclass(frozen=True)
class View:
    name: str
    bulk: Bulk
    """Learned from the searched individuals."""
    whole: Sample
    """All the individuals, searched or not."""
    individual: Array
    """For each of the evidence's rows, its code among rows or among units."""
    of_units: bool = False
    slope: int | None = None
    """The column whose slope is each unit's deviation, if not its level."""
    own_deviations: Array | None = None
    """The user's model's own, where the bulk found nothing to mend in it."""
    uncertainty: float = 0.0
    """Of a fitted theta, in residual standard deviations: no class can be narrower."""

    @property
    def deviations(self) -> Array:
        return self.bulk.fit.z if self.own_deviations is None else self.own_deviations

    def with_bulk(self, bulk: Bulk) -> "View":
        return self if bulk is self.bulk else replace(self, bulk=bulk, own_deviations=None)

    def everyone(self, bulk: Bulk) -> Bulk:
        return bulk.on(self.whole)

    def by_row(self, values: Array, otherwise: Any) -> Array:
        """Values along the last axis, from all the individuals to the evidence's rows."""
        filled = np.full((*values.shape[:-1], int(self.individual.max()) + 1), otherwise)
        filled[..., self.whole.rows] = values
        return filled[..., self.individual]


def large_enough(sample: Sample) -> bool:
    return len(sample) >= max(FEWEST_INDIVIDUALS, sample.plain + FEWEST_SPARE)


def views_of(
    evidence: Evidence, bulk: Bulk, whole: Sample, plan: Plan, rng: np.random.Generator
) -> list[View]:
    response, rows = bulk.sample.response, bulk.sample.rows
    as_fitted = not (bulk.mendings or bulk.regimes)
    view = View("rows", bulk, whole, np.arange(len(evidence)))
    if isinstance(response, Measured) and not response.logged:
        view = replace(view, uncertainty=evidence.theta_se / response.scale / bulk.fit.dispersion)
        if as_fitted and not bulk.units and not np.ndim(response.spread):
            view = replace(
                view, own_deviations=response.linked() - evidence.theta[rows] / response.scale
            )
    views = [view] if large_enough(bulk.sample) else []
    if not evidence.table.unit:
        return views
    codes = evidence.table.unit.codes
    for column, sample in unit_samples(bulk.on(whole), codes[whole.rows], rng).items():
        if large_enough(sample):
            # Units are ordered by their data, not their labels, so relabelling changes nothing.
            sample = sample.take(
                np.argsort(sample.response.linked(), kind="stable")[rng.permutation(len(sample))]
            )
            name = f"units' slopes of {whole.names[column - 1]}" if column else "units"
            among = Bulk.start(sample.at_most(plan.max_rows, rng)).mended()
            own = None
            if (
                as_fitted
                and not column
                and evidence.unit_effects is not None
                and isinstance(response, Measured)
            ):
                own = (np.bincount(codes, evidence.unit_effects) / np.bincount(codes))[
                    among.sample.rows
                ]
            views.append(View(name, among, sample, codes, True, column or None, own))
    return views
