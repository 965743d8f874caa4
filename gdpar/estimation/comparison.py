"""Whether the more flexible of two fits to the same rows found real structure."""

from dataclasses import dataclass, field
from numbers import Integral

import numpy as np

from gdpar.core.arrays import Array, Params, renumber
from gdpar.core.comparison import COVERAGE_TOLERANCE, Contender, Steps
from gdpar.core.errors import InputError
from gdpar.core.threads import one_thread
from gdpar.estimation.cross_validation import folds_of, hold_out, unpredictable
from gdpar.estimation.fitted import Fitted, FittedOutcome
from gdpar.paths.hyper.stability import SEED_RATIO, component_name
from gdpar.paths.progress import progress

LEVELS = (0.95, 0.8, 0.5)


@dataclass
class _Side:
    """One fit, seen through a row order that the two share."""

    fitted: Fitted
    rows: Array
    """Its own table row at each place of the shared order."""
    scores: list[Array] = field(default_factory=list)
    levels: list[Array] = field(default_factory=list)
    failures: int = 0

    @property
    def outcomes(self) -> list[FittedOutcome]:
        return sorted(self.fitted.outcomes, key=lambda outcome: outcome.problem.formula.name)

    def unpredictable(self, held: Array) -> Array:
        own = np.zeros(len(held), bool)
        own[self.rows[held]] = True
        return np.any([unpredictable(o.problem, own) for o in self.outcomes], axis=0)[self.rows]

    def score(self, held: Array, shares: Array) -> None:
        found = [
            hold_out(o, self.fitted.spec, self.rows[held], shares[held]) for o in self.outcomes
        ]
        self.scores.append(np.sum([part.log_score for part in found], axis=0))
        self.levels.append(np.array([part.level for part in found]))
        self.failures += sum(not part.converged for part in found)

    def contender(self, individual: Array) -> Contender:
        """With several outcomes, the coverage is that of the worst."""
        distance, coverage, calibrated = np.abs(np.hstack(self.levels) - 0.5), {}, True
        for level in LEVELS:
            inside = max(distance <= level / 2, key=lambda own: abs(own.mean() - level))
            coverage[level] = float(inside.mean())
            # In a small sample, chance alone would often pass the tolerance.
            chance = max(se_of_mean(inside, individual), np.sqrt(level * (1 - level) / len(inside)))
            calibrated &= bool(abs(inside.mean() - level) <= max(COVERAGE_TOLERANCE, 2.5 * chance))
        spec = self.fitted.spec
        return Contender(
            path=spec.path,
            model=f"{'; '.join(spec.formulas)} ({', '.join(spec.families)})",
            log_score=float(np.concatenate(self.scores).mean()),
            coverage=coverage,
            calibrated=calibrated,
            failed_refits=self.failures,
        )

    def components(self) -> dict[str, tuple[Array, float]]:
        """Each AMM component's part of Delta, and the sd against which to measure it."""
        found = {}
        for outcome in self.outcomes:
            problem = outcome.problem
            weight = np.mean(problem.family.weight(problem.rows.params(outcome.theta)))
            for name in problem.designs:
                noise = float(weight**-0.5) if name == "mu" else 1.0
                for kind, part in outcome.estimates.components(problem, problem.rows, name).items():
                    found[self.label(outcome, component_name(name, kind))] = part[self.rows], noise
        return found

    def label(self, outcome: FittedOutcome, component: str) -> str:
        several = len(self.outcomes) > 1
        return f"{outcome.problem.formula.name}:{component}" if several else component


