"""The null distribution of HOM's p-value in one population, at the sizes where mixtures overfit.

python benchmarks/mixture_null.py [--reps 500] [--jobs 2]
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from rates import rate

from gdpar import gdpar

NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.uniform(-2, 2, n),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "t(3)": lambda rng, n: rng.standard_t(3, n),
    "negbin": lambda rng, n: rng.poisson(rng.gamma(2, 4, n)),
}
SIZES = [(25, 0), (25, 2), (70, 0), (70, 3), (70, 10), (200, 3), (200, 15), (350, 3)]


def verdict(noise, rows, columns, seed):
    rng = np.random.default_rng([seed, rows, columns])
    data = pd.DataFrame({f"x{j}": rng.normal(size=rows) for j in range(columns)}, range(rows))
    counts = noise == "negbin"
    y = NOISES[noise](rng, rows) + (0 if counts else 0.5 * data.sum(axis=1))
    formula = "y ~ " + (" + ".join(data) or "1")
    fit = gdpar(formula, data.assign(y=y), family="poisson" if counts else "gaussian", seed=seed)
    hom = fit.report.hom
    return hom.verdict, next((test.pvalue for test in hom.tests if "mixture" in test.name), 1.0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    print("% of runs: the mixture's p-value at most 0.01 / at most 0.05 / HOM fails\n")
    print("| Rows | Covariates | " + " | ".join(NOISES) + " |\n" + "|---" * (2 + len(NOISES)) + "|")
    pooled = {noise: [] for noise in NOISES}
    with Parallel(args.jobs) as parallel:
        for rows, columns in SIZES:
            cells = []
            for noise in NOISES:
                runs = parallel(delayed(verdict)(noise, rows, columns, s) for s in range(args.reps))
                verdicts, p = map(np.array, zip(*runs))
                pooled[noise].extend(p)
                shares = np.mean([p <= 0.01, p <= 0.05, verdicts == "fail"], axis=1)
                cells.append(" / ".join(f"{100 * share:.0f}" for share in shares))
            print(f"| {rows} | {columns} | " + " | ".join(cells) + " |", flush=True)
    print("\n| p-value at most | " + " | ".join(NOISES) + " |\n" + "|---" * (1 + len(NOISES)) + "|")
    for level in (0.001, 0.01, 0.05, 0.2):
        print(
            f"| {level} | " + " | ".join(rate(np.array(p) <= level) for p in pooled.values()) + " |"
        )


if __name__ == "__main__":
    main()
