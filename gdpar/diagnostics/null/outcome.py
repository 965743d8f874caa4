"""Any family's outcome as a measurement on the link scale, exact or known to lie in an interval.

A measurement stands as it is. Any other outcome y, with distribution function F under the user's
model, becomes the interval from eta + s * ndtri(F(y - 1)) to eta + s * ndtri(F(y)). If that model
is right, the latent value is normal with mean eta and standard deviation s.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params, many_valued, take, whole_spread
from gdpar.model.families import Family
from gdpar.model.families.base import LINKS
from gdpar.model.families.zeros import ZeroModified

COMMON_TIES = 0.05
"""With fewer tied rows than this share, rounding is ignored: exact values fit the same, faster."""
EXACT = 1e-3
"""In sd: the half-width that an exact outcome gets where others are intervals."""
_TAIL = 1e-10  # nearer to 0 or 1 than this, a distribution function has lost its digits


@dataclass(frozen=True)
class Outcome:
    """Without offsets, less its median, and in units of its whole spread."""

    value: Array
    """The outcome, or a point in its interval."""
    edges: Array | None
    """Rows by two ends. The end of a heap is open."""
    log_spread: Array
    """The log of each row's standard deviation relative to the others, in the user's model."""
    heap: Array
    """-1 for rows tied at the smallest outcome, 1 for those at the largest, and 0 otherwise."""
    binary: bool
    measured: bool
    """Whether `value` is what was recorded, and not a stand-in for a count."""
    scale: float
    """The size of one unit on the link scale."""
    claimed: float
    """The standard deviation, in the user's model, of a row with no relative spread."""
    ranked: bool = False
    """Whether the user's model has spaced the levels to fit their counts, whatever their shape."""

    def take(self, rows: Array | slice) -> Outcome:
        edges = None if self.edges is None else self.edges[rows]
        parts = {name: getattr(self, name)[rows] for name in ("value", "log_spread", "heap")}
        return replace(self, edges=edges, **parts)

    def less(self, shift: Array) -> Outcome:
        edges = None if self.edges is None else self.edges - shift[:, None]
        return replace(self, value=self.value - shift, edges=edges)

    @classmethod
    def of(cls, family: Family, y: Array, params: Params, offset: Any = None) -> Outcome:
        """Where zeros have a chance of their own, the outcomes must be the positive ones."""
        n, heap = len(y), np.zeros(len(y), np.int8)
        side = params["censored"] if np.any(params.get("censored", 0)) else None
        for end, tied in ((-1, y == y.min()), (1, y == y.max())):
            heap[tied] = end * (tied.sum() > 2 and side is None)
        edges: Array | None
        if family.discrete:
            edges, spread = _latent_counts(family, y, params)
            value = _inside(edges, spread)
            binary = family.link == "logit" and np.max(params.get("trials", 1)) == 1
        elif family.has_zeros:
            value, edges, spread = _latent_amounts(family, y, params)
            binary = False
        else:
            spread = np.broadcast_to(family.weight(params) ** -0.5, n)
            value, binary = family.linked(y, params), not many_valued(y)
            edges = _rounding(value) if side is None else _censored(value, side, spread)
            if family.link == "logit":  # a share's skew follows its mean, as no single law's does
                value = _latent_shares(family, value, params, spread)
                edges = edges if edges is None else _latent_shares(family, edges, params, spread)
            if side is not None and edges is not None:
                edges = np.where(side == [[-1], [1]], [[-np.inf], [np.inf]], edges)
                value = _inside(edges, spread)
        measured = not (family.discrete or family.has_zeros) and side is None
        found = cls.placed(value, edges, spread, heap, offset, bool(binary), measured)
        return replace(found, ranked=bool(family.scale))

    @classmethod
    def between(cls, edges: Array, spread: Array) -> Outcome:
        return cls.placed(_inside(edges, spread), edges, spread, np.zeros(len(spread), int))

    @classmethod
    def placed(
        cls,
        value: Array,
        edges: Array | None,
        spread: Array,
        heap: Array,
        offset: Any = None,
        binary: bool = False,
        measured: bool = False,
    ) -> Outcome:
        """From the link scale to the outcome's own origin and unit."""
        shift = np.broadcast_to(0.0 if offset is None else offset, len(value))
        shift = shift + np.median(value - shift)
        value = value - shift
        claimed = float(spread.min() / np.sqrt(np.mean((spread.min() / spread) ** 2)))
        # A yes/no outcome shows no scale of its own, so that of the model's offsets is kept.
        scale = claimed if binary and not measured else whole_spread(value)
        if edges is not None:
            edges = np.where(heap == [[-1], [1]], [[-np.inf], [np.inf]], edges)
            edges = ((edges - shift) / scale).T
        relative = np.log(spread / claimed)
        heap *= edges is not None
        return cls(value / scale, edges, relative, heap, binary, measured, scale, claimed / scale)


