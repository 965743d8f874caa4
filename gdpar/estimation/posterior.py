"""A Bayesian fit as ArviZ data."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from gdpar.core import words
from gdpar.core.arrays import Array, Params
from gdpar.core.errors import InputError, require_extra
from gdpar.core.groupings import same_levels
from gdpar.estimation.fitted import Fitted, FittedOutcome
from gdpar.model.families.base import LINKS
from gdpar.model.levels import INTERCEPT
from gdpar.paths.bayes.estimates import BayesEstimates, Draws

MAX_CELLS = 250_000_000
SAMPLE = ("chain", "draw")
Variables = dict[str, tuple[tuple[str, ...], Any]]


def inference_data(fitted: Fitted) -> Any:
    """A `DataTree`, as ArviZ takes it."""
    runs = [_draws(fitted, outcome) for outcome in fitted.outcomes]
    require_extra("bayes", "arviz")
    import xarray

    # One outcome may have been sampled again for longer; the groups must agree in length.
    length = min(draws.state.shape[1] for draws in runs)
    table, rows = fitted.table, np.argsort(fitted.table.position, kind="stable")
    coords: dict[str, Any] = {"chain": np.arange(len(runs[0].state)), "draw": np.arange(length)}
    coords["row"] = table.index[table.position[rows]].to_flat_index().to_numpy()
    for role, coded in (("group", table.group), ("unit", table.unit)):
        coords |= {role: [words.label(label) for label in coded.labels]} if coded else {}
    groups: dict[str, Variables] = {}
    for outcome, draws in zip(fitted.outcomes, runs):
        draws, name = draws.first(length), outcome.problem.formula.name
        prefix = f"{name}:" if len(runs) > 1 else ""
        found: dict[str, Variables] = {
            "posterior": _posterior(outcome, draws, prefix, coords),
            "sample_stats": {prefix + k: (SAMPLE, v) for k, v in draws.stats.items()},
            "observed_data": {name: (("row",), outcome.problem.y[rows])},
        }
        for group, values in _by_row(outcome, draws, rows, fitted.spec.seed).items():
            found[group] = {name: ((*SAMPLE, "row"), values)}
        for group, variables in found.items():
            groups.setdefault(group, {}).update(variables)
    datasets = {}
    for group, variables in groups.items():
        dims = {dim for own, _ in variables.values() for dim in own}
        datasets[group] = xarray.Dataset(variables, {d: coords[d] for d in coords if d in dims})
    return xarray.DataTree.from_dict({k: _without_slashes(v) for k, v in datasets.items()})


def _without_slashes(dataset: Any) -> Any:
    """A `DataTree` would read a slash in a variable's name as a path."""
    return dataset.rename({name: name.replace("/", "\N{DIVISION SLASH}") for name in dataset})


def _draws(fitted: Fitted, outcome: FittedOutcome) -> Draws:
    if isinstance(outcome.estimates, BayesEstimates):
        return outcome.estimates.draws
    if fitted.spec.path == "bayes":
        raise InputError(f"There are no draws: {outcome.estimates.convergence.finding}.")
    raise InputError(f"idata needs path='bayes', but this fit used path={fitted.spec.path!r}.")


