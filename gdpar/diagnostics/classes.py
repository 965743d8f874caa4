"""The search for hidden classes: mixtures from several starts against the best single population."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from scipy.cluster import hierarchy

from gdpar.core.arrays import Array, standardise
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.dependence import of_deviations, over_time, over_units
from gdpar.diagnostics.mixture import Expectation, Fitter, Mixtures
from gdpar.diagnostics.sample import Sample
from gdpar.diagnostics.shapes import single_population

SEARCH_ROWS = 1500
# Two normal classes closer than this make one peak, which is one population of some shape.
LEAST_SEPARATION = 2.0
# Classes are hidden where both occur at the same covariates; if never, they are a step in the mean.
LEAST_OVERLAP = 0.08
WIDE_OVERLAP = 0.3
FEWEST_MEMBERS = 6
# No real population has exactly one of our single shapes. In a large sample a mixture must beat
# them by more than such an error of approximation, per row.
SHAPE_TOLERANCE = 0.002


@dataclass(frozen=True)
class Candidate:
    mixture: Mixtures
    """A batch of one."""
    found: Expectation
    distinct: bool
    """Whether its classes are large enough, and far enough apart, to be sub-populations."""
    separation: float
    gain: float = 0.0
    """In log likelihood over the best single population, allowing for dependence."""
    pvalue: float = 1.0
    inflation: float = 1.0

    @property
    def loglik(self) -> float:
        return float(self.found.loglik.sum())

    @property
    def extra(self) -> int:
        """Its parameters beyond the single population's, which spends three on its shape."""
        mixture = self.mixture
        return int((mixture.classes - 1) * (mixture.free.sum() + mixture.gated.sum() + 2) - 3)

    @property
    def bic_difference(self) -> float:
        return float(2 * self.gain - self.extra * np.log(self.found.loglik.size))

    @property
    def clarity(self) -> float:
        """BIC less the entropy of the memberships, so that no class is split to fit its shape."""
        membership = self.found.membership
        entropy = special.entr(membership / (membership.sum(axis=1) + 1e-300)).sum()
        return float(self.bic_difference - 0.7 * entropy / self.inflation)


def find_classes(bulk: Bulk, plan: Plan, floor: float, lumpy: bool) -> list[Candidate]:
    """Weighed candidates. `lumpy` says that the dip test saw several peaks."""
    whole = Fitter(bulk, floor)
    part = whole
    if len(bulk.sample) > 1.3 * SEARCH_ROWS:
        rows = np.linspace(0, len(bulk.sample) - 1, SEARCH_ROWS).astype(int)
        part = Fitter(bulk.rows(rows), floor)
    single, candidates = single_population(bulk), []
    for classes in range(2, plan.max_classes + 1):
        if classes > 2 and len(bulk.sample) < classes * 2 * FEWEST_MEMBERS:
            break
        fitted = [
            _finish(whole, part, mixture, single, plan) for mixture in _promising(part, classes)
        ]
        candidates += [_weigh(bulk, candidate, single) for candidate in fitted]
        best = max(candidates, key=lambda candidate: candidate.bic_difference)
        if classes > 2 and not (lumpy or (best.mixture.classes == classes and best.pvalue < 0.1)):
            break
    return candidates


def best_split(evidence: Evidence, classes: int, seed: int) -> Array:
    """The likeliest division of the rows into so many classes, however weak the case for it."""
    sample = Sample.of(evidence, np.random.default_rng(seed))
    bulk = Bulk.start(replace(sample, unit=None)).mended()
    fitter = Fitter(bulk)
    runs = [fitter.run(mixture, 30) for mixture in _promising(fitter, classes)]
    mixture, found = max(
        runs, key=lambda run: Candidate(*run, True, 0, run[1].loglik.sum()).bic_difference
    )
    labels = found.joint[0].argmax(axis=0)
    if np.bincount(labels, minlength=classes).min() < 2:
        return np.argsort(np.argsort(bulk.fit.z)) * classes // len(labels)
    return np.argsort(np.argsort(mixture.coef[0, :, 0]))[labels]


def _promising(fitter: Fitter, classes: int) -> list[Mixtures]:
    """After a few EM steps from every start, the best mixture of each structure."""
    labels, *structure = map(np.array, zip(*_starts(fitter.bulk, classes)))
    mixtures, found = fitter.run(fitter.start(labels, classes, *structure), 6)
    best = {np.array(structure)[:, s].tobytes(): s for s in np.argsort(found.loglik.sum(axis=1))}
    return [mixtures[[s]] for s in best.values()]


