import itertools

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from gdpar.stats.bocpd import RunLengths, change_probabilities


def test_bocpd_equals_the_sum_over_all_segmentations(rng):
    values, n = rng.normal([0, 0, 0, 3, 3, 3, 0]), 7
    hazard, expected, total = 1 / (n + 1), np.zeros(n), 0.0
    for starts in itertools.product([0, 1], repeat=n - 1):
        segments = np.split(values, 1 + np.flatnonzero(starts))
        density = [stats.multivariate_normal.pdf(s, cov=2 + np.eye(len(s))) for s in segments]
        weight = np.prod(density) * hazard ** sum(starts) * (1 - hazard) ** (n - 1 - sum(starts))
        expected[1:] += weight * np.array(starts)
        total += weight
    assert_allclose(change_probabilities(values, np.ones(n), 2.0), expected / total, atol=1e-9)


def test_bocpd_keeps_a_bounded_state(rng):
    runs = RunLengths(0.001, 4.0, most=50)
    for value in rng.normal(np.repeat([0, 3], [500, 30])):
        runs.update(value)
    assert len(runs.start) == 50
    assert abs(runs.start[runs.probability.argmax()] - 500) <= 2
