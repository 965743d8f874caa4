"""The individuals that HOM and CLOS examine: the rows, and each random grouping's levels."""

from dataclasses import dataclass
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
from gdpar.diagnostics.null.rows import without_effects
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.null.terms import Term
from gdpar.diagnostics.null.units import Units, with_slopes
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
    units: str = ""
    """What the individuals are called, unless they are the rows."""
    slope: int | None = None
    """The plain column whose slope is each unit's outcome, if not its level."""
    cluster: Array | None = None
    """Among rows, each searched row's unit."""
    blur: float = 0.0
    """Among rows, the share by which the errors of their levels' effects add to their variance."""

    @property
    def of_units(self) -> bool:
        return bool(self.units)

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
    evidence: Evidence, null: Model, whole: Sample, plan: Plan, seed: int
) -> tuple[list[View], list[Units]]:
    """The rows come first. Also the groupings that the other views were made from."""
    rows = np.arange(len(evidence))
    if not whole.groupings:
        return [View("rows", null.pruned(), whole, rows)], []
    model, groupings = with_slopes(null.refitted_on(whole), plan.fail_level)

    def fitted(sample: Sample, regimes: list[Term]) -> Model:
        return fit_null(sample.at_most(plan.max_rows, seed), regimes).pruned()

    (sample, blur), unit = without_effects(model), evidence.table.unit
    own = fitted(sample, null.of_kind("mu", "season", "regime"))
    cluster = unit.codes[own.sample.rows] if unit else None
    views = [View("rows", own, sample, rows, cluster=cluster, blur=blur)]
    for units in groupings:
        who = "units" if units.are_clusters else f"levels of {units.grouping.name}"
        among: list[tuple[str, Sample | None, int | None]] = [(who, units.levels(evidence), None)]
        for slopes in units.slopes:
            owner = "units'" if units.are_clusters else f"{units.grouping.name}'s"
            name = f"{owner} slopes of {whole.names[slopes.column]}"
            among.append((name, units.of_slopes(evidence, slopes), slopes.column))
        views += [
            View(name, fitted(sample, []), sample, units.individual(evidence), who, slope)
            for name, sample, slope in among
            if sample is not None and sample.large_enough
        ]
    return views, groupings
