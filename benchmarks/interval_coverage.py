"""How often the 95% interval for theta_ref covers the population's mean parameter.

    python benchmarks/interval_coverage.py [--runs 200] [--path vcm bayes hyper] [--only NAME]

Every run redraws the covariates. A fit that fails or does not converge counts as a miss.
"""

import argparse
from functools import partial

import numpy as np
from paths_cases import REFERENCE, covariates, linear
from rates import mean_with_error

from gdpar import GdparError
from gdpar.core.threads import one_thread
from gdpar.estimation.fitted import estimate
from gdpar.estimation.spec import Spec
from gdpar.estimation.tables import theta_ref
from gdpar.model.families import FAMILIES

ROWS = 300


def of_family(family, rng):
    return *linear(family, rng, ROWS), family, None


def curved(rng):
    data = covariates(rng, ROWS, 2)
    theta = REFERENCE + (data.x1**2 - 1) + np.sin(2 * data.x1) + 0.5 * data.x2
    return "y ~ s(x1) + x2", data.assign(y=rng.normal(theta, 0.7)), "gaussian", None


def unstated_interaction(rng):
    data = covariates(rng, ROWS, 2)
    theta = REFERENCE + data.x1 + 1.5 * data.x1 * data.x2
    return "y ~ x1 + x2", data.assign(y=rng.normal(theta, 0.7)), "gaussian", None


def units(rng):
    data = covariates(rng, ROWS, 2).assign(id=np.arange(ROWS) // 6)
    data["x2"] = rng.normal(size=ROWS // 6)[data.id]
    theta = REFERENCE + 0.5 * data.x1 + data.x2 + rng.normal(size=ROWS // 6)[data.id]
    return "y ~ x1 + x2", data.assign(y=rng.normal(theta, 0.7)), "gaussian", "id"


SCENARIOS = {family: partial(of_family, family) for family in FAMILIES}
SCENARIOS |= {make.__name__: make for make in (curved, unstated_interaction, units)}


def run(scenario, path, seed):
    """Whether the interval covered, and whether the fit failed. The battery is not needed."""
    formula, data, family, unit = SCENARIOS[scenario](np.random.default_rng(seed))
    spec = Spec.of(formula, family, path, seed=seed)
    try:
        with one_thread():
            fitted = estimate(spec, spec.table(data, None, unit, None, None, None))
    except GdparError:
        return False, True
    interval = theta_ref(fitted).loc["mu"]
    converged = fitted.outcomes[0].estimates.convergence.converged
    return converged and interval.lower <= REFERENCE <= interval.upper, not converged


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--path", nargs="+", default=["vcm", "bayes", "hyper"])
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    args = parser.parse_args()

    def show(path, name, runs):
        covered, failed = np.transpose(runs)
        print(f"{path:7}{name:22}{mean_with_error(covered)}   {failed.sum()} failed", flush=True)

    for path in args.path:
        pooled = []
        for name in args.only:
            # Each scenario has seeds of its own, so that the pooled runs are independent.
            first = 100_000 * list(SCENARIOS).index(name)
            pooled += [run(name, path, first + seed) for seed in range(args.runs)]
            show(path, name, pooled[-args.runs :])
        show(path, "all", pooled)


if __name__ == "__main__":
    main()
