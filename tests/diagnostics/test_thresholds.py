"""Each threshold has a case whose verdict is right with it, and wrong without it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytest
from judging import SCENARIOS, fit_case
from scenarios import Case, after, frame, gaussian_case, mean, noise
from treatment import Design

from gdpar import Plan, diagnose
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.thresholds import Band, plan_hash

ALWAYS = Band(-1e6, -1e6 + 1)


@dataclass
class Need:
    without: Any
    make: Any
    """Of a case, or of a report."""
    expected: Any
    """The first letters of the three verdicts, with "." for any, or a function of the report."""

    def holds(self, seed):
        made = self.make(np.random.default_rng(seed))
        report = fit_case(made, 0).report if isinstance(made, Case) else made
        if callable(self.expected):
            return self.expected(report)
        found = (condition.verdict[0] for condition in report.conditions.values())
        return all(letter in (".", own) for letter, own in zip(self.expected, found))


def named(name):
    return SCENARIOS[name][1]


def plus(extra, rows=800, **options):
    return lambda rng: gaussian_case(rng, d := frame(rng, rows), extra(rng, d), **options)


def errors(draw, rows):
    return lambda rng: Case((d := frame(rng, rows)).assign(y=mean(d) + draw(rng, d)))


def series(draw, formula="y ~ 1"):
    return lambda rng: Case(pd.DataFrame({"y": (y := draw(rng)), "t": range(len(y))}), formula)


def coin(rng, d, chance=0.5):
    return rng.random(len(d)) < chance


def wide(rng):
    x = pd.DataFrame(rng.normal(size=(45, 12))).add_prefix("x")
    return Case(x.assign(y=rng.normal(size=45)), "y ~ " + " + ".join(x), options={})


def two_wild_rows(rng, d):
    d.loc[:1, "x1"] = 3.5
    return 12.0 * (d.index < 2)


def noisy_predictions(rng):
    """As unbiased, and as noisy, as the mean of eight neighbours."""
    d = frame(rng, 2000)
    return diagnose(mean(d) + noise(rng, d) / 8**0.5, d.assign(y=mean(d) + noise(rng, d)), y="y")


def treated(verdict, condition, **design):
    """An effect whose report should have this verdict on one condition."""

    def make(rng):
        return Design(**design).fit(0).report

    return make, lambda report: getattr(report, condition).verdict == verdict


def breaks(count):
    return lambda report: len(report.reg.breaks) == count


NEEDS = {
    "PRIOR_SD": Need(
        dict.fromkeys(thresholds.PRIOR_SD, 100.0),
        plus(lambda rng, d: 3.3 * coin(rng, d, 0.3), 200),
        "fpp",
    ),
    "GAMMA": Need(0.0, named("subgroup_that_drags_the_fit"), "ppf"),
    "WHOLE_SPREAD": Need(1e-6, plus(lambda rng, d: 1000 * d.x1 + 6.0 * coin(rng, d)), "ppp"),
    "OUTLYING": Need(100.0, named("shifted_subgroup"), "ppf"),
    "SAME_AS_TIME": Need(
        2.0,
        series(lambda rng: np.abs(np.arange(-80, 120)) / 10 + rng.normal(size=200), "y ~ t"),
        breaks(1),
    ),
    "CLASS_SEPARATION": Need(
        ALWAYS, errors(lambda rng, d: noise(rng, d) * np.where(coin(rng, d), 1, 0.1), 800), "ppp"
    ),
    "CLASS_GAIN_PER_ROW": Need(ALWAYS, plus(lambda rng, d: 2.52 * coin(rng, d), 10_000), "cpp"),
    "CLASS_OVERLAP": Need(1e-9, plus(lambda rng, d: 6.0 * (d.x1 + d.x2 - d.x3 > 0)), "cpp"),
    "BARTLETT": Need(0.0, wide, lambda report: not report.hom.alarmed),
    "EDGE_PRICE": Need(np.inf, errors(lambda rng, d: rng.uniform(-2, 2, len(d)), 800), "ppp"),
    "DIP_SHARE": Need(1 - 1e-12, named("close_unequal_classes"), "fpp"),
    "SUBGROUP_GAIN": Need(
        ALWAYS,
        errors(lambda rng, d: rng.standard_t(2, len(d)) * np.exp(0.5 * d.x1), 100),
        lambda report: report.clos.verdict != "fail",
    ),
    "SUBGROUP_DISTANCE": Need(Band(0, 0.1), named("noisy_rare_site"), "ppp"),
    "SUBGROUP_PROFILE": Need(
        ALWAYS, plus(lambda rng, d: 8.0 * coin(rng, d, 0.04 * np.exp(0.25 * d.x1)), 8000), "ppp"
    ),
    "SUBGROUP_SHARE": Need(
        Band(2, 1),
        plus(lambda rng, d: 6.0 * (coin(rng, d, 0.9) & (d.x1 > 0.3) | coin(rng, d, 0.05))),
        "fpp",
    ),
    "FEWEST_MEMBERS": Need((1, 0), plus(two_wild_rows, 100), "ppp"),
    "SCAN_SHARES": Need(
        thresholds.SCAN_SHARES | {"one slope, one break": 1e-300},
        plus(lambda rng, d: 0.3 * after(d, 0.5) * d.x1),
        "pfp",
    ),
    "SHORTEST_REGIME": Need(1, plus(lambda rng, d: 9.0 * d.t.between(100, 102), 200), "ppp"),
    "BREAK_PRICE": Need(1.0, named("huge_level_shift"), breaks(1)),
    "PERSISTENCE": Need((0.1, 1e9), plus(lambda rng, d: 0.0, ar=0.8), "ppp"),
    "WALK_PRESUMED": Need(
        0.0,
        series(lambda rng: rng.normal(size=30).cumsum()),
        lambda report: report.reg.pattern == "wandering",
    ),
    "SALIENT": Need(
        1e-4,
        series(lambda rng: rng.normal(size=400).cumsum()),
        lambda report: len(report.reg.breaks) < 8,
    ),
    "FEWEST_CYCLES": Need(
        1, series(lambda rng: 3 * np.sin(np.arange(400) / 22) + rng.normal(size=400)), ".f."
    ),
    "SLOPE_MISS": Need(ALWAYS, noisy_predictions, lambda report: not report.calibration.alarmed),
    "CARRIED": Need(ALWAYS, *treated("pass", "clos", size=lambda d, rng: 3 + 2 * (d.site == "q"))),
    "CARRIER_SHARE": Need(ALWAYS, *treated("pass", "clos", size=lambda d, rng: 3 * (d.b > 0))),
    "MOST_ODDS": Need(1e99, *treated("caution", "overlap", lean=lambda d: 3 * d.b)),
    "NO_OVERLAP": Need(ALWAYS, *treated("pass", "overlap")),
    "DOSE_EXPLAINED": Need(
        Band(1, 2), *treated("fail", "overlap", lean=lambda d: 20 * d.b, dose=True)
    ),
    "TIE": Need((1e9, 0.0), named("skew_with_unequal_variance"), "ppp"),
    "CAUTION_SIZE": Need(0.999, plus(lambda rng, d: 0.17 * after(d, 0.5), 15_000), "pcp"),
    "FEWEST": Need({"individuals": 0, "spare": 0}, plus(lambda rng, d: 0.0, 14), "nnn"),
    "OBVIOUS": Need({"classes": np.inf, "shift": np.inf}, plus(lambda rng, d: 0.0, 18), ".n."),
    # By the normal law, 0.84 standard errors of 2 / sqrt(800) beyond the critical shift of 0.26.
    "POWER": Need(0.5, named("plain"), lambda report: 0.29 < report.reg.detectable < 0.35),
}
# A rare error needs a sample that shows it.
SEEDS = {
    "PRIOR_SD": 7,
    "CLASS_GAIN_PER_ROW": 11,
    "CLASS_OVERLAP": 2,
    "BARTLETT": 4,
    "EDGE_PRICE": 1,
    "DIP_SHARE": 1,
    "SUBGROUP_GAIN": 43,
    "SUBGROUP_DISTANCE": 6,
    "SUBGROUP_SHARE": 8,
    "SHORTEST_REGIME": 7,
    "WALK_PRESUMED": 61,
    "TIE": 10,
    "FEWEST": 38,
}


def test_every_threshold_has_a_case():
    assert set(NEEDS) == {name for name in vars(thresholds) if name.isupper()}


@pytest.mark.parametrize("name", NEEDS)
def test_a_threshold_is_needed_and_is_in_the_hash(name, monkeypatch):
    need, before = NEEDS[name], plan_hash(Plan())
    assert need.holds(SEEDS.get(name, 0))
    monkeypatch.setattr(thresholds, name, need.without)
    assert not need.holds(SEEDS.get(name, 0))
    assert plan_hash(Plan()) != before
