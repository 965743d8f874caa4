"""Arriving rows as scores that are standard normal for as long as nothing changes."""

import numpy as np
from scipy import linalg, special

from gdpar.core.arrays import Array, Params, take
from gdpar.core.errors import InputError
from gdpar.estimation.fitted import FittedOutcome
from gdpar.model.problem import Rows
from gdpar.remedies.linearised import Corrections, scoring

CHUNK = 64
MOST_SLOPES = 20
FEWEST_ROWS = 10
CLIP = 3.0  # in sd, so that a typing error cannot drag the coefficients
JITTER = 0.25  # in sd; without it, the ranks of rounded values follow the estimate's error
UNPREDICTABLE = 10.0  # a row whose prediction is this many sd uncertain only teaches


class Ranks:
    """Each value's normal score among all before it, from counts in fixed bins.

    Ties fall at random, so exchangeable values of any distribution give independent standard
    normals (Vovk's conformal p-values).
    """

    BINS = 256

    def __init__(self, streams: int) -> None:
        self.counts = np.zeros((streams, self.BINS), int)

    def scores(self, values: Array, rng: np.random.Generator) -> Array:
        bins = np.clip(40 * np.arcsinh(values) + self.BINS / 2, 0, self.BINS - 1).astype(int)
        stream, earlier = np.arange(len(self.counts)), np.tri(len(bins), k=-1, dtype=bool)
        gaps = bins.T[:, :, None] - bins.T[:, None, :]
        below = (self.counts.cumsum(axis=1) - self.counts)[stream, bins]
        below += ((gaps > 0) & earlier).sum(axis=2).T
        tied = self.counts[stream, bins] + ((gaps == 0) & earlier).sum(axis=2).T + 1
        seen = self.counts.sum(axis=1) + np.arange(1, len(bins) + 1)[:, None]
        np.add.at(self.counts, (stream, bins), 1)
        return np.asarray(special.ndtri((below + rng.uniform(1e-12, 1, bins.shape) * tied) / seen))


class Innovations:
    """One outcome's scores: a stream for the reference, then one for each plain term's slope.

    Each row is predicted from the rows before it, and its error is divided by that prediction's
    uncertainty (the recursive residuals of Brown, Durbin and Evans). So the error in the fitted
    coefficients is allowed for, and never adds up to a signal.
    """

    def __init__(self, outcome: FittedOutcome, baseline: Array, rng: np.random.Generator) -> None:
        """`baseline` lists the fitted rows that new ones should resemble, in order of time."""
        problem = outcome.problem
        self.family, self.rng, self.corrections = problem.family, rng, Corrections.of(outcome)
        rows, y, design = problem.rows.take(baseline), problem.y[baseline], problem.designs["mu"]
        self.slopes = np.flatnonzero(~design.penalised)[:MOST_SLOPES]
        self.names = ["the reference", *(f"the slope of {design.names[j]}" for j in self.slopes)]
        self.middle = rows.x["mu"][:, self.slopes].mean(axis=0)
        self.ranks = Ranks(1), Ranks(len(self.slopes))
        x, prior = self.corrections.columns(rows), self.corrections.prior
        if self.family.link != "identity":
            # A wild first guess from a sparse level would leave the linearisation far behind.
            prior = prior + np.maximum(np.ptp(x, axis=0), 1) ** 2 / 4
        params = self._settle(y, take(outcome.evidence().params, baseline), x, prior)
        self.covariance = np.diag(1 / prior)
        residuals = np.clip(self._residuals(y, params), -CLIP * self.scale, CLIP * self.scale)
        x = x * self._root_weight(params)[:, None]
        # The baseline takes the same route as new rows, starting from no knowledge.
        learned, scores = np.zeros(len(prior)), []
        for at in _chunks(rows.n):
            step, found = self._absorb(residuals[at] - x[at] @ learned, x[at], rows.x["mu"][at])
            learned += step
            scores.append(found)
        self.correction += learned
        self.baseline = np.concatenate(scores)
        if (usable := self.ranks[0].counts.sum()) < FEWEST_ROWS:
            raise InputError(
                f"Monitoring needs {FEWEST_ROWS} rows beyond the model's coefficients in the "
                f"latest regime; there are {usable}."
            )

    def scores(self, y: Array, params: Params, rows: Rows) -> Array:
        """A row of scores for each new row, taken in the order given."""
        scores = []
        for at in _chunks(rows.n):
            part, known = rows.take(at), take(params, at)
            x = self.corrections.columns(part)
            known["mu"] = known["mu"] + x @ self.correction
            if self.family.link != "identity":
                known["mu"] = np.clip(known["mu"], -300, 300)
            weighted = x * self._root_weight(known)[:, None]
            step, found = self._absorb(self._residuals(y[at], known), weighted, part.x["mu"])
            self.correction += step
            scores.append(found)
        return np.concatenate(scores)

    def _settle(self, y: Array, params: Params, x: Array, prior: Array) -> Params:
        """Refit the mean to the baseline alone, resisting outliers, and find its noise scale."""
        params = params | {"mu": np.broadcast_to(params["mu"], y.shape)}
        root = self._root_weight(params)

        def working(shift: Array) -> tuple[Array, Array]:
            residuals = self._residuals(y, params | {"mu": params["mu"] + shift})
            # The second quantile takes over where most outcomes are one and the same value.
            spreads = np.quantile(np.abs(residuals), [0.75, 0.95]) / [1.15, 6]
            self.scale = float(spreads.max()) or 1.0
            return root * np.clip(residuals, -CLIP * self.scale, CLIP * self.scale), root**2

        self.correction, _ = scoring(x, prior, working, steps=6)
        return params | {"mu": params["mu"] + x @ self.correction}

    def _residuals(self, y: Array, params: Params) -> Array:
        return self.family.quantile_residuals(y, params, self.rng.random(len(y)))

    def _root_weight(self, params: Params) -> Array:
        return np.broadcast_to(np.sqrt(self.family.weight(params)), np.shape(params["mu"]))

    def _absorb(self, errors: Array, x: Array, terms: Array) -> tuple[Array, Array]:
        """The step in the coefficients, and the scores. One Cholesky factor does for the whole
        chunk what recursive least squares does row by row."""
        shared = x @ self.covariance
        joint = shared @ x.T + np.eye(len(x))
        factor = np.linalg.cholesky(joint)
        reach = CLIP * self.scale * np.sqrt(np.diag(joint))
        stacked = np.column_stack([np.clip(errors, -reach, reach), shared])
        solved = linalg.solve_triangular(factor, stacked, lower=True, check_finite=False)
        residuals, gain = solved[:, 0], solved[:, 1:]
        self.covariance -= gain.T @ gain
        usable, scores = np.diag(factor) < UNPREDICTABLE, np.zeros((len(x), len(self.names)))
        blurred = residuals[usable] / self.scale + self.rng.normal(0, JITTER, usable.sum())
        level = self.ranks[0].scores(blurred[:, None], self.rng)
        # Only a term's side of its mean is used, so that a drift in it leaves the scale alone.
        sides = np.where(terms[usable][:, self.slopes] > self.middle, 1, -1)
        scores[usable] = np.column_stack([level, self.ranks[1].scores(level * sides, self.rng)])
        return gain.T @ residuals, scores


def _chunks(n: int) -> list[Array]:
    return [np.arange(start, min(start + CHUNK, n)) for start in range(0, n, CHUNK)]
