"""The search for classes, and the evidence and size of those that it finds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations

import diptest
import numpy as np
from scipy import special

from gdpar.core.arrays import Array
from gdpar.core.plan import Plan
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.alternative import WITHIN_REACH, alternative, finished
from gdpar.diagnostics.null.fit import fit_null, stiffened
from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.verdict import evidence_grade, size_grade
from gdpar.stats.clusters import k_means
from gdpar.stats.edges import flat_top_loglik, sharp_peak_loglik
from gdpar.stats.ranks import normal_scores


def dip_test(values: Array) -> tuple[float, float]:
    if len(values) < 4:
        return 0.0, 1.0
    statistic, pvalue = diptest.diptest(values[:: 1 + len(values) // 50_000])
    return float(statistic), float(pvalue)


def mixture_pvalue(gain: float, added: int, sample: Sample) -> float:
    """For a gain in log likelihood from so many more classes."""
    statistic = 2 * max(gain, 0) / bartlett_factor(sample)
    return float(special.chdtrc(added, statistic))


def bartlett_factor(sample: Sample) -> float:
    """How much larger the statistic runs with few individuals for each coefficient."""
    return 1 + thresholds.BARTLETT * (len(sample) - sample.spare) / sample.spare


@dataclass(frozen=True)
class Classes:
    """A mixture of classes, against the same model with one."""

    model: Model
    single: float
    """The score of the best account with one class."""
    inflation: float
    dip: tuple[float, float]
    tests: int
    """How many searches share the condition's error rate."""
    plan: Plan
    fewer: Classes | None = None
    """The best mixture with one class less, if that is two or more."""
    standing: float = np.inf
    """The grade of its fit against milder accounts of the data."""

    @property
    def gain(self) -> float:
        return (self.model.score - self.single) / self.inflation

    @property
    def mixture_pvalue(self) -> float:
        return mixture_pvalue(self.gain, self.model.classes - 1, self.model.sample)

    @property
    def pvalue(self) -> float:
        share = thresholds.DIP_SHARE
        return min(self.tests * min(self.mixture_pvalue / (1 - share), self.dip_pvalue / share), 1)

    @property
    def dip_pvalue(self) -> float:
        return float(self.dip[1] ** (1 / self.inflation))

    @property
    def shares(self) -> Array:
        return np.asarray(
            self.model.sample.mean(self.model.posterior.membership[: self.model.classes])
        )

    @property
    def separation(self) -> float:
        return min(self.separations.values())

    @cached_property
    def separations(self) -> dict[tuple[int, int], float]:
        """The root mean square gap, in sd, between each pair of classes where both occur."""
        found, sd = self.model.posterior, self.model.sd

        def between(a: int, b: int) -> float:
            both = (
                found.prior[a] * found.prior[b] / (found.prior[a] + found.prior[b] + 1e-300)
                + 1e-300
            )
            gaps = np.abs(found.centre[a] - found.centre[b]) / np.hypot(sd[a], sd[b]) * np.sqrt(2)
            # Lines that cross must part over many rows, not at a few far-out ones.
            gaps = np.minimum(gaps, 3 * np.average(gaps, weights=both))
            return float(np.sqrt(np.average(gaps**2, weights=both)))

        return {pair: between(*pair) for pair in combinations(range(self.model.classes), 2)}

    @property
    def overlap(self) -> float:
        """1 where the covariates say nothing of a row's class, and 0 where they decide it."""
        prior = self.model.posterior.prior[: self.model.classes]
        prior = prior / (prior.sum(axis=0) + 1e-300)
        share = prior.mean(axis=1)
        return float(np.min(np.mean(prior * (1 - prior), axis=1) / (share * (1 - share) + 1e-300)))

    @cached_property
    def grades(self) -> dict[str, float]:
        return {
            "standing": self.standing,
            "evidence": evidence_grade(self.pvalue, self.plan),
            "gain": thresholds.CLASS_GAIN_PER_ROW.grade(self.gain / self.model.sample.mass.sum()),
            "separation": thresholds.CLASS_SEPARATION.grade(self.separation),
            "share": size_grade(self.shares.min(), self.plan.min_class_share),
            # Classes that the covariates decide are just as well a jump in the mean: a Caution.
            "overlap": self.overlap / thresholds.CLASS_OVERLAP,
            # Enough classes can tile any one-peaked law, so three or more need other support.
            "peaks": self.fewer.support if self.fewer else np.inf,
        }

    @property
    def support(self) -> float:
        """The grade of the case for several peaks, from this mixture or from the dip."""
        return max(self.grade, evidence_grade(self.tests * self.dip_pvalue, self.plan))

    @property
    def grade(self) -> float:
        return min(self.grades.values())