def _rounding(values: Array) -> Array | None:
    """Each value's two ends, halfway to its distinct neighbours, unless ties are rare."""
    order = np.argsort(values)
    ordered = values[order]
    new = np.diff(ordered) > 1e-9 * whole_spread(ordered - ordered[len(values) // 2])
    if np.mean(~new) < COMMON_TIES or not new.any():
        return None
    level = np.empty(len(values), int)
    level[order] = np.append(0, np.cumsum(new))
    gaps = np.diff(ordered[np.append(True, new)])
    sides = np.array([np.append(gaps[0], gaps), np.append(gaps, gaps[-1])])
    # A wide gap is no rounding step: neither beside a cluster of values, nor around a lone one.
    step = np.where(np.bincount(level) > 1, 2 * sides.min(axis=0), np.median(gaps))
    return np.asarray(values + [[-0.5], [0.5]] * np.minimum(sides, step)[:, level])


def _censored(values: Array, side: Array, spread: Array) -> Array:
    """Two ends for every row: narrow ones if it is exact, and its own value twice if censored."""
    edges = values + EXACT * spread * np.array([[-1], [1]]) * (side == 0)
    if (side == 0).sum() > 2 and (rounded := _rounding(values[side == 0])) is not None:
        edges[:, side == 0] = rounded
    return np.asarray(edges)


def _latent_amounts(family: Family, y: Array, params: Params) -> tuple[Array, Array | None, Array]:
    """As for counts, given that the amount is positive: its value, any ends, and the spread."""
    params = params | {"mu": np.broadcast_to(params["mu"], len(y))}
    zero = family.cdf(0.0, params)
    middle = family.mean(params) / (1 - zero)
    spread = _latent_spread(family, middle, params, least=1e-300)

    def latent(amounts: Array) -> Array:
        level = (family.cdf(amounts, params) - zero) / (1 - zero)
        return np.asarray(params["mu"] + spread * special.ndtri(np.clip(level, 1e-14, 1 - 1e-14)))

    edges = _rounding(np.log(y))
    return latent(y), None if edges is None else latent(np.exp(edges)), spread


def _latent_spread(family: Family, middle: Array, params: Params, least: float) -> Array:
    """The spread s at which the latent mean moves in step with eta, around a typical outcome."""
    up, down = (
        _normal_score(family, middle, params | {"mu": params["mu"] + step}, least)
        for step in (1e-3, -1e-3)
    )
    return np.asarray(2e-3 / np.maximum(down - up, 2e-5))


def _latent_shares(family: Family, logits: Array, params: Params, spread: Array) -> Array:
    shares = LINKS[family.link][1](logits)
    return np.asarray(
        params["mu"] + spread * family.quantile_residuals(shares, params | {"censored": 0})
    )


def _latent_counts(family: Family, y: Array, params: Params) -> tuple[Array, Array]:
    """The two ends, and the spread."""
    least = 0.0
    if isinstance(family, ZeroModified):
        family, least = family.count, 1.0
    params = params | {"mu": np.broadcast_to(np.maximum(params["mu"], -20), len(y))}
    most = params.get("trials", 1 if family.link == "logit" else np.inf)
    middle = np.clip(np.floor(family.mean(params)), least, most - 1)
    spread = _latent_spread(family, middle, params, least)
    ends = np.array([_normal_score(family, at, params, least) for at in (y - 1, y)])
    ends[1] = np.where(y < most, np.maximum(ends[1], ends[0] + 1e-6), np.inf)
    return params["mu"] + spread * ends, spread


def _normal_score(family: Family, y: Array, params: Params, least: float) -> Array:
    """ndtri(P(Y <= y | Y >= least)). Far out, the tail is summed as a geometric series."""
    with np.errstate(all="ignore"):
        level = family.cdf(np.maximum(y, 0), params)
        excluded = family.cdf(0.0, params) if least else 0.0
        score = special.ndtri((level - excluded) / (1 - excluded))
        for side, far in ((-1, (level < _TAIL) & (y >= least)), (1, level > 1 - _TAIL)):
            if far.any():
                there, first = take(params, far), y[far] + (side > 0)
                term, following = (family.logpdf(at, there) for at in (first, first + side))
                ratio = np.nan_to_num(np.minimum(np.exp(following - term), 0.999))
                score[far] = -side * special.ndtri_exp(np.minimum(term - np.log1p(-ratio), -1))
    return np.where(y < least, -np.inf, score)


def _inside(edges: Array, spread: Array) -> Array:
    low, high = edges
    low = np.where(np.isfinite(low), low, high - spread)
    return np.asarray((low + np.where(np.isfinite(high), high, low + spread)) / 2)
