"""diagnose() on a boosted model, beside the user's own fit of it.

    python benchmarks/speed_outside.py [--rows 100000]

The data has 14 numbers, two of them with gaps, and 6 factors. LightGBM has its default settings.
Each time is the median of three runs.
"""

import argparse
from statistics import median
from time import perf_counter

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import expit

from gdpar import diagnose


def mixed_columns(rows, rng):
    x = pd.DataFrame(rng.normal(size=(rows, 14))).add_prefix("x")
    x["x4"], x["x5"] = np.exp(x.x4), rng.poisson(3, rows)
    mean = np.sin(x.x0) + x.x1 * x.x2 / 2 + 0.3 * x.x3**2 + np.log(x.x4) / 2 + x.x6 / 4
    for k, levels in enumerate((2, 3, 5, 8, 20, 50)):
        codes = rng.integers(0, levels, rows)
        x[f"f{k}"] = pd.Categorical.from_codes(codes, [f"level {j}" for j in range(levels)])
        mean += rng.normal(0, 0.3, levels)[codes]
    for name in ("x6", "x7"):
        x[name] = x[name].mask(rng.random(rows) < 0.1)
    return x, mean


def timed(work):
    times = []
    for _ in range(3):
        started, result = perf_counter(), work()
        times.append(perf_counter() - started)
    return median(times), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    rows, rng = parser.parse_args().rows, np.random.default_rng(0)
    x, mean = mixed_columns(rows, rng)
    outcomes = {
        "a measurement": (lightgbm.LGBMRegressor, {}, mean + rng.normal(size=rows)),
        "yes or no": (lightgbm.LGBMClassifier, {}, rng.random(rows) < expit(mean - 1)),
        "a count": (
            lightgbm.LGBMRegressor,
            {"objective": "poisson"},
            rng.poisson(np.exp(mean / 3)),
        ),
    }
    print("| Outcome | LightGBM's fit | `diagnose` | Ratio | With `time=` | Ratio | Verdict |")
    print("|---" * 7 + "|")
    for name, (kind, settings, y) in outcomes.items():
        print(
            "| " + " | ".join([name, *row(kind(verbose=-1, **settings), x, y)]) + " |", flush=True
        )


def row(model, x, y):
    data, cells = x.assign(y=y, t=np.arange(len(x))), []
    own = timed(lambda: model.fit(x, y))[0]
    for time in (None, "t"):
        seconds, report = timed(lambda time=time: diagnose(model, data, y="y", time=time))
        cells += [f"{seconds:.2f} s", f"{seconds / own:.1f}x"]
    return [f"{own:.2f} s", *cells, report.verdict.replace("_", " ")]


if __name__ == "__main__":
    main()
