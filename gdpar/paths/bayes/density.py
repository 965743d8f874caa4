"""The log posterior on whitened coordinates, from the model's own families and predictors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.model.families import get_family
from gdpar.model.families.base import Ops
from gdpar.model.families.continuous import Gaussian, StudentT
from gdpar.model.normal_equations import Equations
from gdpar.model.solver import Likelihood, Solution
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

    def __getitem__(self, key: tuple[slice, Array]) -> "Columns":
        """The columns of one AMM component, which stand together."""
        first, last = int(key[1][0]), int(key[1][-1])
        return Columns(self.transposed[first : last + 1], (None, last + 1 - first))


@dataclass(frozen=True)
class EveryRow:
    model: Likelihood

    @classmethod
    def of(cls, model: Likelihood) -> "EveryRow":
        predictors = {}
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
        return cls(replace(model, predictors=predictors, ridges=[]))

    def loglik(self, state: Any, effects: Any, ops: Ops) -> Any:
        model = self.model
        rows = model.family.logpdf(model.y, model.params(state, effects), ops)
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
            and model.unit is None
            and mean.modulation is None
            and mean.size**2 <= 10 * len(model.y) * (1 + mean.x.shape[1])
        )

    @classmethod
    def of(cls, model: Likelihood, state: Array, local: Equations) -> "SumsOfSquares":
        residuals = get_family(model.family.name).quantile_residuals(model.y, model.params(state))
        weights = np.ones(len(residuals)) if model.weights is None else model.weights
        rows, squares = np.array(weights.sum()), np.array(weights @ residuals**2)
        return cls(state, rows, squares, local.gradient[:-1], local.information[:-1, :-1])

    def loglik(self, state: Any, effects: Any, ops: Ops) -> Any:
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

    @classmethod
    def of(
        cls, model: Likelihood, solution: Solution, free: list[Free], pools: list[Pool]
    ) -> "Posterior":
        local = curvature(model, solution)
        free_priors = _as_student_t([unknown.prior for unknown in free])
        free_priors["mu"] -= [unknown.origin for unknown in free]
        return cls(
            whiten(local, solution, free, pools),
            SumsOfSquares.of(model, solution.state, local)
            if SumsOfSquares.serves(model)
            else EveryRow.of(model),
            free_priors,
            _as_student_t([pool.prior for pool in pools]),
        )

    def terms(self, z: Any, xp: Any, ops: Ops) -> dict[str, Any]:
        """The parts of the log density, each up to a constant."""
        point = self.whitening.point(z, xp)
        prior = StudentT().logpdf(point.free, self.free_priors, ops).sum()
        for k, values in enumerate(point.pools):
            prior += Gaussian().logpdf(values, {"mu": 0.0, "sigma": point.log_sds[k]}, ops).sum()
        if point.pools:
            sds = StudentT().logpdf(ops.exp(point.log_sds), self.sd_priors, ops)
            prior += (sds + point.log_sds).sum() + point.log_jacobian
        effects = point.pools[-1] if point.pools else None  # read only where there are units
        return {"prior": prior, "likelihood": self.likelihood.loglik(point.state, effects, ops)}


def _as_student_t(priors: list[Prior]) -> Params:
    return {
        "mu": np.array([prior.mean for prior in priors]),
        "sigma": np.log([prior.scale for prior in priors]),
        "nu": np.log([prior.df or NORMAL_DF for prior in priors]),
    }
