"""Another library's random and fixed effects, as gdpar's groupings."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import linalg

from gdpar.adapters.regressors import independent
from gdpar.core.arrays import Array
from gdpar.core.groupings import Grouping, same_levels

SWEEPS = 100


@dataclass(frozen=True)
class Effect:
    """One term of a model, on the model's own rows."""

    name: str
    """Its columns, joined by colons."""
    labels: Array
    z: Array | None = None
    """What its effects multiply. None for an intercept."""


@dataclass(frozen=True)
class LevelTerms:
    """A model's effects, on the rows in use."""

    groupings: list[Grouping] = field(default_factory=list)
    absorbed: dict[str, Array] = field(default_factory=dict)
    unit_effects: Array | None = None
    """What the random ones add to each row."""

    @classmethod
    def random(cls, terms: list[Effect], total: Array, at: Array) -> LevelTerms:
        """Terms with the same levels become one grouping, whose effects may correlate."""
        merged: list[tuple[str, Array, list[Array]]] = []
        for term in terms:
            codes = _codes(term, at)
            z = np.ones((len(at), 1)) if term.z is None else term.z.reshape(len(term.z), -1)[at]
            if same := [columns for _, own, columns in merged if same_levels(own, codes)]:
                same[0].append(z)
            elif codes.max() > 0:
                merged.append((term.name, codes, [z]))
        groupings = [
            Grouping(name, codes, codes.max() + 1, _uncorrelated(np.hstack(columns)))
            for name, codes, columns in merged
        ]
        return cls(_largest_first(groupings), unit_effects=total[at])

    @classmethod
    def fixed(cls, terms: list[Effect], total: Array, at: Array) -> LevelTerms:
        """`total` is what all of them add to each row, with any constant."""
        codes = {term.name: _codes(term, at) for term in terms}
        groupings = _largest_first(
            [Grouping(name, own, own.max() + 1, fixed=True) for name, own in codes.items()]
        )
        left = total[at] - total[at].mean()
        parts = {own.name: np.zeros(len(at)) for own in groupings}
        for _ in range(SWEEPS):
            for own in groupings:
                step = own.on_rows(own.totals(left) / own.counts)
                parts[own.name], left = parts[own.name] + step, left - step
            if left.std() <= 1e-6 * total.std():
                break
        for own in groupings[:1]:
            parts[own.name] += left
        return cls(groupings, parts)


def _codes(term: Effect, at: Array) -> Array:
    return np.asarray(pd.factorize(np.asarray(term.labels)[at], sort=True)[0])


def _largest_first(groupings: list[Grouping]) -> list[Grouping]:
    return sorted(groupings, key=lambda own: -own.size * own.width)


def _uncorrelated(z: Array) -> Array | None:
    """Of unit size, with any intercept first."""
    z = z[:, np.argsort(np.ptp(z, axis=0) > 0, kind="stable")]
    z = z[:, independent(z)]
    if not np.ptp(z, axis=0).any():
        return None
    return np.asarray(z @ np.linalg.inv(linalg.cholesky(z.T @ z / len(z))))
