"""Whether `remedy()` clears each violation, and whether class references cover the truth.

python benchmarks/remedies.py [--reps 50] [--jobs 2] [--only two_classes ...]
"""

import argparse

import numpy as np
import scenarios
from joblib import Parallel, delayed
from judging import fit_case, make_case, violated
from rates import rate

# Each class's true reference. Crossing slopes leave both at the same one.
REFERENCES = {
    "two_classes": [2, 6],
    "close_unequal_classes": [2, 5.3],
    "three_classes": [2, 6.5, 11],
    "crossing_slopes": [2, 2],
    "count_classes": [1.2, 2.7],
    "classes_of_units": [2, 4.2],
    "two_classes_and_typos": [2, 6],
}


def run(name, seed):
    """Whether the fresh panel is not invalid, and which classes are covered; None on an error."""
    try:
        result = fit_case(make_case(name, seed), seed).remedy()
    except Exception:
        return None
    after, truth = result.before_after.iloc[1:], REFERENCES.get(name, [])
    covered = [False] * len(truth)
    if len(after) == len(truth):
        covered = list((after.lower <= truth) & (after.upper >= truth))
    return result.report.verdict != "invalid", covered


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=50)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--only", nargs="+", help="scenario names")
    args = parser.parse_args()
    names = [name for name, (kind, _) in scenarios.SCENARIOS.items() if violated(kind)]
    print("| Violation | No longer invalid, % (se) | Classes covered, % (se) | Raised |")
    print("|---|---|---|---|")
    with Parallel(args.jobs) as parallel:
        for name in args.only or names:
            runs = parallel(delayed(run)(name, seed) for seed in range(args.reps))
            cleared = [bool(found and found[0]) for found in runs]
            covered = np.concatenate([found[1] for found in runs if found])
            cells = [rate(cleared), rate(covered) if len(covered) else "", runs.count(None)]
            print(f"| {name.replace('_', ' ')} | " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
