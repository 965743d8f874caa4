"""An outside model as one of gdpar's own fits, whose errors a monitor can follow.

A regression is written in gdpar's formula language where that gives the same model. Any other
model's predictions become an offset, beside plain terms whose slopes can be watched.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gdpar.adapters import regressors
from gdpar.adapters.account import Account, Predict
from gdpar.adapters.arrays import PREDICTION
from gdpar.adapters.other_rows import evaluated
from gdpar.adapters.written import Written, as_gdpar_reads
from gdpar.core.arrays import Array, standardise
from gdpar.core.columns import is_factor, is_missing
from gdpar.core.errors import GdparError, InputError
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.table import Coded
from gdpar.core.words import quoted
from gdpar.estimation.fitted import Fitted, estimate
from gdpar.estimation.spec import Spec
from gdpar.model.families import get_family
from gdpar.remedies.innovations import MOST_SLOPES
from gdpar.remedies.linearised import MOST_LEVELS

EDGE = 1e-4  # how near to the end of its range a prediction is taken to come
ROWS_PER_TERM = 20


@dataclass(frozen=True)
class Baseline:
    fitted: Fitted
    predict: Predict | None = None
    """Where the fit reads the model's predictions: the model's own call for them, if it has one."""

    @classmethod
    def of(cls, account: Account, evidence: Evidence, plan: Plan, seed: int) -> Baseline:
        written, family = Written.of(account), get_family(account.family)
        spec = Spec((), (family.title,), plan=plan, seed=seed, errors="model")
        exposure = [f"offset(np.log({written.size}))"] * (account.offset is not None)
        effects = _effects(account, written.frame)
        # A mean does not place an ordered or a censored outcome, so there any such terms must do.
        parametric = bool(family.scale or "censored" in account.fixed)
        for right in _own_terms(account, evidence):
            try:
                fitted = _fitted(account, written, spec, [right, *exposure, *effects])
            except GdparError:
                continue
            if parametric or _spans(fitted, evidence):
                return cls(fitted)
        if parametric:
            raise InputError("To monitor this model, make each of its terms a column of data.")
        own = account.outside.expected
        means = account.mean if own is None else own
        written = replace(written, frame=written.frame.assign(**{PREDICTION: means}))
        terms = [_offset(account, written, means), *_watched(account, written), *effects]
        predict = account.recipe.predict
        if predict is None or not written.size:
            return cls(_fitted(account, written, spec, terms), predict)
        return cls(
            _fitted(account, written, spec, terms),
            lambda frame: predict(frame) * evaluated(written.size, frame).to_numpy(),
        )


def _own_terms(account: Account, evidence: Evidence) -> Iterator[str]:
    """Right sides that may be the model's. An array is never replaced: its maker may change."""
    plain = account.recipe.predict and not evidence.flexible and account.outside.actual is None
    if not (account.design or plain):
        return
    if right := as_gdpar_reads(account.recipe.right).strip():
        yield right
    absorbed = {name for own in account.levels.groupings for name in own.name.split(":")}
    yield " + ".join(quoted(name) for name in account.covariates if name not in absorbed) or "1"


def _fitted(account: Account, written: Written, spec: Spec, terms: list[str]) -> Fitted:
    spec = replace(spec, formulas=(f"{written.left} ~ {' + '.join(terms)}",))
    frame, known = written.frame, account.table

    def labels(coded: Coded | None) -> pd.Series | None:
        return coded and pd.Series(coded.labels[coded.codes], frame.index, name=coded.name)

    weights = None
    if known.weights is not None:
        weights = pd.Series(known.weights, frame.index, name=known.weight_name)
    # Units that a grouping already covers may have no column of their own.
    unit = (
        labels(known.unit)
        if known.unit and known.unit.name in {*frame, *frame.index.names}
        else None
    )
    table = spec.table(frame, labels(known.time), unit, None, weights, known.weight_kind)
    fitted = estimate(spec, table)
    y = fitted.outcomes[0].problem.y
    if not np.allclose(y, written.y[table.position], atol=1e-9 * np.abs(y).max()):
        raise InputError("To monitor this model, make its outcome a column of data.")
    return fitted


def _spans(fitted: Fitted, evidence: Evidence) -> bool:
    """Whether the fit has all the rows, and the model's mean among those that it could take."""
    own, at = fitted.outcomes[0].evidence(), fitted.table.position
    if len(own) < len(evidence):
        return False
    telling = np.ones(len(at), bool) if evidence.separated is None else ~evidence.separated[at]
    theta = (evidence.theta - evidence.of_levels)[at]
    beyond = regressors.unexplained(own.regressors.x[telling], theta[telling])
    return bool(beyond * np.mean(get_family(evidence.family).weight(evidence.params)) < 1e-3)


def _offset(account: Account, written: Written, means: Array) -> str:
    family, name = get_family(account.family), quoted(PREDICTION)
    if family.link == "log":
        return f"offset(np.log(np.maximum({name}, {EDGE * np.abs(means).mean():.3g})))"
    if family.link == "identity":
        return f"offset({name})"
    share = f"{name} / {written.size}" if family.has_trials else name
    share = f"np.clip({share}, {EDGE}, {1 - EDGE})"
    return f"offset(np.log({share}) - np.log1p(-{share}))"


def _watched(account: Account, written: Written) -> list[str]:
    """The covariates that bear most on the predictions, have no gaps, and repeat no others."""
    frame, known, mean = written.frame, account.table.frame, standardise(account.mean)
    absorbed = {name for own in account.levels.groupings for name in own.name.split(":")}
    blocks = {
        name: standardise(np.column_stack([*regressors.encoded(known[name]).values()]))
        for name in account.covariates
        if name in frame and name not in {*absorbed, PREDICTION} and known[name].nunique() > 1
        if not is_missing(frame[name]).any() and not set(name) & set("`'\"\\")
        if not is_factor(known[name]) or known[name].nunique() <= MOST_SLOPES
    }
    x, terms = np.empty((len(mean), 0)), []
    for name in sorted(blocks, key=lambda name: -np.sum((mean @ blocks[name]) ** 2)):
        wider = np.hstack([x, blocks[name]])
        room = wider.shape[1] <= min(MOST_SLOPES, len(mean) / ROWS_PER_TERM)
        if room and regressors.independent(wider).all():
            x = wider
            terms.append(f"C({quoted(name)})" if is_factor(known[name]) else quoted(name))
    return terms


def _effects(account: Account, frame: pd.DataFrame) -> list[str]:
    """Too many fixed effects to follow one by one are followed as random ones."""
    groupings, terms = account.levels.groupings, []
    many = sum(own.size - 1 for own in groupings if own.fixed) > MOST_LEVELS
    for own in groupings:
        columns = [quoted(name) for name in own.name.split(":") if name in frame]
        if own.fixed and not (many and own.size * len(groupings) > MOST_LEVELS):
            terms += [":".join(f"C({name})" for name in columns)] * bool(columns)
        elif columns:
            terms.append(f"(1 | {':'.join(columns)})")
    return terms
