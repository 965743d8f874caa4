"""The rows, the treatment as numbers, and the two models that adjust for the covariates."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array, many_valued
from gdpar.core.columns import is_factor, plain
from gdpar.core.errors import FormulaError, InputError
from gdpar.core.evidence import follow_time
from gdpar.core.table import Table, as_frame
from gdpar.core.words import label, quoted
from gdpar.diagnostics.study import Study
from gdpar.estimation.fitted import estimate
from gdpar.estimation.spec import Spec
from gdpar.model.editing import with_terms
from gdpar.model.outcome import event_level
from gdpar.model.syntax import call, split
from gdpar.remedies.course import clock_of

_CONTROL_WORDS = {"control", "placebo", "untreated", "none", "sham"}
FEWEST_SMOOTHED, MOST_STEPS = 8, 6


@dataclass(frozen=True)
class Design:
    table: Table
    """Its frame has the treatment as numbers."""
    treatment: str
    contrast: str
    """What the effect is of, in words."""
    outcome: Spec
    """Its formula has any terms of time, and not the treatment."""
    covariates: list[str]
    """The user's, but for any that are time by another name."""

    @classmethod
    def of(cls, spec: Spec, data: Any, treatment: Any, time: Any, unit: Any) -> Design:
        if not isinstance(treatment, str):
            raise InputError(f"treatment must be the name of a column, not {treatment!r:.40}.")
        spec = _without_treatment(spec, treatment)
        whole = replace(spec, formulas=(with_terms(spec.formulas[0], [quoted(treatment)]),))
        table = whole.table(as_frame(data), time, unit, None, None, None)
        dose, contrast = _as_numbers(table.frame[treatment])
        table = replace(table, frame=table.frame.assign(**{treatment: dose}))
        names = spec.outcomes[0].covariates.names
        if table.time and len(table.time) > 1:
            numbers = table.frame[names].select_dtypes("number")
            timed = numbers.columns[follow_time(numbers.to_numpy(float), table.time.codes)]
            names = [name for name in names if name not in timed]
            table, terms = _time_terms(whole, table, treatment)
            spec = replace(spec, formulas=(with_terms(spec.formulas[0], terms),))
        return cls(table, treatment, contrast, spec, names)

    @property
    def dose(self) -> Array:
        return np.asarray(self.table.frame[self.treatment], float)

    @property
    def binary(self) -> bool:
        return not many_valued(self.dose)

    @property
    def assignment(self) -> Spec:
        """The treatment's model, which has the same terms."""
        pieces = split(split(self.outcome.formulas[0], "~")[1], "+")
        right = " + ".join(piece for piece in pieces if call(piece)[0] != "offset") or "1"
        family = "bernoulli" if self.binary else "gaussian"
        formula = f"{quoted(self.treatment)} ~ {right}"
        return replace(self.outcome, formulas=(formula,), families=(family,))


def _without_treatment(spec: Spec, treatment: str) -> Spec:
    if len(spec.formulas) > 1:
        raise InputError("effect() takes one formula: the outcome, and the confounders.")
    own = spec.outcomes[0]
    if own.censoring or own.family.scale:
        raise InputError(
            "effect() compares mean outcomes, which a censored or ordinal outcome does not show. "
            f"Add {treatment} to the formula of gdpar(), and read its coefficient."
        )
    if own.sides["mu"].random:
        raise FormulaError("effect() takes no random effects. Name the clusters with unit=.")
    left, right = split(spec.formulas[0], "~")
    pieces = [piece for piece in split(right, "+") if piece != quoted(treatment)]
    spec = replace(spec, formulas=(f"{left} ~ {' + '.join(pieces) or 1}",))
    if treatment in spec.outcomes[0].variables.names:
        raise FormulaError(
            f"Leave the treatment {treatment!r} out of the formula, which has the outcome and the "
            "confounders. Its effect may vary with all of them already."
        )
    return spec


def _as_numbers(values: pd.Series) -> tuple[Array, str]:
    levels = values.cat.categories.tolist() if is_factor(values) else np.unique(values)[:3].tolist()
    if len(levels) == 1 or (is_factor(values) and len(levels) > 2):
        shown = ", ".join(map(repr, levels[:5]))
        raise InputError(
            f"The treatment {values.name!r} must be a number that varies, or have two labels; it "
            f"has {shown}. To compare two of several arms, keep only their rows."
        )
    if len(levels) > 2:
        return values.to_numpy(float), f"{values.name}, for each 1"
    given = [level for level in levels if str(level).strip().lower() not in _CONTROL_WORDS]
    treated = (
        given[0] if len(given) == 1 else event_level(values) if is_factor(values) else levels[1]
    )
    control = next(level for level in levels if level != treated)
    contrast = f"{values.name}, {label(plain(treated))} against {label(plain(control))}"
    return np.asarray(values == treated, float), contrast


def _time_terms(spec: Spec, table: Table, treatment: str) -> tuple[Table, list[str]]:
    """Time may bear on both the outcome and the treatment. A smooth follows it, and a step each
    jump that REG finds in the outcome, which a smooth would blur."""
    time = table.time
    assert time is not None
    quick = replace(spec, path="vcm", errors="model")
    evidence = estimate(quick, replace(table, unit=None)).outcomes[0].evidence()
    others = [name.strip("`") != treatment for name in evidence.regressors.names]
    if (evidence.time_terms & others).any() or evidence.timed_levels:  # the user's own stand
        return table, []
    clock = clock_of(table, None)[0].rename(f"{time.name} (time)")
    name, table = quoted(str(clock.name)), replace(table, frame=table.frame.join(clock))
    if len(time) < FEWEST_SMOOTHED:
        return table, [f"C({name})"]
    breaks = []
    if evidence.convergence.converged:
        reg = Study(evidence, spec.plan, spec.seed, spec.plan.fail_level).run(only_reg=True).reg
        breaks = [found.time for found in reg.breaks if "jump" in found.kind]
    starts = np.searchsorted(time.codes, time.codes_of(breaks))
    most = min(MOST_STEPS, len(time) // 4)
    steps = [f"I(1 * ({name} >= {float(clock[row])!r}))" for row in starts[:most]]
    return table, [f"s({name}, k=10)", *steps]
