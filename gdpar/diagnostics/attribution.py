"""Which condition a departure belongs to. One violation should fail one condition."""

from dataclasses import dataclass, replace

import numpy as np

from gdpar.core.arrays import mean_by
from gdpar.core.plan import Plan
from gdpar.core.records import Clos, Condition, Hom, Reg, Verdict
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.clos.check import Subgroup, Tail, examine_tail, find_subgroups, with_bend
from gdpar.diagnostics.hom.check import Classes, dip_test, find_classes
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.narrow import is_wide, narrowed
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.reg.check import Timeline, find_regimes
from gdpar.diagnostics.reg.scores import observe
from gdpar.diagnostics.verdict import explained
from gdpar.diagnostics.views import View


@dataclass(frozen=True)
class Reading:
    """What HOM and CLOS make of one view."""

    view: View
    model: Model
    """The null model with whatever classes and subgroup were found."""
    classes: Classes | None
    tail: Tail | None
    second: str | None = None
    """The condition, "HOM" or "CLOS", that was judged again given the other's finding."""
    second_grade: float = -np.inf
    displaced: bool = False
    """Whether it raised an alarm of its own that the other's finding accounts for."""

    def grade(self, condition: str) -> float:
        found = self.classes if condition == "HOM" else self.tail
        return self.second_grade if condition == self.second else found.grade if found else -np.inf


def read(view: View, searches: dict[str, int], level: float, plan: Plan) -> Reading:
    """Classes and a subgroup each compete with the null model. If either raises an alarm, the one
    that accounts for the data better stands, and the other is judged again given it.

    `searches` has each condition that this view can show, and how many views share its error rate.
    With very many terms, they are all refitted only if something stirs while most are held.
    """

    def given(base: Model, hom: bool, clos: bool) -> tuple[Classes | None, Tail | None]:
        hom_tests, clos_tests = hom * searches.get("HOM", 0), clos * searches.get("CLOS", 0)
        subgroups = find_subgroups(base, view.inflation) if clos_tests else []
        # A subgroup that is large enough to be a class may be a better one.
        least = thresholds.CAUTION_SIZE * plan.min_class_share
        large = [
            s for s in subgroups if s.grades["gain"] >= 1 and base.sample.mean(s.members) > least
        ]
        hint = max(large, key=lambda s: s.gain).model if large else None
        classes = find_classes(base, view.inflation, hom_tests, plan, hint) if hom_tests else []
        subgroup = _best(subgroups, classes, subgroups)
        if subgroup and subgroup.grade >= 0 and (bent := with_bend(subgroup)):
            subgroup = replace(
                subgroup, standing=min(subgroup.standing, _against(subgroup.model, bent))
            )
        tail = examine_tail(view, base, subgroup, clos_tests, level, plan) if clos_tests else None
        return _best(classes, classes, subgroups), tail

    if is_wide(view.null):
        classes, tail = given(narrowed(view.null).fit(), True, True)
        if (not classes or classes.grade < -1) and (not tail or tail.pvalue > plan.alpha):
            return Reading(view, view.null, classes, tail)
        view = replace(view, null=view.null.fit())  # its penalties were the narrow model's
    classes, tail = given(view.null, True, True)
    lead = _subgroup_lead(classes, tail)
    if np.isnan(lead):
        return Reading(view, view.null, classes, tail)
    first: Classes | Tail | None
    second: Classes | Tail | None
    name, first, second = ("HOM", tail, classes) if lead > 0 else ("CLOS", classes, tail)
    assert first is not None
    classes_beside, tail_beside = given(first.model.pruned(), lead > 0, lead <= 0)
    again = classes_beside or tail_beside
    alone = second.grade if second else -np.inf
    # What shows only beside another finding is no surer than that finding.
    beside = min(again.grade, max(alone, first.grade)) if again else -np.inf
    # What the first finding accounts for stays in doubt while that one is not clear by a margin.
    rival = min(alone, 2 - first.grade)
    model = again.model if again and beside >= 0 else first.model
    if rival <= max(beside, 0):
        classes, tail = classes_beside or classes, tail_beside or tail
    return Reading(view, model, classes, tail, name, max(beside, rival), alone >= 0 > beside)


