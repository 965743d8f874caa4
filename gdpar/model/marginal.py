"""A likelihood solved with its groupings' effects taken out, by the method that suits them."""

import numpy as np

from gdpar.core.arrays import Array
from gdpar.model import incidental, laplace, quadrature
from gdpar.model.likelihood import Likelihood
from gdpar.model.solver import Control, Solution, solve

ROUGH = Control(tolerance=1e-2, sweeps=1)
"""Enough to start from, and to show separation."""


def fit(model: Likelihood, start: Array | None = None) -> Solution:
    """The joint mode of coefficients and effects is far off where a level holds little information,
    as a few yes/no rows do. It serves as it is for one intercept under a symmetric law."""
    effects, family = model.effects, model.family
    if effects is None:
        return solve(model, start)
    if effects.is_intercept:
        joint = solve(model, start)
        return joint if family.symmetric or not usable(joint) else quadrature.fit(model, joint)
    if not effects.random:
        joint = solve(model, start)
        return incidental.corrected(model, joint) if family.incidental and usable(joint) else joint
    smooths = any(ridge.value is None for ridge in model.ridges)
    joint = solve(model, start, control=None if smooths else ROUGH)
    return laplace.fit(model, joint) if usable(joint) else joint


def usable(solution: Solution) -> bool:
    """Whether it converged, but for any minority of rows that its terms separate."""
    separated = solution.separated
    return not solution.trouble or bool(separated is not None and separated.mean() <= 0.5)


def loglik(model: Likelihood, state: Array, values: Array, variance: float) -> float:
    """At the roots of the model's effects, given their values and mean posterior variance."""
    effects = model.effects
    assert effects is not None
    if not effects.is_intercept or model.family.symmetric:
        with np.errstate(all="ignore"):  # trial steps may overflow
            mode = laplace.mode_of(model, state, effects, values)
        return mode.height - mode.precision.logdet / 2
    params = model.params(state)
    unit = model.family.stride(params)
    marginal = quadrature.integrated(model, variance / unit**2, unit)
    sd = effects.roots[0].item() / unit
    return float(np.sum(marginal.family.logpdf(model.y, params | {quadrature.SD: sd})))
