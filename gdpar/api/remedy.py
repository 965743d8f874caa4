"""The steps of a remedy, taken until the panel clears or none helps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gdpar.api.analysis import Analysis
from gdpar.api.refitted import POOLED, Refitted
from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.core.errors import InputError, unknown
from gdpar.core.records import GlobalVerdict, Panel, Verdict
from gdpar.core.table import Coded, Table
from gdpar.core.threads import one_thread
from gdpar.diagnostics.reg.record import has_level_for_each_time, unsupported
from gdpar.remedies.course import with_course
from gdpar.remedies.division import crossed, found_labels, recommend, to_remedy
from gdpar.remedies.improvement import with_shape
from gdpar.remedies.partition import Partition
from gdpar.remedies.trials import table_for

MOST_STEPS, MOST_POPULATIONS = 6, 16
DIVIDED_AGAIN = (
    "Classes within classes may only be the edges of the first cut; the first panel's references "
    "allow for that overlap."
)


@dataclass(frozen=True)
class Stage:
    refitted: Refitted
    said: tuple[str, ...] = ()
    """A sentence or two for each step so far."""
    conditions: tuple[str, ...] = ()
    """Those that the steps were for."""
    shaped: bool = False

    @property
    def account(self) -> str:
        model = "; ".join(self.refitted.partition.spec.formulas)
        shape = f"With the curvature and spread that it needs, the model is {model}."
        again = self.conditions.count("hom") > 1 and "Then for HOM." in self.said
        return " ".join([*self.said, *[shape] * self.shaped, *[DIVIDED_AGAIN] * again])

    @property
    def trouble(self) -> tuple[int, int]:
        """Zero first for a panel that is clear. Then how many conditions fail."""
        report = self.refitted.report
        verdicts = [check.verdict for check in report.checks.values()]
        ranks = {GlobalVerdict.INVALID: 1, GlobalVerdict.NOT_ASSESSED: 2}
        return ranks.get(report.verdict, 0), verdicts.count(Verdict.FAIL)


def remedied(start: Refitted, subgroup: str) -> Stage | None:
    """None where no alarm marks out any rows or times."""
    if subgroup not in ("apart", "drop"):
        raise unknown("choice of subgroup", subgroup, ["apart", "drop"])
    stages = [Stage(start)]
    while len(stages) <= MOST_STEPS and (len(stages) == 1 or stages[-1].trouble[0]):
        try:
            stage = _step(stages[-1], subgroup == "drop")
        except InputError:  # these rows cannot carry any more
            if len(stages) == 1:
                raise
            break
        if stage is None:
            break
        stages.append(_with_shape(stage))
    return min(stages[1:], key=lambda own: own.trouble, default=None)


def _pieces(refitted: Refitted) -> Iterator[tuple[Panel, Table, Array]]:
    """The panels behind the alarms, each with its table and that table's rows among all."""
    partition, report = refitted.partition, refitted.report
    labels, every = partition.labels, np.arange(len(partition.table))
    if labels is None or len(labels) == 1:
        yield report, partition.table, every
    elif len(refitted.stepped) == len(labels):
        yield report, partition.grouped(labels), every
    else:
        wanted = to_remedy(report)
        for k, part in enumerate(refitted.parts.values()):
            own, rows = to_remedy(part.report), every[labels.codes == k]
            behind = any(
                name in own and own[name].verdict in (c.verdict, Verdict.FAIL)
                for name, c in wanted.items()
            )
            table = partition.table.take(rows)
            if behind and part.report.rows.used == table.size:
                yield part.report, table, rows


