"""A statsmodels result's distribution for each of its own rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from gdpar.adapters.families import able_to_hold, family_called
from gdpar.core.arrays import Array, Params
from gdpar.core.errors import InputError
from gdpar.core.table import WeightKind
from gdpar.model.families import get_family, ordinal_on
from gdpar.model.families.ordinal import MOST_LEVELS
from gdpar.model.likelihood import Likelihood
from gdpar.model.predictor import Predictor
from gdpar.model.solver import solve

# gdpar's family and the model's link, by the model's class. None: the GLM's own family says.
MODELS = {
    "OLS": ("gaussian", "identity"),
    "WLS": ("gaussian", "identity"),
    "RLM": ("gaussian", "identity"),
    "QuantReg": ("gaussian", "identity"),
    "MixedLM": ("gaussian", "identity"),
    "GLM": None,
    "GEE": None,
    "Logit": ("bernoulli", "logit"),
    "Probit": ("bernoulli", "probit"),
    "Poisson": ("poisson", "log"),
    "NegativeBinomial": ("negbin", "log"),
    "NegativeBinomialP": ("negbin", "log"),
    "GeneralizedPoisson": ("negbin", "log"),
    "ZeroInflatedPoisson": ("zip", "log"),
    "ZeroInflatedNegativeBinomialP": ("zinb", "log"),
    "ZeroInflatedGeneralizedPoisson": ("zinb", "log"),
    "HurdleCountModel": ("hurdle_poisson", "log"),
    "OrderedModel": ("ordinal", "logit"),
    "BetaModel": ("beta", "logit"),
}


@dataclass(frozen=True)
class Distribution:
    family: str
    link: str
    y: Array
    mean: Array
    offset: Array | None = None
    weights: tuple[Array, WeightKind] | None = None
    fixed: Params = field(default_factory=dict)
    known: Params = field(default_factory=dict)

    @classmethod
    def of(cls, result: Any, chosen: str | None) -> Distribution:
        model = result.model
        kind, y = type(model).__name__, np.asarray(model.endog, float)
        family, link = _family(model)
        family = chosen or family
        if kind == "OrderedModel":
            return cls._ordered(result, y)
        if kind == "MixedLM":
            known = {"sigma": np.log(result.scale) / 2} if family == "gaussian" else {}
            return cls(family, link, y, model.exog @ np.asarray(result.fe_params), known=known)
        mean = np.asarray(result.fittedvalues if MODELS[kind] is None else result.predict(), float)
        parts = [getattr(model, name, None) for name in ("offset", "exposure")]  # both are logs
        offset = sum((part for part in parts if part is not None), np.zeros(len(y)))
        fit = cls(family, link, y, mean, offset if offset.any() else None, _weights(model))
        if "zero" in get_family(family).parameters and not chosen:
            main, count = (result.predict(which=part) for part in ("prob-main", "mean-main"))
            zero = -special.logit(np.clip(main, 1e-12, 1 - 1e-12))
            return replace(fit, known={"mu": np.log(count), "zero": zero})
        fit = fit._as_counts(getattr(model, "n_trials", np.ones(1)))
        return fit if chosen else replace(fit, family=able_to_hold(fit.family, fit.y))

    @classmethod
    def _ordered(cls, result: Any, y: Array) -> Distribution:
        """Its linear predictor gets the cutpoints and the scale that suit a cumulative logit. For
        a logit model, those are its own."""
        model, levels = result.model, result.model.k_levels
        if levels > MOST_LEVELS:
            raise InputError(f"The outcome has {levels} levels, and gdpar takes {MOST_LEVELS}.")
        family = ordinal_on(tuple(map(float, range(1, levels + 1))))
        linear = model.predict(np.asarray(result.params), which="linpred")[:, None]
        parts = {name: Predictor(linear[:, :0]) for name in family.parameters}
        parts["mu"], fixed = Predictor(linear - linear.mean()), {"trials": 0 * y + levels - 1}
        likelihood = Likelihood(family, y, parts, fixed)
        state = solve(likelihood).state
        known = {name: part.theta(state[likelihood.slices[name]]) for name, part in parts.items()}
        mean = np.asarray(result.predict()) @ np.arange(levels)
        return cls(family.name, "logit", y, mean, fixed=fixed, known=known)

    def _as_counts(self, trials: Array) -> Distribution:
        """A GLM takes shares and rates, with their denominators as trials or weights."""
        fit, whole = self, np.allclose(self.y, self.y.round())
        if not get_family(self.family).discrete:
            return self
        size = np.broadcast_to(trials, len(self.y))
        if self.weights and not whole and (size == 1).all():
            fit, size = replace(self, weights=None), self.weights[0]
        if (size == 1).all() or not np.allclose(self.y * size, (self.y * size).round()):
            return self
        fit = replace(fit, y=(self.y * size).round(), mean=self.mean * size)
        if get_family(self.family).link == "logit":
            return replace(fit, family="binomial", fixed={"trials": size})
        return replace(fit, offset=np.log(size) + (0 if self.offset is None else self.offset))


def _family(model: Any) -> tuple[str, str]:
    kind = type(model).__name__
    if found := MODELS[kind]:
        return ("hurdle_negbin", "log") if kind == "HurdleCountModel" and model.k_extra2 else found
    family = family_called(
        type(model.family).__name__, power=getattr(model.family, "var_power", None)
    )
    return family, type(model.family.link).__name__.lower()


def _weights(model: Any) -> tuple[Array, WeightKind] | None:
    plain = getattr(model, "weights", None) if type(model).__name__ in ("WLS", "GEE") else None
    given = (getattr(model, "freq_weights", None), getattr(model, "var_weights", None), plain)
    counts, precision, plain = (
        np.ones(len(model.endog)) * (1 if w is None else np.asarray(w, float)) for w in given
    )
    precision *= plain
    if (counts != 1).any() and (counts % 1 == 0).all():
        if (precision != 1).any():
            raise InputError("Fit with either freq_weights or var_weights: gdpar takes one kind.")
        return counts, "frequency"
    return (counts * precision, "precision") if (counts * precision != 1).any() else None
