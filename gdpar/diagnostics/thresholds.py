"""Every number that decides a verdict, apart from those that a `Plan` lets users set.

Each has its derivation, or names the benchmark that calibrates it. `test_thresholds.py` holds a
case for each whose verdict is wrong without it. Numbers elsewhere in the battery are plain
majorities, or say where a search starts, how far it goes, and what a finding is called.
"""

import hashlib
from dataclasses import dataclass

from gdpar.core.plan import Plan


@dataclass(frozen=True)
class Band:
    """A scale on which Caution begins at one value and Fail at another."""

    caution: float
    fail: float

    def grade(self, value: float) -> float:
        """0 where Caution begins and 1 where Fail does, continued in both directions."""
        return (value - self.caution) / (self.fail - self.caution)


# ---- the null model

PRIOR_SD = {"skew": 0.7, "tail": 0.4, "width": 0.5, "background": 2.0, "sigma": 1.0, "gate": 5.0}
"""Weak normal priors. Two sd reach nearly a lognormal's skew, very heavy tails, one
component 2.7 times as wide as another, 27% contamination, a spread that grows sevenfold over one
sd of a covariate, and a gate that opens within half an sd."""

GAMMA = 1.2
"""What REML charges for a degree of freedom of an added term, plus their columns over the spare
rows. At 1, small samples are overfitted (Kim and Gu, 2004, use 1.4). By `real_data.py twins`."""

WHOLE_SPREAD = 0.03
"""The least residual sd, as a share of the outcome's whole spread. A departure of 3 such sd in a
tenth of the rows is under 0.1% of the variance: a trifle, however exact the relation."""

OUTLYING = 2.5
"""The normal score beyond which a row is outlying, as in Rousseeuw and Leroy (1987). Scores that
are clipped here keep 99.8% of their efficiency."""

SAME_AS_TIME = 0.95
"""The rank correlation with time from which a covariate gets no added smooth. Time then explains
90% of its variance, and the smooth would absorb a break."""

# ---- HOM

CLASS_SEPARATION = Band(2.2, 2.5)
"""In sd. Two equal normal classes have one peak up to 2, and a dip of 13% at 2.5. At a true 3,
the estimate exceeds 2.5 in nine samples of ten; by `real_data.py twins`."""

CLASS_GAIN_PER_ROW = Band(0.001, 0.003)
"""No real population follows the null's law exactly, so in a large sample any mixture wins by a
little. Equal normal classes 2.5 sd apart gain 0.003, and those 3 sd apart 0.013."""

CLASS_OVERLAP = 0.2
"""The share of the variance of membership that the covariates must leave open. With less, the
classes are just as well a jump in the mean."""

BARTLETT = 5.0
"""The likelihood ratio is divided by 1 + BARTLETT * coefficients / spare rows. Calibrated by
`mixture_null.py`."""

EDGE_PRICE = 3.0
"""The log prior odds against errors with a hard edge or a sharp peak: one population in twenty."""

DIP_SHARE = 0.1
"""The dip test's share of HOM's error rate. It needs no model, and has far less power."""

# ---- CLOS

SUBGROUP_GAIN = Band(-2.0, 2.3)
"""A log Bayes factor against the null model. From ten to one it is strong evidence, on Jeffreys'
scale. Down to -2 the subgroup remains a possible reading."""

SUBGROUP_DISTANCE = Band(2.6, 3.2)
"""In sd. A tenth of the rows forms a peak of its own from about 3.3. The Caution band is two
standard errors of the distance of a dozen members."""

SUBGROUP_PROFILE = Band(0.4, 0.6)
"""How far the members' covariates differ, in sd: around Cohen's medium effect of 0.5. Where no
ordinary row shares them, also how far they lie from the nearest one."""

SUBGROUP_SHARE = Band(0.2, 0.16)
"""More than a fifth of the individuals are not extremes but a class, which is HOM's to judge."""

