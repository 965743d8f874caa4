"""Where the outcome does not follow the user's family: its scale, dispersion, heaps and shape."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from gdpar.core import words
from gdpar.core.arrays import standardise
from gdpar.core.changes import Change
from gdpar.core.evidence import Evidence
from gdpar.core.records import Note
from gdpar.diagnostics.notes.proposing import families, other_scales, proposed
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.model.families import get_family

MOST_SCALE_POINTS, RAREST_END = 11, 0.01


def outcome_notes(evidence: Evidence, model: Model, residuals: Residuals) -> Iterator[Note]:
    if few := _few_values(evidence, model):
        yield few
        return
    yield from _scale(evidence, model)
    yield from _heaps(evidence, model)
    if get_family(evidence.family).discrete:
        yield from _counts(evidence, model, residuals)
    if not model.sample.outcome.binary:
        yield from _shape(evidence, model, residuals)


def _few_values(evidence: Evidence, model: Model) -> Note | None:
    """A yes/no outcome or a rating, in a continuous family."""
    family, y = get_family(evidence.family), evidence.y
    if family.discrete or "censored" in evidence.params or model.sample.outcome.edges is None:
        return None
    values = np.unique(y)
    if values.tolist() == [0, 1]:
        changes = families(evidence, "bernoulli")
        return proposed(evidence, "scale", "The outcome is 0 or 1", changes, "use a classifier")
    if len(values) > min(MOST_SCALE_POINTS, len(y) / 5) or (values % 1).any():
        return None
    finding = f"The outcome takes only {len(values)} whole values"
    # A count thins out towards its largest value, which a new row may pass. A scale ends there.
    if values[0] == 0 and np.mean(y == values[-1]) < RAREST_END:
        changes = families(evidence, "poisson", "negbin")
        return proposed(evidence, "scale", finding, changes, "use a count model")
    changes = families(evidence, "ordinal")
    return proposed(evidence, "scale", finding, changes, "use an ordinal model")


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
    finding, elsewhere = "Effects and noise multiply", "use a gamma or Tweedie loss"
    if y.min() <= 1 and not (y % 1).any():
        finding, elsewhere = "The outcome behaves as a count", "use a Poisson loss or a count model"
    yield proposed(evidence, "scale", finding, other_scales(evidence), elsewhere)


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
        censor = bool(family.tails_on and not apart)
        changes = [Change(evidence.outcome, limits=", ".join(ends))] * censor
        finding = f"{counts[limits].sum() / len(y):.0%} of outcomes pile up at {where}"
        otherwise = "model that part apart"
        elsewhere = "use a censored (tobit) model" if censor else otherwise
        yield proposed(evidence, "heap", finding, changes, elsewhere, otherwise)


def _counts(evidence: Evidence, model: Model, residuals: Residuals) -> Iterator[Note]:
    family, y, outcome = get_family(evidence.family), evidence.y, model.sample.outcome
    if outcome.binary:
        return
    ratio = np.mean((residuals.scale / np.exp(outcome.log_spread) / outcome.claimed) ** 2)
    score = family.derivatives(y, evidence.params)[0]["mu"]
    pearson = evidence.table.average(np.minimum(score**2 / family.weight(evidence.params), 25))
    wide = min(ratio, pearson) > max(1.2, 1 + 5 / np.sqrt(evidence.table.total))
    wider, inflated = [family.overdispersed] if family.overdispersed else [], []
    if family.link == "log" and "zero" not in family.parameters:
        zeros = np.sum(y[model.sample.rows] == 0)
        shares = dict(zip(model.sample.background, model.posterior.background))
        heaped = np.sum(shares.get("floor", 0)) * bool(zeros)
        absent = (
            not zeros and np.exp(family.logpdf(0 * y, evidence.params)).sum() > 10 and y.min() == 1
        )
        if absent or heaped > max(0.05 * len(model.sample), 4 * np.sqrt(zeros), zeros / 2):
            dispersed = wide or "shape" in family.parameters
            inflated = ["zinb", "hurdle_negbin"] if dispersed else ["zip", "hurdle_poisson"]
    if wide and wider:
        kind = "a beta-binomial" if family.has_trials else "a negative binomial"
        finding = f"The variance is {ratio:.1f} times the family's"
        changes, elsewhere = families(evidence, *wider, *inflated), f"use {kind} model"
        yield proposed(evidence, "overdispersion", finding, changes, elsewhere)
    if inflated:
        finding, elsewhere = (
            "Zeros follow a rule of their own",
            "use a zero-inflated or hurdle model",
        )
        yield proposed(evidence, "zeros", finding, families(evidence, *inflated), elsewhere)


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
        otherwise = "prefer conformal prediction intervals"
        finding = f"The errors are skewed to the {'right' if lean > 0 else 'left'}"
        changes = other_scales(evidence) if lean > 0 or family == "lognormal" else []
        elsewhere = "try a gamma model" if positive else otherwise
        yield proposed(evidence, "skew", finding, changes, elsewhere, otherwise)
    elif heavy and family == "gaussian":
        finding = f"The tails are heavy, with {(far + wild) / n:.1%} of rows beyond 3 sd"
        elsewhere = "use a robust loss, such as Huber's"
        yield proposed(evidence, "tails", finding, families(evidence, "student_t"), elsewhere)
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
