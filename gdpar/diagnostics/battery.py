"""The battery's entry point: one panel from the evidence of a model's outcomes."""

from typing import Any

import numpy as np
from joblib import Parallel, delayed

from gdpar.core import words
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import CONDITIONS, Calibration, Condition, Note, Panel, Rows, Verdict
from gdpar.core.threads import one_thread
from gdpar.diagnostics.calibration.record import calibration_of
from gdpar.diagnostics.combine import combine
from gdpar.diagnostics.literal import literal_study
from gdpar.diagnostics.parts import by_group, further_coordinates, rows_by_code
from gdpar.diagnostics.residual_trace import residual_trace
from gdpar.diagnostics.screen import quiet_groups
from gdpar.diagnostics.study import Findings, Study
from gdpar.diagnostics.thresholds import plan_hash
from gdpar.diagnostics.verdict import explained, not_assessed
from gdpar.model.families import get_family


def run_battery(evidence: list[Evidence], plan: Plan, seed: int, n_jobs: int = 1) -> Panel:
    """With several coordinates or groups, each has its own panel, and the top one is corrected
    over them."""
    coordinates: dict[str, tuple[Evidence, bool]] = {}
    for outcome in evidence:
        prefix = f"{outcome.outcome}:" if len(evidence) > 1 else ""
        coordinates[f"{prefix}mu"] = (outcome, False)
        if _obstacle(outcome) is None:
            coordinates |= {prefix + k: (part, True) for k, part in further_coordinates(outcome)}
    level = plan.fail_level / len(coordinates)
    panels = {
        name: _coordinate(part, plan, seed, level, only_reg, n_jobs)
        for name, (part, only_reg) in coordinates.items()
    }
    for name, (part, only_reg) in coordinates.items():
        if not only_reg:
            panels[name] = _calibrated(panels[name], part, plan)
    first = next(iter(panels.values()))
    if len(panels) == 1:
        return first
    unfit = next((panel for panel in panels.values() if not panel.convergence.converged), None)
    named = {"" if name == "mu" else name: panel for name, panel in panels.items()}
    notes = [
        note.but(text=f"{name}: {note.text}") if name else note
        for name, panel in named.items()
        for note in panel.notes
    ]
    calibration = combine({k: panel.calibration for k, panel in named.items()}, plan, lead=False)
    combined = _combined(named, plan, lead=False)
    top = unfit or first.but(notes=notes, calibration=calibration, **combined)
    return top.but(coordinates=panels, reference=first.reference if len(evidence) == 1 else None)


def misfit_of(evidence: Evidence, plan: Plan, seed: int) -> list[Note]:
    """One outcome's notes alone. They come from all its rows together, whatever the groups."""
    grouped = evidence.table.group is not None and not _obstacle(evidence)
    together = by_group(evidence)[0] if grouped else evidence
    return _panel(together, plan, seed, plan.fail_level, only_reg=False).notes


def _calibrated(panel: Panel, evidence: Evidence, plan: Plan) -> Panel:
    literal = "the literal rules have no such test" * (plan.rules == "literal")
    if reason := _obstacle(evidence) or literal:
        return panel.but(calibration=not_assessed(Calibration, reason))
    with one_thread():
        calibration, notes = calibration_of(evidence, plan)
    residuals = residual_trace(evidence)
    return panel.but(calibration=calibration, notes=[*notes, *panel.notes], residuals=residuals)


def _combined(named: dict[str, Panel], plan: Plan, lead: bool) -> dict[str, Any]:
    return {
        condition: combine({k: getattr(panel, condition) for k, panel in named.items()}, plan, lead)
        for condition in CONDITIONS
    }


