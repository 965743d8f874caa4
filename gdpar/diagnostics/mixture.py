"""Mixtures of regressions with a wide component for stray rows, fitted by EM in batches."""

from dataclasses import dataclass, fields, replace
from itertools import combinations

import numpy as np

from gdpar.core.arrays import Array
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.response import Measured
from gdpar.diagnostics.shapes import MOST_STRAY

# Each class's spread is drawn toward the common one by this many rows, so none can collapse.
SPREAD_PRIOR_ROWS = 20
# EM is given up when this many more steps like the last would still leave it short.
PATIENCE = 12


@dataclass(frozen=True)
class Mixtures:
    """Several mixtures with the same number of classes. Axes: mixture, class, then column."""

    free: Array
    """Which coefficients differ between classes."""
    gated: Array
    """Which columns the chance of membership may lean on."""
    dropped: Array
    """Which columns it does without."""
    coef: Array
    dispersion: Array
    power: Array
    """How much of the bulk's pattern of spread remains within a class."""
    gate: Array
    stray: Array

    def __getitem__(self, which: Array | list[int]) -> "Mixtures":
        return Mixtures(*(getattr(self, field.name)[which] for field in fields(self)))

    @property
    def classes(self) -> int:
        return self.coef.shape[1]

    @property
    def extra(self) -> int:
        """The first one's parameters beyond a single population's, which spends three on shape."""
        return int((self.classes - 1) * (self.free[0].sum() + self.gated[0].sum() + 2) - 3)


@dataclass(frozen=True)
class Expectation:
    """Axes: mixture, class, row."""

    eta: Array
    dispersion: Array
    log_prior: Array
    membership: Array
    """It leaves out each row's chance of being a stray."""
    loglik: Array
    joint: Array
    """The log of prior times density."""


