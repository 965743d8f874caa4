"""lifelines' parametric regressions of censored times."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from gdpar.adapters.account import Account, Recipe
from gdpar.adapters.given_rows import GivenRows
from gdpar.adapters.request import Request, censored, comes_from
from gdpar.core.arrays import Array, Params
from gdpar.core.columns import as_numbers
from gdpar.core.errors import InputError
from gdpar.core.evidence import Outside
from gdpar.core.table import column
from gdpar.core.words import quoted
from gdpar.model.expressions import names_in
from gdpar.model.families import get_family

# gdpar's family, and its name for each of the model's parameters.
SHARED = {
    "WeibullAFTFitter": ("weibull", {"lambda_": "mu", "rho_": "shape"}),
    "LogNormalAFTFitter": ("lognormal", {"mu_": "mu", "sigma_": "sigma"}),
}
REACH = 30.0  # how far, on the log scale, a quantile is sought from the observed time


def accepts(model: Any) -> bool:
    return comes_from(model, "lifelines")


def account(model: Any, request: Request) -> Account:
    kind, data = type(model).__name__, request.data
    parametric = any(own.__name__ == "ParametricRegressionFitter" for own in type(model).__mro__)
    if parametric and not hasattr(model, "params_"):
        raise InputError("Fit the lifelines model first.")
    duration, event = (getattr(model, name, None) for name in ("duration_col", "event_col"))
    inputs = _inputs(model, data)
    left = quoted(duration or "time") + f" | event({quoted(event or 'seen')})" * bool(
        event or not duration
    )
    if not parametric:
        cause = f"{kind} has no reference to judge: it fits no distribution of each row's time"
        raise censored(cause, left, " + ".join(map(quoted, inputs)) or "1")
    side = {"right": 1.0, "left": -1.0}.get(model._censoring_type.value)
    if side is None or getattr(model, "entry_col", None):
        raise InputError(
            "gdpar judges times that are censored on the right or on the left. It has no test for "
            "intervals, or for late entry: diagnose a fit to the rows that were followed from zero."
        )
    if data is None:
        raise InputError("A lifelines model does not keep its rows. Pass them as data.")
    if request.family or request.weights is not None or request.y not in (None, duration):
        raise InputError("A lifelines model names its own outcome, family and weights: omit them.")
    family, names = SHARED.get(kind, ("lognormal", {}))
    request = replace(request, y=duration, weights=model.weights_col)
    if model.weights_col and not request.weight_kind:
        whole = (as_numbers(column(data, model.weights_col).dropna()) % 1 == 0).all()
        request = replace(request, weight_kind="frequency" if whole else "sampling")
    covariates = list(inputs if request.covariates is None else request.covariates)
    seen = column(data, event) if event else pd.Series(True, data.index, name="seen")
    needed = [column(data, name) for name in inputs if name not in covariates]
    rows = GivenRows.of(request, covariates, family, refused=covariates, also=[seen, *needed])
    x = model.regressors.transform_df(data.iloc[rows.table.position].reset_index(drop=True))
    sides = side * (np.asarray(rows.table.frame[str(seen.name)], float) == 0)
    outside = Outside("held out" if request.held_out else "own rows")
    if names:
        known = {
            ours: x[own].to_numpy() @ model.params_[own][x[own].columns].to_numpy()
            for own, ours in names.items()
        }
        design = x[next(iter(names))]
    else:
        known, actual = _as_lognormal(model, x, rows.y, sides)
        outside = replace(outside, expected=known["mu"], actual=actual, linked=True)
        design = x.droplevel(0, axis=1).loc[:, lambda own: ~own.columns.duplicated()]
    design = design.loc[:, design.nunique() > 1]
    first = next(iter(model.regressors.mappings.values()))
    found = rows.account(f"lifelines {kind}", get_family(family).mean(known), [], None)
    return replace(
        found,
        model=f"{left} ~ {' + '.join(covariates) or 1}",
        family=f"censored {family}",
        recipe=Recipe(rows.frame, left * (side > 0), str(getattr(first, "formula", ""))),
        design=(design.to_numpy(), list(map(str, design))),
        fixed={"censored": sides},
        known=known,
        outside=outside,
    )


def _inputs(model: Any, data: pd.DataFrame | None) -> list[str]:
    """The columns that its coefficients are named after."""
    index = getattr(getattr(model, "params_", None), "index", None)
    labels = [] if index is None else [str(own) for own in index.get_level_values(-1)]
    found: list[str] = []
    for label in labels:
        whole = data is not None and label in data
        found += [label] if whole else names_in(re.sub(r"\[.*?\](?=:|$)", "", label))
    known = found if data is None else data.columns
    return [name for name in dict.fromkeys(found) if name in known and name != "Intercept"]


def _as_lognormal(model: Any, x: pd.DataFrame, y: Array, sides: Array) -> tuple[Params, Array]:
    """The lognormal with each row's own median and spread. Then each log time as that law would
    show it, given the model's own chance of outlasting it; a censored one as its expectation."""
    from lifelines.utils import DataframeSlicer

    coefficients = {name: model.params_[name].to_numpy() for name in model._fitted_parameter_names}
    slicer = DataframeSlicer(x)

    def score(log_time: Array) -> Array:
        with np.errstate(all="ignore"):
            hazard = model._cumulative_hazard(coefficients, np.exp(log_time), slicer)
        return np.asarray(-special.ndtri_exp(-np.clip(np.ravel(hazard), 1e-15, 700)))

    def quantile(z: float) -> Array:
        at = np.log(y)
        for step in REACH / 2 ** np.arange(1, 26):
            at = at + np.where(score(at) < z, step, -step)
        return at

    mu, sd, z = quantile(0.0), (quantile(1.0) - quantile(-1.0)) / 2, score(np.log(y))
    if (sd < 1e-5).any() or np.abs(mu - np.log(y)).max() > 0.99 * REACH:
        raise censored("Under this model, some rows have no median time")
    beyond = sides * np.exp(stats.norm.logpdf(z) - special.log_ndtr(-sides * z))
    return {"mu": mu, "sigma": np.log(sd)}, mu + sd * np.where(sides == 0, z, beyond)
