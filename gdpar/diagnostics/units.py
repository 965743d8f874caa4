"""Each unit's own level, and its own slopes where those clearly vary."""

from dataclasses import dataclass, replace

import numpy as np

from gdpar.core.arrays import Array, sum_by
from gdpar.diagnostics.sample import Sample

MOST_SLOPES = 3
CLIP = 3.5


@dataclass(frozen=True)
class Posterior:
    mean: Array
    variance: Array
    """By unit and column."""
    left_out: Array
    """Each row's effect as the unit's other rows show it. Its own noise is not in it."""
    leverage: Array


@dataclass(frozen=True)
class UnitModel:
    """Independent normal effects on some columns of the sample's `x`; the first is the level."""

    columns: tuple[int, ...]
    variances: Array
    dispersion: float

    @classmethod
    def learn(
        cls, sample: Sample, eta: Array, dispersion: float, start: "UnitModel | None"
    ) -> tuple["UnitModel", Array]:
        """The model, and each row's effect."""
        noise = 1 / sample.response.linearise(eta, dispersion)[1].mean()
        model, found = (start or cls((0,), np.array([min(noise, 1.0)]), dispersion))._fit(
            sample, eta
        )
        slopes = model._varying_slopes(sample, eta, found)
        if slopes:
            variances = np.append(model.variances, np.full(len(slopes), noise / 4))
            model = replace(model, columns=(*model.columns, *slopes), variances=variances)
            model, found = model._fit(sample, eta)
        return model, found.left_out

    def effects(self, sample: Sample, eta: Array) -> Array:
        found = None
        for _ in range(5):
            found = self._posterior(sample, eta, found)
        assert found is not None
        return found.left_out

    def _working(
        self, sample: Sample, eta: Array, found: Posterior | None
    ) -> tuple[Array, Array, Array]:
        """Each row's effect so far, its clipped residual from that, and its weight."""
        effect = np.zeros(len(sample))
        if found is not None:
            effect = np.einsum("ij,ij->i", sample.x[:, self.columns], found.mean[sample.unit])
        residual, weight = sample.response.linearise(eta + effect, self.dispersion)
        reach = CLIP / np.sqrt(weight)
        if found is not None:  # a row far from its own unit says little of that unit
            weight = np.where(np.abs(residual) > 0.8 * reach, 0.1 * weight, weight)
        return effect, np.clip(residual, -reach, reach), weight

    def _posterior(self, sample: Sample, eta: Array, before: Posterior | None) -> Posterior:
        assert sample.unit is not None
        unit, x, q = sample.unit, sample.x[:, self.columns], len(self.columns)
        units = int(unit.max()) + 1
        effect, residual, weight = self._working(sample, eta, before)
        target, weighted = effect + residual, x * weight[:, None]
        products = sum_by(unit, (weighted[:, :, None] * x[:, None]).reshape(len(x), -1), units)
        precision = products.reshape(-1, q, q) + np.diag(1 / self.variances)
        covariance = 1 / precision if q == 1 else np.linalg.inv(precision)
        mean = np.einsum("uij,uj->ui", covariance, sum_by(unit, weighted * target[:, None], units))
        leverage = np.minimum(np.einsum("ni,nij,nj->n", weighted, covariance[unit], x), 0.999)
        left_out = target - (target - np.einsum("ij,ij->i", x, mean[unit])) / (1 - leverage)
        return Posterior(mean, np.einsum("uii->ui", covariance), left_out, leverage)

    def _fit(self, sample: Sample, eta: Array) -> tuple["UnitModel", Posterior]:
        model, found, response = self, self._posterior(sample, eta, None), sample.response
        for _ in range(8):
            freedom = np.maximum((1 - found.variance / model.variances).sum(axis=0), 1e-6)
            variances = np.maximum((found.mean**2).sum(axis=0) / freedom, 1e-14)
            own = eta + found.left_out
            z = response.z(own, model.dispersion) * np.sqrt(1 - found.leverage)
            dispersion = response.rescale(own, model.dispersion, z)
            model = replace(model, variances=variances, dispersion=dispersion)
            found = model._posterior(sample, eta, found)
        return model, found

    def _varying_slopes(self, sample: Sample, eta: Array, found: Posterior) -> list[int]:
        """The terms along which units' residuals slope more than chance allows."""
        assert sample.unit is not None
        unit, units = sample.unit, len(found.mean)
        _, residual, weight = self._working(sample, eta, found)
        x = sample.x[:, : sample.plain]
        total = np.bincount(unit, weight, units)[unit, None]
        within, residual = (
            values - sum_by(unit, values * weight[:, None], units)[unit] / total
            for values in (x, residual[:, None])
        )
        pulls = within * residual * weight[:, None]
        # Taking out a unit's mean shrinks each of its residuals by that row's share.
        expected = pulls**2 / np.maximum(1 - weight[:, None] / total, 1e-3)
        excess = sum_by(unit, pulls, units) ** 2 - sum_by(unit, expected, units)
        evidence = excess.sum(axis=0) / (np.sqrt((excess**2).sum(axis=0)) + 1e-300)
        evidence[(within.var(axis=0) < 0.05) | np.isin(range(sample.plain), self.columns)] = 0
        best = np.argsort(-evidence)[: MOST_SLOPES + 1 - len(self.columns)]
        # The statistic is self-normalised, so it cannot exceed the root of the number of units.
        return [int(j) for j in best if evidence[j] > min(2.7, 0.4 * np.sqrt(units))]
