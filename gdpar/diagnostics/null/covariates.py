"""What describes an individual, as one standardised matrix."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array, many_valued
from gdpar.core.columns import is_factor
from gdpar.stats.ranks import normal_scores

MOST_LEVELS = 30


@dataclass(frozen=True)
class Covariates:
    """A column for each number, and for each level of a factor."""

    x: Array
    """In the data's own units."""
    names: list[str]
    variables: list[str]
    """The variable behind each column."""
    continuous: Array
    """Which columns take more than two values."""
    scores: Array
    """Normal scores of the continuous columns. The others are centred, with a step of two."""

    def __len__(self) -> int:
        return len(self.names)

    def take(self, rows: Array | slice) -> Covariates:
        return replace(self, x=self.x[rows], scores=self.scores[rows])

    @property
    def by_variable(self) -> dict[str, Array]:
        """Each variable's columns."""
        names = np.array(self.variables)
        return {name: np.flatnonzero(names == name) for name in dict.fromkeys(self.variables)}

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Covariates:
        columns: list[tuple[str, str, Array]] = []
        for name in frame:
            if not is_factor(frame[name]):
                columns.append((str(name), str(name), frame[name].to_numpy(float)))
                continue
            codes, levels = frame[name].cat.codes.to_numpy(), frame[name].cat.categories
            common = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:MOST_LEVELS])
            if np.isin(codes, common).mean() < 0.5:
                continue  # such a factor names individuals, and describes none
            for code in common[1:] if len(common) == 2 else common:
                columns.append((f"{name} = {levels[code]}", str(name), codes == code))
        return cls.of_columns(columns, len(frame))

    @classmethod
    def of_columns(cls, columns: list[tuple[str, str, Array]], rows: int) -> Covariates:
        """From each column's name, variable and values. Those that do not vary are left out."""
        columns = [c for c in columns if _varies(c[2])]
        x, scores = (np.empty((rows, len(columns)), order="F") for _ in range(2))
        continuous = np.array([many_valued(values) for _, _, values in columns], bool)
        for j, (_, _, values) in enumerate(columns):
            x[:, j] = values
            if continuous[j]:
                scores[:, j] = normal_scores(values)
            else:
                scores[:, j] = (values - values.mean()) * (
                    2 / (float(values.max()) - float(values.min()))
                )
        return cls(x, [c[0] for c in columns], [c[1] for c in columns], continuous, scores)


def _varies(values: Array) -> bool:
    low, high = float(values.min()), float(values.max())
    return high - low > 1e-13 * max(-low, high)
