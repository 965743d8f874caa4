"""statsmodels results, from a formula or from arrays."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gdpar.adapters.account import Account
from gdpar.adapters.kept_rows import KeptRows, formula_variables
from gdpar.adapters.request import Request, comes_from, unsupported
from gdpar.core.arrays import Array, Params
from gdpar.core.errors import InputError
from gdpar.core.records import Convergence
from gdpar.core.table import WeightKind, aligned, as_frame
from gdpar.model.expressions import names_in
from gdpar.model.families import get_family

# gdpar's family and the model's link, by the model's class. None: the GLM's own family says.
MODELS = {
    "OLS": ("gaussian", "identity"),
    "WLS": ("gaussian", "identity"),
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
    "BetaModel": ("beta", "logit"),
}
GLM_FAMILIES = {
    "Gaussian": "gaussian",
    "Binomial": "bernoulli",
    "Poisson": "poisson",
    "NegativeBinomial": "negbin",
    "Gamma": "gamma",
}


def accepts(model: Any) -> bool:
    return comes_from(model, "statsmodels")


def account(result: Any, request: Request) -> Account:
    model = getattr(result, "model", None)
    kind = type(model).__name__
    if model is None:
        raise unsupported("Pass the result of the statsmodels model's .fit().")
    if kind not in MODELS:
        raise unsupported(f"gdpar has no adapter for statsmodels' {kind}.")
    if model.exog is None or np.ndim(model.endog) != 1:
        raise unsupported("This result does not hold its data with one outcome.")
    fit = _Fit.of(result, request.family)
    formula = getattr(model, "formula", None)
    formula = formula if isinstance(formula, str) else ""
    rows, outcomes, covariates, names = (_by_formula if formula else _by_arrays)(model, request)
    if request.y is not None:
        _check_outcome(aligned(rows.frame, request.y, "y").iloc[rows.position], model, outcomes)
    covariates = list(covariates if request.covariates is None else request.covariates)
    groups = getattr(model, "groups", None)
    table, at = rows.table(request, [*outcomes, *covariates], formula, groups, fit.weights)

    def some(values: Any) -> Any:
        return np.asarray(values, float)[at] if np.ndim(values) else values

    x, outcome = np.asarray(model.exog, float)[at], np.ravel(model.endog_names)[0]
    offset = fit.offset
    if offset is not None and fit.link != get_family(fit.family).link:
        x, names, offset = np.column_stack([x, offset[at]]), [*names, "offset"], None
    outcome = str(outcome if formula else outcomes[0])
    return Account(
        table,
        formula or f"{outcome} ~ {' + '.join(covariates) or 1}",
        f"statsmodels {kind}",
        fit.family,
        outcome,
        some(fit.y),
        some(fit.mean),
        covariates,
        design=(x, names),
        offset=some(offset),
        trials=some(fit.trials),
        known={name: some(values) for name, values in fit.known.items()},
        unit_effects=some(fit.unit_effects) if request.unit is None else None,
        convergence=_convergence(result),
        notes=[f"The event is {outcome}."] if outcome.endswith("]") and formula else [],
    )


@dataclass(frozen=True)
class _Fit:
    """The model's distribution for each of its own rows."""

    family: str
    link: str
    y: Array
    mean: Array
    offset: Array | None = None
    weights: tuple[Array, WeightKind] | None = None
    trials: Array | None = None
    known: Params = field(default_factory=dict)
    unit_effects: Array | None = None

    @classmethod
    def of(cls, result: Any, chosen: str | None) -> "_Fit":
        model = result.model
        family, link = _family(model, chosen)
        y = np.asarray(model.endog, float)
        if type(model).__name__ == "MixedLM":
            mean = model.exog @ np.asarray(result.fe_params)
            # With no variance among the groups, statsmodels cannot compute their effects.
            singular = np.linalg.matrix_rank(np.asarray(result.cov_re)) < model.k_re
            effects = None if singular else np.asarray(result.fittedvalues) - mean
            known = {"sigma": np.log(result.scale) / 2} if family == "gaussian" else {}
            return cls(family, link, y, mean, known=known, unit_effects=effects)
        is_glm = MODELS[type(model).__name__] is None
        mean = np.asarray(result.fittedvalues if is_glm else result.predict(), float)
        parts = [getattr(model, name, None) for name in ("offset", "exposure")]  # both are logs
        offset = sum((part for part in parts if part is not None), np.zeros(len(y)))
        fit = cls(family, link, y, mean, offset if offset.any() else None, _weights(model))
        if "zero" in get_family(family).parameters and not chosen:
            main, count = (result.predict(which=part) for part in ("prob-main", "mean-main"))
            zero = -special.logit(np.clip(main, 1e-12, 1 - 1e-12))
            return replace(fit, known={"mu": np.log(count), "zero": zero})
        return fit._as_counts(getattr(model, "n_trials", np.ones(1)))

    def _as_counts(self, trials: Array) -> "_Fit":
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
            return replace(fit, family="binomial", trials=size)
        return replace(fit, offset=np.log(size) + (0 if self.offset is None else self.offset))


