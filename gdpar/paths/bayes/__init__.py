"""The Bayesian path: the model in PyMC, sampled by nutpie."""

import numpy as np

from gdpar.model.problem import Problem
from gdpar.paths.base import Start, UnitEffects
from gdpar.paths.bayes.density import Posterior
from gdpar.paths.bayes.estimates import BayesEstimates, joint_median
from gdpar.paths.bayes.priors import unknowns
from gdpar.paths.options import BayesOptions


def fit(problem: Problem, start: Start, options: BayesOptions, seed: int) -> BayesEstimates:
    from gdpar.paths.bayes.sampler import sample  # a saved fit opens without PyMC

    free, pools = unknowns(problem, start, options.priors)
    posterior = Posterior.of(problem.likelihood(start.modulations), start.solution, free, pools)
    draws, convergence = sample(posterior, pools, options, seed)
    if _rests_on_the_prior(problem, start):
        convergence = start.convergence.but(details=convergence.details)
    units = None
    if (effects := draws.effects) is not None:
        sd = float(np.median(draws.sds["unit sd"]))
        units = UnitEffects(np.median(effects, axis=(0, 1)), effects.std(axis=(0, 1)), sd)
    states = np.concatenate(draws.state)
    covariance = np.atleast_2d(np.cov(states, rowvar=False))
    return BayesEstimates(
        joint_median(states), covariance, start.modulations, units, convergence, draws=draws
    )


def _rests_on_the_prior(problem: Problem, start: Start) -> bool:
    """Under separation only the prior keeps a term finite. Pooling does so for a group."""
    runaway = start.solution.runaway
    pooled = problem.groups > 1 and (runaway < problem.groups).all()
    return start.solution.trouble == "separation" and not (pooled or start.convergence.converged)
