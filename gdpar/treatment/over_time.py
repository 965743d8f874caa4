"""REG for an effect: whether it changes over time, whatever the outcome's own level does."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gdpar.core import words
from gdpar.core.arrays import Array, renumber, standardise
from gdpar.core.records import Break, Reg, Verdict
from gdpar.core.table import Coded, Table
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.covariates import Covariates
from gdpar.diagnostics.reg.record import without_time
from gdpar.diagnostics.reg.wording import finding_of
from gdpar.diagnostics.study import Study
from gdpar.diagnostics.verdict import not_assessed
from gdpar.estimation.fitted import estimate
from gdpar.estimation.populations import labelled
from gdpar.estimation.spec import Spec
from gdpar.treatment.scores import Scores

FEWEST_BLOCKS, MOST_BLOCKS, FEWEST_IN_A_BLOCK = 30, 200, 10
ROWS_PER_KURTOSIS = 2
"""It leaves a block's mean an excess kurtosis under a half."""


def change_over_time(scores: Scores, covariates: list[str], spec: Spec) -> tuple[Reg, Array]:
    """Also each row's effect on the course that was found.

    The battery's REG runs on the effects in blocks of neighbouring rows. Its tests follow a
    distribution's middle, which is far from the mean for one row's score and near it for a block's.
    """
    time, course = scores.table.time, np.full(len(scores.y), scores.effect)
    if time is None:
        return without_time(scores.table), course
    block, first = _blocks(time.codes, _block_size(scores))
    if len(first) <= thresholds.FEWEST["spare"] + 1 or len(time) == 1:
        return not_assessed(Reg, "too few rows or times to follow the effect"), course
    weights = np.bincount(block, scores.weight)
    effects = scores.effect + np.bincount(block, _beyond_covariates(scores, covariates)) / weights
    # Sizes are in the blocks' own sd there, and in the outcome's here.
    sd = float(np.std(np.diff(effects)) / np.sqrt(2)) + 1e-300
    plan = spec.plan.model_copy(update={"min_size": spec.plan.min_size * scores.sd / sd})
    rows = pd.RangeIndex(len(first))
    table = Table(pd.DataFrame({"effect": effects}), rows.to_numpy(), rows, time.take(first))
    if np.ptp(weights) > 1:
        table = replace(table, weights=weights / weights.mean(), weight_kind="precision")
    evidence = estimate(Spec(("effect ~ 1",), ("gaussian",)), table).outcomes[0].evidence()
    reg = Study(evidence, plan, spec.seed, plan.fail_level).run(only_reg=True).reg
    reg = reg.but(size=reg.size and reg.size * sd / scores.sd)
    if not reg.alarmed:
        return _quiet(reg, sd, scores.sd), course
    if reg.trace.course is not None:
        course = np.interp(time.codes, time.codes_of(list(reg.trace.course_time)), reg.trace.course)
    reg = reg.but(breaks=[_widened(found, time, time.codes[first]) for found in reg.breaks])
    remedy = "Report the effect for each period: call effect() on the rows of each."
    if reg.labels is not None:
        codes, names = reg.labels.cat.codes.to_numpy()[block], list(reg.labels.cat.categories)
        labels = labelled(scores.table, codes, names, "regime")
        reg = reg.but(populations=scores.populations(codes, names), labels=labels)
        remedy = "Report the effect in each regime. report.reg.labels has each row's."
    return reg.but(finding=finding_of(reg, []), remedy=remedy), course


def _block_size(scores: Scores) -> int:
    """A mean of so many scores is about normal. Under a rare treatment or a rare outcome, a few
    rows hold most of the information, and a block must have some of them."""
    left, rows = standardise(scores.signal - scores.effect * scores.weight), len(scores.y)
    needed = min(ROWS_PER_KURTOSIS * np.mean(left**4), rows / FEWEST_BLOCKS)
    return int(max(needed, rows / MOST_BLOCKS, FEWEST_IN_A_BLOCK))


def _blocks(time: Array, size: int) -> tuple[Array, Array]:
    """Each row's block, and each block's first row. A time with few rows joins its neighbours, and
    one with many has several blocks."""
    cell = renumber(np.minimum(np.searchsorted(time, time), max(len(time) - size, 0)) // size)[1]
    starts, counts = np.searchsorted(cell, cell), np.bincount(cell)[cell]
    within = (np.arange(len(time)) - starts) * np.maximum(counts // size, 1) // counts
    _, first, block = np.unique(starts + within, return_index=True, return_inverse=True)
    return block, first


def _beyond_covariates(scores: Scores, covariates: list[str]) -> Array:
    """An effect that varies with a drifting covariate has not changed."""
    x = Covariates.of(scores.table.frame[covariates]).scores
    x = x - np.average(x, axis=0, weights=scores.weight)
    left = scores.signal - scores.effect * scores.weight
    slopes = np.linalg.lstsq((x.T * scores.weight) @ x, x.T @ left)[0]
    return np.asarray(left - scores.weight * (x @ slopes))


def _quiet(reg: Reg, block_sd: float, sd: float) -> Reg:
    if reg.verdict != Verdict.PASS or reg.detectable is None:
        return reg
    least = reg.detectable * block_sd
    if least > thresholds.OBVIOUS["shift"] * sd:
        return not_assessed(Reg, "the effect is too uncertain to show any but an obvious change")
    finding = f"would detect a midway change of {words.number(least, least)} in the effect"
    return reg.but(finding=finding, detectable=least / sd)


def _widened(found: Break, time: Coded, starts: Array) -> Break:
    """A break may lie anywhere within a block."""
    low, high = np.searchsorted(starts, time.codes_of([found.lower, found.upper]))
    ends = (
        starts[max(low - 1, 0)] + 1,
        max(np.append(starts, len(time))[high + 1] - 1, starts[high]),
    )
    lower, upper = time.labels[[min(ends[0], starts[low]), ends[1]]].tolist()
    return found.but(lower=lower, upper=upper)
