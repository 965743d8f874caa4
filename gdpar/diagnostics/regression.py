"""Regression on the bulk of a sample: rows far from the fit have no say in it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from gdpar.core.arrays import Array
from gdpar.diagnostics.response import Discrete, Measured, Response
from gdpar.diagnostics.sample import Sample

CUT = 3.0
"""Rows beyond this many standard deviations are outside the bulk."""


def inverse_information(x: Array, weight: Array, ridge: Array) -> Array:
    """The ridge counts in rows' worth. A trace more keeps a column with no rows left finite."""
    information = (x.T * weight) @ x
    extra = (ridge + 1e-7) * weight.mean() + 1e-11 * np.diag(information)
    return np.asarray(np.linalg.inv(information + np.diag(extra + 1e-300)))


@dataclass(frozen=True)
class Trimmed:
    """A fit to the rows in `kept`, and where every row stands against it."""

    coef: Array
    inverse: Array
    dispersion: float
    eta: Array
    z: Array
    """Each row's deviation from the fit to the other kept rows, in standard deviations."""
    kept: Array


@dataclass(frozen=True)
class Regression:
    response: Response
    x: Array
    ridge: Array
    pattern: Any = 1.0
    """Each row's spread, relative to what the response expects of it."""

    def linearise(self, fit: Trimmed) -> tuple[Array, Array]:
        residual, weight = self.response.linearise(fit.eta, fit.dispersion)
        return residual, weight / self.pattern**2

    def standing(self, coef: Array, inverse: Array, dispersion: float, kept: Any) -> Trimmed:
        """Where each row stands. The fit's own uncertainty counts, so that a row beyond the
        bulk's covariates is not outlying merely by extrapolation."""
        eta = self.x @ coef
        weight = self.response.linearise(eta, dispersion)[1] / self.pattern**2
        leverage = weight * np.einsum("ij,ij->i", self.x @ inverse, self.x)
        spread = np.sqrt(np.where(kept, np.maximum(1 - leverage, 0.05), 1 + leverage))
        z = self.response.z(eta, dispersion) / (self.pattern * spread)
        return Trimmed(coef, inverse, dispersion, eta, z, kept)

    def step(self, eta: Array, dispersion: float, kept: Array) -> Trimmed:
        """One scoring step on the kept rows, then one toward a robust dispersion."""
        residual, weight = self.response.linearise(eta, dispersion)
        weight = weight / self.pattern**2 * kept
        measured = isinstance(self.response, Measured)
        # Few events can separate; a faint ridge on the slopes keeps such a fit finite.
        faint = 0 if measured else 0.02 * (np.arange(len(self.ridge)) > 0) / weight.mean()
        inverse = inverse_information(self.x, weight, self.ridge + faint)
        coef = inverse @ ((weight * (eta + residual)) @ self.x)
        if not measured and (reach := np.abs(self.x @ coef - eta)[kept].max()) > 3:
            coef += (inverse @ ((weight * eta) @ self.x) - coef) * (1 - 3 / reach)
        fit = self.standing(coef, inverse, dispersion, kept)
        rescaled = self.response.rescale(fit.eta, dispersion, fit.z)
        if not measured:
            return replace(fit, dispersion=rescaled)
        ratio = rescaled / dispersion
        return Trimmed(coef, inverse * ratio**2, rescaled, fit.eta, fit.z / ratio, kept)

    def settle(
        self, eta: Array, dispersion: float, kept: Array, cut: float = CUT, barred: Any = False
    ) -> Trimmed:
        """Refit and trim in turn until the bulk stays the same."""
        # A rare event is always improbable. Trimming it would make the next one more so.
        cut += 2 * self.response.is_binary
        slack = 0.003 * isinstance(self.response, Discrete)
        for _ in range(15):
            fit = self.step(eta, dispersion, kept)
            inside = (np.abs(fit.z) < cut) & ~np.asarray(barred)
            steady = isinstance(self.response, Measured) or (
                np.abs(fit.eta - eta).mean() < 0.01
                and abs(fit.dispersion - dispersion) < slack + 0.05 * dispersion
            )
            if inside.sum() < len(inside) / 3:
                inside = kept  # the dispersion has yet to catch up
            elif steady and (inside != kept).sum() <= len(kept) // 1000:
                break
            eta, dispersion, kept = fit.eta, fit.dispersion, inside
        return fit

    def from_scratch(self, kept: Array, cut: float = CUT, barred: Any = False) -> Trimmed:
        rough = self.response.linked()
        if isinstance(self.response, Measured):
            return self.settle(rough, 1.0, kept, cut, barred)
        inverse = inverse_information(self.x, kept * 1.0, self.ridge + 1e-3)
        eta, dispersion = self.x @ (inverse @ ((rough * kept) @ self.x)), 0.1
        for _ in range(2):
            fit = self.step(eta, dispersion, kept)
            eta, dispersion = fit.eta, fit.dispersion
        return self.settle(eta, dispersion, kept, cut, barred)

    def high_breakdown(self, sample: Sample, barred: Any = False) -> Trimmed:
        """The better of two starts: all rows, and the rows with central covariates. A small
        far-out subgroup drags the first to itself, and only the second exposes it."""
        allowed = np.broadcast_to(~np.asarray(barred), len(self.x))
        # A cluster that sits apart joins only once the rest have had their say.
        joined = allowed & ~sample.apart if (allowed & ~sample.apart).mean() > 0.5 else allowed
        starts = [joined]
        if sample.covariates.continuous.any() and not self.response.is_binary:
            starts.append(joined & _central(sample))
        fits = [self.from_scratch(rows, 2.5, ~joined) for rows in starts]
        common = min(fit.dispersion for fit in fits)
        losses = [np.minimum(self.response.z(fit.eta, common) ** 2, 4).sum() for fit in fits]
        best = fits[int(np.argmin(losses))]
        return self.settle(best.eta, best.dispersion, (np.abs(best.z) < CUT) & allowed, CUT, barred)


def _central(sample: Sample) -> Array:
    x = sample.covariates.x[:, sample.covariates.continuous]
    low, middle, high = np.quantile(x, [0.25, 0.5, 0.75], axis=0)
    distance = (((x - middle) / np.where(high > low, high - low, 1.35)) ** 2).sum(axis=1)
    for _ in range(2 * (x.shape[1] > 1)):  # concentration steps, for correlated covariates
        core = x[distance <= np.quantile(distance, 0.75)]
        centred = x - core.mean(axis=0)
        inverse = np.linalg.inv(np.cov(core.T) + 1e-3 * np.eye(x.shape[1]))
        distance = np.einsum("ij,ij->i", centred @ inverse, centred)
    return np.asarray(distance <= np.quantile(distance, 0.75))


def normal_scores(values: Array) -> Array:
    """The values replaced by the normal quantiles of their ranks."""
    scores = np.empty(len(values))
    scores[np.argsort(values)] = special.ndtri((np.arange(len(values)) + 0.5) / len(values))
    return scores
