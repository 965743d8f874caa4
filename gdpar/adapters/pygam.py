"""pyGAM models."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters.account import Account, Predict
from gdpar.adapters.crossfit import Training
from gdpar.adapters.families import family_called
from gdpar.adapters.learner import Learner, inputs_of, means_by
from gdpar.adapters.request import Request, comes_from, unsupported
from gdpar.core.arrays import Array
from gdpar.core.records import Convergence


def accepts(model: Any) -> bool:
    return comes_from(model, "pygam")


def account(model: Any, request: Request) -> Account:
    if not hasattr(model, "coef_"):
        raise unsupported("Fit the pyGAM model first.")
    if getattr(model, "expectile", 0.5) != 0.5 or getattr(model.distribution, "levels", 1) != 1:
        raise unsupported("gdpar has no adapter for expectiles, or for several trials, in pyGAM.")
    inputs = inputs_of(request, None, model.statistics_["m_features"])
    read = [inputs[j] for j in sorted(_features(model.terms))]

    def numbers(x: pd.DataFrame) -> Array:
        """pyGAM refuses gaps even in the columns that no term reads."""
        return np.where(x.columns.isin(read), x.to_numpy(float, na_value=np.nan), 0.0)

    def predict(fitted: Any) -> Predict:
        return means_by(lambda x: fitted.predict_mu(numbers(x)))

    def refit(training: Training) -> tuple[Predict, bool]:
        # The copy keeps the knots and penalties of the user's model.
        fresh = copy.deepcopy(model)
        fresh.fit(numbers(training.x), training.y, weights=training.weights)
        return predict(fresh), _converged(fresh)

    stalled = Convergence(converged=False, finding="pyGAM's fit did not converge")
    return Learner(
        f"pyGAM {type(model).__name__}",
        inputs,
        predict(model),
        refit,
        family_called(model.distribution._name),
        read,
        convergence=Convergence() if _converged(model) else stalled,
    ).account(request)


def _features(terms: Any) -> set[int]:
    used = [(term.feature, getattr(term, "by", None)) for term in terms if not term.isintercept]
    return {int(j) for pair in used for part in pair if part is not None for j in np.ravel(part)}


def _converged(model: Any) -> bool:
    """pyGAM only prints that it did not."""
    return bool(model.logs_.get("diffs", [0.0])[-1] < model.tol)
