"""A partition's populations, each fitted and put through the battery."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from gdpar.api.analysis import Analysis, GroupAnalysis, analyse
from gdpar.api.report import Report
from gdpar.core import words
from gdpar.core.errors import InputError
from gdpar.core.provenance import fingerprint
from gdpar.core.records import Panel
from gdpar.core.table import Table
from gdpar.diagnostics.battery import over_groups
from gdpar.diagnostics.combine import combine
from gdpar.estimation import tables
from gdpar.estimation.spec import Spec
from gdpar.remedies.partition import Partition

ROWS_PER_COEFFICIENT = 5
FEWEST_ROWS = 20
POOLED, OWN = "at the covariates of all rows", "at their own covariates"
WHOLE, AS_ONE = "all rows", "all rows as one population"

Part = Analysis | GroupAnalysis


@dataclass(frozen=True, eq=False)
class Refitted:
    partition: Partition
    parts: dict[Any, Part]
    """By label, in the order of the partition's."""
    report: Report

    @classmethod
    def of(cls, partition: Partition, before: Analysis, known: Refitted | None = None) -> Refitted:
        """`before` is any fit of much the same model. Fits of their own that are `known`, and have
        the same rows and model, are kept."""
        spec, table, labels = partition.spec, partition.table, partition.labels
        if labels is None:
            whole = analyse(spec, table, exploratory=True)
            return cls(partition, {WHOLE: whole}, whole.report)
        names = labels.labels.tolist()
        alone = not partition.share or len(labels) == 1
        parts: dict[Any, Part] = {**_own_fits(partition, before, known)} if alone else {}
        if len(parts) < len(names):
            grouped = partition.grouped(labels)
            joint, separate = analyse(partition.shared_spec, grouped, exploratory=True), parts
            assert grouped.group is not None
            codes = (np.unique(grouped.group.codes[labels.codes == k]) for k in range(len(names)))
            parts = {
                name: separate.get(name) or GroupAnalysis(joint, name, own.tolist())
                for name, own in zip(names, codes)
            }
            if not separate:
                return cls(partition, parts, joint.report)
        return cls(partition, parts, _together(before.report, parts, table))

    @property
    def analyses(self) -> list[Analysis]:
        """The distinct fits behind the parts."""
        return list(dict.fromkeys(joint_of(part) for part in self.parts.values()))

    @property
    def stepped(self) -> list[Any]:
        """The labels that are a step in a shared fit."""
        return [name for name, part in self.parts.items() if isinstance(part, GroupAnalysis)]

    @property
    def account(self) -> str:
        """What was fitted, in words."""
        if self.partition.labels is None:
            return ""
        how = "Each has its own Delta." * (len(self.parts) > 1)
        if len(self.stepped) == len(self.parts):
            how = "They share Delta." * bool(_coefficients(self.analyses[0]))
        elif self.stepped:
            short = words.listed(map(words.label, self.stepped))
            how = f"Each has its own Delta, but a step in a shared fit where rows are few: {short}."
        return f"Refitted {words.listed(map(words.label, self.parts))}. {how}".strip()

    def references(self) -> pd.DataFrame:
        table, labels = self.partition.table, self.partition.labels
        if labels is None:
            found = _references(self.parts[WHOLE], "with time terms", table.size, shared=True)
            return found.assign(describes="all rows, over the whole period")
        rows = np.bincount(labels.codes, table.counts).astype(int)
        return pd.concat(
            _references(part, name, count, isinstance(part, GroupAnalysis))
            for (name, part), count in zip(self.parts.items(), rows)
        )


def joint_of(part: Part) -> Analysis:
    return part.joint if isinstance(part, GroupAnalysis) else part


def pooled_references(fit: Analysis) -> pd.DataFrame:
    table = _references(fit, "pooled", fit.fitted.table.size, shared=False)
    return table.assign(describes=AS_ONE)


def _coefficients(fit: Analysis) -> int:
    return len(tables.coef(fit.fitted, absorbed=False))


def _own_fits(
    partition: Partition, before: Analysis, known: Refitted | None
) -> dict[Any, Analysis]:
    spec, table, labels = partition.spec, partition.table, partition.labels
    assert labels is not None
    needed = max(ROWS_PER_COEFFICIENT * (1 + _coefficients(before)), FEWEST_ROWS) * (
        len(labels) > 1
    )
    parts = [table.take(labels.codes == k) for k in range(len(labels))] if needed else [table]
    done = {
        own.fitted.table.position.tobytes(): own
        for own in (known.parts.values() if known else ())
        if isinstance(own, Analysis) and own.fitted.spec == spec
        if own.fitted.table.index is table.index
    }
    fresh = [part for part in parts if part.position.tobytes() not in done]
    found = Parallel(spec.n_jobs)(delayed(_own_fit)(spec, part, needed) for part in fresh)
    # What comes back from another process lacks the user's other columns.
    done |= {
        part.position.tobytes(): replace(own, fitted=own.fitted.on(part))
        for own, part in zip(found, fresh)
        if own
    }
    named = zip(labels.labels.tolist(), (done.get(part.position.tobytes()) for part in parts))
    return {name: own for name, own in named if own}


def _own_fit(spec: Spec, table: Table, needed: int) -> Analysis | None:
    """None where these rows cannot carry the formula, as when a term is constant in them."""
    try:
        fit = analyse(spec, table, exploratory=True) if table.size >= needed else None
    except InputError:
        if not needed:
            raise
        return None
    return fit if not needed or (fit and fit.report.convergence.converged) else None


def _together(before: Report, parts: dict[Any, Part], table: Table) -> Report:
    """One report on separate fits, corrected over them."""
    panels: dict[Any, Panel] = {name: part.report for name, part in parts.items()}
    least_sound = min(panels.values(), key=lambda panel: panel.convergence.converged)
    if len(panels) == 1:
        return Report.of(least_sound)
    calibrations = {words.label(name): panel.calibration for name, panel in panels.items()}
    top = Panel(
        hom=before.hom,
        reg=before.reg,
        clos=before.clos,
        calibration=combine(calibrations, before.plan, lead=False),
        link=least_sound.link,
        rows=before.rows.but(used=table.size, dropped=table.rows_dropped),
        identifiability=before.identifiability,
        convergence=least_sound.convergence,
        plan=before.plan,
        plan_hash=least_sound.plan_hash,
        exploratory=True,
        provenance=least_sound.provenance.but(fingerprint=fingerprint(table)),
    )
    return Report.of(over_groups(top, panels, lead=False))


def _references(fit: Part, label: Any, rows: int, shared: bool) -> pd.DataFrame:
    """A row for the mean's reference, or one for each of the user's groups within the label."""
    references = fit.theta_ref.loc[[fit.theta_ref.index.get_level_values(0)[0]]]
    index = [label]
    if references.index.nlevels > 1:
        suffix = "" if shared else f" / {words.label(label)}"
        index = [words.label(group) + suffix for group in references.index.get_level_values(1)]
    return references.set_axis(pd.Index(index, dtype=object, tupleize_cols=False)).assign(
        rows=rows,
        verdict=str(fit.report.verdict),
        describes=f"these rows, {POOLED if shared else OWN}",
    )