class Fitter:
    """EM on the rows and columns of one bulk."""

    def __init__(self, bulk: Bulk, floor: float = 0.0) -> None:
        self.bulk, self.response = bulk, bulk.sample.response
        self.x = bulk.regression.x
        self.xt = np.ascontiguousarray(self.x.T)
        self.measured = isinstance(self.response, Measured)
        patterned = self.measured and np.ndim(bulk.regression.pattern)
        self.log_pattern = np.log(bulk.regression.pattern) if patterned else None
        self.stray = bulk.stray_loglik()
        self.floor = bulk.fit.dispersion * float(np.clip(floor, 0.03, 0.3))

    def start(
        self, labels: Array, classes: int, free: Array, gated: Array, dropped: Array
    ) -> Mixtures:
        """From hard labels, one row of them for each mixture."""
        fit, count = self.bulk.fit, len(labels)
        membership = (labels[:, None] == np.arange(classes)[:, None]) * 0.98 + 0.02 / classes
        membership *= np.abs(fit.z) < max(7.5, 1.3 * np.quantile(np.abs(fit.z), 0.95))
        coef = np.tile(fit.coef, (count, classes, 1))
        dispersion = np.full((count, classes, 1), fit.dispersion)
        power, stray = np.full((count, 1, 1), 0.5), np.full((count, 1), 0.01)
        mixtures = Mixtures(free, gated, dropped, coef, dispersion, power, coef * 0, stray)
        for _ in range(1 if self.measured else 3):
            mixtures = self.maximise(mixtures, mixtures.coef @ self.xt, membership)
        return replace(mixtures, stray=stray)

    def _dispersion(self, mixtures: Mixtures) -> Array:
        if self.log_pattern is None:
            return mixtures.dispersion
        return np.asarray(mixtures.dispersion * np.exp(mixtures.power * self.log_pattern))

    def expect(self, mixtures: Mixtures) -> Expectation:
        eta, dispersion = mixtures.coef @ self.xt, self._dispersion(mixtures)
        logits = mixtures.gate @ self.xt if mixtures.gated.any() else mixtures.gate[:, :, :1]
        logits = logits - logits.max(axis=1, keepdims=True)
        log_prior = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        joint = (
            self.response.logpdf(eta, dispersion if self.measured else dispersion[:, :1])
            + log_prior
        )
        stray = self.stray + np.log(mixtures.stray / (1 - mixtures.stray))
        top = np.maximum(joint.max(axis=1), stray)
        parts = np.exp(joint - top[:, None])
        total = parts.sum(axis=1) + np.exp(stray - top)
        loglik = top + np.log(total) + np.log1p(-mixtures.stray)
        return Expectation(eta, dispersion, log_prior, parts / total[:, None], loglik, joint)

    def maximise(self, mixtures: Mixtures, eta: Array, membership: Array) -> Mixtures:
        membership = membership + 1e-9
        coef = self._coefficients(mixtures, eta, membership)
        eta, sizes = coef @ self.xt, membership.sum(axis=2, keepdims=True)
        power, total = mixtures.power, sizes.sum(axis=1, keepdims=True)
        if self.measured:
            squares = membership * self.response.z(eta, 1.0) ** 2
            if (pattern := self.log_pattern) is not None:
                centred = pattern - pattern.mean()
                scaled = squares / self._dispersion(mixtures) ** 2
                slope = (scaled @ centred).sum(axis=1) / scaled.sum(axis=(1, 2))[:, None].T[0]
                power = np.clip(
                    power + np.clip(slope / (2 * centred.var() + 1e-9), -0.4, 0.4)[:, None, None],
                    0,
                    4,
                )
                squares *= np.exp(-2 * power * pattern)
            own = squares.sum(axis=2, keepdims=True)
            common = own.sum(axis=1, keepdims=True) / total
            variance = (own + SPREAD_PRIOR_ROWS * common) / (sizes + SPREAD_PRIOR_ROWS)
            dispersion = np.maximum(np.sqrt(variance), self.floor)
        else:
            dispersion = self.response.dispersion(eta, membership, (1, 2)) + 0 * sizes
        stray = np.clip(1 - total[:, 0] / len(self.x), 1e-4, MOST_STRAY)
        gate = self._gate(mixtures.gated, membership, sizes)
        return replace(
            mixtures, coef=coef, dispersion=dispersion, power=power, gate=gate, stray=stray
        )

    def _coefficients(self, mixtures: Mixtures, eta: Array, membership: Array) -> Array:
        """Weighted least squares for all classes at once. A heavy penalty on their differences
        ties the coefficients that are not free."""
        count, k, p = mixtures.coef.shape
        residual, weight = self.response.linearise(eta, self._dispersion(mixtures))
        weight = weight * membership
        gram = (weight[:, :, None] * self.xt) @ self.x
        worth = gram[:, :, 0, 0].sum(axis=1)[:, None] / len(self.x)
        pull = (weight * (eta + residual)) @ self.x
        own = np.einsum("skii->si", gram) + worth
        tie = np.where(mixtures.free, 0.02 * worth * (np.arange(p) > 0), 1e5 * own)
        system = np.zeros((count, k, p, k, p))
        system[:, range(k), :, range(k)] = gram.transpose(1, 0, 2, 3)
        ridge = (self.bulk.regression.ridge + 1e-6) * worth / k + 1e5 * own * mixtures.dropped
        diagonal = tie.T[:, :, None, None] * (np.eye(k) - 1 / k) + ridge.T[
            :, :, None, None
        ] * np.eye(k)
        system[:, :, range(p), :, range(p)] += diagonal
        coef = np.linalg.solve(system.reshape(count, k * p, -1), pull.reshape(count, -1, 1))
        change = coef.reshape(count, k, p) - mixtures.coef
        if not self.measured:
            change /= np.maximum(
                np.abs(change).sum(axis=2, keepdims=True).max(axis=1, keepdims=True) / 2, 1
            )
        return np.asarray(mixtures.coef + change)

    def _gate(self, gated: Array, membership: Array, sizes: Array) -> Array:
        """Log odds of membership: by linear discriminants where they lean on covariates."""
        gate = np.zeros((*membership.shape[:2], self.x.shape[1]))
        gate[:, :, 0] = np.log(sizes[:, :, 0])
        for s in np.flatnonzero(gated.any(axis=1)):
            x = self.x[:, gated[s]]
            means = membership[s] @ x / sizes[s]
            within = (x.T * membership[s].sum(axis=0)) @ x - (means * sizes[s]).T @ means
            slopes = np.linalg.solve(within / sizes[s].sum() + 0.02 * np.eye(x.shape[1]), means.T).T
            gate[s][:, gated[s]] = slopes
            gate[s, :, 0] -= (slopes * means).sum(axis=1) / 2
        return gate

    def run(
        self, mixtures: Mixtures, iterations: int, needed: float = -np.inf
    ) -> tuple[Mixtures, Expectation]:
        """Stop at convergence, or once a log likelihood of `needed` is clearly out of reach."""
        found = self.expect(mixtures)
        for _ in range(iterations):
            before = found.loglik.sum(axis=1)
            mixtures = self.maximise(mixtures, found.eta, found.membership)
            found = self.expect(mixtures)
            now = found.loglik.sum(axis=1)
            progress = np.abs(now - before)
            if ((progress < 0.02) | (now + PATIENCE * progress < needed)).all():
                break
        return mixtures, found

    def separations(self, found: Expectation, s: int) -> list[tuple[float, float]]:
        """For each pair of classes: how many standard deviations lie between them where both
        occur, and how far they occur at the same covariates, from 0 to 1."""
        eta = found.eta[s]
        prior = np.broadcast_to(np.exp(found.log_prior[s]), eta.shape)
        weight = self.response.linearise(eta, found.dispersion[s])[1]
        pairs = []
        for a, b in combinations(range(len(eta)), 2):
            both = prior[a] * prior[b] / (prior[a] + prior[b] + 1e-300) + 1e-300
            variance = (
                (1 / weight[a] + 1 / weight[b]) / 2
                if self.measured
                else (weight[a] * weight[b]) ** -0.5
            )
            gaps = np.abs(eta[a] - eta[b]) / np.sqrt(variance)
            # Lines that cross must part over many rows, not at a few far-out ones.
            gaps = np.minimum(gaps, 3 * np.average(gaps, weights=both))
            distance = np.sqrt(np.average(gaps**2, weights=both))
            overlap = both.mean() * (1 / (prior[a].mean() + 1e-9) + 1 / (prior[b].mean() + 1e-9))
            pairs.append((float(distance), float(overlap)))
        return pairs

    def reference_inflation(self, mixture: Mixtures) -> Array:
        """How much wider each class's reference is than if memberships were known, from the
        outer product of the mixture's scores against the complete information."""
        found, k, free = self.expect(mixture), mixture.classes, mixture.free[0]
        membership, prior = found.membership[0], np.exp(found.log_prior[0])
        residual, weight = self.response.linearise(found.eta[0], found.dispersion[0])
        designs = [
            np.hstack([self.x[:, free] * (j == c) for j in range(k)] + [self.x[:, ~free]])
            for c in range(k)
        ]
        pulls = membership * residual * weight
        means = sum(design * pull[:, None] for design, pull in zip(designs, pulls))
        complete = sum((d.T * w) @ d for d, w in zip(designs, membership * residual**2 * weight**2))
        shares = (membership - prior * membership.sum(axis=0))[1:].T
        spreads = (membership * (residual**2 * weight - 1)).T
        scores = np.hstack(
            [means, shares, spreads if self.measured else spreads.sum(axis=1)[:, None]]
        )
        at = np.arange(k) * free.sum()
        observed, known = (
            np.diag(np.linalg.pinv(m, hermitian=True))[at] for m in (scores.T @ scores, complete)
        )
        return np.asarray(np.sqrt(np.maximum(observed / known, 1)))
