"""Coverage of `predict(interval="conformal")` beside the model's own prediction interval.

python benchmarks/conformal.py [--runs 200] [--path vcm]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from rates import mean_with_error

from gdpar import GdparError, gdpar

LEVEL, NEW = 0.9, 1_000

# The outcome given x, the rows to fit, and the arguments of the fit.
SCENARIOS = {
    "gaussian, 38 rows": (lambda d, rng: d.x + rng.normal(size=len(d)), 38, {}),
    "heavy tails (t2), 38 rows": (lambda d, rng: d.x + rng.standard_t(2, len(d)), 38, {}),
    "heavy tails (t2)": (lambda d, rng: d.x + rng.standard_t(2, len(d)), 398, {}),
    "unequal variance": (lambda d, rng: d.x + rng.normal(0, np.exp(d.x)), 398, {}),
    "overdispersed poisson": (
        lambda d, rng: rng.poisson(rng.gamma(2, np.exp(2.5 + 0.3 * d.x))),
        398,
        {"family": "poisson"},
    ),
    "39 units of 10 rows, skewed": (
        lambda d, rng: d.x + rng.lognormal(size=len(d))[d.id] + rng.normal(0, 0.5, len(d)),
        390,
        {"unit": "id"},
    ),
    "a 3 sd break halfway": (
        lambda d, rng: d.x + 3 * (d.t >= 200) + rng.normal(size=len(d)),
        398,
        {"time": "t"},
    ),
}


def coverage(seed, outcome, rows, arguments, path="vcm"):
    """The share of new rows within the conformal interval, and within the model's own."""
    rng, t = np.random.default_rng(seed), np.arange(rows + NEW)
    data = pd.DataFrame({"x": rng.normal(size=len(t)), "t": t, "id": t // 10})
    data["y"] = outcome(data, rng)
    fit, new = gdpar("y ~ x", data[:rows], path=path, seed=seed, **arguments), data[rows:]
    limits = (fit.predict(new, kind, LEVEL) for kind in ("conformal", "prediction"))
    return [new.y.between(found.lower, found.upper).mean() for found in limits]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--path", default="vcm")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "REG fails")
    print(f"| Data, level {LEVEL} | Conformal | Model's own | Failed runs |\n|---|---|---|---|")
    for name, scenario in SCENARIOS.items():
        found = []
        for seed in range(args.runs):
            try:
                found.append(coverage(seed, *scenario, args.path))
            except GdparError as error:
                print(f"seed {seed} failed: {error}")
        conformal, own = map(mean_with_error, zip(*found))
        print(f"| {name} | {conformal} | {own} | {args.runs - len(found)} |", flush=True)


if __name__ == "__main__":
    main()
