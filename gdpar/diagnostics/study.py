"""The three conditions on one set of rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Clos, Hom, Note, Reg
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.attribution import Reading, account_for, mixed_within, read, regimes_given
from gdpar.diagnostics.clos.record import clos_record
from gdpar.diagnostics.hom.record import hom_record
from gdpar.diagnostics.notes.misfit import misfit_notes, season_notes
from gdpar.diagnostics.notes.scope import scope_notes
from gdpar.diagnostics.null.fit import fit_null
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.sample import Sample, telling
from gdpar.diagnostics.reg.check import Timeline, find_regimes
from gdpar.diagnostics.reg.record import reg_record
from gdpar.diagnostics.reg.scores import observe
from gdpar.diagnostics.reg.season import Season, omitted_season
from gdpar.diagnostics.verdict import not_assessed
from gdpar.diagnostics.views import View, views_of


@dataclass(frozen=True)
class Findings:
    hom: Hom
    reg: Reg
    clos: Clos
    notes: list[Note] = field(default_factory=list)

    @classmethod
    def none(cls, reason: str) -> Findings:
        return cls(not_assessed(Hom, reason), not_assessed(Reg, reason), not_assessed(Clos, reason))


@dataclass(frozen=True)
class Study:
    evidence: Evidence
    plan: Plan
    seed: int
    """Only draws the rows that stand for data of more than `Plan.max_rows`."""
    level: float
    """The p-value that a Fail needs, once corrected over any other studies."""
    n_jobs: int = 1

    def run(self, only_reg: bool = False) -> Findings:
        """REG comes first, so that HOM and CLOS can look within regimes."""
        evidence, plan = self.evidence, self.plan
        if not telling(evidence).any():
            return Findings.none("the terms predict every outcome perfectly")
        whole = Sample.of(evidence, plan.max_rows)
        if whole.spare < thresholds.FEWEST["spare"]:
            return Findings.none(
                f"too few rows ({len(whole)}) for {len(whole) - whole.spare} coefficients"
            )
        pooled = fit_null(whole.at_most(plan.max_rows, self.seed), [])
        if not np.isfinite(pooled.score):
            return Findings.none("the model of one population could not be fitted")
        if pooled.exact:
            return Findings.none("the terms reproduce most outcomes exactly")
        pooled, seasons, timeline = self._with_seasons(pooled, whole)
        null, timeline = self._with_regimes(pooled, timeline, whole)
        if only_reg:
            reg = reg_record(evidence, timeline, plan, self.n_jobs)
            return replace(Findings.none("judged with the mean"), reg=reg)

        views, units = views_of(evidence, null, whole, plan, self.seed)
        readings = self._readings(views)
        within, absorbed_by = regimes_given(readings[0], timeline, plan)
        if (
            null is not pooled
            and not absorbed_by
            and readings[0].grade("HOM") >= 1
            and whole.unit is None
        ):
            # The regimes may be nothing but a change in the mix of classes.
            rival = self._readings(views_of(evidence, pooled, whole, plan, self.seed)[0])
            found = regimes_given(rival[0], timeline, plan)
            if found[1] and mixed_within(rival[0], timeline):
                null, readings, (within, absorbed_by) = pooled, rival, found
        timeline = within
        hom, clos = self._hom(readings), self._clos(readings)
        reg = reg_record(evidence, timeline, plan, self.n_jobs)
        hom, reg, clos = account_for(hom, reg, clos, readings, pooled, absorbed_by, plan)
        notes = [
            *season_notes(evidence, seasons),
            *misfit_notes(evidence, readings[0].model, units),
        ]
        return Findings(
            hom,
            reg,
            clos,
            notes + scope_notes(hom, reg, clos, readings, null, evidence.table, plan),
        )

    def _with_seasons(
        self, pooled: Model, whole: Sample
    ) -> tuple[Model, list[Season], Timeline | None]:
        """The null model with up to two cycles that the user's terms omit, and the scans on it."""
        seasons: list[Season] = []
        while (observed := observe(pooled, whole)) and len(seasons) < 2:
            if (season := omitted_season(observed)) is None:
                break
            seasons.append(season)
            pooled = fit_null(pooled.sample, [*pooled.of_kind("mu", "season"), season.term()])
        return pooled, seasons, find_regimes(observed, self.plan)

    def _with_regimes(
        self, pooled: Model, timeline: Timeline | None, whole: Sample
    ) -> tuple[Model, Timeline | None]:
        """The null model with any regimes in its mean, and the scans on it. Once a large step is in
        the model, smaller ones come into view."""
        model = pooled
        for _ in range(2):
            if timeline is None or timeline.regimes is None or timeline.grade < 0:
                return pooled, timeline
            regimes = timeline.regimes
            if regimes.course.smooth and timeline.grade < 1:  # it may be mere serial correlation
                return pooled, timeline
            model = fit_null(pooled.sample, [*pooled.of_kind("mu", "season"), *regimes.terms()])
            if regimes.course.smooth:  # a path that was fitted to the noise says nothing about it
                break
            timeline = find_regimes(observe(model, whole), self.plan)
            if timeline and regimes.same_as(timeline.regimes):
                break
        return model, timeline

    def _readings(self, views: list[View]) -> list[Reading]:
        def shows(view: View) -> dict[str, bool]:
            sample = view.null.sample
            return {
                "HOM": sample.large_enough and not sample.outcome.binary,
                "CLOS": sample.large_enough and len(sample.covariates) > 0 and view.slope is None,
            }

        counts = {name: sum(shows(view)[name] for view in views) for name in ("HOM", "CLOS")}
        return [
            read(
                view, {k: counts[k] for k, can in shows(view).items() if can}, self.level, self.plan
            )
            for view in views
        ]

    def _hom(self, readings: list[Reading]) -> Hom:
        if found := [(r.view, r.classes, r.grade("HOM")) for r in readings if r.classes]:
            return hom_record(self.evidence, found, self.plan)
        sample = readings[0].view.null.sample
        if sample.outcome.binary:
            return not_assessed(Hom, "one yes/no outcome for each individual cannot show classes")
        return not_assessed(
            Hom, "too few distinct outcomes" if sample.large_enough else "too few rows"
        )

    def _clos(self, readings: list[Reading]) -> Clos:
        if found := [(r.view, r.tail, r.grade("CLOS")) for r in readings if r.tail]:
            return clos_record(self.evidence, found, self.plan)
        if not self.evidence.covariates:
            return not_assessed(Clos, "the model has no covariates")
        enough = readings[0].view.null.sample.large_enough
        return not_assessed(Clos, "the covariates do not vary here" if enough else "too few rows")