def _family(model: Any, chosen: str | None) -> tuple[str, str]:
    kind = type(model).__name__
    if found := MODELS[kind]:
        family, link = found
        if kind == "HurdleCountModel" and model.k_extra2:
            family = "hurdle_negbin"
        return chosen or family, link
    name = type(model.family).__name__
    if not chosen and name not in GLM_FAMILIES:
        raise InputError(f"gdpar has no {name} family. Name the nearest: family='gamma', say.")
    return chosen or GLM_FAMILIES[name], type(model.family.link).__name__.lower()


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


def _kept(model: Any) -> Array:
    missing = getattr(model.data, "missing_row_idx", [])
    kept = np.ones(len(model.endog) + len(missing), bool)
    kept[missing] = False
    return kept


_Found = tuple[KeptRows, list[str], list[str], list[str]]
"""The rows, the outcome's columns, the covariates, and a name for each column of the design."""


def _by_formula(model: Any, request: Request) -> _Found:
    given, kept = model.data.frame, _kept(model)
    given = pd.DataFrame(given) if isinstance(given, dict) else as_frame(given)
    outcomes, covariates = formula_variables(model.formula, given)
    # statsmodels holds the user's frame itself, not a copy.
    intact = len(given) == len(kept) and given.index[kept].equals(model.data.row_labels)
    if intact and model.endog_names in outcomes:
        intact = np.allclose(given[model.endog_names][kept].to_numpy(float), model.endog)
    if not intact:
        raise InputError("The model's data frame has changed since it was fitted. Fit it again.")
    rows = KeptRows.find(given, kept, [*outcomes, *covariates], request.data)
    terms = list(model.exog_names[: model.exog.shape[1]])
    # A term made from the caller's own variables, or from a date, stands as its own covariate.
    others = {
        name: values
        for name, values in zip(terms, model.exog.T)
        if np.ptp(values) > 0 and not set(names_in(name)) & {*covariates, *outcomes}
    }
    return rows.with_columns(others), outcomes, [*covariates, *others], terms


def _by_arrays(model: Any, request: Request) -> _Found:
    kept, labels, data = _kept(model), model.data.row_labels, request.data
    if labels is not None:
        given, kept = pd.DataFrame(index=labels), kept[kept]
        if data is not None and not labels.is_unique and len(data) == len(_kept(model)):
            given, kept = pd.DataFrame(index=data.index), _kept(model)
    elif data is not None and len(data) in (len(kept), kept.sum()):
        given, kept = data, kept if len(data) == len(kept) else kept[kept]
    elif data is None:
        given = pd.DataFrame(index=range(len(kept)))
    else:
        raise InputError(f"data has {len(data):,} rows, but the model was given {len(kept):,}.")
    rows = KeptRows.find(given, kept, [], data)
    design = getattr(model.data.orig_exog, "columns", None)
    usual = [f"x{j}" for j in range(model.exog.shape[1])] if design is None else map(str, design)
    columns = [(np.ravel(model.endog_names)[0], model.endog), *zip(usual, model.exog.T)]
    named: dict[str, Array] = {}
    for name, values in columns:
        named[rows.name_of(values, str(name), named)] = values
    outcome, *terms = named
    covariates = [name for name in terms if np.ptp(named[name]) > 0]
    if outcome not in rows.frame:
        rows.check_order(model.endog)
    used = {name: named[name] for name in (outcome, *covariates)}
    return rows.with_columns(used), [outcome], covariates, terms


def _check_outcome(given: pd.Series, model: Any, outcomes: list[str]) -> None:
    if given.name not in outcomes and not np.array_equal(given, model.endog):
        raise InputError(f"y={given.name!r} is not the outcome that the model was fitted to.")


def _convergence(result: Any) -> Convergence:
    reported = getattr(result, "mle_retvals", None) or {}
    if np.all(reported.get("converged", True)) and np.all(getattr(result, "converged", True)):
        return Convergence()
    return Convergence(converged=False, finding="statsmodels reports that the fit did not converge")
