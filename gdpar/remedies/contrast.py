"""A contrast between groups found in the data, tested on a part that had no say in finding them."""

import textwrap
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from gdpar.core import words
from gdpar.core.arrays import Array, Params, mean_by, renumber
from gdpar.core.errors import InputError
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Hom, Verdict
from gdpar.core.threads import one_thread
from gdpar.diagnostics.hom.check import best_division
from gdpar.diagnostics.null.sample import Sample
from gdpar.estimation.fitted import Fitted
from gdpar.model.families import get_family
from gdpar.remedies.division import by_table_row
from gdpar.remedies.linearised import Corrections, scoring
from gdpar.remedies.thinning import NOISE, split, thinnable

FACTORS = (0.7, 1.0, 1.3)


@dataclass(frozen=True)
class ThinnedContrast:
    sensitivity: pd.DataFrame
    """Each found group's difference from the lowest, at each multiple of the noise scale."""
    pvalues: dict[float, float]
    """For "no found group differs", by that multiple."""
    labels: pd.Series = field(repr=False)
    """The groups found in the discovery part, numbered upwards from 1."""
    tau: float
    noise: str | None
    """The noise scale and where it came from, in words."""
    link: str
    alpha: float

    @property
    def table(self) -> pd.DataFrame:
        """The differences on the link scale: `estimate`, `se`, `lower`, `upper` and `pvalue`."""
        return self.sensitivity.loc[1.0]

    @property
    def pvalue(self) -> float:
        return self.pvalues[1.0]

    @property
    def holds(self) -> bool:
        """Whether the groups differ, in the direction found, at every noise scale."""
        highest = self.sensitivity["estimate"].groupby(level=0).last()
        return max(self.pvalues.values()) <= self.alpha and bool((highest > 0).all())

    def __str__(self) -> str:
        sizes = [f"{size:,}" for size in self.labels.value_counts().sort_index()]
        scale = "" if self.link == "identity" else f" ({self.link} scale)"
        head = (
            f"Groups of {words.listed(sizes, 8)} rows, found on {self.tau:.0%} of the information "
            f"and tested on the rest{scale}."
        )
        lines = []
        for (factor, name), row in self.sensitivity.iterrows():
            size, low, high = (words.number(row[k], row.se) for k in ("estimate", "lower", "upper"))
            lead = f"noise x {factor:.1f}  " if self.noise else ""
            lines.append(
                f"  {lead}group {name}: {size} ({low} to {high}), {words.pvalue(row.pvalue)}"
            )
        tail = f"{self._conclusion()} {self.noise or ''}"
        return "\n".join([*textwrap.wrap(head, 80), *lines, *textwrap.wrap(tail, 80)])

    __repr__ = __str__

    def _conclusion(self) -> str:
        if self.pvalue > self.alpha:
            return f"No difference is shown ({words.pvalue(self.pvalue)})."
        if not self.noise:
            return "The groups' means differ. Overdispersion alone can do that; see HOM."
        if self.holds:
            return "The groups' means differ at every noise scale. Skew alone can do that; see HOM."
        return "The difference does not hold at every noise scale: it rests on the one assumed."


def thinned_contrast(
    fitted: Fitted, hom: Hom, classes: int, tau: float, noise: float | None
) -> ThinnedContrast:
    fitted = fitted.of_individuals()
    _check(fitted, classes, tau, noise)
    outcome = fitted.outcomes[0]
    evidence, name = outcome.evidence(), NOISE[outcome.problem.family.name]
    corrections = Corrections.of(outcome)
    terms = corrections.columns(outcome.problem.rows)
    within = 0.0
    if name and noise is None:
        with one_thread():
            within = _within_classes(evidence, hom, name, terms, corrections.prior)
    tables, pvalues, labels = {}, {}, {}
    for factor in FACTORS if name else (1.0,):
        params = evidence.params
        if name:
            assumed = params[name] + within
            if noise is not None:  # precision weights still apply
                assumed = np.log(noise) + outcome.problem.rows.offsets.get(name, 0.0)
            # A shape is an inverse variance.
            params = params | {name: assumed + np.log(factor) * (1 if name == "sigma" else -2)}
        discovery, test = split(evidence.family, evidence.y, params, tau, fitted.spec.seed)
        with one_thread():
            part = _evidence_of(evidence, *discovery, terms, corrections.prior)
            labels[factor] = _find(part, classes, fitted.spec.plan, fitted.spec.seed)
            found = _test(evidence.family, *test, labels[factor], terms, corrections.prior)
        tables[factor], pvalues[factor] = found
    return ThinnedContrast(
        pd.concat(tables, names=["noise", "contrast"]),
        pvalues,
        fitted.table.series(labels[1.0] + 1, "group"),
        tau,
        name and _noise_words(name, noise, outcome.theta[name], within),
        outcome.problem.family.link,
        fitted.spec.plan.alpha,
    )


