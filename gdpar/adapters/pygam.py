"""pyGAM models."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters.account import Account
from gdpar.adapters.crossfit import Training, inputs_of, out_of_fold
from gdpar.adapters.given_rows import GivenRows, frame_of
from gdpar.adapters.request import Request, comes_from, unsupported
from gdpar.core.arrays import Array
from gdpar.core.errors import InputError
from gdpar.core.records import Convergence

FAMILIES = {"normal": "gaussian", "binomial": "bernoulli", "poisson": "poisson", "gamma": "gamma"}


def accepts(model: Any) -> bool:
    return comes_from(model, "pygam")


def account(model: Any, request: Request) -> Account:
    if not hasattr(model, "coef_"):
        raise unsupported("Fit the pyGAM model first.")
    if getattr(model, "expectile", 0.5) != 0.5 or getattr(model.distribution, "levels", 1) != 1:
        raise unsupported("gdpar has no adapter for expectiles, or for several trials, in pyGAM.")
    name = model.distribution._name
    if name not in FAMILIES and not request.family:
        raise InputError(f"gdpar has no {name} family. Name the nearest: family='gamma', say.")
    inputs = frame_of(request)[inputs_of(request, None, model.statistics_["m_features"])]
    read = [inputs.columns[j] for j in sorted(_features(model.terms))]
    rows = GivenRows.of(request, read, FAMILIES.get(name, ""))

    def refit(training: Training, new: pd.DataFrame) -> tuple[Array, bool]:
        # The copy keeps the knots and penalties of the user's model.
        fresh = copy.deepcopy(model)
        fresh.fit(_numbers(training.x), training.y, weights=training.weights)
        return fresh.predict_mu(_numbers(new)), _converged(fresh)

    mean, convergence = out_of_fold(rows, inputs, refit, request.seed)
    if not _converged(model):
        convergence = Convergence(converged=False, finding="pyGAM's fit did not converge")
    return rows.account(f"pyGAM {type(model).__name__}", mean, [], convergence=convergence)


def _features(terms: Any) -> set[int]:
    used = [(term.feature, getattr(term, "by", None)) for term in terms if not term.isintercept]
    return {int(j) for pair in used for part in pair if part is not None for j in np.ravel(part)}


def _numbers(x: pd.DataFrame) -> Array:
    """Gaps are left only in columns that no term reads, but pyGAM refuses those too."""
    return np.nan_to_num(x.to_numpy(float, na_value=np.nan))


def _converged(model: Any) -> bool:
    """pyGAM only prints that it did not."""
    return bool(model.logs_.get("diffs", [0.0])[-1] < model.tol)
