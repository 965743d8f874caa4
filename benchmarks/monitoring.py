"""False alarms and delays of `fit.monitor()`.

python benchmarks/monitoring.py [--runs 200] [--only NAME ...]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from rates import mean_with_error
from scipy.signal import lfilter

from gdpar import GdparError, gdpar

STREAM, LOOKS, STABLE = 2_000, 100, 1_000

# Each is a way to draw rows and fit them. All but the first few are misfit on purpose.
SCENARIOS = {
    "gaussian": {},
    "30 fitted rows": {"fitted": 30},
    "no time column": {"roles": {}},
    "drifting covariate": {"drift": True},
    "poisson": {"family": "poisson"},
    "bernoulli": {"family": "bernoulli"},
    "overdispersed poisson": {"family": "poisson", "noise": "normal"},
    "skewed": {"noise": "skewed"},
    "heavy tails (t2)": {"noise": "heavy"},
    "unequal variance, missed bend": {"noise": "bent"},
    "rounded to 1 sd": {"rounded": True},
    "serial correlation 0.6": {"noise": "serial"},
    "10 rows a date, date effects": {"noise": "dates", "per_date": 10},
    "units of 5 rows": {"noise": "units", "roles": {"time": "t", "unit": "id"}},
    "serial correlation 0.9, 50 fitted rows": {"noise": "wandering", "fitted": 50},
    "missed bend, drifting covariate": {"noise": "bent", "drift": True},
}


def noise_of(kind, x, rng):
    """Noise with a standard deviation of one, where it has any."""
    n, white = len(x), rng.normal(size=len(x))
    if kind in ("dates", "units"):
        size = 10 if kind == "dates" else 5
        return np.sqrt(0.6) * white + np.sqrt(0.4) * rng.normal(size=n)[np.arange(n) // size]
    return {
        "skewed": lambda: rng.exponential(size=n) - 1,
        "heavy": lambda: rng.standard_t(2, n),
        "bent": lambda: (np.exp(x / 2) * white + 0.5 * (x**2 - 1)) / 1.47,
        "serial": lambda: lfilter([0.8], [1, -0.6], white),
        "wandering": lambda: lfilter([0.436], [1, -0.9], white),
    }.get(kind, lambda: white)()


def draw(rng, n, start, level=0.0, slope=0.0, **how):
    """Rows whose level or slope moves, by so many sd, from row `start` on."""
    row, family = np.arange(n), how.get("family", "gaussian")
    x = rng.normal(size=n) + how.get("drift", False) * row / 300
    change, noise = (row >= start) * (level + slope * x), noise_of(how.get("noise"), x, rng)
    if family == "poisson":
        extra = 0.5 * noise * ("noise" in how)
        y = rng.poisson(np.exp(1.4 + 0.3 * x + extra + change / 2))
    elif family == "bernoulli":
        y = 1 * (rng.logistic(size=n) < 0.5 * x + 2 * change)
    else:
        y = np.round(0.5 * x + noise + change, 0 if how.get("rounded") else 12)
    return pd.DataFrame({"y": y, "x": x, "t": row // how.get("per_date", 1), "id": row // 5})


def watch(seed, how, stream=STREAM, batch=STREAM // LOOKS, stable=STABLE, **change):
    """The monitor's last state, stopping at an alarm."""
    fitted, rng = how.get("fitted", 300), np.random.default_rng(seed)
    data = draw(rng, fitted + stream, fitted + stable, **change, **how)
    roles = how.get("roles", {"time": "t"})
    fit = gdpar("y ~ x", data[:fitted], family=how.get("family", "gaussian"), seed=seed, **roles)
    monitor = fit.monitor()
    # A change is watched for in small batches; the rows before it can come at once.
    edges = [0] * bool(change and stable) + list(range(stable * bool(change), stream + 1, batch))
    for first, last in zip(edges, edges[1:]):  # noqa: RUF007
        state = monitor.update(data[fitted + first : fitted + last])
        if state.alarm:
            break
    return state


def attempts(runs, first_seed, how, **settings):
    """The last states of the monitors that started."""
    seeds = range(first_seed, first_seed + runs)
    return list(filter(None, Parallel(2)(delayed(attempt)(s, how, settings) for s in seeds)))


def attempt(seed, how, settings):
    warnings.filterwarnings("ignore", "REG fails")
    try:
        return watch(seed, how, **settings)
    except GdparError:
        return None


def delay(states, stable=STABLE):
    """The median rows from change to alarm with its 95% interval; a miss counts as infinite."""
    late = [s.rows - stable if s.alarm else np.inf for s in states if s.rows > stable]
    if not late:
        return ""
    reach = min(0.98 / np.sqrt(len(late)), 0.5)
    median, low, high = np.quantile(late, [0.5, 0.5 - reach, 0.5 + reach], method="higher")
    return f"{median:.0f} ({low:.0f} to {high:.0f})"


def at_stated_size(runs, how):
    """The shift that a new monitor says it would detect, and how often it then does."""
    quiet = attempts(5, 30_000, how, stream=1, batch=1)
    if not (sizes := [state.detectable for state in quiet if state.detectable]):
        return ""
    size, rows = np.median(sizes), quiet[0].within
    states = attempts(runs, 40_000, how, stream=rows, batch=rows, stable=0, level=size)
    return f"{size:.2f} sd: {mean_with_error([state.alarm for state in states])}"


def after_quiet(runs):
    print("\n| Stable rows before a shift of 1 sd | Delay |\n|---|---|")
    for stable in (100, 10_000, 200_000):
        states = attempts(runs, 50_000, {}, stream=stable + 400, batch=5, stable=stable, level=1.0)
        print(f"| {stable:,} | {delay(states, stable)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    parser.add_argument("--looks", type=int, default=LOOKS, help="batches in a stable stream")
    args = parser.parse_args()
    print(
        "| Stream | Ever alarms | Delay, level | Delay, slope | Caught at stated size | Refused |"
    )
    print("|---" * 6 + "|")
    for name in args.only:
        how, few = SCENARIOS[name], max(args.runs // 5, 2)
        stable = attempts(args.runs, 0, how, batch=STREAM // args.looks)
        level = attempts(few, 10_000, how, batch=10, level=1.0)
        slope = attempts(few, 20_000, how, batch=10, slope=1.0)
        alarms = mean_with_error(
            [state.alarm for state in stable] + [False] * (args.runs - len(stable))
        )
        cells = [name, alarms, delay(level), delay(slope), at_stated_size(2 * few, how)]
        print("| " + " | ".join(cells) + f" | {args.runs - len(stable)} |", flush=True)
    after_quiet(max(args.runs // 10, 2))


if __name__ == "__main__":
    main()
