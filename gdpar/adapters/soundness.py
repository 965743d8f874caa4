"""What a library may miss when it reports success: a perfect fit, separation or divergence."""

from dataclasses import dataclass

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.core.records import Convergence
from gdpar.model import marginal
from gdpar.model.families import FAMILIES, Family
from gdpar.model.likelihood import Likelihood
from gdpar.model.predictor import Predictor
from gdpar.model.solver import solve

PERFECT_FIT = "perfect fit: the model reproduces the outcome exactly, leaving nothing to test"


@dataclass(frozen=True)
class Soundness:
    convergence: Convergence
    separated: Array | None = None
    """A minority of rows that some terms predict perfectly."""
    cause: str = ""
    """Those terms."""

    @classmethod
    def of(
        cls,
        reported: Convergence,
        family: Family,
        y: Array,
        mean: Array,
        fixed: Params,
        terms: Predictor,
        names: list[str],
        own_terms: bool,
    ) -> Soundness:
        """Without `own_terms`, the terms are a learner's inputs. It may well pass a lone level
        that has no events."""
        cause, separated = "", None
        if family.discrete and not family.scale and (own_terms or family.name == "bernoulli"):
            plain = "poisson" if family.link == "log" else "binomial" if fixed else "bernoulli"
            found = solve(Likelihood(FAMILIES[plain], y, {"mu": terms}, fixed))
            cause = ", ".join([names[j - 1] for j in found.runaway if j][:6])
            scores = mean, terms.theta(found.state) + 0 * y
            if family.name == "bernoulli" and any(
                s[y == 1].min() > s[y == 0].max() for s in scores
            ):
                return cls._unfit(_separation(cause or "the model"))
            cause *= own_terms
            if cause and not marginal.usable(found):
                return cls._unfit(_separation(cause))
            separated = found.separated if cause else None
        if np.mean((y - mean) ** 2) < 1e-17 * np.var(y):
            return cls._unfit(PERFECT_FIT)
        # statsmodels can run off to certainties that the data contradict, and report success.
        impossible = np.abs(y - mean) / fixed.get("trials", 1) > 1 - 1e-9
        certain = own_terms and family.link == "logit" and impossible.mean() > 0.05
        if (reported.converged or cause) and (certain or not np.isfinite(mean).all()):
            return cls._unfit(
                "the fit diverged: some outcomes are impossible under its fitted means"
            )
        if cause:  # a library that chases the infinite estimate reports that it did not converge
            finding = f"converged, but for {cause}, which has no finite estimate"
            return cls(Convergence(finding=finding), separated, cause)
        return cls(reported)

    @classmethod
    def _unfit(cls, finding: str) -> Soundness:
        return cls(Convergence(converged=False, finding=finding))


def _separation(cause: str) -> str:
    return f"separation: {cause} predicts some outcomes perfectly; merge or drop it"
