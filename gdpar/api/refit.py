"""Refits with a reference for each population, and the `Refit` that holds them."""

from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from gdpar.api.analysis import Analysis, GroupAnalysis, analyse
from gdpar.api.report import Report
from gdpar.core import words
from gdpar.core.errors import InputError, unknown
from gdpar.core.records import Panel
from gdpar.core.table import Coded, Table
from gdpar.diagnostics.battery import over_groups
from gdpar.estimation import tables
from gdpar.estimation.spec import Spec
from gdpar.remedies.division import crossed, given_labels, recommend
from gdpar.render.refit import refit_text

ROWS_PER_COEFFICIENT = 5
FEWEST_ROWS = 20
POOLED, OWN = "at the covariates of all rows", "at their own covariates"

Part = Analysis | GroupAnalysis
# What each label maps to: a `Part` here, which `Fit` replaces with a fit for the user.
FitT = TypeVar("FitT")


@dataclass(frozen=True, repr=False)
class Refit(Generic[FitT]):
    """Printing it shows what was done, the references before and after, and the fresh panel."""

    summary: str
    before_after: pd.DataFrame
    """The mean's reference for all rows, then for each population, with what each describes."""
    fits: dict[Any, FitT]
    """By label. Empty where there was nothing to remedy."""
    report: Report
    labels: pd.Series | None = None
    """Each row's label, on the user's index."""

    def __repr__(self) -> str:
        return refit_text(self.summary, self.before_after, self.report)


def remedy(fit: Analysis, subgroup: str) -> Refit[Part]:
    if subgroup not in ("apart", "drop"):
        raise unknown("choice of subgroup", subgroup, ["apart", "drop"])
    table = fit.fitted.table
    advice = recommend(fit.report, table)
    if advice is None:
        alarmed = any(condition.alarmed for condition in fit.report.conditions.values())
        why = "the alarm marks out no rows" if alarmed else "no condition raised an alarm"
        return Refit(f"Nothing to remedy: {why}.", _before(fit), {}, fit.report)
    labels, left_out = advice.labels, ""
    if subgroup == "drop" and advice.subgroup.any():
        count, labels = int(advice.subgroup.sum()), labels.take(~advice.subgroup)
        dropped = table.rows_dropped + count
        table = replace(table.take(~advice.subgroup), dropped=table.dropped, rows_dropped=dropped)
        left_out = f" The subgroup's {count:,} rows were left out."
    # With one reference b and W are plain slopes; sharing them would change their meaning.
    modulated = any(d.kind.any() for o in fit.fitted.outcomes for d in o.problem.designs.values())
    share = not advice.slopes_differ and not (modulated and table.group is None)
    result = _refit(fit, table, labels, share)
    after = result.before_after
    if (
        list(advice.conditions) == ["hom"]
        and table.group is None
        and len(fit.fitted.coordinates) == 1
    ):
        # Hard labels push the classes apart and hide the doubt about who belongs where.
        for population in fit.report.hom.populations:
            if population.label in after.index:
                figures = dict(population.reference) | {
                    "describes": f"the class's members, {POOLED}"
                }
                after.loc[population.label, list(figures)] = list(figures.values())
    named = words.listed(name.upper() for name in advice.conditions)
    return replace(result, summary=f"Remedy for {named}. {result.summary}{left_out}")


def refit(fit: Analysis, by: Any, share: bool) -> Refit[Part]:
    table = fit.fitted.table
    return _refit(fit, table, given_labels(by, table), share)


def _refit(fit: Analysis, table: Table, labels: Coded, share: bool) -> Refit[Part]:
    spec, names = fit.fitted.spec, labels.labels.tolist()
    coefficients = len(tables.coef(fit.fitted))
    fits: dict[Any, Part] = {}
    if not share or len(labels) == 1:
        needed = max(ROWS_PER_COEFFICIENT * (1 + coefficients), FEWEST_ROWS) * (len(labels) > 1)
        parts = [table.take(labels.codes == k) for k in range(len(labels))] if needed else [table]
        own = Parallel(spec.n_jobs)(delayed(_own_fit)(spec, part, needed) for part in parts)
        fits = {name: found for name, found in zip(names, own) if found}
    stepped = [name for name in names if name not in fits]
    if stepped:
        group = crossed([table.group, labels], labels.name) if table.group else labels
        joint = analyse(spec, replace(table, group=group), exploratory=True)
        # With the user's own groups as well, a label holds several references.
        views = {k: joint if table.group else GroupAnalysis(joint, names.index(k)) for k in stepped}
        fits = {name: fits.get(name) or views[name] for name in names}
    if len(stepped) == len(names):
        report, how = joint.report, "They share Delta." * bool(coefficients)
    else:
        report = _together(fit.report, {name: part.report for name, part in fits.items()}, table)
        how = "Each has its own Delta." if len(names) > 1 else ""
        if stepped:
            short = words.listed(map(words.label, stepped))
            how = f"Each has its own Delta but {short}: too few rows, so a step in a shared fit."
    rows = np.bincount(labels.codes)
    after = [
        _references(part, name, rows[k], name in stepped)
        for k, (name, part) in enumerate(fits.items())
    ]
    summary = f"Refitted {words.listed(map(words.label, names))}. {how}".strip()
    series = table.series(pd.Categorical.from_codes(labels.codes, labels.labels), labels.name)
    return Refit(summary, pd.concat([_before(fit), *after]), fits, report, series)


def _together(before: Report, panels: dict[Any, Panel], table: Table) -> Report:
    """One report on separate fits, corrected over them."""
    least_sound = min(panels.values(), key=lambda panel: panel.convergence.converged)
    if len(panels) == 1:
        return Report.of(least_sound)
    rows = before.rows.but(used=len(table), dropped=table.rows_dropped)
    top = before.but(notes=[], coordinates={}, curves=(), exploratory=True, rows=rows)
    return Report.of(over_groups(top.but(convergence=least_sound.convergence), panels, lead=False))


def _own_fit(spec: Spec, table: Table, needed: int) -> Analysis | None:
    """None where these rows cannot carry the formula, as when a term is constant in them."""
    try:
        fit = analyse(spec, table, exploratory=True) if len(table) >= needed else None
    except InputError:
        if not needed:
            raise
        return None
    return fit if not needed or (fit and fit.report.convergence.converged) else None


def _before(fit: Analysis) -> pd.DataFrame:
    table = _references(fit, "pooled", len(fit.fitted.table), shared=False)
    return table.assign(describes="all rows as one population")


def _references(fit: Part, label: Any, rows: int, shared: bool) -> pd.DataFrame:
    """A row for the mean's reference, or one for each of the user's groups within the label."""
    references = fit.theta_ref.loc[[fit.theta_ref.index.get_level_values(0)[0]]]
    index = [label]
    if references.index.nlevels > 1:
        groups, suffix = (
            [words.label(g) for g in references.index.get_level_values(1)],
            f" / {words.label(label)}",
        )
        mine = [g.endswith(suffix) or not shared for g in groups]
        references = references[mine]
        index = [g if shared else g + suffix for g, own in zip(groups, mine) if own]
    return references.set_axis(pd.Index(index, dtype=object, tupleize_cols=False)).assign(
        rows=rows,
        verdict=str(fit.report.verdict),
        describes=f"these rows, {POOLED if shared else OWN}",
    )
