"""A change of variables under which the posterior is close to a standard normal.

It comes from the quadratic approximation at the penalised fit. Each pool is centred and scaled
by its conditional posterior *at the current draw of its sd*, which removes the funnel whether
the data say little or much about it. The sampler sees the Jacobian, so the posterior is exact
however rough the approximation.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gdpar.core.arrays import Array
from gdpar.model.normal_equations import Equations
from gdpar.model.solver import Likelihood, Solution
from gdpar.paths.bayes.priors import Free, Pool


@dataclass(frozen=True)
class Stage:
    """What the likelihood says about one pool, given all the unknowns before it."""

    size: int
    information: Array
    score: Array
    cross: Array


@dataclass(frozen=True)
class Point:
    """The unknowns at one draw, or along leading axes at many."""

    free: Any
    """Less their origins."""
    log_sds: Any
    pools: list[Any]
    state: Any
    log_jacobian: Any


@dataclass(frozen=True)
class Whitening:
    free: int
    mean: Array
    root: Array
    origin: Array
    basis: Array
    """Carries the free unknowns and the smooths' to the state."""
    dense: int
    """How many unknowns `basis` takes."""
    stages: list[Stage]
    log_sd: Array
    log_sd_scale: Array
    stretch: Array
    """The free unknowns' relative variances: a constant, then a slope on each pool's."""
    group_place: Array | None
    """For each entry of the state, its group's place among the unknowns, or -1."""

    @property
    def size(self) -> int:
        return self.free + sum(1 + stage.size for stage in self.stages)

    def point(self, z: Any, xp: Any = np) -> Point:
        """`xp` is NumPy or `pytensor.tensor`."""
        free = z[..., : self.free] @ self.root
        if not self.stages:
            free = self.mean + free
            return Point(free, None, [], self.origin + free, 0.0)
        at = self.free + len(self.stages)
        log_sds = self.log_sd + self.log_sd_scale * z[..., self.free : at]
        variance = self.stretch[0] + xp.exp(2 * log_sds) @ self.stretch[1:]
        values = free = self.mean + free * xp.sqrt(variance)
        pools, log_jacobian = [], xp.log(variance).sum(axis=-1) / 2
        for k, stage in enumerate(self.stages):
            precision = stage.information + xp.exp(-2 * log_sds[..., k, None])
            noise = z[..., at : at + stage.size] * xp.sqrt(precision)
            pools.append((stage.score - values @ stage.cross + noise) / precision)
            values = xp.concatenate([values, pools[-1]], axis=-1)
            log_jacobian = log_jacobian - xp.log(precision).sum(axis=-1) / 2
            at += stage.size
        change = values[..., : self.dense] @ self.basis
        if self.group_place is not None:
            change = change + values[..., self.group_place] * (self.group_place >= 0)
        return Point(free, log_sds, pools, self.origin + change, log_jacobian)


def curvature(model: Likelihood, solution: Solution) -> Equations:
    """The log likelihood's gradient and information at the penalised fit."""
    params = model.params(solution.state, solution.unit_effects)
    scores, information = model.family.derivatives(model.y, params)
    if model.weights is not None:
        scores = {name: model.weights * value for name, value in scores.items()}
        information = {pair: model.weights * value for pair, value in information.items()}
    return Equations.of(model.jacobians(solution.state), scores, information, model.unit, {})


