"""The battery's family: components of one sinh-arcsinh law, beside contamination and heaps.

With one component it is the null model's error law, and with more it is an alternative to it.
Component k > 0 lies `gap{k}` from the first, has its log scale moved by `width{k}`, and has the
log odds `gate{k}` against the first. Each background has a fixed density, and log odds of its own.

The fixed parameters are "edges" for outcomes known only as intervals, "background" for the
backgrounds' log likelihoods, and optionally "known", each component's log likelihood from labels.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, Params
from gdpar.model.families.base import NUMPY, Density, Information, Ops
from gdpar.model.families.sinh_arcsinh import RowTerms, SinhArcsinh

_LOCATION, _SCALE, _SKEW, _TAIL = range(4)


@dataclass(frozen=True)
class Posterior:
    """The mixture on some rows. Arrays are components by rows, unless they say otherwise."""

    loglik: Array
    """By row."""
    law: SinhArcsinh
    centre: Array
    scale: Array
    terms: RowTerms
    prior: Array
    """The chance of each component given the covariates alone."""
    joint: Array
    """The log of that chance times the outcome's likelihood."""
    membership: Array
    background: Array
    """Backgrounds by rows. With `membership`, each row's sum to one."""

    @property
    def labels(self) -> Array:
        """Each row's likeliest component."""
        return np.asarray(self.joint.argmax(axis=0))

    @property
    def chances(self) -> Array:
        """Each component's probability, given that the row belongs to one of them."""
        return np.asarray(special.softmax(self.joint, axis=0))


class Mixture(Density):
    name = "mixture"
    dispersion = ("sigma", -2.0)
    links: ClassVar = {"mu": "identity"}

    def __init__(
        self,
        components: int,
        backgrounds: list[str],
        bounds: dict[str, tuple[float, float]],
        floor: float = 0.0,
    ) -> None:
        """Every component's variance is its own plus `floor` squared."""
        self.floor = floor
        self.others, self.backgrounds, self._bounds = range(1, components), backgrounds, bounds
        # What each parameter of the law is, and the one component that it concerns, if not all.
        self._roles: dict[str, tuple[int, int | None]] = {
            name: (role, None) for role, name in enumerate(("mu", "sigma", "skew", "tail"))
        }
        for k in self.others:
            self._roles |= {f"gap{k}": (_LOCATION, k), f"width{k}": (_SCALE, k)}
        self._latest: tuple[Params, Posterior] | None = None

    @property
    def parameters(self) -> list[str]:
        return [*self._roles, *(f"gate{k}" for k in self.others), *self.backgrounds]

    @property
    def limits(self) -> dict[str, tuple[float, float]]:
        return self._bounds

    def weight(self, p: Params) -> Any:
        return 1 / (np.exp(2 * p["sigma"]) + self.floor**2)

    def dispersions(self, y: Array, p: Params) -> Params:
        found = self.posterior(y, p)
        precision = found.scale**-2
        information = found.membership * precision
        shares = information / (information.sum(axis=0) + 1e-300) * (1 - self.floor**2 * precision)
        return {"sigma": shares.sum(axis=0)} | {f"width{k}": shares[k] for k in self.others}

    def logpdf(self, y: Any, p: Params, ops: Ops = NUMPY) -> Any:
        return self.posterior(y, p).loglik

    def posterior(self, y: Array, p: Params) -> Posterior:
        # The solver asks for the derivatives at the point that its line search has just tried.
        if self._latest is None or self._latest[0] is not p:
            self._latest = p, self.evaluate(y, p)
        return self._latest[1]

    def _stacked(self, p: Params, name: str, rows: int) -> Array:
        values = np.zeros((len(self.others) + 1, rows))
        for k in self.others:
            values[k] = p[f"{name}{k}"]
        return values

    def evaluate(self, y: Array, p: Params) -> Posterior:
        law, n = SinhArcsinh(float(p["skew"]), float(p["tail"])), len(y)
        centre = p["mu"] + self._stacked(p, "gap", n)
        scale = np.sqrt(np.exp(2 * (p["sigma"] + self._stacked(p, "width", n))) + self.floor**2)
        if "edges" in p:
            terms = law.between((p["edges"].T[:, None] - centre) / scale)
            joint = terms.loglik
        else:
            terms = law.exact((y - centre) / scale)
            joint = terms.loglik - np.log(scale)
        gates = self._stacked(p, "gate", n)
        gates -= gates.max(axis=0)
        prior = np.exp(gates)
        total = prior.sum(axis=0)
        joint = joint + gates - np.log(total)
        if "known" in p:
            joint += p["known"].T
        odds = np.array([p[name] for name in self.backgrounds])
        parts = np.concatenate([joint, p["background"].T + odds[:, None]])
        top = parts.max(axis=0)
        parts = np.exp(parts - top)
        whole = parts.sum(axis=0)
        loglik = np.log(whole) + top - np.log1p(np.exp(odds).sum())
        parts /= whole
        own, rest = parts[: len(joint)], parts[len(joint) :]
        return Posterior(loglik, law, centre, scale, terms, prior / total, joint, own, rest)

    def derivatives(self, y: Array, p: Params) -> tuple[Params, Information]:
        """Exact scores, with the information that known labels would give. A Newton step is then
        one of the EM gradient algorithm (Lange, 1995), which always points uphill."""
        found = self.posterior(y, p)
        precision, weight = 1 / found.scale, found.membership * found.terms.retained
        by_role = [found.membership * score for score in found.terms.scores]
        by_role[_LOCATION] *= precision
        own = 1 - (self.floor * precision) ** 2
        by_role[_SCALE] *= own
        # Near the floor, the root overstates the information on scale, which keeps steps short.
        factors, unit = [precision, np.sqrt(np.maximum(own, 0)), 1.0, 1.0], found.law.information
        products = {
            (i, m): weight * factors[i] * (factors[m] * unit[i, m])
            for i, m in combinations_with_replacement(range(4), 2)
        }
        scores = {
            name: by_role[role].sum(axis=0) if k is None else by_role[role][k]
            for name, (role, k) in self._roles.items()
        }
        information: Information = {}
        for (a, (i, j)), (b, (m, k)) in combinations_with_replacement(self._roles.items(), 2):
            if j in (None, k):
                product = products[min(i, m), max(i, m)]
                information[a, b] = product.sum(axis=0) if k is None else product[k]
        ordinary = found.membership.sum(axis=0)
        gates = {f"gate{k}": (found.membership[k], found.prior[k]) for k in self.others}
        odds = np.exp([p[name] for name in self.backgrounds])
        rest = dict(zip(self.backgrounds, zip(found.background, odds / (1 + odds.sum()))))
        for shares, trials in ((gates, ordinary), (rest, 1.0)):
            scores |= {name: seen - trials * chance for name, (seen, chance) in shares.items()}
            for a, b in combinations_with_replacement(shares, 2):
                information[a, b] = trials * shares[a][1] * ((a == b) - shares[b][1])
        return scores, information
