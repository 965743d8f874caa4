"""Everyday misfit, put into words with its fix."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from gdpar.core import words
from gdpar.core.arrays import Array, standardise
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Clos, Hom, Note, Reg, Verdict
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.dependence import of_deviations
from gdpar.diagnostics.response import NO_OVERDISPERSION, Discrete, Measured
from gdpar.diagnostics.spread import FITTED, RADIUS, TIME
from gdpar.model.families import get_family

NOTICEABLE = 0.1
"""In residual standard deviations."""


def misfit_notes(evidence: Evidence, bulk: Bulk, shape: bool) -> list[Note]:
    """`shape` is false where classes or a subgroup account for the residuals' shape."""
    notes = [*_mean(evidence, bulk), *_dependence(bulk)]
    if shape:
        notes += [
            *_spread(evidence, bulk),
            *_overdispersion(evidence, bulk),
            *_shape(evidence, bulk),
        ]
    response = bulk.sample.response
    if isinstance(response, Measured) and response.logged:
        fix = "Effects and noise multiply: use family='lognormal' or 'gamma'."
        notes.insert(0, Note(kind="scale", text=f"{fix} The tests and notes are for log y."))
    elif isinstance(response, Discrete) and not get_family(evidence.family).discrete:
        fix = "The outcome behaves as a count: use family='poisson' or 'negbin'."
        notes.insert(0, Note(kind="scale", text=f"{fix} The tests and notes are for that model."))
    return notes


def slight_notes(
    hom: Hom, reg: Reg, clos: Clos, plan: Plan, searched: int, rows: int
) -> list[Note]:
    """Evidence without size, and any subsampling."""
    texts = {}
    if hom.verdict == Verdict.PASS and hom.pvalue is not None and hom.pvalue <= plan.fail_level:
        texts["lumps"] = "The deviations have lumps, but too small or too close to be classes."
    if reg.verdict == Verdict.PASS and reg.size:
        texts["slight"] = (
            f"There is a change over time, but too small to matter ({reg.size:.2g} sd)."
        )
    if clos.verdict == Verdict.PASS and clos.pvalue is not None and clos.pvalue <= plan.fail_level:
        lead = clos.profile[0].covariate
        texts["lean"] = f"The extremes differ somewhat in {lead}, but form no separate subgroup."
    if searched < rows:
        texts["subsample"] = (
            f"Misfit, classes and the tail were studied on {searched:,} random rows; the scan "
            "over time, the references and all labels use every row."
        )
    return [Note(kind=kind, text=text) for kind, text in texts.items()]


def quoted(name: str) -> str:
    """A variable as a formula needs it."""
    return name if name.isidentifier() else f"`{name}`"


def _mean(evidence: Evidence, bulk: Bulk) -> Iterator[Note]:
    sample, first = bulk.sample, bulk.sample.x.shape[1]
    fixes: dict[tuple[str, ...], Array] = {}
    for k, repair in enumerate(bulk.repairs, first):
        names = tuple(sorted(quoted(sample.covariates.variables[j]) for j in repair.involved))
        fixes[names] = fixes.get(names, 0) + bulk.regression.x[:, k] * bulk.fit.coef[k]
    for names, effect in fixes.items():
        beyond = effect - sample.x @ np.linalg.lstsq(sample.x, effect)[0]
        # A flexible model has bends and interactions already; the battery needed them for itself.
        if sample.hint is not None or beyond.std() < NOTICEABLE * bulk.residual_sd:
            continue
        if len(names) == 1:
            smooth = f"s({names[0]})"
            fix = (
                f"{smooth} is too stiff; raise its k"
                if smooth in evidence.regressors.names
                else f"add {smooth}"
            )
            yield Note(kind="curvature", text=f"The mean bends with {names[0]}: {fix}.")
        else:
            others, term = words.listed(names[1:]), ":".join(names)
            text = f"The effect of {names[0]} depends on {others}: add {term}."
            yield Note(kind="interaction", text=text)


