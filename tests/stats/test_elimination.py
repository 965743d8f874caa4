"""The elimination of effects, and the whitening built on it, against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from gdpar.core.groupings import Grouping, lies_within
from gdpar.stats import elimination
from gdpar.stats.effects import Effects, certain_levels
from gdpar.stats.elimination import Precision
from gdpar.stats.whitening import Whitening

ROWS = 600
# Each grouping's levels, effects a level, and kind.
DESIGNS = {
    "one intercept": [(30, 1, "random")],
    "slopes": [(30, 3, "random")],
    "sparsely crossed": [(90, 2, "random"), (40, 3, "random"), (5, 1, "random")],
    "densely crossed": [(20, 1, "random"), (7, 2, "random")],
    "nested": [(300, 1, "random"), (120, 2, "coarser")],
    "fixed": [(50, 1, "fixed"), (60, 1, "fixed")],
    "fixed and random": [(50, 1, "fixed"), (60, 1, "fixed"), (9, 2, "random")],
}


def effects_of(design, rng):
    groupings = []
    for size, width, kind in DESIGNS[design]:
        codes = groupings[-1].codes % size if kind == "coarser" else rng.permutation(ROWS) % size
        z = None if width == 1 else rng.normal(size=(ROWS, width))
        groupings.append(Grouping(kind, codes, size, z, fixed=kind == "fixed"))
    effects = Effects.of(groupings)
    shapes = {k: effects.roots[k].shape for k in effects.random}
    return effects.with_roots({k: np.tril(rng.normal(size=shape)) for k, shape in shapes.items()})


def dense(effects, weights):
    """Z, H, and the effects' covariance."""
    z = np.hstack([own.matrix.toarray() for own in effects.groupings])
    parts = list(zip(effects.groupings, effects.roots))
    root = linalg.block_diag(*(np.kron(np.eye(own.size), each) for own, each in parts))
    prior = np.concatenate([np.full(own.size * own.width, not own.fixed) for own, _ in parts])
    precision = root.T @ (z.T * weights) @ z @ root + np.diag(prior)
    return z, precision, root @ np.linalg.pinv(precision, 1e-12) @ root.T


@pytest.mark.parametrize("inverted", [True, False])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_elimination_equals_a_dense_inverse(design, inverted, rng, monkeypatch):
    monkeypatch.setattr(elimination, "MOST_INVERTED", 3000 * inverted)
    monkeypatch.setattr(elimination, "CELLS", 1000)
    effects, weights = effects_of(design, rng), rng.uniform(0.5, 2, ROWS)
    (z, precision, covariance), found = dense(effects, weights), Precision(effects, weights)
    totals = z.T @ rng.normal(size=(ROWS, 2))
    expected = covariance @ totals
    if effects.has_fixed:
        along = covariance @ effects.centring
        expected -= np.outer(along, effects.centring @ expected) / (along @ effects.centring)
    assert_allclose(z @ found.solve(totals), z @ expected, atol=1e-6)
    variances = np.diag(z @ covariance @ z.T)
    assert_allclose(found.row_variances, variances, rtol=1e-6 if found.exact else 0.2)
    assert found.exact == (inverted or design in ("one intercept", "slopes", "nested"))
    if found.exact and not effects.has_fixed:
        assert found.logdet == pytest.approx(np.linalg.slogdet(precision)[1])


def test_equal_weights_share_one_elimination(rng):
    effects = effects_of("fixed", rng)
    totals = effects.totals(rng.normal(size=ROWS))
    for weight in (1.0, 1e-8):
        shared, own = (Precision.of(effects, w) for w in (weight, np.full(ROWS, weight)))
        assert_allclose(shared.solve(totals), own.solve(totals), rtol=1e-6)
        assert_allclose(shared.row_variances, own.row_variances, rtol=1e-6)


@pytest.mark.parametrize("design", ["one intercept", "slopes", "nested", "fixed"])
def test_whitening_inverts_the_rows_covariance(design, rng):
    effects, root = effects_of(design, rng), rng.uniform(0.5, 2, ROWS)
    (z, _, covariance), whiten = dense(effects, root**2), Whitening(root, None, effects)
    inverse = np.diag(root**2) - (z.T * root**2).T @ covariance @ (z.T * root**2)
    if effects.has_fixed:  # the constant stays
        inverse += np.outer(root**2, root**2) / np.sum(root**2)
    assert_allclose(whiten.scores(whiten(np.eye(ROWS))), inverse, atol=1e-6)
    cell, direction = np.arange(ROWS) // 100, rng.normal(size=ROWS)
    columns = np.eye(6)[cell] * direction[:, None]
    taken = whiten.by_effects(direction, cell)
    assert_allclose(taken @ taken.T, columns.T @ (np.diag(root**2) - inverse) @ columns, atol=1e-5)


def test_levels_are_certain_in_turn():
    """The first firm is all zeros. Without its row, the first year is all ones."""
    firm, year = np.array([0, 0, 1, 1, 1, 2, 2, 2]), np.array([0, 1, 0, 1, 1, 0, 1, 1])
    groupings = [Grouping("firm", firm, 3, fixed=True), Grouping("year", year, 2, fixed=True)]
    signs, certain = certain_levels(groupings, np.array([-1, -1, 1, 1, -1, 1, -1, 1]))
    assert [own.tolist() for own in signs] == [[-2, 0, 0], [1, 0]]
    assert np.flatnonzero(certain).tolist() == [0, 1, 2, 5]


def test_nesting_is_seen_in_the_last_row():
    fine = np.arange(20_000) // 4
    coarse = fine // 5
    assert lies_within(fine, coarse) and not lies_within(coarse, fine)
    coarse[-1] = 0
    assert not lies_within(fine, coarse)
