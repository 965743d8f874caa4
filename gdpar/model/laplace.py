"""Any random effects integrated out of the likelihood, by Laplace's approximation.

    log L = l(state, u) - v'v / 2 - log|H| / 2

at the effects' mode, where H is their precision. This is lme4's objective. For a Gaussian it is
exact, and the mean's coefficients are integrated out too, which is REML. The state and the roots
are found by BFGS with exact gradients. No root is bounded: a variance of zero is a smooth minimum.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize

from gdpar.core.arrays import Array, Params
from gdpar.model.families.base import Information
from gdpar.model.likelihood import Likelihood
from gdpar.model.normal_equations import Elimination, Equations, inverse_of
from gdpar.model.solver import Solution, hold_at_bounds
from gdpar.stats.effects import Effects, of_eigenvalues
from gdpar.stats.elimination import Precision
from gdpar.stats.influence import root_of

TOLERANCE, USABLE = 2e-3, 0.1
"""How far from the optimum a fit should end, and may end, in standard errors."""
SMALLEST_ROOT = 1e-6


@dataclass(frozen=True)
class Mode:
    """The likeliest effects, given the state and the roots."""

    values: Array
    params: Params
    scores: Params
    information: Information
    precision: Precision
    height: float
    """The joint log density there."""


def mode_of(model: Likelihood, state: Array, effects: Effects, values: Array) -> Mode:
    """By Newton's steps from some `values`."""
    family, known = model.family, model.params(state)
    derivatives = family.derivatives if family.symmetric else family.observed

    def at(values: Array) -> tuple[Params, float]:
        params = known | {"mu": known["mu"] + effects.on_rows(values)}
        return params, model.loglik(params) - float(np.sum(effects.standardised(values) ** 2)) / 2

    (params, height), precision = at(values), None
    for _ in range(200):
        scores, information = map(model.weighted, derivatives(model.y, params))
        if precision is None or not family.symmetric:  # else the weights stay as they are
            try:
                precision = Precision(effects, information["mu", "mu"])
            except np.linalg.LinAlgError:  # far from the mode, the density may bend upward
                precision = Precision(effects, np.abs(information["mu", "mu"]))
        gradient = effects.totals(scores["mu"]) - effects.prior_pull(values)
        change = precision.solve(gradient)
        if (decrement := change @ gradient) < 1e-11:
            break
        for length in 0.5 ** np.arange(30):
            params, reached = at(values + length * change)
            if reached > height or decrement < 1e-5:
                break
        values, height = values + length * change, reached
    assert precision is not None
    return Mode(values, params, scores, information, precision, height)


def information_slopes(model: Likelihood, mode: Mode) -> Params:
    """Of each row's information about its mean, by each parameter that moves it."""
    params, family = mode.params, model.family
    if family.symmetric:

        def weight(name: str, by: float) -> Any:
            return family.weight(params | {name: params[name] + by})

        others = family.parameters[1:]
        return model.weighted({k: (weight(k, 1e-4) - weight(k, -1e-4)) / 2e-4 for k in others})
    # Third derivatives can be taken in any order, so one pair of steps gives them all.
    step = 3e-3 * family.stride(params)
    up, down = (
        family.observed(model.y, params | {"mu": params["mu"] + by})[1] for by in (step, -step)
    )
    return model.weighted({b: (up[a, b] - down[a, b]) / (2 * step) for a, b in up if a == "mu"})