def _check(fitted: Fitted, classes: int, tau: float, noise: float | None) -> None:
    outcome = fitted.outcomes[0]
    thinnable(outcome.problem.family.name, tau, noise)
    most = min(8, len(fitted.table) // 5)
    refusals = {
        "it takes one outcome at a time": len(fitted.outcomes) > 1,
        "units differ from each other by design; fit one row for each unit": fitted.table.unit,
        "random effects differ by design; take them out": outcome.problem.formula.sides[
            "mu"
        ].random,
        "rows with these weights have no exact split": outcome.problem.weights is not None,
        "the fit did not converge": not outcome.estimates.convergence.converged,
        "noise must be one number": np.asarray(noise).ndim,
        "it needs at least ten rows": most < 2,
        f"classes must be a whole number from 2 to {most}, not {classes!r}": not (
            isinstance(classes, Integral) and 2 <= classes <= most
        ),
    }
    for cause in (cause for cause, applies in refusals.items() if applies):
        raise InputError(f"No thinned contrast: {cause}.")


def _within_classes(evidence: Evidence, hom: Hom, name: str, x: Array, prior: Array) -> float:
    """How the log of the noise parameter changes once each of HOM's classes has its own terms. The
    pooled one counts them as noise. One population gets a Fail too rarely to spoil the level."""
    table, family = evidence.table, get_family(evidence.family)
    membership = hom.membership if hom.verdict == Verdict.FAIL else None
    if membership is None or len(membership) != len(table.user_order()[0]):
        return 0.0
    chances, y, params = by_table_row(membership, table).to_numpy().T, evidence.y, evidence.params
    means = [params["mu"] + x @ _refit(family.name, y, params, x, prior, own)[0] for own in chances]

    def misfit(by: float) -> float:
        each = (family.logpdf(y, params | {"mu": mu, name: params[name] + by}) for mu in means)
        return -float(sum(map(np.dot, chances, each)))

    best = optimize.minimize_scalar(misfit, bounds=(-8, 8)).x
    used = min(len(chances) * np.sum(prior < 10 * prior.min()) / len(y), 0.5)
    return float(best + np.log1p(-used) * (-0.5 if name == "sigma" else 1))


def _noise_words(name: str, given: float | None, fitted: Array, within: float) -> str:
    if given is not None:
        return f"The {name} {words.number(given)} was given."
    value = words.number(float(np.exp(np.mean(fitted) + within)))
    if within:
        return f"The {name} {value} is that within the classes which HOM found."
    return (
        f"The {name} {value} is the one-population fit's. It counts any classes as noise and "
        "shrinks their difference, so pass noise= if it is known."
    )


def _refit(
    family: str, y: Array, params: Params, x: Array, prior: Array, weights: Any = 1.0
) -> tuple[Array, Array]:
    def working(shift: Array) -> tuple[Array, Array]:
        kind, moved = get_family(family), params | {"mu": params["mu"] + shift}
        return weights * kind.derivatives(y, moved)[0]["mu"], weights * kind.weight(moved)

    return scoring(x, prior, working, steps=30)


def _evidence_of(whole: Evidence, y: Array, params: Params, x: Array, prior: Array) -> Evidence:
    """The discovery part with its own fit, since the whole outcome's has seen the test part."""
    correction, _ = _refit(whole.family, y, params, x, prior)
    refitted = params | {"mu": params["mu"] + x @ correction}
    return replace(whole, y=y, params=refitted, offset=params["mu"] - whole.theta)


def _find(part: Evidence, classes: int, plan: Plan, seed: int) -> Array:
    """Labels from 0, rising with the mean residual."""
    present, labels = renumber(best_division(Sample.of(part), classes, plan.max_rows, seed))
    if len(present) < 2:
        raise InputError("No thinned contrast: the discovery part does not split into groups.")
    residuals = get_family(part.family).quantile_residuals(part.y, part.params)
    return np.argsort(np.argsort(mean_by(labels, residuals, len(present))))[labels]


def _test(
    family: str, y: Array, params: Params, labels: Array, terms: Array, prior: Array
) -> tuple[pd.DataFrame, float]:
    """Wald tests of the groups, adjusted for the model's terms, at the assumed dispersion."""
    others = int(labels.max())
    x = np.column_stack([labels[:, None] == np.arange(1, others + 1), terms])
    found, precision = _refit(family, y, params, x, np.append(np.full(others, prior.min()), prior))
    estimate, covariance = found[:others], np.linalg.inv(precision)[:others, :others]
    se = np.sqrt(np.diag(covariance))
    columns = {
        "estimate": estimate,
        "se": se,
        "lower": estimate + special.ndtri(0.025) * se,
        "upper": estimate + special.ndtri(0.975) * se,
        "pvalue": 2 * special.ndtr(-np.abs(estimate) / se),
    }
    statistic = estimate @ np.linalg.solve(covariance, estimate)
    names = [f"{number + 2} - 1" for number in range(others)]
    return pd.DataFrame(columns, names), float(special.chdtrc(others, statistic))
