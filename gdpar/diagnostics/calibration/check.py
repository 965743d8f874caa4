"""How far the predictions miss, how surely, and whether that matters."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gdpar.core.arrays import Array, whole_spread
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.calibration.forecast import Forecast
from gdpar.diagnostics.calibration.segments import Rule, worst_segment
from gdpar.diagnostics.verdict import evidence_grade, size_grade
from gdpar.stats.intervals import critical_value
from gdpar.stats.ranks import normal_scores

LOGISTIC_SD = np.pi / np.sqrt(3)
"""A log odds ratio over this is a difference in sd (Chinn, 2000)."""


@dataclass(frozen=True)
class Miss:
    estimate: float
    se: float
    df: float
    pvalue: float
    tries: int
    """How many tests share the error rate."""
    size: float
    """In residual standard deviations."""

    @property
    def corrected(self) -> float:
        return min(self.pvalue * self.tries, 1.0)


@dataclass(frozen=True)
class Misses:
    forecast: Forecast
    sd: float
    overall: Miss
    """The mean outcome less the mean prediction."""
    slope: Miss | None
    """The slope of the outcomes on the predictions, less one. None if those are all alike."""
    local: Miss | None
    """The same difference in the worst segment, beyond the overall one."""
    rules: tuple[Rule, ...]
    members: Array | None

    @classmethod
    def of(cls, evidence: Evidence, plan: Plan) -> Misses:
        forecast = Forecast.of(evidence)
        mean, miss = forecast.mean, forecast.miss
        actual, expected = mean(forecast.actual), mean(forecast.expected)
        deviation = forecast.expected - expected
        residual = beyond = miss - (actual - expected)
        whole, reach = np.sqrt(mean((forecast.actual - actual) ** 2)), np.sqrt(mean(deviation**2))
        contrasts, estimates = {"overall": np.ones(len(miss))}, [actual - expected]
        if reach > 1e-9 * whole:
            # Ranks as the instrument, so that a few far predictions cannot set the slope.
            scores = normal_scores((deviation / reach).round(9))
            scores = scores - mean(scores)
            contrasts["slope"] = scores / mean(scores * deviation)
            estimates.append(mean(contrasts["slope"] * miss))
            residual = residual - estimates[-1] * deviation
            reach = mean(scores * deviation) / np.sqrt(mean(scores**2))
        sd = float(max(np.sqrt(mean(residual**2)), thresholds.WHOLE_SPREAD * whole))

        def size(actual: float, expected: float) -> float:
            """Beside the sd of a rare event, even a doubled risk is small, so its ratio counts."""
            ratio = forecast.log_ratio(actual, expected) / LOGISTIC_SD
            return max(abs(actual - expected) / sd, abs(ratio))

        sizes = [size(actual, expected), *(abs(e) * reach / sd for e in estimates[1:])]
        tries, frame, members = [len(sizes)] * len(sizes), evidence.covariate_frame, None
        if search := worst_segment(forecast, frame, beyond, plan.max_rows):
            members = np.all([rule.on(frame) for rule in search.rules], axis=0)
            contrasts["local"] = members / mean(members)
            estimates.append(mean(contrasts["local"] * beyond))
            there = forecast.within(members)[0]
            sizes.append(size(there, there - estimates[-1]))
            tries.append(search.tries)
        found = forecast.tested([*contrasts.values()], np.array(estimates), residual)
        columns = estimates, found.se.tolist(), found.df.tolist(), found.pvalue.tolist()
        misses = dict(zip(contrasts, map(Miss, *columns, tries, sizes)))
        parts = misses["overall"], misses.get("slope"), misses.get("local")
        return cls(forecast, sd, *parts, search.rules if search else (), members)

    def grades(self, plan: Plan) -> tuple[float, float]:
        """Of the overall miss, and of the slope."""
        overall, slope = self.overall, self.slope
        return (
            min(evidence_grade(overall.corrected, plan), size_grade(overall.size, plan.min_size)),
            min(evidence_grade(slope.corrected, plan), thresholds.SLOPE_MISS.grade(slope.size))
            if slope
            else -np.inf,
        )

    def detectable(self, plan: Plan) -> float:
        """The overall miss that would Fail four times in five, in sd."""
        se = self.overall.se / self.sd
        clear = critical_value(self.overall.df, 1 - plan.fail_level / self.overall.tries) * se
        return float(max(clear, plan.min_size) + special.ndtri(thresholds.POWER) * se)

    def only_obvious(self, plan: Plan) -> bool:
        """One absurd outcome makes the sd meaningless, so this goes by the other rows' spread."""
        actual = self.forecast.actual
        usual = (
            self.sd if self.forecast.link == "logit" else whole_spread(actual - np.median(actual))
        )
        return self.detectable(plan) * self.sd > thresholds.OBVIOUS["shift"] * usual
