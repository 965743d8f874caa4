"""Where the outcome does not follow the user's family: its scale, dispersion, heaps and shape."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from gdpar.core import words
from gdpar.core.arrays import standardise
from gdpar.core.evidence import Evidence
from gdpar.core.records import Note
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.model.families import get_family

MOST_SCALE_POINTS = 11


def outcome_notes(evidence: Evidence, model: Model, residuals: Residuals) -> Iterator[Note]:
    yield from _scale(evidence, model)
    yield from _heaps(evidence, model)
    if get_family(evidence.family).discrete:
        yield from _counts(evidence, model, residuals)
    if not model.sample.outcome.binary:
        yield from _shape(evidence, model, residuals)


def _scale(evidence: Evidence, model: Model) -> Iterator[Note]:
    """A spread in step with the mean, on an outcome that cannot be negative."""
    y, spread = evidence.y, model.effect("sigma", model.terms["sigma"])
    if get_family(evidence.family).link != "identity" or y.min() < 0 or spread.std() < 0.25:
        return
    if (
        np.mean(standardise(spread) * model.sample.fitted[:, 1]) < 0.8
        or model.constant("skew") < 0.2
    ):
        return
    if y.min() <= 1 and not (y % 1).any():
        fix = evidence.advice("family='poisson' or 'negbin'", "a Poisson loss or a count model")
        yield Note(kind="scale", text=f"The outcome behaves as a count: use {fix}.")
    elif y.min() > 0:
        fix = evidence.advice("family='lognormal' or 'gamma'", "a gamma loss with a log link")
        yield Note(kind="scale", text=f"Effects and noise multiply: use {fix}.")


def _heaps(evidence: Evidence, model: Model) -> Iterator[Note]:
    """Far more outcomes at a limit than at the values beside it."""
    if model.sample.outcome.edges is None or model.sample.outcome.binary:
        return
    if "censored" in evidence.params or get_family(evidence.family).has_zeros:
        return
    family, y = get_family(evidence.family), evidence.y[model.sample.rows]
    values, counts = np.unique(y, return_counts=True)
    rating = len(values) <= MOST_SCALE_POINTS and not family.discrete
    own_ends = (0, 1, np.max(evidence.params.get("trials", 0))) if family.discrete else ()
    limits = [
        end
        for end, beside in ((0, counts[1:4]), (-1, counts[-4:-1]))
        if counts[end] >= max(5, 0.02 * len(y)) and values[end] not in own_ends
        if counts[end] > (0.05 * len(y) if rating else 1.5 * beside.max(initial=0) + 3)
    ]
    if limits:
        where = words.listed(map(words.number, values[limits]))
        apart = model.posterior.background[1:].sum() > counts[limits].sum() / 2
        ends = (f"{('lower', 'upper')[end]}={values[end]:.15g}" for end in limits)
        censor = f"censor them, as in y | limits({', '.join(ends)})"
        censor = evidence.advice(censor, "use a censored (tobit) model")
        fix = "model that part apart" if apart or not family.tails_on else censor
        share = counts[limits].sum() / len(y)
        yield Note(kind="heap", text=f"{share:.0%} of outcomes pile up at {where}: {fix}.")


def _counts(evidence: Evidence, model: Model, residuals: Residuals) -> Iterator[Note]:
    family, y, outcome = get_family(evidence.family), evidence.y, model.sample.outcome
    if outcome.binary:
        return
    ratio = np.mean((residuals.scale / np.exp(outcome.log_spread) / outcome.claimed) ** 2)
    score = family.derivatives(y, evidence.params)[0]["mu"]
    pearson = evidence.table.average(np.minimum(score**2 / family.weight(evidence.params), 25))
    wide = min(ratio, pearson) > max(1.2, 1 + 5 / np.sqrt(evidence.table.total))
    if family.link == "log" and "zero" not in family.parameters:
        zeros = np.sum(y[model.sample.rows] == 0)
        shares = dict(zip(model.sample.background, model.posterior.background))
        heaped = np.sum(shares.get("floor", 0)) * bool(zeros)
        absent = (
            not zeros and np.exp(family.logpdf(0 * y, evidence.params)).sum() > 10 and y.min() == 1
        )
        if absent or heaped > max(0.05 * len(model.sample), 4 * np.sqrt(zeros), zeros / 2):
            dispersed = wide or "shape" in family.parameters
            better = "'zinb' or 'hurdle_negbin'" if dispersed else "'zip' or 'hurdle_poisson'"
            fix = evidence.advice(f"family={better}", "a zero-inflated or hurdle model")
            yield Note(kind="zeros", text=f"Zeros follow a rule of their own: use {fix}.")
            return
    if wide and family.overdispersed and evidence.table.unit is None:
        wider = "a beta-binomial" if family.has_trials else "a negative binomial"
        fix = evidence.advice(
            f"family='{family.overdispersed}'", f"{wider} model, or robust errors"
        )
        text = f"The variance is {ratio:.1f} times the family's: use {fix}."
        yield Note(kind="overdispersion", text=text)


def _shape(evidence: Evidence, model: Model, residuals: Residuals) -> Iterator[Note]:
    law, family, n = residuals.law, evidence.family, len(model.sample)
    z = residuals.standardised / law.spread * (model.posterior.background[1:].sum(axis=0) < 0.5)
    wild = int((np.abs(z) > max(6, -2 * special.ndtri(0.5 / n))).sum())
    far = int((np.abs(z) > 3).sum()) - wild
    heavy = far > 0.01 * n and special.pdtrc(far - 1, 0.004 * n + 0.5) < 0.001
    low, high = law.at(special.ndtri([0.05, 0.95]))
    lean = (high + low) / (high - low)
    if family in ("gaussian", "student_t", "lognormal") and abs(lean) > max(0.1, 4 / np.sqrt(n)):
        positive = lean > 0 and evidence.y.min() > 0 and family != "lognormal"
        gamma = evidence.advice("try family='gamma'", "try a gamma model")
        fix = gamma if positive else "prefer conformal prediction intervals"
        side = "right" if lean > 0 else "left"
        yield Note(kind="skew", text=f"The errors are skewed to the {side}: {fix}.")
    elif heavy and family == "gaussian":
        text = f"The tails are heavy, with {(far + wild) / n:.1%} of rows beyond 3 sd"
        fix = evidence.advice("family='student_t'", "a robust loss, such as Huber's")
        yield Note(kind="tails", text=f"{text}: use {fix}.")
    elif (
        family != "student_t"
        and (stray := (np.abs(z) > 6) & (model.posterior.background[0] > 0.5)).any()
    ):
        worst = np.argsort(-np.abs(z) * stray)[: min(stray.sum(), 3)]
        labels = evidence.table.labels_of(model.sample.rows[worst])
        rows = words.listed(dict.fromkeys(map(words.label, labels)))
        lead = "One stray row lies" if stray.sum() == 1 else f"{stray.sum():,} stray rows lie"
        where = f"row {rows}" if stray.sum() == 1 else f"rows such as {rows}"
        yield Note(kind="strays", text=f"{lead} far out: check {where} for typing errors.")
