"""HOM's findings as a record: the verdict, the classes and their consequence."""

import numpy as np
import pandas as pd
from scipy import special

from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Hom, Test, Verdict
from gdpar.core.traces import DeviationTrace
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.hom.check import Classes
from gdpar.diagnostics.hom.explain import explaining_column
from gdpar.diagnostics.hom.power import detectable_gap
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.verdict import not_assessed, strongest, verdict_of
from gdpar.diagnostics.views import View
from gdpar.estimation.populations import Division, describe, in_own_family, labelled
from gdpar.model.families import get_family


def hom_record(evidence: Evidence, found: list[tuple[View, Classes, float]], plan: Plan) -> Hom:
    """From each view's classes and their grade."""
    view, classes, grade = strongest(found)
    tests = [
        Test(name=f"{name}, {among.name}", statistic=statistic, pvalue=p)
        for among, each, _ in found
        for name, statistic, p in (
            ("dip", *each.dip),
            ("mixture", 2 * max(each.gain, 0), each.mixture_pvalue),
        )
    ]
    added = 3 * (classes.model.classes - 1)  # a gap, a width and a share for each further class
    record = Hom(
        verdict=verdict_of(grade),
        finding="",
        pvalue=classes.pvalue,
        tests=tests,
        bic_difference=2 * classes.gain - added * np.log(len(view.null.sample)),
    )
    if record.verdict != Verdict.PASS:
        return _alarm(evidence, view, classes, record)
    # Among units if they are enough to show anything, since they are the individuals.
    telling = [view for view, _, _ in found if not view.null.sample.outcome.ranked]
    if not telling:
        return not_assessed(Hom, "the cutpoints of an ordinal scale can fit any mix of classes")
    for among in sorted(telling, key=lambda view: not view.of_units):
        if (
            least := _unblurred(detectable_gap(among, len(found), plan), among.blur)
        ) <= thresholds.OBVIOUS["classes"]:
            where = f" of {among.units or 'rows'}" * bool(among.of_units or evidence.table.unit)
            finding = f"would detect classes{where} {least:.1f} sd apart"
            return record.but(finding=finding, detectable=least, trace=_trace(among, None))
    return not_assessed(Hom, "too few independent individuals to show any but obvious classes")


def _unblurred(gap: float, blur: float) -> float:
    """The gap that shows as this one among rows whose levels' effects were estimated. Two equal
    classes add a quarter of its square to the variance behind those estimates."""
    left = 1 - blur * gap**2 / 4
    return float(gap * np.sqrt((1 + blur) / left)) if left > 0 else np.inf


def _alarm(evidence: Evidence, view: View, classes: Classes, record: Hom) -> Hom:
    model, table = classes.model, evidence.table
    found = model.on(view.whole).posterior
    order = np.argsort(found.centre[: model.classes].mean(axis=1))
    chances = view.by_row(special.softmax(found.joint[order], axis=0), 1 / len(order))
    ordinary = view.by_row(found.membership[order].sum(axis=0), 0.0)
    names, slopes = [f"class {k + 1}" for k in range(len(order))], _own_slopes(model)
    changed = (view.slope,) if view.slope is not None else () if view.of_units else slopes
    if get_family(evidence.family).discrete and not (table.unit or evidence.groupings or changed):
        chances = in_own_family(evidence, chances, view.by_row(found.prior[order], 1.0))
    membership = chances * np.maximum(ordinary, 0.01)
    division = Division(
        names,
        membership,
        changed,
        view.individual if view.of_units else None,
        _widening(model, evidence, view)[order],
    )
    labels = chances.argmax(axis=0)
    column, gaps = (
        explaining_column(table, labels),
        found.centre[order[-1]] - found.centre[order[0]],
    )
    by_slope = view.slope is not None or gaps.std() > abs(gaps.mean())
    kind = f"classes{f' of {view.units}' * view.of_units}{' by slope' * bool(by_slope)}"
    many, (rows, index) = words.count(len(names)), table.user_order()
    finding = f"{many} {kind}, {classes.separation:.1f} sd apart, {words.pvalue(classes.pvalue)}"
    if classes.grades["overlap"] < 1:
        finding += "; the covariates tell them apart, so a jump in the mean fits as well"
    remedy = evidence.advice(
        f"fit.remedy() refits the {many} sub-populations.",
        f"Describe the {many} classes apart, and look for what divides them: report.hom.labels has "
        "each row's class. It comes from the outcome, so it cannot serve as a predictor.",
    )
    if column:
        remedy = evidence.advice(
            f"Add {column} to the formula, or pass it as group=: that beats fit.remedy().",
            f"Add {column} to your model: it explains the classes in report.hom.labels.",
        )
    return record.but(
        finding=finding,
        size=classes.separation,
        silhouette=_silhouette(model),
        populations=describe(evidence, division),
        labels=labelled(table, labels, names, "class"),
        membership=pd.DataFrame(chances.T[rows], index, names),
        explaining_column=column,
        trace=_trace(view, model.posterior.joint[order].argmax(axis=0)),
        remedy=remedy,
    )


