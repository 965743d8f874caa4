"""How each row moves a fit's estimates, and how much of its own residual the fit takes away."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import linalg

from gdpar.core.arrays import Array, dense_of, row_products, sum_by

CELLS = 100_000
"""How many values are worked on at once: few enough for the processor's cache."""
MOST_SCALED = 1.25
"""A row's squared score is divided by one less its leverage, but by no less than 1 / 1.25. The
rest comes from the pooled variance, so that a few tied rows cannot give an interval of no width."""
SLIGHT = 0.02
"""A cluster's leverage below which it is ignored."""


@dataclass(frozen=True)
class Scored:
    """The rows as a regression for one parameter. All is for one individual of each row."""

    x: Any
    """The parameter's derivatives by its estimates: an array, or a sparse one."""
    score: Array
    information: Array
    variance: Array
    """Of the score, if the model is right. Without sampling weights it is the information."""
    absorbed: Any = 0.0
    """The leverage of effects that have been eliminated from `x`."""


@dataclass(frozen=True)
class Clusters:
    """What a fit takes from the sums of its scores by cluster, if the model is right."""

    taken: Array
    """The share of the variance in each of the directions."""
    directions: Array
    inverse: Array
    count: Array
    """For each estimate, the effective number of clusters (Carter and others, 2017)."""

    @cached_property
    def kept(self) -> Array:
        """The share that is left of each estimate's variance."""
        squares = self.directions**2
        return np.asarray(1 - squares @ self.taken / squares.sum(axis=1))

    @property
    def df(self) -> Array:
        return np.maximum(self.count * self.kept, self.count - 1)

    def scaled(self, matrix: Array, factors: Array) -> Array:
        """A covariance, with the variance in each direction multiplied."""
        change = self.directions * np.sqrt(factors) @ self.inverse
        return np.asarray(change @ matrix @ change.T)


@dataclass(frozen=True)
class Influence:
    parts: list[Scored]
    covariance: Array
    """The model's, of all the parts' estimates in turn."""
    penalty: Array
    counts: Any = 1.0
    """How many individuals each row stands for."""

    @cached_property
    def slices(self) -> list[slice]:
        ends = accumulate(part.x.shape[1] for part in self.parts)
        return [slice(end - part.x.shape[1], end) for part, end in zip(self.parts, ends)]

    @cached_property
    def root(self) -> Array:
        """A square root of each part's covariance, which keeps each axis close to one estimate."""
        return np.asarray(linalg.block_diag(*(root_of(self.covariance[s, s]) for s in self.slices)))

    @property
    def prior(self) -> Array:
        """The penalties' share of the covariance, which allows for a smooth's bias."""
        return np.asarray(self.covariance * self.penalty @ self.covariance)

    def _pulls(
        self, part: Scored, at: slice, fewest_rows: int = 0
    ) -> Iterator[tuple[slice, Any, Array]]:
        """By chunks of rows: their derivatives, and how their scores move the estimates."""
        for rows in _chunks(part.x, max(fewest_rows, 1000)):
            x, covariance = part.x[rows], self.covariance[at, at]
            yield rows, x, x @ covariance if covariance.size > 1 else x * covariance

    @cached_property
    def _counts(self) -> Array:
        return np.broadcast_to(self.counts, len(self.parts[0].score))

    def _times(self, values: Array) -> Array:
        """For all the individuals of each row."""
        return values * self.counts if np.ndim(self.counts) else values

    @cached_property
    def _hat(self) -> list[tuple[Array, Array]]:
        """For each part, the rows' information and their leverages without what was absorbed. Some
        information is spent on other parts, so it is scaled until the leverages add up."""
        found, used = [], 1 - self.penalty * self.covariance.diagonal()
        for part, at in zip(self.parts, self.slices):
            variance = np.concatenate(
                [row_products(x, pull) for _, x, pull in self._pulls(part, at)]
            )
            total = self._times(part.information) @ variance
            information = part.information * np.clip(used[at].sum() / (total + 1e-300), 0, 1)
            found.append((information, information * variance))
        return found

    @property
    def spare(self) -> float:
        return float(self._counts.sum() - self._times(self._hat[0][1]).sum())

    @cached_property
    def _rescaled(self) -> list[tuple[Array, Array, Any]]:
        """For each part: the share of each score's variance that the fit leaves, the factor on its
        square, and the variance that is then filled in."""
        found = []
        for part, (_, leverage) in zip(self.parts, self._hat):
            left = 1 - part.absorbed - leverage
            np.clip(left, 1e-12, 1, out=left)
            squares = self._times(part.score) @ part.score
            pooled = squares / (self._times(part.variance) @ left + 1e-300)
            scale, filled = np.reciprocal(left), np.float64(0)
            if scale.max() > MOST_SCALED:
                np.minimum(scale, MOST_SCALED, out=scale)
                filled = np.maximum(1 - scale * left, 0) * pooled * part.variance
            found.append((left, scale, filled))
        return found

    @cached_property
    def by_row(self) -> Array:
        return self.of_rows(None)

    def of_rows(self, mask: Array | None) -> Array:
        """What some rows add to the covariance if they are independent."""
        meat, rows = np.zeros(self.covariance.shape), slice(None) if mask is None else mask
        if mask is not None and not mask.any():
            return meat
        for a, b in zip(*np.triu_indices(len(self.parts))):
            (_, scale, filled), other = self._rescaled[a], self._rescaled[b][1]
            weight = self.parts[a].score * self.parts[b].score
            weight *= scale if a == b else np.sqrt(scale * other)
            weight += filled if a == b else 0
            found = _cross(self.parts[a].x[rows], self._times(weight)[rows], self.parts[b].x[rows])
            meat[self.slices[a], self.slices[b]], meat[self.slices[b], self.slices[a]] = (
                found,
                found.T,
            )
        return np.asarray(self.covariance @ meat @ self.covariance)

    @cached_property
    def row_df(self) -> Array:
        """Satterthwaite's, for normal errors."""
        first, second = np.zeros((2, len(self.covariance)))
        for part, at, (left, scale, _) in zip(self.parts, self.slices, self._rescaled):
            for rows, _, pull in self._pulls(part, at):
                squares = np.square(pull, out=pull)
                squares /= self.covariance.diagonal()[at]
                weight = self._counts[rows] * part.variance[rows]
                first[at] += weight @ squares
                second[at] += (
                    weight * part.variance[rows] * scale[rows] ** 2 * left[rows]
                ) @ squares**2
        return np.asarray((first**2 + 1e-300) / (second + 1e-300))

    def sums(self, codes: Array) -> Array:
        """How far the rows of each code together move the estimates."""
        places, size = codes + 1, codes.max() + 2
        totals = [sum_by(places, p.x, size, self._times(p.score))[1:] for p in self.parts]
        return np.asarray(np.hstack(totals) @ self.covariance)

    def effective_count(self, codes: Array) -> Array:
        found = []
        for part, at in zip(self.parts, self.slices):
            shares = np.zeros((codes.max() + 2, part.x.shape[1]))  # the first is for -1
            for rows, _, pull in self._pulls(part, at, len(shares)):
                # Rows come in order of time, so a chunk holds few of the dates.
                own = codes[rows] + 1
                low, high = own.min(), own.max() + 1
                weight = part.variance[rows] * self._counts[rows]
                shares[low:high] += sum_by(own - low, pull**2, high - low, weight)
            shares = shares[1:] / self.covariance.diagonal()[at]
            found.append((shares.sum(axis=0) ** 2 + 1e-300) / (np.sum(shares**2, axis=0) + 1e-300))
        return np.concatenate(found)

    def clusters(self, codes: Array) -> Clusters:
        """If M is a cluster's information where the covariance is the identity, the fit takes M
        squared from the expected square of its scores' sum."""
        taken, directions, places = [], np.zeros(self.root.shape), codes + 1
        for part, at, (information, leverage) in zip(self.parts, self.slices, self._hat):
            heavy = np.bincount(places, self._times(leverage)) > SLIGHT
            heavy[0] = False
            rows = np.flatnonzero(heavy[places] if heavy.any() else [])
            weights = information[rows] * self._counts[rows]
            values, vectors = np.linalg.eigh(
                _squared_information(part.x[rows], weights, codes[rows], self.root[at, at])
            )
            taken.append(np.clip(values, 0, 1 - 1e-9))
            directions[at, at] = self.root[at, at] @ vectors
        inverse = np.linalg.inv(directions)
        return Clusters(np.concatenate(taken), directions, inverse, self.effective_count(codes))


