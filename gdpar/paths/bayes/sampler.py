"""Runs nutpie's NUTS on a posterior, and judges whether its chains can be trusted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import pyarrow

from gdpar.core.arrays import Array
from gdpar.core.errors import InputError
from gdpar.core.records import Convergence
from gdpar.paths.bayes.compiler import compiled
from gdpar.paths.bayes.density import Posterior, SumsOfSquares
from gdpar.paths.bayes.estimates import Draws, named_spreads
from gdpar.paths.bayes.mixing import rhat_and_ess
from gdpar.paths.bayes.priors import Pool
from gdpar.paths.bayes.stages import as_array
from gdpar.paths.options import BayesOptions
from gdpar.paths.progress import watched

MAX_VALUES = 100_000_000  # unknowns times draws
LONG_RUN = 30_000_000  # rows times draws, past which sampling takes seconds
UNITS_CHECKED = 25
STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "step_size": "step_size",
    "n_steps": "n_steps",
    "depth": "tree_depth",
}


@dataclass(frozen=True)
class Limits:
    rhat: float
    ess: float
    divergent_share: float


GOOD = Limits(1.02, 400, 0.002)
USABLE = Limits(1.05, 100, 0.01)


def sample(
    posterior: Posterior, pools: list[Pool], options: BayesOptions, seed: int
) -> tuple[Draws, Convergence]:
    cheap = isinstance(posterior.likelihood, SumsOfSquares)
    draws = options.draws or (1000 if cheap else 500)
    size = posterior.whitening.size
    most = MAX_VALUES // (size * options.chains)
    if draws + options.tune > most:
        raise InputError(
            f"{options.chains} chains of {draws + options.tune:,} steps in {size:,} unknowns pass "
            f"the limit of {MAX_VALUES:,} values. Use path='vcm', or fewer chains or draws."
        )
    found = _run(posterior, pools, options, draws, seed)
    figures = _figures(found)
    if options.retry and _faults(figures, found, GOOD) and 3 * (draws + options.tune) <= most:
        careful = {"tune": 3 * options.tune, "target_accept": 1 - (1 - options.target_accept) / 5}
        found = _run(posterior, pools, options.model_copy(update=careful), 2 * draws, seed)
        figures = _figures(found)
    if faults := _faults(figures, found, USABLE):
        finding = f"the sampler did not converge: {'; '.join(faults)}"
        return found, Convergence(converged=False, finding=finding, details=figures)
    return found, Convergence(details=figures)


def _run(
    posterior: Posterior, pools: list[Pool], options: BayesOptions, draws: int, seed: int
) -> Draws:
    likelihood = posterior.likelihood
    rows = 0 if isinstance(likelihood, SumsOfSquares) else len(likelihood.model.y)
    work = (rows + 20 * posterior.whitening.size) * options.chains * (draws + options.tune)
    running = nutpie.sample(
        compiled(posterior, options.progress),
        draws=draws,
        tune=options.tune,
        chains=options.chains,
        target_accept=options.target_accept,
        seed=int(np.random.default_rng(seed).integers(2**63)),
        progress_bar=options.progress and work > LONG_RUN and watched(),
        return_raw_trace=True,  # building ArviZ data would take longer than most sampling does
        blocking=False,  # a blocking call would swallow Ctrl-C and return unfinished chains
    )
    values, stats = running.wait().get_arrow_trace()
    z = np.stack([_numbers(chain, "z").reshape(chain.num_rows, -1)[-draws:] for chain in values])
    point = posterior.whitening.point(z)
    spreads = (named_spreads(pool, as_array(root)) for pool, root in zip(pools, point.roots))
    effects = [
        np.stack(columns, axis=-1).reshape(*z.shape[:2], -1)
        for pool, columns in zip(pools, point.pools)
        if pool.levels
    ]
    return Draws(
        point.state,
        {name: values for own in spreads for name, values in own.items()},
        np.concatenate(effects[::-1], axis=-1) if effects else None,
        {new: np.stack([_numbers(c, old)[-draws:] for c in stats]) for old, new in STATS.items()},
    )


def _numbers(chain: Any, name: str) -> Array:
    column = pyarrow.array(chain.column(name))
    return np.asarray(column.flatten() if name == "z" else column)


def _figures(draws: Draws) -> dict[str, float]:
    """The worst over the state, the sds and an even sample of the unit effects."""
    parts = [draws.state, *(sd[..., None] for sd in draws.sds.values())]
    if draws.effects is not None:
        parts.append(draws.effects[..., :: 1 + draws.effects.shape[2] // UNITS_CHECKED])
    rhat, ess = rhat_and_ess(np.concatenate(parts, axis=2))
    return {
        "R-hat": round(float(rhat.max()), 3),
        "ESS": float(np.round(ess.min())),
        "divergences": float(draws.stats["diverging"].sum()),
    }


def _faults(figures: dict[str, float], draws: Draws, limits: Limits) -> list[str]:
    """Worded so that a NaN is a fault."""
    checks = {
        "the chains disagree, so raise tune": figures["R-hat"] <= limits.rhat,
        "there are too few effective draws, so raise draws": figures["ESS"] >= limits.ess,
        "many steps diverged, so raise target_accept": (
            draws.stats["diverging"].mean() <= limits.divergent_share
        ),
    }
    return [fault for fault, passed in checks.items() if not passed]