class _Objective:
    """On coordinates in which it is close to half a sum of squares."""

    def __init__(self, model: Likelihood, joint: Solution) -> None:
        assert joint.step and joint.step.eliminated and joint.effects
        self.model, self.joint, self.values = model, joint, joint.values
        self.axes = root_of(joint.covariance)
        roots, self.scales = {}, {}
        for k in joint.effects.random:
            root, pattern = joint.effects.roots[k], joint.effects.groupings[k].pattern
            inverse = np.linalg.inv(root)
            information = inverse.T @ joint.step.eliminated.precision.information[k] @ inverse
            # A root of zero is always a stationary point, so the search starts clear of it.
            least = 0.1 / information.mean(axis=0).max()
            covariance = of_eigenvalues(root @ root.T, lambda own: np.maximum(own, least))  # noqa: B023
            roots[k] = np.linalg.cholesky(covariance * pattern)
            known = np.einsum("ab,jac,cb->jb", roots[k], information, roots[k]).clip(0)
            known = known / (1 + known)
            self.scales[k] = np.tril(pattern) / np.sqrt(
                1 + known.T @ known * (1 + np.eye(len(root)))
            )
        self.start = joint.effects.with_roots(roots)
        self.size = len(joint.state) + sum(map(np.count_nonzero, self.scales.values()))
        self.latest: tuple[Array, Mode] | None = None

    def place(self, point: Array) -> tuple[Array, Effects]:
        size, roots = len(self.axes), {}
        rest = point[size:]
        for k, scale in self.scales.items():
            own, rest = np.split(rest, [np.count_nonzero(scale)])
            stretch = np.eye(len(scale))
            stretch[scale > 0] += own * scale[scale > 0]
            diagonal = stretch.diagonal()
            np.fill_diagonal(
                stretch, np.copysign(np.maximum(abs(diagonal), SMALLEST_ROOT), diagonal)
            )
            roots[k] = self.start.roots[k] @ stretch
        return self.joint.state + self.axes @ point[:size], self.start.with_roots(roots)

    def __call__(self, point: Array) -> tuple[float, Array]:
        try:
            value, gradient = self._evaluate(point)
        except np.linalg.LinAlgError:
            value, gradient = np.nan, point
        if np.isfinite(value) and np.isfinite(gradient).all():
            return -value, -gradient
        self.values = self.joint.values
        return np.inf, point

    def _evaluate(self, point: Array) -> tuple[float, Array]:
        model, penalty = self.model, self.joint.penalty
        wanted, effects = self.place(point)
        state = model.within_bounds(wanted)
        mode = mode_of(model, state, effects, self.values)
        self.values, self.latest = mode.values, (point.copy(), mode)
        precision, jacobians = mode.precision, model.jacobians(state)
        logdet, row_variances = precision.logdet, precision.row_variances
        covariances = precision.covariances
        if model.family.symmetric:
            mean, at = jacobians["mu"], model.slices["mu"]
            only = {("mu", "mu"): precision.weights}
            equations = Equations.of({"mu": mean}, mode.scores, only, effects, {})
            share = precision.solve(equations.cross)
            reduced = equations.information + np.diag(penalty[at]) - equations.cross.T @ share
            covariance = inverse_of(reduced)
            logdet += np.linalg.slogdet(reduced)[1]
            covariances = Elimination(precision, share, mode.values, 0 * mode.values).covariances(
                covariance
            )
            row_variances = row_variances + mean.leverage(covariance, effects, share)
        # How the determinant moves with each parameter, directly and through the mode.
        pulls = {k: -row_variances * v / 2 for k, v in information_slopes(model, mode).items()}
        skew = precision.solve(effects.totals(pulls["mu"])) if "mu" in pulls else 0 * mode.values
        moved, parts = effects.on_rows(skew), []
        for name, jacobian in jacobians.items():
            through = mode.information.get(("mu", name), 0.0) * moved
            parts.append(jacobian.pull(mode.scores[name] + pulls.get(name, 0.0) - through))
        gradient = [(np.concatenate(parts) - penalty * state) * (state == wanted) @ self.axes]
        standardised, skews = effects.standardised(mode.values), effects.standardised(skew)
        for k, scale in self.scales.items():
            v, own = (
                part[effects.slices[k]].reshape(-1, len(scale)) for part in (standardised, skews)
            )
            excess = v.T @ (v + own) + own.T @ v + covariances[k].sum(axis=0)
            excess -= len(v) * np.eye(len(scale))
            by_root = self.start.roots[k].T @ np.linalg.solve(effects.roots[k].T, excess)
            gradient.append((by_root * scale)[scale > 0])
        value = mode.height - penalty @ state**2 / 2 - logdet / 2
        return float(value), np.concatenate(gradient)

    def from_roots(self, point: Array, gradient: Array, covariance: Array) -> Any:
        """The covariance that the roots' own uncertainty passes on to the state."""
        size = len(self.axes)
        if self.model.family.symmetric:  # they are orthogonal
            return 0.0
        steps = 0.05 * np.eye(self.size)[size:]
        hessian = np.array([(self(point + step)[1] - gradient) / 0.05 for step in steps])
        cross = np.linalg.solve(self.axes.T, hessian[:, :size].T)
        follows = covariance @ cross
        left = (hessian[:, size:] + hessian[:, size:].T) / 2 - cross.T @ follows
        return follows @ of_eigenvalues(left, lambda own: 1 / np.maximum(own, 0.1)) @ follows.T


def fit(model: Likelihood, joint: Solution) -> Solution:
    """From the joint mode of coefficients and effects."""
    model = model.holding(joint.penalty)
    with np.errstate(all="ignore"):
        objective = _Objective(model, joint)
        options = {"gtol": TOLERANCE, "maxiter": 300}
        found = optimize.minimize(
            objective, np.zeros(objective.size), jac=True, method="BFGS", options=options
        )
        if not np.isfinite(found.fun) or np.abs(found.jac).max() > USABLE:
            return replace(joint, trouble="no convergence", separated=None)
        assert objective.latest is not None
        if not np.array_equal(objective.latest[0], found.x):
            objective(found.x)
        mode, state = objective.latest[1], model.within_bounds(objective.place(found.x)[0])
        equations = Equations.of(
            model.jacobians(state), mode.scores, mode.information, model.effects, {}
        )
        hold_at_bounds(equations, model, state, joint.penalty)
        try:
            step = equations.solve(state, joint.penalty, mode.values, mode.precision)
        except np.linalg.LinAlgError:
            return replace(joint, trouble="no convergence", separated=None)
        added = objective.from_roots(found.x, found.jac, step.covariance)
    return replace(
        joint,
        state=state,
        covariance=step.covariance,
        effects=mode.precision.effects,
        values=mode.values,
        step=step,
        from_roots=added,
    )
