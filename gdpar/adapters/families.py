"""gdpar's family for what another library calls a loss, an objective or a variance function."""

from typing import Any

import numpy as np

from gdpar.core.arrays import Array

# The first that occurs in a description wins.
_WORDS = {
    "negative": "negbin",
    "poisson": "poisson",
    "gamma": "gamma",
    "tweedie": "tweedie",
    "inverse": "gamma",
    "inv_gauss": "gamma",
    "binomial": "bernoulli",
    "binary": "bernoulli",
    "logistic": "bernoulli",
    "entropy": "bernoulli",
}


def family_called(*words: Any, power: float | None = None) -> str:
    """`power` is that of the mean, by which the variance grows."""
    if power is not None:
        steps = {"gaussian": power <= 0, "poisson": power <= 1, "tweedie": power < 2, "gamma": True}
        return next(name for name, holds in steps.items() if holds)
    said = " ".join(word for word in words if isinstance(word, str)).lower()
    return next((family for word, family in _WORDS.items() if word in said), "gaussian")


def able_to_hold(family: str, y: Array) -> str:
    """A Poisson or logistic loss needs only the mean to be right, so it is also used on amounts and
    shares. Those are judged in the family that has the same link and can hold them."""
    whole = np.allclose(y, y.round())
    if (family in ("poisson", "negbin") and not whole) or family == "tweedie":
        return "gamma" if y.min() > 0 else "tweedie"
    if family == "bernoulli" and not whole:
        return "beta" if y.min() > 0 and y.max() < 1 else "gaussian"
    return family