def _coordinate(
    evidence: Evidence, plan: Plan, seed: int, level: float, only_reg: bool, n_jobs: int
) -> Panel:
    if evidence.table.group is None or _obstacle(evidence):
        return _panel(evidence, plan, seed, level, only_reg, n_jobs)
    (together, own_rows), labels = by_group(evidence), evidence.table.group.labels.tolist()
    each = level / 2 / len(labels)

    def examined(codes: list[int]) -> dict[int, Panel]:
        tasks = (delayed(_panel)(own_rows(code), plan, seed, each, only_reg) for code in codes)
        return dict(zip(codes, Parallel(n_jobs)(tasks)))

    # The rows together can show what no small group can, such as a break that all share.
    pooled = _panel(together, plan, seed, level / 2, only_reg, n_jobs)
    with one_thread():
        quiet = quiet_groups(together, plan, seed)
    own = examined(sorted(set(range(len(labels))).difference(*quiet)))
    rows_of = rows_by_code(evidence.table.group.codes)
    for codes in quiet:  # the first that is clear says what a battery can see in all the others
        while codes:
            own |= examined([code := codes.pop(0)])
            if not any(c.alarmed or c.explained_by for c in own[code].conditions.values()):
                break
        like = _screened(own[code], pooled)
        for code in codes:
            reference, rows = _group_reference(evidence, rows_of[code]), len(rows_of[code])
            own[code] = like.but(reference=reference, rows=Rows(used=rows))
    panels = [own[code] for code in range(len(labels))]
    failed = np.array([[_stands(getattr(p, name), each) for name in CONDITIONS] for p in panels])
    found, sound = failed.sum(axis=0) > 0, failed.sum(axis=1) == 0
    doubted = [c for c, seen in zip(CONDITIONS, found) if not seen and getattr(pooled, c).alarmed]
    if doubted and found.any() and sound.any():
        # One group's break is, among all rows, a class or a subgroup.
        rest = together.take(np.flatnonzero(sound[evidence.table.group.codes]))
        again, cause = _panel(rest, plan, seed, level / 2, only_reg), CONDITIONS[found.argmax()]
        cleared = {c: getattr(again, c) for c in doubted if not getattr(again, c).alarmed}
        pooled = pooled.but(**{c: explained(own, cause.upper()) for c, own in cleared.items()})
    return over_groups(pooled, dict(zip(labels, panels)), lead=True)


def _screened(like: Panel, pooled: Panel) -> Panel:
    """The panel of a quiet group, from that of one like it. The screen compares groups with each
    other, so it cannot clear them of what they may all share."""

    def condition(own: Condition, together: Condition) -> Condition:
        if own.verdict == Verdict.NOT_ASSESSED:
            return own
        if together.alarmed:
            return not_assessed(type(own), "only screened, and all groups together raise an alarm")
        finding = f"nothing stirs in a screen; a group of this size {own.finding}"
        return type(own)(verdict=own.verdict, finding=finding, detectable=own.detectable)

    conditions = {
        name: condition(*(getattr(p, name) for p in (like, pooled))) for name in CONDITIONS
    }
    return like.but(notes=[], **conditions)


def _group_reference(evidence: Evidence, rows: Any = slice(None)) -> float:
    """It stands at the pooled covariates, which is where the columns are zero."""
    theta = evidence.theta[rows] - sum(own[rows] for own in evidence.absorbed.values())
    x = np.insert(evidence.regressors.x[rows], 0, 1, axis=1)
    return float(np.linalg.lstsq(x, theta)[0][0])


def _stands(condition: Condition, level: float) -> bool:
    return condition.alarmed and (condition.pvalue or 0) <= level


def over_groups(top: Panel, groups: dict[Any, Panel], lead: bool) -> Panel:
    """The top panel with its conditions corrected over the groups' and, with `lead`, its own."""
    named = {"": top} if lead else {}
    named |= {words.label(label): panel for label, panel in groups.items()}
    return top.but(groups=groups, reference=None, **_combined(named, top.plan, lead))


def _obstacle(evidence: Evidence) -> str | None:
    """Why nothing can be tested, if so."""
    if not evidence.convergence.converged:
        cause, explained_further, _ = evidence.convergence.finding.partition(":")
        return cause if explained_further else "the fit did not converge"
    if not all(np.isfinite(value).all() for value in evidence.params.values()):
        return "some fitted values are not numbers"
    return "the outcome is constant" if np.ptp(evidence.y) == 0 else None


def _panel(
    evidence: Evidence, plan: Plan, seed: int, level: float, only_reg: bool, n_jobs: int = 1
) -> Panel:
    with one_thread():
        if obstacle := _obstacle(evidence):
            findings = Findings.none(obstacle)
        elif plan.rules == "literal":
            findings = literal_study(evidence, plan, seed)
        else:
            findings = Study(evidence, plan, seed, level, n_jobs).run(only_reg)
    table, reference = evidence.table, evidence.reference
    if table.group and len(table.group) == 1 and evidence.regressors.names:
        reference = _group_reference(evidence)
    return Panel(
        **vars(findings),
        reference=reference if np.isfinite(reference) else None,
        link=get_family(evidence.family).link,
        rows=Rows(
            used=table.size,
            dropped=table.rows_dropped,
            gaps=table.dropped,
            units=len(table.unit) if table.unit else None,
        ),
        convergence=evidence.convergence,
        plan=plan,
        plan_hash=plan_hash(plan),
    )
