"""CLOS's findings as a record: the verdict, the subgroup and its consequence."""

import numpy as np
from scipy import special

from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Clos, Contrast, Estimate, Test, Verdict
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.clos.check import Subgroup, Tail
from gdpar.diagnostics.null.covariates import Covariates
from gdpar.diagnostics.verdict import not_assessed, strongest, verdict_of
from gdpar.diagnostics.views import View
from gdpar.estimation.populations import Division, describe, labelled
from gdpar.model.families import Ordinal, get_family
from gdpar.stats.mmd import MOST_MEMBERS, Permuted

BOOTSTRAP_DRAWS = 200


def clos_record(evidence: Evidence, found: list[tuple[View, Tail, float]], plan: Plan) -> Clos:
    """From each view's tail and its grade."""
    view, tail, grade = strongest(found)
    tests = [
        test.but(name=f"{test.name} among {among.name}") if len(found) > 1 else test
        for among, each, _ in found
        for test in permutation_tests(each.permuted)
    ]
    record = Clos(verdict=verdict_of(grade), finding="", pvalue=tail.pvalue, tests=tests)
    covariates, pvalues = view.null.sample.covariates, tail.permuted.by_covariate
    if record.verdict != Verdict.PASS:
        assert tail.subgroup is not None
        record = record.but(profile=contrasts(covariates, tail.subgroup.members, pvalues))
        return _alarm(evidence, view, tail.subgroup, record)
    record = record.but(profile=contrasts(covariates, tail.extremes, pvalues))
    telling = [own for own in found if own[0].of_units or _scale_has_room(evidence)]
    if not telling:
        return not_assessed(
            Clos, "the ends of the scale are too common for a subgroup to stand out"
        )
    for among, each, _ in telling:
        if np.isfinite(least := _detectable(each, plan.fail_level / len(found))):
            law, kind = each.model.posterior.law, among.units or "rows"
            # Clear of the ordinary extremes by the distance that a Fail needs.
            out = np.abs(law.at(special.ndtri([plan.rho / 2, 1 - plan.rho / 2]))).max() / law.spread
            out = (out + thresholds.SUBGROUP_DISTANCE.fail) * np.sqrt(1 + among.blur)
            who = f"{kind} {out:.0f} sd out"
            outcome = each.model.sample.outcome
            who = f"improbable {kind}" if outcome.binary or outcome.ranked else who
            finding = f"would detect {each.extremes.sum():,} {who}"
            finding += f" whose covariates are {least:.1f} sd off"
            return record.but(finding=finding, detectable=least)
    return not_assessed(Clos, "too few independent individuals for any subgroup to stand out")


def _scale_has_room(evidence: Evidence) -> bool:
    """Whether, for most rows, one end of an ordinal scale lies as far out as a subgroup must. One
    that has reached the end counts as an sd beyond it."""
    if not isinstance(family := get_family(evidence.family), Ordinal):
        return True
    rarer = family.chances(evidence.params)[[0, -1]].min(axis=0)
    return bool(np.median(rarer) < special.ndtr(1 - thresholds.SUBGROUP_DISTANCE.fail))


def _detectable(tail: Tail, level: float) -> float:
    """The shift of one normal covariate among the extremes that would usually Fail. The test sees
    normal scores, in which a few rows can move only as far as the last places."""
    count, share = min(tail.extremes.sum(), MOST_MEMBERS), tail.extremes.mean()
    critical = -special.ndtri(level / 4 / len(tail.permuted.by_covariate))
    needed = max(
        critical * np.sqrt(tail.permuted.inflation / count), thresholds.SUBGROUP_PROFILE.fail
    )
    shifts, own = np.linspace(0, 8, 81)[:, None], special.ndtri((np.arange(25) + 0.5) / 25)
    scores = special.ndtri((1 - share) * special.ndtr(own + shifts) + share * special.ndtr(own))
    reached = scores.mean(axis=1) - special.ndtri(thresholds.POWER) * scores.std(axis=1) / np.sqrt(
        count
    )
    return float(np.interp(needed, np.maximum.accumulate(reached), shifts[:, 0], right=np.inf))


