"""A model fitted and put through the battery."""

from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from gdpar.api.report import Report
from gdpar.core.provenance import describe
from gdpar.core.records import Verdict
from gdpar.core.table import Table
from gdpar.core.threads import one_thread
from gdpar.diagnostics.battery import run_battery
from gdpar.estimation import tables
from gdpar.estimation.curves import curves
from gdpar.estimation.fitted import Fitted, estimate
from gdpar.estimation.notes import fit_notes
from gdpar.estimation.spec import Spec
from gdpar.remedies.fixes import with_fixes


@dataclass(frozen=True, eq=False)
class Analysis:
    """The data behind a `Fit`."""

    fitted: Fitted
    report: Report
    timings: dict[str, float]

    @cached_property
    def theta_ref(self) -> pd.DataFrame:
        return tables.theta_ref(self.fitted)


@dataclass(frozen=True, eq=False)
class GroupAnalysis:
    """One group's part of an analysis in which the groups share Delta."""

    joint: Analysis
    label: Any
    codes: list[int]
    """Of its groups. It has several where it divides the user's own."""

    @property
    def _divides(self) -> bool:
        group = self.joint.fitted.table.group
        return bool(group and group.within)

    def with_label(self, frame: pd.DataFrame) -> pd.DataFrame:
        """New rows, as members of this group."""
        group = self.joint.fitted.table.group
        assert group is not None
        return frame.assign(**{group.name: self.label})

    @property
    def report(self) -> Report:
        whole = self.joint.report
        first = next(iter(whole.coordinates.values()), whole)
        return whole if self._divides else first.groups.get(self.label, whole)

    @property
    def theta_ref(self) -> pd.DataFrame:
        whole = self.joint.theta_ref
        if not self._divides:
            return whole.xs(self.label, level=1)
        groups = len(self.joint.fitted.table.group or ())
        return whole[np.isin(np.arange(len(whole)) % groups, self.codes)]


def analyse(
    spec: Spec, table: Table, exploratory: bool = False, started: float | None = None
) -> Analysis:
    started = started or perf_counter()
    with one_thread():
        fitted = estimate(spec, table)
    between = perf_counter()
    report = report_on(fitted, exploratory)
    return Analysis(fitted, report, {"fit": between - started, "battery": perf_counter() - between})


def report_on(fitted: Fitted, exploratory: bool = False) -> Report:
    spec = fitted.spec
    with one_thread():
        evidence = [outcome.evidence() for outcome in fitted.outcomes]
        panel = run_battery(evidence, spec.plan, spec.seed, spec.n_jobs)
        notes = [*fit_notes(fitted), *with_fixes(panel.notes, fitted)]
    checks = [outcome.identifiability for outcome in fitted.outcomes]
    first = fitted.outcomes[0]
    if panel.reference is not None:  # the battery saw a network's out-of-fold means, not its own
        panel = panel.but(reference=float(first.estimates.references(first.problem, "mu")[0][0]))
    model, family = "; ".join(spec.formulas), ", ".join(spec.families)
    return Report.of(
        panel.but(curves=curves(fitted) if panel.convergence.converged else [], notes=notes),
        identifiability=max(checks, key=lambda check: check.verdict == Verdict.CAUTION),
        provenance=describe(fitted.table, model, family, spec.path, spec.seed),
        exploratory=exploratory,
    )
