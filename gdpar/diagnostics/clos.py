"""CLOS: are the extreme individuals the tail of the same population?"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Clos, Contrast, Verdict
from gdpar.diagnostics.dependence import of_deviations
from gdpar.diagnostics.populations import Division, describe, labelled
from gdpar.diagnostics.profile import MOST_EXTREMES, Comparison, ProfileTest, contrasts
from gdpar.diagnostics.regression import CUT
from gdpar.diagnostics.rivals import best_subgroup, one_population, swallowed
from gdpar.diagnostics.sample import Sample
from gdpar.diagnostics.subgroup import FEWEST_MEMBERS, LEAST_PROFILE, Subgroup, find_subgroup
from gdpar.diagnostics.verdict import POWER_Z, judge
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


def strongest(tails: list[Tail]) -> tuple[Tail, float]:
    """The view with the best case for a subgroup, and its p-value corrected over the views."""
    best = min(
        tails,
        key=lambda t: (
            not t.size,
            t.test.pvalue > 0.005,
            not t.view.of_units if t.size else 0,
            t.test.pvalue,
        ),
    )
    return best, min(best.test.pvalue * len(tails), 1.0)


def clos_record(
    evidence: Evidence, tails: list[Tail], plan: Plan, rng: np.random.Generator
) -> Clos:
    tail, pvalue = strongest(tails)
    verdict, view = judge(pvalue, tail.size, plan), tail.view
    tests = [
        test.but(name=f"{test.name} among {each.view.name}") if len(tails) > 1 else test
        for each in tails
        for test in each.test.tests
    ]
    shown = tail.extremes if verdict == Verdict.PASS else tail.members
    profile = contrasts(view.bulk.sample.covariates, shown, tail.test.by_covariate, rng)
    record = Clos(verdict=verdict, finding="", pvalue=pvalue, tests=tests, profile=profile)
    kind = "units" if view.of_units else "rows"
    if verdict == Verdict.PASS:
        count = int(tail.extremes.sum())
        se = min(count, MOST_EXTREMES) ** -0.5
        least = max(tail.test.critical_shift * se, LEAST_PROFILE) + POWER_Z * se
        least *= 1 + 1 / count  # so few rows also raise the covariate's own spread
        odd = "improbable" if view.bulk.sample.response.is_binary else "outlying"
        finding = f"would detect {count:,} {odd} {kind} whose covariates are {least:.1f} sd off"
        return record.but(finding=finding, detectable=float(least))
    assert tail.subgroup is not None
    members = tail.members
    if len(view.whole) > len(members):
        members = tail.subgroup.members(view.whole.covariates, view.everyone(view.bulk).fit.z)
    rows, names = view.by_row(members, False), ["bulk", "subgroup"]
    side = "above" if tail.subgroup.centre > 0 else "below"
    side = side if abs(tail.subgroup.centre) > tail.subgroup.spread else "from"
    return record.but(
        finding=f"{members.sum():,} {kind} lie {tail.size:.1f} sd {side} the bulk, with "
        f"{_traits(profile, view, tail.subgroup)}, {words.pvalue(pvalue)}",
        size=tail.size,
        members=evidence.table.labels_of(rows),
        labels=labelled(evidence.table, rows.astype(int), names, "part"),
        populations=describe(
            evidence, Division(names, np.array([~rows, rows]), by_unit=view.of_units)
        ),
        remedy="fit.remedy() models the subgroup apart; fit.remedy('drop') fits the bulk alone.",
    )


def _traits(profile: list[Contrast], view: View, subgroup: Subgroup) -> str:
    covariates, largest = view.bulk.sample.covariates, abs(profile[0].difference.estimate)

    def trait(contrast: Contrast) -> str:
        gap, name = contrast.difference.estimate, contrast.covariate
        if covariates.continuous[covariates.names.index(name)]:
            return f"{'high' if gap > 0 else 'low'} {name}"
        return f"{name} {'more' if gap > 0 else 'less'} often"

    if largest < LEAST_PROFILE:
        return f"a narrow range of {covariates.names[subgroup.columns[0]]}"
    return words.listed(trait(c) for c in profile[:3] if abs(c.difference.estimate) > 0.6 * largest)
