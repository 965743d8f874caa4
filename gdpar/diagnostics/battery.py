"""The battery's entry point."""

from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Clos, Hom, Panel, Reg, Rows, Verdict


def run_battery(evidence: list[Evidence], plan: Plan, seed: int, n_jobs: int = 1) -> Panel:
    blank = {"verdict": Verdict.NOT_ASSESSED, "finding": "not built yet"}
    first = evidence[0]
    return Panel(
        hom=Hom(**blank),
        reg=Reg(**blank),
        clos=Clos(**blank),
        rows=Rows(used=len(first)),
        convergence=first.convergence,
    )