def _spread(evidence: Evidence, bulk: Bulk) -> Iterator[Note]:
    sample, eta = bulk.sample, bulk.fit.eta
    effects: dict[int, Array] = {}
    at = 1
    for term in bulk.spread.terms:
        columns = term.columns(sample, eta)
        effects[term.source] = (
            effects.get(term.source, 0) + columns @ bulk.spread.coef[at : at + columns.shape[1]]
        )
        at += columns.shape[1]
    name = (get_family(evidence.family).dispersion or ("shape",))[0]
    modelled = name in get_family(evidence.family).parameters
    for source, effect in effects.items():
        if effect.std() < NOTICEABLE:
            continue
        if source < 0:
            text = {
                FITTED: "The spread changes with the mean: try another family.",
                TIME: "The spread changes over time: intervals are too narrow in the noisy period.",
                RADIUS: "The spread grows at extreme covariates: the mean may miss a term.",
            }[source]
        else:
            variable, x = (
                quoted(sample.covariates.variables[source]),
                sample.covariates.x[:, source],
            )
            trend = (
                standardise(effect) @ standardise(x) / len(x) * sample.covariates.continuous[source]
            )
            verb = "grows" if trend > 0.7 else "shrinks" if trend < -0.7 else "changes"
            fix = (
                f"add the formula '{name} ~ {variable}'"
                if modelled
                else "intervals may be too narrow"
            )
            text = f"The spread {verb} with {variable}: {fix}."
        yield Note(kind="spread", text=text)


def _dependence(bulk: Bulk) -> Iterator[Note]:
    sample = bulk.sample
    if bulk.units and len(bulk.units.columns) > 1:
        terms = words.listed(sample.names[j - 1] for j in bulk.units.columns[1:])
        text = f"Units differ in their slopes of {terms}, so those standard errors are too small."
        yield Note(kind="slopes", text=text)
    inflation = of_deviations(bulk.fit.z, sample.time)
    if inflation.clear and inflation.factor > 1.4 and not bulk.units:
        cause = "Rows of one time move together"
        if inflation.correlation:
            cause = f"Neighbouring times are correlated ({inflation.correlation:.2f})"
        wider = f"the reference's interval should be {np.sqrt(inflation.factor):.1f} times as wide"
        yield Note(kind="serial", text=f"{cause}. The tests allow for it, but {wider}.")


def _overdispersion(evidence: Evidence, bulk: Bulk) -> Iterator[Note]:
    response, fit, family = bulk.sample.response, bulk.fit, get_family(evidence.family)
    if not family.discrete or "shape" in family.parameters or bulk.units:
        return
    assert isinstance(response, Discrete)
    ratio = 1 + fit.dispersion * float(np.mean(response.moments(fit.eta)[2]))
    residual, weight = response.linearise(fit.eta, NO_OVERDISPERSION)
    pearson = np.minimum(residual**2 * weight, 25).mean()
    if min(ratio, pearson) > max(1.2, 1 + 5 / np.sqrt(len(residual))):
        better = {"poisson": "negbin", "zip": "zinb", "hurdle_poisson": "hurdle_negbin"}
        fix = "its standard errors are too small"
        if family.name in better:
            fix = f"use family='{better[family.name]}'"
        text = f"The variance is {ratio:.1f} times the family's: {fix}."
        yield Note(kind="overdispersion", text=text)


def _shape(evidence: Evidence, bulk: Bulk) -> Iterator[Note]:
    z, n, family = bulk.fit.z, len(bulk.sample), evidence.family
    wild = int((np.abs(z) > max(6, -2 * special.ndtri(0.5 / n))).sum())
    far = int((np.abs(z) > 3).sum()) - wild
    heavy = far > 0.01 * n and special.pdtrc(far - 1, 0.004 * n + 0.5) < 0.001
    low, middle, high = np.quantile(z, [0.05, 0.5, 0.95])
    lean = (high + low - 2 * middle) / (high - low + 1e-300)
    if family in ("gaussian", "student_t", "lognormal") and abs(lean) > max(0.1, 4 / np.sqrt(n)):
        positive = lean > 0 and evidence.y.min() > 0 and family != "lognormal"
        fix = "try family='gamma'" if positive else "prefer conformal prediction intervals"
        side = "right" if lean > 0 else "left"
        yield Note(kind="skew", text=f"The errors are skewed to the {side}: {fix}.")
    elif heavy and family == "gaussian":
        text = f"The tails are heavy, with {(far + wild) / n:.1%} of rows beyond 3 sd"
        yield Note(kind="tails", text=f"{text}: use family='student_t'.")
    elif wild and family != "student_t":
        worst = evidence.table.labels_of(bulk.sample.rows[np.argsort(-np.abs(z))[: min(wild, 3)]])
        rows = words.listed(dict.fromkeys(map(words.label, worst)))
        lead = "One stray row lies" if wild == 1 else f"{wild:,} stray rows lie"
        where = f"row {rows}" if wild == 1 else f"rows such as {rows}"
        yield Note(kind="strays", text=f"{lead} far out: check {where} for typing errors.")
