"""The Bayesian path: the model in PyMC, sampled by nutpie."""

from dataclasses import replace

import numpy as np

from gdpar.core.errors import InputError
from gdpar.model.problem import Problem
from gdpar.paths import vcm
from gdpar.paths.base import Start
from gdpar.paths.bayes.density import Posterior, profile_of
from gdpar.paths.bayes.estimates import BayesEstimates, joint_median, level_effects
from gdpar.paths.bayes.priors import unknowns
from gdpar.paths.options import BayesOptions

MOST_PAIRS = 6_000_000


def fit(problem: Problem, start: Start, options: BayesOptions, seed: int) -> BayesEstimates:
    from gdpar.paths.bayes.sampler import sample  # a saved fit opens without PyMC

    _check_size(problem)
    free, pools = unknowns(problem, start, options.priors)
    posterior = Posterior.of(problem.likelihood(start.modulations), start.solution, free, pools)
    draws, convergence = sample(posterior, pools, options, seed)
    if _rests_on_the_prior(problem, start):
        convergence = start.convergence.but(details=convergence.details)
    states, solution = np.concatenate(draws.state), start.solution
    state, effects = joint_median(states), level_effects(draws, pools)
    if solution.effects and solution.effects.has_fixed:
        values = solution.values - profile_of(solution).share @ (state - solution.state)
        effects = vcm.level_effects(replace(solution, values=values))
    covariance = np.atleast_2d(np.cov(states, rowvar=False))
    return BayesEstimates(state, covariance, start.modulations, effects, convergence, draws=draws)


def _check_size(problem: Problem) -> None:
    sizes = [own.size * own.width for own in problem.rows.groupings if not own.fixed]
    if sum(sizes[1:]) * sum(sizes) > MOST_PAIRS:
        raise InputError(
            f"path='bayes' follows each pair of effects from different groupings, and "
            f"{' and '.join(f'{size:,}' for size in sizes)} effects are too many. Use path='vcm'."
        )


def _rests_on_the_prior(problem: Problem, start: Start) -> bool:
    """Under separation only the prior keeps a term finite. Pooling does so for a group."""
    runaway = start.solution.runaway
    pooled = problem.groups > 1 and (runaway < problem.groups).all()
    return start.solution.trouble == "separation" and not (pooled or start.convergence.converged)
