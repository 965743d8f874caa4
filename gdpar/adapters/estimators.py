"""scikit-learn-style regressors, binary classifiers and pipelines."""

import copy
import warnings
from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters.account import Account
from gdpar.adapters.crossfit import Training, inputs_of, out_of_fold
from gdpar.adapters.given_rows import GivenRows, frame_of
from gdpar.adapters.request import Request, unsupported
from gdpar.core.arrays import Array
from gdpar.core.columns import plain
from gdpar.core.errors import InputError
from gdpar.core.records import Convergence
from gdpar.core.threads import SETTINGS

ROWS_PER_COEFFICIENT = 10


def accepts(model: Any) -> bool:
    return all(callable(getattr(model, name, None)) for name in ("fit", "predict"))


def account(model: Any, request: Request) -> Account:
    names = getattr(model, "feature_names_in_", None)
    count = getattr(model, "n_features_in_", None)
    inputs = frame_of(request)[inputs_of(request, names, count)]
    last, classes = _final_step(model)[0], _classes(model)
    rows = GivenRows.of(request, _read(model, list(inputs)), _family(last), classes=classes)
    source = f"{type(model).__name__}" + f" ({type(last).__name__})" * (last is not model)

    def given(x: pd.DataFrame) -> Any:
        """In the form that the model was fitted on."""
        return x.to_numpy() if names is None and count else x

    linear = type(model).__module__.startswith("sklearn.linear_model") and hasattr(model, "coef_")
    if linear and len(rows.y) >= ROWS_PER_COEFFICIENT * inputs.shape[1]:
        mean = _means(model, given(inputs.iloc[rows.table.position]))
        steps, most = (getattr(model, name, None) for name in ("n_iter_", "max_iter"))
        stalled = steps is not None and most is not None and np.max(steps) >= most
        convergence = Convergence(converged=False, finding="the model stopped at max_iter")
        return rows.account(
            source,
            mean if rows.size is None else mean * rows.size,
            [],
            convergence=convergence if stalled else Convergence(),
        )

    def refit(training: Training, new: pd.DataFrame) -> tuple[Array, bool]:
        fresh, y = _fresh(model, request.seed), training.y
        weighted = {_final_step(model)[1] + "sample_weight": training.weights}
        with SETTINGS, warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always")
            fresh.fit(
                given(training.x),
                y if classes is None else np.asarray(model.classes_)[y.astype(int)],
                **(weighted if training.weights is not None else {}),
            )
        stalled = any(warning.category.__name__ == "ConvergenceWarning" for warning in raised)
        return _means(fresh, given(new)), not stalled

    mean, convergence = out_of_fold(rows, inputs, refit, request.seed)
    return rows.account(source, mean, [], convergence=convergence)


def _final_step(model: Any) -> tuple[Any, str]:
    """The estimator that predicts, and the prefix that passes it an argument."""
    if not hasattr(model, "steps"):
        return getattr(model, "best_estimator_", model), ""
    name, step = model.steps[-1]
    last, prefix = _final_step(step)
    return last, f"{name}__{prefix}"


def _read(model: Any, inputs: list[Any]) -> list[Any]:
    """The inputs less those that a pipeline drops, which could hide classes as covariates."""
    while (inner := getattr(model, "best_estimator_", None)) is not None or hasattr(model, "steps"):
        model = model.steps[0][1] if inner is None else inner
    if not hasattr(model, "_transformer_to_input_indices"):
        return inputs
    kept = (name for name, step, _ in model.transformers_ if step != "drop")
    at = {j for name in kept for j in model._transformer_to_input_indices[name]}
    return [name for j, name in enumerate(inputs) if j in at]


def _classes(model: Any) -> list[Any] | None:
    """A classifier's two classes, the event last; None for a regressor."""
    if not hasattr(model, "classes_"):
        return None
    if len(model.classes_) != 2 or not hasattr(model, "predict_proba"):
        raise unsupported("A classifier needs exactly two classes, and predict_proba.")
    return [plain(label) for label in model.classes_]


def _family(estimator: Any) -> str:
    if hasattr(estimator, "predict_proba"):
        return "bernoulli"
    settings = [getattr(estimator, name, "") for name in ("loss", "criterion", "objective")]
    said = " ".join(map(str, [type(estimator).__name__, *settings])).lower()
    return next((family for family in ("poisson", "gamma") if family in said), "gaussian")


def _fresh(model: Any, seed: int) -> Any:
    """An unfitted copy. Where the user left it unseeded, the same call gives the same report."""
    if not hasattr(model, "get_params"):
        return copy.deepcopy(model)
    from sklearn.base import clone

    fresh = clone(model)
    unseeded = [
        k for k, v in fresh.get_params().items() if k.endswith("random_state") and v is None
    ]
    return fresh.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else fresh


def _means(model: Any, x: Any) -> Array:
    try:
        means = (
            model.predict_proba(x)[:, 1] if hasattr(model, "predict_proba") else model.predict(x)
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"The model cannot predict these rows: {error}.") from error
    if np.size(means) != len(x):
        raise unsupported("The model predicts several outcomes; diagnose them one at a time.")
    return np.asarray(means, float).ravel()
