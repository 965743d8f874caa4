"""A fitted model put through the battery."""

from gdpar.api.report import Report
from gdpar.core.provenance import describe
from gdpar.core.records import Verdict
from gdpar.core.threads import one_thread
from gdpar.diagnostics.battery import run_battery
from gdpar.estimation.curves import curves
from gdpar.estimation.fitted import Fitted


def report_on(fitted: Fitted, exploratory: bool = False) -> Report:
    spec = fitted.spec
    with one_thread():
        evidence = [outcome.evidence() for outcome in fitted.outcomes]
        panel = run_battery(evidence, spec.plan, spec.seed, spec.n_jobs)
    checks = [outcome.identifiability for outcome in fitted.outcomes]
    first = fitted.outcomes[0]
    if panel.reference is not None:  # the battery saw a network's out-of-fold means, not its own
        panel = panel.but(reference=float(first.estimates.references(first.problem, "mu")[0][0]))
    model, family = "; ".join(spec.formulas), ", ".join(spec.families)
    return Report.of(
        panel.but(curves=curves(fitted) if panel.convergence.converged else []),
        identifiability=max(checks, key=lambda check: check.verdict == Verdict.CAUTION),
        provenance=describe(fitted.table, model, family, spec.path, spec.seed),
        exploratory=exploratory,
    )
