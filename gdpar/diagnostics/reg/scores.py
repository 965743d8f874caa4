"""A model's residuals as scores that are independent and equally noisy if nothing changes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from gdpar.core.arrays import Array, effective
from gdpar.core.evidence import is_timed
from gdpar.core.groupings import Grouping, same_levels
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.null.terms import Term
from gdpar.stats.scores import Scores
from gdpar.stats.whitening import Whitening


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
        return replace(own, centre=own.centre - self._signal) if self._signal.any() else own

    @cached_property
    def x(self) -> Array:
        """The constant, the plain terms, and then the others."""
        sample = self.model.sample
        return np.column_stack([np.ones(len(sample)), *(term.on(sample) for term in self.terms)])

    @property
    def sd(self) -> float:
        """The residual standard deviation, in the units of the coefficients."""
        return float(self._residuals.law.spread / np.sqrt(self._residuals.weight.mean()))

    @property
    def _root_mass(self) -> Array:
        """Weights leave the scores unequally noisy, which the tests' robust variance allows for."""
        return np.asarray(np.sqrt(self.model.sample.mass / self.model.sample.mass.mean()))

    @cached_property
    def whiten(self) -> Whitening:
        assert self.model.solution is not None
        root = np.sqrt(self._residuals.weight) * self._root_mass
        sample, effects = self.model.sample, self.model.solution.effects
        time, unit = np.asarray(sample.time), sample.unit

        def is_shock(own: Grouping) -> bool:
            """Random effects of time stay in the scores, whose errors have a law over time."""
            if own.fixed or not is_timed(own, time):
                return False
            return unit is None or same_levels(own.codes, time) or not same_levels(own.codes, unit)

        return Whitening(root, unit, effects and effects.where(lambda own: not is_shock(own)))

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
        spread = np.hypot(
            spread * np.sqrt(np.mean((own.scale / spread) ** 2)), thresholds.WHOLE_SPREAD
        )
        retained = 1.0 if model.sample.outcome.measured else own.retained
        return replace(self.whiten, root=np.sqrt(retained) * self._root_mass / spread)

    @cached_property
    def scores(self) -> Scores:
        """Bounded, so that a few wild rows neither make nor hide a break: for testing."""
        model, found, reach = self.model, self.model.posterior, thresholds.OUTLYING
        if model.of_kind("mu", "regime"):
            pooled = model.params | {"mu": found.centre[0] - self._signal}
            found = model.family.evaluate(model.sample.outcome.value, pooled)
        # Each row counts toward a component by its chance of belonging.
        scores = np.sum(found.chances * np.clip(found.terms.normal_score, -reach, reach), axis=0)
        bounded = scores / np.sqrt(self._residuals.retained) * self._root_mass / self.whiten.root
        return self._regression(bounded, self.whiten)

    @cached_property
    def levels(self) -> Scores:
        """With only isolated outliers pulled in, so that a step keeps its edge: for dating."""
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
        if effects := model.solution.effects:
            values += effects.on_rows(model.solution.values)
        ridge = np.concatenate([[0.0], *(model.penalty["mu", term] for term in self.terms)])
        shortest = thresholds.SHORTEST_REGIME
        # Unequal weights leave a few rows with most of a short stretch's variance.
        worth = self._residuals.retained.mean() * effective(sample.mass**2).mean()
        fewest = max(int(min(shortest / worth, len(values) / 3)), shortest)
        return Scores(
            whiten(values),
            self.x,
            whiten,
            ridge,
            self._tested,
            sample.time,
            np.asarray(sample.at),
            fewest,
            None if sample.weight is None else sample.mass,
        )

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


def observe(model: Model, whole: Sample) -> Observed | None:
    """On all the rows, or None without a time. The scans allow for the added terms' being refitted,
    unless those come from a random part of many rows and are known well enough as they are."""
    if whole.time is None:
        return None
    whole = whole.counted
    learned_here = model.sample is whole
    model = (model if whole.groupings else model.pruned()).refitted_on(whole)
    kept = (term for term in model.terms["mu"] if learned_here or term.ridge is not None)
    return Observed(model, [term for term in kept if term.kind != "regime"])
