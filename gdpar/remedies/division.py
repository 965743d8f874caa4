"""How to divide the rows for a refit: as the panel recommends, or by the user's labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.core.columns import is_missing
from gdpar.core.errors import InputError
from gdpar.core.records import CONDITIONS, Condition, Panel, Verdict
from gdpar.core.table import Coded, Table, aligned


@dataclass(frozen=True)
class Recommendation:
    labels: Coded
    conditions: dict[str, Condition]
    """Those that it remedies, by name."""
    subgroup: Array
    """The rows of a foreign subgroup. They all carry the label "subgroup"."""
    cuts: list[Any]
    """The times at which it divides."""

    @property
    def slopes_differ(self) -> bool:
        divided = (c for name, c in self.conditions.items() if name != "clos")
        return any(len(c.populations) > 1 and c.populations[1].coefficients for c in divided)


def to_remedy(panel: Panel) -> dict[str, Condition]:
    """The failed conditions or, if none failed, those under Caution."""
    conditions: dict[str, Condition] = {name: getattr(panel, name) for name in CONDITIONS}
    alarmed = {name: condition for name, condition in conditions.items() if condition.alarmed}
    return {k: c for k, c in alarmed.items() if c.verdict == Verdict.FAIL} or alarmed


def recommend(panel: Panel, table: Table, skip: list[str]) -> Recommendation | None:
    """Divide by the conditions to remedy, but for those that are mended otherwise."""
    chosen = {k: c for k, c in to_remedy(panel).items() if c.labels is not None and k not in skip}
    if not chosen:
        return None
    found = {name: found_labels(panel, name, table) for name in chosen}
    subgroup = np.zeros(len(table), bool)
    if "clos" in found:
        subgroup = (found["clos"].labels == "subgroup")[found["clos"].codes]
    dividing = [coded for name, coded in found.items() if name != "clos"] or [found["clos"]]
    labels = crossed(dividing, "population")
    names = np.where(subgroup, "subgroup", np.asarray(labels.labels, object)[labels.codes])
    order = dict.fromkeys([*(label or "rest" for label in labels.labels), "subgroup"])
    series = pd.Series(
        pd.Categorical(np.where(names == "", "rest", names), list(order)), name="population"
    )
    cuts = _cuts(found["reg"].codes, table) if "reg" in found else []
    return Recommendation(Coded.of(series), chosen, subgroup, cuts)


def _cuts(regimes: Array, table: Table) -> list[Any]:
    """The first time of each new regime, in any group."""
    assert table.time is not None
    order = np.argsort(table.group.codes, kind="stable") if table.group else np.arange(len(table))
    begins = np.diff(regimes[order]) != 0
    if table.group:
        begins &= np.diff(table.group.codes[order]) == 0
    return list(table.time.labels[np.unique(table.time.codes[order][1:][begins])].tolist())


def found_labels(panel: Panel, name: str, table: Table) -> Coded:
    """A condition's labels by table row. Rows of a group without that alarm get ""."""
    own = getattr(panel, name).labels
    if table.group is None or len(own) == len(table.user_order()[0]):
        return Coded.of(by_table_row(own, table))
    values, source = np.full(len(table), "", object), panel
    if panel.coordinates:
        source = min(panel.coordinates.values(), key=lambda p: getattr(p, name).pvalue or 1.0)
    for code, part in enumerate(source.groups.values()):
        condition, rows = getattr(part, name), np.flatnonzero(table.group.codes == code)
        if condition.labels is not None and (
            condition.labels.equals(own)
            or condition.pvalue * 2 * len(source.groups) <= panel.plan.alpha
        ):
            values[rows] = by_table_row(condition.labels, table.take(rows))
    return Coded.of(pd.Series(values))


def by_table_row(values: Any, table: Table) -> Any:
    """From the used rows in the user's order. Position does the matching: labels may repeat."""
    return values.iloc[np.unique(table.position, return_inverse=True)[1]]


def crossed(parts: list[Coded], name: str) -> Coded:
    """Each combination of labels that occurs."""
    if len(parts) == 1:
        return Coded(name, parts[0].codes, parts[0].labels)
    cells, codes = np.unique(np.column_stack([p.codes for p in parts]), axis=0, return_inverse=True)
    labels = [words.crossed(p.labels[code] for p, code in zip(parts, cell)) for cell in cells]
    return Coded(name, codes.ravel(), pd.Index(labels))


def given_labels(by: Any, table: Table) -> Coded:
    """The user's labels by table row. Every fitted row needs one: none is dropped silently."""
    used = table.user_order()[1]
    roles = {c.name: c for c in (table.time, table.unit, table.group) if c}
    if isinstance(by, str) and by in roles:
        return roles[by]
    if isinstance(by, str) and by in table.frame:
        return Coded.of(table.frame[by])
    if isinstance(by, pd.Series) and by.index.equals(used):
        values = by_table_row(by.rename(by.name or "by"), table)
    else:
        frame = pd.DataFrame(index=table.index) if table.spare is None else table.spare
        values = aligned(frame, by, "by").iloc[table.position]
    if (missing := is_missing(values)).any():
        row = table.labels_of(missing)[0]
        raise InputError(f"{missing.sum():,} fitted rows have no label to refit by, first {row!r}.")
    return Coded.of(values)
