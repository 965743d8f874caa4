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
from gdpar.diagnostics.reg.record import unsupported
from gdpar.estimation import tables
from gdpar.estimation.spec import Spec
from gdpar.remedies.course import with_course
from gdpar.remedies.division import crossed, found_labels, given_labels, recommend, to_remedy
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
    spec, table, report = fit.fitted.spec, fit.fitted.table, fit.report
    course = with_course(fit.fitted, report) if "reg" in to_remedy(report) else None
    advice = recommend(report, table, skip=["reg"] * bool(course))
    if course:
        spec, table = course.spec, course.table
    if advice is None and course:
        whole = analyse(spec, table, exploratory=True)
        after = _references(whole, "with time terms", table.size, shared=True)
        figures = pd.concat(
            [_before(fit), after.assign(describes="all rows, over the whole period")]
        )
        return Refit(
            f"Remedy for REG. {course.summary}", figures, {"all rows": whole}, whole.report
        )
    if advice is None:
        alarmed = any(condition.alarmed for condition in report.conditions.values())
        why = "the alarm marks out no rows" if alarmed else "no condition raised an alarm"
        return Refit(f"Nothing to remedy: {why}.", _before(fit), {}, report)
    labels, left_out = advice.labels, ""
    if subgroup == "drop" and advice.subgroup.any():
        count, labels = int(advice.subgroup.sum()), labels.take(~advice.subgroup)
        dropped = table.rows_dropped + count
        table = replace(table.take(~advice.subgroup), dropped=table.dropped, rows_dropped=dropped)
        left_out = f" The subgroup's {count:,} rows were left out."
    # With one reference b and W are plain slopes; sharing them would change their meaning.
    modulated = any(d.kind.any() for o in fit.fitted.outcomes for d in o.problem.designs.values())
    share = not advice.slopes_differ and not (modulated and table.group is None)
    result = _refit(fit, spec, table, labels, share)
    if (
        len(advice.conditions) == 1
        and not course
        and table.group is None
        and len(fit.fitted.coordinates) == 1
    ):
        _from_the_panel(result.before_after, fit, next(iter(advice.conditions)))
    named = words.listed(name.upper() for name in [*advice.conditions, *["reg"] * bool(course)])
    summary = [f"Remedy for {named}.", *([course.summary] if course else []), result.summary]
    return replace(result, summary=" ".join(summary) + left_out)


def _from_the_panel(after: pd.DataFrame, fit: Analysis, condition: str) -> None:
    """Where the panel's references are better than the refit's. Hard labels push classes apart and
    hide the doubt about who belongs where, and pooled covariates can lie far outside a regime."""
    populations = getattr(fit.report, condition).populations
    if condition == "hom":
        describes = f"the class's members, {POOLED}"
    elif condition == "reg" and _extrapolates(fit):
        describes = "these rows, at their own times"
    else:
        return
    for population in (p for p in populations if p.label in after.index):
        figures = dict(population.reference) | {"describes": describes}
        after.loc[population.label, list(figures)] = list(figures.values())


def _extrapolates(fit: Analysis) -> bool:
    evidence = fit.fitted.outcomes[0].evidence()
    labels = found_labels(fit.report, "reg", evidence.table)
    return bool(unsupported(evidence, labels.codes).any())


def refit(fit: Analysis, by: Any, share: bool) -> Refit[Part]:
    table = fit.fitted.table
    return _refit(fit, fit.fitted.spec, table, given_labels(by, table), share)


def _refit(fit: Analysis, spec: Spec, table: Table, labels: Coded, share: bool) -> Refit[Part]:
    names = labels.labels.tolist()
    coefficients = len(tables.coef(fit.fitted, absorbed=False))
    fits: dict[Any, Part] = {}
    if not share or len(labels) == 1:
        needed = max(ROWS_PER_COEFFICIENT * (1 + coefficients), FEWEST_ROWS) * (len(labels) > 1)
        parts = [table.take(labels.codes == k) for k in range(len(labels))] if needed else [table]
        own = Parallel(spec.n_jobs)(delayed(_own_fit)(spec, part, needed) for part in parts)
        # What comes back from another process lacks the user's other columns.
        fits = {
            name: replace(found, fitted=found.fitted.on(part))
            for name, found, part in zip(names, own, parts)
            if found
        }
    stepped = [name for name in names if name not in fits]
    if stepped:
        group = labels
        if own_groups := table.group:
            within = (*own_groups.within, own_groups.name)
            group = replace(crossed([own_groups, labels], labels.name), within=within)
        joint = analyse(spec, replace(table, group=group), exploratory=True)
        for k, name in enumerate(names):
            codes = np.unique(group.codes[labels.codes == k]).tolist()
            fits[name] = fits.pop(name) if name in fits else GroupAnalysis(joint, name, codes)
    if len(stepped) == len(names):
        report, how = joint.report, "They share Delta." * bool(coefficients)
    else:
        report = _together(fit.report, {name: part.report for name, part in fits.items()}, table)
        how = "Each has its own Delta." if len(names) > 1 else ""
        if stepped:
            short = words.listed(map(words.label, stepped))
            how = f"Each has its own Delta but {short}: too few rows, so a step in a shared fit."
    rows = np.bincount(labels.codes, table.counts).astype(int)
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
    rows = before.rows.but(used=table.size, dropped=table.rows_dropped)
    top = before.but(notes=[], coordinates={}, curves=(), exploratory=True, rows=rows)
    return Report.of(over_groups(top.but(convergence=least_sound.convergence), panels, lead=False))


def _own_fit(spec: Spec, table: Table, needed: int) -> Analysis | None:
    """None where these rows cannot carry the formula, as when a term is constant in them."""
    try:
        fit = analyse(spec, table, exploratory=True) if table.size >= needed else None
    except InputError:
        if not needed:
            raise
        return None
    return fit if not needed or (fit and fit.report.convergence.converged) else None


def _before(fit: Analysis) -> pd.DataFrame:
    table = _references(fit, "pooled", fit.fitted.table.size, shared=False)
    return table.assign(describes="all rows as one population")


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
