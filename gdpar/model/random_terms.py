"""Random effects in lme4's syntax, taken out of a formula's right side."""

import re
from dataclasses import dataclass

from gdpar.core.errors import FormulaError
from gdpar.model.expressions import is_name
from gdpar.model.syntax import bracketed, call, removes_constant, split, terms_of


@dataclass(frozen=True)
class RandomTerm:
    by: tuple[str, ...]
    """The columns whose combinations are its levels."""
    constant: bool
    slopes: str
    """Plain terms, with the constant that formulaic needs to code factors."""
    correlated: bool


def column_of(factor: str) -> str | None:
    """The column of a bare name, or of C(name)."""
    function, inside = call(factor)
    name = inside if function == "C" else factor
    return name.strip("`") if is_name(name) else None


def random_terms(text: str) -> tuple[str, list[RandomTerm]]:
    """The text without them, and one for each grouping that they name."""
    if "|" not in text:
        return text, []
    rest, found = [], []
    for piece in split(text, "+"):
        if bracketed(piece) and len(parts := split(piece[1:-1], "|")) > 1:
            found += _read(piece, parts)
        else:
            rest.append(piece)
    return " + ".join(rest or ["1"]), list(dict.fromkeys(found))


def _read(piece: str, parts: list[str]) -> list[RandomTerm]:
    left, *between, right = parts
    if not left or not right or between not in ([], [""]):
        raise FormulaError(f"Cannot read {piece}. Write (1 | g), (1 + x | g) or (x || g).")
    slopes, removed = re.subn(r"^(0|-\s*1)\s*(\+|$)|(\+\s*0|-\s*1)\s*$", "", left)
    slopes = f"1 + {slopes}" if slopes.strip() else "1"
    if removes_constant(slopes):
        raise FormulaError(f"To leave out the intercept, begin with 0, as in (0 + x | {right}).")
    if removed and len(terms_of(slopes)) == 1:
        raise FormulaError(f"{piece} has no effects. For an intercept, write (1 | {right}).")
    found = []
    for factors in terms_of(right):
        if factors != ("1",):
            if None in (columns := tuple(map(column_of, factors))):
                raise FormulaError(f"In {piece}, name columns after the bar, as in g, a:b or a/b.")
            found.append(RandomTerm(tuple(map(str, columns)), not removed, slopes, not between))
    if not found:
        raise FormulaError(f"In {piece}, name the column of a grouping after the bar.")
    return found
