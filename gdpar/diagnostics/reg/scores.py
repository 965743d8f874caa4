"""A model's residuals as scores that are independent and equally noisy if nothing changes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage, sparse

from gdpar.core.arrays import Array
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.null.terms import Term
from gdpar.stats.scan import Scores
from gdpar.stats.series import Series, even_runs

MOST_CELLS_WITH_UNITS = 600


@dataclass(frozen=True)
class Whitening:
    """Generalised least squares: each row is scaled to unit variance, after taking out the share of
    its unit's mean that leaves rows uncorrelated."""

    root: Array
    unit: Array | None
    unit_sd: float

    @cached_property
    def _information(self) -> Array:
        return np.bincount(np.asarray(self.unit), self.root**2) + 1e-300

    def __call__(self, values: Array) -> Array:
        if self.unit is None:
            return np.asarray(values.T * self.root).T
        if values.ndim > 1:
            return np.column_stack([self(column) for column in values.T])
        share = (1 - (1 + self.unit_sd**2 * self._information) ** -0.5) / self._information
        means = share * np.bincount(self.unit, self.root**2 * values)
        return np.asarray((values - means[self.unit]) * self.root)

    def scores(self, whitened: Array) -> Array:
        """The transposed map: from whitened residuals to each row's score for its own mean."""
        return np.asarray(self((whitened.T / self.root).T).T * self.root).T

    def by_units(self, direction: Array, cell: Array) -> Array:
        """A root of the information about each cell's coefficient that the unit effects take."""
        assert self.unit is not None
        posterior = self.unit_sd / np.sqrt(1 + self.unit_sd**2 * self._information)
        shared = sparse.csr_array((direction * self.root**2 * posterior[self.unit], (cell, self.unit)))
        values, vectors = np.linalg.eigh((shared @ shared.T).toarray())
        return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))[:, values > 1e-9 * values[-1]]


