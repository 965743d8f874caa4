"""How the spread of the outcome varies from row to row."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from gdpar.core.arrays import Array
from gdpar.diagnostics.sample import Sample

FITTED, TIME, RADIUS = -1, -2, -3
"""Sources of spread beside the covariates: the mean, time, and distance from the centre."""
WINDOW = 2.5
"""Only deviations within this inform the spread, so that a subgroup cannot widen it."""
_SCORES = np.linspace(-3, 3, 25)
_KNOTS = np.array([-1.3, -0.5, 0.0, 0.5, 1.3])


def _source(sample: Sample, eta: Array, source: int) -> Any:
    if source == RADIUS:
        x = sample.covariates.x[:, sample.covariates.continuous]
        return np.einsum("ij,ij->i", x, x)
    return (
        eta
        if source == FITTED
        else sample.time
        if source == TIME
        else sample.covariates.x[:, source]
    )


@dataclass(frozen=True)
class SpreadTerm:
    """A line, or a line with bends, in the normal score of one source."""

    source: int
    quantiles: Array
    scores: Array
    bends: bool = False

    @classmethod
    def of(cls, source: int, values: Array) -> "SpreadTerm":
        places = (special.ndtr(_SCORES) * len(values)).astype(int)
        quantiles, tie = np.unique(np.sort(values)[places], return_inverse=True)
        return cls(source, quantiles, np.bincount(tie, _SCORES) / np.bincount(tie))

    def columns(self, sample: Sample, eta: Array) -> Array:
        score = np.interp(_source(sample, eta, self.source), self.quantiles, self.scores)[:, None]
        return np.hstack([score, np.maximum(score - _KNOTS, 0)]) if self.bends else score


@dataclass(frozen=True)
class Spread:
    terms: tuple[SpreadTerm, ...] = ()
    coef: Array = field(default_factory=lambda: np.zeros(1))

    def design(self, sample: Sample, eta: Array) -> Array:
        return np.hstack([np.ones((len(sample), 1)), *(t.columns(sample, eta) for t in self.terms)])

    def pattern(self, sample: Sample, eta: Array) -> Any:
        """Each row's spread, relative to a typical one."""
        if not self.terms:
            return 1.0
        return np.exp(np.clip(self.design(sample, eta) @ self.coef, -5, 5))


def learn_spread(
    sample: Sample, eta: Array, z: Array, spread: Spread, usable: Array, window: float = WINDOW
) -> Spread:
    """Refit the spread, and extend it while the sizes of deviations call for more.

    `z` are the deviations under the given `spread`.
    """
    raw = np.abs(z) * spread.pattern(sample, eta)
    options = _options(sample, eta)
    while True:
        x = spread.design(sample, eta)
        coef, excess, inside = _fit(x, spread.coef, raw, usable, window)
        spread = Spread(spread.terms, coef)
        if inside.sum() < 30 + 10 * x.shape[1] or not options:
            return spread
        basis = np.linalg.qr(x[inside])[0]
        excess = excess - basis @ (excess @ basis)
        evidence = [_evidence(columns[inside], basis, excess) for _, columns in options]
        best = int(np.argmin(evidence))
        if evidence[best] * len(options) > 0.02:
            return spread
        term, columns = options.pop(best)
        spread = Spread((*spread.terms, term), np.append(coef, np.zeros(columns.shape[1])))


def _options(sample: Sample, eta: Array) -> list[tuple[SpreadTerm, Array]]:
    covariates = sample.covariates
    sources = [*range(len(covariates))]
    sources += [FITTED] * (len(covariates) > 1) + [TIME] * (sample.time is not None)
    sources += [RADIUS] * int(covariates.continuous.sum() > 1)
    terms = [SpreadTerm.of(source, _source(sample, eta, source)) for source in sources]
    terms += [SpreadTerm(t.source, t.quantiles, t.scores, True) for t in terms if len(t.scores) > 2]
    return [(term, term.columns(sample, eta)) for term in terms]


def _fit(
    x: Array, coef: Array, raw: Array, usable: Array, window: float
) -> tuple[Array, Array, Array]:
    """Make the mean size of deviations within the window the same in every direction of `x`."""
    for _ in range(12):
        size = raw * np.exp(-np.clip(x @ coef, -5, 5))
        size *= 0.6745 / (np.median(size) + 1e-300)
        inside = usable & (size < window)
        excess = size[inside] / (size[inside].mean() + 1e-300) - 1
        if x.shape[1] == 1:
            break
        part = x[inside]
        step = np.linalg.solve(part.T @ part + 0.5 * np.eye(x.shape[1]), excess @ part)
        coef = coef + 1.15 * step
        coef[0] -= (x @ coef).mean()
        if np.std(x @ step) < 0.01:
            break
    return coef, excess, inside


def _evidence(columns: Array, basis: Array, excess: Array) -> float:
    """The p-value of the score test for adding some columns."""
    columns = columns - basis @ (basis.T @ columns)
    pull, gram = excess @ columns, columns.T @ columns
    statistic = pull @ np.linalg.solve(gram + 0.5 * np.eye(len(gram)), pull)
    return float(special.chdtrc(len(gram), statistic / (excess @ excess / len(excess) + 1e-300)))
