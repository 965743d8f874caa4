"""Terms that the formula left out of the mean: bends, steps, interactions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gdpar.core.arrays import Array
from gdpar.diagnostics.regression import inverse_information
from gdpar.diagnostics.sample import Sample

MOST_TERMS = 30
# A jump that sets apart fewer rows than this is a subgroup, not a feature of the mean.
SMALLEST_STEP_SHARE = 0.1


@dataclass(frozen=True)
class Repair:
    kind: Literal["power", "bend", "step", "product", "corner", "hint"]
    columns: tuple[int, ...] = ()
    """Of the covariates."""
    at: float = 0.0
    """The knot of a bend or step, or the exponent of a power."""
    times: int | None = None
    """A further covariate that multiplies it."""
    direction: tuple[float, ...] = ()
    """A corner is a bend along this combination of its columns."""

    @property
    def involved(self) -> tuple[int, ...]:
        return self.columns if self.times is None else (*self.columns, self.times)

    def values(self, sample: Sample) -> Array:
        if self.times is not None:
            return replace(self, times=None).values(sample) * sample.covariates.x[:, self.times]
        if self.kind == "hint":
            assert sample.hint is not None
            return sample.hint
        if self.kind == "corner":
            along = sample.covariates.x[:, self.columns] @ self.direction
            return np.asarray(np.maximum(along - self.at, 0))
        x = sample.covariates.x[:, self.columns[0]]
        if self.kind == "product":
            return np.asarray(x * sample.covariates.x[:, self.columns[1]])
        if self.kind == "power":
            return np.asarray(x ** int(self.at))
        return np.maximum(x - self.at, 0) if self.kind == "bend" else (x > self.at) * 1.0


def find_repairs(
    sample: Sample,
    x: Array,
    ridge: Array,
    residual: Array,
    weight: Array,
    fewest: int,
    known: tuple[Repair, ...],
    offered: Sequence[Repair] = (),
) -> list[Repair]:
    """Forward selection on the rows with weight. A bend needs `fewest` rows on either side."""
    root, used = np.sqrt(weight), int((weight > 0).sum())
    basis = (x * root[:, None]) @ np.linalg.cholesky(
        _symmetric(inverse_information(x, weight, ridge))
    )
    left = root * residual
    left -= basis @ (left @ basis)
    threshold = 13 + 2 * np.log(max(len(sample.covariates), 1))
    found: list[Repair] = []
    while len(known) + len(found) < MOST_TERMS and used - basis.shape[1] > max(15, used / 2):
        options = list(_candidates(sample, basis, left, root, fewest))
        options += [*offered, *_modulated(sample, [*known, *found], left * root)]
        if not options:
            break
        columns = np.column_stack([option.values(sample) for option in options]) * root[:, None]
        length = np.einsum("ij,ij->j", columns, columns)
        columns -= basis @ (basis.T @ columns)
        squares = columns**2
        new = squares.sum(axis=0)
        pull = left @ columns
        after = left[:, None] - columns * (pull / (new + 1e-300))
        # The larger of the usual and the sandwich variance: uneven noise must not pass for a bend.
        variance = np.maximum(
            new * (after**2).sum(axis=0) / (used - basis.shape[1] - 1),
            (squares * after**2).sum(axis=0),
        )
        gain = np.where(new > 1e-7 * length, pull**2 / (variance + 1e-300), 0)
        fit = pull**2 / (new + 1e-300) / (left @ left / used + 1e-300)
        knots = np.array([option.kind in ("bend", "step", "corner") for option in options])
        supported = gain > (threshold + 3 * knots) * (1 + 8 / (used - basis.shape[1]))
        if not supported.any():
            break
        best = int(np.argmax(np.where(supported, fit - 3 * knots, -np.inf)))
        found.append(options[best])
        basis = np.column_stack([basis, columns[:, best] / np.sqrt(new[best])])
        left = after[:, best]
    return found


def _symmetric(matrix: Array) -> Array:
    return np.asarray((matrix + matrix.T) / 2 + 1e-12 * np.diag(np.diag(matrix)))


def _candidates(
    sample: Sample, basis: Array, left: Array, root: Array, fewest: int
) -> Iterator[Repair]:
    covariates = sample.covariates
    if sample.hint is not None:
        yield Repair("hint")
    for j in _most_bent(sample, left, root):
        yield Repair("power", (j,), 2)
        yield Repair("power", (j,), 3)
        if not sample.follows_time[j]:  # a knot in time is a break, for REG to judge
            yield from _best_knots(sample, j, basis, left, root, fewest)
    x = covariates.x * np.sqrt(root)[:, None]
    strength = ((x.T * left) @ x) ** 2 / ((x**2).T @ x**2 + 1e-300)
    variable = np.unique(covariates.variables, return_inverse=True)[1]
    strength = np.triu(strength) * (variable[:, None] != variable)
    for flat in np.argsort(-strength, axis=None)[:6]:
        if strength.flat[flat] > 0:
            yield Repair("product", divmod(int(flat), len(covariates)))


def corners(sample: Sample, members: Array, fewest: int) -> list[Repair]:
    """Bends toward the corner of the covariates where some rows lie, at a range of depths."""
    x = sample.covariates.x
    centre = x[members].mean(axis=0) * sample.covariates.continuous
    leading = [int(j) for j in np.argsort(-np.abs(centre))[:3] if abs(centre[j]) > 0.3]
    found = []
    for columns in (tuple(leading[:size]) for size in range(2, len(leading) + 1)):
        for direction in (centre[list(columns)], np.sign(centre[list(columns)])):
            along = np.sort(x[:, columns] @ direction)[::-1]
            depths = np.geomspace(min(fewest, len(x) // 3), len(x) // 2, 8).astype(int)
            found += [Repair("corner", columns, along[k], None, tuple(direction)) for k in depths]
    return found


def _modulated(sample: Sample, repairs: list[Repair], pull: Array) -> Iterator[Repair]:
    """Each term so far, times the covariate that it seems to vary with most."""
    covariates, variables = sample.covariates, np.array(sample.covariates.variables)
    for repair in dict.fromkeys(replace(repair, times=None) for repair in repairs[-8:]):
        others = ~np.isin(variables, variables[list(repair.columns)])
        if repair.kind != "hint" and others.any():
            strength = np.abs((repair.values(sample) * pull) @ covariates.x) * others
            yield replace(repair, times=int(np.argmax(strength)))


def _most_bent(sample: Sample, left: Array, root: Array, most: int = 3) -> list[int]:
    """The continuous covariates along which binned residuals stray furthest from zero."""
    columns = np.flatnonzero(sample.covariates.continuous).tolist()
    if len(columns) <= most:
        return list(columns)
    edges = np.array([0.02, 0.07, 0.2, 0.4, 0.6, 0.8, 0.93, 0.98])
    bin_of = np.searchsorted(edges, (np.arange(100) + 0.5) / 100)

    def misfit(j: int) -> float:
        bins = bin_of[(sample.rank[j] * 100).astype(int)]
        return float(
            np.sum(np.bincount(bins, left * root) ** 2 / (np.bincount(bins, root**2) + 1e-300))
        )

    return sorted(columns, key=misfit)[-most:]


def _best_knots(
    sample: Sample, j: int, basis: Array, left: Array, root: Array, fewest: int
) -> Iterator[Repair]:
    """The best bend and the best step along one covariate, over every possible knot."""
    order = sample.order[j][::-1]
    order = order[root[order] > 0]
    x, w = sample.covariates.x[order, j], root[order]
    parts = np.column_stack([w, w * x, left[order], basis[order]]) * w[:, None]
    above, above_x = np.cumsum(parts, axis=0)[:-1], np.cumsum(parts * x[:, None], axis=0)[:-1]
    knot, count = x[1:], np.arange(1, len(x))
    bent = above_x - above * knot[:, None]
    for kind, sums, length, least in (
        ("bend", bent, bent[:, 1] - knot * bent[:, 0], fewest),
        ("step", above, above[:, 0], max(fewest, SMALLEST_STEP_SHARE * len(x))),
    ):
        new = length - np.einsum("ij,ij->i", sums[:, 3:], sums[:, 3:])
        allowed = (x[:-1] > knot) & (np.minimum(count, len(x) - count) >= least)
        allowed &= new > 1e-7 * length
        if allowed.any():
            best = int(
                np.argmax(np.where(allowed, sums[:, 2] ** 2 / np.where(allowed, new, 1), -1))
            )
            if kind == "bend":
                yield Repair("bend", (j,), float(knot[best]))
            else:
                yield Repair("step", (j,), float(knot[best] + x[best]) / 2)
