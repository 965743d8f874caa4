"""Is each kind of change over time named rightly, and is mere serial correlation left alone?

    python benchmarks/courses.py [--reps 100] [--first-seed 0] [--only step drift ...] [--times 30]

A run is right if REG raises an alarm, names the pattern, and lists as many breaks as there are.
Sizes shrink with the length, so that each kind stays plain but not trivial. Errors have sd 1.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from rates import rate
from scenarios import noise

from gdpar import gdpar

TIMES = (30, 100, 400, 5000)


def size(n):
    """Of a step, in sd: 4.4 at 30 times, 2.7 at 100, 1.6 at 400 and 0.6 at 5,000."""
    return 17 / n**0.4


def states(rng, u):
    """Two states, with about five to forty switches."""
    visits = min(len(u) // 7, int(2 * len(u) ** 0.35))
    lengths = np.cumsum(rng.uniform(0.8, 1.2 + len(u) / 200, visits))
    return max(5, 1.5 * size(len(u))) * (np.searchsorted(lengths / lengths[-1], u) % 2)


# By name: the pattern, the number of breaks if it is fixed, and the mean at the shares u of time.
KINDS = {
    "step": ("step", 1, lambda rng, u: size(len(u)) * (u > rng.uniform(0.3, 0.7))),
    "drift": ("drift", 0, lambda rng, u: 3 * size(len(u)) * u),
    "curved drift": ("drift", 0, lambda rng, u: 4 * size(len(u)) * (2 * u - 0.6) ** 2),
    "turn": ("turn", 1, lambda rng, u: 16 * size(len(u)) * np.abs(u - rng.uniform(0.4, 0.6))),
    "episode": ("episode", 2, lambda rng, u: 1.5 * size(len(u)) * (np.abs(u - 0.5) < 0.15)),
    "states": ("states", None, states),
    "wandering": ("wandering", None, lambda rng, u: np.cumsum(rng.normal(0, 4, len(u)))),
}
CORRELATIONS = (0.0, 0.5, 0.8, 0.9)


def report_on(name, times, seed):
    """`name` is one of the kinds, or a serial correlation."""
    rng = np.random.default_rng([seed, times])
    data = pd.DataFrame({"t": np.arange(times), "x": rng.normal(size=times)})
    if name in KINDS:
        y = KINDS[name][2](rng, np.linspace(0, 1, times)) + rng.normal(size=times)
    else:
        y = noise(rng, range(times + 100), name)[100:]
    formula = "y ~ x" if seed % 2 else "y ~ 1"
    return gdpar(formula, data.assign(y=y + seed % 2 * data.x), time="t").report


def outcome(name, times, seed):
    """Whether the run counts, and what REG said."""
    try:
        report = report_on(name, times, seed)
    except Exception as error:
        return name not in KINDS, f"raised {error!r}"
    reg = report.reg
    said = f"{reg.verdict} {reg.pattern} {len(reg.breaks)}"
    if name not in KINDS:
        return report.verdict == "invalid", said
    pattern, breaks, _ = KINDS[name]
    return reg.pattern == pattern and breaks in (None, len(reg.breaks)), said


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--times", nargs="+", type=int, default=TIMES)
    parser.add_argument("--verbose", action="store_true", help="count what REG said")
    args = parser.parse_args()
    seeds, raised = range(args.first_seed, args.first_seed + args.reps), 0
    print("| % (se) | " + " | ".join(f"{n:,} times" for n in args.times) + " |")
    print("|---" * (1 + len(args.times)) + "|")
    with Parallel(2) as parallel:
        for name in (n for n in (*KINDS, *CORRELATIONS) if not args.only or str(n) in args.only):
            cells = []
            for times in args.times:
                counted, said = zip(*parallel(delayed(outcome)(name, times, s) for s in seeds))
                raised += sum(text.startswith("raised") for text in said)
                cells.append(
                    rate(counted)
                    + f" {pd.Series(said).value_counts().head().to_dict()}" * args.verbose
                )
            title = f"Named rightly: {name}" if name in KINDS else f"Invalid at correlation {name}"
            print(f"| {title} | " + " | ".join(cells) + " |", flush=True)
    print(f"\n{raised} runs raised an error.")


if __name__ == "__main__":
    main()
