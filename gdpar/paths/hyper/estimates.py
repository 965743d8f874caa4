"""The fitted networks beside the formula's own terms. They predict with NumPy alone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.core.records import Convergence
from gdpar.model.problem import Problem, Rows
from gdpar.paths.base import LevelEffects
from gdpar.paths.hyper.networks import Network
from gdpar.paths.linear import LinearEstimates


@dataclass(frozen=True)
class HyperEstimates:
    """The seeds are the empirical posterior: theta is their mean, and their spread adds to the
    sampling variance of the terms."""

    terms: LinearEstimates
    networks: list[Network]
    partial_effects: dict[str, Array]
    """By seed and design column: what the networks add to the coefficient, on average."""
    held_out: Params
    convergence: Convergence

    @property
    def effects(self) -> list[LevelEffects]:
        return self.terms.effects

    def beyond_terms(self, problem: Problem) -> Params:
        theta = self.terms.theta(problem, problem.rows)
        return {
            net.parameter: self.held_out[net.parameter] - theta[net.parameter]
            for net in self.networks
        }

    def carried(self, covariance: Array) -> Array:
        return self.terms.carried(covariance)

    def with_covariance(self, covariance: Array) -> Self:
        return replace(self, terms=self.terms.with_covariance(covariance))

    def mean_along(self, problem: Problem, rows: Rows, direction: Array) -> Array:
        return self.terms.mean_along(problem, rows, direction)

    def theta(self, problem: Problem, rows: Rows) -> Params:
        added = by_parameter(self.networks, departures(self.networks, self.terms, problem, rows))
        theta = self.terms.theta(problem, rows)
        return theta | {name: theta[name] + seeds.mean(axis=0) for name, seeds in added.items()}

    def theta_covariance(self, problem: Problem, rows: Rows) -> Array:
        covariance = self.terms.theta_covariance(problem, rows)
        added = by_parameter(self.networks, departures(self.networks, self.terms, problem, rows))
        place = problem.family.parameters.index
        for a, left in added.items():
            for b, right in added.items():
                products = (left - left.mean(axis=0)) * right
                covariance[:, place(a), place(b)] += products.sum(axis=0) / (len(left) - 1)
        return covariance

    def references(self, problem: Problem, parameter: str) -> tuple[Array, Array]:
        return self.terms.references(problem, parameter)

    def coefficients(self, problem: Problem, parameter: str) -> tuple[Array, Array]:
        """Average partial effects."""
        estimate, covariance = self.terms.coefficients(problem, parameter)
        if (added := self.partial_effects.get(parameter)) is None:
            return estimate, covariance
        return estimate + added.mean(axis=0), covariance + np.cov(added, rowvar=False)

    def components(self, problem: Problem, rows: Rows, parameter: str) -> dict[str, Array]:
        parts = self.terms.components(problem, rows, parameter)
        own = [net for net in self.networks if net.parameter == parameter]
        for net, seeds in zip(own, departures(own, self.terms, problem, rows)):
            parts[net.component] = parts[net.component] + seeds.mean(axis=0)
        return parts


def departures(
    networks: list[Network], terms: LinearEstimates, problem: Problem, rows: Rows
) -> list[Array]:
    """Each network's, by seed and row."""
    return [
        net.on_rows(rows.x[net.parameter], terms.own_references(problem, rows, net.parameter))
        for net in networks
    ]


def by_parameter(networks: list[Network], values: list[Array]) -> dict[str, Array]:
    totals: Params = {}
    for net, value in zip(networks, values):
        totals[net.parameter] = totals.get(net.parameter, 0.0) + value
    return totals
