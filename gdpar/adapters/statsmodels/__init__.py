"""statsmodels results, from a formula or from arrays."""

from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters import aims
from gdpar.adapters.account import Account, Predict, Recipe
from gdpar.adapters.effects import LevelTerms
from gdpar.adapters.learner import means_by
from gdpar.adapters.request import Request, censored, comes_from, unsupported
from gdpar.adapters.statsmodels.distribution import MODELS, Distribution
from gdpar.adapters.statsmodels.mixed import random_terms
from gdpar.adapters.statsmodels.rows import ModelRows
from gdpar.core.arrays import take
from gdpar.core.evidence import Outside
from gdpar.core.records import Convergence
from gdpar.model.families import get_family


def accepts(model: Any) -> bool:
    return comes_from(model, "statsmodels")


def account(result: Any, request: Request) -> Account:
    model = getattr(result, "model", None)
    kind = type(model).__name__
    if model is None:
        raise unsupported("Pass the result of the statsmodels model's .fit().")
    if kind == "PHReg":
        raise censored("Cox's model leaves the baseline hazard open, so it has no reference")
    if kind not in MODELS:
        raise unsupported(f"gdpar has no adapter for statsmodels' {kind}.")
    if model.exog is None or np.ndim(model.endog) != 1:
        raise unsupported("This result does not hold its data with one outcome.")
    fit, found = Distribution.of(result, request.family), ModelRows.of(model, request)
    rows, formula, groups = found.rows, found.formula, getattr(model, "groups", None)
    covariates = list(found.covariates if request.covariates is None else request.covariates)
    random = random_terms(model, rows) if kind == "MixedLM" else []
    if random and model.n_groups == 1:  # how statsmodels is told that groupings cross
        groups = rows.values_of(random[0].name, random[0].labels)
    table, at = rows.table(request, [*found.outcomes, *covariates], formula, groups, fit.weights)
    x, names, offset = np.asarray(model.exog, float)[at], found.terms, fit.offset
    other_link = offset is not None and fit.link != get_family(fit.family).link
    if offset is not None and other_link:
        x, names, offset = np.column_stack([x, offset[at]]), [*names, "offset"], None
    outcome = str(np.ravel(model.endog_names)[0] if formula else found.outcomes[0])
    left, _, right = formula.partition("~")
    return Account(
        table,
        formula or f"{outcome} ~ {' + '.join(covariates) or 1}",
        f"statsmodels {kind}",
        fit.family,
        outcome,
        fit.y[at],
        fit.mean[at],
        covariates,
        Recipe(rows.frame, left, right, None if other_link else _predict(result, found)),
        design=(x, names),
        offset=None if offset is None else offset[at],
        fixed=take(fit.fixed, at),
        known=take(fit.known, at),
        levels=LevelTerms.random(random, _effects(result, fit.mean), at)
        if random
        else LevelTerms(),
        outside=Outside("own rows", fit.mean[at] if request.family else None, aim=_aim(result)),
        convergence=_convergence(result),
        notes=[f"The event is {outcome}."] if outcome.endswith("]") and formula else [],
    )


def _effects(result: Any, mean: Any) -> Any:
    # With no variance among the groups, statsmodels cannot compute their effects.
    if result.model.k_re and np.linalg.matrix_rank(np.asarray(result.cov_re)) < result.model.k_re:
        return 0 * mean
    return np.asarray(result.fittedvalues) - mean


def _predict(result: Any, found: ModelRows) -> Predict | None:
    model = result.model
    if hasattr(model, "exog_infl") or type(model).__name__ == "OrderedModel":
        return None

    def means(frame: pd.DataFrame) -> Any:
        frame = frame.reset_index(drop=True)
        if found.formula:
            return pd.Series(result.predict(frame)).reindex(frame.index)
        columns = {name: model.exog[0, j] for j, name in enumerate(found.terms)}
        columns |= {name: frame[name] for name in found.covariates}
        return result.predict(pd.DataFrame(columns, frame.index).to_numpy(float))

    return means_by(means)


def _aim(result: Any) -> str:
    kind = type(result.model).__name__
    if kind == "QuantReg":
        return aims.aim_of("", {"loss": "quantile", "quantile": result.q})
    return aims.OF_MIDDLE if kind == "RLM" else ""


def _convergence(result: Any) -> Convergence:
    result = getattr(result, "results_constrained", result)  # the outer one took no step
    reported = getattr(result, "mle_retvals", None) or {}
    if np.all(reported.get("converged", True)) and np.all(getattr(result, "converged", True)):
        return Convergence()
    return Convergence(converged=False, finding="statsmodels reports that the fit did not converge")
