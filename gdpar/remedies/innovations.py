"""Arriving rows as scores that are standard normal for as long as nothing changes."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, signal, special

from gdpar.core.arrays import Array, Params, many_valued, standardise, take
from gdpar.core.errors import InputError
from gdpar.diagnostics.thresholds import SAME_AS_TIME
from gdpar.estimation.fitted import FittedOutcome
from gdpar.model.families import get_family
from gdpar.model.problem import Rows
from gdpar.remedies.linearised import Corrections, scoring

CHUNK = 64
MOST_SLOPES, MOST_BENDS = 20, 8
FEWEST_ROWS = 10
CLIP = 3.0  # in sd, so that a typing error cannot drag the coefficients
JITTER = 0.25  # in sd; without it, the ranks of rounded values follow the estimate's error
UNPREDICTABLE = 10.0  # a row whose prediction is this many sd uncertain only teaches
RECENT = 100  # rows; the memory of the running middles and of the running spread
KNOTS = np.array([0.5, 1.5, 2.5, 3.5, 4.5, 6, 8, 11])
"""Where the mean may bend, in sd to either side of a covariate's mean in the baseline."""
BINS = 256


@dataclass
class Ranks:
    """Each value's normal score among all before it, from counts in fixed bins.

    Ties fall at random, so exchangeable values of any distribution give independent standard
    normals (Vovk's conformal p-values).
    """

    counts: Array
    """Streams by bins."""

    def scores(self, values: Array, rng: np.random.Generator) -> Array:
        bins = np.clip(40 * np.arcsinh(values) + BINS / 2, 0, BINS - 1).astype(int)
        stream, earlier = np.arange(len(self.counts)), np.tri(len(bins), k=-1, dtype=bool)
        gaps = bins.T[:, :, None] - bins.T[:, None, :]
        below = (self.counts.cumsum(axis=1) - self.counts)[stream, bins]
        below += ((gaps > 0) & earlier).sum(axis=2).T
        tied = self.counts[stream, bins] + ((gaps == 0) & earlier).sum(axis=2).T + 1
        seen = self.counts.sum(axis=1) + np.arange(1, len(bins) + 1)[:, None]
        np.add.at(self.counts, (stream, bins), 1)
        return np.asarray(special.ndtri((below + rng.uniform(1e-12, 1, bins.shape) * tied) / seen))


@dataclass
class Running:
    """Exponentially weighted means."""

    value: Array

    def before_each(self, rows: Array) -> Array:
        """The means as they stood before each of the rows, which are then taken in."""
        keep = 1 - 1 / RECENT
        after = signal.lfilter([1 - keep], [1, -keep], rows, axis=0, zi=keep * self.value[None])[0]
        before, self.value = np.vstack([self.value, after[:-1]]), after[-1]
        return before


@dataclass(frozen=True)
class Bends:
    """Hinges in some of the terms. With them, a formula that misses a bend is no worse off once
    the covariates move on: rows in new territory teach before they count."""

    columns: Array
    centre: Array
    sd: Array

    @classmethod
    def of(cls, x: Array, candidates: Array) -> Bends:
        order = standardise(np.arange(len(x), dtype=float))
        # A bend in time itself is the very change that is watched for.
        columns = [
            j
            for j in candidates
            if many_valued(x[:, j]) and abs(standardise(x[:, j]) @ order) < SAME_AS_TIME * len(x)
        ]
        own = x[:, columns[:MOST_BENDS]]
        return cls(np.array(columns[:MOST_BENDS], int), own.mean(axis=0), own.std(axis=0))

    def on(self, x: Array) -> Array:
        z = ((x[:, self.columns] - self.centre) / self.sd)[:, :, None]
        return np.maximum(np.dstack([z - KNOTS, -z - KNOTS]), 0).reshape(len(x), -1)


