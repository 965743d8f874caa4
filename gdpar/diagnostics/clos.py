"""CLOS: are the extreme individuals the tail of the same population?"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.plan import Plan
from gdpar.diagnostics.dependence import of_deviations
from gdpar.diagnostics.profile import Comparison, ProfileTest
from gdpar.diagnostics.regression import CUT
from gdpar.diagnostics.rivals import best_subgroup, one_population, swallowed
from gdpar.diagnostics.sample import Sample
from gdpar.diagnostics.subgroup import FEWEST_MEMBERS, Subgroup, find_subgroup
from gdpar.diagnostics.views import View


@dataclass(frozen=True)
class Tail:
    """What CLOS found among the individuals of one view."""

    view: View
    extremes: Array
    test: ProfileTest
    subgroup: Subgroup | None = None

    @property
    def z(self) -> Array:
        return self.view.bulk.fit.z

    @property
    def members(self) -> Array:
        """A mask over the searched individuals."""
        if self.subgroup is None:
            return np.zeros(len(self.z), bool)
        return self.subgroup.members(self.view.bulk.sample.covariates, self.z)

    @property
    def size(self) -> float:
        members = self.members
        return float(np.sqrt(np.mean(self.z[members] ** 2))) if members.any() else 0.0


def examine(view: View, plan: Plan, level: float, rng: np.random.Generator) -> Tail:
    """The tail's view has the bulk as CLOS leaves it: mended further, or rid of the subgroup."""
    if view.bulk.repairs:
        view = view.with_bulk(swallowed(view.bulk) or view.bulk)
    for _ in range(3):
        tail, gain = _compare(view, plan, level, rng)
        other = one_population(view.bulk, tail.members, gain) if tail.subgroup else None
        if other is None:
            break
        view, tail = view.with_bulk(other), replace(tail, subgroup=None)
    if tail.subgroup is None:
        return replace(tail, view=view)
    bulk, subgroup = best_subgroup(view.bulk, tail.subgroup)
    return replace(tail, view=view.with_bulk(bulk), subgroup=subgroup)


def _compare(view: View, plan: Plan, level: float, rng: np.random.Generator) -> tuple[Tail, float]:
    """The test, with any subgroup behind it and that subgroup's gain."""
    sample, z = view.bulk.sample, view.bulk.fit.z
    order = np.argsort(-np.abs(z))
    top, outlying = max(ceil(plan.rho * len(z)), FEWEST_MEMBERS), int((np.abs(z) > CUT).sum())
    sets = {"extremes": order[:top]}
    if FEWEST_MEMBERS <= outlying < len(z) / 2 and not 0.7 < outlying / top < 1.3:
        sets["outliers"] = order[:outlying]  # a subgroup may be far smaller or larger than rho
    comparison = Comparison(sample.covariates, sample.rank, *_dependence(sample, z))
    test = comparison.test(sets, plan.permutations, level, rng)
    found = find_subgroup(sample.covariates, z) if test.pvalue <= plan.alpha else None
    subgroup, gain = found or (None, 0.0)
    return Tail(view, np.isin(np.arange(len(z)), order[:top]), test, subgroup), gain


def _dependence(sample: Sample, z: Array) -> tuple[Array | None, Array | None]:
    """Extremes of one unit, or close in time under serial correlation, are resampled as one."""
    if sample.unit is not None:
        sequence = np.argsort(sample.unit, kind="stable")
        return sequence, sample.unit[sequence]
    if sample.time is not None and (inflation := of_deviations(z, sample.time)).clear:
        memory = 2 / (1 - inflation.correlation) if inflation.correlation else 1
        return np.arange(len(z)), np.cumsum(np.diff(sample.time, prepend=0) > 0) / memory
    return None, None
