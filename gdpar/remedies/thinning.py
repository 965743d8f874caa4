"""Data thinning (Neufeld, Dharamshi, Gao and Witten, 2024): one outcome as two independent ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array, Params
from gdpar.core.errors import InputError
from gdpar.core.plan import checked_plan
from gdpar.model.families import Family, get_family

# The families that can be thinned, with the parameter that must be known to do it.
NOISE = {
    "gaussian": "sigma",
    "poisson": None,
    "binomial": None,
    "negbin": "shape",
    "gamma": "shape",
}


@dataclass(frozen=True)
class Thinned:
    """Two independent parts, each shaped and labelled like the outcome."""

    discovery: Any
    test: Any
    discovery_trials: Any = None
    test_trials: Any = None


def thin(
    y: Any,
    family: str = "gaussian",
    tau: float = 0.5,
    *,
    noise: Any = None,
    trials: Any = None,
    seed: int = 0,
) -> Thinned:
    """Split an outcome into a part in which to find groups and an independent one to test them.

    Gaussian parts keep the mean, with variances sigma**2 / tau and sigma**2 / (1 - tau). In the
    other families the parts add up to `y`, and the first has the share `tau` of its mean.

    Args:
        y: An array, Series or frame.
        family: "gaussian", "poisson", "binomial", "negbin" or "gamma".
        tau: The share of the information that goes to the discovery part.
        noise: The true sigma (gaussian) or shape (negbin, gamma): a number, or one for each value.
        trials: The trials of a binomial outcome, at least two for each value.
        seed: Fixes the split.
    """
    kind = thinnable(family, tau, noise)
    checked_plan(None, seed)
    values, name = _numbers("y", y), NOISE[family]
    known: Params = {}
    if name:
        if noise is None:
            raise InputError(f"Thinning a {family} outcome needs its {name}: pass noise=.")
        known[name] = np.log(_numbers("noise", noise, values.shape))
    if (trials is None) == (family == "binomial"):
        raise InputError("trials= goes with family='binomial', which needs it.")
    if trials is not None:
        known["trials"] = _numbers("trials", trials, values.shape)
    if (outside := ~kind.contains(values, known)).any():
        raise InputError(f"family={family!r} needs {kind.support}, not {values[outside][0]:g}.")
    parts = split(family, values, known, tau, seed)
    counts = [_like(y, params["trials"]) for _, params in parts if "trials" in params]
    return Thinned(*(_like(y, part) for part, _ in parts), *counts)


def thinnable(family: str, tau: Any, noise: Any) -> Family:
    """The family, once it and the settings are known to allow a split."""
    kind = get_family(family)
    if family not in NOISE:
        hint = " The log of a lognormal outcome is gaussian." * (family == "lognormal")
        raise InputError(
            f"This {kind.title} outcome cannot be split into independent parts, and a test on "
            "groups found in the same data would confirm itself. Thinning covers "
            f"{', '.join(NOISE)}." + hint
        )
    if not isinstance(tau, float) or not 0 < tau < 1:
        raise InputError(f"tau must lie between 0 and 1, not {tau!r}.")
    if noise is not None and NOISE[family] is None:
        raise InputError(f"A {family} outcome has no noise scale; leave noise= out.")
    if noise is not None and (_numbers("noise", noise) <= 0).any():
        raise InputError(f"noise is the {NOISE[family]}, so it must be positive.")
    return kind


def split(
    family: str, y: Array, params: Params, tau: float, seed: int
) -> list[tuple[Array, Params]]:
    """The discovery and the test part, each with the parameters of its distribution."""
    # A stream of its own: data simulated from the same seed would otherwise be its own noise.
    rng, shares = np.random.default_rng([seed, 2024]), (tau, 1 - tau)
    if family == "gaussian":
        noise, odds = np.exp(params["sigma"]) * rng.normal(size=y.shape), np.sqrt(tau / (1 - tau))
        return [
            (part, params | {"sigma": params["sigma"] - np.log(share) / 2})
            for part, share in zip((y + noise / odds, y - noise * odds), shares)
        ]
    if family == "binomial":
        trials = params["trials"] if "trials" in params else np.ones(y.shape)
        if ((trials < 2) | (trials % 1 != 0)).any():
            raise InputError("Thinning needs a whole number of trials, at least two, in each row.")
        given = np.clip(np.round(tau * trials), 1, trials - 1)
        drawn = rng.hypergeometric(*(np.asarray(v, int) for v in (y, trials - y, given)))
        return [
            (1.0 * drawn, params | {"trials": given}),
            (y - drawn, params | {"trials": trials - given}),
        ]
    portion: Any = tau
    if "shape" in params:
        shape = np.exp(params["shape"])
        portion = rng.beta(tau * shape, (1 - tau) * shape, y.shape)
        portion = np.clip(portion, 1e-300, 1 - 1e-15)  # a gamma part may not be exactly zero
    first = y * portion if family == "gamma" else 1.0 * rng.binomial(y.astype(int), portion)
    return [
        (part, {name: value + np.log(share) for name, value in params.items()})
        for part, share in zip((first, y - first), shares)
    ]


def _numbers(name: str, values: Any, shape: tuple[int, ...] | None = None) -> Array:
    try:
        numbers = np.asarray(values, float)
        numbers = np.atleast_1d(numbers) if shape is None else np.broadcast_to(numbers, shape)
    except TypeError, ValueError:
        fitting = "" if shape is None else ", one for all of y or one for each value"
        raise InputError(f"{name} must be numbers{fitting}.") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} has gaps or infinite values. Drop those rows first.")
    return numbers


def _like(original: Any, values: Array) -> Any:
    if isinstance(original, pd.DataFrame):
        return pd.DataFrame(values, original.index, original.columns)
    if isinstance(original, pd.Series):
        return pd.Series(values, original.index, name=original.name)
    return values
