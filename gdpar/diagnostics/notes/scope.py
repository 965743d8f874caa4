"""Evidence without size, and what the battery could not do in full."""

from gdpar.core import words
from gdpar.core.plan import Plan
from gdpar.core.records import Clos, Condition, Hom, Note, Reg, Verdict
from gdpar.core.table import Table
from gdpar.diagnostics.attribution import Reading
from gdpar.diagnostics.null.model import Model


def scope_notes(
    hom: Hom, reg: Reg, clos: Clos, readings: list[Reading], null: Model, table: Table, plan: Plan
) -> list[Note]:
    def without_size(condition: Condition) -> bool:
        clear = condition.pvalue is not None and condition.pvalue <= plan.fail_level
        return clear and condition.verdict == Verdict.PASS

    texts, rows = {}, readings[0].view
    if without_size(hom) and any(r.classes and r.classes.separation > 1 for r in readings):
        texts["lumps"] = "The deviations have lumps, but too small or too close to be classes."
    if reg.verdict == Verdict.PASS and reg.size:
        texts["slight"] = (
            f"There is a change over time, but too small to matter ({reg.size:.2g} sd)."
        )
    if without_size(clos):
        lead = clos.profile[0].covariate
        texts["lean"] = f"The extremes differ somewhat in {lead}, but form no separate subgroup."
    if table.size > max(len(table), plan.max_rows):
        texts["subsample"] = (
            f"The tests used an even sample of the {table.size:,} individuals that the weights "
            "count; the references and all labels use every row."
        )
    elif len(null.sample) < len(rows.whole):
        texts["subsample"] = (
            f"Misfit, classes and the tail were studied on {len(null.sample):,} random rows; the "
            "scan over time, the references and all labels use every row."
        )
    if rows.cluster is not None and not any(
        r.view.of_units and r.view.slope is None for r in readings
    ):
        texts["few_units"] = (
            "The units are too few to compare, or each has a term of its own, so HOM and CLOS "
            "did not look among their levels."
        )
    if unsettled := _unsettled(readings, null):
        texts["convergence"] = (
            f"The battery's own fit of {words.listed(unsettled)} did not converge, so its evidence "
            "is approximate."
        )
    return [Note(kind=kind, text=text) for kind, text in texts.items()]


def _unsettled(readings: list[Reading], null: Model) -> list[str]:
    """The fits behind the reported figures that ran out of steps."""
    fits = [("one population", null), *(("one population", r.view.null) for r in readings)]
    fits += [("classes", r.classes.model) for r in readings if r.classes]
    fits += [("a subgroup", r.tail.subgroup.model) for r in readings if r.tail and r.tail.subgroup]
    return list(dict.fromkeys(name for name, model in fits if not model.converged))
