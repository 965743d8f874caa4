"""gdpar beside its peers, in one run, on the same data and cores.

    python benchmarks/speed.py [battery] [splines] [million] [start]

The peers need hyppo (PyPI) and R with mgcv (Debian's r-cran-mgcv).
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import pandas as pd
import scenarios

from gdpar import gdpar

SPLINES = "y ~ s(x1) + s(x2) + s(x3) + s(z, by=x4)"
BAM = """
suppressMessages(library(mgcv)); a <- commandArgs(TRUE); d <- read.csv(a[1])
fit <- function() bam(y ~ s(x1) + s(x2) + s(x3) + s(z, by=x4), a[2], d, discrete=TRUE)
seconds <- replicate(5, system.time(m <<- fit())[["elapsed"]])
cat(median(seconds), sqrt(mean((m$linear.predictors - d$truth)^2)))
"""


def seconds(work, repeats=5):
    """The median, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return median(times[1:] or times)


def row(work, peer, ours, theirs, target, extra=""):
    ratio = f"{theirs / ours:.1f}x faster" if ours < theirs else f"{ours / theirs:.1f}x the time"
    print(
        f"| {work} | {ours:.3g} s | {peer}, {theirs:.3g} s | {ratio}{extra} | {target} |",
        flush=True,
    )


def plain_case(rows, seed=0):
    rng = np.random.default_rng(seed)
    return scenarios.gaussian_case(rng, scenarios.frame(rng, rows))


def run(case):
    return gdpar(case.formula, case.data, family=case.family, **case.options)


def battery():
    import peer_stack

    covered = [make(np.random.default_rng(7)) for _, make in scenarios.SCENARIOS.values()]
    mixed = [case for case in covered if peer_stack.covers(case) and len(case.data) == 800]
    for work, cases, target in (
        ("800 rows, valid", [plain_case(800, seed) for seed in range(20)], "2x"),
        ("800 rows, mean of all scenarios", mixed, "2x"),
        ("5,000 rows", [plain_case(5000, seed) for seed in range(2)], "30x"),
    ):
        ours, theirs = (
            seconds(lambda f=f, cases=cases: [f(case) for case in cases], 1) / len(cases)
            for f in (run, peer_stack.failed_conditions)
        )
        row(f"Fit and battery, {work}", "peer stack", ours, theirs, target)


def spline_data(family, rows=100_000):
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.uniform(-1, 1, (rows, 4)), columns=["x1", "x2", "x3", "z"])
    d["x4"] = rng.normal(size=rows)
    truth = np.sin(3 * d.x1) + d.x2**2 + 0.5 * np.exp(d.x3) + 0.5 * np.cos(2 * d.z) * d.x4
    d["truth"] = truth if family == "gaussian" else 0.5 * truth
    return d.assign(y=rng.normal(d.truth) if family == "gaussian" else rng.poisson(np.exp(d.truth)))


def splines():
    import pygam

    for family in ("gaussian", "poisson"):
        d = spline_data(family)
        fits = [gdpar(SPLINES, d, family=family) for _ in range(6)]
        ours = median(fit.timings["fit"] for fit in fits[1:])
        error = np.sqrt(np.mean((fits[0].theta.mu - d.truth) ** 2))
        with tempfile.TemporaryDirectory() as folder:
            d.to_csv(file := Path(folder) / "d.csv", index=False)
            answer = subprocess.check_output(["Rscript", "-e", BAM, file, family], text=True)
        theirs, their_error = map(float, answer.split())
        work = f"Spline fit, 100,000 rows, {family}"
        row(work, "mgcv bam", ours, theirs, "2x", f"; RMSE {error:.4f} against {their_error:.4f}")
        terms = pygam.s(0) + pygam.s(1) + pygam.s(2) + pygam.s(3, by=4)
        model = (pygam.LinearGAM if family == "gaussian" else pygam.PoissonGAM)(terms)
        x, start = d[["x1", "x2", "x3", "z", "x4"]].to_numpy(), perf_counter()
        model.gridsearch(x, d.y.to_numpy(), progress=False)
        row(work, "pyGAM gridsearch", ours, perf_counter() - start, "50x")


def million():
    import statsmodels.api as sm

    large, tenth = plain_case(1_000_000), plain_case(100_000)
    x = sm.add_constant(large.data[["x1", "x2", "x3"]].to_numpy())
    ours, work = seconds(lambda: run(large), 3), "Fit and battery, 1,000,000 rows"
    script = (
        "import speed; speed.run(speed.plain_case(1_000_000));"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent))
    theirs = seconds(lambda: sm.GLM(large.data.y.to_numpy(), x).fit(), 3)
    row(work, "statsmodels GLM", ours, theirs, "at most 5x; 1.5 GB", f"; {peak / 1e6:.2f} GB")
    row(work, "gdpar on 100,000", ours, seconds(lambda: run(tenth)), "at most 12x")


def start():
    def command(*words):
        return seconds(lambda: subprocess.run(words, check=True, capture_output=True))

    theirs = command(sys.executable, "-c", "import statsmodels.api")
    for work, words, target in (
        ("import gdpar", (sys.executable, "-c", "import gdpar"), "1x"),
        ("from gdpar import gdpar", (sys.executable, "-c", "from gdpar import gdpar"), "none"),
        ("gdpar --help", (Path(sys.executable).with_name("gdpar"), "--help"), "2x"),
    ):
        row(f"`{work}`", "`import statsmodels.api`", command(*words), theirs, target)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (battery, splines, million, start)}
    print("| Work | gdpar | Peer | Result | Target |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or studies:
        studies[name]()
