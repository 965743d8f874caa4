"""The three conditions on one set of rows, and which of them explains which."""

from dataclasses import dataclass, field, replace

import numpy as np

from gdpar.core.arrays import many_valued
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Clos, Hom, Note, Reg, Verdict
from gdpar.diagnostics import clos, hom
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.changes import weigh_changes
from gdpar.diagnostics.clos_record import clos_record
from gdpar.diagnostics.heaps import without_heaps
from gdpar.diagnostics.hom_record import hom_record
from gdpar.diagnostics.notes import misfit_notes, slight_notes
from gdpar.diagnostics.outcome_scale import on_best_scale
from gdpar.diagnostics.reg import reg_record
from gdpar.diagnostics.regimes import Regimes
from gdpar.diagnostics.response import Measured
from gdpar.diagnostics.rivals import loglik_with
from gdpar.diagnostics.sample import Sample
from gdpar.diagnostics.scores import scores_without_regimes
from gdpar.diagnostics.timeline import Timeline, learn_bulk
from gdpar.diagnostics.verdict import explained, judge, not_assessed
from gdpar.diagnostics.views import FEWEST_SPARE, View, views_of
from gdpar.model.families import get_family
from gdpar.model.families.zeros import ZeroModified

# A larger group is a sub-population, whatever its covariates.
LARGEST_SUBGROUP = 0.2


@dataclass(frozen=True)
class Findings:
    hom: Hom
    reg: Reg
    clos: Clos
    notes: list[Note] = field(default_factory=list)

    @classmethod
    def none(cls, reason: str) -> "Findings":
        return cls(not_assessed(Hom, reason), not_assessed(Reg, reason), not_assessed(Clos, reason))


