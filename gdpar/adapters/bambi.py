"""Bambi models with their draws, given as `(model, idata)`."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gdpar.adapters.account import Account, Recipe
from gdpar.adapters.effects import Effect, LevelTerms
from gdpar.adapters.kept_rows import KeptRows, formula_variables
from gdpar.adapters.request import Request, censored, comes_from, unsupported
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
    components, response = model.conditional_parameters, model.response_term
    parent = model.family.likelihood.parent
    main, formula = components[parent], model.formula.main

    outcomes, inputs = formula_variables(formula, model.data)
    kept = model.data[[*outcomes, *inputs]].notna().all(axis=1).to_numpy()
    random = [_effect(term, model.data) for term in main.group_specific_terms.values()]
    by = {name for term in random for name in term.name.split(":")}
    x, names = _design(main, int(kept.sum()))
    shifts = [name for term in main.offset_terms for name in names_in(term)]
    covariates = [name for name in inputs if name not in (*by, *shifts)]
    covariates = list(covariates if request.covariates is None else request.covariates)
    rows = KeptRows.find(model.data, kept, [*outcomes, *inputs], request.data)
    groups = rows.values_of(random[0].name, random[0].labels) if random else None
    table, at = rows.table(request, [*outcomes, *covariates, *shifts], formula, groups)

    observed = np.asarray(response.data, float).reshape(len(x), -1)[at]
    left, right = formula.split("~", 1)
    if "censored(" in left:
        terms = " + ".join(covariates) or "1"
        raise censored("gdpar has no adapter for Bambi's censored outcomes", terms=terms)
    if observed.shape[1] != 1 + (family.name == "binomial"):
        raise unsupported("gdpar has no adapter for truncated or weighted outcomes.")
    fixed = {"trials": observed[:, 1]} if family.name == "binomial" else {}
    every, levels = _medians(model, idata, family, with_groups=False), LevelTerms()
    if random:
        effects = _medians(model, idata, family, with_groups=True)["mu"] - every["mu"]
        levels = LevelTerms.random(random, effects, at)
    known = take(every, at)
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
        # gdpar adds the random effects and the offsets itself.
        Recipe(rows.frame, left, re.sub(r"\+\s*(\([^|]*\|.*?\)+|offset\(.*?\)+)", "", right)),
        design=(x[at], names),
        offset=np.sum(offsets, axis=0) if offsets and same_link else None,
        fixed=fixed,
        known=known if request.family in (None, family.name) else {},
        levels=levels,
        convergence=_convergence(idata),
        notes=[] if event in (None, 1) else [f"The event is {response.name} = {event}."],
    )


def _effect(term: Any, frame: pd.DataFrame) -> Effect:
    """Its grouping may be written g, C(g) or g:h."""
    columns = [name for name in names_in(term.name.split("|")[1]) if name in frame]
    codes = np.asarray(term.grouper.argmax(axis=1)).ravel()
    return Effect(":".join(columns), codes, np.asarray(term.predictor, float))


def _design(component: Any, rows: int) -> tuple[Array, list[str]]:
    """The common terms' columns. Gaussian processes make the mean flexible."""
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
    every = model.parameters
    params = {}
    for theirs in model.family.likelihood.params:
        name = every[theirs].alias or theirs
        # A number for a prior is a constant, which has no draws.
        draws = posterior[name].values if name in posterior else [[every[theirs].prior]]
        median = np.median(draws, axis=(0, 1))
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
