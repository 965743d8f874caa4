"""The null model, or an alternative that adds components to it, fitted by the project's solver."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.null.terms import FAINT, MEAN_COSINES, Term, Variable
from gdpar.model.families.mixture import Mixture, Posterior
from gdpar.model.likelihood import REFERENCE, Likelihood, Ridge
from gdpar.model.predictor import Predictor
from gdpar.model.repeated import Repeated
from gdpar.model.solver import Control, Solution, solve
from gdpar.stats.effects import Effects

CONTROL = Control(iterations=60, tolerance=0.05, sweeps=1, by_row=True, conjugate=True)
START = replace(CONTROL, iterations=5, tolerance=4.0, by_row=False)
FLATTEST, MOST_SKEW, MOST_CONTAMINATION = 2.0, 3.0, 0.1
"""Limits of the law. Beyond them it hardly changes, or the data cannot hold it, and a fit would
only wander."""
HELD = 1e8
"""A penalty that holds a parameter at zero."""
RARE = -5.0
"""The prior log odds of contamination, and of each heap."""
CHUNK = 50_000

Key = tuple[str, Term | None]
"""A parameter's term or, with None, its constant."""


def _log_shrinkage(found: Solution, entries: Array) -> float:
    """The log determinant of some coefficients' posterior covariance, over their prior one."""
    root = np.sqrt(found.penalty[entries])
    return float(
        np.linalg.slogdet(found.covariance[np.ix_(entries, entries)] * np.outer(root, root))[1]
    )


