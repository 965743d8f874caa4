"""A misfit with the changes that might mend it."""

from collections.abc import Iterable

from pandas.api.types import is_integer_dtype, is_numeric_dtype

from gdpar.core.changes import Change, Proposal
from gdpar.core.evidence import Evidence
from gdpar.core.records import Note
from gdpar.core.times import elapsed
from gdpar.core.words import quoted
from gdpar.model.families import get_family


def proposed(
    evidence: Evidence,
    kind: str,
    finding: str,
    changes: Iterable[Change],
    elsewhere: str,
    otherwise: str = "",
) -> Note:
    """gdpar tries the changes on its own fits. Another library's user is told to do `elsewhere`."""
    if evidence.outside:
        return Note(kind=kind, text=f"{finding}: {elsewhere}.")
    return Note(kind=kind, text=f"{finding}.", proposal=Proposal(tuple(changes), otherwise))


def adding(evidence: Evidence, *terms: str) -> list[Change]:
    """Each of some rival terms of the mean."""
    return [Change(evidence.outcome, (term,)) for term in terms]


def families(evidence: Evidence, *names: str) -> list[Change]:
    """Those that can hold every outcome, and are not the model's own."""
    own, y = get_family(evidence.family), evidence.y
    # Without a dispersion, precision weights multiply the likelihood, which then has another scale.
    weighted = evidence.table.precision is not None
    return [
        Change(evidence.outcome, family=family.title)
        for family in map(get_family, names)
        if family.title != own.title and (not weighted or (family.dispersion and own.dispersion))
        if family.scale or family.contains(y, evidence.params).all()
    ]


def other_scales(evidence: Evidence) -> list[Change]:
    """The families that tie the spread, or the terms, to the mean in another way."""
    if get_family(evidence.family).discrete:
        return []
    counted = not (evidence.y % 1).any()
    names = ["negbin"] * counted + ["tweedie"] * bool(not counted and evidence.y.min() == 0)
    return families(evidence, "gaussian", "gamma", *names, "beta", "lognormal")


def spelt(evidence: Evidence, name: str) -> str:
    """A covariate in a new term. Only those that the formula wraps in C() are still integers."""
    wrapped = is_integer_dtype(evidence.table.frame[name].dtype)
    return f"C({quoted(name)})" if wrapped else quoted(name)


def time_as_number(evidence: Evidence) -> str | None:
    """The time column, if a formula can read it as it is."""
    time = evidence.table.time
    plain = time and is_numeric_dtype(time.labels.dtype) and not elapsed(time.labels)[1]
    return quoted(time.name) if time and plain else None
