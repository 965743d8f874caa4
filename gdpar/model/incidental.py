"""The bias that fixed effects bring when each is estimated from a few rows.

To first order, each row's score for a parameter k is short by

    h (I_k s + I_k' / 2),

where h is the variance of its fixed effects, s its score for the mean, I_k its information between
the mean and k, and the prime a derivative by the mean (Hahn and Newey, 2004).
"""

from dataclasses import replace

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.model.laplace import Mode, information_slopes, mode_of
from gdpar.model.likelihood import Likelihood
from gdpar.model.normal_equations import Equations
from gdpar.model.solver import Solution, hold_at_bounds

MOST_STEPS = 100


def _shortfalls(model: Likelihood, mode: Mode) -> Params:
    variance, mass = mode.precision.row_variances, mode.precision.effects.mass
    variance = variance if mass is None else variance * (mass > 0)  # infinite levels have no say
    # The fit has taken its leverage from each score.
    weights = 1.0 if model.weights is None else model.weights
    left = np.clip(1 - variance * mode.information["mu", "mu"] / weights, 0.25, 1)
    score = mode.scores["mu"] / weights / left
    # Only the information's random part goes with the score. Under a canonical link there is none.
    random = dict(mode.information)
    if model.family.discrete:
        random["mu", "mu"] = random["mu", "mu"] - weights * model.family.weight(mode.params)
    return {
        name: variance * (random["mu", name] * score + slope / 2)
        for name, slope in information_slopes(model, mode).items()
    }


def _moved(mode: Mode, scores: Array) -> Array:
    """How far each row's mean would move for these scores, by the effects and one reference."""
    precision, weights = mode.precision, mode.information["mu", "mu"]
    effects = precision.effects
    own, follows = (effects.on_rows(precision.solve(effects.totals(v))) for v in (scores, weights))
    return np.asarray(own + (1 - follows) * (scores @ (1 - follows)) / (weights @ (1 - follows)))


def corrected(model: Likelihood, joint: Solution) -> Solution:
    """With the shortfalls added to the scores of the slopes and of the other parameters. Given
    those, the effects and the reference remain the likeliest."""
    assert joint.effects is not None
    model, state, values = model.holding(joint.penalty), joint.state, joint.values
    length, before = 1.0, np.inf
    with np.errstate(all="ignore"):
        for _ in range(MOST_STEPS):
            try:
                mode = mode_of(model, state, joint.effects, values)
                short, information = _shortfalls(model, mode), mode.information
                moved = _moved(mode, short["mu"])
                scores = mode.scores | {
                    name: mode.scores[name] + own - moved * information["mu", name]
                    for name, own in short.items()
                }
                jacobians = model.jacobians(state)
                equations = Equations.of(jacobians, scores, information, model.effects, {})
                hold_at_bounds(equations, model, state, joint.penalty)
                step = equations.solve(state, joint.penalty, mode.values, mode.precision)
            except np.linalg.LinAlgError:
                break
            if step.decrement < 1e-5:
                return replace(
                    joint, state=state, covariance=step.covariance, values=mode.values, step=step
                )
            assert step.eliminated is not None
            length, before = length / 2 if step.decrement > before else length, step.decrement
            change = (
                step.change
                * length
                / max(np.abs(step.change[model.slices["mu"].stop :]).max(initial=0), 1)
            )
            state, values = (
                model.within_bounds(state + change),
                mode.values - step.eliminated.share @ change,
            )
    return replace(joint, trouble="no convergence", separated=None)


def reference_bias(model: Likelihood, solution: Solution) -> float:
    """The mean bias of the fixed effects, which their reference has too."""
    effects = solution.effects
    if effects is None or not effects.has_fixed or model.family.symmetric:
        return 0.0
    with np.errstate(all="ignore"):
        mode = mode_of(model, solution.state, effects, solution.values)
        return -float(
            np.average(_moved(mode, _shortfalls(model, mode)["mu"]), weights=effects.mass)
        )
