"""References in sliding windows of time, each at the pooled covariate distribution."""

from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed

from gdpar.core.arrays import Array
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.estimation.populations import likelihood_of
from gdpar.model.families import get_family
from gdpar.model.likelihood import Likelihood
from gdpar.model.problem import multipliers
from gdpar.model.solver import solve


@dataclass(frozen=True)
class Windows:
    start: Array
    stop: Array
    """Rows. Each window overlaps the next by half."""
    reference: Array
    se: Array

    @property
    def middle(self) -> Array:
        return (self.start + self.stop) // 2


def window_edges(time: Array, windows: int) -> tuple[Array, int]:
    """The rows that cut time into blocks, and how many blocks make a window."""
    blocks = int(np.clip(len(time) // 5, 2, windows + 1))
    wanted = time[np.linspace(0, len(time), blocks, endpoint=False).astype(int)]
    edges = np.append(np.unique(np.searchsorted(time, wanted)), len(time))
    return edges, 2 if len(edges) > min(blocks, 12) else 1


def window_references(evidence: Evidence, plan: Plan, n_jobs: int = 1) -> Windows:
    """Drift in the covariates moves no reference here, since the columns keep their centring."""
    assert evidence.table.time
    edges, span = window_edges(evidence.table.time.codes, plan.windows)
    start, stop = edges[:-span], edges[span:]
    terms = evidence.regressors
    family, n = get_family(evidence.family), len(evidence)
    params = evidence.params
    if evidence.unit_effects is not None:
        params = params | {"mu": params["mu"] + evidence.unit_effects}
    scores, information = family.derivatives(evidence.y, params)
    score, plain = scores["mu"], terms.penalty == 0
    # A censored row holds less than the family's information.
    weight = (
        np.maximum(information["mu", "mu"], 0)
        if "censored" in params
        else np.broadcast_to(family.weight(params), n)
    )
    if (multiplier := multipliers(evidence.table, family)) is not None:
        score, weight = score * multiplier, weight * multiplier
    pulls, grams = [], []
    for rows in map(slice, edges[:-1], edges[1:]):
        x = np.column_stack([np.ones(rows.stop - rows.start), terms.x[rows][:, plain]])
        pulls.append(score[rows] @ x)
        grams.append((x.T * weight[rows]) @ x)
    pull, gram = (
        sum(np.array(v)[k : len(v) - span + 1 + k] for k in range(span)) for v in (pulls, grams)
    )
    # One row's worth of ridge holds a slope that a window cannot see at its pooled value.
    prior = weight.sum() / evidence.table.size * np.diag(np.arange(1 + plain.sum()) > 0)
    covariance = np.linalg.inv(gram + prior)
    reference = evidence.reference + np.einsum("wj,wj->w", covariance[:, 0], pull)
    if plan.window_refit == "full":
        spans = map(slice, start, stop)
        models = (likelihood_of(evidence, rows, terms.x[rows], terms.penalty) for rows in spans)
        reference = np.array(Parallel(n_jobs)(delayed(_refit)(model) for model in models))
    counts = 1.0 if evidence.table.counts is None else evidence.table.counts
    dispersion = np.sum(score**2 / counts) / weight.sum()
    return Windows(start, stop, reference, np.sqrt(dispersion * covariance[:, 0, 0]))


def _refit(model: Likelihood) -> float:
    fit = solve(model)
    return np.nan if fit.trouble else float(fit.state[0])
