"""A network's average partial effects, in the units of the design's coefficients."""

import numpy as np

from gdpar.core.arrays import Array
from gdpar.model.design import Design
from gdpar.paths.hyper.networks import Network

MOST_ROWS = 1_000
STEP = 0.01


def partial_effects(
    net: Network, design: Design, x: Array, references: Array, mass: Array | None
) -> Array:
    """By seed and design column."""
    effects = np.zeros((len(net.weights[0]), x.shape[1]))
    if net.component == "W":
        effects[:, design.kind >= 2] = _on_basis(net, references)
        return effects
    own = x[:, net.columns]
    low, high = own.min(axis=0), own.max(axis=0)
    is_level = ((own == low) | (own == high)).all(axis=0)
    present = ((own == high) & is_level).astype(float)
    rivals = (present.T @ present == 0) & is_level  # the other levels of the same factor
    some = slice(None, None, 1 + len(own) // MOST_ROWS)
    sample, weights = own[some], None if mass is None else mass[some]
    for j, column in enumerate(net.columns):
        down, up = sample.copy(), sample.copy()
        if is_level[j]:  # this level against the baseline
            down[:, rivals[j]] = up[:, rivals[j]] = low[rivals[j]]
            down[:, j], up[:, j] = low[j], high[j]
        else:
            up[:, j] += STEP
            down[:, j] -= STEP
        change = np.average((net.output(up) - net.output(down))[..., 0], 1, weights)
        effects[:, column] = change / (up[0, j] - down[0, j])
    return effects


def _on_basis(net: Network, references: Array) -> Array:
    """The combination of W's basis functions that comes nearest the network over the groups."""
    assert net.modulation is not None
    basis = np.column_stack(net.modulation.multipliers(references)[2:])
    size = np.linalg.norm(basis, axis=0) + 1e-300
    nearest = np.linalg.pinv(basis / size) @ net.slopes(net.driver(references)[:, None])
    return np.asarray((nearest / size[:, None]).reshape(len(nearest), -1))
