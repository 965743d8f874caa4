"""Whether the seeds agree, and which AMM components they left unused."""

import numpy as np

from gdpar.core.arrays import Array
from gdpar.model.problem import Problem
from gdpar.paths.hyper.estimates import HyperEstimates, departures

SEED_RATIO = "seed instability"
MOST_ROWS = 5_000


def seed_ratio(theta: Array) -> float:
    """The sd of theta across seeds, over its sd across rows within a seed."""
    return float(np.sqrt(theta.var(axis=0, ddof=1).mean() / theta.var(axis=1).mean()))


def component_name(parameter: str, component: str) -> str:
    return component if parameter == "mu" else f"{parameter}: {component}"


def dormant(estimates: HyperEstimates, problem: Problem) -> list[str]:
    """The components whose root mean square is within two of its standard errors of zero."""
    rows = problem.rows.take(np.arange(0, problem.rows.n, 1 + problem.rows.n // MOST_ROWS))
    added = departures(estimates.networks, estimates.terms, problem, rows)
    spread = {
        (net.parameter, net.component): seeds.var(axis=0, ddof=1).mean()
        for net, seeds in zip(estimates.networks, added)
    }
    found = []
    for name in problem.designs:
        covariance = estimates.terms.coefficients(problem, name)[1]
        values = estimates.components(problem, rows, name)
        for component, x in estimates.terms.component_columns(problem, rows, name).items():
            noise = np.sum(x.T @ x * covariance) / rows.n + spread.get((name, component), 0.0)
            if np.mean(values[component] ** 2) < 4 * noise:
                found.append(component_name(name, component))
    return found
