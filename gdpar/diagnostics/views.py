"""The sets of individuals that HOM and CLOS examine: the rows and, where given, the units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.fit import fit_null
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.null.units import Units
from gdpar.stats.dependence import of_shape, of_weights


@dataclass(frozen=True)
class View:
    name: str
    null: Model
    """Fitted to the searched individuals."""
    whole: Sample
    """All the individuals, searched or not."""
    individual: Array
    """For each of the evidence's rows, its code among rows or among units."""
    of_units: bool = False
    slope: int | None = None
    """The plain column whose slope is each unit's outcome, if not its level."""
    cluster: Array | None = None
    """Among rows, each searched row's unit."""

    @cached_property
    def inflation(self) -> float:
        """By how much serial correlation and unequal weights inflate a likelihood gain."""
        sample, reach = self.null.sample, thresholds.OUTLYING
        if sample.time is None and sample.weight is None:
            return 1.0
        scores = np.clip(Residuals.of(self.null).scores, -reach, reach)
        return (1.0 if sample.time is None else of_shape(scores)) * of_weights(scores, sample.mass)

    def by_row(self, values: Array, otherwise: Any) -> Array:
        """Values along the last axis, from all the individuals to the evidence's rows."""
        filled = np.full((*values.shape[:-1], int(self.individual.max()) + 1), otherwise)
        filled[..., self.whole.rows] = values
        return filled[..., self.individual]


def views_of(
    evidence: Evidence, null: Model, whole: Sample, units: Units | None, plan: Plan, seed: int
) -> list[View]:
    rows = np.arange(len(evidence))
    if units is None or evidence.table.unit is None:
        return [View("rows", null.pruned(), whole, rows)]
    codes = evidence.table.unit.codes

    def view(name: str, sample: Sample, of_units: bool, slope: int | None = None) -> View:
        regimes = [] if of_units else null.of_kind("mu", "season", "regime")
        model = fit_null(sample.at_most(plan.max_rows, seed), regimes).pruned()
        if of_units:
            return View(name, model, sample, codes, True, slope)
        return replace(View(name, model, sample, rows), cluster=codes[model.sample.rows])

    among: list[tuple[str, Sample | None, int | None]] = [("units", units.levels(evidence), None)]
    for slopes in units.slopes:
        name = f"units' slopes of {whole.names[slopes.column]}"
        among.append((name, units.of_slopes(evidence, slopes), slopes.column))
    return [view("rows", units.rows(), False)] + [
        view(name, sample, True, slope)
        for name, sample, slope in among
        if sample is not None and sample.large_enough
    ]
