"""What an adapter finds out about a model, and its reduction to the battery's evidence."""

from dataclasses import dataclass, field

import numpy as np

from gdpar.adapters import regressors
from gdpar.core.arrays import Array, Params
from gdpar.core.errors import InputError
from gdpar.core.evidence import Evidence, Regressors
from gdpar.core.records import Convergence, Identifiability, Note
from gdpar.core.table import Table
from gdpar.model import outcome
from gdpar.model.families import FAMILIES, Family, get_family
from gdpar.model.families.base import LINKS
from gdpar.model.likelihood import Likelihood
from gdpar.model.predictor import Predictor
from gdpar.model.problem import multipliers
from gdpar.model.solver import solve

PERFECT_FIT = "perfect fit: the model reproduces the outcome exactly, leaving nothing to test"


@dataclass(frozen=True)
class Account:
    """One outcome as its model sees it. All arrays follow the rows of `table`."""

    table: Table
    model: str
    source: str
    family: str
    outcome: str
    y: Array
    mean: Array
    """The expected outcome, with offsets and trials, without unit effects."""
    covariates: list[str]
    design: tuple[Array, list[str]] | None = None
    """The model's own columns and their names. Without them, the covariates stand in."""
    offset: Array | None = None
    """On the scale of the family's link."""
    trials: Array | None = None
    known: Params = field(default_factory=dict)
    """The parameters that the model supplies, on their link scales. The rest are estimated."""
    unit_effects: Array | None = None
    convergence: Convergence = field(default_factory=Convergence)
    notes: list[str] = field(default_factory=list)

    @property
    def fixed(self) -> Params:
        return {} if self.trials is None else {"trials": self.trials}

    def reduced(self) -> tuple[Evidence, Identifiability, list[Note]]:
        family = get_family(self.family)
        check_outcome(self.outcome, self.y, family, self.fixed, self.table)
        if self.design:
            terms, identifiability = regressors.of_design(*self.design, self.table)
        else:
            terms = regressors.of_inputs(self.table.frame[self.covariates], self.mean, self.table)
            identifiability = Identifiability()
        convergence = self._convergence(family, terms)
        params = self._params(family, convergence.converged)
        weight = float(np.mean(family.weight(params)))
        theta = params["mu"] - (0 if self.offset is None else self.offset)
        evidence = Evidence(
            self.table,
            self.outcome,
            family.name,
            self.y,
            params,
            self.covariates,
            terms,
            offset=self.offset,
            # Whatever the model calls itself: another link bends the mean just as a forest does.
            flexible=bool(regressors.unexplained(terms.x, theta) * weight > 1e-3),
            unit_effects=self.unit_effects if self.table.unit else None,
            convergence=convergence,
        )
        return evidence, identifiability, [Note(kind="model", text=t) for t in self._notes()]

    def _notes(self) -> list[str]:
        if np.mean((self.y - self.mean) ** 2) < 1.25 * np.var(self.y):
            return self.notes
        worse = (
            "The model predicts worse than the outcome's plain mean. Check that its predictions "
            "are on the outcome's scale and line up with the rows."
        )
        return [*self.notes, worse]

    def _convergence(self, family: Family, terms: Regressors) -> Convergence:
        """The model's own word, unless it missed that there is nothing left to test."""
        if family.discrete and (cause := self._separation(family, terms)):
            finding = f"separation: {cause} predicts some outcomes perfectly; merge or drop it"
        elif np.mean((self.y - self.mean) ** 2) < 1e-17 * np.var(self.y):
            finding = PERFECT_FIT
        elif self.convergence.converged and self._diverged(family):
            finding = "the fit diverged: some outcomes are impossible under its fitted means"
        else:
            return self.convergence
        return Convergence(converged=False, finding=finding)

    def _separation(self, family: Family, terms: Regressors) -> str:
        """What separates the outcome. A penalised model may pass a lone level without events."""
        if not self.design and family.name != "bernoulli":
            return ""
        plain = family if family.link == "logit" else FAMILIES["poisson"]
        linear = Predictor(terms.x, offset=0.0 if self.offset is None else self.offset)
        found = solve(Likelihood(plain, self.y, {"mu": linear}, self.fixed))
        cause = ", ".join([terms.names[j - 1] for j in found.runaway if j][:6])
        scores = (self.mean, linear.theta(found.state) + 0 * self.y)
        if family.name == "bernoulli" and any(
            score[self.y == 1].min() > score[self.y == 0].max() for score in scores
        ):
            return cause or "the model"
        return cause if self.design else ""

    def _diverged(self, family: Family) -> bool:
        """statsmodels can run off to certainties that the data contradict, and report success."""
        if not np.isfinite(self.mean).all():
            return True
        misses = np.abs(self.y - self.mean) / self.fixed.get("trials", 1)
        return bool(self.design and family.link == "logit" and np.mean(misses > 1 - 1e-9) > 0.05)

    def _params(self, family: Family, converged: bool) -> Params:
        if not converged:  # the battery will not test it, so any distribution in range will do
            level = family.linked(self.y, self.fixed).mean()
            return dict.fromkeys(family.parameters, 0.0) | self.fixed | {"mu": self.y * 0 + level}
        target = self._linked(family)
        known = {name: self.known[name] for name in family.parameters if name in self.known}
        weighting: Params = dict.fromkeys(family.parameters, 0.0)
        if self.table.precision is not None and family.dispersion:
            name, power = family.dispersion
            weighting[name] = np.log(self.table.precision) / power
        params = {"mu": target} | known
        if missing := [name for name in family.parameters if name not in params]:
            constants = {
                name: Predictor(np.empty((len(self.y), 0)), offset=params.get(name, 0.0) + shift)
                for name, shift in weighting.items()
            }
            state = solve(
                Likelihood(family, self.y, constants, self.fixed, multipliers(self.table, family))
            ).state
            params |= {name: state[family.parameters.index(name)] for name in missing}
        params = {name: params[name] + weighting[name] for name in family.parameters} | self.fixed
        # With extra zeros, or for a lognormal, "mu" is not the log of the mean.
        for _ in range(30 if family.link == "log" and "mu" not in known else 0):
            gap = target - np.log(family.mean(params))
            if np.abs(gap).max() < 1e-10:
                break
            params["mu"] = params["mu"] + gap
        return params

    def _linked(self, family: Family) -> Array:
        """The mean on the link scale. Trees can predict the very edge of the range, or beyond."""
        mean = self.mean / self.fixed.get("trials", 1)
        margin = 0.5 / len(mean)
        if family.link == "logit":
            mean = np.where(mean <= 0, margin, np.where(mean >= 1, 1 - margin, mean))
        elif family.link == "log":
            mean = np.where(mean <= 0, 0.01 * self.y.mean(), mean)
        return np.asarray(LINKS[family.link][0](mean))


def check_outcome(name: str, y: Array, family: Family, fixed: Params, table: Table) -> None:
    if family.has_trials != bool(fixed):
        raise InputError(
            "family='binomial' and trials go together. For one yes/no outcome a row, use "
            "family='bernoulli'."
        )
    outcome.check_varies(name, y)
    outcome.check_range(name, y, family, fixed, table)
