"""Among many groups, a quick look at each, so that the battery runs only where something stirs.

A group is followed up at the p-value of a Caution. A Fail among a hundred groups needs one a
thousand times smaller, so the screen costs the top verdict next to no power.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special, stats

from gdpar.core.arrays import Array, standardise
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.fit import fit_null
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.parts import ROWS_PER_TERM, rows_by_code
from gdpar.diagnostics.reg.evidence import scan_tests
from gdpar.stats.dependence import over_time
from gdpar.stats.ranks import normal_scores
from gdpar.stats.scores import Scores
from gdpar.stats.whitening import Whitening

MOST_UNSCREENED = 50
MOST_ROWS = 2_000
"""A larger group is always examined. Its battery costs little beside its rows."""
STRONG_CORRELATION = 0.5
"""From here, serial correlation may be a wandering level, or many breaks."""


def quiet_groups(together: Evidence, plan: Plan, seed: int) -> list[list[int]]:
    """The codes of the groups in which nothing stirs, in sets of like size, the quietest first.
    `together` has the groups' differences in its offset."""
    table = together.table
    plain = not (together.groupings or table.unit or table.mass is not None)
    if len(table.group or ()) <= MOST_UNSCREENED or not plain or plan.rules == "literal":
        return []
    kinds: dict[tuple[int, ...], list[int]] = {}
    looks = _looks(together, Sample.of(together, plan.max_rows), plan, seed)
    for code, pvalue, kind in sorted(looks, key=lambda look: -look[1]):
        if pvalue > plan.alpha:
            kinds.setdefault(kind, []).append(code)
    return list(kinds.values())


def _looks(
    together: Evidence, whole: Sample, plan: Plan, seed: int
) -> Iterator[tuple[int, float, tuple[int, ...]]]:
    """Each group's corrected p-value, and all that sets what its battery could see."""
    assert together.table.group is not None
    if not whole.large_enough:
        return
    null = fit_null(whole.at_most(plan.max_rows, seed), [])
    if not np.isfinite(null.score) or null.exact:
        return
    deviations = Residuals.of(null.pruned().on(whole)).standardised
    groups = rows_by_code(together.table.group.codes[whole.rows])
    looked = {k: rows for k, rows in enumerate(groups) if 2 < len(rows) <= MOST_ROWS}
    designs = {code: _design(whole.plain[rows]) for code, rows in looked.items()}
    for code, rows in looked.items():
        deviations[rows] = _own_deviations(deviations[rows], designs[code])
    # By their ranks among all rows, so that a skew or a tail that all groups share stirs nothing.
    scores = normal_scores(deviations)
    for code, rows in looked.items():
        own, covariates = standardise(scores[rows]), whole.covariates.scores[rows]
        varying = covariates[:, np.ptp(covariates, axis=0) > 0]
        pvalues, times = [_of_shape(own), _of_covariates(own, varying)], 1
        if whole.time is not None and whole.at is not None:
            time = np.unique(whole.time[rows], return_inverse=True)[1]
            pvalues.append(_over_time(own, designs[code], time, whole.at[rows], plan))
            times = time[-1] + 1
        counts = [len(rows), times, len(np.unique(together.y[whole.rows[rows]]))]
        sizes = np.log(counts) // np.log([1.25, 1.5, 2])
        enough = len(rows) >= thresholds.FEWEST["individuals"]
        kind = (*sizes.astype(int).tolist(), enough, bool(varying.size))
        yield code, len(pvalues) * min(pvalues), kind


def _design(plain: Array) -> Array:
    """The constant and, as in the group's own battery, the slopes if it has the rows for them."""
    refitted = len(plain) >= ROWS_PER_TERM * (1 + plain.shape[1])
    return np.column_stack([np.ones(len(plain)), plain[:, (np.ptp(plain, axis=0) > 0) & refitted]])


def _own_deviations(deviations: Array, x: Array) -> Array:
    """From the group's own level and slopes, in its own spread. Wild rows move none of these."""
    deviations = deviations - np.median(deviations)
    reach = 3 * thresholds.OUTLYING * np.median(np.abs(deviations))
    left = deviations - x @ np.linalg.lstsq(x, np.clip(deviations, -reach, reach))[0]
    return np.asarray(left / (np.minimum(np.abs(left), reach).mean() + 1e-300))


def _of_shape(scores: Array) -> float:
    """Classes and subgroups both leave the scores other than normal (Shapiro and Wilk, 1965)."""
    return float(stats.shapiro(scores).pvalue) if np.ptp(scores) else 0.0


def _of_covariates(scores: Array, covariates: Array) -> float:
    """Whether the scores' size goes with a covariate, or the scores bend with one."""
    if not covariates.size:
        return 1.0
    z = standardise(covariates)
    squares, size = standardise(z**2), standardise(scores**2)
    sums = np.concatenate([size @ z, size @ squares, scores @ squares]) / np.sqrt(len(z))
    return float(2 * len(sums) * special.ndtr(-np.abs(sums).max()))


def _over_time(scores: Array, x: Array, time: Array, at: Array, plan: Plan) -> float:
    """REG's own scans, without the course that it would trace."""
    serial = over_time(scores, time, plan.alpha)
    if serial.correlation > STRONG_CORRELATION and serial.serial < plan.alpha:
        return 0.0
    width, whiten = x.shape[1], Whitening(np.ones(len(x)), None, None)
    shortest = thresholds.SHORTEST_REGIME
    own = Scores(scores, x, whiten, np.zeros(width), tuple(range(width)), time, at, shortest)
    return min((test.corrected for test in scan_tests(own, plan)), default=1.0)
