"""Solving for many effects at a cost in proportion to their number.

Their precision is H = L'Z'WZL + I, without the I for fixed effects. The largest grouping has a
block for each level, so it is eliminated first. That leaves the Schur complement S among the other
groupings. A small S is inverted. A large one is solved by conjugate gradients, and its determinant
and inverse are taken from its own blocks, which is exact for one grouping nested in another.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy import linalg, sparse

from gdpar.core.arrays import Array, dense_of, row_products
from gdpar.core.groupings import Grouping, lies_within
from gdpar.stats.effects import Effects, block_diagonal, by_level

MOST_INVERTED = 3_000
CELLS = 4_000_000
"""How many values of a dense product are held at once."""
DAMPING = 1e-8
"""What fixed effects have in place of the I. It carries the solution past levels that hold no
information, and past sets of levels that no row connects."""
MOST_STEPS = 2_000


def level_products(grouping: Grouping, columns: Array, weights: Any) -> Array:
    """For each level, the weighted sum of the outer products of its rows of `columns`."""
    width = columns.shape[1]
    blocks = np.empty((grouping.size, width, width))
    for a, b in zip(*np.triu_indices(width)):
        blocks[:, a, b] = blocks[:, b, a] = _summed(
            grouping.codes, grouping.size, weights, columns[:, a], columns[:, b]
        )
    return blocks


def _summed(codes: Array, size: int, *factors: Any) -> Array:
    """The product of some factors, summed by code. Those that are constant cost nothing."""
    constant, varying = 1.0, None
    for factor in factors:
        if np.ndim(factor) and factor.strides[0]:
            varying = factor if varying is None else varying * factor
        else:
            constant *= np.ravel(factor[:1] if np.ndim(factor) else factor)[0]
    return np.asarray(np.bincount(codes, varying, size) * constant)


def _columns_of(effects: Effects) -> list[Array]:
    """By grouping and row, what each of the standardised effects multiplies."""
    return [
        np.broadcast_to(root, (len(own.codes), 1)) if own.z is None else own.z @ root
        for own, root in zip(effects.groupings, effects.roots)
    ]


def _inverses(blocks: Array) -> tuple[Array, float]:
    """With the sum of their log determinants."""
    if blocks.shape[1] > 1:
        roots = np.linalg.cholesky(blocks).diagonal(axis1=1, axis2=2)
        return np.linalg.inv(blocks), 2 * float(np.log(roots).sum())
    if not (blocks > 0).all():
        raise np.linalg.LinAlgError
    return 1 / blocks, float(np.log(blocks).sum())


def _entries(matrix: Any, down: Array, across: Array) -> Array:
    if sparse.issparse(matrix):
        return np.asarray(matrix[down, across])
    return np.asarray(matrix.take(down * matrix.shape[1] + across))


def _blocks_of(matrix: Any, first: int, grouping: Grouping) -> Array:
    """A grouping's own blocks on the diagonal of a matrix, from its first effect on."""
    places = first + np.arange(grouping.size * grouping.width).reshape(-1, grouping.width, 1)
    down, across = (part.ravel() for part in np.broadcast_arrays(places, places.swapaxes(1, 2)))
    return _entries(matrix, down, across).reshape(-1, grouping.width, grouping.width)


class _Inverted:
    exact = True

    def __init__(self, matrix: Array) -> None:
        self.factor = linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
        self.logdet = 2 * float(np.log(self.factor.diagonal()).sum())

    def solve(self, values: Array) -> Array:
        return np.asarray(linalg.cho_solve((self.factor, True), values, check_finite=False))

    @cached_property
    def inverse(self) -> Any:
        lower = linalg.lapack.dpotri(self.factor, lower=True)[0]
        whole = np.add(lower, lower.T, order="C")
        np.fill_diagonal(whole, lower.diagonal())
        return whole


