"""What describes an individual, as one standardised matrix."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array, many_valued
from gdpar.core.columns import is_factor

MOST_LEVELS = 30


@dataclass(frozen=True)
class Covariates:
    """A column for each number, and for each level of a factor."""

    x: Array
    names: list[str]
    variables: list[str]
    """The variable behind each column."""
    centre: Array
    scale: Array
    continuous: Array
    """Which columns take more than two values."""

    def __len__(self) -> int:
        return len(self.names)

    def take(self, rows: Array) -> "Covariates":
        return replace(self, x=self.x[rows])

    def varying(self) -> "Covariates":
        """The columns that vary over these rows, standardised over them afresh."""
        mean, spread = self.x.mean(axis=0), self.x.std(axis=0)
        keep = np.flatnonzero(spread > 1e-6)
        return Covariates(
            ((self.x - mean) / np.maximum(spread, 1e-6))[:, keep],
            [self.names[j] for j in keep],
            [self.variables[j] for j in keep],
            (self.centre + mean * self.scale)[keep],
            (self.scale * spread)[keep],
            self.continuous[keep],
        )

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Covariates":
        columns: list[tuple[str, str, Array]] = []
        for name in frame:
            if not is_factor(frame[name]):
                columns.append((str(name), str(name), frame[name].to_numpy(float)))
                continue
            codes, levels = frame[name].cat.codes.to_numpy(), frame[name].cat.categories
            common = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:MOST_LEVELS])
            for code in common[1:] if len(common) == 2 else common:
                columns.append((f"{name} = {levels[code]}", str(name), codes == code))
        columns = [column for column in columns if column[2].min() < column[2].max()]
        x = np.empty((len(frame), len(columns)), order="F")
        centre, scale = np.empty((2, len(columns)))
        continuous = np.empty(len(columns), bool)
        for j, (_, _, values) in enumerate(columns):
            centre[j], scale[j] = values.mean(), values.std()
            x[:, j] = (values - centre[j]) / scale[j]
            continuous[j] = many_valued(values)
        return cls(x, [c[0] for c in columns], [c[1] for c in columns], centre, scale, continuous)

    def apart(self) -> Array:
        """Rows in a cluster that a gap or a valley cuts off from the rest of some covariate."""
        apart = np.zeros(len(self.x), bool)
        for column in self.x[:, self.continuous].T:
            ordered = np.sort(column)
            gaps = np.diff(ordered)
            least = max(3 * np.median(gaps[gaps > 0]), 0.25) if gaps.max() > 0.25 else np.inf
            for sign, values in ((1, ordered[::-1]), (-1, -ordered)):
                tail = values[: max(len(values) // 5, 8) + 2]
                if size := max(_beyond_gap(tail, least), _beyond_valley(values)):
                    apart |= sign * column >= values[size - 1]
        return apart


def _beyond_gap(descending: Array, least: float) -> int:
    """How many of the largest values form a cluster beyond a gap.

    In an ordinary tail, k times the k-th spacing from the end is of about constant size (Renyi).
    A gap that far exceeds this, and is wide for the cluster behind it, is no part of a continuum.
    """
    gaps = -np.diff(descending)
    scaled = gaps * np.arange(1, len(gaps) + 1)
    k = 2 + int(np.argmax(scaled[2:]))
    if gaps[k] <= least:
        return 0
    # A row or two inside the gap must not close it.
    others = np.sort(np.delete(scaled, k)[: 2 * k + 10])[:-2]
    compact = descending[0] - descending[k] < gaps[k] * (k + 1) / 4
    return k + 1 if compact and scaled[k] > 8 * others.mean() else 0


def _beyond_valley(descending: Array) -> int:
    """The same for a thinly filled gap: an ordinary tail only gets thinner toward its end."""
    size = np.arange(16, len(descending) // 5, 1 + len(descending) // 2000)
    if not len(size) or np.mean(np.diff(descending[: size[-1]]) == 0) > 0.3:
        return 0
    half = size // 10 + 1
    valley = (descending[size - half] - descending[size + half]) / (2 * half)
    cluster = (descending[size // 4] - descending[3 * size // 4]) / (size / 2)
    depth = valley / (cluster + 1e-12) / (2 + 16 / np.sqrt(size))
    if depth.max() < 1:
        return 0
    at, reach = size[depth.argmax()], half[depth.argmax()]
    return int(at - reach + 1 + np.argmax(-np.diff(descending[at - reach : at + reach + 1])))
