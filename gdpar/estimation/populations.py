"""The consequence of a finding: each population's reference in the user's own model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gdpar.core.arrays import Array, mean_by, take
from gdpar.core.evidence import Evidence
from gdpar.core.groupings import Grouping, lies_within, with_unit
from gdpar.core.records import Estimate, Population
from gdpar.core.table import Table
from gdpar.core.ties import Ties
from gdpar.model import marginal
from gdpar.model.families import get_family
from gdpar.model.likelihood import Likelihood, Ridge
from gdpar.model.predictor import Predictor
from gdpar.model.problem import multipliers
from gdpar.model.robust import of_means, robust_covariance
from gdpar.model.solver import Control, solve
from gdpar.stats.effects import Effects
from gdpar.stats.intervals import Marginals, pooled_df

MOST_COEFFICIENTS = 6
EM_STEPS, MOST_REFINED = 6, 20_000


def likelihood_of(
    evidence: Evidence,
    rows: Any,
    x: Array,
    penalty: Array,
    group: Array | None = None,
    weights: Array | None = None,
    groupings: Sequence[Grouping] = (),
) -> Likelihood:
    """The user's family on some rows, with the given columns and groupings for its mean. Any other
    fixed effects stay as they are.

    The other parameters keep their pattern over the rows, and only their level is refitted.
    A trace of ridge carries the fit past a factor level that these rows lack.
    """
    family, y, params = get_family(evidence.family), evidence.y[rows], take(evidence.params, rows)
    offset = 0.0 if evidence.offset is None else evidence.offset[rows]
    for name in evidence.absorbed.keys() - {own.name for own in groupings if own.fixed}:
        kept = evidence.absorbed[name]
        if group is None:
            offset = offset + (kept - np.average(kept, weights=evidence.mass))[rows]
        else:  # its levels make up the populations, so their means are part of the references
            offset = offset + kept[rows] - mean_by(group, kept[rows], group.max() + 1)[group]
    predictors = {"mu": Predictor(x, group, 1 if group is None else int(group.max()) + 1, offset)}
    for name in family.parameters[1:]:
        pattern = params[name] - np.mean(params[name])
        predictors[name] = Predictor(np.empty((len(y), 0)), offset=pattern)
    faint = 1e-6 * float(np.mean(family.weight(evidence.params)))
    ridges = [Ridge("mu", slice(0, x.shape[1]), penalty + faint)] if x.shape[1] else []
    share = 1 if weights is None else weights
    if (own := multipliers(evidence.table, family)) is not None:
        weights = own[rows] * share
    fixed = {k: np.broadcast_to(v, len(y)) for k, v in params.items() if k not in family.parameters}
    mass = evidence.mass[rows] * share
    return Likelihood(family, y, predictors, fixed, weights, Effects.of([*groupings], mass), ridges)


@dataclass(frozen=True)
class Division:
    """Rows divided into populations, for certain or by probability."""

    labels: list[str]
    membership: Array
    """Each row's population, or chances by population and row. A stray row may belong to none."""
    changed: tuple[int, ...] = ()
    """Which of the plain terms have a coefficient for each population."""
    individual: Array | None = None
    """Where whole levels of a grouping belong to a population: each row's level."""
    uncertainty: Any = 1.0
    """How much doubt about membership widens each reference's standard error."""
    local: Array | None = None
    """Which of the user's columns stand at each population's own mean, and not the pooled one."""
    within: Array | None = None
    """Further columns, for what changes within the populations. They too stand at own means."""


