"""A change of variables under which the posterior is close to a standard normal.

It comes from the quadratic approximation at the penalised fit. Each pool is centred and scaled
by its conditional posterior *at the current draw of its sd*, which removes the funnel whether
the data say little or much about it. The sampler sees the Jacobian, so the posterior is exact
however rough the approximation.
"""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from gdpar.core.arrays import Array, dense_of
from gdpar.model.likelihood import Likelihood
from gdpar.model.normal_equations import Equations
from gdpar.model.solver import Solution
from gdpar.paths.bayes.priors import Free, Pool
from gdpar.paths.bayes.stages import Matrix, Stage, partial_correlations
from gdpar.stats.effects import of_eigenvalues


@dataclass(frozen=True)
class Point:
    """The unknowns at one draw, or along leading axes at many."""

    free: Any
    """Less their origins."""
    log_sds: Any
    """Of each column of each pool."""
    partials: Any
    roots: list[Matrix]
    standardised: list[Any]
    """Standard normal under the prior."""
    pools: list[list[Any]]
    """Each one's effects, by column."""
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
    centre: Array
    scale: Array
    """These two are of the log sds, and then of the partial correlations' inverse tanh."""
    stretch: Array
    """The free unknowns' relative variances: a constant, then a slope on each pool's."""
    group_place: Array | None
    """For each entry of the state, its group's place among the unknowns, or -1."""

    @property
    def size(self) -> int:
        return self.free + sum(s.width * (1 + s.size) + len(s.pairs) for s in self.stages)

    def point(self, z: Any, xp: Any = np) -> Point:
        """`xp` is NumPy or `pytensor.tensor`."""
        free = z[..., : self.free] @ self.root
        if not self.stages:
            free = self.mean + free
            return Point(free, None, None, [], [], [], self.origin + free, 0.0)
        columns, pairs = (sum(own) for own in zip(*((s.width, len(s.pairs)) for s in self.stages)))
        at = self.free + columns + pairs
        spreads = self.centre + self.scale * z[..., self.free : at]
        log_sds, partials = spreads[..., :columns], xp.tanh(spreads[..., columns:])
        variance = self.stretch[0] + xp.exp(2 * log_sds) @ self.stretch[1:]
        values = free = self.mean + free * xp.sqrt(variance)
        standardised: list[Any] = []
        roots, pools, log_jacobian = [], [], xp.log(variance).sum(axis=-1) / 2
        sds = (xp.exp(log_sds[..., k, None]) for k in range(columns))
        given = (partials[..., k, None] for k in range(pairs))
        for stage in self.stages:
            roots.append(
                stage.root([*islice(sds, stage.width)], [*islice(given, len(stage.pairs))])
            )
            own = z[..., at : (at := at + stage.size * stage.width)]
            v, effects, jacobian = stage.draw(roots[-1], values, own, xp)
            values = xp.concatenate([values, *effects], axis=-1)
            pools.append(effects if stage.turn is None else [u @ stage.turn.T for u in effects])
            standardised, log_jacobian = standardised + v, log_jacobian + jacobian
        change = values[..., : self.dense] @ self.basis
        if self.group_place is not None:
            change = change + values[..., self.group_place] * (self.group_place >= 0)
        state = self.origin + change
        return Point(free, log_sds, partials, roots, standardised, pools, state, log_jacobian)


def curvature(model: Likelihood, solution: Solution) -> Equations:
    """The log likelihood's gradient and information at the penalised fit."""
    params = model.params(solution.state, solution.values)
    scores, information = map(model.weighted, model.family.derivatives(model.y, params))
    return Equations.of(model.jacobians(solution.state), scores, information, model.effects, {})