@dataclass(frozen=True)
class Observed:
    """A model's rows in time order, with any of its regimes left in them."""

    model: Model
    terms: list[Term]
    """Those of the mean that are refitted along with any change."""

    @cached_property
    def _signal(self) -> Array:
        signal = self.model.effect("mu", self.model.of_kind("mu", "regime"))
        return np.asarray(signal - np.average(signal, weights=self.model.posterior.scale[0] ** -2))

    @cached_property
    def _residuals(self) -> Residuals:
        """As one regime would have them."""
        own = Residuals.of(self.model)
        return replace(own, centre=own.centre - self._signal)

    @cached_property
    def x(self) -> Array:
        """The constant, the plain terms, and then the others."""
        sample = self.model.sample
        return np.column_stack([np.ones(len(sample)), *(term.on(sample) for term in self.terms)])

    @property
    def sd(self) -> float:
        """The residual standard deviation, in the units of the coefficients."""
        return float(self._residuals.law.spread / np.sqrt(self._residuals.weight.mean()))

    @cached_property
    def whiten(self) -> Whitening:
        assert self.model.solution is not None
        root = np.sqrt(self._residuals.weight)
        return Whitening(root, self.model.sample.unit, self.model.solution.unit_sd)

    @cached_property
    def whiten_levels(self) -> Whitening:
        """Until regimes are in the model, a spread that moves slowly with time mostly follows their
        distance from the mean, and is ignored. After that, a quiet stretch still gets no more than
        the usual weight: its edges would pass for breaks."""
        model, own = self.model, self._residuals
        slow, spread = np.zeros(len(self.x)), np.exp(model.sample.outcome.log_spread)
        for term in model.terms["sigma"]:
            effect = model.effect("sigma", [term])
            if np.mean(np.diff(effect) ** 2) < effect.var():
                slow += effect
            else:
                spread = spread * np.exp(effect)
        if model.of_kind("mu", "regime"):
            spread = spread * np.maximum(np.exp(slow), np.sqrt(np.mean(np.exp(2 * slow))))
        spread = np.hypot(spread * np.sqrt(np.mean((own.scale / spread) ** 2)), thresholds.WHOLE_SPREAD)
        retained = 1.0 if model.sample.outcome.measured else own.retained
        return replace(self.whiten, root=np.sqrt(retained) / spread)

    @cached_property
    def scores(self) -> Scores:
        """Bounded, so that a few wild rows neither make nor hide a break: for testing."""
        model, found, reach = self.model, self.model.posterior, thresholds.OUTLYING
        if model.of_kind("mu", "regime"):
            pooled = model.params | {"mu": found.centre[0] - self._signal}
            found = model.family.posterior(model.sample.outcome.value, pooled)
        # Each row counts toward a component by its chance of belonging.
        scores = np.sum(found.chances * np.clip(found.terms.normal_score, -reach, reach), axis=0)
        bounded = scores / np.sqrt(self._residuals.retained) / self.whiten.root
        return self._regression(bounded, self.whiten)

    @cached_property
    def levels(self) -> Scores:
        """With only isolated outliers pulled in, so that a large step keeps its edge: for dating."""
        own, outcome = Residuals.of(self.model), self.model.sample.outcome
        residuals = outcome.value - own.centre if outcome.measured else own.working
        levels, bound = residuals + self._signal, thresholds.OUTLYING * own.scale * own.law.spread
        bound = bound if outcome.measured else bound / own.retained

        def middle(values: Array) -> Array:
            return ndimage.median_filter(values, 2 * thresholds.SHORTEST_REGIME - 1, mode="mirror")

        # A row is isolated if it is far both from its neighbours and from their fitted course.
        near = [middle(levels)]
        near += [middle(residuals) + self._signal] if self._signal.any() else []
        kept = np.clip(levels, np.min(near, axis=0) - bound, np.max(near, axis=0) + bound)
        return self._regression(kept, self.whiten_levels)

    def _regression(self, residuals: Array, whiten: Whitening) -> Scores:
        model, sample = self.model, self.model.sample
        assert sample.time is not None and model.solution is not None
        # Shrunken terms go back into the scores, or the scans' own fit would shrink them twice.
        values = residuals + model.effect("mu", [t for t in self.terms if t.kind != "plain"])
        if sample.unit is not None:
            values += model.solution.unit_effects[sample.unit]
        ridge = np.concatenate([[0.0], *(model.penalty["mu", term] for term in self.terms)])
        shortest = thresholds.SHORTEST_REGIME
        fewest = max(int(min(shortest / self._residuals.retained.mean(), len(values) / 3)), shortest)
        return Scores(whiten(values), whiten(self.x), ridge, self._tested, sample.time, fewest)

    @cached_property
    def _tested(self) -> tuple[int, ...]:
        """The constant and the slopes. A term of time itself has no slope that could change, and
        neither has one unit's own level."""
        sample = self.model.sample
        slopes = ~sample.time_terms[: len(sample.names)]
        for j in np.flatnonzero(slopes) if sample.unit is not None else ():
            own = np.asarray(sample.unit)[sample.plain[:, j] > sample.plain[:, j].min()]
            slopes[j] = len(own) and np.ptp(own) > 0
        return (0, *(1 + np.flatnonzero(slopes)).tolist())

    def series(self, direction: Array, starts: Array, refit: bool = True) -> Series:
        """Of the coefficient of `direction`, in cells that begin at the given rows. Without
        `refit`, the model's terms are taken as known, which is far quicker."""
        levels, whiten, at = self.levels, self.whiten_levels, np.asarray(self.model.sample.at)

        def total(values: Array) -> Array:
            return np.asarray(np.add.reduceat(values, starts))

        weighted, rows = direction * whiten.root, np.diff(starts, append=len(at))
        information, cross = total(weighted**2) + 1e-300, np.empty((len(starts), 0))
        if refit:
            values, vectors = np.linalg.eigh(levels.inverse)
            cross = total(direction[:, None] * whiten.scores(levels.x)) @ (vectors * np.abs(values) ** 0.5)
        if refit and whiten.unit is not None and len(starts) <= MOST_CELLS_WITH_UNITS:
            cell = np.repeat(np.arange(len(starts)), rows)
            cross = np.hstack([cross, whiten.by_units(direction, cell)])
        within = levels.residual @ levels.residual - np.sum(total(weighted * levels.residual) ** 2 / information)
        spare = len(at) - len(starts)
        noise = max(within, 0) / spare if spare >= thresholds.FEWEST["spare"] else 0.0
        score = total(direction * whiten.scores(levels.residual))
        return Series(levels.time[starts], total(at) / rows, score, information, rows, cross, noise)

    def cells(self, direction: Array, most: int) -> Array:
        """The first rows of at most so many runs of whole times, with about equal information."""
        starts = np.flatnonzero(np.diff(self.scores.time, prepend=-1))
        return np.asarray(starts[even_runs(np.add.reduceat(direction**2, starts), most)])


def observe(model: Model, whole: Sample) -> Observed | None:
    """On all the rows, or None without a time. The scans allow for the added terms' being refitted,
    unless those come from a random part of many rows and are known well enough as they are."""
    if whole.time is None:
        return None
    learned_here = model.sample is whole
    model = (model if whole.unit is not None else model.pruned()).refitted_on(whole)
    kept = (term for term in model.terms["mu"] if learned_here or term.ridge is not None)
    return Observed(model, [term for term in kept if term.kind != "regime"])
