"""Every feature at a usual size and at ten times that.

python benchmarks/speed_features.py [words that select rows]
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import statsmodels.formula.api as smf
from scenarios import after, frame, gaussian_case, log_rate

from gdpar import diagnose, effect, gdpar, load
from gdpar.model.families import FAMILIES

FORMULA = "y ~ x1 + x2 + x3"
FOLDER = tempfile.TemporaryDirectory()
FILE = Path(FOLDER.name) / "file"


def data(rows, shift=0.0):
    rng = np.random.default_rng(rows)
    d = frame(rng, rows)
    return gaussian_case(rng, d, shift * after(d, 0.5)).data


def fitted(rows, shift=0.0):
    return gdpar(FORMULA, data(rows, shift), time="t")


def family(name, rows):
    d, chosen = data(rows), FAMILIES[name]
    params = dict.fromkeys(chosen.parameters, 1.0) | {"mu": log_rate(d).to_numpy(), "zero": -1.0}
    params |= {"trials": 10} if chosen.has_trials else {}
    params |= {"trials": len(chosen.scale) - 1} if chosen.scale else {}
    d["y"] = chosen.sample(params, np.random.default_rng(0))
    formula = FORMULA.replace("y", "y | trials(10)") if chosen.has_trials else FORMULA
    return partial(gdpar, formula, d, family=name, time="t")


def labelled(role, each, count):
    d = data(each * count).assign(id=lambda d: d.t % count)
    d["y"] += np.random.default_rng(0).normal(size=count)[d.id]
    return partial(gdpar, FORMULA, d, time="t", **{role: "id"})


def wide(rows):
    more = {f"x{j}": np.random.default_rng(j).normal(size=rows) for j in range(4, 51)}
    return partial(gdpar, " + ".join([FORMULA, *more]), data(rows).assign(**more), time="t")


def on_path(path, rows):
    gdpar(FORMULA, data(200), path=path)  # compile first
    return partial(gdpar, FORMULA, data(rows), path=path, time="t")


def reopened(rows):
    fit = fitted(rows)
    return lambda: (fit.save(FILE), load(FILE))


def bent(rows):
    return data(rows).assign(y=lambda d: d.y + d.x1**2, given=lambda d: d.t % 2)


def mixed(rows):
    d = data(rows).assign(y=lambda d: d.y + 5 * (d.t % 2))
    return partial(gdpar(FORMULA, d).remedy().predict, d, "prediction")


def command(rows, *more):
    (bent if more else data)(rows).to_csv(file := FILE.with_suffix(".csv"), index=False)
    words = [Path(sys.executable).with_name("gdpar"), "check", file, "--formula", FORMULA]
    return partial(subprocess.run, [*words, "--time", "t", *more], capture_output=True)


def predicted(interval, rows):
    return partial(fitted(rows).predict, data(rows), interval)


# Each makes the work for a size, so that setting up is not timed.
WORK = {f"`{name}`": (10_000, partial(family, name)) for name in FAMILIES} | {
    "`path='bayes'`, compiled": (10_000, partial(on_path, "bayes")),
    "`path='hyper'`": (10_000, partial(on_path, "hyper")),
    "units of 5 rows": (10_000, partial(labelled, "unit", 5)),
    "groups of 100 rows": (100, partial(labelled, "group", 100)),
    "50 covariates": (10_000, wide),
    "`diagnose`, OLS": (
        10_000,
        lambda n: partial(diagnose, smf.ols(FORMULA, d := data(n)).fit(), d, time="t"),
    ),
    "a fit with a break": (10_000, lambda n: partial(fitted, n, 1.0)),
    "`remedy`": (10_000, lambda n: fitted(n, 1.0).remedy),
    "`predict` after a remedy for classes": (10_000, mixed),
    "`improve`": (10_000, lambda n: gdpar(FORMULA, bent(n), time="t").improve),
    "`effect`": (10_000, lambda n: partial(effect, FORMULA, bent(n), treatment="given", time="t")),
    "`predict`, prediction": (10_000, partial(predicted, "prediction")),
    "`predict`, conformal": (10_000, partial(predicted, "conformal")),
    "`to_html`, with plots": (10_000, lambda n: fitted(n, 1.0).report.to_html),
    "`save` and `load`": (10_000, reopened),
    "`gdpar check`, CSV": (10_000, command),
    "`gdpar check --improve`": (10_000, lambda n: command(n, "--improve")),
}


def seconds(work):
    start = perf_counter()
    work()
    return f"{perf_counter() - start:.2f}"


if __name__ == "__main__":
    fitted(500, 1.0).report.to_html()  # imports
    print("| Work | Size | Seconds | At ten times the size |\n|---|---|---|---|")
    for name, (size, make) in WORK.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            print(
                f"| {name} | {size:,} | {seconds(make(size))} | {seconds(make(10 * size))} |",
                flush=True,
            )