def _posterior(
    outcome: FittedOutcome, draws: Draws, prefix: str, coords: dict[str, Any]
) -> Variables:
    """In the units of `fit.theta_ref`, `fit.coef` and `fit.constants`. Adds to `coords`."""
    problem = outcome.problem
    found: Variables = {}
    for name, at in problem.likelihood(outcome.modulations).slices.items():
        state = draws.state[..., at]
        if (design := problem.designs.get(name)) is None:
            found[name] = SAMPLE, LINKS[problem.family.links[name]][1](state[..., 0])
            continue
        suffix = "" if name == "mu" else f"_{name}"
        references, coef = np.split(state, [problem.groups], axis=2)
        if problem.groups == 1:  # only the product b * theta_ref was sampled
            coef = coef / np.where(design.kind == 1, references, 1.0)
        grouped = (*SAMPLE, "group"), references
        found[f"theta_ref{suffix}"] = grouped if problem.table.group else (SAMPLE, state[..., 0])
        if (plain := ~design.penalised).any():
            coords[term := f"{prefix}term{suffix}"] = np.array(design.names)[plain]
            found[f"coef{suffix}"] = (*SAMPLE, term), (coef / design.scale)[..., plain]
        for block, _ in design.smooths:
            label = design.names[block.columns.start] + suffix
            coords[basis := f"{prefix}{label} basis"] = np.arange(coef[0, 0, block.columns].size)
            found[label] = (*SAMPLE, basis), coef[..., block.columns]
    found |= {name: (SAMPLE, values) for name, values in draws.sds.items()}
    if draws.effects is not None and (effects := problem.effects):
        unit = problem.table.unit
        for levels, own, at in zip(problem.levels, effects.groupings, effects.slices):
            values = draws.effects[..., at].reshape(*draws.state.shape[:2], own.size, -1)
            of_units = unit is not None and same_levels(own.codes, unit.codes)
            dim = "unit" if of_units else f"{levels.name} level"
            coords[dim] = [words.label(label) for label in levels.labels]
            for term, column in zip(levels.names, np.moveaxis(values @ levels.to_users.T, -1, 0)):
                name = "deviation" if of_units and term == INTERCEPT else f"{levels.name}: {term}"
                found[name] = (*SAMPLE, dim), column
    return {prefix + name: variable for name, variable in found.items()}


def _by_row(outcome: FittedOutcome, draws: Draws, rows: Array, seed: int) -> dict[str, Any]:
    """The log likelihood and the posterior predictive, given each row's effects."""
    model = outcome.problem.likelihood(outcome.modulations).take(rows)
    family, shape = outcome.problem.family, (*draws.state.shape[:2], len(rows))

    centre = np.median(draws.state, axis=(0, 1))

    def each_draw() -> Iterator[Params]:
        if np.prod(shape) > MAX_CELLS:
            raise InputError(
                f"{shape[0] * shape[1]:,} draws of {shape[2]:,} rows pass the limit of "
                f"{MAX_CELLS:,} values. Fit with fewer draws, in BayesOptions."
            )
        for at in np.ndindex(shape[:2]):
            values = None if draws.effects is None else draws.effects[at]
            if outcome.absorbed:  # they follow the coefficients
                moved = (draws.state[at] - centre)[outcome.coefficient_entries("mu")]
                values = np.concatenate(
                    [own.effect - own.share @ moved for own in outcome.absorbed]
                )
            params = model.params(draws.state[at], values)
            yield params | {"mu": np.broadcast_to(params["mu"], len(rows))}

    def log_likelihood() -> Array:
        weights = 1.0 if model.weights is None else model.weights
        return np.array([weights * family.logpdf(model.y, p) for p in each_draw()])

    def predictive() -> Array:
        rng = np.random.default_rng(seed)
        return np.array([family.sample(p, rng) for p in each_draw()])

    return {
        "log_likelihood": _on_demand(log_likelihood, shape),
        "posterior_predictive": _on_demand(predictive, shape),
    }


def _on_demand(compute: Callable[[], Array], shape: tuple[int, ...]) -> Any:
    """An array that xarray fills when its values are first read, as it does those of a file."""
    from xarray.backends import BackendArray
    from xarray.core import indexing

    values = cache(lambda: compute().reshape(shape))

    class Deferred(BackendArray):
        def __init__(self) -> None:
            self.shape, self.dtype = shape, np.dtype(float)

        def __getitem__(self, key: Any) -> Any:
            support = indexing.IndexingSupport.BASIC
            return indexing.explicit_indexing_adapter(key, shape, support, lambda at: values()[at])

        def __reduce__(self) -> Any:
            return indexing.NumpyIndexingAdapter, (values(),)

    return indexing.LazilyIndexedArray(Deferred())
