"""pyfixest's feols, fepois and feglm."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters.account import Account, Predict, Recipe
from gdpar.adapters.effects import Effect, LevelTerms
from gdpar.adapters.families import able_to_hold
from gdpar.adapters.kept_rows import KeptRows, formula_variables
from gdpar.adapters.learner import means_by
from gdpar.adapters.request import Request, comes_from, instrumented, unsupported
from gdpar.core.arrays import Array
from gdpar.core.errors import InputError
from gdpar.core.records import Convergence
from gdpar.core.table import WeightKind
from gdpar.model.families import get_family
from gdpar.model.families.base import LINKS

METHODS = {
    "feols": "gaussian",
    "feglm-gaussian": "gaussian",
    "fepois": "poisson",
    "feglm-poisson": "poisson",
    "feglm-logit": "bernoulli",
    "feglm-probit": "bernoulli",
}


def accepts(model: Any) -> bool:
    return comes_from(model, "pyfixest")


def account(fit: Any, request: Request) -> Account:
    if hasattr(fit, "fetch_model"):
        raise InputError("This holds several models. Pass one, as in fits.fetch_model(0).")
    if getattr(fit, "_is_iv", False):
        raise instrumented('feols("y ~ controls + instruments | effects", data)')
    if getattr(fit, "_method", "") not in METHODS:
        raise unsupported(f"gdpar has no adapter for pyfixest's {type(fit).__name__}.")
    if not hasattr(fit, "_data") or not hasattr(fit, "_Y_hat_link"):
        raise InputError("This fit has not kept its rows. Fit it without lean or store_data=False.")
    own, formula = fit._data, fit.FixestFormula.second_stage
    terms = _fixed_effects(fit)
    by = [name for term in terms for name in term.name.split(":") if name in own]
    outcomes, inputs = formula_variables(formula, own)
    # pyfixest numbers the rows that it was given, and drops some.
    given = max(own.index.max() + 1, 0 if request.data is None else len(request.data))
    variables = list(dict.fromkeys([*outcomes, *inputs, *by]))
    rows = KeptRows.find(
        own.reindex(range(given)) if request.data is not None else own,
        np.isin(np.arange(given), own.index) if request.data is not None else own.index >= 0,
        variables,
        request.data,
    )
    covariates = [name for name in variables if name not in outcomes]
    covariates = list(covariates if request.covariates is None else request.covariates)
    clusters = own[fit._clustervar[0]] if fit._clustervar and fit._clustervar[0] in own else None
    table, at = rows.table(
        request, [*outcomes, *covariates], formula, clusters, _weights(fit), levelled=by
    )
    y = np.asarray(fit._Y_untransformed.loc[own.index], float).ravel()
    family = request.family or able_to_hold(METHODS[fit._method], y)
    x, names = _design(fit)
    mean, offset = np.ravel(fit._Y_hat_response), np.ravel(own.get(fit._offset_name, 0 * y))
    linear = np.ravel(fit._Y_hat_link) - offset - x @ np.ravel(fit._beta_hat)
    if fit._method == "feglm-probit":  # the effects, on gdpar's link
        theta = LINKS[get_family(family).link][0](np.clip(mean, 1e-12, 1 - 1e-12))
        linear = linear * np.polyfit(np.ravel(fit._Y_hat_link), theta, 1)[0]
    left, right = formula.split("~", 1)
    stalled = Convergence(converged=False, finding="pyfixest's fit did not converge")
    return Account(
        table,
        fit._fml,
        f"pyfixest {fit._method}",
        family,
        str(fit._depvar),
        y[at],
        mean[at],
        covariates,
        Recipe(rows.frame, left, right, _predict(fit)),
        design=(x[at], names),
        offset=offset[at] if fit._offset_name else None,
        levels=LevelTerms.fixed(terms, linear, at),
        convergence=Convergence() if getattr(fit, "convergence", True) else stalled,
    )


def _fixed_effects(fit: Any) -> list[Effect]:
    written = [term.strip() for term in fit._fixef.split("+")] if fit._has_fixef else []
    return [
        Effect(term.replace("^", ":"), fit._data.groupby(term.split("^")).ngroup().to_numpy())
        for term in written
    ]


def _design(fit: Any) -> tuple[Array, list[str]]:
    """The columns that have a coefficient. pyfixest keeps them only with the effects taken out."""
    from pyfixest.estimation.formula.model_matrix import create_model_matrix

    names = list(map(str, fit._coefnames))
    if not names:
        return np.empty((len(fit._data), 0)), []
    matrices = create_model_matrix(fit.FixestFormula, fit._data.copy(), context=fit._context)
    return matrices.independent.reindex(columns=names, fill_value=0).to_numpy(float), names


def _weights(fit: Any) -> tuple[Array, WeightKind] | None:
    if not fit._weights_name:
        return None
    counted = fit._weights_type == "fweights"
    return fit._data[fit._weights_name].to_numpy(float), "frequency" if counted else "precision"


def _predict(fit: Any) -> Predict:
    own = copy.copy(fit)  # predicting stores the fixed effects on it

    def means(frame: pd.DataFrame) -> Any:
        frame = frame.assign(**{fit._offset_name: 0.0}) if fit._offset_name else frame
        return own.predict(frame.reset_index(drop=True), type="response")

    return means_by(means)
