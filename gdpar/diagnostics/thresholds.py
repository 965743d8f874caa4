"""Every number that decides a verdict, apart from those that a `Plan` lets users set."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Band:
    """A scale on which Caution begins at one value and Fail at another."""

    caution: float
    fail: float

    def grade(self, value: float) -> float:
        """0 where Caution begins and 1 where Fail does, continued in both directions."""
        return (value - self.caution) / (self.fail - self.caution)


CLASS_SEPARATION = Band(2.2, 2.5)
CLASS_OVERLAP = 0.2
CLASS_GAIN_PER_ROW = Band(0.001, 0.003)
MIXTURE_DF = 1.0
BARTLETT = 5
SUBGROUP_DISTANCE = Band(2.6, 3.2)
SUBGROUP_SHARE = Band(0.2, 0.16)
SUBGROUP_PROFILE = Band(0.4, 0.6)
SUBGROUP_GAIN = Band(-2.0, 3.0)
FEWEST_MEMBERS = 3.5
CAUTION_SIZE = 0.7
WHOLE_SPREAD = 0.03
OTHER_READING = 5.0
DIP_SHARE = 0.1
SCAN_SHARES = {
    "reference, one break": 0.35,
    "reference, interval": 0.2,
    "reference, drift": 0.1,
    "one slope, one break": 0.15,
    "all coefficients, one break": 0.15,
    "all coefficients, interval": 0.05,
}
SHORTEST_REGIME = 5
FEWEST_SPARE = 12
POWER = 0.8
OBVIOUS_CLASSES = 8.0
OBVIOUS_SHIFT = 2.5
MOST_CONTAMINATION = 0.1
PRIOR_SD = {"skew": 0.7, "tail": 0.4, "width": 0.5, "background": 2.0, "sigma": 1.0, "gate": 5.0}
OUTLYING = 2.5
GAMMA = 1.2
LEAST_SUBGROUP_SHARE = 0.0025
BREAK_PRICE = 3.0
FEWEST_INDIVIDUALS = 20
FLAT_TOP_PRICE = 3.0
TIE = 1.5
BEHIND = 0.7
