"""Many groups: only those in which something stirs get a battery of their own."""

import numpy as np
import pytest
from scenarios import frame

from gdpar import gdpar, load

GROUPS, EACH = 60, 100


def grouped(shift, seed=0):
    rng = np.random.default_rng(seed)
    d = frame(rng, GROUPS * EACH).assign(label=rng.permutation(GROUPS * EACH) % GROUPS)
    return d.assign(y=d.x1 + d.label / 10 + rng.normal(size=len(d)) + shift(d, rng))


def fitted(data, **settings):
    return gdpar("y ~ x1 + x2", data, group="label", time="t", **settings)


def screened(report):
    return [k for k, panel in report.groups.items() if "screen" in panel.hom.finding]


@pytest.fixture(scope="module")
def three_violated():
    def shift(d, rng):
        foreign = 9 * (d.x2 > 1) * (rng.random(len(d)) < 0.7)
        own = [8 * (rng.random(len(d)) < 0.4), 2.5 * (d.t > len(d) / 2), foreign]
        return np.select([d.label == k for k in range(3)], own)

    return grouped(shift)


def test_the_violated_groups_are_named_and_most_others_only_screened(three_violated, tmp_path):
    (fit := fitted(three_violated)).save(tmp_path / "fit")
    report = load(tmp_path / "fit").report
    assert report.groups[0].hom.verdict == "fail"
    assert report.groups[1].reg.verdict == report.groups[2].clos.verdict == "fail"
    assert report.hom.verdict == report.reg.verdict == "fail"
    assert len(screened(report)) > 0.75 * GROUPS
    references = [panel.reference for panel in report.groups.values()]
    np.testing.assert_allclose(references, fit.theta_ref.estimate, atol=1e-8)
    assert {panel.rows.used for panel in report.groups.values()} == {EACH}


def test_workers_and_the_order_of_rows_change_nothing(three_violated):
    one = fitted(three_violated).report
    two = fitted(three_violated.sample(frac=1, random_state=0), n_jobs=2).report
    assert str(one) == str(two) and screened(one) == screened(two)


def test_a_screened_pass_says_what_its_size_can_show():
    data = grouped(lambda d, rng: 0)
    data = data[(data.label >= 30) | (data.groupby("label").cumcount() < 15)]
    groups = fitted(data).report.groups
    assert {groups[k].hom.verdict for k in range(30)} == {"not_assessed"}
    passed = [groups[k].hom for k in range(30, GROUPS) if "screen" in groups[k].hom.finding]
    assert passed and all(3 < hom.detectable < 5 for hom in passed)


def test_the_screen_clears_no_group_of_classes_that_all_share():
    report = fitted(grouped(lambda d, rng: 6 * (rng.random(len(d)) < 0.5))).report
    assert report.hom.verdict == "fail"
    assert "pass" not in {panel.hom.verdict for panel in report.groups.values()}