@dataclass(frozen=True)
class Model:
    sample: Sample
    variables: list[Variable]
    terms: dict[str, list[Term]]
    """By parameter of the `Mixture` family. The others are constants."""
    gamma: float = 1.0
    """What a penalised degree of freedom costs, where REML would charge 1."""
    classes: int = 1
    subgroup: bool = False
    """Whether a last component follows the classes."""
    coef: dict[Key, Array] = field(default_factory=dict)
    penalty: dict[Key, Array] = field(default_factory=dict)
    se: dict[Key, Array] = field(default_factory=dict)
    edf: dict[Key, float] = field(default_factory=dict)
    solution: Solution | None = None
    score: float = -np.inf
    """The log likelihood with the terms' coefficients integrated out, by Laplace's method."""

    @property
    def components(self) -> int:
        return self.classes + self.subgroup

    @property
    def converged(self) -> bool:
        return self.solution is not None and not self.solution.trouble

    @property
    def exact(self) -> bool:
        """Whether the terms reproduce most outcomes, which leaves no spread to measure by."""
        outcome = self.sample.outcome
        misses = np.abs(outcome.value - self.posterior.centre[0])
        return bool(np.median(misses) < 1e-6 and outcome.edges is None)

    @cached_property
    def family(self) -> Mixture:
        bounds = {
            "sigma": (np.log(thresholds.WHOLE_SPREAD / 3), 5.0),
            "skew": (-MOST_SKEW, MOST_SKEW),
            # Classes with flat tops could tile any law, so theirs are no flatter than the normal.
            "tail": (-1.5, 0.0 if self.classes > 1 else FLATTEST),
            "contamination": (-20.0, special.logit(MOST_CONTAMINATION) - RARE),
        }
        return Mixture(
            self.components, list(self.sample.background), bounds, thresholds.WHOLE_SPREAD
        )

    def _fixed(self, sample: Sample) -> Params:
        fixed = {"background": np.array(list(sample.background.values())).T}
        return fixed if sample.outcome.edges is None else fixed | {"edges": sample.outcome.edges}

    def _offset(self, name: str) -> Any:
        return (
            self.sample.outcome.log_spread if name == "sigma" else RARE * self._is_background(name)
        )

    def _is_background(self, name: str) -> bool:
        return name in self.sample.background

    def prior(self, name: str) -> float:
        """The penalty on a parameter's constant."""
        kind = "background" if self._is_background(name) else name.rstrip("0123456789")
        if kind in ("skew", "tail") and self.sample.groupings:
            return HELD  # residuals from a few rows' own effect say little about shape
        if kind in ("sigma", "skew", "tail", "width") and self.sample.outcome.binary:
            return HELD  # one threshold shows neither scale nor shape
        return (
            thresholds.PRIOR_SD[kind] ** -2
            if kind in ("skew", "tail", "width", "background")
            else 1e-6
        )

    def constant(self, name: str) -> float:
        return float(self.coef.get((name, None), np.zeros(1))[0])

    def with_constants(self, **constants: float) -> Model:
        changed: dict[Key, Array] = {(k, None): np.array([v]) for k, v in constants.items()}
        return replace(self, coef=self.coef | changed)

    def fit(
        self,
        control: Control = CONTROL,
        labels: Array | None = None,
        weights: Array | None = None,
        held: tuple[Key, ...] = (),
    ) -> Model:
        """Continue from the coefficients at hand. `labels` give each row's likely component, and
        the terms in `held` keep their penalties."""
        sample, ridges, predictors = self.sample, [], {}
        keys: list[tuple[Key, int]] = []
        for name in self.family.parameters:
            terms, at = self.terms.get(name, []), 0
            ridges.append(Ridge(name, REFERENCE, self.prior(name)))
            keys.append(((name, None), 1))
            for term in terms:
                width = term.width(sample)
                columns, at = slice(at, at + width), at + width
                value = self.penalty[name, term] if (name, term) in held else term.ridge
                ridges.append(Ridge(name, columns, value, term.relative, term.least))
                keys.append(((name, term), width))
            predictors[name] = Predictor(self._compact_design(name), offset=self._offset(name))
        fixed = self._fixed(sample)
        if labels is not None:
            fixed["known"] = np.where(labels[:, None] == np.arange(self.components), 0.0, RARE)
        y = sample.outcome.value
        if sample.weight is not None:
            weights = sample.mass if weights is None else sample.mass * weights
        effects = Effects.of(sample.groupings)
        likelihood = Likelihood(self.family, y, predictors, fixed, weights, effects, ridges)
        start, penalty = (
            np.concatenate([known.get(key, np.zeros(width)) for key, width in keys])
            for known in (self.coef, self.penalty)
        )
        found = solve(likelihood, start, penalty, replace(control, gamma=self.gamma))
        places = {key: likelihood.columns(ridge) for (key, _), ridge in zip(keys, ridges)}
        used = 1 - found.penalty * found.covariance.diagonal()
        fitted = replace(
            self,
            coef={key: found.state[at] for key, at in places.items()},
            penalty={key: found.penalty[at] for key, at in places.items()},
            se={key: np.sqrt(found.covariance.diagonal()[at]) for key, at in places.items()},
            edf={key: float(used[at].sum()) for key, at in places.items()},
            solution=found,
        )
        integrated, chosen = np.zeros((2, len(start)), bool)
        for (name, own), place in places.items():
            integrated[place] = own is not None or name == "mu"
            chosen[place] = own is not None and own.ridge is None
        occam = _log_shrinkage(found, integrated) + (self.gamma - 1) * _log_shrinkage(found, chosen)
        posterior = self.family.posterior(y, likelihood.params(found.state, found.values))
        score = sample.mass @ posterior.loglik + (occam - found.penalty @ found.state**2) / 2
        fitted = replace(fitted, score=float(np.nan_to_num(score, nan=-np.inf)))
        if labels is None:
            fitted.__dict__["posterior"] = posterior
        return fitted

    def design(self, name: str) -> Array:
        """The columns of all a parameter's terms."""
        columns = [term.on(self.sample) for term in self.terms.get(name, [])]
        return np.hstack(columns) if columns else np.empty((len(self.sample), 0))

    def _compact_design(self, name: str) -> Array | Repeated:
        sample, terms = self.sample, self.terms.get(name, [])
        if not (terms and all(term.repeats_on(sample) for term in terms)):
            return self.design(name)
        assert sample.distinct is not None
        return Repeated(self.on(sample.distinct[0]).design(name), sample.distinct[1])

    def effect(self, name: str, terms: list[Term]) -> Array:
        """What some of a parameter's terms add to it on each row."""
        sample, total = self.sample, np.zeros(len(self.sample))
        terms = [term for term in terms if (name, term) in self.coef]
        if (alike := [term for term in terms if term.repeats_on(sample)]) and sample.distinct:
            total += self.on(sample.distinct[0]).effect(name, alike)[sample.distinct[1]]
            terms = [term for term in terms if term not in alike]
        for start in range(0, len(sample) if terms else 0, CHUNK):  # bounds the memory
            rows = slice(start, start + CHUNK)
            part = sample if len(sample) <= CHUNK else sample.take(rows)
            total[rows] += sum(term.on(part) @ self.coef[name, term] for term in terms)
        return total

    @cached_property
    def params(self) -> Params:
        """Every parameter on the sample's rows, without the groupings' effects."""
        values = {name: self.constant(name) + self._offset(name) for name in self.family.parameters}
        for name, terms in self.terms.items():
            values[name] = values[name] + self.effect(name, terms)
        return values | self._fixed(self.sample)

    @cached_property
    def posterior(self) -> Posterior:
        found = self.family.evaluate(self.sample.outcome.value, self.params)
        # Only a fit needs the scores, and on millions of rows they are a third of the memory.
        return replace(found, terms=replace(found.terms, scores=[]))

    def on(self, sample: Sample) -> Model:
        """The same coefficients on other rows."""
        return self if sample is self.sample else replace(self, sample=sample)

    def refitted_on(self, whole: Sample) -> Model:
        """On the larger sample that this one was drawn from. Its other levels need effects, for
        which the added terms of each parameter are fitted again as a single column."""
        if whole is self.sample or not whole.groupings:
            return self.on(whole)
        if self._refit is None or self._refit.sample is not whole:
            self.__dict__["_refit"] = self._fitted_on(whole)
        assert self._refit is not None
        return self._refit

    @cached_property
    def _refit(self) -> Model | None:
        """The latest, since REG and then the other conditions ask for it."""
        return None

    def _fitted_on(self, whole: Sample) -> Model:
        terms, coef = {}, dict(self.coef)
        for name, own in self.terms.items():
            added = [term for term in own if term.ridge is None]
            total = Term("total", partial(self._total, name, added), ridge=FAINT)
            terms[name] = [*(term for term in own if term not in added), total]
            coef[name, total] = np.ones(1)
        return replace(self, sample=whole, terms=terms, coef=coef).with_constants(sigma=0.0).fit()

    def _total(self, name: str, terms: list[Term], sample: Sample) -> Array:
        return self.on(sample).effect(name, terms)[:, None]

    def pruned(self) -> Model:
        """Without the terms that their penalties have all but removed, which only cost time. In a
        term of many columns, noise alone takes some degrees of freedom."""

        def idle(key: Key) -> bool:
            spare = len(self.coef[key]) - MEAN_COSINES if key in self.edf else 0
            return self.edf.get(key, 1) <= max(0.2, spare / 10)

        terms = {
            name: [term for term in terms if term.ridge is not None or not idle((name, term))]
            for name, terms in self.terms.items()
        }
        return replace(self, terms=terms)

    def of_kind(self, name: str, *kinds: str) -> list[Term]:
        return [term for term in self.terms.get(name, []) if term.kind in kinds]

    @cached_property
    def sd(self) -> Array:
        """Components by rows: the unit of sizes."""
        return np.asarray(self.posterior.scale * self.posterior.law.spread)
