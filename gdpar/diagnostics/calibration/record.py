"""Calibration's verdict, in figures and words."""

import numpy as np

from gdpar.core import words
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan
from gdpar.core.records import Calibration, Estimate, Note, Segment, Test, Verdict
from gdpar.core.traces import CalibrationTrace
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.calibration.check import Miss, Misses
from gdpar.diagnostics.calibration.forecast import Forecast
from gdpar.diagnostics.verdict import not_assessed, verdict_of
from gdpar.model.families import get_family
from gdpar.stats.intervals import critical_value

BINS, FEWEST_IN_A_BIN = 10, 20


def calibration_of(evidence: Evidence, plan: Plan) -> tuple[Calibration, list[Note]]:
    if evidence.unit_effects is not None:
        reason = "the random effects were fitted to these rows, and take up any miss"
        return not_assessed(Calibration, reason), []
    outside = evidence.outside
    basis = outside.basis if outside else "out of fold" if evidence.flexible else "own rows"
    if evidence.table.total < thresholds.FEWEST["spare"]:
        return not_assessed(Calibration, "too few rows").but(basis=basis), []
    misses = Misses.of(evidence, plan)
    record = _figures(misses).but(basis=basis)
    link = get_family(evidence.family).link
    scale = f" ({link} scale)" * (misses.forecast.linked and link != "identity")
    overall, slope = misses.grades(plan)
    verdict, in_slope = verdict_of(max(overall, slope)), min(slope, 1) > min(max(overall, 0), 1)
    # gdpar's own terms get a note that names the fix.
    notes = _notes(misses, record, plan, scale) if outside or evidence.flexible else []
    if verdict == Verdict.PASS and misses.only_obvious(plan):
        reason = "the outcomes' mean is too uncertain to show any but an obvious miss"
        return record.but(verdict=Verdict.NOT_ASSESSED, finding=reason), []
    if verdict == Verdict.PASS:
        least = misses.detectable(plan)
        tilt = f", slope {record.slope.estimate:.2f}" if record.slope else ""
        finding = f"{_means(record, misses)}{scale}{tilt}; would detect a miss of {least:.2g} sd"
        return record.but(finding=finding, detectable=least), notes
    found = misses.slope if in_slope and misses.slope else misses.overall
    finding = _tilt(record) if in_slope else f"{_means(record, misses)}{scale}"
    finding += f", {words.pvalue(found.corrected)}"
    cause = outside.aim if outside else ""
    if not cause and not in_slope and basis in ("as given", "held out"):
        cause = _like_medians(misses.forecast)
    return record.but(
        verdict=verdict,
        finding=finding + f"; {cause}" * bool(cause),
        pvalue=found.corrected,
        size=found.size,
        remedy=_remedy(evidence, in_slope),
    ), []


def _figures(misses: Misses) -> Calibration:
    forecast, slope, segment = misses.forecast, None, None
    if own := misses.slope:
        value, reach = 1 + own.estimate, critical_value(own.df, 0.95) * own.se
        slope = Estimate(estimate=value, se=own.se, lower=value - reach, upper=value + reach)
    if misses.local and misses.members is not None:
        actual, expected = forecast.within(misses.members)
        counts = forecast.table.counts
        segment = Segment(
            rule=" and ".join(map(str, misses.rules)),
            rows=int(misses.members.sum() if counts is None else counts @ misses.members),
            actual=actual,
            expected=expected,
            size=misses.local.size,
            pvalue=misses.local.corrected,
        )
    named = {"overall": misses.overall, "slope": misses.slope, "worst segment": misses.local}
    return Calibration(
        verdict=Verdict.PASS,
        finding="",
        pvalue=min(miss.corrected for miss in (misses.overall, misses.slope) if miss),
        size=misses.overall.size,
        tests=[
            Test(name=name, statistic=miss.estimate / miss.se, pvalue=miss.pvalue)
            for name, miss in named.items()
            if miss
        ],
        actual=forecast.mean(forecast.actual),
        expected=forecast.mean(forecast.expected),
        slope=slope,
        segment=segment,
        trace=_trace(forecast),
    )


def _pair(record: Calibration | Segment, misses: Misses) -> tuple[str, str]:
    assert record.expected is not None and record.actual is not None
    se = misses.overall.se
    return words.number(record.expected, se), words.number(record.actual, se)


def _means(record: Calibration | Segment, misses: Misses) -> str:
    return "the predictions average {} and the outcomes {}".format(*_pair(record, misses))


def _tilt(record: Calibration) -> str:
    assert record.slope is not None
    slope = record.slope.estimate
    how = "too timid" if slope > 1 else "too extreme" if record.slope.upper > 0 else "reversed"
    return f"the predictions are {how}: the outcomes move {slope:.2f} for each 1 that they move"


def _like_medians(forecast: Forecast) -> str:
    below = forecast.mean(forecast.actual < forecast.expected)
    half = abs(below - 0.5) < max(1.5 / np.sqrt(forecast.table.total), 0.01)
    return "half of the outcomes lie below them, so they look like medians" * bool(half)


def _remedy(evidence: Evidence, in_slope: bool) -> str:
    if evidence.outside is None:
        return "Follow any notes on the mean, loosen any tight prior, or try another family."
    if evidence.outside.aim:
        return "If you need the mean, fit a model of the mean, or recalibrate this one."
    if in_slope:
        return (
            "Check that the predictions line up with the rows. If they do, recalibrate the model: "
            "regress the outcome on its predictions, in rows that it has not seen."
        )
    return (
        "Check that the predictions are means on the outcome's scale, with any exposure and "
        "weights. If they are, refit or recalibrate the model on rows like these."
    )


def _notes(misses: Misses, record: Calibration, plan: Plan, scale: str) -> list[Note]:
    def matters(miss: Miss | None) -> bool:
        return bool(miss and miss.corrected <= plan.fail_level and miss.size >= plan.min_size)

    texts = {}
    if matters(misses.slope):
        tilt = _tilt(record)
        texts["calibration_slope"] = f"T{tilt[1:]}. Recalibrate them, or tune the model."
    if matters(misses.local) and (segment := record.segment):
        texts["segment"] = (
            f"In the {segment.rows:,} rows with {segment.rule}, {_means(segment, misses)}{scale}."
        )
    return [Note(kind=kind, text=text) for kind, text in texts.items()]


def _trace(forecast: Forecast) -> CalibrationTrace:
    """Rows with one prediction stay in one bin."""
    table, expected = forecast.table, forecast.expected
    bins = int(np.clip(table.total // FEWEST_IN_A_BIN, 1, BINS))
    edges = np.quantile(expected[:: 1 + len(expected) // 20_000], np.arange(1, bins) / bins)
    codes = np.searchsorted(edges, expected)
    weight = forecast.weight * (1.0 if table.mass is None else table.mass)
    totals = np.bincount(codes, weight)
    used = totals > 0

    def means(values: np.ndarray) -> np.ndarray:
        return np.bincount(codes, weight * values) / np.where(used, totals, 1)

    spread = (forecast.miss - means(forecast.miss)[codes]) ** 2
    share = forecast.weight * (table.mass if table.weight_kind == "sampling" else 1.0)
    se = np.sqrt(means(share * spread)[used] / totals[used])
    return CalibrationTrace(
        means(expected)[used], means(forecast.actual)[used], se, forecast.linked
    )
