"""Plain arrays of fitted means or of predictive draws."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gdpar.adapters.account import Account
from gdpar.adapters.given_rows import GivenRows, frame_of
from gdpar.adapters.request import Request, unsupported
from gdpar.core.arrays import Array
from gdpar.core.errors import InputError
from gdpar.core.evidence import Outside
from gdpar.core.table import aligned
from gdpar.model.families import get_family

PREDICTION = "the prediction"
ALONE = (
    "The predictions stood in for the covariates. To test the model's own inputs too, name them "
    "with covariates=[...]."
)


def accepts(model: Any) -> bool:
    return isinstance(model, list | tuple) or hasattr(model, "__array__")


def account(model: Any, request: Request) -> Account:
    frame = frame_of(request)
    draws = draws_of(model, frame)
    means = pd.Series(draws.mean(axis=0), frame.index, name=PREDICTION)
    modelled = means.notna().to_numpy()
    family = _family(draws[:, modelled], aligned(frame, request.y, "y"), request)
    inputs = list(request.covariates or ())
    rows = GivenRows.of(request, inputs, family, modelled, also=[means.fillna(0.0)])
    mean = rows.table.frame[PREDICTION].to_numpy()
    _check_scale(mean, rows)
    outside = Outside("held out" if request.held_out else "as given", mean)
    source = "draws" if len(draws) > 1 else "fitted means"
    found = rows.account(source, mean, [], None, outside=outside)
    if request.covariates is not None:
        return found
    # Any other column might be the outcome under another name, or what explains its classes.
    theta = found.linked_mean - (0 if found.offset is None else found.offset)
    table = replace(rows.table, frame=rows.table.frame.assign(**{PREDICTION: theta}))
    return replace(
        found,
        table=table,
        model=f"{rows.outcome} ~ {PREDICTION}",
        covariates=[PREDICTION] * bool(np.ptp(theta) > 1e-12 * np.abs(theta).max()),
        notes=[*found.notes, ALONE],
    )


def draws_of(model: Any, frame: pd.DataFrame) -> Array:
    """One row for each draw, and one column for each of the data's rows."""
    # A Series aligns by its index, unless that is only a count that the data's index lacks.
    if isinstance(model, pd.Series) and (
        not isinstance(model.index, pd.RangeIndex) or model.index.isin(frame.index).all()
    ):
        model = aligned(frame, model, "the fitted means")
    try:
        values = np.atleast_1d(np.asarray(model, float))
    except ValueError, TypeError:
        raise unsupported("The model is not an array of numbers.") from None
    if values.shape[-1] != len(frame) and values.shape[0] == len(frame):
        values = np.moveaxis(values, 0, -1)
    if values.shape[-1] != len(frame) or not values.size:
        raise InputError(
            f"The array has shape {values.shape}, but the data has {len(frame):,} rows. Give one "
            "mean a row, with NaN for rows that the model left out, or draws by rows."
        )
    if len(values) == 2 and values.ndim == 2 and np.allclose(values.sum(axis=0), 1):
        raise InputError("These look like both classes' probabilities. Pass the event's: p[:, 1].")
    return values.reshape(-1, len(frame))


def _family(draws: Array, y: pd.Series, request: Request) -> str:
    """Bernoulli for probabilities of zeros and ones, counts for whole draws, else Gaussian."""
    if y.dropna().isin([0, 1]).all() and ((draws >= 0) & (draws <= 1)).all():
        return "bernoulli"
    if len(draws) > 1 and (draws >= 0).all() and (draws % 1 == 0).all():
        spread = draws.var(axis=0, ddof=1).sum() / max(draws.mean(axis=0).sum(), 1e-300)
        return "negbin" if spread > 1.2 else "poisson"
    return "gaussian" if request.exposure is None else "poisson"


def _check_scale(mean: Array, rows: GivenRows) -> None:
    link = get_family(rows.family).link
    top = np.inf if link != "logit" else 1 if rows.size is None else rows.size
    outside = (mean < 0) | (mean > top)
    if link != "identity" and outside.mean() > 0.1:
        raise InputError(
            f"The fitted means have {rows.table.locate(mean, outside)}, which is no mean of a "
            f"{rows.family} outcome. Give them on the outcome's scale, not on the {link} scale."
        )
