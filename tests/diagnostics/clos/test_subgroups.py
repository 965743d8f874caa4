"""CLOS's search for a subgroup, and the sizes that it reports."""

import numpy as np
import pytest
from further_scenarios import foreign
from judging import fit_case, make_case
from nulls import null_of
from scenarios import Case, frame, gaussian_case, mean, noise

from gdpar.diagnostics.clos.check import find_subgroups


def best(case):
    return max(find_subgroups(null_of(case).pruned(), 1.0), key=lambda found: found.gain)


@pytest.mark.parametrize(
    ("name", "distance"),
    [
        ("shifted_subgroup", 5),
        ("subgroup_that_drags_the_fit", -7),
        ("subgroup_marked_by_a_factor", 5),
    ],
)
def test_the_members_and_their_distance_are_the_true_ones(name, distance):
    case = make_case(name, 0)
    found = best(case)
    assert np.sum(found.members != case.truth) <= 3
    assert found.distance == pytest.approx(distance, rel=0.2)


def test_a_farther_subgroup_is_never_harder_to_find(rng):
    d = frame(rng, 300)
    z = foreign(rng, d, 0.04, "x2", 1.8)
    y = mean(d) + noise(rng, d)
    for distance in (6, 15, 100, 10_000):
        clos = fit_case(Case(d.assign(y=y + distance * z)), 0).report.clos
        assert (clos.verdict, clos.members) == ("fail", list(np.flatnonzero(z)))


def test_scattered_outliers_have_no_profile_and_hide_none(rng):
    d = frame(rng)
    scattered = 7.0 * (rng.random(800) < 0.02)
    assert fit_case(gaussian_case(rng, d, scattered), 0).report.clos.verdict == "pass"
    z = foreign(rng, d, 0.02, "x1", 2.0, 0.2)
    assert (
        fit_case(gaussian_case(rng, d, np.maximum(scattered, 7 * z)), 0).report.clos.verdict
        == "fail"
    )


def test_a_subgroup_at_a_ceiling_is_no_farther_than_the_ceiling(rng):
    d = frame(rng)
    z = foreign(rng, d, 0.03, "x3", 1.8)
    y = np.minimum(np.round(0.2 * mean(d) + noise(rng, d) + 30 * z, 1), 6)
    assert 4.5 < best(Case(d.assign(y=y))).distance < 8


def test_a_jump_in_the_mean_is_given_as_the_other_reading():
    assert (
        "a jump in the mean"
        in fit_case(make_case("subgroup_that_drags_the_fit", 0), 0).report.clos.finding
    )


def test_a_jump_within_a_continuum_is_a_caution_and_beyond_a_gap_a_fail(rng):
    x, errors = rng.uniform(0, 1, 500), rng.normal(size=500)
    for gap, verdict in ((0, "caution"), (1, "fail")):
        d = frame(rng, 500).assign(x1=x + gap * (x > 0.92), y=x + 7 * (x > 0.92) + errors)
        clos = fit_case(Case(d, "y ~ x1"), 0).report.clos
        assert clos.verdict == verdict and "a jump in the mean" in clos.finding


def test_the_seed_changes_nothing():
    case = make_case("subgroup_in_150_rows", 0)
    assert fit_case(case, 0).report.clos.tests == fit_case(case, 7).report.clos.tests
