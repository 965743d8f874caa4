"""The residuals behind the residual and QQ plots."""

import numpy as np

from gdpar.core.arrays import spread_over, take
from gdpar.core.evidence import Evidence
from gdpar.core.traces import ResidualTrace
from gdpar.diagnostics.null.sample import telling
from gdpar.model.families import get_family

MOST_POINTS = 2_000


def residual_trace(evidence: Evidence) -> ResidualTrace:
    """Randomised quantile residuals (Dunn and Smyth, 1996), given any random effects. They are
    standard normal if the user's model is right, whatever its family."""
    family, counts = get_family(evidence.family), evidence.table.counts
    shown = telling(evidence) | (family.sets_zeros_apart & (evidence.y == 0))
    rows = spread_over(shown * (1 if counts is None else counts), MOST_POINTS)
    params = take(evidence.params, rows)
    effects = np.zeros(len(rows)) if evidence.unit_effects is None else evidence.unit_effects[rows]
    params["mu"] = params["mu"] + effects
    shares = np.random.default_rng(0).random(len(rows))
    return ResidualTrace(params["mu"], family.quantile_residuals(evidence.y[rows], params, shares))
