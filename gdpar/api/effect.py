"""`effect()`: a treatment's average effect, and whether that average means anything."""

# Otherwise inspect.signature would evaluate the names that only a type checker imports.
from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gdpar.api.report import Report
from gdpar.core.errors import InputError
from gdpar.core.plan import Plan, checked_plan
from gdpar.core.provenance import describe
from gdpar.core.records import Calibration, Convergence, Note, Panel, Rows
from gdpar.core.settings import Settings
from gdpar.core.threads import one_thread
from gdpar.diagnostics.thresholds import plan_hash
from gdpar.diagnostics.verdict import not_assessed
from gdpar.estimation.spec import Spec
from gdpar.estimation.tables import intervals
from gdpar.paths import get_path
from gdpar.render.summary import summary_text
from gdpar.treatment.carriers import carriers
from gdpar.treatment.design import Design
from gdpar.treatment.nuisance import Expected
from gdpar.treatment.over_time import change_over_time
from gdpar.treatment.overlap import overlap_of
from gdpar.treatment.responders import responders
from gdpar.treatment.scores import Scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ASSUMPTION = (
    "The effect assumes no hidden confounding: that nothing outside the formula bears on both the "
    "treatment and the outcome. No test can check that; a randomised experiment ensures it."
)


def effect(
    formula: str,
    data: Any,
    *,
    treatment: str,
    family: str = "gaussian",
    path: str = "vcm",
    learner: Any = None,
    time: Any = None,
    unit: Any = None,
    plan: Plan | None = None,
    seed: int = 0,
    options: Settings | None = None,
) -> TreatmentEffect:
    """Estimate a treatment's average effect by double machine learning, and test whether that
    average means anything. It assumes that the formula holds every confounder.

    Args:
        formula: The outcome and the confounders, such as "y ~ s(age) + sex".
        data: A pandas or Polars frame, or an Arrow table. It is never changed.
        treatment: The column of a yes/no treatment, or of a dose.
        family: That of the outcome's model. The effect is a difference in the outcome's own units.
        path: Fits the outcome and the treatment on the confounders, unless `learner` does.
        learner: A scikit-learn estimator for both fits, or a pair: the outcome's, the treatment's.
        time: The column that orders the rows, or False if they were collected at once.
        unit: The column that names the individual or cluster, where those have several rows.
        plan: The battery's settings.
        seed: Fixes everything random.
        options: The path's own settings.
    """
    spec = Spec.of(formula, family, path, options, checked_plan(plan, seed), seed)
    get_path(path)
    if spec.plan.rules == "literal":
        raise InputError("The literal rules have no tests of an effect. Use the default plan.")
    with one_thread():
        design = Design.of(spec, data, treatment, time, unit)
        expected = Expected.of(design, learner)
        source = path if learner is None else "a learner"
        return TreatmentEffect(design, expected, f"double machine learning, by {source}", formula)


class TreatmentEffect:
    """An average effect with its `report`."""

    def __init__(self, design: Design, expected: Expected, source: str, formula: str) -> None:
        spec, whole = design.outcome, design.table
        overlap, kept = overlap_of(design, expected.treatment)
        lost = {"(no overlap)": int(np.sum(~kept))} if not kept.all() else {}
        gaps, dropped = whole.dropped | lost, whole.rows_dropped + sum(lost.values())
        table = replace(whole.take(kept), dropped=gaps, rows_dropped=dropped)
        scores = Scores.of(design, expected, table, kept)
        reg, course = change_over_time(scores, design.covariates, spec)
        clos, notes = carriers(scores, course, design.covariates, spec.plan)
        finding = "converged"
        if expected.unsettled:  # the scores allow for an imperfect fit, out of fold
            finding += f", but for {expected.unsettled} of the fits to part of the rows"
        panel = Panel(
            hom=responders(scores, design, clos),
            reg=reg,
            clos=clos,
            calibration=not_assessed(Calibration, "an effect makes no predictions"),
            overlap=overlap,
            reference=scores.effect,
            rows=Rows(
                used=len(table),
                dropped=dropped,
                gaps=gaps,
                units=len(table.unit) if table.unit else None,
            ),
            convergence=Convergence(finding=finding),
            notes=[Note(kind="assumption", text=ASSUMPTION), *notes],
            plan=spec.plan,
            plan_hash=plan_hash(spec.plan),
            provenance=describe(
                table,
                f"{formula}; the effect of {design.contrast}",
                spec.families[0],
                source,
                spec.seed,
            ),
        )
        self.report = Report.of(panel)
        self.theta_ref = intervals(scores.average, pd.Index([design.contrast], name="effect"))
        """The average effect: `estimate`, `se`, the 95% `lower` and `upper`, `df` and `pvalue`."""
        self.expected_treatment = whole.series(expected.treatment, design.treatment)
        """Each row's, given its covariates and out of fold: the propensity, or the mean dose."""

    def summary(self) -> str:
        """The effect and the panel."""
        return summary_text(self.report, [], {"Average effect, with 95% interval": self.theta_ref})

    def plot(self, which: str = "overview") -> Figure:
        """A Matplotlib figure, as `report.plot` gives it."""
        return self.report.plot(which)

    def __repr__(self) -> str:
        return str(self.summary())
