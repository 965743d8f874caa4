"""The log posterior on whitened coordinates, from the model's own families and predictors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.model.families import get_family
from gdpar.model.families.base import Ops
from gdpar.model.families.continuous import Gaussian, StudentT
from gdpar.model.likelihood import Likelihood
from gdpar.model.normal_equations import Elimination, Equations
from gdpar.model.solver import Solution
from gdpar.paths.bayes.priors import NORMAL_DF, Free, Pool
from gdpar.paths.bayes.whitening import Whitening, curvature, whiten
from gdpar.paths.options import Prior


@dataclass(frozen=True)
class Columns:
    """A design matrix whose width stays a plain number when its values become symbolic."""

    transposed: Any
    """Products with a thin matrix are quicker this way round."""
    shape: tuple[None, int]

    def __matmul__(self, coef: Any) -> Any:
        return coef @ self.transposed

    dot = __matmul__

    def __getitem__(self, key: tuple[slice, Array]) -> Columns:
        """The columns of one AMM component, which stand together."""
        first, last = int(key[1][0]), int(key[1][-1])
        return Columns(self.transposed[first : last + 1], (None, last + 1 - first))


@dataclass(frozen=True)
class EveryRow:
    model: Likelihood
    codes: list[Array]
    z: list[Array | None]
    """These two are of each random grouping from the smallest, with the rows across."""
    following: Columns | None
    """With fixed effects, by how much they lower each row as each entry of the state rises."""

    @classmethod
    def of(cls, model: Likelihood, solution: Solution) -> EveryRow:
        predictors, following, effects = {}, None, model.effects
        for name, p in model.predictors.items():
            changes: dict[str, Any] = {
                "x": Columns(p.x.T if p.x.size else None, (None, p.x.shape[1]))
            }
            if p.modulation:  # as arrays, these are data rather than part of the compiled code
                numbers: Params = {
                    key: np.array(getattr(p.modulation, key)) for key in ("anchor", "low", "high")
                }
                changes["modulation"] = replace(p.modulation, **numbers)
            predictors[name] = replace(p, **changes)
        if effects and effects.has_fixed:
            share = effects.on_rows(profile_of(solution).share)
            following = Columns(share.T, (None, share.shape[1]))
            offset = (
                predictors["mu"].offset + effects.on_rows(solution.values) + share @ solution.state
            )
            predictors["mu"] = replace(predictors["mu"], offset=offset)
        random = [effects.groupings[k] for k in reversed(effects.random)] if effects else []
        return cls(
            replace(model, predictors=predictors, effects=None, ridges=[]),
            [own.codes for own in random],
            [None if own.z is None else own.z.T for own in random],
            following,
        )

    def loglik(self, state: Any, pools: list[list[Any]], ops: Ops) -> Any:
        model, params = self.model, self.model.params(state)
        if self.following:
            params["mu"] = params["mu"] - self.following @ state
        for codes, z, effects in zip(self.codes, self.z, pools[len(pools) - len(self.codes) :]):
            for k, column in enumerate(effects):
                params["mu"] = params["mu"] + (column[codes] if z is None else column[codes] * z[k])
        rows = model.family.logpdf(model.y, params, ops)
        return (rows if model.weights is None else rows * model.weights).sum()


@dataclass(frozen=True)
class SumsOfSquares:
    """A Gaussian likelihood of constant variance, at a cost that is free of the row count.

    Residuals are taken from the penalised fit and in units of its sigma, so nothing cancels.
    """

    state: Array
    rows: Array
    squares: Array
    score: Array
    information: Array

    @staticmethod
    def serves(model: Likelihood) -> bool:
        mean = model.predictors["mu"]
        return (
            isinstance(model.family, Gaussian)
            and model.predictors["sigma"].size == 1
            and not (model.effects and model.effects.random)
            and mean.modulation is None
            and mean.size**2 <= 10 * len(model.y) * (1 + mean.x.shape[1])
        )

    @classmethod
    def of(cls, model: Likelihood, solution: Solution, local: Equations) -> SumsOfSquares:
        state, params = solution.state, model.params(solution.state, solution.values)
        residuals = get_family(model.family.name).quantile_residuals(model.y, params)
        weights = np.ones(len(residuals)) if model.weights is None else model.weights
        rows, squares = np.array(weights.sum()), np.array(weights @ residuals**2)
        return cls(state, rows, squares, local.gradient[:-1], local.information[:-1, :-1])

    def loglik(self, state: Any, pools: Any, ops: Ops) -> Any:
        change = state - self.state
        mean, sigma = change[:-1], change[-1]
        squares = self.squares + (mean * (mean @ self.information - 2 * self.score)).sum()
        typical = (squares / self.rows) ** 0.5
        return self.rows * Gaussian().logpdf(typical, {"mu": 0.0, "sigma": sigma}, ops)


@dataclass(frozen=True)
class Posterior:
    """Its arrays are data to a compiled model, and all else in it is that model's structure."""

    whitening: Whitening
    likelihood: EveryRow | SumsOfSquares
    free_priors: Params
    sd_priors: Params
    shapes: tuple[float, ...]
    """Of the partial correlations' priors."""
    tilt: Array | None
    """With fixed effects, the slope of a term that makes up for their being maximised over."""

    @classmethod
    def of(
        cls, model: Likelihood, solution: Solution, free: list[Free], pools: list[Pool]
    ) -> Posterior:
        local, tilt = curvature(model, solution), None
        if model.effects and model.effects.has_fixed:
            local, tilt = _profiled(local, model, solution)
        free_priors = _as_student_t([unknown.prior for unknown in free])
        free_priors["mu"] -= [unknown.origin for unknown in free]
        return cls(
            whiten(
                local if tilt is None else replace(local, gradient=local.gradient + tilt),
                solution,
                free,
                pools,
            ),
            SumsOfSquares.of(model, solution, local)
            if SumsOfSquares.serves(model)
            else EveryRow.of(model, solution),
            free_priors,
            _as_student_t([prior for pool in pools for prior in pool.priors]),
            tuple(shape for pool in pools for shape in pool.shapes),
            tilt,
        )

    def terms(self, z: Any, xp: Any, ops: Ops) -> dict[str, Any]:
        """The parts of the log density, each up to a constant."""
        point = self.whitening.point(z, xp)
        prior = StudentT().logpdf(point.free, self.free_priors, ops).sum()
        for values in point.standardised:
            prior -= (values**2).sum() / 2
        for k, shape in enumerate(self.shapes):
            prior += shape * ops.log1p(-(point.partials[k] ** 2))
        if point.pools:
            sds = StudentT().logpdf(ops.exp(point.log_sds), self.sd_priors, ops)
            prior += (sds + point.log_sds).sum() + point.log_jacobian
        likelihood = self.likelihood.loglik(point.state, point.pools, ops)
        if self.tilt is not None:
            likelihood += (self.tilt * (point.state - self.whitening.origin)).sum()
        return {"prior": prior, "likelihood": likelihood}


def profile_of(solution: Solution) -> Elimination:
    assert solution.step and solution.step.eliminated
    return solution.step.eliminated


def _profiled(local: Equations, model: Likelihood, solution: Solution) -> tuple[Equations, Array]:
    """Fixed effects are not sampled, but follow the state linearly, which is exact for a Gaussian.
    The penalised fit has corrected the bias of that, and the tilt passes the correction on."""
    assert model.effects is not None
    share = profile_of(solution).share
    gradient = local.gradient - local.effect_gradient @ share
    tilt, levels = solution.penalty * solution.state - gradient, model.effects.fixed_df
    if model.family.dispersion:  # the sampler itself allows for the mean's other coefficients
        tilt *= levels / (levels + model.predictors["mu"].size)
    return Equations(local.information - local.cross.T @ share, gradient), tilt


def _as_student_t(priors: list[Prior]) -> Params:
    return {
        "mu": np.array([prior.mean for prior in priors]),
        "sigma": np.log([prior.scale for prior in priors]),
        "nu": np.log([prior.df or NORMAL_DF for prior in priors]),
    }
