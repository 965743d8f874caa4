"""The sandwich of a model with random or fixed effects."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from gdpar.core.arrays import Array
from gdpar.core.groupings import lies_within, same_levels
from gdpar.core.ties import Ties
from gdpar.model.likelihood import Likelihood
from gdpar.model.solver import Solution
from gdpar.stats.effects import Effects, stacked
from gdpar.stats.elimination import Precision
from gdpar.stats.influence import Influence, Scored
from gdpar.stats.sandwich import Covariance, sandwich


def with_effects(
    influence: Influence, model: Likelihood, solution: Solution, rows: Ties
) -> Covariance:
    """The effects are eliminated from the mean's columns, as they are from the normal equations.
    Each random one is also a further row, which says that it is zero (Henderson, 1975)."""
    assert solution.effects is not None
    (mean, *others), counts = influence.parts, influence.counts
    weights = mean.information * counts
    precision = Precision.of(solution.effects, weights if np.ptp(weights) else weights[0])
    effects = precision.effects
    share = _by_rows(precision.solve(effects.totals(mean.x * weights[:, None])))
    absorbed = np.minimum(mean.information * precision.row_variances, 1)
    mean = replace(mean, x=_by_rows(mean.x - effects.on_rows(share)), absorbed=absorbed)
    for k, name in enumerate([] if solution.marginal else model.family.parameters[1:]):
        others[k] = _for_spent_rows(others[k], name, model, absorbed, counts)
    clusterings, edf = _clusterings(effects, rows), _edf(precision)
    counts = np.broadcast_to(counts, len(weights))
    scales = [_for_crossed(codes, effects, edf, counts.sum()) for codes in clusterings]
    if not effects.random:
        return sandwich(replace(influence, parts=[mean, *others]), clusterings, rows.time, scales)
    prior = _prior_rows(precision, share, solution.values, float(np.mean(mean.information)))
    added = len(prior.score)
    parts = [_extended(mean, prior), *(_padded(part, added) for part in others)]
    found = sandwich(
        replace(influence, parts=parts, counts=np.append(counts, np.ones(added))),
        [np.append(codes, _homes(effects, codes, 0.5)) for codes in clusterings],
        None if rows.time is None else np.append(rows.time, _homes(effects, rows.time, 1 - 1e-9)),
        scales,
    )
    at, df = influence.slices[0], found.df.copy()
    df[at] = np.minimum(df[at], _most_df(effects, prior, influence.covariance[at, at], rows))
    return replace(found, df=df)


def _prior_rows(precision: Precision, share: Any, values: Array, information: float) -> Scored:
    """One for each standardised random effect. They are given a typical row's `information`, so
    that all the rows can pool their variance."""
    effects, unit = precision.effects, information**0.5
    entries = np.concatenate([np.arange(effects.size)[effects.slices[k]] for k in effects.random])
    unknown = [precision.covariances[k].diagonal(0, 1, 2).ravel() for k in effects.random]
    x, own = _by_rows(effects.standardised(share))[entries], np.full(len(entries), information)
    score = effects.standardised(values)[entries] * unit
    return Scored(x / unit, score, own, own, np.concatenate(unknown))


def _most_df(effects: Effects, prior: Scored, covariance: Array, rows: Ties) -> Array:
    """What sets levels against each other has them as its draws, even if their sd came out as
    zero."""
    weight, limits, first = prior.information / np.maximum(1 - prior.absorbed, 1e-14), [], 0
    for own in (effects.groupings[k] for k in effects.random):
        at = slice(first, first := first + own.size * own.width)
        between = weight[at] @ (prior.x[at] @ covariance) ** 2 / covariance.diagonal()
        around = [codes.max() + 1 for codes in rows.units if lies_within(own.codes, codes)]
        limits.append(max(min([own.size, *around]) - 1, 1) / np.clip(between, 1e-6, 1) ** 2)
    return np.asarray(np.min(limits, axis=0))


def _for_spent_rows(
    part: Scored, name: str, model: Likelihood, spent: Array, counts: Any
) -> Scored:
    """Another parameter's scores, allowing for the share of each row that the effects used up."""
    dispersion = model.family.dispersion
    if dispersion and name == dispersion[0]:
        score = part.score - dispersion[1] / 2 * spent
    else:
        score = part.score - spent * np.sum(part.score * counts) / np.sum(spent * counts)
    return replace(part, score=score / max(1 - spent.mean(), 0.1))


def _clusterings(effects: Effects, rows: Ties) -> list[Array]:
    """The units and the random groupings, each once. One that is the time is left to that."""
    found: list[Array] = []
    for codes in [*rows.units, *(effects.groupings[k].codes for k in effects.random)]:
        others = found if rows.time is None else [*found, rows.time]
        if not any(same_levels(codes, other) for other in others):
            found.append(codes)
    return found


def _edf(precision: Precision) -> list[float]:
    """Of each grouping."""
    effects = precision.effects
    return [
        np.count_nonzero(effects.centring[at]) - 1.0
        if own.fixed
        else own.size * own.width - np.einsum("jaa->", covariances)
        for own, at, covariances in zip(effects.groupings, effects.slices, precision.covariances)
    ]


def _for_crossed(codes: Array, effects: Effects, edf: list[float], rows: float) -> float:
    """The factor on the variance of clusters' sums for what effects that cross them have taken."""
    within = [lies_within(own.codes, codes) for own in effects.groupings]
    return float(max(rows - np.dot(edf, within), 1) / max(rows - sum(edf), 1))


def _homes(effects: Effects, codes: Array, share: float) -> Array:
    """For each random effect, the code that holds over `share` of its level's rows, or -1."""
    found = []
    for own in (effects.groupings[k] for k in effects.random):
        counts = sparse.csr_array(
            (np.ones(len(codes)), (own.codes, codes)), (own.size, codes.max() + 1)
        )
        cells, homes = counts.tocoo(), np.full(own.size, -1)
        most = cells.data > share * counts.sum(axis=1)[cells.row]
        homes[cells.row[most]] = cells.col[most]
        found.append(np.repeat(homes, own.width))
    return np.concatenate(found)


def _extended(part: Scored, more: Scored) -> Scored:
    fields = ("score", "information", "variance", "absorbed")
    return Scored(
        stacked([part.x, more.x]), *(np.append(getattr(part, k), getattr(more, k)) for k in fields)
    )


def _padded(part: Scored, rows: int) -> Scored:
    """With further rows that hold nothing."""
    n = len(part.score)
    x = part.x[np.minimum(np.arange(n + rows), n - 1)]
    return Scored(x, *(np.pad(v, (0, rows)) for v in (part.score, part.information, part.variance)))


def _by_rows(x: Any) -> Any:
    return x.tocsr() if sparse.issparse(x) else x
