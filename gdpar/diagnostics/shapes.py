"""The best single population: skewed, heavy-tailed or flat-topped, with a share of stray rows."""

import numpy as np
from scipy import optimize, special

from gdpar.core.arrays import Array
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.response import Discrete, Measured
from gdpar.model.families.continuous import HALF_LOG_2PI

MOST_STRAY = 0.05


def single_population(bulk: Bulk, eta: Array | None = None) -> Array:
    """Each row's log density under the best one-peaked shape for its quantile residual.

    Each side of the mode falls off as exp(-(distance / scale) ** power), with a scale and a
    power of its own. That spans the normal, Laplace, exponential and uniform shapes.
    """
    response, fit, pattern = bulk.sample.response, bulk.fit, bulk.regression.pattern
    eta = fit.eta if eta is None else eta
    plain = response.z(eta, fit.dispersion)
    jacobian = response.logpdf(eta, fit.dispersion) + plain**2 / 2 + HALF_LOG_2PI - np.log(pattern)
    if isinstance(response, Measured):  # exact, where the two large terms above would cancel
        jacobian = -np.log(response.spread * fit.dispersion * pattern)
    z, stray = np.clip(plain / pattern, -1e4, 1e4), bulk.stray_loglik() - jacobian
    # Nothing makes counts flat-topped but a mixture, so they get no such shape.
    flattest = 0.7 if isinstance(response, Discrete) else 2.8
    bounds = [
        (-4, 4),
        (-4, 3),
        (-4, 3),
        (-0.6, flattest),
        (-0.6, flattest),
        (-9, special.logit(MOST_STRAY)),
    ]
    low, middle, high = np.quantile(z, [0.05, 0.5, 0.95])
    lean = float(np.clip((high + low - 2 * middle) / (high - low + 1e-300), -0.6, 0.6))
    start = np.array(
        [middle - 1.3 * lean, 0.35 + np.log(1 - lean), 0.35 + np.log(1 + lean), 0.7, 0.7, -4.5]
    )

    def objective(shape: Array) -> tuple[float, Array]:
        density, gradient = _density(shape, z, stray)
        return -float(density.mean()), -gradient / len(z)

    options = {"ftol": 0.01 / len(z), "maxiter": 60}
    best = optimize.minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return np.asarray(_density(best.x, z, stray)[0] + jacobian)


def _density(shape: Array, z: Array, stray: Array) -> tuple[Array, Array]:
    """Log densities, and the gradient of their sum by mode, log scales, log powers and the
    logit of the stray share."""
    scales, powers, share = np.exp(shape[1:3]), np.exp(shape[3:5]), special.expit(shape[5])
    masses = scales * special.gamma(1 + 1 / powers)
    gap = z - shape[0]
    side = (gap > 0).astype(np.intp)
    power, distance = powers[side], np.abs(gap) + 1e-9
    log_fall = power * (np.log(distance) - shape[1:3][side])
    fall = np.exp(np.minimum(log_fall, 50))
    own = np.log((1 - share) / masses.sum()) - fall
    total = np.logaddexp(own, np.log(share) + stray)
    belongs = np.exp(own - total)
    pull, count, weights = belongs * fall, belongs.sum(), masses / masses.sum()
    gradient = np.empty(6)
    gradient[0] = (pull * power) @ (np.sign(gap) / np.maximum(distance, 0.01))
    gradient[1:3] = powers * np.bincount(side, pull, 2) - count * weights
    gradient[3:5] = count * weights * special.digamma(1 + 1 / powers) / powers
    gradient[3:5] -= np.bincount(side, pull * log_fall, 2)
    gradient[5] = len(z) - count - len(z) * share
    return total, gradient