def _step(stage: Stage, drop: bool) -> Stage | None:
    known = stage.refitted
    partition, first = known.partition, known.analyses[0]
    saturated = has_level_for_each_time(first.fitted.outcomes[0].evidence())
    names = np.full(len(partition.table), "", object)
    order: dict[str, None] = {}
    subgroup, said, conditions = np.zeros(len(names), bool), [], []
    for panel, table, rows in _pieces(known):
        course = None
        if "reg" in to_remedy(panel):
            by_group = partition.labels is None
            course = with_course(partition.spec, partition.table, panel, saturated, by_group)
        if course:
            partition = replace(partition, spec=course.spec, table=course.table)
            said.append(course.summary)
        advice = recommend(panel, table, skip=["reg"] * bool(course))
        conditions += [*(advice.conditions if advice else ()), *["reg"] * bool(course)]
        if advice:
            names[rows], subgroup[rows] = advice.labels.labels[advice.labels.codes], advice.subgroup
            order |= dict.fromkeys(advice.labels.labels)
            partition = replace(
                partition,
                share=partition.share and not advice.slopes_differ,
                cuts=(*partition.cuts, *advice.cuts),
                hidden=partition.hidden
                or bool({"hom", *["clos"] * (not drop)} & {*advice.conditions}),
            )
    if order:
        partition = _divided(partition, names, list(order), first)
    if drop and subgroup.any():
        partition = _without(partition, subgroup)
        said.append(f"The subgroup's {subgroup.sum():,} rows were left out.")
    if not conditions or (stage.said and len(partition.labels or ()) > MOST_POPULATIONS):
        return None
    named = words.listed(dict.fromkeys(map(str.upper, conditions)))
    lead = f"Then for {named}." if stage.said else f"Remedy for {named}."
    return Stage(
        Refitted.of(partition, first, known),
        (*stage.said, lead, *dict.fromkeys(said)),
        (*stage.conditions, *conditions),
        stage.shaped,
    )


def _divided(partition: Partition, names: Array, order: list[str], first: Analysis) -> Partition:
    """Rows that this step leaves alone keep their label."""
    old, table = partition.labels, partition.table
    name = "population" if "population" not in table.frame else "population found"
    if old is not None:
        names = np.where(np.isin(names, ("rest", "bulk")), "", names)
    labels = Coded.of(pd.Series(pd.Categorical(names, ["", *order]), name=name))
    # With one reference b and W are plain slopes; sharing them would change their meaning.
    designs = (own for outcome in first.fitted.outcomes for own in outcome.problem.designs.values())
    modulated = any(own.kind.any() for own in designs) and first.fitted.table.group is None
    return replace(
        partition,
        labels=labels if old is None else crossed([old, labels], name),
        share=partition.share and not modulated,
    )


def _without(partition: Partition, rows: Array) -> Partition:
    table, labels, given = partition.table, partition.labels, partition.given
    dropped = table.rows_dropped + int(rows.sum())
    return replace(
        partition,
        table=replace(table.take(~rows), dropped=table.dropped, rows_dropped=dropped),
        labels=labels and labels.take(~rows),
        given=given and given.take(~rows),
    )


def _with_shape(stage: Stage) -> Stage:
    """With the curvature and spread that the battery allowed for, unless the panel fares worse."""
    known = stage.refitted
    with one_thread():
        spec = with_shape([(own.fitted, own.report.notes) for own in known.analyses])
    if spec == known.partition.spec:
        return stage
    partition = replace(known.partition, spec=spec, table=table_for(spec, known.partition.table))
    try:
        refitted = Refitted.of(partition, known.analyses[0])
    except InputError:
        return stage
    shaped = replace(stage, refitted=refitted, shaped=True)
    return min(shaped, stage, key=lambda own: own.trouble)


def outcome_of(report: Panel) -> str:
    """Whether the remedy worked, in words."""
    failed = [name for name, check in report.checks.items() if check.verdict == Verdict.FAIL]
    doubts = [name for name, check in report.checks.items() if check.verdict == Verdict.CAUTION]
    if report.verdict == GlobalVerdict.NOT_ASSESSED:
        return "The refit could not be tested."
    if report.verdict == GlobalVerdict.INVALID:
        return f"An alarm remains for {words.listed(failed or doubts)}, and no further step helps."
    return (
        f"The panel is now clear{f', but for a Caution on {words.listed(doubts)}' * bool(doubts)}."
    )


def from_the_panel(after: pd.DataFrame, fit: Analysis, condition: str) -> None:
    """Where the panel's references are better than the refit's. Hard labels push classes apart and
    hide the doubt about who belongs where, and pooled covariates can lie far outside a regime."""
    if condition == "hom":
        describes = f"the class's members, {POOLED}"
    elif condition == "reg" and fit.report.reg.labels is not None and _extrapolates(fit):
        describes = "these rows, at their own times"
    else:
        return
    for population in getattr(fit.report, condition).populations:
        if population.label in after.index:
            figures: dict[str, Any] = dict(population.reference) | {"describes": describes}
            after.loc[population.label, list(figures)] = list(figures.values())


def _extrapolates(fit: Analysis) -> bool:
    evidence = fit.fitted.outcomes[0].evidence()
    labels = found_labels(fit.report, "reg", evidence.table)
    return bool(unsupported(evidence, labels.codes).any())
