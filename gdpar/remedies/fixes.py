"""The battery's proposals, tried. A note keeps the one that helps most, or is dropped."""

from collections.abc import Callable
from functools import cache

from gdpar.core import words
from gdpar.core.changes import Change, Proposal
from gdpar.core.records import Fix, Note
from gdpar.estimation.fitted import Fitted
from gdpar.estimation.spec import Spec
from gdpar.remedies.trials import Trial, sample_of

LEAST_GAIN, LEAST_GAIN_PER_ROW = 2.0, 0.002
"""Four points of AIC, and what a term gains that moves the mean by 0.06 sd."""
CLEARLY_MORE = 1.25
"""Plainer terms are kept unless later ones gain this many times as much."""
MOST_ERROR = 1.25
"""Another family or spread weighs the rows anew. If the mean's terms are wrong, that can raise the
score and yet make its squared error larger. From this factor on, it is no help."""
WITH_TERMS = "the mean needs other terms before that can be mended, and fit.improve() tries both"
ABOUT_THE_DATA = ("influence", "strays")


def with_fixes(notes: list[Note], fitted: Fitted, alone: bool = True) -> list[Note]:
    """Doubts about the data come first, then the fixes by their gain, then all else. A fix that is
    to be applied `alone` must not spoil the mean."""
    wanted = any(note.proposal and note.proposal.changes for note in notes)
    base = Trial.of(fitted.spec, sample_of(fitted)) if wanted else None
    tried = cache(base.after if base else lambda _: None)
    mended: dict[Change, list[Note]] = {}
    others, withheld = [], {}
    for note in notes:
        if note.proposal is None:
            others.append(note)
            continue
        change = base and _best(note.proposal, base, tried)
        trial = change and tried(change)
        spoils = base and trial and (trial.errors > MOST_ERROR * base.errors).any()
        if change and not (alone and spoils):
            mended.setdefault(change, []).append(note)
        elif advice := note.proposal.otherwise:
            others.append(Note(kind=note.kind, text=f"{_findings([note])}: {advice}."))
        elif change:
            withheld[change] = note
    if waiting := list(withheld.values()):
        text, proposal = f"{_findings(waiting)}: {WITH_TERMS}.", Proposal(tuple(withheld))
        others.insert(0, Note(kind=waiting[0].kind, text=text, proposal=proposal))
    fixed = [
        _note(own, change, base, trial)
        for change, own in mended.items()
        if base and (trial := tried(change))
    ]
    fixed.sort(key=lambda note: -note.fix.gain if note.fix else 0.0)
    return sorted([*fixed, *others], key=lambda note: note.kind not in ABOUT_THE_DATA)


def _best(
    proposal: Proposal, base: Trial, tried: Callable[[Change], Trial | None]
) -> Change | None:
    def gain_of(change: Change) -> float:
        trial = tried(change)
        return max(trial.score - base.score, 0.0) if trial else 0.0

    best, needed = None, max(LEAST_GAIN, LEAST_GAIN_PER_ROW * base.fitted.table.total)
    for change in proposal.changes:
        gain = gain_of(change)
        if gain > needed:
            gain -= sum(gain_of(Change(change.outcome, (term,))) for term in change.holds)
        if gain > needed:
            best, needed = change, (CLEARLY_MORE if change.terms else 1) * gain + LEAST_GAIN
    return best


def _findings(notes: list[Note]) -> str:
    first, *rest = (note.text.removesuffix(".") for note in notes[:2])
    return words.listed([first, *(text[:1].lower() + text[1:] for text in rest)])


def _note(notes: list[Note], change: Change, base: Trial, trial: Trial) -> Note:
    """One for all the findings that the same change mends."""
    spec = trial.spec
    fix = Fix(
        terms=list(change.terms),
        formulas=list(spec.formulas),
        family=spec.family,
        gain=(trial.score - base.score) / base.fitted.table.total,
    )
    text = f"{_findings(notes)}: {_advice(change, base.spec)}."
    return Note(kind=notes[0].kind, text=text, fix=fix, proposal=Proposal((change,)))


def _advice(change: Change, spec: Spec) -> str:
    outcome = next(own for own in spec.outcomes if own.name == change.outcome)
    terms, spread = " + ".join(change.terms), outcome.family.spread
    if change.family:
        return f"use family='{change.family}'"
    if change.limits:
        return f"censor them, as in {outcome.outcome} | limits({change.limits})"
    if change.of_spread and spread not in outcome.sides:
        return f"add the formula '{spread} ~ {terms}'"
    return f"add {terms}" + f" to the formula of {spread}" * change.of_spread
