"""Terms added to a formula's text, which stays as the user would have written it."""

import re
from collections.abc import Iterable

from gdpar.model.syntax import call, split


def with_terms(formula: str, terms: Iterable[str]) -> str:
    """A smooth takes the place of its variable's straight line or of a stiffer smooth, and random
    slopes that of their grouping's intercept."""
    left, right = split(formula, "~")
    pieces = [piece for piece in split(right, "+") if piece != "1"]
    for term in terms:
        own = [at for at, piece in enumerate(pieces) if _stands_for(term, piece)]
        pieces = [piece for at, piece in enumerate(pieces) if at not in own]
        pieces.insert(own[0] if own else len(pieces), term)
    return f"{left} ~ {' + '.join(pieces) or 1}"


def with_plain_slopes(formula: str) -> str:
    """With the terms of `W(...)` written plainly, which is what they are under one reference."""
    left, right = split(formula, "~")
    pieces = [(piece, *call(piece)) for piece in split(right, "+")]
    if all(name != "W" for _, name, _ in pieces):
        return formula
    plain = (split(inside, ",")[0] if name == "W" else piece for piece, name, inside in pieces)
    return f"{left} ~ {' + '.join(plain)}"


def _stands_for(term: str, piece: str) -> bool:
    if (variable := _smoothed(term)) is not None:
        return variable in (piece, _smoothed(piece))
    slopes = re.fullmatch(r"\((?!0 \+).+ \| (.+)\)", term)
    spelt = [term, *([f"(1|{slopes[1]})"] if slopes else [])]
    return piece.replace(" ", "") in (own.replace(" ", "") for own in spelt)


def _smoothed(term: str) -> str | None:
    """The variable of a plain smooth."""
    name, inside = call(term)
    if name != "s":
        return None
    variable, *settings = split(inside, ",")
    return variable if all(re.match(r"(k|lam)\s*=", own) for own in settings) else None
