"""Bayesian online change-point detection (Adams and MacKay, 2007) for a Gaussian mean."""

from dataclasses import dataclass, field

import numpy as np

from gdpar.core.arrays import Array


@dataclass
class RunLengths:
    """The posterior over where the current run began, kept for at most `most` candidates.

    Each run has its own mean, drawn from N(0, prior_variance).
    """

    hazard: float
    prior_variance: float = 1.0
    most: int = 500
    steps: int = 0
    start: Array = field(default_factory=lambda: np.empty(0, int))
    """The step at which each candidate run began."""
    probability: Array = field(default_factory=lambda: np.empty(0))
    _total: Array = field(default_factory=lambda: np.empty(0))
    _precision: Array = field(default_factory=lambda: np.empty(0))

    def update(self, value: float, precision: float = 1.0) -> None:
        """Take in one observation of the mean, whose variance is 1 / precision."""
        prior = np.append(self.probability * (1 - self.hazard), self.hazard)
        total = np.append(self._total, 0.0)
        known = np.append(self._precision, 1 / self.prior_variance)
        variance = 1 / known + 1 / precision
        fit = -0.5 * ((value - total / known) ** 2 / variance + np.log(variance))
        posterior = prior * np.exp(fit - fit.max()) + 1e-300
        keep = np.arange(len(posterior))
        if len(keep) > self.most:
            keep = np.delete(keep, posterior[:-1].argmin())
        self.start = np.append(self.start, self.steps)[keep]
        self.probability = posterior[keep] / posterior[keep].sum()
        self._total, self._precision = total[keep] + value * precision, known[keep] + precision
        self.steps += 1


def change_probabilities(values: Array, precisions: Array, prior_variance: float) -> Array:
    """For each step, the probability given the whole series that a new run begins there."""
    n = len(values)
    runs, filtered = RunLengths(1 / (n + 1), prior_variance, most=n), []
    for value, precision in zip(values, precisions):
        runs.update(value, precision)
        filtered.append(runs.probability)
    # Backwards: a run ends at a step if another begins just after it.
    begins = np.append(np.zeros(n), 1.0)
    for step in reversed(range(n)):
        begins[: step + 1] += begins[step + 1] * filtered[step]
    begins[0] = 0.0
    return begins[:n]
