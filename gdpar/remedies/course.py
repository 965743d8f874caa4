"""The terms of time that give a model the course which REG found: trends, hinges and smooths."""

from dataclasses import dataclass, replace

import pandas as pd

from gdpar.core import words
from gdpar.core.columns import plain
from gdpar.core.records import Panel, Reg
from gdpar.core.table import Table
from gdpar.core.times import elapsed
from gdpar.core.words import quoted
from gdpar.estimation.spec import Spec
from gdpar.model.editing import with_terms

MOST_SPLINES = 60


@dataclass(frozen=True)
class Extension:
    spec: Spec
    table: Table
    summary: str


def with_course(
    spec: Spec, table: Table, panel: Panel, saturated: bool, by_group: bool
) -> Extension | None:
    """Each coordinate's formula gains the terms for its own course and, with `by_group`, for that
    of any one of the table's groups. None where a reference for each regime serves better. In a
    `saturated` model, which has a level for each time, only slopes can change."""
    if table.time is None:
        return None

    def needs_terms(reg: Reg) -> bool:
        return reg.alarmed and (reg.drift is not None or reg.pattern == "turn" or saturated)

    if not needs_terms(panel.reg):
        return None
    formulas, frame, said = list(spec.formulas), table.frame.copy(), []
    clocks = dict(table.clocks)
    for name, own in (panel.coordinates or {"mu": panel}).items():
        if (at := _formula_of(name, spec)) is None or not needs_terms(own.reg):
            continue
        groups = enumerate(own.groups.values() if by_group else ())
        # A group's finding reaches the top with that group's own tests.
        found = [(code, part.reg) for code, part in groups if part.reg.tests == own.reg.tests]
        code, reg = found[0] if found else (None, own.reg)
        clock, meaning = clock_of(table, code)
        frame[clock.name] = clock.to_numpy()
        if not (terms := _terms(reg, table, clock, saturated)):
            continue
        if meaning:
            group = table.group if code is not None else None
            clocks[str(clock.name)] = group and (group.name, plain(group.labels[code]))
        if (extended := with_terms(formulas[at], terms)) == formulas[at]:
            continue
        formulas[at] = extended
        said += [f"Added {words.listed(terms)}{f' to {name}' * bool(panel.coordinates)}.", *meaning]
    if not said:
        return None
    spare = (
        None if table.spare is None else table.spare.drop(columns=frame.columns, errors="ignore")
    )
    table = replace(table, frame=frame, spare=spare, clocks=clocks)
    return Extension(replace(spec, formulas=tuple(formulas)), table, " ".join(dict.fromkeys(said)))


def _formula_of(coordinate: str, spec: Spec) -> int | None:
    """The formulas follow the outcomes, each with its further parameters after it."""
    sides = [(outcome.name, side) for outcome in spec.outcomes for side in outcome.sides]
    names = [f"{outcome}:{side}" if len(spec.outcomes) > 1 else side for outcome, side in sides]
    return names.index(coordinate) if coordinate in names else None


def clock_of(table: Table, group: int | None) -> tuple[pd.Series, list[str]]:
    """Each row's time as a number, and what a new column means. For one group's course, the other
    groups stand still at the start."""
    time = table.time
    assert time is not None
    since, unit = elapsed(time.labels)
    values, name = since[time.codes], time.name
    for own, column in table.frame.select_dtypes("number").items() if group is None else ():
        if (
            column.is_monotonic_increasing
            and column.nunique() > 1
            and column.corr(pd.Series(values)) > 1 - 1e-12
        ):
            return column.rename(own), []  # the model's own measure of time
    if not unit and pd.api.types.is_numeric_dtype(time.labels.dtype) and group is None:
        return pd.Series(time.labels.to_numpy(float)[time.codes], name=name), []
    name, what = (
        f"{name}_{unit or 'since'}",
        f"the {unit or 'time'} since {words.label(time.labels[0])}",
    )
    if group is not None and table.group is not None:
        label = words.label(table.group.labels[group])
        values, name = values * (table.group.codes == group), f"{name}_in_group_{group + 1}"
        what += f" in {label}, and 0 elsewhere"
    return pd.Series(values, name=name), [f"The new column {name} is {what}."]


def _terms(reg: Reg, table: Table, clock: pd.Series, saturated: bool) -> list[str]:
    assert table.time is not None
    terms, kind, name = [], reg.drift and reg.drift.kind, quoted(str(clock.name))
    slopes = [
        quoted(term) for p in reg.populations[1:2] for term in p.coefficients if term in table.frame
    ]
    if kind == "steady":
        terms.append(name)
    elif kind:
        splines = min(MOST_SPLINES if kind == "wandering" else 20, len(table.time) // 3)
        terms.append(f"s({name}, k={max(splines, 5)})")
    codes = table.time.codes_of([found.time for found in reg.breaks])
    for found, code in zip(reg.breaks if kind != "wandering" else [], codes):
        at = f"{clock[table.time.codes == code].max():.15g}"
        later = f"I(1 * ({name} >= {at}))"
        terms += [later] * ("jump" in found.kind and not saturated)
        terms += [f"{slope}:{later}" for slope in slopes]
        terms += [f"np.maximum({name} - {at}, 0)"] * ("turn" in found.kind)
    return terms
