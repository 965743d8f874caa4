"""The Bayesian path against Bambi, and five network seeds against one.

python benchmarks/speed_paths.py [gaussian] [poisson] [seeds]
"""

import logging
import sys
from time import perf_counter

import numpy as np
from paths_cases import covariates, outcome, plus, surface

from gdpar import HyperOptions, gdpar
from gdpar.core.threads import one_thread
from gdpar.estimation.spec import Spec
from gdpar.model.layout import Layout
from gdpar.model.problem import Problem
from gdpar.paths import vcm
from gdpar.paths.options import VcmOptions


def row(work, own, peer, ratio, target):
    print(f"| {work} | {own} | {peer} | {ratio:.1f}x | {target} |", flush=True)


def least_ess(posterior, names):
    import arviz

    chains = [np.atleast_3d(posterior[name].values) for name in names]
    return min(
        float(arviz.ess(values[..., j])) for values in chains for j in range(values.shape[2])
    )


def bayes(family, rows=20_000):
    """Effective draws a second on the second fit in a process, each with its own defaults."""
    import bambi

    logging.getLogger("pymc").setLevel(logging.ERROR)
    sigma = ["sigma"] * (family == "gaussian")
    for seed in range(2):
        rng = np.random.default_rng(seed)
        data = covariates(rng, rows, 3).assign(t=np.arange(rows))
        data["y"] = outcome(family, (1 + 0.3 * data.x1 - 0.2 * data.x2).to_numpy(), rng)
        started = perf_counter()
        fit = gdpar(plus(data), data, family=family, time="t", path="bayes", seed=seed)
        between = perf_counter()
        trace = bambi.Model(plus(data), data, family=family).fit(
            inference_method="nutpie", chains=4, random_seed=seed, progressbar=False
        )
        ended = perf_counter()
    own = least_ess(fit.idata["posterior"], ["theta_ref", "coef", *sigma]) / (between - started)
    peer = least_ess(trace["posterior"], ["Intercept", "x1", "x2", "x3", *sigma]) / (
        ended - between
    )
    work = f"Bayesian fit and battery, {family}, {rows:,} rows"
    target = "5x" if family == "gaussian" else "2x"
    row(work, f"{own:,.0f} effective draws/s", f"Bambi {peer:,.0f}", own / peer, target)


def seeds(rows=4_000, steps=1_000):
    """The same number of training steps, for the default five seeds and for the first alone."""
    from gdpar.paths.hyper.task import prepare
    from gdpar.paths.hyper.training import train

    data = surface(np.random.default_rng(0), rows)[0]
    spec = Spec.of(plus(data), "gaussian")
    formula, table = spec.outcomes[0], spec.table(data, None, None, None, None, None)
    problem = Problem.build(formula, table, Layout.of(formula, table))
    start = vcm.penalised_fit(problem, {})
    terms = vcm.fit(problem, start, VcmOptions(), 0)

    def seconds(count):
        # Copying skips validation, which allows no fewer than five seeds.
        options = HyperOptions(max_steps=steps, patience=steps).model_copy(update={"seeds": count})
        rng = np.random.default_rng(0)
        task, networks = prepare(problem, start, terms, options, rng)
        started = perf_counter()
        with one_thread():
            assert train(task, networks, options, rng).steps == steps
        return perf_counter() - started

    five, one = np.min([[seconds(5), seconds(1)] for _ in range(3)], axis=0)
    work = f"Five network seeds, {steps:,} steps on {rows:,} rows"
    row(work, f"{five:.2f} s", f"one seed {one:.2f} s", five / one, "at most 2x")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["gaussian", "poisson", "seeds"]:
        seeds() if name == "seeds" else bayes(name)
