"""The outcome families, by name. A new family is one class and one entry here."""

import re
from functools import lru_cache

from gdpar.core.errors import unknown
from gdpar.model.families import continuous, counts, zeros
from gdpar.model.families.base import Family
from gdpar.model.families.censored import Censored
from gdpar.model.families.ordinal import Ordinal
from gdpar.model.families.tweedie import Tweedie

# In the order in which an error suggests them: the most specific first.
FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        counts.Bernoulli(),
        counts.Poisson(),
        continuous.Beta(),
        continuous.Gamma(),
        continuous.Gaussian(),
        continuous.StudentT(),
        continuous.LogNormal(),
        continuous.Weibull(),
        Tweedie(),
        counts.Binomial(),
        counts.BetaBinomial(),
        counts.NegativeBinomial(),
        zeros.ZeroInflatedPoisson(),
        zeros.ZeroInflatedNegativeBinomial(),
        zeros.HurdlePoisson(),
        zeros.HurdleNegativeBinomial(),
    )
} | {"ordinal": Ordinal()}

CENSORED = {
    c.name: c for c in (Censored(family) for family in FAMILIES.values() if family.tails_on)
}
"""What a formula's event() or limits() makes of each continuous family."""


@lru_cache(maxsize=256)
def ordinal_on(scale: tuple[float, ...]) -> Ordinal:
    """One object for each scale, so that compiled models are reused."""
    return Ordinal(scale)


def get_family(name: str) -> Family:
    if isinstance(name, str) and re.fullmatch(r"ordinal( [-+.e\d]+){2,}", name):
        return ordinal_on(tuple(map(float, name.split()[1:])))
    if isinstance(name, str) and name in CENSORED:
        return CENSORED[name]
    if not isinstance(name, str) or name not in FAMILIES:
        raise unknown("family", name, FAMILIES)
    return FAMILIES[name]
