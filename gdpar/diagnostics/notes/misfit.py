"""Everyday misfit, read off the large parts of the fitted model and put into words."""

import re
from collections.abc import Iterator

import numpy as np
from scipy import special

from gdpar.core import words
from gdpar.core.arrays import Array, standardise
from gdpar.core.changes import Change
from gdpar.core.evidence import Evidence
from gdpar.core.records import Note
from gdpar.core.times import elapsed
from gdpar.core.words import quoted
from gdpar.diagnostics.notes.influence import influence_notes
from gdpar.diagnostics.notes.outcome import outcome_notes
from gdpar.diagnostics.notes.proposing import adding, other_scales, proposed, spelt, time_as_number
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
    dragging = list(influence_notes(evidence))
    of_outcome = outcome_notes(evidence, model, residuals)
    return [
        *dragging,
        *(note for note in of_outcome if not (dragging and note.text.startswith("One stray"))),
        *_mean(evidence, model, residuals),
        *_dependence(model, residuals, groupings, evidence),
        *_spread(evidence, model),
    ]


def season_notes(evidence: Evidence, seasons: list[Season]) -> Iterator[Note]:
    if not seasons or (time := evidence.table.time) is None:
        return
    (since, unit), name = elapsed(time.labels), time_as_number(evidence)
    advice = "add its sine and cosine, or a factor for the place in the cycle"
    for period in (since[-1] / season.cycles for season in seasons):
        # Over many cycles, a rounded period falls out of step.
        lengths = dict.fromkeys(f"{float(f'{period:.{digits}g}'):g}" for digits in (2, 3, 6))
        terms = (f"s({name}, period={length})" for length in lengths if name)
        shown = f"{float(f'{period:.3g}'):g} {unit or f'in {time.name}'}"
        finding = f"The mean has a cycle with a period of {shown}"
        yield proposed(evidence, "season", finding, adding(evidence, *terms), advice, advice)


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
        if not _stands_out(beyond, 1.0, model.edf["mu", term]):
            continue
        names, written = sorted(term.variables), [quoted(name) for name in sorted(term.variables)]
        if term.kind == "link":
            finding = "The effects do not add up on this scale"
            elsewhere = "try another link, or interactions"
            yield proposed(evidence, "curvature", finding, other_scales(evidence), elsewhere)
        elif term.kind == "curvature":
            known = f"s({written[0]})" in evidence.regressors.names
            rivals = [f"s({written[0]}{k})" for k in ([", k=40", ", k=80"] if known else [""])]
            finding = f"The mean bends with {written[0]}"
            elsewhere = "add a spline or a transform of it"
            yield proposed(evidence, "curvature", finding, adding(evidence, *rivals), elsewhere)
        else:
            finding = f"The effect of {written[0]} depends on {written[1]}"
            changes = _interactions(evidence, model, names)
            yield proposed(evidence, "interaction", finding, changes, f"add {':'.join(written)}")


def _can_bend(evidence: Evidence, model: Model, name: str) -> bool:
    covariates = model.sample.covariates
    number = covariates.continuous[covariates.by_variable[name][0]]
    return bool(number and spelt(evidence, name) == quoted(name))


def _interactions(evidence: Evidence, model: Model, names: list[str]) -> Iterator[Change]:
    """The product, and then a surface or a curve for each level."""
    yield from adding(evidence, ":".join(spelt(evidence, name) for name in names))
    numbers = [quoted(name) for name in names if _can_bend(evidence, model, name)]
    levels = [spelt(evidence, name) for name in names if quoted(name) not in numbers]
    if numbers:
        term = (
            f"s({numbers[0]}, by={levels[0]}, k=8)" if levels else f"te({', '.join(numbers)}, k=5)"
        )
        yield Change(evidence.outcome, (term,), holds=tuple(f"s({name})" for name in numbers))


def _spread(evidence: Evidence, model: Model) -> Iterator[Note]:
    """The covariates and the time make one note, since one formula follows them all."""
    family, covariates, time = get_family(evidence.family), model.sample.covariates, None
    phrases, lines, curves = [], [], []
    for term in model.terms["sigma"] if family.spread else ():
        effect = model.effect("sigma", [term])
        if term.kind == "own spread" or not _stands_out(effect, 1.5, model.edf["sigma", term]):
            continue
        if term.kind == "spread with mean":
            finding = "The spread changes with the mean"
            yield proposed(evidence, "spread", finding, other_scales(evidence), UNEQUAL_SPREAD)
            continue
        if term.kind == "spread over time":
            phrase, name = "changes over time", time_as_number(evidence)
            time, bends = not name, True
            if name in lines:  # it is a covariate too
                continue
        else:
            column = covariates.by_variable[variable := term.variables[0]][0]
            name, bends = spelt(evidence, variable), _can_bend(evidence, model, variable)
            trend = np.mean(standardise(effect) * covariates.scores[:, column]) * bends
            verb = "grows" if trend > 0.7 else "shrinks" if trend < -0.7 else "changes"
            phrase = f"{verb} with {quoted(variable)}"
        phrases.append(phrase)
        if name:
            lines.append(name)
            curves.append(f"s({name}, k=8)" if bends else name)
    if phrases:
        rivals = dict.fromkeys(tuple(dict.fromkeys(own)) for own in (lines, curves) if own)
        changes = [Change(evidence.outcome, terms, of_spread=True) for terms in rivals]
        otherwise = "a formula for it in terms of time would follow that" * bool(time)
        finding = f"The spread {words.listed(phrases)}"
        yield proposed(evidence, "spread", finding, changes, UNEQUAL_SPREAD, otherwise)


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
            changes = adding(evidence, f"({'0 + ' * units.have_own_levels}{terms} | {by})")
            finding = f"{who} differ in their slopes of {words.listed(slopes)}"
            elsewhere = "use random slopes, or cluster the standard errors"
            otherwise = "the coefficient is their mean"
            yield proposed(evidence, "slopes", finding, changes, elsewhere, otherwise)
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
