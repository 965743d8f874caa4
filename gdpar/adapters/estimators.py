"""scikit-learn-style regressors, binary classifiers and pipelines, of any library."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters.account import Account, Predict
from gdpar.adapters.aims import aim_of
from gdpar.adapters.boosters import lightgbm_names
from gdpar.adapters.copies import fit_arguments, fresh_copy, layers, learns_anew
from gdpar.adapters.crossfit import Training
from gdpar.adapters.families import family_called
from gdpar.adapters.learner import Learner, inputs_of, means_by
from gdpar.adapters.request import Request, censored, comes_from, unsupported
from gdpar.core.arrays import Array
from gdpar.core.columns import plain
from gdpar.core.records import Convergence
from gdpar.core.threads import SETTINGS


def accepts(model: Any) -> bool:
    return callable(getattr(model, "predict", None))


def account(model: Any, request: Request) -> Account:
    wrapped = [layer for layer, _ in layers(model)]
    last, classes = wrapped[-1], _classes(model)
    if comes_from(last, "sksurv"):
        raise censored("gdpar has no adapter for scikit-survival")
    if request.y is None and (spec := getattr(last, "y_model_spec_", None)):
        request = replace(request, y=str(spec.formula))
    names, count = _names(model)
    inputs, settings = inputs_of(request, names, count), _settings(last)

    def given(x: pd.DataFrame) -> Any:
        """In the form that the model was fitted on."""
        return x.to_numpy() if names is None and count else x

    def predict(fitted: Any) -> Predict:
        if classes is None:
            return means_by(lambda x: fitted.predict(given(x)))
        return means_by(lambda x: fitted.predict_proba(given(x))[:, 1])

    def refit(training: Training) -> tuple[Predict, bool]:
        fresh, y = fresh_copy(model, request.seed), training.y
        with SETTINGS, warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always")
            fresh.fit(
                given(training.x),
                y
                if classes is None
                else np.asarray(getattr(model, "classes_", (0, 1)))[y.astype(int)],
                **fit_arguments(model, training.weights),
            )
        stalled = any(warning.category.__name__ == "ConvergenceWarning" for warning in raised)
        return predict(fresh), not stalled

    linear = type(last).__module__.startswith(("sklearn.linear_model", "glum"))
    # A pipeline's earlier steps may have seen the outcome, or made many more columns.
    linear &= hasattr(last, "coef_") and not any(hasattr(layer, "steps") for layer in wrapped)
    return Learner(
        type(model).__name__ + f" ({type(last).__name__})" * (last is not model),
        inputs,
        predict(model) if _is_fitted(model) else None,
        refit if learns_anew(model) else None,
        "bernoulli" if classes else _family(last, settings),
        _read(wrapped, inputs),
        classes,
        np.size(last.coef_) if linear else None,
        aim_of(type(last).__name__, settings),
        next((_transform(layer) for layer in wrapped if hasattr(layer, "regressor_")), None),
        _convergence(last) if linear else Convergence(),
    ).account(request)


def _is_fitted(model: Any) -> bool:
    if not comes_from(model, "sklearn"):
        return True
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _names(model: Any) -> tuple[list[Any] | None, int | None]:
    """The inputs' names and their number, as far as the model knows them."""
    if comes_from(model, "glum") and hasattr(model, "coef_"):
        if model.formula is not None:
            return sorted(model.X_model_spec_.required_variables), None
        if hasattr(model, "_categorical_levels_"):  # it was given a frame
            return list(dict.fromkeys(model.term_names_)), None
    names, count = (getattr(model, own, None) for own in ("feature_names_in_", "n_features_in_"))
    if hasattr(model, "out_of_bounds"):  # isotonic
        count = 1
    return None if names is None else lightgbm_names(list(names)), count


def _settings(estimator: Any) -> dict[str, Any]:
    return dict(estimator.get_params(deep=False)) if hasattr(estimator, "get_params") else {}


def _read(wrapped: list[Any], inputs: list[Any]) -> list[Any]:
    """The inputs less those that a pipeline's first ColumnTransformer drops."""
    first = next((layer for layer in wrapped if hasattr(layer, "steps")), None)
    while first is not None and hasattr(first, "steps"):
        first = first.steps[0][1]
    if first is None or not hasattr(first, "_transformer_to_input_indices"):
        return inputs
    kept = (name for name, step, _ in first.transformers_ if step != "drop")
    at = {j for name in kept for j in first._transformer_to_input_indices[name]}
    return [name for j, name in enumerate(inputs) if j in at]


def _classes(model: Any) -> list[Any] | None:
    """A classifier's two classes, the event last; None for a regressor."""
    if not hasattr(model, "classes_") and not hasattr(model, "predict_proba"):
        return None
    classes = getattr(model, "classes_", (0, 1))
    if len(classes) != 2 or not hasattr(model, "predict_proba"):
        raise unsupported("A classifier needs exactly two classes, and predict_proba.")
    return [plain(label) for label in classes]


def _family(estimator: Any, settings: dict[str, Any]) -> str:
    if (law := getattr(estimator, "family_instance", None)) is not None:  # glum
        return family_called(type(law).__name__, power=getattr(law, "power", None))
    kind = type(estimator).__name__
    said = (settings.get(name) for name in ("loss", "criterion", "objective"))
    return family_called(kind, *said, power=settings.get("power") if "Tweedie" in kind else None)


def _transform(wrapper: Any) -> Any:
    def transform(values: Array) -> Array:
        return np.ravel(wrapper.transformer_.transform(values[:, None]))

    return transform


def _convergence(estimator: Any) -> Convergence:
    """Without a tolerance, stochastic gradient descent is meant to use all its passes."""
    steps, most = (getattr(estimator, name, None) for name in ("n_iter_", "max_iter"))
    if steps is None or most is None or getattr(estimator, "tol", 0) is None:
        return Convergence()
    if np.max(steps) < most:
        return Convergence()
    return Convergence(converged=False, finding="the model stopped at max_iter")
