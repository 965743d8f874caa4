"""Bambi models with their draws, given as `(model, idata)`."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gdpar.adapters.account import Account
from gdpar.adapters.kept_rows import KeptRows, formula_variables
from gdpar.adapters.request import Request, comes_from, unsupported
from gdpar.core.arrays import Array, Params, take
from gdpar.core.errors import InputError
from gdpar.core.records import Convergence
from gdpar.model.expressions import names_in
from gdpar.model.families import Family, get_family
from gdpar.model.families.base import LINKS
from gdpar.paths.bayes.mixing import rhat_and_ess

FAMILIES = {
    "gaussian": "gaussian",
    "t": "student_t",
    "gamma": "gamma",
    "beta": "beta",
    "bernoulli": "bernoulli",
    "binomial": "binomial",
    "poisson": "poisson",
    "negativebinomial": "negbin",
    "zero_inflated_poisson": "zip",
    "zero_inflated_negativebinomial": "zinb",
    "hurdle_poisson": "hurdle_poisson",
    "hurdle_negativebinomial": "hurdle_negbin",
}
PARAMETERS = {"p": "mu", "alpha": "shape", "kappa": "phi", "psi": "zero"}
MOST_CELLS = 20_000_000  # draws times rows; more draws than that are thinned
MOST_RHAT, MOST_DIVERGENT = 1.05, 0.01


def accepts(model: Any) -> bool:
    return comes_from(model[0] if isinstance(model, tuple) and model else model, "bambi")


def account(pair: Any, request: Request) -> Account:
    if not isinstance(pair, tuple) or len(pair) != 2 or not hasattr(pair[1], "posterior"):
        raise InputError("Pass a Bambi model with its draws: diagnose((model, idata), data).")
    model, idata = pair
    if model.family.name not in FAMILIES:
        raise unsupported(f"gdpar has no adapter for Bambi's {model.family.name} family.")
    family = get_family(FAMILIES[model.family.name])
    # Bambi renamed these between the releases for Python 3.11 and 3.12.
    components = getattr(model, "conditional_parameters", None) or model.distributional_components
    response = getattr(model, "response_term", None) or model.response_component.term
    parent = model.family.likelihood.parent
    main, formula = components[parent], model.formula.main

    outcomes, inputs = formula_variables(formula, model.data)
    kept = model.data[[*outcomes, *inputs]].notna().all(axis=1).to_numpy()
    grouping = [term.name.split("|")[1] for term in main.group_specific_terms.values()]
    unit = next((name for name in grouping if name in model.data), None)
    x, names = _design(main, int(kept.sum()))
    shifts = [name for term in main.offset_terms for name in names_in(term)]
    covariates = [name for name in inputs if name not in (unit, *shifts)]
    covariates = list(covariates if request.covariates is None else request.covariates)
    rows = KeptRows.find(model.data, kept, [*outcomes, *inputs], request.data)
    groups = None if unit is None else np.asarray(model.data[unit])[kept]
    table, at = rows.table(request, [*outcomes, *covariates, *shifts], formula, groups)

    observed = np.asarray(response.data, float).reshape(len(x), -1)[at]
    if observed.shape[1] != 1 + (family.name == "binomial"):
        raise unsupported("gdpar has no adapter for censored, truncated or weighted outcomes.")
    fixed = {"trials": observed[:, 1]} if family.name == "binomial" else {}
    known = take(_medians(model, idata, family, with_groups=False), at)
    effects = None
    if unit and request.unit in (None, unit):
        effects = _medians(model, idata, family, with_groups=True)["mu"][at] - known["mu"]
    offsets = [np.ravel(term.data)[at] for term in main.offset_terms.values()]
    same_link = model.family.link[parent].name == family.link
    event = getattr(response, "success", None) if family.name == "bernoulli" else None
    return Account(
        table,
        formula,
        "Bambi",
        request.family or family.name,
        str(response.name),
        observed[:, 0],
        family.mean(known | fixed),
        covariates,
        design=(x[at], names),
        offset=np.sum(offsets, axis=0) if offsets and same_link else None,
        trials=fixed.get("trials"),
        known=known if request.family in (None, family.name) else {},
        unit_effects=effects,
        convergence=_convergence(idata),
        notes=[] if event in (None, 1) else [f"The event is {response.name} = {event}."],
    )


def _design(component: Any, rows: int) -> tuple[Array, list[str]]:
    """The common terms' columns. Gaussian processes and other groupings make the mean flexible."""
    blocks = {
        name: pd.DataFrame(np.reshape(term.data, (rows, -1)))
        for name, term in component.common_terms.items()
    }
    names = [
        name if block.shape[1] == 1 else f"{name}[{j}]"
        for name, block in blocks.items()
        for j in block
    ]
    return np.column_stack([np.empty((rows, 0)), *blocks.values()]).astype(float), names


def _medians(model: Any, idata: Any, family: Family, with_groups: bool) -> Params:
    """Each parameter's posterior median, under gdpar's name for it and on gdpar's link scale."""
    sizes = idata.posterior.sizes
    step = 1 + sizes["chain"] * sizes["draw"] * len(model.data) // MOST_CELLS
    thinned = idata.isel(draw=slice(None, None, step))
    posterior = model.predict(thinned, inplace=False, include_group_specific=with_groups).posterior
    every = getattr(model, "parameters", None) or model.components
    params = {}
    for theirs in model.family.likelihood.params:
        median = np.median(posterior[every[theirs].alias or theirs].values, axis=(0, 1))
        ours = PARAMETERS.get(theirs, theirs)
        # Bambi's psi is the share that is not forced to zero.
        params[ours] = (
            -special.logit(median) if ours == "zero" else LINKS[family.links[ours]][0](median)
        )
    return params


def _convergence(idata: Any) -> Convergence:
    variables = [v.values for v in idata.posterior.data_vars.values() if "__obs__" not in v.dims]
    draws = np.concatenate([v.reshape(*v.shape[:2], -1) for v in variables], axis=2)
    rhat, ess = rhat_and_ess(draws[:, :, np.ptp(draws, axis=(0, 1)) > 0])
    stats = getattr(idata, "sample_stats", {})
    diverging = np.asarray(stats["diverging"]) if "diverging" in stats else np.zeros(1)
    details = {
        "R-hat": round(float(rhat.max()), 3),
        "ESS": float(ess.min().round()),
        "divergences": float(diverging.sum()),
    }
    if rhat.max() <= MOST_RHAT and diverging.mean() <= MOST_DIVERGENT:
        return Convergence(details=details)
    return Convergence(converged=False, finding="the chains did not converge", details=details)
