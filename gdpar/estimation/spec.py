"""What the user asked to fit, and their data made ready for it."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from gdpar.core.errors import InputError, unknown
from gdpar.core.plan import Plan
from gdpar.core.settings import Settings
from gdpar.core.table import Table, aligned, as_frame, clean
from gdpar.model.expressions import Variables
from gdpar.model.formula import OutcomeFormula, check_names, parse
from gdpar.paths.options import OPTIONS


@dataclass(frozen=True)
class Spec:
    formulas: tuple[str, ...]
    families: tuple[str, ...]
    path: str = "vcm"
    options: Settings | None = None
    plan: Plan = field(default_factory=Plan)
    seed: int = 0
    n_jobs: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.path, str) or self.path not in OPTIONS:
            raise unknown("path", self.path, OPTIONS)
        if self.options is not None and type(self.options) not in OPTIONS.values():
            names = ", ".join(kind.__name__ for kind in OPTIONS.values())
            raise InputError(f"options must be one of {names}, not {self.options!r}.")

    @property
    def outcomes(self) -> list[OutcomeFormula]:
        return parse(self.formulas, self.families)

    @property
    def path_options(self) -> Settings:
        """The options given, unless they are another path's: scripts run under every path."""
        kind = OPTIONS[self.path]
        return self.options if isinstance(self.options, kind) else kind()

    def table(
        self, data: Any, time: Any, unit: Any, group: Any, weights: Any, weight_kind: Any
    ) -> Table:
        frame = as_frame(data)
        check_names(self.formulas, self.families, frame.columns)
        outcomes, variables = self.outcomes, Variables()
        for outcome in outcomes:
            variables.add(outcome.variables)
        if weight_kind not in (None, "precision", "frequency"):
            raise unknown("weight_kind", weight_kind, ["precision", "frequency"])
        if weights is not None and weight_kind is None:
            # Counts have no dispersion for a precision to divide, so whole weights count rows.
            given = pd.to_numeric(aligned(frame, weights, "weights"), errors="coerce").dropna()
            counted = all(o.family.discrete for o in outcomes) and (given == given.round()).all()
            weight_kind = "frequency" if counted else "precision"
        return clean(
            frame,
            variables.names,
            categorical=variables.categorical,
            time=time,
            unit=unit,
            group=group,
            weights=weights,
            weight_kind=weight_kind or "precision",
        )