def find_classes(
    base: Model, inflation: float, tests: int, plan: Plan, hint: Model | None = None
) -> list[Classes]:
    """The classes that each start leads to, beyond a `base` with one class and perhaps a subgroup.
    A further class is tried while there is a case for several, and kept if it clearly helps.
    The two components of a `hint` are one more start."""
    dip = dip_test(_deviations(base)[(base.posterior.labels == 0) & base.sample.representative])
    single, found = base.score + _edge_gain(base), []
    fewer: Classes | None = None
    for count in range(2, plan.max_classes + 1):
        rough = (
            Classes(m, single, inflation, dip, tests, plan, fewer)
            for m in divisions(base, count, hint)
        )
        new = [replace(c, model=finished(c.model)) if c.grade > WITHIN_REACH else c for c in rough]
        if fewer is not None:
            new = [
                c
                for c in new
                if mixture_pvalue(c.gain - fewer.gain, 1, base.sample) <= plan.fail_level
            ]
        elif base.constant("tail") < -thresholds.PRIOR_SD["tail"] and any(
            c.grade >= 0 for c in new
        ):
            new += [Classes(m, single, inflation, dip, tests, plan) for m in _by_width(base)]
        found += new
        if not new:
            break
        best = max(new, key=lambda c: c.gain)
        if fewer is not None and best.grade < 1:
            # Two of these may be one class, in a better division than the starts led to.
            kept, merged = min(best.separations, key=best.separations.__getitem__)
            labels = best.model.posterior.labels
            labels = np.where(labels == merged, kept, labels - (labels > merged))
            if (model := alternative(best.model, labels, count - 1, base.subgroup)) is not None:
                found.append(replace(fewer, model=finished(model)))
        if (fewer := best).support < 0:
            break
    return found


def _by_width(base: Model) -> Iterator[Model]:
    """The milder rival of classes under a sharp peak: rows that differ only in their noise."""
    size = np.abs(_deviations(base))
    labels = np.where(base.posterior.labels > 0, 2, size < np.quantile(size, 0.4))
    if (model := alternative(base, labels, 2, base.subgroup, width=-2.0)) is not None:
        yield finished(model)


def _edge_gain(model: Model) -> float:
    """What one class gains from errors with hard edges, like the uniform's or the exponential's.
    Two classes would otherwise fit those better than its law. Being rare, they pay a price."""
    values = _deviations(model)[(model.posterior.membership[0] > 0.5) & model.sample.representative]
    if len(values) < thresholds.FEWEST["spare"]:
        return 0.0
    prior = sum(
        (model.constant(name) / thresholds.PRIOR_SD[name]) ** 2 for name in ("skew", "tail")
    )
    own = model.posterior.law.exact(values).loglik.sum() - prior / 2
    edged = max(flat_top_loglik(values), sharp_peak_loglik(values))
    return max(edged - own - thresholds.EDGE_PRICE, 0.0)


def best_division(sample: Sample, count: int, most_rows: int, seed: int) -> Array:
    """The likeliest division of the rows into so many classes, however weak the case for it."""
    null = fit_null(sample.at_most(most_rows, seed), []).pruned()
    models = sorted(divisions(null, count), key=lambda model: -model.score)
    for labels in (model.on(sample).posterior.labels for model in models):
        if np.bincount(labels, minlength=count).min() > 1:
            return labels
    return np.argsort(np.argsort(_deviations(null.on(sample)))) * count // len(sample)


def _deviations(model: Model) -> Array:
    return Residuals.of(model).standardised


def divisions(base: Model, count: int, hint: Model | None = None) -> Iterator[Model]:
    """Mixtures of so many classes, one from each start."""
    members = base.posterior.labels > 0
    tried: list[Array] = []
    hinted = [(hint, hint.posterior.labels)] if hint and hint.components == count == 2 else []
    for start, labels in chain(_starts(base, count), hinted):
        if start is not hint and any(np.mean(labels == other) > 0.9 for other in tried):
            continue
        tried.append(labels)
        # The largest class comes first, so that the outcome's sign does not matter.
        labels = np.argsort(np.argsort(-np.bincount(labels[~members], minlength=count)))[labels]
        model = alternative(start, np.where(members, count, labels), count, base.subgroup)
        if model is not None:
            yield model


def _starts(base: Model, count: int) -> Iterator[tuple[Model, Array]]:
    """Classes by level; by the slope along which the residuals fan out, if they do; and by level
    about the user's own terms, since the smooths bend towards classes that lean on a covariate."""
    residuals, x, reach = Residuals.of(base), base.sample.plain, 2 * thresholds.OUTLYING

    def by_level(deviations: Array) -> Array:
        return k_means(np.clip(deviations, -reach, reach)[:, None], count)

    yield base, by_level(residuals.standardised)
    if count == 2 and abs(skew := base.constant("skew")) > 0.25:
        outward = np.sign(skew) * residuals.standardised
        yield base, 1 * (outward > np.quantile(outward, 0.85))
    if x.shape[1] and count == 2:
        size = normal_scores(np.abs(residuals.working))
        fans = [size @ normal_scores(np.abs(column)) / np.sqrt(len(x)) for column in x.T]
        if max(fans) > thresholds.OUTLYING:
            yield base, 1 * (residuals.standardised * x[:, np.argmax(fans)] > 0)
    bends = base.effect("mu", [term for term in base.terms["mu"] if term.ridge is None])
    if not base.subgroup and np.std(bends / residuals.scale) > 0.3:
        stiff = stiffened(base)
        yield stiff, by_level(_deviations(stiff))
