"""Among many groups: is the one that is violated named, and does the screen lose what the whole
battery would find?

    python benchmarks/groups.py [--reps 20] [--first-seed 0]

There are 100 groups of 100 rows, with skewed errors and a missed bend. Three of them hold the
violation. Each data set is judged with the screen and without.
"""

import argparse
from unittest.mock import patch

import numpy as np
from joblib import Parallel, delayed
from rates import rate
from scenarios import frame

from gdpar import gdpar

GROUPS, EACH, VIOLATED = 100, 100, 3


def late(d):
    return d.t > 0.6 * len(d)


VIOLATIONS = {
    "none": (None, lambda d, rng: 0),
    "classes 6 sd apart": ("hom", lambda d, rng: 6 * (rng.random(len(d)) < 0.35)),
    "crossing slopes": ("hom", lambda d, rng: 4 * d.x2 * rng.choice([-1, 1], len(d))),
    "a step of 1.5 sd": ("reg", lambda d, rng: 1.5 * late(d)),
    "a change in a slope": ("reg", lambda d, rng: 1.5 * d.x2 * late(d)),
    "a subgroup 7 sd out": ("clos", lambda d, rng: 7 * (d.x2 > 0.8) * (rng.random(len(d)) < 0.5)),
}


def run(name, seed):
    rng, (condition, shift) = np.random.default_rng(seed), VIOLATIONS[name]
    d = frame(rng, GROUPS * EACH).assign(label=rng.permutation(GROUPS * EACH) % GROUPS)
    noise = rng.gamma(8, 8**-0.5, len(d)) + shift(d, rng) * (d.label < VIOLATED)
    d["y"] = d.x1 + 0.2 * d.x1**2 + 0.5 * d.x2 + rng.normal(size=GROUPS)[d.label] + noise

    def judged():
        report = gdpar("y ~ x1 + x2 + x3", d, group="label", time="t").report
        own = [getattr(report.groups[k], condition or "hom") for k in range(VIOLATED)]
        return report.verdict == "invalid", [c.verdict == "fail" for c in own]

    screened = judged()
    with patch("gdpar.diagnostics.screen.MOST_UNSCREENED", GROUPS):
        return screened, judged()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    print("| Violation | Invalid | Without the screen | The group fails | Without the screen |")
    print("|---" * 5 + "|")
    for name in VIOLATIONS:
        runs = Parallel(2)(delayed(run)(name, args.first_seed + k) for k in range(args.reps))
        cells = [rate([r[way][0] for r in runs]) for way in (0, 1)]
        cells += [rate([own for r in runs for own in r[way][1]]) for way in (0, 1)]
        print("| " + " | ".join([name, *cells]) + " |", flush=True)


if __name__ == "__main__":
    main()