class _Iterated:
    def __init__(self, matrix: Any, groupings: list[Grouping], exact: bool) -> None:
        self.matrix, self.exact = matrix, exact
        firsts = np.cumsum([0, *(own.size * own.width for own in groupings)])
        found = [_inverses(_blocks_of(matrix, first, own)) for first, own in zip(firsts, groupings)]
        self.inverse = sparse.block_diag([block_diagonal(blocks) for blocks, _ in found], "csr")
        self.logdet = sum(logdet for _, logdet in found)

    def solve(self, values: Array) -> Array:
        """For all the columns at once, with the blocks as the preconditioner."""
        direction = self.inverse @ values
        if self.exact:
            return np.asarray(direction)
        found, residual = np.zeros(values.shape), values.copy()
        size = first = np.sum(residual * direction, axis=0)
        for _ in range(MOST_STEPS):
            if not (going := size > 1e-20 * first).any():
                return found
            moved = self.matrix @ direction
            length = going * size / (np.sum(direction * moved, axis=0) + 1e-300)
            found += length * direction
            residual -= length * moved
            scaled = self.inverse @ residual
            size, before = np.sum(residual * scaled, axis=0), size
            direction = scaled + going * size / (before + 1e-300) * direction
        raise np.linalg.LinAlgError


class Precision:
    """Of the effects, given each row's information. Raises `LinAlgError` unless it is positive."""

    def __init__(self, effects: Effects, weights: Any) -> None:
        self.effects, self.weights = effects, weights
        groupings, self._first = effects.groupings, effects.slices[0].stop
        self._columns = _columns_of(effects)
        self.information = [level_products(*own, weights) for own in zip(groupings, self._columns)]
        """By grouping and level, what its rows say about v if all other effects are known."""
        blocks = [
            own + (DAMPING if grouping.fixed else np.eye(grouping.width))
            for grouping, own in zip(groupings, self.information)
        ]
        self._inverse, self.logdet = _inverses(blocks[0])
        self._rest = self._complement(blocks) if len(blocks) > 1 else None
        if self._rest:
            self.logdet += self._rest.logdet
        if effects.has_fixed:
            along = self.uncentred(effects.centring)
            self._along_centring = along / (along @ effects.centring)

    @classmethod
    def of(cls, effects: Effects, weights: Any) -> Precision:
        """With fixed roots that suit the weights. Fixed effects under equal weights then always
        have the same H, which is worked out once."""
        effects = effects.scaled(float(np.mean(np.abs(weights))), fixed_only=True)
        if effects.random or np.ndim(weights):
            return cls(effects, weights)
        if "precision" not in effects.memo:
            effects.memo["precision"] = cls(replace(effects, memo={}), weights)
        found: Precision = copy(effects.memo["precision"])
        found.effects, found.weights, found._columns = effects, weights, _columns_of(effects)
        return found

    @property
    def exact(self) -> bool:
        """Whether the determinant and the variances are. Solutions always are."""
        return self._rest is None or self._rest.exact

    def _between(self, a: int, b: int) -> Any:
        """The part of H between two groupings: dense if their rows could fill it."""
        left, right = self.effects.groupings[a], self.effects.groupings[b]
        shape, rows = (left.size * left.width, right.size * right.width), len(left.codes)
        pairs = list(product(range(left.width), range(right.width)))
        factors = [(self.weights, self._columns[a][:, i], self._columns[b][:, j]) for i, j in pairs]
        if left.size * right.size <= 4 * rows:
            cell = left.codes * right.size + right.codes
            sums = [_summed(cell, left.size * right.size, *own) for own in factors]
            table = np.reshape(
                sums[0] if len(sums) == 1 else sums, (left.width, right.width, left.size, -1)
            )
            return table.transpose(2, 0, 3, 1).reshape(shape)
        down = np.concatenate([left.codes * left.width + i for i, _ in pairs])
        across = np.concatenate([right.codes * right.width + j for _, j in pairs])
        values = np.concatenate([weights * first * second for weights, first, second in factors])
        return sparse.csr_array((values, (down, across)), shape)

    def _complement(self, blocks: list[Array]) -> _Inverted | _Iterated:
        effects, others = self.effects, range(1, len(blocks))
        parts = [self._between(0, b) for b in others]
        nested = len(parts) == 1 and lies_within(*(own.codes for own in effects.groupings))
        small = effects.size - self._first <= (100 if nested else MOST_INVERTED)
        if not small or any(map(sparse.issparse, parts)):
            self._cross = sparse.hstack(list(map(sparse.csr_array, parts)), "csr")
        else:
            self._cross = np.hstack(parts) if len(parts) > 1 else parts[0]
        self._share = by_level(self._inverse, self._cross)
        grid = {(a, b): sparse.csr_array(self._between(a, b)) for b in others for a in range(1, b)}
        grid |= {(b, a): part.T for (a, b), part in grid.items()}
        grid |= {(a, a): block_diagonal(blocks[a]) for a in others}
        among = sparse.block_array([[grid[a, b] for b in others] for a in others], format="csr")
        taken = self._cross.T @ self._share
        if not small:
            return _Iterated((among - taken).tocsr(), effects.groupings[1:], nested)
        matrix = among.toarray()
        matrix -= dense_of(taken)
        # A constant can pass from one fixed grouping to another. The later one is held to none.
        for k in [k for k, own in enumerate(effects.groupings) if own.fixed][1:]:
            own, at = self.information[k].ravel(), self._in_rest(k)
            matrix[at, at] += np.outer(own, own / own.sum())
            self.logdet -= np.log(own.sum())
        return _Inverted(matrix.T)

    def _in_rest(self, k: int) -> slice:
        at = self.effects.slices[k]
        return slice(at.start - self._first, at.stop - self._first)

    def uncentred(self, totals: Any) -> Any:
        """As `solve`, but with the fixed effects free of any constraint."""
        effects = self.effects
        totals = effects.mapped([root.T for root in effects.roots], totals)
        found = by_level(self._inverse, totals[: self._first])
        if self._rest:
            rest = self._rest.solve(totals[self._first :] - self._cross.T @ found)
            found = np.concatenate([found - self._share @ rest, rest])
        return effects.mapped(effects.roots, found)

    def solve(self, totals: Any) -> Any:
        """The effects u that some `Effects.totals` of scores call for. The fixed ones average to
        zero. Sparse totals give a sparse solution only for one random grouping."""
        if self._rest or self.effects.has_fixed:
            totals = dense_of(totals)
        found = self.uncentred(totals)
        if self.effects.has_fixed:
            found.T[...] -= np.multiply.outer(self.effects.centring @ found, self._along_centring)
        return found

    def _reach(self) -> Iterator[tuple[slice, Any, Any]]:
        """By runs of the first grouping's levels: how they follow the other effects, and minus
        their covariance with those."""
        assert self._rest is not None
        first, inverse = self.effects.groupings[0], self._rest.inverse
        step = first.size if sparse.issparse(inverse) else CELLS // (len(inverse) * first.width)
        for start in range(0, first.size, step):
            share = self._share[start * first.width : (start + step) * first.width]
            yield slice(start, start + step), share, share @ inverse

    @cached_property
    def covariances(self) -> list[Array]:
        """By grouping and level, the posterior covariance of v."""
        if self._rest is None:
            return [self._inverse]
        (first, *others), own = self.effects.groupings, self._inverse.copy()
        for levels, share, reach in self._reach():
            for a, b in product(range(first.width), repeat=2):
                own[levels, a, b] += row_products(share[a :: first.width], reach[b :: first.width])
        inverse = self._rest.inverse
        return [own] + [
            _blocks_of(inverse, self._in_rest(k).start, other) for k, other in enumerate(others, 1)
        ]

    @cached_property
    def row_variances(self) -> Array:
        """The posterior variance of what the effects add to each row. Times the row's information,
        it is their leverage."""
        groupings, columns = self.effects.groupings, self._columns
        total = np.zeros(len(columns[0]))
        for own, z, blocks in zip(groupings, columns, self.covariances):
            if own.z is None:
                total += (blocks.ravel() * z[0, 0] ** 2).take(own.codes)
            else:
                total += np.einsum("na,nab,nb->n", z, blocks[own.codes], z)
        if self._rest is None:
            return total
        first = groupings[0]
        others = [
            (k, self._in_rest(k).start + own.codes * own.width + j, columns[k][:, j])
            for k, own in enumerate(groupings[1:], 1)
            for j in range(own.width)
        ]
        for (a, down, left), (b, across, right) in product(others, repeat=2):
            if a < b:
                total += 2 * left * right * _entries(self._rest.inverse, down, across)
        for levels, _, reach in self._reach():
            rows: Any = slice(None)
            if reach.shape[0] < self._first:
                rows = np.flatnonzero((first.codes >= levels.start) & (first.codes < levels.stop))
            for j, (_, across, right) in product(range(first.width), others):
                down = (first.codes[rows] - levels.start) * first.width + j
                both = _entries(reach, down, across[rows])
                total[rows] -= both * (2 * columns[0][rows, j] * right[rows])
        return np.maximum(total, 0)
