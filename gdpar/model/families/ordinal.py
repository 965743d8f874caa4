"""Ordered levels, by the cumulative logit: P(y <= k) = expit(cut_k - mu)."""

from itertools import combinations_with_replacement
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params
from gdpar.model.families.base import NUMPY, Family, Information, Ops

MOST_LEVELS = 21


class Ordinal(Family):
    """Outcomes are the levels' places from 0. The middle cutpoint is zero, so "mu" is the log odds
    of the scale's upper half, and the other parameters are the log steps between the cutpoints.
    With two levels this is the Bernoulli."""

    name = "ordinal"
    links: ClassVar = {"mu": "logit"}
    support = "ordered levels"
    discrete = True
    incidental = True

    def __init__(self, scale: tuple[float, ...] = (0, 1)) -> None:
        """`scale` has the number that each level stands for."""
        self.top, self.steps = len(scale) - 1, [f"step{j}" for j in range(1, len(scale) - 1)]
        # How far each step lies below the middle of the scale.
        self._below = np.clip((self.top - 1) / 2 - np.arange(len(self.steps)), 0, 1).tolist()
        vars(self).update(
            name=" ".join(["ordinal", *(f"{value:.15g}" for value in scale)]),
            links=self.links | dict.fromkeys(self.steps, "log"),
            # A level that some rows lack has no width or, at an end, lies out of reach.
            bounds=dict.fromkeys(self.steps, (-8.0, 3.2)),
            scale=scale,
        )

    def _cut(self, k: Any, p: Params, ops: Ops = NUMPY) -> Any:
        """The cutpoint above level k."""
        total: Any = 0.0
        for j, (name, below) in enumerate(zip(self.steps, self._below), 1):
            step = ops.exp(p[name])
            total = total + ops.where(k >= j, step, 0 * step) - below * step
        return total

    def cutpoints(self, p: Params) -> list[Any]:
        return [self._cut(k, p) for k in range(self.top)]

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        low, high = self._cut(y - 1, p, ops), self._cut(y, p, ops)
        total = -ops.where(y > 0, ops.softplus(low - p["mu"]), 0.0)
        total = total - ops.where(y < self.top, ops.softplus(p["mu"] - high), 0.0)
        for j, name in enumerate(self.steps, 1):
            total = total + ops.where(
                (y - j) ** 2 < 0.5, ops.log(-ops.expm1(-ops.exp(p[name]))), 0.0
            )
        return total

    def observed(self, y: Array, p: Params) -> tuple[Params, Information]:
        """Without the curvature of the steps' logs, which is zero at the optimum."""
        scores: Params = dict.fromkeys(self.parameters, 0.0)
        information: Information = dict.fromkeys(combinations_with_replacement(scores, 2), 0.0)
        for k, present, side in ((y - 1, y > 0, 0), (y, y < self.top, 1)):
            level = special.expit(self._cut(k, p) - p["mu"])
            score, bend = (side - level) * present, level * (1 - level) * present
            moves = {"mu": -1.0} | {
                name: np.exp(p[name]) * ((k >= j) - below)
                for j, (name, below) in enumerate(zip(self.steps, self._below), 1)
            }
            scores = {name: scores[name] + score * move for name, move in moves.items()}
            information = {
                (a, b): v + bend * moves[a] * moves[b] for (a, b), v in information.items()
            }
        for j, name in enumerate(self.steps, 1):
            step = np.exp(p[name])
            pull = step / np.expm1(step)
            scores[name] = scores[name] + (y == j) * pull
            information[name, name] = information[name, name] + (y == j) * pull * (pull + step)
        return scores, information

    def cdf(self, y: Any, p: Params) -> Any:
        inside = special.expit(self._cut(y, p) - p["mu"])
        return np.where(y < 0, 0.0, np.where(y >= self.top, 1.0, inside))

    def chances(self, p: Params) -> Array:
        """By level."""
        below = np.broadcast_arrays(*(special.expit(cut - p["mu"]) for cut in self.cutpoints(p)))
        return np.asarray(np.diff(below, axis=0, prepend=0, append=1))

    def mean(self, p: Params) -> Any:
        """Of the scale's numbers, stretched to run from 0 to the top place."""
        scale = np.array(self.scale, float)
        return np.tensordot((scale - scale[0]) * self.top / np.ptp(scale), self.chances(p), 1)

    def sample(self, p: Params, rng: np.random.Generator) -> Array:
        latent = p["mu"] + rng.logistic(size=np.shape(p["mu"]))
        return np.asarray(sum(latent > cut for cut in self.cutpoints(p)), float)

    def weight(self, p: Params) -> Any:
        return np.maximum(1 - np.sum(self.chances(p) ** 3, axis=0), 1e-15) / 3

    def contains(self, y: Array, p: Params) -> Array:
        return np.isin(y, np.arange(self.top + 1))

    def side(self, y: Array, p: Params) -> Array:
        return np.asarray(1.0 * (y == self.top) - (y == 0))

    def _shares(self, y: Array) -> Array:
        """Of the rows up to each level, kept clear of 0 and 1."""
        counts = np.bincount(y.astype(int), minlength=self.top + 1) + 0.5
        return np.asarray(np.cumsum(np.append(0, counts)) / counts.sum())

    def linked(self, y: Array, p: Params) -> Array:
        shares = self._shares(y)
        middles = special.logit((shares[1:] + shares[:-1]) / 2)
        return np.asarray(middles[y.astype(int)] - np.median(special.logit(shares[1:-1])))

    def start(self, y: Array, p: Params) -> Params:
        return dict(zip(self.steps, np.log(np.diff(special.logit(self._shares(y)[1:-1])))))