@dataclass
class Innovations:
    """One outcome's scores: a stream for the reference, then one for each plain term's slope.

    Each row is predicted from the rows before it, and its error is divided by that prediction's
    uncertainty (the recursive residuals of Brown, Durbin and Evans). So the error in the fitted
    coefficients is allowed for, and never adds up to a signal.
    """

    family: str
    names: list[str]
    slopes: Array
    corrections: Corrections
    bends: Bends
    correction: Array
    covariance: Array
    scale: float
    """The baseline's noise, as the family's residuals have it."""
    roughness: float
    """The mean size of the baseline's successive differences."""
    recent_roughness: Running
    latest: float
    middle: Running
    side: Running
    level_ranks: Ranks
    slope_ranks: Ranks

    @classmethod
    def of(
        cls, outcome: FittedOutcome, baseline: Array, rng: np.random.Generator
    ) -> tuple[Innovations, Array]:
        """With the scores of `baseline`: the rows that new ones should resemble, in order."""
        problem, corrections = outcome.problem, Corrections.of(outcome)
        family, design = problem.family, problem.designs["mu"]
        rows, y = problem.rows.take(baseline), problem.y[baseline]
        terms, slopes = rows.x["mu"], np.flatnonzero(~design.penalised)[:MOST_SLOPES]
        x, prior = corrections.columns(rows), corrections.prior
        if family.link != "identity":
            # A wild first guess from a sparse level would leave the linearisation far behind.
            prior = prior + np.maximum(np.ptp(x, axis=0), 1) ** 2 / 4
        params = take(outcome.evidence().params, baseline)
        correction, params, scale = _settled(family.name, y, params, x, prior, rng)
        residuals = np.clip(_residuals(family.name, y, params, rng), -CLIP * scale, CLIP * scale)
        root, bends = _root_weight(family.name, params), Bends.of(terms, slopes)
        hinges = bends.on(terms)
        # A slope may change by about one sd of noise at each knot.
        prior = np.append(prior, np.full(hinges.shape[1], np.mean(root**2)))
        middle, roughness = (
            terms[:, slopes].mean(axis=0),
            np.abs(np.diff(residuals)).mean() + 1e-300,
        )
        source = cls(
            family.name,
            ["the reference", *(f"the slope of {design.names[j]}" for j in slopes)],
            slopes,
            corrections,
            bends,
            np.zeros(len(prior)),
            np.diag(1 / prior),
            scale,
            roughness,
            Running(np.array([roughness])),
            0.0,
            Running(middle),
            Running(np.mean(terms[:, slopes] > middle, axis=0)),
            Ranks(np.zeros((1, BINS), int)),
            Ranks(np.zeros((len(slopes), BINS), int)),
        )
        # The baseline takes the same route as new rows, starting from no knowledge.
        x = np.hstack([x, hinges]) * root[:, None]
        scores = [
            source._absorb(residuals[at] - x[at] @ source.correction, x[at], terms[at], rng)
            for at in _chunks(rows.n)
        ]
        source.correction[: len(correction)] += correction
        if (usable := source.level_ranks.counts.sum()) < FEWEST_ROWS:
            raise InputError(
                f"Monitoring needs {FEWEST_ROWS} rows beyond the model's coefficients in the "
                f"latest regime; there are {usable}."
            )
        return source, np.concatenate(scores)

    def scores(self, y: Array, params: Params, rows: Rows, rng: np.random.Generator) -> Array:
        """A row of scores for each new row, taken in the order given."""
        scores = []
        for at in _chunks(rows.n):
            part, known = rows.take(at), take(params, at)
            x = np.hstack([self.corrections.columns(part), self.bends.on(part.x["mu"])])
            known["mu"] = known["mu"] + x @ self.correction
            if get_family(self.family).link != "identity":
                known["mu"] = np.clip(known["mu"], -300, 300)
            errors = _residuals(self.family, y[at], known, rng)
            scores.append(
                self._absorb(
                    errors, x * _root_weight(self.family, known)[:, None], part.x["mu"], rng
                )
            )
        return np.concatenate(scores)

    def _absorb(self, errors: Array, x: Array, terms: Array, rng: np.random.Generator) -> Array:
        """Learn from some rows, and return their scores. One Cholesky factor does for the whole
        chunk what recursive least squares does row by row."""
        # Successive differences show how the noise has grown, and ignore a shift in the level.
        noise = max(float(self.recent_roughness.value[0]) / self.roughness, 0.5)
        errors, x = errors / noise, x / noise
        shared = x @ self.covariance
        joint = shared @ x.T + np.eye(len(x))
        factor = np.linalg.cholesky(joint)
        reach = CLIP * self.scale * np.sqrt(np.diag(joint))
        stacked = np.column_stack([np.clip(errors, -reach, reach), shared])
        solved = linalg.solve_triangular(factor, stacked, lower=True, check_finite=False)
        residuals, gain = solved[:, 0], solved[:, 1:]
        self.covariance, self.correction = (
            self.covariance - gain.T @ gain,
            self.correction + gain.T @ residuals,
        )
        usable, scores = np.diag(factor) < UNPREDICTABLE, np.zeros((len(x), len(self.names)))
        if not usable.any():
            return scores
        residuals, terms = residuals[usable], terms[usable][:, self.slopes]
        self.recent_roughness.before_each(
            np.abs(np.diff(noise * residuals, prepend=self.latest))[:, None]
        )
        self.latest = float(noise * residuals[-1])
        blurred = residuals / self.scale + rng.normal(0, JITTER, len(residuals))
        level = self.level_ranks.scores(blurred[:, None], rng)
        # Only a term's side of its recent mean is used, so that a drift in it leaves the scale
        # alone. The sides are centred, or a shift in the level would pass for one in the slope.
        sides = 1.0 * (terms > self.middle.before_each(terms))
        sides = 2 * (sides - self.side.before_each(sides))
        scores[usable] = np.column_stack([level, self.slope_ranks.scores(level * sides, rng)])
        return scores


def _settled(
    family: str, y: Array, params: Params, x: Array, prior: Array, rng: np.random.Generator
) -> tuple[Array, Params, float]:
    """The mean refitted to the baseline alone, resisting outliers: the correction, the parameters
    with it, and the scale of the noise."""
    params = params | {"mu": np.broadcast_to(params["mu"], y.shape)}
    root, scales = _root_weight(family, params), []

    def working(shift: Array) -> tuple[Array, Array]:
        residuals = _residuals(family, y, params | {"mu": params["mu"] + shift}, rng)
        # The second quantile takes over where most outcomes are one and the same value.
        scale = float(np.max(np.quantile(np.abs(residuals), [0.75, 0.95]) / [1.15, 6])) or 1.0
        scales.append(scale)
        return root * np.clip(residuals, -CLIP * scale, CLIP * scale), root**2

    correction, _ = scoring(x, prior, working, steps=6)
    return correction, params | {"mu": params["mu"] + x @ correction}, scales[-1]


def _residuals(family: str, y: Array, params: Params, rng: np.random.Generator) -> Array:
    return get_family(family).quantile_residuals(y, params, rng.random(len(y)))


def _root_weight(family: str, params: Params) -> Array:
    return np.broadcast_to(np.sqrt(get_family(family).weight(params)), np.shape(params["mu"]))


def _chunks(n: int) -> list[Array]:
    return [np.arange(start, min(start + CHUNK, n)) for start in range(0, n, CHUNK)]