def in_own_family(evidence: Evidence, chances: Array, prior: Array) -> Array:
    """Memberships of classes of counts, refined by EM in the user's family with a dispersion. The
    battery's latent scale only approximates a count's law, which would bias the references."""
    family = get_family(evidence.family)
    wider, terms = get_family(family.overdispersed or family.name), evidence.regressors
    some = np.arange(0, len(evidence), 1 + len(evidence) // MOST_REFINED)
    label, rows = np.repeat(np.arange(len(chances)), len(some)), np.tile(some, len(chances))
    params = dict.fromkeys(wider.parameters, 0.0) | evidence.params
    model = likelihood_of(
        replace(evidence, family=wider.name, params=params),
        rows,
        terms.x[rows],
        terms.penalty,
        label,
    )
    own, state = 1.0 if model.weights is None else model.weights, None
    for _ in range(EM_STEPS):
        fit = solve(
            replace(model, weights=own * chances[label, rows]),
            state,
            control=Control(tolerance=1e-2),
        )
        if fit.trouble:
            break
        state, k = fit.state, len(chances)
        mu = terms.x @ state[k : k + terms.x.shape[1]] + (
            0.0 if evidence.offset is None else evidence.offset
        )
        rest = {
            name: params[name] - np.mean(take(params, rows)[name]) + state[model.slices[name].start]
            for name in wider.parameters[1:]
        }
        joint = [
            wider.logpdf(evidence.y, params | rest | {"mu": mu + level}) for level in state[:k]
        ]
        chances = special.softmax(np.log(prior + 1e-300) + joint, axis=0)
    return chances


def describe(evidence: Evidence, division: Division) -> list[Population]:
    """One joint fit, in which a row counts toward each population by its membership."""
    terms, table, k = evidence.regressors, evidence.table, len(division.labels)
    likeliest = label = division.membership
    rows, weights = np.arange(len(evidence)), np.ones(len(evidence))
    if division.membership.ndim > 1:
        label, rows = np.nonzero(division.membership > 1e-3)
        likeliest, weights = likeliest.argmax(axis=0), likeliest[label, rows].astype(float)
    plain = np.flatnonzero(terms.penalty == 0)
    changed = plain[list(division.changed)]
    own = [terms.x[rows][:, changed] * (label == j)[:, None] for j in range(1, k) if len(changed)]
    within = np.empty((len(rows), 0)) if division.within is None else division.within[rows]
    x = np.hstack([terms.x[rows], *own, within])
    if division.local is not None:
        further = np.ones(within.shape[1], bool)
        local = np.concatenate([division.local, np.tile(division.local[changed], k - 1), further])
        x[:, local] -= mean_by(label, x[:, local], k)[label]
    penalty = np.append(terms.penalty, np.zeros(x.shape[1] - len(terms.penalty)))
    groupings = _groupings(evidence, division, rows, label)
    model = likelihood_of(evidence, rows, x, penalty, label, weights, groupings)
    fit = marginal.fit(model)
    shared = fit.state[k : k + len(terms.penalty)]
    extra = fit.state[k + len(shared) : k + x.shape[1] - within.shape[1]].reshape(
        k - 1, len(changed)
    )
    slopes = np.tile(shared, (k, 1))
    slopes[1:, changed] += extra
    shown = (
        changed if len(changed) else _moved(evidence, shared, np.diag(fit.covariance)[k:], plain)
    )
    sizes = np.bincount(likeliest, table.counts, k)
    shares = np.bincount(likeliest, table.mass, k) / table.total
    variance, df = fit.covariance.diagonal()[:k], np.full(k, np.inf)
    if evidence.robust and marginal.usable(fit):
        found = robust_covariance(model, fit, Ties.of(table, rows), [])
        # Scores that are weighted by memberships vary less than those of known members would.
        least = variance * bool((weights < 1).any())
        variance, df = np.maximum(found.variance[:k], least), found.df[:k]
    # A reference is a population's mean, so the sampling of x adds to its uncertainty.
    timed = sum(evidence.absorbed[own.name] for own in evidence.timed_levels)
    deltas = slopes * ~evidence.time_terms @ terms.x.T + evidence.of_levels - timed
    drawn = of_means(
        list(deltas if evidence.separated is None else deltas * ~evidence.separated), table
    )
    parts = np.array([division.uncertainty**2 * variance, drawn.variance])
    df = np.array([pooled_df(own, np.array(both)) for own, *both in zip(parts.T, df, drawn.df)])
    references = Marginals(fit.state[:k], np.sqrt(parts.sum(axis=0)), df)
    figures = zip(references.estimate, references.se, *references.limits())
    return [
        Population(
            label=division.labels[j],
            rows=int(sizes[j]),
            share=shares[j],
            reference=Estimate(estimate=estimate, se=se, lower=lower, upper=upper),
            coefficients={
                terms.names[c]: slopes[j, c] / terms.scale[c] for c in shown[:MOST_COEFFICIENTS]
            },
        )
        for j, (estimate, se, lower, upper) in enumerate(figures)
    ]


def _groupings(evidence: Evidence, division: Division, rows: Array, label: Array) -> list[Grouping]:
    """A level that may belong to either of two populations has an effect in each."""
    table, groupings, found = evidence.table, evidence.groupings, []
    if table.unit and table.weight_kind != "sampling":
        groupings = with_unit(groupings, table.unit.name, table.unit.codes)
    for whole in groupings:
        own = whole.take(rows)
        if division.individual is not None and lies_within(whole.codes, division.individual):
            own = replace(own, codes=own.codes * len(division.labels) + label)
        if not (own.fixed and lies_within(own.codes, label)):
            found.append(own.compact())
    return found


def labelled(table: Table, codes: Array, names: list[str], title: str) -> pd.Series:
    """Each row's population by name, on the user's index."""
    return table.series(pd.Categorical.from_codes(codes, names, ordered=True), title)


def _moved(evidence: Evidence, shared: Array, variance: Array, plain: Array) -> Array:
    """The shared coefficients that the division moves clearly away from the pooled ones."""
    if evidence.flexible or not len(plain):
        return plain[:0]
    x = evidence.regressors.x[:: 1 + len(evidence) // 5000]
    theta = (evidence.theta - evidence.of_levels)[:: 1 + len(evidence) // 5000]
    pooled = np.linalg.lstsq(x - x.mean(axis=0), theta - theta.mean())[0][plain]
    shift = np.abs(shared[plain] - pooled)
    return plain[(shift > 3 * np.sqrt(variance[plain])) & (shift > 0.15 * np.abs(pooled))]
