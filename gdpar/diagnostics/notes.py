"""Everyday misfit, put into words with its fix."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from gdpar.core import words
from gdpar.core.arrays import Array, standardise
from gdpar.core.evidence import Evidence
from gdpar.core.records import Note
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.dependence import over_time
from gdpar.diagnostics.regression import Regression
from gdpar.diagnostics.response import Counted, Discrete, Measured
from gdpar.diagnostics.spread import FITTED, RADIUS, TIME
from gdpar.model.families import get_family

NOTICEABLE = 0.1
"""In residual standard deviations."""


def misfit_notes(evidence: Evidence, bulk: Bulk, shape: bool) -> list[Note]:
    """`shape` is false where classes or a subgroup account for the residuals' shape."""
    notes = [*_mean(bulk), *_dependence(bulk)]
    if shape:
        notes += [*_spread(evidence, bulk), *_shape(evidence, bulk)]
    response = bulk.sample.response
    if isinstance(response, Measured) and response.logged:
        text = (
            "Effects and noise multiply: use family='lognormal' or 'gamma'. The tests used log y."
        )
        notes.insert(0, Note(kind="scale", text=text))
    return notes


def quoted(name: str) -> str:
    """A variable as a formula needs it."""
    return name if name.isidentifier() else f"`{name}`"


def _mean(bulk: Bulk) -> Iterator[Note]:
    sample, first = bulk.sample, bulk.sample.x.shape[1]
    fixes: dict[tuple[str, ...], Array] = {}
    for k, repair in enumerate(bulk.repairs, first):
        names = tuple(sorted(quoted(sample.covariates.variables[j]) for j in repair.columns))
        fixes[names] = fixes.get(names, 0) + bulk.regression.x[:, k] * bulk.fit.coef[k]
    for names, effect in fixes.items():
        beyond = effect - sample.x @ np.linalg.lstsq(sample.x, effect)[0]
        # A flexible model has bends and interactions already; the battery needed them for itself.
        if sample.hint is not None or beyond.std() < NOTICEABLE * bulk.residual_sd:
            continue
        if len(names) == 1:
            yield Note(kind="curvature", text=f"The mean bends with {names[0]}: add s({names[0]}).")
        else:
            text = f"The effect of {names[0]} depends on {names[1]}: add {':'.join(names)}."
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
                RADIUS: "The spread grows away from the centre of the covariates: the mean may miss something there.",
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
    sample, z = bulk.sample, np.clip(bulk.fit.z, -3, 3)
    if bulk.units and len(bulk.units.columns) > 1:
        terms = words.listed(sample.names[j - 1] for j in bulk.units.columns[1:])
        text = f"Units differ in their slopes of {terms}, so those standard errors are too small."
        yield Note(kind="slopes", text=text)
    if sample.time is not None and not bulk.units:
        inflation = over_time(z - z.mean(), sample.time)
        cause = f"Neighbouring times are correlated ({inflation.correlation:.2f})"
        if (inflation.correlation or inflation.shocks) and inflation.factor > 1.4:
            yield Note(
                kind="serial",
                text=f"{cause if inflation.correlation else 'Rows of one time move together'}. The "
                f"tests allow for it, but the reference's interval should be "
                f"{np.sqrt(inflation.factor):.1f} times as wide.",
            )


def _shape(evidence: Evidence, bulk: Bulk) -> Iterator[Note]:
    response, fit, n = bulk.sample.response, bulk.fit, len(bulk.sample)
    if isinstance(response, Discrete) and evidence.family in (
        "poisson",
        "binomial",
        "zip",
        "hurdle_poisson",
    ):
        ratio = 1 + fit.dispersion * float(np.mean(response.moments(fit.eta)[2]))
        plain = Regression(response, bulk.regression.x, bulk.regression.ridge)
        pearson = np.mean(
            np.minimum(
                np.prod(
                    [v**k for v, k in zip(response.linearise(fit.eta, 0.0 + 1e-6), (2, 1))], axis=0
                ),
                25,
            )
        )
        if min(ratio, pearson) > max(1.2, 1 + 5 / np.sqrt(n)) and not bulk.units:
            better = {"poisson": "negbin", "zip": "zinb"}.get(evidence.family, "hurdle_negbin")
            fix = (
                f"use family='{better}'"
                if isinstance(response, Counted)
                else "standard errors are too small"
            )
            yield Note(
                kind="overdispersion",
                text=f"The variance is {ratio:.1f} times the family's: {fix}.",
            )
        del plain
    wild = int((np.abs(fit.z) > max(6, -2 * special.ndtri(0.5 / n))).sum())
    beyond = int((np.abs(fit.z) > 3).sum())
    heavy = (
        special.pdtrc(max(beyond - wild - 1, 0), 0.004 * n + 0.5) < 0.001
        and beyond - wild > 0.01 * n
    )
    low, middle, high = np.quantile(fit.z, [0.05, 0.5, 0.95])
    lean = (high + low - 2 * middle) / (high - low + 1e-300)
    plain_scale = evidence.family in ("gaussian", "student_t", "lognormal")
    if plain_scale and abs(lean) > max(0.1, 4 / np.sqrt(n)):
        positive = lean > 0 and evidence.y.min() > 0 and evidence.family != "lognormal"
        fix = (
            "try family='gamma' or 'lognormal'"
            if positive
            else "prefer conformal prediction intervals"
        )
        yield Note(
            kind="skew",
            text=f"The errors are skewed to the {'right' if lean > 0 else 'left'}: {fix}.",
        )
    elif heavy and evidence.family == "gaussian":
        text = f"{beyond / n:.1%} of rows lie beyond 3 sd, with no shared profile: use family='student_t'."
        yield Note(kind="tails", text=text)
    elif wild and evidence.family != "student_t":
        rows = evidence.table.labels_of(
            bulk.sample.rows[np.argsort(-np.abs(fit.z))[: min(wild, 3)]]
        )
        text = (
            f"{words.count(wild).capitalize()} stray row{'s' * (wild > 1)} with no shared profile"
        )
        yield Note(
            kind="strays",
            text=f"{text}: check for typing errors, first in {words.listed(map(words.label, rows))}.",
        )
