"""A quick seeded run of the calibration study. `benchmarks/calibration.py` is the full one."""

import numpy as np
import pytest
from judging import SCENARIOS, judge, make_case, violated

SEEDS = range(2)
KINDS = ["valid", "misfit", "HOM", "REG", "CLOS", "two at once"]


@pytest.mark.parametrize("kind", KINDS)
def test_verdicts_match_the_truth(kind):
    names = [n for n, (k, _) in SCENARIOS.items() if k == kind or ("+" in k and kind == KINDS[-1])]
    runs = {
        (name, seed): judge(SCENARIOS[name][0], make_case(name, seed), seed)
        for name in names
        for seed in SEEDS
    }
    assert not [run.text for run in runs.values() if run.raised]
    wrong = {key: run.text for key, run in runs.items() if run.wrong}
    assert len(wrong) <= max(1, 0.05 * len(runs)), wrong
    always_wrong = [name for name in names if all((name, seed) in wrong for seed in SEEDS)]
    assert not always_wrong
    if violated(kind):
        assert np.nanmin([run.agreement for run in runs.values()]) > 0.35
