"""CLOS: are the extreme individuals the tail of the same population?"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Clos, Contrast, Verdict
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.dependence import of_deviations
from gdpar.diagnostics.populations import Division, describe, labelled
from gdpar.diagnostics.profile import Comparison, ProfileTest, contrasts
from gdpar.diagnostics.regression import CUT
from gdpar.diagnostics.sample import Sample
from gdpar.diagnostics.subgroup import FEWEST_MEMBERS, LEAST_PROFILE, Subgroup, find_subgroup, rival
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
    for _ in range(3):
        tail, gain = _compare(view, plan, level, rng)
        other = rival(view.bulk, tail.members, gain) if tail.subgroup else None
        if other is None:
            break
        view, tail = view.with_bulk(other), replace(tail, subgroup=None)
    if tail.subgroup is None:
        return replace(tail, view=view)
    # A large subgroup still pulls on the bulk's fit, so find its members once more without it.
    clean = Bulk.start(view.bulk.sample, view.bulk.regimes, tail.members).mended()
    again = find_subgroup(clean.sample.covariates, clean.fit.z)
    if again is None:
        return tail
    return replace(tail, view=view.with_bulk(clean), subgroup=again[0])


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
        least = max((tail.test.critical_shift + POWER_Z) / np.sqrt(min(count, 300)), LEAST_PROFILE)
        binary = " with improbable outcomes" if view.bulk.sample.response.is_binary else ""
        finding = f"would detect {count:,} outlying {kind}{binary} that differ by {least:.1f} sd in a covariate"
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
        f"{_traits(profile, view)}, {words.pvalue(pvalue)}",
        size=tail.size,
        members=evidence.table.labels_of(rows),
        labels=labelled(evidence.table, rows.astype(int), names, "part"),
        populations=describe(
            evidence, Division(names, np.array([~rows, rows]), by_unit=view.of_units)
        ),
        remedy='fit.remedy() models the subgroup apart; remedy(subgroup="drop") fits the bulk alone.',
    )


def _traits(profile: list[Contrast], view: View) -> str:
    covariates, largest = view.bulk.sample.covariates, abs(profile[0].difference.estimate)

    def trait(contrast: Contrast) -> str:
        higher = contrast.difference.estimate > 0
        if covariates.continuous[covariates.names.index(contrast.covariate)]:
            return f"{'high' if higher else 'low'} {contrast.covariate}"
        return f"{contrast.covariate} {'more' if higher else 'less'} often"

    return words.listed(trait(c) for c in profile[:3] if abs(c.difference.estimate) > 0.6 * largest)
