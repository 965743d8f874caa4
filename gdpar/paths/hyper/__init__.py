"""The network path: torch networks for a, b and W learn what the formula's own terms miss."""

from dataclasses import replace

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.core.records import Convergence
from gdpar.model.problem import Problem
from gdpar.paths import vcm
from gdpar.paths.base import Start
from gdpar.paths.hyper.effects import partial_effects
from gdpar.paths.hyper.estimates import HyperEstimates, by_parameter, departures
from gdpar.paths.hyper.networks import Network
from gdpar.paths.hyper.stability import SEED_RATIO, dormant, seed_ratio
from gdpar.paths.hyper.task import prepare
from gdpar.paths.linear import LinearEstimates
from gdpar.paths.options import HyperOptions, VcmOptions


def fit(
    problem: Problem, start: Start, options: HyperOptions, seed: int
) -> HyperEstimates | LinearEstimates:
    from gdpar.paths.hyper.training import train  # a saved fit opens without torch

    terms = vcm.fit(problem, start, VcmOptions(), seed)
    if not start.convergence.converged:  # networks could only add to the trouble
        return terms
    rng = np.random.default_rng(seed)
    task, networks = prepare(problem, start, terms, options, rng)
    trained = train(task, networks, options, rng)
    networks = [
        net.centred(problem.rows.x[net.parameter], problem.table.mass) for net in trained.networks
    ]

    def out_of_fold(values: Array) -> Array:
        return np.asarray(np.average(values, axis=0, weights=task.held_out))

    added: Params = {}
    # The references, the dispersion and the standard errors come from one more fit of the
    # terms, beside out-of-fold networks. b and W depend on the references, so they take two.
    for _ in range(1 + bool(start.modulations) if networks else 0):
        added = by_parameter(networks, departures(networks, terms, problem, problem.rows))
        terms = _refit(problem, start, {name: out_of_fold(v) for name, v in added.items()})
    theta = terms.theta(problem, problem.rows)
    by_seed = {name: theta[name] + move + added.get(name, 0.0) for name, move in task.moves.items()}

    details = {"seeds": float(options.seeds), "steps": float(trained.steps)}
    if varying := [name for name, x in problem.rows.x.items() if x.size]:
        details[SEED_RATIO] = round(max(seed_ratio(by_seed[name]) for name in varying), 3)
    failed = Convergence(converged=False, finding=trained.trouble)
    estimates = HyperEstimates(
        _less_seed_noise(terms, problem, added["mu"]) if "mu" in added else terms,
        networks,
        by_parameter(networks, [_effects(net, terms, problem) for net in networks]),
        theta | {name: out_of_fold(values) for name, values in by_seed.items()},
        failed if trained.trouble else terms.convergence,
    )
    convergence = estimates.convergence.but(details=details, dormant=dormant(estimates, problem))
    return replace(estimates, convergence=convergence)


def _refit(problem: Problem, start: Start, added: dict[str, Array]) -> LinearEstimates:
    beside = problem.beside(added)
    return vcm.fit(beside, vcm.penalised_fit(beside, start.modulations), VcmOptions(), 0)


def _less_seed_noise(terms: LinearEstimates, problem: Problem, mu: Array) -> LinearEstimates:
    """Take the seeds' disagreement out of the dispersion, or intervals would count it twice.

    An out-of-fold residual holds one seed's noise in full. A prediction holds only that of the
    seeds' mean, and its interval adds their spread besides.
    """
    if not problem.family.dispersion:
        return terms
    name, power = problem.family.dispersion
    weight = problem.family.weight(problem.rows.params(terms.theta(problem, problem.rows)))
    share = (2 - 1 / len(mu)) * np.mean(mu.var(axis=0, ddof=1) * weight)
    state, model = terms.state.copy(), problem.likelihood(terms.modulations)
    references = state[model.slices[name]][: model.predictors[name].groups]
    references -= np.log1p(-min(share, 0.5)) / power
    return replace(terms, state=state)


def _effects(net: Network, terms: LinearEstimates, problem: Problem) -> Array:
    name = net.parameter
    references = terms.references(problem, name)[0]
    return partial_effects(
        net, problem.designs[name], problem.rows.x[name], references, problem.table.mass
    )
