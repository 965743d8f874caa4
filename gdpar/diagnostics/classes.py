"""The search for hidden classes: mixtures from several starts against one population."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, standardise
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.dependence import of_deviations, over_time, over_units
from gdpar.diagnostics.mixture import Expectation, Fitter, Mixtures
from gdpar.diagnostics.sample import Sample
from gdpar.diagnostics.shapes import single_population
from gdpar.diagnostics.starts import mixture_starts

SEARCH_ROWS = 1500
# Two normal classes closer than this make hardly more than one peak.
LEAST_SEPARATION = 2.25
# Three or more components can tile any smooth shape, and a gate can mimic one peak whose skew
# changes with the covariates. Such mixtures must show more.
FLEXIBLE_SEPARATION = 2.7
# Classes are hidden where both occur at the same covariates; if never, they are a step in the mean.
LEAST_OVERLAP = 0.08
WIDE_OVERLAP = 0.3
CLEAN_GAP = 5.5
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
    def bic_difference(self) -> float:
        return float(2 * self.gain - self.mixture.extra * np.log(self.found.loglik.size))

    @property
    def clarity(self) -> float:
        """BIC less the entropy of the memberships, so that no class is split to fit its shape."""
        membership = self.found.membership
        entropy = special.entr(membership / (membership.sum(axis=1) + 1e-300)).sum()
        return float(self.bic_difference - 0.7 * entropy / self.inflation)


def find_classes(bulk: Bulk, plan: Plan, floor: float, lumpy: bool) -> list[Candidate]:
    """Weighed candidates. `lumpy` says that the dip test saw several peaks."""
    whole = part = Fitter(bulk, floor)
    single, n = single_population(bulk), len(bulk.sample)
    rows = np.linspace(0, n - 1, SEARCH_ROWS if n > 1.3 * SEARCH_ROWS else n).round().astype(int)
    if len(rows) < n:
        part = Fitter(bulk.rows(rows), floor)
    candidates: list[Candidate] = []
    for classes in range(2, max(min(plan.max_classes, n // (2 * FEWEST_MEMBERS)), 2) + 1):
        for mixture in _promising(part, classes, single[rows].sum()):
            mixture, found = _finish(whole, part, mixture, single[rows].sum())
            candidates.append(_weigh(bulk, _candidate(whole, mixture, found, plan), single))
        best = max(candidates, key=lambda candidate: candidate.bic_difference)
        # Three classes can hide from two, but not from every departure from the normal shape.
        departure = max(single.sum(), best.loglik) - bulk.robust_loglik(0.002).sum()
        unusual = classes == 2 and (bool(bulk.repairs) or departure > 3 + 0.002 * n)
        if not (lumpy or unusual or (best.mixture.classes == classes and best.pvalue < 0.3)):
            break
    return candidates


def best_split(evidence: Evidence, classes: int, seed: int) -> Array:
    """The likeliest division of the rows into so many classes, however weak the case for it."""
    sample = Sample.of(evidence, np.random.default_rng(seed))
    bulk = Bulk.start(replace(sample, unit=None)).mended()
    fitter = Fitter(bulk)
    runs = [fitter.run(mixture, 30) for mixture in _promising(fitter, classes)]
    price = np.log(len(sample)) / 2
    mixture, found = max(runs, key=lambda run: run[1].loglik.sum() - price * run[0].extra)
    labels = found.joint[0].argmax(axis=0)
    if np.bincount(labels, minlength=classes).min() < 2:
        return np.argsort(np.argsort(bulk.fit.z)) * classes // len(labels)
    return np.argsort(np.argsort(mixture.coef[0, :, 0]))[labels]


def _promising(fitter: Fitter, classes: int, single: float = -np.inf) -> list[Mixtures]:
    """After a few EM steps from every start, the best mixture of each structure."""
    labels, *structure = map(np.array, zip(*mixture_starts(fitter.bulk, classes)))
    mixtures, found = fitter.run(fitter.start(labels, classes, *structure), 5, single)
    best = {np.array(structure)[:, s].tobytes(): s for s in np.argsort(found.loglik.sum(axis=1))}
    return [mixtures[[s]] for s in best.values()]


def _finish(
    whole: Fitter, part: Fitter, mixture: Mixtures, single: float
) -> tuple[Mixtures, Expectation]:
    """Run EM to its end on the part, then briefly on all rows, unless it is too far behind."""
    margin = 1 + mixture.extra / 2 if whole is part else -2
    mixture, found = part.run(mixture, 40, single + margin)
    if whole is part:
        return mixture, found
    promising = found.loglik.sum() > single + margin + mixture.extra / 2
    return whole.run(mixture, 4 * promising)


def _candidate(fitter: Fitter, mixture: Mixtures, found: Expectation, plan: Plan) -> Candidate:
    pairs, sizes = fitter.separations(found, 0), found.membership[0].sum(axis=1)
    separation = max((gap for gap, overlap in pairs if overlap >= LEAST_OVERLAP), default=0.0)
    large = sizes.min() >= max(plan.min_class_share * found.loglik.size, FEWEST_MEMBERS)
    gated = mixture.gated.any()
    clear = separation >= (FLEXIBLE_SEPARATION if gated else LEAST_SEPARATION)
    least = FLEXIBLE_SEPARATION if mixture.classes > 2 and not gated else LEAST_SEPARATION
    blurred = any(gap < least and overlap > WIDE_OVERLAP for gap, overlap in pairs)
    # The highs and lows of a season or a slow wave come in runs, and one shades into the other.
    wave = min(gap for gap, _ in pairs) < CLEAN_GAP and _comes_in_runs(found, fitter.bulk.sample)
    return Candidate(mixture, found, bool(large and clear and not blurred and not wave), separation)


def _comes_in_runs(found: Expectation, sample: Sample) -> bool:
    if sample.time is None:
        return False
    level = standardise(found.membership[0].T @ found.eta[0].mean(axis=1))
    return bool(level[1:] @ level[:-1] > 0.5 * len(level))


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
    tail = special.chdtrc(
        candidate.mixture.extra + 1 + tilt, max(2 * gain * max(1 - 4 / rows, 0), 0)
    )
    share = 0.1 if candidate.mixture.extra else 0.5 if columns > 1 else 0.8
    return float(min(tail / share, 1))
