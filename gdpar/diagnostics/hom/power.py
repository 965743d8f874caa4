"""The classes that HOM would have found, given this data's error law, rounding and dependence."""

from functools import cache

import numpy as np
from scipy import special

from gdpar.core.plan import Plan
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.hom.check import bartlett_factor
from gdpar.diagnostics.null.model import FLATTEST
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.views import View
from gdpar.model.families.mixture import Mixture
from gdpar.model.families.sinh_arcsinh import SinhArcsinh
from gdpar.model.likelihood import Likelihood
from gdpar.model.predictor import Predictor
from gdpar.model.solver import Control, solve

GAPS = (2.5, 3.0, 3.5, 4.25, 5.0, 6.0, 8.0, 12.0)


def detectable_gap(view: View, tests: int, plan: Plan) -> float:
    """The gap in sd between two equal classes that would usually Fail. Infinite if none would."""
    null, residuals = view.null, Residuals.of(view.null)
    # Rounded, so that like laws share one calculation.
    shape = round(abs(residuals.law.skew) * 4) / 4, round(min(residuals.law.tail, 0) * 10) / 10
    rows = (
        np.sum(null.posterior.membership @ null.sample.mass)
        * null.sample.spare
        / len(null.sample)
        / view.inflation
    )
    level = plan.fail_level / tests * (1 - thresholds.DIP_SHARE)
    critical = special.chdtri(1, level) / 2 * bartlett_factor(null.sample)
    needed = max(critical, thresholds.CLASS_GAIN_PER_ROW.fail * rows)
    margins: list[float] = []
    for gap in GAPS:
        mean, variance = _gain(*shape, gap)
        margins.append(
            rows * mean - special.ndtri(thresholds.POWER) * np.sqrt(rows * variance) - needed
        )
        if margins[-1] > 0:
            least = np.interp(0, margins[-2:], GAPS[: len(margins)][-2:])
            return float(least / np.sqrt(residuals.retained.mean()))
    return np.inf


@cache
def _gain(skew: float, tail: float, gap: float) -> tuple[float, float]:
    """The mean and variance of one row's log likelihood ratio, between two equal classes with this
    law and the one-peaked law that comes closest to them. By quadrature."""
    law, scores = SinhArcsinh(skew, tail), np.linspace(-3.2, 3.2, 33)
    centres = np.array([[-0.5], [0.5]]) * gap * law.spread
    y, mass = (law.at(scores) + centres).ravel(), np.tile(np.exp(-(scores**2) / 2), 2)
    mass /= mass.sum()
    family = Mixture(1, ["contamination"], {"tail": (-np.inf, FLATTEST), "contamination": (0, 0)})
    predictors = {name: Predictor(np.empty((len(y), 0))) for name in family.parameters}
    fixed = {"background": np.full((len(y), 1), -50.0)}
    single = Likelihood(family, y, predictors, fixed, 1e4 * mass)
    start = np.array([0, np.log(np.hypot(1, centres[1, 0])), 0, 0, 0])
    state = solve(single, start, control=Control(iterations=30, tolerance=0.1)).state
    # The single law shares its rows equally with a background that holds none of them.
    ratio = (
        np.logaddexp(*law.exact(y - centres).loglik)
        - family.logpdf(y, single.params(state))
        - np.log(4)
    )
    return float(mass @ ratio), float(mass @ ratio**2 - (mass @ ratio) ** 2)
