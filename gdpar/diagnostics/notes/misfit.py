"""Everyday misfit, read off the large parts of the fitted model and put into words with its fix."""

import re
from collections.abc import Iterator

import numpy as np
from scipy import special

from gdpar.core import words
from gdpar.core.arrays import Array, standardise
from gdpar.core.evidence import Evidence
from gdpar.core.records import Note
from gdpar.core.times import elapsed
from gdpar.core.words import quoted
from gdpar.diagnostics.notes.outcome import outcome_notes
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.null.units import Units
from gdpar.diagnostics.reg.season import Season
from gdpar.model.families import get_family
from gdpar.stats.dependence import over_time

NOTICEABLE = 0.1
"""In residual standard deviations, or in log spread."""
CLEAR = 1e-4
"""The p-value that a note needs. Dozens of terms are looked at."""
UNEQUAL_SPREAD = "use robust standard errors, and let prediction intervals follow it"


def misfit_notes(evidence: Evidence, model: Model, groupings: list[Units]) -> list[Note]:
    residuals = Residuals.of(model)
    return [
        *_mean(evidence, model, residuals),
        *_dependence(model, residuals, groupings, evidence),
        *_spread(evidence, model),
        *outcome_notes(evidence, model, residuals),
    ]


def season_notes(evidence: Evidence, seasons: list[Season]) -> list[Note]:
    if not seasons or (time := evidence.table.time) is None:
        return []
    since, unit = elapsed(time.labels)
    periods = (f"{float(f'{since[-1] / season.cycles:.3g}'):g}" for season in seasons)
    unit = unit or f"in {time.name}"
    fix = "add its sine and cosine, or a factor for the place in the cycle"
    return [
        Note(kind="season", text=f"The mean has a cycle with a period of {period} {unit}: {fix}.")
        for period in periods
    ]


def _stands_out(effect: Array, information: Array | float, edf: float) -> bool:
    """Whether a term, in standard units, is both clear and large."""
    statistic = np.sum(information * effect**2)
    return bool(effect.std() > NOTICEABLE and special.chdtrc(edf + 1, statistic) < CLEAR)


def _mean(evidence: Evidence, model: Model, residuals: Residuals) -> Iterator[Note]:
    sample, root = model.sample, np.sqrt(residuals.weight * model.sample.mass)
    terms = model.of_kind("mu", "curvature", "interaction", "link")
    # A flexible model has bends and interactions already; the battery needed them for itself.
    if sample.flexible or not terms:
        return
    x = np.insert(sample.x, 0, 1, axis=1) * root[:, None]
    effects = np.column_stack([model.effect("mu", [term]) * root for term in terms])
    for term, beyond in zip(terms, (effects - x @ np.linalg.lstsq(x, effects)[0]).T):
        names = sorted(map(quoted, term.variables))
        if not _stands_out(beyond, 1.0, model.edf["mu", term]):
            continue
        if term.kind == "link":
            text = "The effects do not add up on this scale: try another family, or interactions."
            yield Note(kind="curvature", text=text)
        elif term.kind == "curvature":
            smooth = f"s({names[0]})"
            known = smooth in evidence.regressors.names
            fix = f"{smooth} is too stiff; raise its k" if known else f"add {smooth}"
            fix = evidence.advice(fix, "add a spline or a transform of it")
            yield Note(kind="curvature", text=f"The mean bends with {names[0]}: {fix}.")
        else:
            text = f"The effect of {names[0]} depends on {names[1]}: add {':'.join(names)}."
            yield Note(kind="interaction", text=text)


def _spread(evidence: Evidence, model: Model) -> Iterator[Note]:
    family, covariates = get_family(evidence.family), model.sample.covariates
    name = (family.dispersion or ("shape",))[0]
    for term in model.terms["sigma"] if name in family.parameters else ():
        effect = model.effect("sigma", [term])
        if term.kind == "own spread" or not _stands_out(effect, 1.5, model.edf["sigma", term]):
            continue
        if term.kind == "spread with mean":
            fix = evidence.advice("try another family", UNEQUAL_SPREAD)
            text = f"The spread changes with the mean: {fix}."
        elif term.kind == "spread over time":
            fix = "a formula for it in terms of time would follow that"
            text = f"The spread changes over time: {evidence.advice(fix, UNEQUAL_SPREAD)}."
        else:
            variable, column = (
                quoted(term.variables[0]),
                covariates.by_variable[term.variables[0]][0],
            )
            trend = (
                np.mean(standardise(effect) * covariates.scores[:, column])
                * covariates.continuous[column]
            )
            verb = "grows" if trend > 0.7 else "shrinks" if trend < -0.7 else "changes"
            fix = evidence.advice(f"add the formula '{name} ~ {variable}'", UNEQUAL_SPREAD)
            text = f"The spread {verb} with {variable}: {fix}."
        yield Note(kind="spread", text=text)


def _dependence(
    model: Model, residuals: Residuals, groupings: list[Units], evidence: Evidence
) -> Iterator[Note]:
    sample, unit = model.sample, evidence.table.unit
    for units in groupings:
        name = unit.name if unit and units.are_clusters else units.grouping.name
        who = "Units" if units.are_clusters else f"The levels of {name}"
        written = (own for own in evidence.groupings if own.name == units.grouping.name)
        users = next(written, None)
        added = units.beyond(users.take(units.model.sample.rows)) if users else units.slopes
        if slopes := [sample.names[own.column] for own in added]:
            by = ":".join(map(quoted, name.split(":")))
            terms = " + ".join(dict.fromkeys(re.sub(r"\[.*?]", "", own) for own in slopes))
            fix = f"({'0 + ' * units.have_own_levels}{terms} | {by})"
            fix = evidence.advice(fix, "random slopes, or cluster the standard errors")
            text = f"{who} differ in their slopes of {words.listed(slopes)}: model that with {fix}."
            yield Note(kind="slopes", text=f"{text} The coefficient is their mean.")
        if terms := words.listed(sample.names[j] for j in units.confounded(10 * CLEAR)):
            text = (
                f"{who} have effects that go with their own mean of {terms}, so the slope is not "
                "the one within them: add that mean as a covariate."
            )
            yield Note(kind="within", text=text)
    if sample.time is None or unit:
        return
    clipped = np.clip(residuals.scores, -3, 3)
    inflation = over_time(clipped - clipped.mean(), sample.time, 10 * CLEAR)
    if inflation.factor > 1.4 and min(inflation.serial, inflation.shocks) < 10 * CLEAR:
        cause = "Rows of one time move together"
        if inflation.serial < 10 * CLEAR:
            cause = f"Neighbouring times are correlated ({inflation.correlation:.2f})"
        rest = evidence.advice("and so do robust intervals", "and your standard errors should too")
        text = f"{cause}. The tests allow for it, {rest}."
        yield Note(kind="serial", text=text)
