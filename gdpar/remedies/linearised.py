"""A fitted mean as a linear model in corrections to it, which works alike on every path."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.errors import InputError
from gdpar.estimation.fitted import FittedOutcome
from gdpar.model.problem import Rows

MOST_LEVELS = 2_000


@dataclass(frozen=True)
class Corrections:
    """The columns by which the mean can be corrected: each reference, each term, and each level of
    any fixed effects."""

    groups: int
    multipliers: Array | None
    """What b and W multiply each term by, in each group."""
    prior: Array
    """The precision of each correction: a smooth's penalty, and otherwise next to nothing."""

    @classmethod
    def of(cls, outcome: FittedOutcome) -> Corrections:
        problem, evidence = outcome.problem, outcome.evidence()
        multipliers = None
        if modulation := outcome.modulations.get("mu"):
            multipliers = modulation.columns(outcome.estimates.references(problem, "mu")[0])
        slight = 1e-6 * np.median(problem.family.weight(evidence.params))
        penalty = np.append(np.zeros(problem.groups), evidence.regressors.penalty)
        fixed = [own for own in problem.rows.groupings if own.fixed]
        if (levels := sum(own.size - 1 for own in fixed)) > MOST_LEVELS:
            raise InputError(
                f"monitor() and contrast() follow the error of each fixed effect, and can hold "
                f"{MOST_LEVELS:,}; this model has {levels:,}. To monitor it, make them random, as "
                "in (1 | g)."
            )
        return cls(problem.groups, multipliers, np.pad(penalty, (0, levels)) + slight)

    def columns(self, rows: Rows) -> Array:
        group = np.zeros(rows.n, int) if rows.group is None else rows.group
        x = rows.x["mu"] if self.multipliers is None else rows.x["mu"] * self.multipliers[group]
        levels = (
            own.codes[:, None] == np.arange(1, own.size) for own in rows.groupings if own.fixed
        )
        return np.column_stack([group[:, None] == np.arange(self.groups), x, *levels])


def scoring(
    x: Array, prior: Array, working: Callable[[Array], tuple[Array, Array]], steps: int
) -> tuple[Array, Array]:
    """Fisher scoring for the mean alone, at a fixed dispersion: the correction and its precision.

    `working` gives each row's score and information once its mean is shifted.
    """
    correction = np.zeros(x.shape[1])
    for _ in range(steps):
        score, information = working(x @ correction)
        precision = (x.T * information) @ x + np.diag(prior)
        gradient = x.T @ score - prior * correction
        step = np.linalg.solve(precision, gradient)
        correction += step
        if step @ gradient < 1e-8:
            break
    return correction, precision
