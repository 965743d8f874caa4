"""HOM for an effect: classes that the treatment itself brings about."""

from dataclasses import replace

import numpy as np

from gdpar.adapters.account import Account, Recipe
from gdpar.core import words
from gdpar.core.arrays import Array, standardise
from gdpar.core.records import Clos, Hom, Test, Verdict
from gdpar.diagnostics.study import Study
from gdpar.diagnostics.verdict import evidence_grade, not_assessed, verdict_of
from gdpar.model.robust import of_means
from gdpar.remedies.division import by_table_row
from gdpar.stats.intervals import Marginals
from gdpar.stats.ranks import normal_scores
from gdpar.treatment.design import Design
from gdpar.treatment.scores import Scores

CARRIERS = "(subgroup)"


def responders(scores: Scores, design: Design, clos: Clos) -> Hom:
    """The battery's HOM looks in the arm that scatters more or, for a dose, among all rows. Classes
    that are there without the treatment too leave the scatter alike, and are no finding."""
    spec, widening = design.outcome, _widening(scores)
    outcome, table, covariates = spec.outcomes[0], scores.table, [*design.covariates]
    if outcome.family.has_trials:
        return not_assessed(Hom, "responders are not sought among successes in trials")
    if clos.alarmed:  # those who respond are known already
        members = np.asarray(by_table_row(clos.labels, table) == "subgroup")
        table = replace(table, frame=table.frame.assign(**{CARRIERS: members * 1.0}))
        covariates.append(CARRIERS)
    arm = 1.0 * (widening.estimate[0] > -2 * widening.se[0])
    rows = np.flatnonzero(scores.dose == arm if design.binary else np.ones(len(table)))
    covariates += [design.treatment] * (not design.binary)
    part, family, y = table.take(rows), outcome.family.name, scores.y[rows]
    if not np.ptp(y):
        return not_assessed(Hom, "the outcome is constant in one arm")
    means, recipe = scores.fitted[rows], Recipe(part.frame)
    evidence = Account(part, "", "", family, outcome.name, y, means, covariates, recipe).reduced()[
        0
    ]
    if not evidence.convergence.converged:
        return not_assessed(Hom, evidence.convergence.finding.partition(":")[0])
    hom = Study(evidence, spec.plan, spec.seed, spec.plan.fail_level).run().hom
    among = f" among the {'treated' if arm else 'untreated'}" * design.binary
    if hom.verdict == Verdict.PASS and hom.detectable:
        finding = f"would detect responders {hom.detectable:.1f} sd from the others"
        return hom.but(finding=finding, explained_by=None)
    if not hom.alarmed or hom.pvalue is None:
        return hom
    pvalue = min(float(widening.pvalue.min()) * len(widening.se), 1.0)
    test = Test(
        name="scatter by treatment", statistic=widening.estimate[0] / widening.se[0], pvalue=pvalue
    )
    grade = min(1.0 * (hom.verdict == Verdict.FAIL), evidence_grade(pvalue, spec.plan))
    hom = hom.but(
        verdict=verdict_of(grade), pvalue=max(hom.pvalue, pvalue), tests=[*hom.tests, test]
    )
    if grade < 0:
        finding = "the outcome has classes, but they scatter alike whatever the treatment"
        return Hom(verdict=hom.verdict, finding=finding, pvalue=hom.pvalue, tests=hom.tests)
    chances = np.empty((len(rows), hom.membership.shape[1]))
    chances[part.user_order()[0]] = hom.membership
    each = (
        f"{words.number(effect, scores.sd)} in {words.share(share)}"
        for effect, share in zip(_effects(scores, rows, chances), chances.mean(axis=0))
    )
    return hom.but(
        finding=f"{words.count(chances.shape[1])} classes{among}, {hom.size:.1f} sd apart, with "
        f"effects of about {words.listed(each)}, {words.pvalue(max(hom.pvalue or 0, pvalue))}",
        populations=[],
        remedy="Look for what marks those who respond: report.hom.labels has their classes.",
    )


def _widening(scores: Scores) -> Marginals:
    """How the size of the residuals goes with the treatment and, for a dose, with its square."""
    residual = scores.y - scores.fitted
    size, surprise = normal_scores(np.abs(residual - np.median(residual))), scores.surprise
    columns = [surprise, *[surprise**2] * (scores.otherwise is None)]
    values = [standardise(column) * size for column in columns]
    found = of_means(values, scores.table)
    return Marginals(np.mean(values, axis=1), np.sqrt(found.variance), found.df)


def _effects(scores: Scores, rows: Array, chances: Array) -> Array:
    if scores.otherwise is None:
        return np.asarray(scores.signal @ chances / (scores.weight @ chances))
    gains = ((2 * scores.dose - 1) * (scores.y - scores.otherwise))[rows]
    return np.asarray(gains @ chances / chances.sum(axis=0))