def whiten(local: Equations, solution: Solution, free: list[Free], pools: list[Pool]) -> Whitening:
    """Integrate the pools out from last to first, keeping each one's conditional on the way."""
    origin, basis, group_place = _layout(len(solution.state), free, pools)
    offset = solution.state - origin
    information = basis @ local.information @ basis.T
    score = basis @ (local.gradient + local.information @ offset)
    stages: list[Stage] = []
    variances: list[float] = []
    for pool in reversed(pools):
        if pool.kind == "unit":
            own, cross = np.maximum(local.unit_information, 0), basis @ local.unit_cross.T
            score = score + cross @ solution.unit_effects
            pull = local.unit_gradient + local.unit_cross @ offset + own * solution.unit_effects
        else:
            kept = len(score) - (pool.entries.stop - pool.entries.start)
            block, cross, pull = information[kept:, kept:], information[:kept, kept:], score[kept:]
            information, score = information[:kept, :kept], score[:kept]
            if pool.kind == "smooth":  # its prior is the same in every rotation
                turn = np.linalg.eigh(block)[1]
                turn *= np.where(turn.sum(axis=0) < 0, -1, 1)
                block, cross, pull = turn.T @ block @ turn, cross @ turn, pull @ turn
                basis[kept : kept + len(turn)] = turn.T @ basis[kept : kept + len(turn)]
                stages = [_turned(stage, kept, turn) for stage in stages]
            own = np.maximum(np.diag(block), 0)
        # An sd estimated at zero is in truth uncertain by about this much.
        variance = pool.sd**2 + 1 / (np.linalg.norm(own) + pool.prior.scale**-2)
        if pool.kind == "unit":
            share = cross / (own + 1 / variance)
        else:
            np.fill_diagonal(block := block.copy(), own + 1 / variance)
            share = np.linalg.solve(block, cross.T).T
        information, score = information - share @ cross.T, score - share @ pull
        stages.insert(0, Stage(len(own), own, pull, cross))
        variances.insert(0, float(variance))

    precision = np.array([unknown.prior.scale**-2 for unknown in free])
    prior_mean = np.array([unknown.prior.mean - unknown.origin for unknown in free])
    root = _inverse_root(information + np.diag(precision))
    covariance = root.T @ root
    known = [
        ((s.information * v / (1 + s.information * v)) ** 2) for s, v in zip(stages, variances)
    ]
    dense = len(basis) - int((group_place >= 0).sum())
    return Whitening(
        len(free),
        covariance @ (score + precision * prior_mean),
        root,
        origin,
        basis[:dense],
        dense,
        stages,
        np.log(variances) / 2,
        np.array([(1 + 2 * shares.sum()) ** -0.5 for shares in known]),
        _stretch(covariance, stages, variances),
        group_place if dense < len(basis) else None,
    )


def _layout(size: int, free: list[Free], pools: list[Pool]) -> tuple[Array, Array, Array]:
    """The state where all unknowns are zero, and how each unknown but the units moves it."""
    origin, moves = np.zeros(size), np.zeros((len(free), size))
    for move, unknown in zip(moves, free):
        origin[unknown.entries], move[unknown.entries] = unknown.origin, 1
    group_place = np.full(size, -1)
    for pool in pools:
        entries = np.arange(size)[pool.entries]
        if pool.kind == "group":
            group_place[entries] = len(moves) + np.arange(len(entries))
        moves = np.vstack([moves, entries[:, None] == np.arange(size)])
    return origin, moves, group_place


def _turned(stage: Stage, first: int, turn: Array) -> Stage:
    """The stage after a rotation of some of the unknowns that it depends on."""
    cross, rows = stage.cross.copy(), slice(first, first + len(turn))
    cross[rows] = turn.T @ cross[rows]
    return replace(stage, cross=cross)


def _inverse_root(precision: Array) -> Array:
    """Symmetric in standardised units, so that each coordinate stays close to one unknown."""
    scale = np.abs(np.diag(precision)) ** -0.5
    values, vectors = np.linalg.eigh(precision * np.outer(scale, scale))
    return np.asarray(vectors / np.sqrt(np.maximum(np.abs(values), 1e-12)) @ vectors.T * scale)


def _stretch(covariance: Array, stages: list[Stage], variances: list[float]) -> Array:
    """With few groups or units, their population's mean is only as certain as their sd is small."""
    slopes, own = np.zeros((len(stages), len(covariance))), np.diag(covariance)
    for slope, stage, variance in zip(slopes, stages, variances):
        with_pool = -stage.cross.T @ covariance / (stage.information + 1 / variance)[:, None]
        slope[:] = ((with_pool / variance) ** 2).sum(axis=0) / own
        covariance = np.vstack([covariance, with_pool])
    return np.vstack([np.maximum(1 - np.array(variances) @ slopes, 1e-6), slopes])