FEWEST_MEMBERS = (3.5, 0.0025)
"""A count and a share. Three rows or fewer are single outliers. A quarter of a percent, at 8 sd,
moves the reference by a tenth of `Plan.min_size`."""

# ---- REG

SCAN_SHARES = {
    "reference, one break": 0.35,
    "reference, interval": 0.2,
    "reference, drift": 0.1,
    "one slope, one break": 0.15,
    "all coefficients, one break": 0.15,
    "all coefficients, interval": 0.05,
}
"""Each scan's share of REG's error rate. Any shares that sum to one keep the level."""

SHORTEST_REGIME = 5
"""In rows, or in their worth of information. A shorter stretch is a few outliers."""

BREAK_PRICE = 3.0
"""Parameters that a break costs in the Schwarz criterion: 1 for its level, and 2 for its date
(Zhang and Siegmund, 2007)."""

PERSISTENCE = (0.9, 20.0)
"""Serial correlation counts as everyday misfit up to 0.9, or as far as the period holds 20 of its
memory spans, from which a unit-root test has about 85% power. Beyond, the level wanders."""

WALK_PRESUMED = 4.0
"""Twice the log prior odds of a pure random walk. At 30 times it is then mistaken for a steady
series or a trend in about one run of ten; by `courses.py`."""

SALIENT = 0.03
"""The share of a path's whole variation that is worth a word: for a break in a wandering level
or amid swings, for a departure from a steady drift, and for unequal visits to one state."""

FEWEST_CYCLES = 4
"""A season must come round this often. Fewer highs and lows are a course, and REG's to judge."""

# ---- calibration

SLOPE_MISS = Band(0.5, 0.7)
"""In residual sd. The noise in any learner's predictions flattens their slope, by at most its own
size: 0.5 where each prediction averages four outcomes, and 0.7 where it averages two."""

# ---- a treatment's effect

CARRIED = Band(0.5, 0.65)
"""The part of the average effect that would go if a subgroup had the effect of the other rows. From
a half, the average overstates theirs twofold, and from two thirds threefold."""

CARRIER_SHARE = Band(0.45, 1 / 3)
"""Of the rows. Up to a third are a subgroup. Near a half, the effect merely varies."""

MOST_ODDS = 50.0
"""How far a row's odds of treatment may lie from the overall ones. In an even study that is a
chance of 0.02, at which one row's outcome stands for fifty."""

NO_OVERLAP = Band(0.05, 0.5)
"""The share of rows beyond those odds. From a half, the effect is not that of most rows."""

DOSE_EXPLAINED = Band(0.9, 0.99)
"""The covariates' share of a dose's variance. What their fits miss is then magnified 10 or 100
times."""

# ---- between the conditions

TIE = (1.5, 0.7)
"""Two models tie within so much log likelihood, the rough fits' own error. One is out once it is
behind by so many of Vuong's standard errors more. Calibrated by `real_data.py steady`."""

CAUTION_SIZE = 0.7
"""A size that a `Plan` sets is a Caution from this share of it, at which a departure has half the
variance."""

# ---- what a Pass needs

FEWEST = {"individuals": 20, "spare": 12, "events": 10}
"""For HOM and CLOS, and beyond the coefficients for any test. With 12 spare rows, the estimate of
the residual sd is uncertain by a fifth. A slope of a discrete outcome is about normal once it rests
on ten events (Peduzzi and others, 1996)."""

OBVIOUS = {"classes": 8.0, "shift": 2.5}
"""In sd: what anyone would see by eye. A test that could show no less is not assessed."""

POWER = 0.8
"""The chance of a Fail at the size that a Pass says it would detect. Checked by `power.py`."""


def plan_hash(plan: Plan) -> str:
    """Of the user's settings and every number above."""
    numbers = {name: value for name, value in globals().items() if name.isupper()}
    return hashlib.sha256(f"{plan.model_dump_json()}{numbers!r}".encode()).hexdigest()[:12]
