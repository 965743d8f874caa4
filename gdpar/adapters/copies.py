"""Unfitted copies of scikit-learn-style estimators, set to learn as the user's model did."""

import copy
from collections.abc import Iterator
from typing import Any

from gdpar.adapters.boosters import for_rounds
from gdpar.adapters.request import comes_from


def layers(model: Any, prefix: str = "") -> Iterator[tuple[Any, str]]:
    """From the outermost wrapper to the estimator that predicts, each with the prefix that passes
    it an argument of `fit`."""
    yield model, prefix
    if _is_frozen(model):
        yield from layers(model.estimator, prefix)
    elif hasattr(model, "best_estimator_"):
        yield from layers(model.best_estimator_, prefix)
    elif hasattr(model, "steps"):
        name, last = model.steps[-1]
        yield from layers(last, f"{prefix}{name}__")
    elif (inner := _regressor(model)) is not None:
        yield from layers(inner, prefix)


def _regressor(model: Any) -> Any:
    """Of a TransformedTargetRegressor."""
    return getattr(model, "regressor_", getattr(model, "regressor", None))


def _is_frozen(part: Any) -> bool:
    return type(part).__name__ == "FrozenEstimator"


def learns_anew(model: Any) -> bool:
    """False if any part that has seen the outcome would stay as it is."""
    if not callable(getattr(model, "fit", None)):
        return False
    parts = [model, *model.get_params().values()] if hasattr(model, "get_params") else []
    return not any(
        part == "prefit"
        if isinstance(part, str)
        else _is_frozen(part) and part.__sklearn_tags__().target_tags.required
        for part in parts
    )


def fresh_copy(model: Any, seed: int) -> Any:
    """Where the user left it unseeded, the same call gives the same report."""
    if not hasattr(model, "get_params"):
        return copy.deepcopy(model)
    fresh = _as_fitted(model)
    settings = fresh.get_params()
    unseeded = [k for k, v in settings.items() if k.endswith("random_state") and v is None]
    return fresh.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else fresh


def _as_fitted(model: Any) -> Any:
    """With what a search or early stopping chose. Their splits of the rows cannot be repeated."""
    from sklearn.base import clone

    if hasattr(model, "best_estimator_"):
        return _as_fitted(model.best_estimator_)
    fresh = clone(model)
    if hasattr(model, "steps"):
        name, last = model.steps[-1]
        fresh.steps[-1] = name, _as_fitted(last)
    elif (inner := _regressor(model)) is not None:
        fresh.regressor = _as_fitted(inner)
    elif comes_from(model, "lightgbm") and hasattr(model, "booster_"):
        rounds = model.best_iteration_ or model.booster_.current_iteration()
        fresh.set_params(**for_rounds(model.get_params(), rounds))
    elif comes_from(model, "xgboost") and hasattr(model, "_Booster"):
        fresh.set_params(early_stopping_rounds=None, callbacks=None)
        if not type(model).__name__.startswith("XGBRF"):
            last = getattr(model, "best_iteration", model.get_booster().num_boosted_rounds() - 1)
            fresh.set_params(n_estimators=last + 1)
    elif hasattr(model, "out_of_bounds"):  # an isotonic fit has no value beyond its training rows
        fresh.set_params(out_of_bounds="clip")
    elif comes_from(model, "glum") and isinstance(model.formula, str):
        fresh.set_params(formula=model.formula.split("~")[-1])  # the outcome is passed apart
    return fresh


def fit_arguments(model: Any, weights: Any) -> dict[str, Any]:
    *_, (last, prefix) = layers(model)
    arguments = {} if weights is None else {"sample_weight": weights}
    if comes_from(last, "lightgbm") and hasattr(last, "booster_"):
        arguments["categorical_feature"] = last.booster_.params.get("categorical_column", "auto")
    return {prefix + name: value for name, value in arguments.items()}