def _best[F: (Classes, Subgroup)](
    candidates: list[F], classes: list[Classes], subgroups: list[Subgroup]
) -> F | None:
    """The most convincing candidate. One stands only as far as no milder account fits better: a
    mixture whose components are too close to be peaks is one more kind of single population."""

    def standing(candidate: F) -> float:
        band = (
            thresholds.SUBGROUP_DISTANCE
            if isinstance(candidate, Subgroup)
            else thresholds.CLASS_SEPARATION
        )
        others = [(c.model, c.grades["separation"]) for c in classes if c.model.classes == 2]
        others += [(s.model, band.grade(abs(s.distance))) for s in subgroups]
        grades = [
            max(grade, _against(candidate.model, other))
            for other, grade in others
            if other is not candidate.model
        ]
        return min(grades, default=np.inf)

    def merit(candidate: F) -> tuple[float, float]:
        # The remedy refits the user's terms, so of two that tie, the one nearer to them is kept.
        model = candidate.model
        added = sum(model.edf["mu", term] for term in model.terms["mu"] if term.ridge is None)
        return np.clip(np.floor(candidate.grade), -1, 1), candidate.gain - min(
            added, thresholds.TIE[0]
        )

    ranked = [replace(candidate, standing=standing(candidate)) for candidate in candidates]
    return max(ranked, key=merit, default=None)


def _against(model: Model, other: Model) -> float:
    """1 where two models tie, and 0 where the first is behind by more than chance would explain
    among these rows, going by Vuong's standard error."""
    se = np.linalg.norm(model.sample.mass * (model.posterior.loglik - other.posterior.loglik))
    tie, errors = thresholds.TIE
    return float(1 + (model.score - other.score + tie) / (tie + errors * se))


def _subgroup_lead(classes: Classes | None, tail: Tail | None) -> float:
    """Positive where the subgroup has precedence. Not a number where neither raises an alarm."""
    classes = classes if classes and classes.grade >= 0 else None
    subgroup = tail.subgroup if tail and tail.grade >= 0 else None
    if subgroup is None or classes is None:
        return np.inf if subgroup else -np.inf if classes else np.nan
    # A class made of the subgroup's own rows is that subgroup, whichever fits them better.
    own = classes.model.posterior.membership
    shared = own @ subgroup.membership / np.maximum(own.sum(axis=1), subgroup.membership.sum())
    return np.inf if shared.max() > 0.5 else subgroup.gain - classes.gain


def regimes_given(
    rows: Reading, timeline: Timeline | None, plan: Plan
) -> tuple[Timeline | None, str | None]:
    """The scans once classes or a subgroup are in the model, and which of them took an alarm away.
    A change in the mix of classes moves the reference, and their noise can hide a break."""
    if timeline is None or rows.model.components == 1 or rows.view.cluster is not None:
        return timeline, None
    within = find_regimes(observe(rows.model, rows.view.whole), plan) or timeline
    if timeline.grade < 0 or within.grade >= min(timeline.grade, 1):
        return within, None
    condition = "HOM" if rows.model.classes > 1 else "CLOS"
    if timeline.grade >= 1 and rows.grade(condition) < 1:  # a doubt cannot explain a Fail away
        return timeline, None
    return within, condition if within.grade < 0 else None


def mixed_within(rows: Reading, timeline: Timeline | None) -> bool:
    """Whether the classes mix within the regimes. If not, they are the regimes by another name."""
    assert timeline is not None and timeline.regimes is not None
    regime = timeline.regimes.labels(np.asarray(rows.model.sample.time))
    chances = rows.model.posterior.chances.T
    within = chances - mean_by(regime, chances, regime.max() + 1)[regime]
    return bool(within.var(axis=0).sum() > 2 * thresholds.CLASS_OVERLAP * chances.var(axis=0).sum())


def account_for(
    hom: Hom,
    reg: Reg,
    clos: Clos,
    readings: list[Reading],
    pooled: Model,
    absorbed_by: str | None,
    plan: Plan,
) -> tuple[Hom, Reg, Clos]:
    """Say where one condition's finding explains, or rivals, an alarm in another."""

    def marked[C: Condition](condition: C, name: str, other: str) -> C:
        if any(reading.displaced and reading.second == name for reading in readings):
            if condition.verdict == Verdict.PASS:
                return explained(condition, other)
            if condition.verdict == Verdict.CAUTION:
                return condition.but(
                    finding=f"another reading of {other}'s finding: {condition.finding}"
                )
        return condition

    hom, clos = marked(hom, "HOM", "CLOS"), marked(clos, "CLOS", "HOM")
    if absorbed_by and reg.verdict == Verdict.PASS:
        reg = explained(reg, absorbed_by)
    clear = hom.verdict == Verdict.PASS and not hom.explained_by
    if clear and reg.alarmed:
        residuals = Residuals.of(pooled)
        if (
            dip_test((residuals.standardised * residuals.scale)[pooled.sample.representative])[1]
            < plan.alpha
        ):
            hom = explained(hom, "REG")
    return hom, reg, clos
