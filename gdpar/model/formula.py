"""Formula text, split into gdpar's own terms and the plain ones that formulaic evaluates."""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf
from typing import Any

from gdpar.core.errors import FormulaError, InputError, unknown
from gdpar.model.expressions import Variables, is_literal, is_name, variables_in
from gdpar.model.families import FAMILIES, Family, get_family
from gdpar.model.random_terms import RandomTerm, random_terms
from gdpar.model.syntax import call, removes_constant, split, terms_of, unwrapped


@dataclass(frozen=True)
class SmoothTerm:
    variable: str
    by: str | None = None
    k: int = 20
    """The number of B-splines."""
    lam: float | None = None
    """A fixed penalty on pyGAM's scale; None lets REML choose."""

    period: float | None = None
    second: str | None = None
    """The other variable of a tensor product."""

    @property
    def label(self) -> str:
        if self.second:
            return f"te({self.variable}, {self.second})"
        period = f", period={self.period:g}" if self.period else ""
        return f"s({self.variable}{period}{f', by={self.by}' if self.by else ''})"

    @property
    def width(self) -> int:
        """The most penalised columns, for each level of a `by` factor."""
        return self.k**2 - 3 if self.second else self.k - 2

    @property
    def centred(self) -> str:
        return f"center({self.variable})"

    @property
    def lines(self) -> list[str]:
        """The plain terms that hold its straight line."""
        if self.period:
            return [self.by] if self.by else []
        if self.by:
            return [self.by, f"{self.centred}:{self.by}"]
        return [self.variable, self.second] if self.second else [self.variable]


@dataclass
class Component:
    """The terms of one of a, b and W."""

    plain: list[str] = field(default_factory=list)
    smooths: list[SmoothTerm] = field(default_factory=list)
    headless: bool = False
    """Whether its first numeric column is left out. A fit of format 1 lost that to `- (1)`."""

    @property
    def text(self) -> str:
        """The unpenalised part, including the straight line within each smooth."""
        return " + ".join(["1", *self.plain, *(line for s in self.smooths for line in s.lines)])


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
    random: list[RandomTerm] = field(default_factory=list)
    removes_constant: bool = False
    """No new fit may, but saved ones did."""

    @property
    def covariates(self) -> Variables:
        parts = self.components.values()
        cyclic = [smooth.variable for part in parts for smooth in part.smooths if smooth.period]
        slopes = [term.slopes for term in self.random]
        return variables_of([*(part.text for part in parts), *cyclic, *slopes])


@dataclass(frozen=True)
class Censoring:
    event: str | None = None
    """Where this is false, the true outcome lies above the recorded one."""
    lower: float = -inf
    upper: float = inf

    @property
    def variables(self) -> Variables:
        return variables_of([as_term(self.event)] if self.event else [])


@dataclass
class OutcomeFormula:
    """One outcome, with a right side for its mean and for each further modelled parameter."""

    outcome: str
    family: Family
    trials: str | None
    sides: dict[str, RightSide]
    censoring: Censoring | None = None
    order: tuple[Any, ...] = ()
    """Of an ordinal outcome's levels, where the formula gives it."""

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
        if any(isinstance(level, str) for level in self.order):
            found.categorical |= set(found.names)
        found.add(self.inputs)
        found.add(self.censoring.variables if self.censoring else Variables())
        return found

    @property
    def columns(self) -> Variables:
        """The variables, and the groupings of random effects."""
        found, names = self.variables, [n for term in self.sides["mu"].random for n in term.by]
        found.add(Variables(list(dict.fromkeys(names)), set(names)))
        return found


def as_term(expression: str) -> str:
    """An expression as one formula term, so that its operators stay arithmetic."""
    whole = is_name(expression) or call(expression)[0]
    return expression if whole else f"I({expression})"


def parse(formulas: Sequence[str], families: Sequence[str]) -> list[OutcomeFormula]:
    """Read the formulas. One that names a parameter belongs to the outcome before it."""
    outcomes: list[OutcomeFormula] = []
    for text in formulas:
        if not isinstance(text, str) or len(halves := split(text, "~")) != 2 or not all(halves):
            raise FormulaError(f"A formula is text of the form 'y ~ x1 + x2', not {text!r}.")
        left, right = halves[0], _right_side(halves[1])
        if outcomes and left in outcomes[-1].family.parameters:
            if left in outcomes[-1].sides:
                raise FormulaError(f"{left!r} has more than one formula.")
            if right.random:
                raise FormulaError(
                    f"Only the mean can have random effects. For a {left} in each level, write "
                    f"'{left} ~ C({right.random[0].by[0]})'."
                )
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
    if family not in FAMILIES.values():  # the formula and the data make the others
        raise unknown("family", family.name, FAMILIES)
    outcome, *rest = split(left, "|")
    name, inside = call(rest[0]) if len(rest) == 1 else ("", "")
    if rest and (name not in ("trials", "event", "limits", "levels") or not inside):
        raise FormulaError(
            "One of trials(n), event(seen), limits(lower=0, upper=9) and levels('low', 'high') "
            f"may follow '|'; got {left!r}."
        )
    trials, censoring = inside * (name == "trials"), None
    if name in ("event", "limits"):
        if not family.tails_on:
            able = ", ".join(own.name for own in FAMILIES.values() if own.tails_on)
            raise FormulaError(f"family={family.name!r} cannot be censored. These can: {able}.")
        family = get_family(f"censored {family.name}")
        censoring = Censoring(inside) if name == "event" else _limits(rest[0], inside)
    if len(split(outcome, "+")) > 1:
        raise FormulaError(f"Give several outcomes as a list of formulas; a sum is I({outcome}).")
    if family.has_trials != bool(trials):
        raise FormulaError(
            "'y | trials(n) ~ ...' goes together with family='binomial' or 'beta_binomial'. "
            "For one yes/no outcome a row, use family='bernoulli'."
        )
    order = _order(rest[0], inside, family) if name == "levels" else ()
    formula = OutcomeFormula(outcome, family, trials or None, {"mu": right}, censoring, order)
    if formula.name in right.covariates.names:
        raise FormulaError(f"The outcome {formula.name!r} is also on the right of the formula.")
    for name in censoring.variables.names if censoring else ():
        if name in right.covariates.names:
            raise FormulaError(f"{name!r} marks the censoring, so it cannot also be a covariate.")
    return formula


