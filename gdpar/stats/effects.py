"""The effects of all a model's groupings as one vector, and their normal laws.

A random grouping's effects are u = L v in each level, where v is standard normal and L is the
grouping's *root*. A fixed grouping's root is only a unit: about the noise of one row.
Arrays of effects have them along the first axis.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from gdpar.core.arrays import Array
from gdpar.core.groupings import Grouping


def of_eigenvalues(matrices: Array, function: Callable[[Array], Array]) -> Array:
    """A function of symmetric matrices, along the last two axes."""
    if matrices.shape[-1] == 1:
        return function(matrices)
    values, vectors = np.linalg.eigh(matrices)
    return np.asarray(vectors * function(values)[..., None, :] @ vectors.swapaxes(-1, -2))


def block_diagonal(blocks: Array) -> Any:
    count = len(blocks)
    return sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1))).tocsr()


def by_level(blocks: Array, values: Any) -> Any:
    """Each level's effects times its own square block, or times one block for all."""
    width = blocks.shape[-1]
    if sparse.issparse(values):
        shape = values.shape[0] // width, width, width
        return block_diagonal(np.array(np.broadcast_to(blocks, shape))) @ values
    stacked = values.reshape(len(values) // width, width, -1)
    return (blocks * stacked if width == 1 else blocks @ stacked).reshape(values.shape)


def stacked(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


@dataclass(frozen=True, eq=False)
class Effects:
    groupings: list[Grouping]
    """The one with the most effects first."""
    roots: list[Array]
    mass: Array | None = None
    """Each row's part of the population, over which the fixed effects average to zero."""
    memo: dict[str, Any] = field(default_factory=dict)
    """Work that holds for any roots."""

    @classmethod
    def of(cls, groupings: list[Grouping], mass: Array | None = None) -> Effects | None:
        ordered = sorted(groupings, key=lambda own: -own.size * own.width)
        return cls(ordered, [np.eye(own.width) for own in ordered], mass) if ordered else None

    @cached_property
    def slices(self) -> list[slice]:
        ends = list(accumulate(own.size * own.width for own in self.groupings))
        return list(map(slice, [0, *ends], ends))

    @property
    def size(self) -> int:
        return self.slices[-1].stop

    @cached_property
    def random(self) -> list[int]:
        """The places of the random groupings."""
        return [k for k, own in enumerate(self.groupings) if not own.fixed]

    @property
    def has_fixed(self) -> bool:
        return len(self.random) < len(self.groupings)

    @property
    def is_intercept(self) -> bool:
        """Whether there is nothing but one random intercept."""
        return len(self.groupings) == 1 and not self.has_fixed and self.groupings[0].z is None

    def only(self, fixed: bool) -> Effects | None:
        return self.where(lambda own: own.fixed == fixed)

    def where(self, wanted: Callable[[Grouping], bool]) -> Effects | None:
        kept = [k for k, own in enumerate(self.groupings) if wanted(own)]
        if len(kept) == len(self.groupings):
            return self
        groupings, roots = [self.groupings[k] for k in kept], [self.roots[k] for k in kept]
        return Effects(groupings, roots, self.mass) if kept else None

    def take(self, rows: Any) -> Effects:
        mass = None if self.mass is None else self.mass[rows]
        return Effects([own.take(rows) for own in self.groupings], self.roots, mass)

    def with_roots(self, roots: dict[int, Array]) -> Effects:
        return replace(self, roots=[roots.get(k, root) for k, root in enumerate(self.roots)])

    def scaled(self, information: float, fixed_only: bool = False) -> Effects:
        """With roots of one row's noise, given its information."""
        chosen = (k for k, own in enumerate(self.groupings) if own.fixed or not fixed_only)
        return self.with_roots({k: np.eye(len(self.roots[k])) * information**-0.5 for k in chosen})

    def on_rows(self, effects: Any) -> Any:
        first, *rest = (own.on_rows(effects[at]) for own, at in zip(self.groupings, self.slices))
        return sum(rest, first)

    def totals(self, values: Any) -> Any:
        return stacked([own.totals(values) for own in self.groupings])

    def mapped(self, blocks: list[Array], effects: Any) -> Any:
        """With each grouping's effects multiplied by its block."""
        return stacked([by_level(block, effects[at]) for block, at in zip(blocks, self.slices)])

    @cached_property
    def _inverse_roots(self) -> list[Array]:
        parts = zip(self.groupings, self.roots)
        return [np.linalg.inv(root) * (not own.fixed) for own, root in parts]

    def standardised(self, effects: Any) -> Any:
        """From u to v. Fixed effects, which have no law, become zero."""
        return self.mapped(self._inverse_roots, effects)

    def prior_pull(self, effects: Array) -> Array:
        """The gradient of half the sum of squares of v."""
        return np.asarray(
            self.mapped([root.T for root in self._inverse_roots], self.standardised(effects))
        )

    @cached_property
    def centring(self) -> Array:
        """Each fixed effect's weight in their total over the population; zero for the others."""
        return np.concatenate(
            [
                (own.counts if self.mass is None else own.totals(self.mass))
                if own.fixed
                else np.zeros(own.size * own.width)
                for own in self.groupings
            ]
        ).astype(float)

    @property
    def fixed_df(self) -> int:
        """Each fixed grouping has a level less than it seems, since the reference is free."""
        fixed = len(self.groupings) - len(self.random)
        return int(np.count_nonzero(self.centring) - fixed) if fixed else 0


FAR = 35.0
"""On a log or logit scale, as good as infinite."""


def certain_levels(groupings: list[Grouping], side: Array | None) -> tuple[list[Array], Array]:
    """The fixed levels whose outcomes all lie at one end of their range, and their rows.

    `side` is -1 or 1 for the rows at those ends. Each level gets 0, or a multiple of that sign
    which outweighs those of any levels that are certain only given this one.
    """
    signs = [np.zeros(own.size * own.width) for own in groupings]
    certain, found = np.zeros(len(groupings[0].codes), bool), side is not None
    while found:
        found = False
        for own, sign in ((own, sign) for own, sign in zip(groupings, signs) if own.fixed):
            total, count = own.totals(side * ~certain), own.totals(~certain * 1.0)
            if (new := (np.abs(total) == count) & (count > 0)).any():
                for earlier in signs:
                    earlier += np.sign(earlier) * (np.abs(earlier) < 8)
                sign[new], found = np.sign(total[new]), True
                certain |= new[own.codes]
    return signs, certain


def at_infinity(effects: Effects, side: Array | None, unit: float) -> tuple[Effects, Array]:
    """Starting values, with any certain levels where they would end. The centring omits them."""
    signs, certain = certain_levels(effects.groupings, side if effects.has_fixed else None)
    if certain.any():
        mass = ~certain * (1.0 if effects.mass is None else effects.mass)
        effects = Effects(effects.groupings, effects.roots, mass)
    return effects, FAR * unit * np.concatenate(signs)
