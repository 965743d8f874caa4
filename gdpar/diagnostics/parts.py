"""The evidence for each group and each further parameter, as a problem of its own."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import stats

from gdpar.core.arrays import Array, mean_by
from gdpar.core.evidence import Evidence, Regressors
from gdpar.core.groupings import Grouping
from gdpar.model.families import get_family

ROWS_PER_TERM = 10


def rows_by_code(codes: Array) -> list[Array]:
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def by_group(evidence: Evidence) -> tuple[Evidence, Callable[[int], Evidence]]:
    """All rows with the groups' differences in the offset, and each group's rows by its code."""
    group, terms, theta = (
        evidence.table.group,
        evidence.regressors,
        evidence.theta - evidence.of_levels,
    )
    assert group is not None
    codes, n = group.codes, len(evidence)
    within = terms.x - mean_by(codes, terms.x, len(group))[codes]
    slopes = np.linalg.lstsq(within.T @ within, theta @ within)[0]
    beyond = theta - terms.x @ slopes
    references = mean_by(codes, beyond, len(group))[codes]
    offset = 0.0 if evidence.offset is None else evidence.offset
    differences = references if evidence.flexible else beyond
    rows_of = rows_by_code(codes)
    differences = differences + _pull_of_strays(evidence, rows_of)[codes]
    pooled = replace(evidence, offset=offset + differences - evidence.table.average(differences))
    # A group too small to refit Delta keeps the shared one.
    shared = replace(
        evidence,
        offset=offset + theta - references,
        regressors=Regressors.of(np.empty((n, 0)), []),
        flexible=False,
    )
    enough = ROWS_PER_TERM * (1 + (terms.penalty == 0).sum())
    sizes = np.bincount(codes, evidence.table.counts)
    return pooled, lambda code: (evidence if sizes[code] >= enough else shared).take(rows_of[code])


def _pull_of_strays(evidence: Evidence, rows_of: list[Array]) -> Array:
    """What to add to each group's reference so that it suits the group's bulk. A few wild rows
    move a fitted reference, and among all rows that would look like a break or a class."""
    family = get_family(evidence.family)
    if (
        family.discrete
        or family.has_zeros
        or "censored" in evidence.params
        or evidence.table.mass is not None
    ):
        return np.zeros(len(rows_of))
    residual = family.linked(evidence.y, evidence.params) - evidence.params["mu"]
    centres = [
        stats.trim_mean(residual[rows], 0.1) if len(rows) >= 30 else None for rows in rows_of
    ]
    usual = np.median([centre for centre in centres if centre is not None] or [0.0])
    return np.array([0.0 if centre is None else centre - usual for centre in centres])


def further_coordinates(evidence: Evidence) -> Iterator[tuple[str, Evidence]]:
    """Each modelled parameter but the mean, with an outcome whose mean is that parameter."""
    family, n = get_family(evidence.family), len(evidence)
    blank = replace(
        evidence, offset=None, further={}, unit_effects=None, flexible=False, separated=None
    )
    # The mean's levels may differ in these too, but have no fixed effects here.
    groupings = [Grouping(own.name, own.codes, own.size) for own in evidence.groupings]
    blank = replace(blank, groupings=groupings, absorbed={})
    if evidence.table.precision is not None and family.dispersion:  # its parameters hold them
        blank = replace(blank, table=replace(evidence.table, weights=None))
    if family.sets_zeros_apart and 0 < (zero := evidence.y == 0).sum() < n:
        chance = np.clip(np.exp(family.logpdf(np.zeros(n), evidence.params)), 1e-9, 1 - 1e-9)
        terms = evidence.further.get("zero", evidence.regressors)
        params = {"mu": np.log(chance / (1 - chance))}
        yield (
            "zero",
            replace(blank, family="bernoulli", y=zero * 1.0, params=params, regressors=terms),
        )
    for name, terms in evidence.further.items():
        if name != "zero":
            score = family.derivatives(evidence.y, evidence.params)[0][name]
            sd = 1 / float(np.std(score))
            theta = np.broadcast_to(evidence.params[name], n)
            params = {"mu": theta, "sigma": np.log(sd)}
            working = theta + sd * np.clip(score * sd, -4, 4)
            yield (
                name,
                replace(blank, family="gaussian", y=working, params=params, regressors=terms),
            )