def _order(term: str, inside: str, family: Family) -> tuple[Any, ...]:
    if not family.scale:
        raise FormulaError(f"{term} goes together with family='ordinal'.")
    order = _literals(term, {"levels": f"({inside},)"})["levels"]
    if not all(isinstance(level, str | int) for level in order) or len(set(order)) != len(order):
        raise FormulaError(f"{term} must give each level once, as quoted text or a whole number.")
    return tuple(order)


def _limits(term: str, inside: str) -> Censoring:
    unnamed, options = _arguments(term, inside, ("lower", "upper"))
    limits = _literals(term, options)
    numbers = all(isinstance(value, int | float) for value in limits.values())
    if unnamed or not numbers or not limits.get("lower", -inf) < limits.get("upper", inf):
        raise FormulaError(f"{term} needs lower= or upper=, as numbers in that order.")
    return Censoring(None, **limits)


def _right_side(text: str) -> RightSide:
    text, random = random_terms(text)
    side = RightSide(random=random)
    _add_terms(side, "a", unwrapped(text, "a"))
    side.components = dict(sorted(side.components.items(), key=lambda item: "abW".index(item[0])))
    return side


def _add_terms(side: RightSide, kind: str, text: str) -> None:
    for factors in terms_of(text):
        term = ":".join(factors)
        name, inside = call(term)
        if name == "offset":
            side.offsets.append(inside)
        elif name in ("b", "W") and kind == "a":
            parts, options = _arguments(term, inside, Basis.__annotations__ if name == "W" else ())
            if options:
                side.basis = _basis(term, options)
            _add_terms(side, name, " + ".join(parts))
        elif name in ("s", "te") and kind != "W":
            smooths = side.components.setdefault(kind, Component()).smooths
            if (smooth := (_smooth if name == "s" else _tensor)(term, inside)) not in smooths:
                smooths.append(smooth)
        elif term != "1":
            side.components.setdefault(kind, Component()).plain.append(term)
    side.removes_constant |= removes_constant(text)
    if ("1",) not in terms_of(text) and kind in side.components:
        side.components[kind].headless = True


def _smooth(term: str, inside: str) -> SmoothTerm:
    variables, options = _arguments(term, inside, ("by", "k", "lam", "period"))
    by = options.pop("by", None)
    settings = _literals(term, options)
    k, lam = settings.get("k", SmoothTerm.k), settings.get("lam", 1.0)
    if len(variables) != 1:
        raise FormulaError(
            f"{term} must smooth one variable. For two, write te(x, z) or s(z, by=x)."
        )
    if not (isinstance(k, int) and 4 <= k <= 200 and isinstance(lam, int | float) and lam > 0):
        raise FormulaError(f"In {term}, k must be from 4 to 200 and lam above 0.")
    if "period" in settings and not (
        isinstance(period := settings["period"], int | float) and 0 < period < inf
    ):
        raise FormulaError(f"In {term}, period must be a number above 0.")
    return SmoothTerm(as_term(variables[0]), by and as_term(by), **settings)


def _tensor(term: str, inside: str) -> SmoothTerm:
    variables, options = _arguments(term, inside, ("k",))
    k = _literals(term, options).get("k", 8)
    if len(set(variables)) != 2 or len(variables) != 2 or not (isinstance(k, int) and 4 <= k <= 30):
        raise FormulaError(f"{term} must have two variables, and any k from 4 to 30.")
    return SmoothTerm(as_term(variables[0]), k=k, second=as_term(variables[1]))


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
    except ValueError, SyntaxError:
        raise FormulaError(f"The settings in {term} must be numbers or quoted text.") from None


def _arguments(term: str, inside: str, allowed: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    positional, named = [], {}
    for argument in split(inside, ","):
        if match := re.fullmatch(r"(\w+)\s*=(?!=)\s*(.+)", argument, re.DOTALL):
            named[match[1]] = match[2]
        else:
            positional.append(argument)
    for name in named.keys() - set(allowed):
        raise FormulaError(
            f"{term} takes no {name}=. Its settings: {', '.join(allowed) or 'none'}."
        )
    return positional, named


@lru_cache(maxsize=256)
def factors_of(text: str) -> list[list[Variables]]:
    """For each term of plain formula text, the variables of each of its factors."""
    return [[variables_in(f) for f in term if not is_literal(f)] for term in terms_of(text)]


def variables_of(texts: Iterable[str]) -> Variables:
    found = Variables()
    for text in texts:
        for term in factors_of(text):
            for factor in term:
                found.add(factor)
    return found
