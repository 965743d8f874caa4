"""What an adapter finds out about a model, and its reduction to the battery's evidence."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gdpar.adapters import regressors
from gdpar.adapters.effects import LevelTerms
from gdpar.adapters.soundness import Soundness
from gdpar.core.arrays import Array, Params
from gdpar.core.errors import InputError
from gdpar.core.evidence import Evidence, Outside
from gdpar.core.records import Convergence, Identifiability, Note
from gdpar.core.table import Table
from gdpar.model import outcome
from gdpar.model.families import Family, get_family
from gdpar.model.families.base import LINKS
from gdpar.model.likelihood import Likelihood
from gdpar.model.predictor import Predictor
from gdpar.model.problem import multipliers
from gdpar.model.solver import solve
from gdpar.stats.effects import certain_levels

Predict = Callable[[pd.DataFrame], Array]


@dataclass(frozen=True)
class Recipe:
    """What it takes to apply the model to other rows."""

    frame: pd.DataFrame
    """The user's rows, with the model's variables."""
    left: str = ""
    right: str = ""
    """The two sides of its formula, without random or absorbed effects."""
    predict: Predict | None = None
    """Its means for each trial, or unit of exposure, and NaN for the rows that it cannot take."""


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
    """The expected outcome, with offsets, trials and fixed effects, without random effects."""
    covariates: list[str]
    recipe: Recipe
    design: tuple[Array, list[str]] | None = None
    """The model's own columns and their names. Without them, the covariates stand in."""
    offset: Array | None = None
    """On the scale of the family's link."""
    fixed: Params = field(default_factory=dict)
    """Any "trials" or "censored", as the family takes them."""
    known: Params = field(default_factory=dict)
    """The parameters that the model supplies, on their link scales. The rest are estimated."""
    levels: LevelTerms = field(default_factory=LevelTerms)
    outside: Outside = field(default_factory=lambda: Outside("own rows"))
    convergence: Convergence = field(default_factory=Convergence)
    notes: list[str] = field(default_factory=list)

    def reduced(self) -> tuple[Evidence, Identifiability, list[Note]]:
        family, table, levels = get_family(self.family), self.table, self.levels
        check_outcome(self.outcome, self.y, family, self.fixed, table)
        if self.design:
            terms, identifiability = regressors.of_design(*self.design, table)
        else:
            theta = self.linked_mean - (0.0 if self.offset is None else self.offset)
            terms = regressors.of_inputs(table.frame[self.covariates], theta, table)
            identifiability = Identifiability()
        beside = sum(levels.absorbed.values(), 0.0 if self.offset is None else self.offset)
        linear, own_terms = Predictor(terms.x, offset=beside), bool(self.design)
        sound = Soundness.of(
            self.convergence, family, self.y, self.mean, self.fixed, linear, terms.names, own_terms
        )
        separated = self._separated(family, sound.separated)
        params = self._params(family, sound.convergence.converged)
        telling = slice(None) if separated is None else ~separated
        beyond = regressors.unexplained(terms.x[telling], (params["mu"] - beside)[telling])
        evidence = Evidence(
            table,
            self.outcome,
            family.name,
            self.y,
            params,
            self.covariates,
            terms if separated is None else terms.centred(table, telling),
            offset=self.offset,
            # Whatever the model calls itself: another link bends the mean just as a forest does.
            flexible=bool(beyond * np.mean(family.weight(params)) > 1e-3),
            unit_effects=levels.unit_effects,
            groupings=levels.groupings,
            absorbed=levels.absorbed,
            convergence=sound.convergence,
            separated=separated,
            outside=self.outside,
        )
        return evidence, identifiability, self._notes(sound.cause, separated)

    def _separated(self, family: Family, rows: Array | None) -> Array | None:
        """With those of any fixed levels whose outcomes all lie at one end of the range."""
        if not self.levels.absorbed:
            return rows
        certain = certain_levels(self.levels.groupings, family.side(self.y, self.fixed))[1]
        certain = certain if rows is None else certain | rows
        return certain if certain.any() and not certain.all() else None

    def _notes(self, cause: str, separated: Array | None) -> list[Note]:
        aim = self.outside.aim
        texts = [f"{aim[:1].upper()}{aim[1:]}."] * bool(aim) + self.notes
        notes = [Note(kind="model", text=text) for text in texts]
        if separated is not None:
            text = (
                f"{separated.sum():,} outcomes are predicted perfectly by "
                f"{cause or 'the fixed effects'}, so the reference and the tests leave them out."
            )
            notes.append(Note(kind="separation", text=text))
        return notes

    def _params(self, family: Family, converged: bool) -> Params:
        if not converged:  # the battery will not test it, so any distribution in range will do
            level = family.linked(self.y, self.fixed).mean()
            return dict.fromkeys(family.parameters, 0.0) | self.fixed | {"mu": self.y * 0 + level}
        known = {name: self.known[name] for name in family.parameters if name in self.known}
        params = known if "mu" in known else {"mu": self.linked_mean} | known
        weighting: Params = dict.fromkeys(family.parameters, 0.0)
        if self.table.precision is not None and family.dispersion:
            name, power = family.dispersion
            weighting[name] = np.log(self.table.precision) / power
        if missing := [name for name in family.parameters if name not in params]:
            constants = {
                name: Predictor(np.empty((len(self.y), 0)), offset=params.get(name, 0.0) + shift)
                for name, shift in weighting.items()
            }
            state = solve(
                Likelihood(family, self.y, constants, self.fixed, multipliers(self.table, family))
            ).state
            params = params | {name: state[family.parameters.index(name)] for name in missing}
        params = {name: params[name] + weighting[name] for name in family.parameters} | self.fixed
        # With extra zeros, or for a lognormal, "mu" is not the log of the mean.
        for _ in range(30 if family.link == "log" and "mu" not in known else 0):
            gap = self.linked_mean - np.log(family.mean(params))
            if np.abs(gap).max() < 1e-10:
                break
            params["mu"] = params["mu"] + gap
        return params

    @property
    def linked_mean(self) -> Array:
        """Trees can predict the very edge of the range, or beyond."""
        mean, link = self.mean / self.fixed.get("trials", 1), get_family(self.family).link
        margin = 0.5 / len(mean)
        if link == "logit":
            mean = np.where(mean <= 0, margin, np.where(mean >= 1, 1 - margin, mean))
        elif link == "log":
            mean = np.where(mean <= 0, 0.01 * self.y.mean(), mean)
        return np.asarray(LINKS[link][0](mean))


def check_outcome(name: str, y: Array, family: Family, fixed: Params, table: Table) -> None:
    if family.name == "ordinal":
        raise InputError(
            "A mean does not give each level's chance, which family='ordinal' needs. Leave family "
            "out, or fit the model with gdpar(formula, data, family='ordinal')."
        )
    if not family.scale and family.has_trials != ("trials" in fixed):
        raise InputError(
            "family='binomial' and trials go together. For one yes/no outcome a row, use "
            "family='bernoulli'."
        )
    outcome.check_varies(name, y)
    outcome.check_range(name, y, family, fixed, table)
