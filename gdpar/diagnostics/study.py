"""The three conditions on one set of rows, and which of them explains which."""

from dataclasses import dataclass, field, replace

import numpy as np

from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Clos, Hom, Note, Reg, Verdict
from gdpar.diagnostics import clos, hom
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.changes import weigh_changes
from gdpar.diagnostics.heaps import without_heaps
from gdpar.diagnostics.notes import misfit_notes
from gdpar.diagnostics.outcome_scale import on_log_scale
from gdpar.diagnostics.reg import reg_record
from gdpar.diagnostics.regimes import Regimes
from gdpar.diagnostics.response import Measured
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


class Study:
    """`level` is the p-value that a Fail needs, once corrected over any other studies."""

    def __init__(
        self, evidence: Evidence, plan: Plan, seed: int, level: float, n_jobs: int = 1
    ) -> None:
        self.evidence, self.plan, self.level, self.n_jobs = evidence, plan, level, n_jobs
        self.rng = np.random.default_rng(seed)
        self.notes: list[Note] = []

    def run(self, only_reg: bool = False) -> Findings:
        evidence, plan = self.evidence, self.plan
        whole = Sample.of(evidence, self.rng)
        if isinstance(get_family(evidence.family), ZeroModified):
            whole = whole.positives()
        if len(whole) < whole.plain + FEWEST_SPARE:
            return Findings.none(f"too few rows ({len(whole)}) for {whole.plain} coefficients")
        rough = Bulk.start(whole.at_most(plan.max_rows, self.rng))
        if isinstance(whole.response, Measured) and rough.fit.dispersion < 1e-8:
            return Findings.none("the terms reproduce most outcomes exactly")
        rough, whole = on_log_scale(evidence, rough, whole, self.rng)
        if len(rough.sample) < len(whole):
            text = f"Misfit, classes and the tail were studied on {len(rough.sample):,} random rows"
            self._note("subsample", f"{text}; the scan over time and all labels use every row.")
        bulk, timeline = learn_bulk(rough, whole, plan.alpha)
        if only_reg:
            elsewhere = Findings.none("judged with the mean")
            return replace(elsewhere, reg=self._reg(timeline, bulk.regimes), notes=self.notes)
        timed = bulk
        bulk, ordinary, heaps = without_heaps(evidence, bulk, whole, self.rng)
        self.notes += heaps
        views = views_of(evidence, bulk, ordinary, plan, self.rng)
        classes, hom_found, clos_found = self._hom_and_clos(views)
        reg = self._reg_given_classes(timeline, timed, classes if hom_found.alarmed else None)
        if (
            reg.alarmed
            and hom_found.verdict == Verdict.PASS
            and not rough.units
            and hom.dip_test(rough.fit.z)[1] < plan.alpha
        ):
            hom_found = explained(hom_found, "REG")
        mended = self.row_bulk or bulk
        misfit = misfit_notes(evidence, mended, shape=not (hom_found.alarmed or clos_found.alarmed))
        return Findings(hom_found, reg, clos_found, misfit + self.notes)

    def _note(self, kind: str, text: str) -> None:
        self.notes.append(Note(kind=kind, text=text))

    def _hom_and_clos(self, views: list[View]) -> tuple[hom.Classes | None, Hom, Clos]:
        evidence, plan = self.evidence, self.plan
        described = [view for view in views if len(view.bulk.sample.covariates) and not view.slope]
        level = self.level / max(len(described), 1)
        tails = {view.name: clos.examine(view, plan, level, self.rng) for view in described}
        views = [tails[view.name].view if view.name in tails else view for view in views]
        self.row_bulk = next((view.bulk for view in views if not view.of_units), None)
        few = "too few individuals"
        tail_record = not_assessed(
            Clos, few if evidence.covariates and not views else "the model has no covariates"
        )
        searchable = [view for view in views if self._can_show_classes(view)]
        if not searchable:
            reason = "one yes/no outcome for each individual cannot show classes" if views else few
            classes, record, freed = None, not_assessed(Hom, reason), False
        else:
            # A subgroup is CLOS's to report, so HOM looks at the rest.
            small = {
                k: t.members for k, t in tails.items() if 0 < t.members.mean() < LARGEST_SUBGROUP
            }
            found = [hom.search(view, plan, small.get(view.name)) for view in searchable]
            classes, record = hom.strongest(found)[0], hom.hom_record(evidence, found, plan)
            freed = bool(small) and record.verdict == Verdict.PASS
            if (
                record.verdict == Verdict.PASS
                and min(each.pvalue for each in found) <= plan.fail_level
            ):
                self._note(
                    "lumpy",
                    "The deviations are lumpy, but the lumps are too close or too small to be sub-populations.",
                )
        if not tails:
            return classes, record, tail_record
        alarmed = any(tail.subgroup for tail in tails.values())
        if classes and record.alarmed and classes.view.name in tails:
            tails[classes.view.name] = clos.examine(
                hom.within_classes(classes), plan, level, self.rng
            )
        tail_record = clos.clos_record(evidence, list(tails.values()), plan, self.rng)
        if alarmed and record.alarmed and not tail_record.alarmed:
            tail_record = explained(tail_record, "HOM")
        if freed and tail_record.alarmed and classes and classes.view.name in small:
            members = small[classes.view.name]
            if members.mean() >= plan.min_class_share:
                record = explained(record, "CLOS")
        return classes, record, tail_record

    def _can_show_classes(self, view: View) -> bool:
        response, y = view.bulk.sample.response, self.evidence.y
        two_valued = not view.of_units and not ((y > y.min()) & (y < y.max())).any()
        return not (response.is_binary or two_valued)

    def _reg(self, timeline: Timeline | None, regimes: Regimes) -> Reg:
        record = reg_record(self.evidence, timeline, regimes, self.plan, self.n_jobs)
        if (
            record.verdict == Verdict.PASS
            and record.size
            and (record.pvalue or 0) <= self.plan.alpha
        ):
            self._note(
                "slight",
                f"There is a change over time, but of only {record.size:.2g} sd: too small to matter.",
            )
        return record

    def _reg_given_classes(
        self, timeline: Timeline | None, bulk: Bulk, classes: hom.Classes | None
    ) -> Reg:
        """A change in the mix of classes moves the reference too, and HOM's remedy removes it."""
        plan = self.plan
        if (
            timeline
            and classes
            and not classes.view.of_units
            and judge(timeline.pvalue, timeline.size, plan) != Verdict.PASS
        ):
            labels = classes.best.found.joint[0].argmax(axis=0)
            free = classes.bulk.regression.x[:, classes.best.mixture.free[0]]
            columns = np.hstack([free * (labels == k)[:, None] for k in range(1, labels.max() + 1)])
            weighed = weigh_changes(scores_without_regimes(classes.bulk, columns))
            within = replace(timeline, weighed=weighed, places=[], size=0.0)
            if weighed and within.pvalue > plan.fail_level >= timeline.pvalue:
                return explained(self._reg(within, Regimes()), "HOM")
        return self._reg(timeline, bulk.regimes)
