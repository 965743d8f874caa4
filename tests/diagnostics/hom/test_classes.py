"""HOM's search, its null distribution, and what it says it would detect."""

import numpy as np
import pytest
from judging import fit_case, make_case
from nulls import null_of
from scenarios import Case, frame, gaussian_case, mean, noise
from scipy import stats

from gdpar import Plan
from gdpar.diagnostics.hom.check import find_classes


def best(case):
    return max(find_classes(null_of(case).pruned(), 1.0, 1, Plan()), key=lambda found: found.gain)


@pytest.mark.parametrize(
    ("name", "shares", "gap"),
    [("close_unequal_classes", [0.3, 0.7], 3.3), ("three_classes", [1 / 3] * 3, 4.5)],
)
def test_classes_come_with_their_true_shares_and_gap(name, shares, gap):
    found = best(make_case(name, 0))
    assert np.sort(found.shares) == pytest.approx(shares, abs=0.05)
    assert found.separation == pytest.approx(gap, rel=0.12)


def test_under_one_population_the_pvalue_is_no_smaller_than_uniform():
    cases = (gaussian_case(rng, frame(rng, 150)) for rng in map(np.random.default_rng, range(120)))
    pvalues = np.array([best(case).mixture_pvalue for case in cases])
    assert stats.kstest(pvalues, "uniform", alternative="greater").pvalue > 0.01
    assert np.mean(pvalues < 0.3) > 0.03


def test_wider_classes_are_never_harder_to_find(rng):
    d, z = frame(rng, 200), rng.random(200) < 0.4
    y = mean(d) + noise(rng, d)
    found = [best(Case(d.assign(y=y + gap * z))) for gap in (3.5, 6, 20, 200)]
    assert all(each.grade >= 1 for each in found)
    assert (np.diff([each.gain for each in found[:3]]) > 0).all()


def test_rows_that_differ_only_in_noise_are_no_classes():
    for rng in map(np.random.default_rng, range(4)):
        d = frame(rng)
        y = mean(d) + noise(rng, d) * np.where(rng.random(800) < 0.5, 1, 0.1)
        assert fit_case(Case(d.assign(y=y)), 0).report.hom.verdict == "pass"


def test_what_it_would_detect_comes_from_the_data(rng):
    def detectable(name):
        return fit_case(make_case(name, 0), 0).report.hom.detectable

    assert detectable("plain") < detectable("small_sample")
    assert detectable("plain") < detectable("strong_serial_correlation")
    assert detectable("plain") < detectable("rare_counts")
    gap = fit_case(gaussian_case(rng, frame(rng, 100)), 0).report.hom.detectable
    cases = (gaussian_case(rng, frame(rng, 100), gap * rng.integers(0, 2, 100)) for _ in range(30))
    assert np.mean([fit_case(case, 0).report.hom.verdict == "fail" for case in cases]) > 0.6


def test_the_references_of_classes_of_counts_are_covered():
    found = [
        fit_case(make_case("count_classes", seed), 0).report.hom.populations for seed in range(12)
    ]
    errors = [
        (part.reference.estimate - truth) / part.reference.se
        for parts in found
        for part, truth in zip(parts, (1.2, 2.7), strict=True)
    ]
    assert 0.6 < np.sqrt(np.mean(np.square(errors))) < 1.3
