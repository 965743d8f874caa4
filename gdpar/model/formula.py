"""Formula text, split into gdpar's own terms and the plain ones that formulaic evaluates."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from formulaic import Formula
from formulaic.errors import FormulaicError

from gdpar.core.errors import FormulaError, InputError
from gdpar.model.expressions import Variables, variables_in
from gdpar.model.families import FAMILIES, Family, get_family


@dataclass(frozen=True)
class SmoothTerm:
    variable: str
    by: str | None = None
    k: int = 20
    """The number of B-splines."""
    lam: float | None = None
    """A fixed penalty on pyGAM's scale; None lets REML choose."""

    @property
    def label(self) -> str:
        return f"s({self.variable}, by={self.by})" if self.by else f"s({self.variable})"


@dataclass
class Component:
    """The terms of one of a, b and W."""

    plain: list[str] = field(default_factory=list)
    """Each with its sign, as in "+ x1"."""
    smooths: list[SmoothTerm] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The unpenalised part, including the straight line within each smooth."""
        lines = [
            f"+ {s.by} + center({s.variable}):{s.by}" if s.by else f"+ {s.variable}"
            for s in self.smooths
        ]
        return " ".join(["1", *self.plain, *lines])


@dataclass(frozen=True)
class Basis:
    """How W depends on the reference."""

    basis: str = "polynomial"
    degree: int = 1
    df: int = 3
    anchor: float | None = None

    @property
    def size(self) -> int:
        return self.degree if self.basis == "polynomial" else self.df


@dataclass
class RightSide:
    components: dict[str, Component] = field(default_factory=dict)
    offsets: list[str] = field(default_factory=list)
    basis: Basis = Basis()

    @property
    def covariates(self) -> Variables:
        return variables_of(component.text for component in self.components.values())


@dataclass
class OutcomeFormula:
    """One outcome, with a right side for its mean and for each further modelled parameter."""

    outcome: str
    family: Family
    trials: str | None
    sides: dict[str, RightSide]

    @property
    def name(self) -> str:
        return self.outcome.strip("`")

    @property
    def covariates(self) -> Variables:
        found = Variables()
        for side in self.sides.values():
            found.add(side.covariates)
        return found

    @property
    def inputs(self) -> Variables:
        """The columns that a prediction needs."""
        found = self.covariates
        extras = [offset for side in self.sides.values() for offset in side.offsets]
        found.add(variables_of(map(as_term, [*extras, *filter(None, [self.trials])])))
        return found

    @property
    def variables(self) -> Variables:
        found = variables_of([as_term(self.outcome)])
        found.add(self.inputs)
        return found


def as_term(expression: str) -> str:
    """An expression as one formula term, so that its operators stay arithmetic."""
    whole = re.fullmatch(r"`[^`]*`|[^\W\d][\w.]*", expression) or _call(expression)
    return expression if whole else f"I({expression})"


def parse(formulas: Sequence[str], families: Sequence[str]) -> list[OutcomeFormula]:
    """Read the formulas. One that names a parameter belongs to the outcome before it."""
    outcomes: list[OutcomeFormula] = []
    for text in formulas:
        if not isinstance(text, str) or len(halves := _split(text, "~")) != 2 or not halves[0][1]:
            raise FormulaError(f"A formula is text of the form 'y ~ x1 + x2', not {text!r}.")
        left, right = halves[0][1], _right_side(halves[1][1])
        if outcomes and left in outcomes[-1].family.parameters:
            if left in outcomes[-1].sides:
                raise FormulaError(f"{left!r} has more than one formula.")
            outcomes[-1].sides[left] = right
            continue
        family = get_family(families[min(len(outcomes), len(families) - 1)])
        outcomes.append(_outcome(left, family, right))
    if not outcomes or len(families) not in (1, len(outcomes)):
        raise InputError(f"Got {len(families)} families for {len(outcomes)} outcomes.")
    if len({outcome.name for outcome in outcomes}) < len(outcomes):
        raise FormulaError("An outcome has more than one formula.")
    return outcomes


def check_names(formulas: Sequence[str], families: Sequence[str], columns: Iterable[Any]) -> None:
    """Catch names that would otherwise be misread: bare odd names, and foreign parameters."""
    names = [name for name in columns if isinstance(name, str)]
    odd = [name for name in names if re.fullmatch(r"[^+:*~|]*[^\w.+:*~|()][^+:*~|]*", name)]
    own = [parameter for family in families for parameter in get_family(family).parameters]
    others = {parameter for family in FAMILIES.values() for parameter in family.parameters}
    for position, text in enumerate(map(str, formulas)):
        bare = re.sub(r"`[^`]*`", "", text)
        for name in odd:
            if name.strip() == name and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", bare):
                raise FormulaError(f"Put the column name {name!r} in backticks: `{name}`.")
        left = text.split("~")[0].strip()
        if position and left in others.difference(own, names):
            raise FormulaError(f"This family has no {left!r}. Its parameters: {', '.join(own)}.")


def _outcome(left: str, family: Family, right: RightSide) -> OutcomeFormula:
    (_, outcome), *rest = _split(left, "|")
    call = _call(rest[0][1]) if len(rest) == 1 else None
    if rest and (not call or call[0] != "trials"):
        raise FormulaError(f"Only trials(n) may follow '|', as in 'y | trials(n)'; got {left!r}.")
    if len(_split(outcome, "+")) > 1:
        raise FormulaError(f"Give several outcomes as a list of formulas; a sum is I({outcome}).")
    if (family.name == "binomial") != bool(call):
        raise FormulaError(
            "family='binomial' and 'y | trials(n) ~ ...' go together. "
            "For one yes/no outcome a row, use family='bernoulli'."
        )
    formula = OutcomeFormula(outcome, family, call[1] if call else None, {"mu": right})
    if formula.name in right.covariates.names:
        raise FormulaError(f"The outcome {formula.name!r} is also on the right of the formula.")
    return formula


def _right_side(text: str) -> RightSide:
    side = RightSide()
    _add_terms(side, "a", text)
    side.components = dict(sorted(side.components.items(), key=lambda item: "abW".index(item[0])))
    return side


def _add_terms(side: RightSide, kind: str, text: str) -> None:
    for position, (sign, term) in enumerate(_split(text, "+-")):
        if not term and position == 0 and text.strip():
            continue
        if (sign, term) in (("-", "1"), ("+", "0"), ("", "0")):
            raise FormulaError("The reference is the model's constant, and cannot be removed.")
        if term == ".":
            raise FormulaError("Name the covariates: '.' would take in the time and unit too.")
        name, inside = _call(term) or ("", "")
        if name == "offset" and sign != "-":
            side.offsets.append(inside)
        elif name in ("a", "b", "W") and kind == "a" and sign != "-":
            terms, options = _arguments(term, inside, Basis.__annotations__ if name == "W" else ())
            if options:
                side.basis = _basis(term, options)
            _add_terms(side, name, " + ".join(terms))
        elif name == "s" and kind != "W" and sign != "-":
            smooths = side.components.setdefault(kind, Component()).smooths
            if (smooth := _smooth(term, inside)) not in smooths:
                smooths.append(smooth)
        elif term != "1":
            side.components.setdefault(kind, Component()).plain.append(f"{sign or '+'} {term}")


def _smooth(term: str, inside: str) -> SmoothTerm:
    variables, options = _arguments(term, inside, ("by", "k", "lam"))
    by = options.pop("by", None)
    settings = _literals(term, options)
    k, lam = settings.get("k", SmoothTerm.k), settings.get("lam", 1.0)
    if len(variables) != 1:
        raise FormulaError(f"{term} must smooth one variable. For two, write s(z, by=x).")
    if not (isinstance(k, int) and 4 <= k <= 200 and isinstance(lam, int | float) and lam > 0):
        raise FormulaError(f"In {term}, k must be from 4 to 200 and lam above 0.")
    return SmoothTerm(as_term(variables[0]), by and as_term(by), **settings)


def _basis(term: str, options: dict[str, str]) -> Basis:
    basis = Basis(**_literals(term, options))
    if basis.basis not in ("polynomial", "bspline") or basis.size not in range(1, 21):
        raise FormulaError(
            f"In {term}, use degree=1 or more, or basis='bspline' with df=3 or more."
        )
    if basis.df < 3 or ("df" in options and basis.basis != "bspline"):
        raise FormulaError(f"In {term}, df needs basis='bspline' and must be 3 or more.")
    return basis


def _literals(term: str, options: dict[str, str]) -> dict[str, Any]:
    try:
        return {name: ast.literal_eval(value) for name, value in options.items()}
    except (ValueError, SyntaxError):
        raise FormulaError(f"The settings in {term} must be numbers or quoted text.") from None


def _arguments(term: str, inside: str, allowed: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    positional, named = [], {}
    for _, argument in _split(inside, ","):
        if match := re.fullmatch(r"(\w+)\s*=(?!=)\s*(.+)", argument, re.DOTALL):
            named[match[1]] = match[2]
        else:
            positional.append(argument)
    for name in named.keys() - set(allowed):
        raise FormulaError(
            f"{term} takes no {name}=. Its settings: {', '.join(allowed) or 'none'}."
        )
    return positional, named


def _call(term: str) -> tuple[str, str] | None:
    """The name and argument text, if the whole term is one call."""
    match = re.fullmatch(r"([\w.]+)\s*\((.*)\)", term, re.DOTALL)
    if match and all(depth >= 0 for _, _, depth in _scan(match[2])):
        return match[1], match[2].strip()
    return None


def _split(text: str, signs: str) -> list[tuple[str, str]]:
    """Cut at the signs outside brackets and quotes; each piece comes with the sign before it."""
    cuts = [at for at, char, depth in _scan(text) if depth == 0 and char in signs]
    return [
        (text[start] if start >= 0 else "", text[start + 1 : end].strip())
        for start, end in zip([-1, *cuts], [*cuts, len(text)])
    ]


def _scan(text: str) -> Iterator[tuple[int, str, int]]:
    depth = 0
    for match in re.finditer(r"`[^`]*`|'[^']*'|\"[^\"]*\"|.", text, re.DOTALL):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        yield match.start(), match[0], depth


@lru_cache(maxsize=256)
def factors_of(text: str) -> list[list[Variables]]:
    """For each term of plain formula text, the variables of each of its factors."""
    if len(_split(text, "|~")) > 1:
        raise FormulaError("'|' cannot be used among the terms. For a random effect, pass unit=.")
    try:
        terms = list(Formula(text))
    except (FormulaicError, SyntaxError, ValueError, TypeError) as error:
        cause = re.sub(r"\x1b\[[\d;]*m", "", str(error)).splitlines()[0]
        hint = " For a random effect, pass unit=." if "|" in text else ""
        raise FormulaError(f"Cannot read {text.removeprefix('1 + ')!r}: {cause}{hint}") from None
    return [
        [
            variables_in(f.expr) if f.eval_method.value == "python" else Variables([f.expr])
            for f in term.factors
            if f.eval_method.value != "literal"
        ]
        for term in terms
    ]


def variables_of(texts: Iterable[str]) -> Variables:
    found = Variables()
    for text in texts:
        for term in factors_of(text):
            for factor in term:
                found.add(factor)
    return found
