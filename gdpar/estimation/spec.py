"""What the user asked to fit, and their data made ready for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from gdpar.core.errors import FormulaError, InputError, unknown
from gdpar.core.plan import Plan
from gdpar.core.settings import Settings
from gdpar.core.table import Table, as_frame, clean, kind_of_weights
from gdpar.model.expressions import Variables
from gdpar.model.families.censored import Censored
from gdpar.model.formula import OutcomeFormula, check_names, parse
from gdpar.model.outcome import scale_of
from gdpar.paths.options import OPTIONS

ERRORS = ("robust", "model")


@dataclass(frozen=True)
class Spec:
    formulas: tuple[str, ...]
    families: tuple[str, ...]
    path: str = "vcm"
    options: Settings | None = None
    plan: Plan = field(default_factory=Plan)
    seed: int = 0
    n_jobs: int = 1
    errors: str = "robust"

    def __post_init__(self) -> None:
        if not isinstance(self.path, str) or self.path not in OPTIONS:
            raise unknown("path", self.path, OPTIONS)
        if self.options is not None and type(self.options) not in OPTIONS.values():
            names = ", ".join(kind.__name__ for kind in OPTIONS.values())
            raise InputError(f"options must be one of {names}, not {self.options!r}.")
        if not isinstance(self.errors, str) or self.errors not in ERRORS:
            raise unknown("choice of errors", self.errors, ERRORS)
        if not isinstance(self.n_jobs, Integral) or self.n_jobs == 0:
            raise InputError(f"n_jobs must be a count of workers or -1, not {self.n_jobs!r}.")

    @classmethod
    def of(cls, formula: Any, family: Any, *rest: Any, **named: Any) -> Spec:
        """From a formula and a family that may each be one or a list."""
        formulas, families = (
            tuple(value) if isinstance(value, list | tuple) and value else (value,)
            for value in (formula, family)
        )
        return cls(formulas, families, *rest, **named)

    @property
    def formula(self) -> str | list[str]:
        """As the user would give it."""
        return self.formulas[0] if len(self.formulas) == 1 else list(self.formulas)

    @property
    def family(self) -> str | list[str]:
        return self.families[0] if len(self.families) == 1 else list(self.families)

    @property
    def outcomes(self) -> list[OutcomeFormula]:
        outcomes = parse(self.formulas, self.families)
        for family in (outcome.family for outcome in outcomes):
            if isinstance(family, Censored) and self.path not in family.family.tails_on:
                raise InputError(
                    f"path={self.path!r} cannot differentiate the tails of a {family.name}. Use "
                    "path='vcm', or a gaussian, lognormal or weibull family."
                )
        return outcomes

    @property
    def path_options(self) -> Settings:
        """The options given, unless they are another path's: scripts run under every path."""
        kind = OPTIONS[self.path]
        return self.options if isinstance(self.options, kind) else kind()

    def variables(self, columns: Iterable[Any]) -> Variables:
        """The columns that the formulas read, once they are known not to misread these."""
        check_names(self.formulas, self.families, columns)
        found = Variables()
        for outcome in self.outcomes:
            if any(side.removes_constant for side in outcome.sides.values()):
                raise FormulaError("The reference is the model's constant, and cannot be removed.")
            found.add(outcome.columns)
        return found

    def table(
        self, data: Any, time: Any, unit: Any, group: Any, weights: Any, weight_kind: Any
    ) -> Table:
        frame = as_frame(data)
        variables = self.variables(frame.columns)
        discrete = all(outcome.family.discrete for outcome in self.outcomes)
        table = clean(
            frame,
            variables.names,
            categorical=variables.categorical,
            time=time,
            unit=unit,
            group=group,
            weights=weights,
            weight_kind=kind_of_weights(frame, weights, weight_kind, discrete),
        )
        ordered = (outcome for outcome in self.outcomes if outcome.family.scale)
        table = replace(table, scales={own.name: scale_of(own, table, frame) for own in ordered})
        random = [term for outcome in self.outcomes for term in outcome.sides["mu"].random]
        if unit is None and random and len(first := table.coded(random[0].by)) < table.size:
            return replace(table, unit=first)
        return table
