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
from gdpar.diagnostics.explain import explaining_column
from gdpar.diagnostics.hom import Classes, strongest
from gdpar.diagnostics.mixture import Fitter
from gdpar.diagnostics.populations import Division, describe, labelled
from gdpar.diagnostics.verdict import judge

# Rows, against the gap between two equal Gaussian classes that Fails four times in five.
# Checked by `benchmarks/power.py`.
_DETECTABLE = {20: 14.0, 40: 7.5, 100: 4.3, 300: 3.5, 800: 3.1, 3000: 2.8, 20000: 2.7}


def hom_record(evidence: Evidence, found: list[Classes], plan: Plan) -> Hom:
    classes, pvalue = strongest(found, plan)
    tests = [
        Test(name=f"{name}, {each.view.name}", statistic=statistic, pvalue=p)
        for each in found
        for name, statistic, p in (
            ("dip", *each.dip),
            ("mixture", 2 * each.best.gain, each.best.pvalue),
        )
    ]
    record = Hom(
        verdict=judge(pvalue, classes.size, plan),
        finding="",
        pvalue=pvalue,
        tests=tests,
        bic_difference=classes.best.bic_difference,
    )
    if record.verdict == Verdict.PASS:
        main = next((each for each in found if each.view.of_units), found[0])
        rows = len(main.bulk.sample) - main.bulk.sample.plain
        least = float(
            np.interp(np.log(rows), np.log(list(_DETECTABLE)), list(_DETECTABLE.values()))
        )
        finding = f"would detect classes{' of units' * main.view.of_units} {least:.1f} sd apart"
        return record.but(finding=finding, detectable=least, trace=_trace(main, None))
    return _alarm(evidence, classes, record)


def _alarm(evidence: Evidence, classes: Classes, record: Hom) -> Hom:
    view, mixture = classes.view, classes.best.mixture
    order = np.argsort(mixture.coef[0, :, 0])
    found = Fitter(view.everyone(classes.bulk)).expect(mixture)
    chances = special.softmax(found.joint[0, order], axis=0)
    share = found.membership[0].sum(axis=0)  # what is left is the chance of being a stray
    chances, share = view.by_row(chances, 1 / len(order)), view.by_row(share, 0.0)
    names = [f"class {k + 1}" for k in range(len(order))]
    free = np.flatnonzero(mixture.free[0, 1:]).tolist()
    changed = (view.slope - 1,) if view.slope else () if view.of_units else tuple(free)
    widening = Fitter(classes.bulk).reference_inflation(mixture)[order]
    division = Division(names, chances * np.maximum(share, 0.01), changed, view.of_units, widening)
    labels, table = chances.argmax(axis=0), evidence.table
    column = explaining_column(table, labels)
    gaps = np.ptp(mixture.coef[0], axis=0) ** 2
    by_slope = bool(view.slope or gaps[1:].sum() > gaps[0])
    kind = f"classes{' of units' * view.of_units}{' by slope' * by_slope}"
    rows, index = table.user_order()
    searched = np.argsort(order)[classes.best.found.joint[0].argmax(axis=0)]
    assert record.pvalue is not None
    many, evidence_text = words.count(len(names)), words.pvalue(record.pvalue)
    remedy = f"fit.remedy() refits the {many} sub-populations."
    if column:
        remedy = f"Add {column} to the formula, or pass it as group=: that beats fit.remedy()."
    return record.but(
        finding=f"{many} {kind}, {classes.size:.1f} sd apart, {evidence_text}",
        size=classes.size,
        silhouette=_silhouette(classes),
        populations=describe(evidence, division),
        labels=labelled(table, labels, names, "class"),
        membership=pd.DataFrame(chances.T[rows], index, names),
        explaining_column=column,
        trace=_trace(classes, searched),
        remedy=remedy,
    )


def _silhouette(classes: Classes) -> float:
    """By distance to each class's fitted mean, which also serves classes that differ in slope."""
    found = classes.best.found
    distance = np.abs(classes.bulk.sample.response.linked() - found.eta[0])
    own = found.joint[0].argmax(axis=0) == np.arange(len(distance))[:, None]
    near, far = np.where(own, distance, 0).sum(axis=0), np.where(own, np.inf, distance).min(axis=0)
    return float(np.mean((far - near) / (np.maximum(far, near) + 1e-300)))


def _trace(classes: Classes, labels: Array | None) -> DeviationTrace:
    z = classes.bulk.fit.z
    reach = float(np.clip(np.quantile(np.abs(z), 0.995) * 1.1, 3.5, 12))
    edges = np.linspace(-reach, reach, int(np.clip(2 * np.sqrt(len(z)), 12, 60)) + 1)
    k = 1 if labels is None else classes.best.mixture.classes
    parts = [z] if labels is None else [z[labels == label] for label in range(k)]
    counts = np.array([np.histogram(np.clip(part, -reach, reach), edges)[0] for part in parts])
    chances = np.diff(special.ndtr(edges))
    draws = np.random.default_rng(0).multinomial(len(z), chances / chances.sum(), 79)
    lower, upper = np.sort(draws, axis=0)[[1, -2]]
    return DeviationTrace(edges, counts, lower, upper, "units" if classes.view.of_units else "rows")
