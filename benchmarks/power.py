"""Power curves, and stress runs that break the battery's assumptions on purpose.

    python benchmarks/power.py [power] [stress] [groups] [--reps 100] [--jobs 2]

The curves scale each violation to a multiple of what a Pass on valid data says it would detect.
"""

import argparse

import numpy as np
from further_scenarios import foreign
from joblib import Parallel, delayed
from judging import fit_case
from rates import rate
from scenarios import Case, after, frame, gaussian_case, mean, noise

MULTIPLES = (0.6, 0.8, 1.0, 1.3)


def violation(condition, rng, rows, size):
    d = frame(rng, rows)
    if condition == "HOM":
        return gaussian_case(rng, d, size * rng.integers(0, 2, rows))
    if condition == "REG":
        return gaussian_case(rng, d, size * after(d, 0.5))
    return gaussian_case(rng, d, 6.0 * foreign(rng, d, max(0.05, 4 / rows), "x2", size, 1.0))


def fails(condition, rows, size, seed):
    case = violation(condition, np.random.default_rng(seed), rows, size)
    return fit_case(case, seed).report.conditions[condition].verdict == "fail"


def power(parallel, reps):
    print("| Condition | Rows | Stated size | " + " | ".join(f"x {m}" for m in MULTIPLES) + " |")
    print("|---" * (3 + len(MULTIPLES)) + "|")
    for condition in ("HOM", "REG", "CLOS"):
        for rows in (40, 100, 800, 3000):
            valid = (violation("REG", np.random.default_rng(s), rows, 0.0) for s in range(9))
            sizes = [fit_case(case, 0).report.conditions[condition].detectable for case in valid]
            if not any(sizes):
                continue
            stated = np.median([size for size in sizes if size])
            rates = [
                rate(parallel(delayed(fails)(condition, rows, m * stated, s) for s in range(reps)))
                for m in MULTIPLES
            ]
            print(
                f"| {condition} | {rows:,} | {stated:.2f} | " + " | ".join(rates) + " |", flush=True
            )


def _subgroup(rng, d, centre, spread, shift):
    return shift * foreign(rng, d, 0.04, "x1", centre, spread)


def _far_cluster_on_a_bend(rng, d):
    foreign(rng, d, 0.04, "x1", 8)
    return -2 * np.maximum(d.x1 - 4, 0)


# What each adds to a valid model's outcome.
STRESS = {
    "Autocorrelation 0.97": lambda rng, d: 3 * noise(rng, d, 0.97),
    "Spells of high volatility": lambda rng, d: np.exp(0.8 * noise(rng, d, 0.95)) * noise(rng, d),
    "Omitted jump of 5 sd in the top 4% of a covariate": lambda rng, d: 5.0 * (d.x1 > 1.75),
    "Omitted bend that only a far cluster of rows shows": _far_cluster_on_a_bend,
    "Classes 2.4 sd apart": lambda rng, d: 2.4 * rng.integers(0, 2, len(d)),
    "A class of 4% with no covariate profile": lambda rng, d: 6.0 * (rng.random(len(d)) < 0.04),
    "A subgroup only 3 sd out": lambda rng, d: _subgroup(rng, d, 1.5, 0.5, 3.0),
    "A subgroup in a narrow middle band of a covariate": lambda rng, d: _subgroup(
        rng, d, 0, 0.1, 5
    ),
}


def stressed(name, seed):
    rng = np.random.default_rng(seed)
    d = frame(rng)
    report = fit_case(gaussian_case(rng, d, STRESS[name](rng, d)), seed).report
    return [condition.verdict == "fail" for condition in report.conditions.values()]


def stress(parallel, reps):
    print("| 800 rows with | HOM fails | REG fails | CLOS fails |\n|---|---|---|---|")
    for name in STRESS:
        failed = np.transpose(parallel(delayed(stressed)(name, seed) for seed in range(reps)))
        print(f"| {name} | " + " | ".join(map(rate, failed)) + " |", flush=True)


def grouped_is_invalid(seed, groups=50, rows=40):
    rng = np.random.default_rng(seed)
    d = frame(rng, groups * rows).assign(g=rng.integers(0, groups, groups * rows))
    y = mean(d) + rng.normal(size=groups)[d.g] + noise(rng, d)
    case = Case(d.assign(y=y), options={"time": "t", "group": "g"})
    return fit_case(case, seed).report.verdict == "invalid"


def groups(parallel, reps):
    invalid = parallel(delayed(grouped_is_invalid)(seed) for seed in range(reps))
    print(f"Valid data in 50 groups of about 40 rows is invalid in {rate(invalid)} % of runs.")


def main():
    studies = {study.__name__: study for study in (power, stress, groups)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--reps", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    with Parallel(args.jobs) as parallel:
        for name in args.studies:
            studies[name](parallel, args.reps)


if __name__ == "__main__":
    main()
