"""The published battery word for word, on the same kernels. It is here for comparison only:
it sees only the covariates, and so raises alarms on valid data."""

from dataclasses import replace
from math import ceil

import numpy as np

from gdpar.core import words
from gdpar.core.arrays import standardise
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Break, Clos, Hom, Reg, Test, Verdict
from gdpar.diagnostics.clos.record import contrasts, permutation_tests
from gdpar.diagnostics.hom.check import dip_test
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.reg.windows import window_references
from gdpar.diagnostics.study import Findings
from gdpar.diagnostics.thresholds import FEWEST
from gdpar.diagnostics.verdict import not_assessed
from gdpar.stats.bocpd import change_probabilities
from gdpar.stats.mmd import Comparison
from gdpar.stats.segmentation import pelt


def literal_study(evidence: Evidence, plan: Plan, seed: int) -> Findings:
    rows = evidence.table.individuals(plan.max_rows)[0]
    evidence = replace(evidence.take(rows), table=evidence.table.drawn(rows))
    if len(evidence) < FEWEST["individuals"]:
        return Findings.none("too few rows")
    return Findings(_hom(evidence, plan), _reg(evidence, plan), _clos(evidence, plan, seed))


def _verdict(alarm: bool) -> Verdict:
    return Verdict.FAIL if alarm else Verdict.PASS


def _hom(evidence: Evidence, plan: Plan) -> Hom:
    """The dip of the fitted theta. The residual to be clustered is zero by construction."""
    statistic, pvalue = dip_test(evidence.theta)
    return Hom(
        verdict=_verdict(pvalue <= plan.alpha),
        finding=f"dip of the fitted theta, {words.pvalue(pvalue)}",
        pvalue=pvalue,
        tests=[Test(name="dip, fitted theta", statistic=statistic, pvalue=pvalue)],
    )


def _reg(evidence: Evidence, plan: Plan) -> Reg:
    """PELT on each window's reference, taken at that window's own covariates."""
    time = evidence.table.time
    if time is None or len(time) < 4:
        return not_assessed(Reg, "no time column, or too few times")
    windows = window_references(evidence, plan)
    delta = evidence.theta - evidence.theta.mean()
    own = windows.reference + [delta[a:b].mean() for a, b in zip(windows.start, windows.stop)]
    levels = standardise(np.nan_to_num(own, nan=np.nanmean(own)))
    places = pelt(levels, 2 * np.log(len(levels)), 2)
    chance = change_probabilities(levels, np.ones(len(levels)), 1.0)
    labels = time.labels.tolist()
    breaks = [
        Break(time=at, lower=lower, upper=upper, probability=chance[k])
        for k in places
        for at, lower, upper in [
            [
                labels[time.codes[row]]
                for row in (windows.middle[k], windows.start[k], windows.stop[k] - 1)
            ]
        ]
    ]
    finding = f"PELT finds {words.count(len(breaks))} breaks in the window references"
    return Reg(verdict=_verdict(bool(breaks)), finding=finding, breaks=breaks)


def _clos(evidence: Evidence, plan: Plan, seed: int) -> Clos:
    """MMD between the rows with the largest fitted Delta and the rest."""
    sample = Sample.of(evidence).at_most(plan.max_rows, seed)
    if not len(sample.covariates):
        return not_assessed(Clos, "the model has no covariates")
    size = np.abs(evidence.theta - evidence.theta.mean())[sample.rows]
    top = np.isin(range(len(size)), np.argsort(-size)[: ceil(plan.rho * len(size))])
    comparison = Comparison(sample.covariates.scores, sample.covariates.continuous)
    result = comparison.test({"largest Delta": 1.0 * top}, plan.permutations, (plan.alpha,))
    tests = permutation_tests(result)
    mmd = tests[0]
    alarm = mmd.pvalue <= plan.alpha
    return Clos(
        verdict=_verdict(alarm),
        finding=f"MMD of the rows with the largest Delta, {words.pvalue(mmd.pvalue)}",
        pvalue=mmd.pvalue,
        tests=tests,
        members=evidence.table.labels_of(sample.rows[top]) if alarm else [],
        profile=contrasts(sample.covariates, top, result.by_covariate),
    )
