"""Formula text taken apart by formulaic's own tokenizer and algebra of terms."""

import re
from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize

from gdpar.core.errors import FormulaError

MOST_PRODUCTS = 20_000
"""That expanding a formula may take: ten times the columns that a design can have."""

Factors = tuple[str, ...]
"""One term: its factors, as the user spelt them."""


def _unreadable(text: str, error: Exception) -> FormulaError:
    cause = re.sub(r"\x1b\[[\d;]*m", "", str(error)).splitlines()[0]
    return FormulaError(f"Cannot read {text.removeprefix('1 + ')!r}: {cause}")


def _tokens(text: str) -> Iterator[tuple[str, slice, int]]:
    """Each token's kind, its place with any backticks or braces, and its depth in brackets."""
    depth = 0
    try:
        # To formulaic a percent sign opens a quotation, and to Python it is the remainder.
        tokens = list(tokenize(text.replace("%", "/")))
    except FormulaicError as error:
        raise _unreadable(text, error) from None
    for token in tokens:
        assert token.kind and token.source_start is not None and token.source_end is not None
        kind, start = token.kind.value, token.source_start
        yield kind, slice(start, token.source_end + 1 + (text[start] in "`{")), depth
        if kind == "context":
            depth += 1 if token.token in "([" else -1


def split(text: str, sign: str) -> list[str]:
    """The pieces between the signs that stand outside brackets and quotes."""
    cuts = [
        at
        for kind, place, depth in _tokens(text)
        if kind == "operator" and not depth
        for at in range(place.start, place.stop)
        if text[at] == sign
    ]
    return [text[start + 1 : end].strip() for start, end in zip([-1, *cuts], [*cuts, len(text)])]


def call(text: str) -> tuple[str, str]:
    """The name and the argument text if the whole text is one call, and else two blanks."""
    match = re.fullmatch(r"([\w.]+)\((.*)\)", text, re.DOTALL)
    return (match[1], match[2].strip()) if match and len(list(_tokens(text))) == 1 else ("", "")


def bracketed(text: str) -> bool:
    """Whether one pair of brackets encloses the whole text."""
    return text.startswith("(") and all(depth for _, _, depth in list(_tokens(text))[1:])


def unwrapped(text: str, function: str) -> str:
    """With each call of a function replaced by its arguments in brackets."""
    for _, place, _ in reversed(list(_tokens(text))):
        name, inside = call(text[place])
        if name == function:
            text = f"{text[: place.start]}({inside}){text[place.stop :]}"
    return text


def terms_of(text: str) -> list[Factors]:
    """The terms in the order written, the constant among them as ("1",)."""
    return _expanded(text)[0]


def removes_constant(text: str) -> bool:
    """Also within brackets, where formulaic ignores that and R does not."""
    terms, subtracted = _expanded(text)
    return subtracted or ("1",) not in terms


@lru_cache(maxsize=256)
def _expanded(text: str) -> tuple[list[Factors], bool]:
    # The algebra runs on placeholders, since gdpar's own calls need not be valid Python.
    placeholders: dict[str, str] = {}
    spelt: dict[str, str] = {}
    pieces, done = [], 0
    for kind, place, _ in _tokens(text):
        if (written := text[place]) == ".":
            raise FormulaError("Name the covariates: '.' would take in the time and unit too.")
        if kind == "operator" and ("|" in written or "~" in written):
            raise FormulaError(
                f"Cannot read the {written!r} in {text!r}. A random effect is added on its own, in "
                "brackets: x + (1 + x | g)."
            )
        if kind in ("name", "python") and text[place.start - 1 : place.stop + 1] != "%in%":
            key = re.sub(r"""(`.*?`|'.*?'|".*?")|\s""", r"\1", written).strip("`")
            name = placeholders.setdefault(key, f"f{len(placeholders)}")
            spelt.setdefault(name, written)
            pieces += [text[done : place.start], f" {name} "]
            done = place.stop
    plain, parser = "".join([*pieces, text[done:]]), DefaultFormulaParser()
    try:
        subtracted = _check_operators(parser.get_ast(plain), text)
        terms: Any = parser.get_terms(plain).root
    except FormulaError:
        raise
    except (FormulaicError, SyntaxError, ValueError, TypeError) as error:
        cause = re.sub(r"\bf\d+\b", lambda name: spelt.get(name[0], name[0]), str(error))
        raise _unreadable(text, ValueError(cause)) from None
    found = [
        tuple(spelt.get(factor.expr, factor.expr) for factor in term.factors) for term in terms
    ]
    return found, subtracted


def _check_operators(tree: Any, text: str) -> bool:
    """Count the products that each would form, without forming them. True if one subtracts 1."""
    nodes, subtracted = [tree], False
    counts: dict[int, int] = {}
    for node in nodes:  # a long sum is too deep a tree for recursion
        nodes.extend(getattr(node, "args", ()))
    for node in reversed(nodes):
        parts = [counts[id(part)] for part in getattr(node, "args", ())]
        match node.operator.symbol if parts else "":
            case "":
                count = 1
            case "-" if str(node.args[-1]) == "1":
                count, subtracted = sum(parts), True
            case "*":
                count = prod(parts) + sum(parts)
            case ":":
                count = prod(parts)
            case "**" | "^":
                power = str(node.args[1])
                times = int(power) if power.isdigit() else 1
                count = max(parts[0] ** min(times, 20), times)
            case _:
                count = sum(parts)
        if count > MOST_PRODUCTS:
            raise FormulaError(
                f"{text!r} expands to over {MOST_PRODUCTS:,} products. Use fewer interactions."
            )
        counts[id(node)] = count
    return subtracted
