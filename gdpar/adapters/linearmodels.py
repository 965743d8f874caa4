"""linearmodels' panel regressions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters.account import Account, Recipe
from gdpar.adapters.effects import Effect, LevelTerms
from gdpar.adapters.kept_rows import KeptRows, formula_variables
from gdpar.adapters.request import Request, comes_from, instrumented, unsupported
from gdpar.core.arrays import Array
from gdpar.core.errors import InputError
from gdpar.model.expressions import names_in

MODELS = (
    "PanelOLS",
    "PooledOLS",
    "FamaMacBeth",
    "RandomEffects",
    "BetweenOLS",
    "FirstDifferenceOLS",
)
_EFFECTS = {"EntityEffects", "FixedEffects", "TimeEffects"}


def accepts(model: Any) -> bool:
    return comes_from(model, "linearmodels")


def account(result: Any, request: Request) -> Account:
    model = getattr(result, "model", None)
    kind = type(model).__name__
    if model is None:
        raise unsupported("Pass the result of the linearmodels model's .fit().")
    if kind.startswith("IV"):
        raise instrumented('statsmodels.formula.api.ols("y ~ controls + instruments", data)')
    if kind not in MODELS:
        raise unsupported(f"gdpar has no adapter for linearmodels' {kind}.")
    y, design = model.dependent.dataframe.iloc[:, 0], model.exog.dataframe[result.params.index]
    entity, time = (name or usual for name, usual in zip(y.index.names, ("entity", "time")))
    index, formula = y.index.set_names([entity, time]), model.formula or ""
    rows = _rows(index, request.data)
    outcomes, inputs = formula_variables(formula, rows.frame) if formula else ([], [])
    # It keeps no frame, so a term whose columns the data lacks stands as its own covariate.
    others = {
        str(name): values.to_numpy()
        for name, values in design.items()
        if values.nunique() > 1 and not set(names_in(str(name))) & {*inputs}
    }
    own = others if outcomes else {str(y.name): y.to_numpy()} | others
    rows.check_holds({str(y.name): y.to_numpy()} | others)
    rows, outcomes = rows.with_columns(own), outcomes or [str(y.name)]
    fixed, by = _fixed_effects(model, index), [entity, time]
    by = [name for name in by if any(term.name == name for term in fixed)]
    covariates = list(dict.fromkeys([*inputs, *others, *by]))
    covariates = list(covariates if request.covariates is None else request.covariates)
    weights = model.weights.values2d.ravel()
    table, at = rows.table(
        replace(request, time=time if request.time is None else request.time),
        [*outcomes, *covariates],
        formula,
        rows.values_of(entity, index.codes[0]),
        (weights, "precision") if np.ptp(weights) else None,
        levelled=by,
    )
    mean = design.to_numpy() @ result.params.to_numpy()
    effects, levels = _effects(result, y - mean), LevelTerms()
    if fixed:
        levels, mean = LevelTerms.fixed(fixed, effects, at), mean + effects
    elif kind in ("RandomEffects", "BetweenOLS"):
        levels = LevelTerms.random([Effect(entity, index.codes[0])], effects, at)
    left, _, right = formula.partition("~")
    right = "+".join(term for term in right.split("+") if term.strip() not in _EFFECTS)
    return Account(
        table,
        formula or f"{y.name} ~ {' + '.join(others) or 1}",
        f"linearmodels {kind}",
        request.family or "gaussian",
        str(y.name),
        y.to_numpy()[at],
        mean[at],
        covariates,
        Recipe(rows.frame, left, right),
        design=(design.to_numpy()[at], list(map(str, design))),
        levels=levels,
    )


def _rows(index: pd.MultiIndex, data: pd.DataFrame | None) -> KeptRows:
    """The entity and the time may be levels of the data's index, or its columns."""
    if data is None:
        data = pd.DataFrame(index=index)
    if set(index.names) <= {*data.columns}:
        labels = pd.MultiIndex.from_frame(data[index.names])
    elif data.index.nlevels == 2:
        labels = data.index
        data = data.assign(
            **{name: labels.get_level_values(k) for k, name in enumerate(index.names)}
        )
    else:
        raise InputError(f"data needs the panel's index, or the columns {list(index.names)}.")
    if not labels.is_unique or (position := labels.get_indexer(index)).min() < 0:
        raise InputError("data does not hold one row for each entity and time of the model.")
    return KeptRows(data, position)


def _fixed_effects(model: Any, index: pd.MultiIndex) -> list[Effect]:
    differenced = type(model).__name__ == "FirstDifferenceOLS"
    asked = getattr(model, "entity_effects", differenced), getattr(model, "time_effects", False)
    terms = [Effect(*own) for own, has in zip(zip(index.names, index.codes), asked) if has]
    if getattr(model, "other_effects", False):
        others = model._other_effect_cats.dataframe
        terms += [Effect(str(name), values.to_numpy()) for name, values in others.items()]
    return terms


def _effects(result: Any, residual: pd.Series) -> Array:
    """What its effects add to each row. Differences and entity means estimate none."""
    if type(result.model).__name__ in ("PanelOLS", "RandomEffects"):
        return np.asarray(result.estimated_effects.iloc[:, 0].reindex(residual.index).fillna(0.0))
    return np.asarray(residual.groupby(level=0).transform("mean"))