def compare_fitted(a: Fitted, b: Fitted, folds: int) -> Steps:
    baseline, flexible = _sides(a.of_individuals(), b.of_individuals())
    table, rng = flexible.fitted.table, np.random.default_rng(flexible.fitted.spec.seed)
    if not isinstance(folds, Integral) or not 2 <= folds <= len(table) // 2:
        raise InputError(f"folds must be from 2 to {len(table) // 2:,}, not {folds!r}.")
    by_units = flexible if table.unit or not baseline.fitted.table.unit else baseline
    fixed = any(side.fitted.has_fixed_units for side in (flexible, baseline))
    unit, fold = by_units.fitted.table.unit, folds_of(by_units.fitted, folds, rng, fixed)
    fold = fold[by_units.rows]
    shares, scored = rng.random(len(table)), []
    with one_thread(), progress("Cross-validating") as advance:
        for number in range(folds):
            held = fold == number
            held &= ~(flexible.unpredictable(held) | baseline.unpredictable(held))
            if held.any():
                scored.append(np.flatnonzero(held))
                flexible.score(held, shares)
                baseline.score(held, shares)
            advance(number + 1, folds)
    if len(scored) < 2:
        raise InputError("Too few rows can be held out: the terms need nearly all of them.")
    rows = np.concatenate(scored)
    individual = renumber(unit.codes[by_units.rows[rows]] if unit else rows)[1]
    gains = [own - other for own, other in zip(flexible.scores, baseline.scores)]
    records = [(outcome, outcome.estimates.convergence) for outcome in flexible.outcomes]
    ratios = [record.details[SEED_RATIO] for _, record in records if SEED_RATIO in record.details]
    return Steps(
        flexible=flexible.contender(individual),
        baseline=baseline.contender(individual),
        seed_ratio=max(ratios, default=None),
        gain=float(np.concatenate(gains).mean()),
        gain_se=se_of_mean(np.concatenate(gains), individual),
        folds_won=sum(int(gain.mean() > 0) for gain in gains),
        folds=len(gains),
        rows=len(rows),
        differences=_differences(flexible.components(), baseline.components()),
        dormant=[flexible.label(o, name) for o, record in records for name in record.dormant],
    )


def _flexibility(fitted: Fitted) -> tuple[object, ...]:
    """A network outranks any formula. The last entries only make the order of arguments moot."""
    groupings = (own for outcome in fitted.outcomes for own in outcome.problem.rows.groupings)
    size = sum(len(outcome.penalty) for outcome in fitted.outcomes)
    size += sum(own.size - 1 if own.fixed else own.width for own in groupings)
    spec = fitted.spec
    return spec.path == "hyper", size, spec.path == "bayes", repr(spec)


def _sides(a: Fitted, b: Fitted) -> tuple[_Side, _Side]:
    """The baseline and the flexible fit, in the flexible one's row order."""
    simple, rich = sorted([a, b], key=_flexibility)
    ours, theirs = (np.argsort(fit.table.position, kind="stable") for fit in (rich, simple))
    if not np.array_equal(rich.table.position[ours], simple.table.position[theirs]):
        raise InputError(
            f"The fits must use the same rows, but do not ({len(a.table):,} and {len(b.table):,} "
            "rows). Drop the rows with a gap in either formula's columns, and fit both again."
        )
    sides = _Side(simple, theirs[np.argsort(ours)]), _Side(rich, np.arange(len(ours)))
    values = [[outcome.problem.y[side.rows] for outcome in side.outcomes] for side in sides]
    if not np.array_equal(values[0], values[1]):
        raise InputError("The fits must model the same outcome, in the same rows and units.")
    for pair in zip(*(side.outcomes for side in sides)):
        if len({outcome.problem.family.discrete for outcome in pair}) > 1:
            raise InputError("A discrete family's log score cannot be set against a density's.")
        kinds = (
            [o.problem.formula.censoring for o in pair],
            [o.problem.family.has_zeros for o in pair],
        )
        if any(first != second for first, second in kinds):
            raise InputError(
                "The log scores differ in kind: censor both fits alike, and give both a "
                "chance of zero or neither."
            )
        for record in (outcome.estimates.convergence for outcome in pair):
            if not record.converged:
                raise InputError(f"A fit that failed cannot be compared: {record.finding}.")
    return sides


def se_of_mean(values: Array, individual: Array) -> float:
    """Of the mean over rows, where only the individuals are independent."""
    totals = np.bincount(individual, values - values.mean())
    return float(np.sqrt(totals @ totals * len(totals) / max(len(totals) - 1, 1)) / len(values))


def _differences(flexible: Params, baseline: Params) -> dict[str, float]:
    both = flexible | baseline
    return {
        name: float(np.std(flexible.get(name, (0,))[0] - baseline.get(name, (0,))[0]) / noise)
        for name, (_, noise) in both.items()
    }