def _alarm(evidence: Evidence, view: View, subgroup: Subgroup, record: Clos) -> Clos:
    members = subgroup.model.on(view.whole).posterior.membership[-1] > 0.5
    rows, names = view.by_row(members, False), ["bulk", "subgroup"]
    kind, side = view.units or "rows", "above" if subgroup.distance > 0 else "below"
    assert record.pvalue is not None
    counts = evidence.table.counts
    count = int(members.sum() if counts is None or view.of_units else counts @ rows)
    finding = (
        f"{count:,} {kind} lie {abs(subgroup.distance):.1f} sd {side} the bulk, with "
        f"{_traits(record.profile, view.null.sample.covariates)}, {words.pvalue(record.pvalue)}"
    )
    if subgroup.overlap < thresholds.CLASS_OVERLAP:
        finding += "; no others have such covariates, so a jump in the mean fits as well"
    return record.but(
        finding=finding,
        size=abs(subgroup.distance),
        members=evidence.table.labels_of(rows),
        labels=labelled(evidence.table, rows.astype(int), names, "part"),
        populations=describe(
            evidence,
            Division(
                names,
                np.array([~rows, rows]),
                individual=view.individual if view.of_units else None,
            ),
        ),
        remedy=evidence.advice(
            "fit.remedy() models the subgroup apart; fit.remedy('drop') fits the bulk alone.",
            "Refit your model without the subgroup, or with a term for it: report.clos.labels "
            "marks each row as bulk or subgroup.",
        ),
    )


def _traits(profile: list[Contrast], covariates: Covariates) -> str:
    largest = abs(profile[0].difference.estimate)

    def trait(contrast: Contrast) -> str:
        gap, name = contrast.difference.estimate, contrast.covariate
        if covariates.continuous[covariates.names.index(name)]:
            return f"{'high' if gap > 0 else 'low'} {name}"
        return f"{name} {'more' if gap > 0 else 'less'} often"

    if largest < thresholds.SUBGROUP_PROFILE.caution:
        return "a narrow range of the covariates"
    return words.listed(trait(c) for c in profile[:3] if abs(c.difference.estimate) > 0.6 * largest)


def permutation_tests(permuted: Permuted) -> list[Test]:
    return [
        Test(
            name=name,
            statistic=float(values[0]),
            pvalue=p,
            pvalue_se=float(np.sqrt(p * (1 - p) / (len(values) - 1))),
            critical_value=float(np.quantile(values, 0.95)),
        )
        for (name, values), p in zip(permuted.statistics.items(), permuted.tails[:, 0])
    ]


def contrasts(covariates: Covariates, members: Array, pvalues: Array) -> list[Contrast]:
    """Each covariate's mean among some members and among the rest, the largest gap first."""
    rng, sd = np.random.default_rng(0), covariates.x.std(axis=0) + 1e-300
    inside, rest = covariates.x[members], covariates.x[~members].mean(axis=0)
    # Sorting each column leaves its own bootstrap as it is, and frees it from the order of rows.
    some = np.sort(inside, axis=0)[:: 1 + len(inside) // MOST_MEMBERS]
    resamples = some[rng.integers(len(some), size=(BOOTSTRAP_DRAWS, len(some)))].mean(axis=1)
    errors = (resamples - some.mean(axis=0)) / sd * np.sqrt(len(some) / len(inside))
    errors += rng.normal(size=(BOOTSTRAP_DRAWS, 1)) / np.sqrt(np.sum(~members))
    gap = (inside.mean(axis=0) - rest) / sd
    lower, upper = gap + np.quantile(errors, [0.025, 0.975], axis=0)
    return [
        Contrast(
            covariate=covariates.names[j],
            subgroup=inside[:, j].mean(),
            bulk=rest[j],
            difference=Estimate(
                estimate=gap[j], se=errors[:, j].std(), lower=lower[j], upper=upper[j]
            ),
            pvalue=pvalues[j],
        )
        for j in np.argsort(-np.abs(gap))
    ]
