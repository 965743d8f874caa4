"""The outcome families, by name. A new family is one class and one entry here."""

from gdpar.core.errors import unknown
from gdpar.model.families import continuous, counts, zeros
from gdpar.model.families.base import Family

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
        counts.Binomial(),
        counts.BetaBinomial(),
        counts.NegativeBinomial(),
        zeros.ZeroInflatedPoisson(),
        zeros.ZeroInflatedNegativeBinomial(),
        zeros.HurdlePoisson(),
        zeros.HurdleNegativeBinomial(),
    )
}


def get_family(name: str) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise unknown("family", name, FAMILIES)
    return FAMILIES[name]
