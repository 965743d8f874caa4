"""A division of time, as columns for a working model."""

from dataclasses import dataclass

import numpy as np

from gdpar.core.arrays import Array
from gdpar.diagnostics.sample import Sample


@dataclass(frozen=True)
class Regimes:
    starts: tuple[int, ...] = ()
    """The time code at which each regime after the first begins."""
    changed: tuple[int, ...] = (0,)
    """The columns of the sample's `x` whose coefficients differ between regimes."""
    drift: int = 0
    """If the reference also drifts, the number of distinct times."""

    def __bool__(self) -> bool:
        return bool(self.starts or self.drift)

    def labels(self, time: Array) -> Array:
        return np.searchsorted(self.starts, time, side="right")

    def columns(self, sample: Sample) -> Array:
        if not self or sample.time is None:
            return np.empty((len(sample), 0))
        changed = sample.x[:, self.changed]
        parts = [changed * (sample.time >= start)[:, None] for start in self.starts]
        return np.column_stack(
            parts + [sample.time / self.drift - 0.5 for _ in range(self.drift > 0)]
        )
