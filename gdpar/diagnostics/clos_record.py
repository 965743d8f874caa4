"""CLOS's findings as a record: the verdict, the subgroup and its consequence."""

import numpy as np

from gdpar.core import words
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Clos, Contrast, Verdict
from gdpar.diagnostics.clos import Tail
from gdpar.diagnostics.populations import Division, describe, labelled
from gdpar.diagnostics.profile import MOST_EXTREMES, contrasts
from gdpar.diagnostics.subgroup import LEAST_PROFILE, Subgroup
from gdpar.diagnostics.verdict import POWER_Z, judge
from gdpar.diagnostics.views import View

# With fewer individuals, no size of subgroup with an ordinary spread is found four times in five.
FEWEST_FOR_POWER = 80


def _strongest(tails: list[Tail], plan: Plan) -> Tail:
    """Foreign units show among the rows as well, so units come first where their case stands."""

    def order(tail: Tail) -> tuple[bool, bool, bool, float]:
        weak = tail.test.pvalue * len(tails) > plan.fail_level
        return not tail.size, weak, bool(tail.size) and not tail.view.of_units, tail.test.pvalue

    return min(tails, key=order)


def clos_record(
    evidence: Evidence, tails: list[Tail], plan: Plan, rng: np.random.Generator
) -> Clos:
    tail = _strongest(tails, plan)
    pvalue = min(tail.test.pvalue * len(tails), 1.0)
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
    if verdict == Verdict.PASS and len(tail.z) < FEWEST_FOR_POWER:
        finding = f"weak with {len(tail.z)} {kind}: would detect only a distant, compact subgroup"
        return record.but(finding=finding)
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
