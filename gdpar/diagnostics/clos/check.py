"""The search for a foreign subgroup, and the test of the extremes' covariates."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
from scipy import special
from scipy.spatial import distance

from gdpar.core.arrays import Array, mean_by
from gdpar.core.plan import Plan
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.clos.starts import starts
from gdpar.diagnostics.null.alternative import WITHIN_REACH, alternative, finished
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.null.terms import Term
from gdpar.diagnostics.verdict import evidence_grade, size_grade
from gdpar.diagnostics.views import View
from gdpar.stats.dependence import over_time
from gdpar.stats.mmd import Comparison, Permuted


@dataclass(frozen=True)
class Subgroup:
    """A model with a subgroup, against the same model without."""

    model: Model
    base: Model
    inflation: float
    standing: float = np.inf
    """The grade of its fit against milder accounts of the data."""

    @property
    def gain(self) -> float:
        return (self.model.score - self.base.score) / self.inflation

    @property
    def membership(self) -> Array:
        return np.asarray(self.model.posterior.membership[-1] + 1e-300)

    @property
    def members(self) -> Array:
        return np.asarray(self.model.posterior.membership[-1] > 0.5)

    @cached_property
    def distance(self) -> float:
        """From the nearest class, in sd, with its sign. A subgroup that is wider than the bulk is
        measured by their pooled spread, so that a long tail does not pass for a peak."""
        centre, sd = self.model.posterior.centre, self.model.sd
        pooled = np.maximum(sd[:-1], (sd[:-1] + sd[-1]) / 2)
        own = centre[-1]
        if (edges := self.model.sample.outcome.edges) is not None:
            # Outcomes in a heap show that the subgroup lies beyond its edge, but not how far.
            own = np.where(np.isinf(edges[:, 1]), np.minimum(own, edges[:, 0] + sd[-1]), own)
            own = np.where(np.isinf(edges[:, 0]), np.maximum(own, edges[:, 1] - sd[-1]), own)
        gaps = np.average((own - centre[:-1]) / pooled, axis=1, weights=self.membership)
        return float(gaps[np.abs(gaps).argmin()])

    @property
    def extrapolation(self) -> float:
        """The standard error, in sd, of the bulk's mean at the members' covariates. It is large
        where no ordinary rows share them."""
        assert self.model.solution is not None
        x = np.append(1, np.average(self.model.design("mu"), axis=0, weights=self.membership))
        variance = x @ self.model.solution.covariance[: len(x), : len(x)] @ x
        return float(
            np.sqrt(max(variance, 0)) / np.average(self.model.sd[0], weights=self.membership)
        )

    @property
    def profile(self) -> float:
        """The shift in one normal covariate, in sd, that would tell as much about membership."""
        prior, sample = self.model.posterior.prior[-1] + 1e-300, self.model.sample
        divergence = np.average(
            np.log(prior / sample.mean(prior)), weights=self.membership * sample.mass
        )
        return float(np.sqrt(2 * max(divergence, 0)))

    @property
    def overlap(self) -> float:
        """The share of ordinary rows among those with the members' covariates."""
        return float(np.average(1 - self.model.posterior.prior[-1], weights=self.membership))

    @property
    def remoteness(self) -> float:
        """How far a typical member's covariates lie from the nearest ordinary row's, in sd."""
        x, members = self.model.sample.covariates.x, self.members
        if not 0 < members.sum() < len(x) - 1:
            return np.inf
        x = x / (x[~members].std(axis=0) + 1e-9 * x.std(axis=0) + 1e-300)
        some = x[members][:: 1 + members.sum() // 100]
        return float(np.median(distance.cdist(some, x[~members]).min(axis=1)))

    @cached_property
    def grades(self) -> dict[str, float]:
        fewest = fewest_members(len(self.membership))
        return {
            "standing": self.standing,
            "gain": thresholds.SUBGROUP_GAIN.grade(self.gain),
            "distance": thresholds.SUBGROUP_DISTANCE.grade(abs(self.distance) - self.extrapolation),
            "profile": thresholds.SUBGROUP_PROFILE.grade(self.profile),
            "share": thresholds.SUBGROUP_SHARE.grade(self.model.sample.mean(self.membership)),
            "members": size_grade(min(self.membership.sum(), self.members.sum()), fewest),
            # Rows that the covariates cut off from a continuum are just as well a jump in the mean.
            "foreign": max(
                self.overlap / thresholds.CLASS_OVERLAP,
                self.remoteness / thresholds.SUBGROUP_PROFILE.fail,
            ),
        }

    @property
    def grade(self) -> float:
        return min(self.grades.values())


def fewest_members(individuals: int) -> float:
    count, share = thresholds.FEWEST_MEMBERS
    return max(count, share * individuals)


def find_subgroups(base: Model, inflation: float) -> list[Subgroup]:
    """The subgroup beyond the classes of `base` that each start leads to."""
    found = []
    for start, members in starts(base):
        labels = np.where(members, base.classes, base.posterior.labels)
        if (model := alternative(start, labels, base.classes, True)) is not None:
            rough = Subgroup(model, base, inflation)
            found.append(
                replace(rough, model=finished(model)) if rough.grade > WITHIN_REACH else rough
            )
    return found


def with_bend(subgroup: Subgroup) -> Model | None:
    """The subgroup's milder rival: one population whose mean turns sharply where the members
    begin. The null model's smooths bend evenly, so they pay dearly for one such corner."""
    base, model, members = subgroup.base, subgroup.model, subgroup.members
    sample, continuous = base.sample, [v for v in base.variables if v.continuous]
    if base.components > 1 or not continuous or not members.any():
        return None
    variable = max(continuous, key=lambda v: abs(v.scores(sample)[members].mean()))
    side = np.sign(variable.scores(sample)[members].mean())
    z, residual = side * variable.scores(sample), sample.outcome.value - model.params["mu"]
    knots = np.median(z[members]) - np.linspace(0, 1.5, 16)
    hinges = np.maximum(z - knots, 0)
    knot = knots[np.argmax((residual @ hinges) ** 2 / (np.sum(hinges**2, axis=0) + 1e-300))]
    term = Term("curvature", lambda s: np.maximum(side * variable.scores(s) - knot, 0))
    coef = base.coef | {key: value for key, value in model.coef.items() if key[0] == "mu"}
    terms = base.terms | {"mu": [*base.terms["mu"], term]}
    return replace(
        base, terms=terms, coef=coef, penalty=model.penalty | {("mu", term): np.ones(1)}
    ).fit()


@dataclass(frozen=True)
class Tail:
    """What CLOS found among the individuals of one view."""

    view: View
    model: Model
    """The model whose bulk the extremes are measured from."""
    subgroup: Subgroup | None
    extremes: Array
    permuted: Permuted
    pvalue: float
    grade: float


def examine_tail(
    view: View, base: Model, subgroup: Subgroup | None, tests: int, level: float, plan: Plan
) -> Tail:
    """`tests` share the condition's error rate, and `level` is the p-value that a Fail needs."""
    subgroup = subgroup if subgroup and subgroup.grade >= 0 else None
    model = subgroup.model if subgroup else base
    residuals = Residuals.of(model, subgroup=False)
    scores = residuals.law.exact(residuals.standardised).normal_score
    order, cluster = _sequence(view, scores, plan)
    scores, covariates = scores[order], model.sample.covariates
    extremes = np.argsort(-np.abs(scores), kind="stable")[: extremes_among(len(scores), plan)]
    sets = {"extremes": np.isin(np.arange(len(order)), extremes) * 1.0}
    if subgroup:  # it may be far smaller or larger than the extremes
        # Each row's chance of being a member, going by its deviation alone.
        gap, share = (
            min(abs(subgroup.distance), 2 * thresholds.OUTLYING),
            subgroup.membership.mean(),
        )
        outward = np.sign(subgroup.distance) * residuals.standardised[order] / residuals.law.spread
        sets["outliers"] = special.expit(
            gap * (outward - abs(subgroup.distance) / 2) + special.logit(share)
        )
    levels = tuple(p / tests for p in (plan.alpha, plan.fail_level, level)) if subgroup else ()
    comparison = Comparison(covariates.scores[order], covariates.continuous, cluster)
    permuted = comparison.test(sets, plan.permutations, levels)
    pvalue = min(tests * permuted.pvalue, 1.0)
    grade = min(subgroup.grade, evidence_grade(pvalue, plan)) if subgroup else -np.inf
    return Tail(
        view,
        model,
        subgroup,
        np.isin(np.arange(len(order)), order[extremes]),
        permuted,
        pvalue,
        grade,
    )


def extremes_among(individuals: int, plan: Plan) -> int:
    return ceil(max(plan.rho * individuals, thresholds.FEWEST_MEMBERS[0]))


def _sequence(view: View, scores: Array, plan: Plan) -> tuple[Array, Array | None]:
    """An order that the data fix, and in it any clusters. Extremes of one unit, or close in time
    under serial correlation, are drawn together."""
    size, time = np.abs(scores).round(6), view.null.sample.time
    if view.cluster is not None:
        typical = mean_by(view.cluster, size, view.cluster.max() + 1)[view.cluster]
        order = np.lexsort([size, view.cluster, typical.round(6)])
        return order, np.cumsum(np.diff(view.cluster[order], prepend=-1) != 0)
    if time is not None:
        clipped = np.clip(scores, -thresholds.OUTLYING, thresholds.OUTLYING)
        inflation = over_time(clipped - clipped.mean(), time, plan.fail_level)
        if min(inflation.serial, inflation.shocks) < plan.fail_level:
            order = np.lexsort([size, time])
            memory = 2 / (1 - max(inflation.correlation, 0))
            return order, np.cumsum(np.diff(time, prepend=0) > 0) / memory
    return np.argsort(size, kind="stable"), None