def _squared_information(x: Any, weights: Array, codes: Array, root: Array) -> Array:
    """Cluster by cluster, or column by column where those are few."""
    total = np.zeros(root.shape)
    order = np.argsort(codes, kind="stable")
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    if len(root) < min(len(starts), 16):
        z = (x[order] @ root) * np.sqrt(weights[order])[:, None]
        sums = (np.add.reduceat(z * column[:, None], starts) for column in z.T)
        return sum((part.T @ part for part in sums), total)
    clusters = np.split(order, starts[1:]) if len(starts) else []
    if not isinstance(x, np.ndarray):  # so that the root, which is dense, is applied only once
        covariance = root @ root.T
        for rows in clusters:
            information = (x[rows].T @ (x[rows] * weights[rows, None])).tocsr()
            total += information @ (information @ covariance).T
        return np.asarray(root.T @ total @ root)
    for rows in clusters:
        if len(rows) < len(root):
            z = (x[rows] @ root) * np.sqrt(weights[rows])[:, None]
            total += z.T @ (z @ z.T @ z)
        else:
            information = root.T @ _cross(x[rows], weights[rows], x[rows]) @ root
            total += information @ information
    return total


def root_of(covariance: Array) -> Array:
    """R with R R' equal to it: the symmetric root of the correlations, times the sds."""
    sd = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
    return np.asarray(sd[:, None] * (vectors * np.sqrt(np.maximum(values, 1e-15)) @ vectors.T))


def _chunks(x: Any, fewest_rows: int) -> Iterator[slice]:
    step = max(CELLS // x.shape[1], fewest_rows)
    return (slice(start, start + step) for start in range(0, x.shape[0], step))


def _cross(left: Any, weight: Array, right: Any) -> Array:
    total = np.zeros((left.shape[1], right.shape[1]))
    for rows in _chunks(right, fewest_rows=2000):
        total += dense_of(left[rows].T @ (right[rows] * weight[rows, None]))
    return total