def whiten(local: Equations, solution: Solution, free: list[Free], pools: list[Pool]) -> Whitening:
    """Integrate the pools out from last to first, keeping each one's conditional on the way."""
    origin, basis, group_place = _layout(len(solution.state), free, pools)
    dense = len(basis) - int((group_place >= 0).sum())
    levelled = any(pool.kind == "levels" for pool in pools)
    whole, score = _quadratic(local, solution, basis, solution.state - origin, levelled)
    information: Any = whole
    stages: list[Stage] = []
    covariances: list[Array] = []
    for pool in reversed(pools):
        width, size = len(pool.covariance), pool.size
        kept = len(score) - width * size
        block, pull = information[kept:, kept:], score[kept:]
        cross, information = (
            dense_of(information[:kept, kept:]),
            dense_of(information[:kept, :kept]),
        )
        score, turn = score[:kept], None
        if pool.kind != "group" and not sparse.issparse(block):
            turn = np.linalg.eigh(block[:size, :size])[1]  # its prior is the same in every rotation
            turn *= np.where(turn.sum(axis=0) < 0, -1, 1)
            every = np.kron(np.eye(width), turn)
            block, cross, pull = every.T @ block @ every, cross @ every, pull @ every
            stages = [_turned(stage, kept, every) for stage in stages]
            if pool.kind == "smooth":
                basis[kept : kept + size], turn = turn.T @ basis[kept : kept + size], None
        places = np.arange(width * size).reshape(width, 1, size)
        down, across = (part.ravel() for part in np.broadcast_arrays(places, places.swapaxes(0, 1)))
        own = block[down, across].reshape(width, width, size).T
        own = of_eigenvalues(own, lambda values: np.maximum(values, 0))
        # An sd estimated at zero is in truth uncertain by about this much.
        doubt = np.linalg.norm(own.diagonal(0, 1, 2), axis=0) + [p.scale**-2 for p in pool.priors]
        covariance = pool.covariance + np.diag(1 / doubt)
        precision = own + np.linalg.inv(covariance)
        if sparse.issparse(block):
            share = np.einsum(
                "kaj,jab->kbj", cross.reshape(kept, width, size), np.linalg.inv(precision)
            )
        else:
            block = block.copy()
            block[down, across] = precision.T.ravel()
            share = np.linalg.solve(block, cross.T).T
        share = share.reshape(kept, -1)
        information, score = information - share @ cross.T, score - share @ pull
        stages.insert(0, Stage(size, width, pool.pairs, own.T.copy(), pull, cross, turn))
        covariances.insert(0, covariance)

    precision = np.array([unknown.prior.scale**-2 for unknown in free])
    prior_mean = np.array([unknown.prior.mean - unknown.origin for unknown in free])
    root = _inverse_root(information + np.diag(precision))
    covariance = root.T @ root
    return Whitening(
        len(free),
        covariance @ (score + precision * prior_mean),
        root,
        origin,
        basis[:dense],
        dense,
        stages,
        *_spreads(stages, covariances),
        _stretch(covariance, stages, covariances),
        group_place if dense < len(basis) else None,
    )


def _quadratic(
    local: Equations, solution: Solution, basis: Array, offset: Array, levelled: bool
) -> tuple[Any, Array]:
    """The information about all the unknowns, and their score where all are zero. The groupings
    come last, from the smallest, and make the information sparse."""
    information = basis @ local.information @ basis.T
    score = basis @ (local.gradient + local.information @ offset)
    if not levelled or (effects := solution.effects) is None:
        return information, score
    entries, parts = np.arange(effects.size), list(zip(effects.groupings, effects.slices))[::-1]
    order = np.concatenate([entries[at].reshape(own.size, -1).T.ravel() for own, at in parts])
    z = sparse.hstack([own.matrix for own in effects.groupings], "csc")[:, order]
    among = z.T @ (z * np.broadcast_to(local.weights, z.shape[0])[:, None])
    cross, values = local.cross[order], solution.values[order]
    pull = local.effect_gradient[order] + cross @ offset + among @ values
    cross = sparse.csr_array(cross @ basis.T)
    whole = sparse.block_array(
        [[sparse.csr_array(information), cross.T], [cross, among]], format="csr"
    )
    return whole, np.append(score + cross.T @ values, pull)


def _spreads(stages: list[Stage], covariances: list[Array]) -> tuple[Array, Array]:
    """Rough posterior means and sds of the log sds, and then of the correlations' inverse tanh."""
    sds: list[tuple[float, float]] = []
    partials = []
    for stage, covariance in zip(stages, covariances):
        known = stage.information.diagonal() * covariance.diagonal()
        counts = (known / (1 + known)).T @ (known / (1 + known))
        sds += zip(np.log(covariance.diagonal()) / 2, (1 + 2 * counts.diagonal()) ** -0.5)
        found = zip(partial_correlations(covariance, stage.pairs), stage.pairs)
        partials += [(np.arctanh(0.9 * r), (3 + counts[pair]) ** -0.5) for r, pair in found]
    centre, scale = np.reshape(sds + partials, (-1, 2)).T
    return centre, scale


def _layout(size: int, free: list[Free], pools: list[Pool]) -> tuple[Array, Array, Array]:
    """The state where all unknowns are zero, and how each unknown but the levels moves it."""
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


def _stretch(covariance: Array, stages: list[Stage], covariances: list[Array]) -> Array:
    """With few groups or units, their population's mean is only as certain as their sd is small."""
    slopes, own = [np.empty((0, len(covariance)))], np.diag(covariance)
    for stage, of_pool in zip(stages, covariances):
        variance = np.repeat(of_pool.diagonal(), stage.size)[:, None]
        information = stage.information.diagonal().T.reshape(-1, 1)
        with_pool = -stage.cross.T @ covariance / (information + 1 / variance)
        slopes.append(
            ((with_pool / variance) ** 2).reshape(stage.width, stage.size, -1).sum(1) / own
        )
        covariance = np.vstack([covariance, with_pool])
    variances = np.array([own for of_pool in covariances for own in of_pool.diagonal()])
    return np.vstack([np.maximum(1 - variances @ np.vstack(slopes), 1e-6), *slopes])
