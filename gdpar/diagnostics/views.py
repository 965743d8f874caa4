"""The sets of individuals that HOM and CLOS examine: the rows and, where given, the units."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gdpar.core.arrays import Array, mean_by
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
    response, unit = bulk.sample.response, evidence.table.unit
    view, as_fitted = View("rows", bulk, whole, np.arange(len(evidence))), False
    if isinstance(response, Measured) and not response.logged:
        as_fitted = not (bulk.mendings or bulk.regimes)
        view = replace(view, uncertainty=evidence.theta_se / response.scale / bulk.fit.dispersion)
        if as_fitted and not unit and not np.ndim(response.spread):
            own = response.linked() - evidence.theta[bulk.sample.rows] / response.scale
            view = replace(view, own_deviations=own)
    views = [view] if large_enough(bulk.sample) else []
    if not unit:
        return views
    for column, sample in unit_samples(bulk.on(whole), unit.codes[whole.rows], rng).items():
        if not large_enough(sample):
            continue
        # Units are ordered by their data, not their labels, so relabelling changes nothing.
        order = np.argsort(sample.response.linked(), kind="stable")
        sample = sample.take(order[rng.permutation(len(sample))])
        name = f"units' slopes of {whole.names[column - 1]}" if column else "units"
        among = Bulk.start(sample.at_most(plan.max_rows, rng)).mended()
        view = View(name, among, sample, unit.codes, True, column or None)
        if as_fitted and not column and evidence.unit_effects is not None:
            effects = mean_by(unit.codes, evidence.unit_effects, len(unit))
            view = replace(view, own_deviations=effects[among.sample.rows])
        views.append(view)
    return views