@dataclass(frozen=True)
class Study:
    evidence: Evidence
    plan: Plan
    rng: np.random.Generator
    level: float
    """The p-value that a Fail needs, once corrected over any other studies."""
    n_jobs: int = 1

    def run(self, only_reg: bool = False) -> Findings:
        """REG comes first, so that HOM and CLOS can look within regimes."""
        evidence, plan, rng = self.evidence, self.plan, self.rng
        whole = Sample.of(evidence, rng)
        if isinstance(get_family(evidence.family), ZeroModified):
            whole = whole.positives()
        if len(whole) < whole.plain + FEWEST_SPARE:
            return Findings.none(f"too few rows ({len(whole)}) for {whole.plain} coefficients")
        rough = Bulk.start(whole.at_most(plan.max_rows, rng))
        if isinstance(whole.response, Measured) and rough.fit.dispersion < 1e-9:
            return Findings.none("the terms reproduce most outcomes exactly")
        rough, whole = on_best_scale(evidence, rough, whole, rng)
        timed, timeline = learn_bulk(rough, whole, plan.alpha, self.level)
        if only_reg:
            reg = self._reg(timeline, timed.regimes)
            return replace(Findings.none("judged with the mean"), reg=reg)

        bulk, ordinary, heaps = without_heaps(evidence, timed, whole, rng)
        views = {view.name: view for view in views_of(evidence, bulk, ordinary, plan, rng)}
        tails = {name: self._tail(view) for name, view in views.items() if _has_profile(view)}
        views |= {name: tail.view for name, tail in tails.items()}
        classes, hom_found = self._hom(views, tails)
        had_subgroup = any(tail.subgroup for tail in tails.values())
        if classes:  # the extremes that matter are those of each class
            within = views[classes.view.name] = hom.within_classes(classes)
            tails |= {within.name: self._tail(within)} if within.name in tails else {}
        clos_found = self._clos(tails, few=not views)
        reg = self._reg_given_classes(timeline, timed.regimes, classes)

        if classes and had_subgroup and not clos_found.alarmed:
            clos_found = explained(clos_found, "HOM")
        split = reg.alarmed and hom.dip_test(rough.fit.z)[1] < plan.alpha
        if split and hom_found.verdict == Verdict.PASS and not hom_found.explained_by:
            hom_found = explained(hom_found, "REG")
        mended = views["rows"].bulk if "rows" in views else bulk
        notes = misfit_notes(evidence, mended, shape=not (classes or clos_found.alarmed or heaps))
        notes += heaps + slight_notes(
            hom_found, reg, clos_found, plan, len(rough.sample), len(whole)
        )
        if evidence.table.unit and "units" not in views:
            text = "There are too few units to compare, so HOM and CLOS looked only among rows."
            notes.append(Note(kind="few_units", text=text))
        return Findings(hom_found, reg, clos_found, notes)

    def _tail(self, view: View) -> clos.Tail:
        views = 2 if self.evidence.table.unit else 1
        return clos.examine(view, self.plan, self.level / views, self.rng)

    def _clos(self, tails: dict[str, clos.Tail], few: bool) -> Clos:
        if tails:
            return clos_record(self.evidence, list(tails.values()), self.plan, self.rng)
        if not self.evidence.covariates:
            return not_assessed(Clos, "the model has no covariates")
        return not_assessed(Clos, "too few rows" if few else "the covariates do not vary here")

    def _hom(
        self, views: dict[str, View], tails: dict[str, clos.Tail]
    ) -> tuple[hom.Classes | None, Hom]:
        """The record, with its classes if they raise an alarm."""
        two_valued = not many_valued(self.evidence.y)
        usable = [
            view
            for view in views.values()
            if not view.bulk.sample.response.is_binary and (view.of_units or not two_valued)
        ]
        if not usable:
            reason = "one yes/no outcome for each individual cannot show classes"
            return None, not_assessed(Hom, reason if views else "too few rows")
        found, cleared = zip(*(self._classes(view, tails.get(view.name)) for view in usable))
        record = hom_record(self.evidence, list(found), self.plan)
        if record.alarmed:
            return hom.strongest(list(found), self.plan)[0], record
        return None, explained(record, "CLOS") if any(cleared) else record

    def _classes(self, view: View, tail: clos.Tail | None) -> tuple[hom.Classes, bool]:
        """A subgroup is CLOS's to report, so HOM looks at the rest, unless the subgroup is the
        visible end of a large class. Also says whether it would have passed for a class."""
        if tail is None or tail.subgroup is None:
            return hom.search(view, self.plan), False
        alarm, share = False, tail.members.mean()
        if share >= self.plan.min_class_share:
            everyone = hom.search(view, self.plan)
            alarm = judge(everyone.pvalue, everyone.size, self.plan) != Verdict.PASS
            smallest = everyone.best.found.membership[0].mean(axis=1).min()
            better = everyone.best.loglik > loglik_with(view.bulk, tail.subgroup)
            if alarm and max(share, smallest * better) >= LARGEST_SUBGROUP:
                return everyone, False
        return hom.search(view, self.plan, tail.members), alarm

    def _reg(self, timeline: Timeline | None, regimes: Regimes) -> Reg:
        return reg_record(self.evidence, timeline, regimes, self.plan, self.n_jobs)

    def _reg_given_classes(
        self, timeline: Timeline | None, regimes: Regimes, classes: hom.Classes | None
    ) -> Reg:
        """A change in the mix of classes moves the reference too, and HOM's remedy removes it."""
        failed = timeline and judge(timeline.pvalue, timeline.size, self.plan) == Verdict.FAIL
        if timeline and failed and classes and not classes.view.of_units:
            labels = classes.best.found.joint[0].argmax(axis=0)
            free = classes.bulk.regression.x[:, classes.best.mixture.free[0]]
            others = range(1, classes.best.mixture.classes)
            columns = np.hstack([free * (labels == k)[:, None] for k in others])
            weighed = weigh_changes(scores_without_regimes(classes.bulk, columns))
            within = replace(timeline, weighed=weighed, places=[], size=0.0)
            if weighed and within.pvalue > self.plan.fail_level:
                return explained(self._reg(within, Regimes()), "HOM")
        return self._reg(timeline, regimes)


def _has_profile(view: View) -> bool:
    return len(view.bulk.sample.covariates) > 0 and not view.slope