def _starts(bulk: Bulk, classes: int) -> list[tuple[Array, Array, Array, Array]]:
    """Labels, then the free, gating and dropped columns. All are deterministic."""
    sample, z = bulk.sample, np.clip(bulk.fit.z, -6, 6)
    column = np.arange(bulk.regression.x.shape[1])
    level, none = column == 0, column < 0
    if classes == 2:
        cuts = list(np.quantile(z, [[0.5], [0.15], [0.85]]))
    else:
        even = np.linspace(*np.quantile(z, [0.03, 0.97]), classes + 1)[1:-1]
        cuts = [np.quantile(z, np.arange(1, classes) / classes), even]
    starts = [(np.searchsorted(cut, z), level, none, none) for cut in cuts]
    if sample.plain == 1:
        return starts
    x = standardise(sample.x[:, 1 : sample.plain])
    if classes == 2:
        # Classes that differ in a slope show as residuals that fan out along that term.
        size = standardise(np.minimum(np.abs(bulk.linearised[0] / bulk.residual_sd), 5))
        j = int(np.argmax(np.maximum(np.abs(size @ standardise(np.abs(x))), np.abs(size @ x))))
        crossing = (z * x[:, j] > 0).astype(int)
        starts.append((crossing, level | (column == j + 1), none, none))
        if len(sample) > 20 * sample.plain:
            labels = crossing if sample.plain > 2 else starts[0][0]
            starts.append((labels, column < sample.plain, none, none))
    if classes <= 3 and len(sample) > 60:
        leading = np.argsort(-np.abs(bulk.fit.coef[1 : sample.plain]))[:2]
        gate = np.isin(column - 1, [*leading, *np.argsort(-np.abs(z**3 @ x))[:2]])
        outcome = standardise(bulk.fit.eta / bulk.residual_sd + z)
        labels = _cluster(np.column_stack([x[:, leading], outcome, z]), classes)
        starts.append((labels, level, gate, none))
        if bulk.repairs:  # classes that sit at different covariates bend the pooled mean
            repairs = (column >= sample.x.shape[1]) & (column < bulk.timeless)
            labels = _cluster(np.column_stack([x[:, leading], outcome]), classes)
            starts.append((labels, level, gate, repairs))
    return starts


def _cluster(points: Array, classes: int, most: int = 150) -> Array:
    """Ward's clusters of some of the points, extended to all by the nearest centre."""
    some = points[np.linspace(0, len(points) - 1, min(most, len(points))).astype(int)]
    labels = hierarchy.fcluster(hierarchy.ward(some), classes, "maxclust")
    centres = np.array([some[labels == label].mean(axis=0) for label in np.unique(labels)])
    return np.asarray((2 * points @ centres.T - (centres**2).sum(axis=1)).argmax(axis=1))


def _finish(whole: Fitter, part: Fitter, mixture: Mixtures, single: Array, plan: Plan) -> Candidate:
    """Run EM to its end, unless the mixture is too far behind to matter."""
    found = whole.expect(mixture)
    extra = Candidate(mixture, found, False, 0).extra
    if found.loglik.sum() - single.sum() > extra / 2 - 1 - 0.004 * len(single):
        mixture, found = part.run(mixture, 40)
        if whole is not part:
            mixture, found = whole.run(mixture, 4)
    pairs, sizes = whole.separations(found, 0), found.membership[0].sum(axis=1)
    hidden = [distance for distance, overlap in pairs if overlap >= LEAST_OVERLAP]
    large = sizes.min() >= max(plan.min_class_share * len(single), FEWEST_MEMBERS)
    # A gate can mimic one peak whose skew changes with the covariates, so it must show more.
    clear = max(hidden, default=0) >= LEAST_SEPARATION + 0.7 * mixture.gated.any()
    blurred = any(
        distance < LEAST_SEPARATION and overlap > WIDE_OVERLAP for distance, overlap in pairs
    )
    distinct = bool(large and clear and not blurred)
    return Candidate(mixture, found, distinct, max(hidden, default=0.0))


def _weigh(bulk: Bulk, candidate: Candidate, single: Array) -> Candidate:
    sample, mixture, n = bulk.sample, candidate.mixture, len(single)
    gains, inflation = candidate.found.loglik[0] - single, 1.0
    if gains.sum() > 2 and candidate.distinct:
        if bulk.regression.x.shape[1] > 1:
            # The single population may borrow the mixture's slopes, so only classes can win.
            slopes = np.exp(candidate.found.log_prior[0]).mean(axis=1) @ mixture.coef[0]
            eta = bulk.regression.x @ slopes
            borrowed = single_population(bulk, eta + np.mean(bulk.fit.eta - eta))
            gains = candidate.found.loglik[0] - max(single, borrowed, key=np.sum)
        centred = np.clip(gains - gains.mean(), -5, 5)
        if sample.time is not None and of_deviations(bulk.fit.z, sample.time).clear:
            inflation = over_time(centred, sample.time).factor
        if sample.unit is not None:
            inflation = max(inflation, over_units(centred, sample.unit).factor)
    gain = (float(gains.sum()) - SHAPE_TOLERANCE * max(n - 1000, 0)) / inflation
    pvalue = mixture_pvalue(gain, candidate, n, bulk.regression.x.shape[1])
    return replace(candidate, gain=gain, pvalue=pvalue, inflation=inflation)


def mixture_pvalue(gain: float, candidate: Candidate, rows: int, columns: int) -> float:
    """A chi-square tail, corrected for small samples and for the other structures tried.

    The likelihood ratio of a mixture has no standard distribution. With few rows for each
    column, the shared slopes too can tilt to make lumps, and so count toward the degrees of
    freedom. The constants bound the simulated distribution: see `benchmarks/mixture_null.py`.
    """
    tilt = (candidate.mixture.classes - 1) * (columns - 1) * min(6 * columns / rows, 1)
    tail = special.chdtrc(candidate.extra + 1 + tilt, max(2 * gain * max(1 - 4 / rows, 0), 0))
    share = 0.1 if candidate.extra else 0.5 if columns > 1 else 0.8
    return float(min(tail / share, 1))