def _own_slopes(model: Model) -> tuple[int, ...]:
    """The plain terms whose slope differs between classes, clearly and by enough to see."""
    differs = np.zeros(len(model.sample.names), bool)
    for name in (f"gap{k}" for k in range(1, model.classes) if len(differs)):
        keys = [(name, term) for term in model.terms[name]]
        coef, se = (np.concatenate([part[key] for key in keys]) for part in (model.coef, model.se))
        differs |= np.abs(coef) > np.maximum(4 * se, 0.2 * model.sd.mean())
    return tuple(np.flatnonzero(differs).tolist())


def _widening(model: Model, evidence: Evidence, view: View) -> Array:
    """How much wider each class's reference is than if memberships were known. It is a mean that
    they weight, and they move with the mixture's constants: the delta method for two steps."""
    y, classes, mass = model.sample.outcome.value, slice(model.classes), model.sample.mass
    membership = model.posterior.membership[classes] * mass
    deviation = y - model.posterior.centre[classes]
    if (family := get_family(evidence.family)).discrete and not view.of_units:
        own = evidence.take(model.sample.rows)  # the references are means of the counts themselves
        mean = np.broadcast_to(family.mean(own.params), len(own))
        deviation = own.y - np.outer(membership @ own.y / (membership @ mean), mean)
    deviation -= np.average(deviation, 1, membership, keepdims=True)
    scores = model.family.derivatives(y, model.params)[0]
    names = [name for name in scores if name not in model.sample.background]
    by_row = np.array([scores[name] for name in names])

    def slope(name: str) -> Array:
        moved = model.family.posterior(y, model.params | {name: model.params[name] + 1e-5})
        return np.asarray(np.sum(moved.membership[classes] * mass * deviation, axis=1) / 1e-5)

    information = (by_row * mass) @ by_row.T + np.diag(list(map(model.prior, names)))
    through = np.column_stack(list(map(slope, names))) @ np.linalg.solve(information, by_row * mass)
    found = np.sum((membership * deviation + through) ** 2, axis=1)
    return np.asarray(
        np.sqrt(np.maximum(found / np.sum(membership * mass * deviation**2, axis=1), 1))
    )


def _silhouette(model: Model) -> float:
    """By distance to each class's fitted mean, which also serves classes that differ in slope."""
    found, classes = model.posterior, np.arange(model.classes)
    distance = np.abs(model.sample.outcome.value - found.centre[classes])
    own = found.joint[classes].argmax(axis=0) == classes[:, None]
    near, far = np.where(own, distance, 0).sum(axis=0), np.where(own, np.inf, distance).min(axis=0)
    return float(np.mean((far - near) / (np.maximum(far, near) + 1e-300)))


def _trace(view: View, labels: Array | None) -> DeviationTrace:
    """The deviations from the null model, against the counts that it would simulate."""
    residuals = Residuals.of(view.null)
    law = residuals.law
    z = residuals.standardised / law.spread
    reach = float(np.clip(np.quantile(np.abs(z), 0.995) * 1.1, 3.5, 12))
    edges = np.linspace(-reach, reach, int(np.clip(2 * np.sqrt(len(z)), 12, 60)) + 1)
    parts = [z] if labels is None else [z[labels == label] for label in range(labels.max() + 1)]
    counts = np.array([np.histogram(np.clip(part, -reach, reach), edges)[0] for part in parts])
    chances = np.diff(
        special.ndtr(law.exact(edges[1:-1] * law.spread).normal_score), prepend=0, append=1
    )
    lower, upper = np.ceil(special.bdtrik([[0.025], [0.975]], len(z), chances.clip(1e-12))).astype(
        int
    )
    return DeviationTrace(edges, counts, lower, upper, "units" if view.of_units else "rows")
