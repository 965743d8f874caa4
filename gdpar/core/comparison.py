"""What `compare` found, as frozen records."""

from enum import StrEnum

from gdpar.core.records import Record

STABLE, UNSTABLE = 0.10, 1.0
FOLDS_TO_WIN = 0.8
SMALLEST_WIN = 1e-3  # in log score a row: two fits that agree still differ in rounding
COVERAGE_TOLERANCE = 0.05


class Outcome(StrEnum):
    RICHER_STRUCTURE = "richer_structure"
    POINT_PREDICTIONS_ONLY = "point_predictions_only"
    NO_ADVANTAGE = "no_advantage"
    NOT_IDENTIFIED = "not_identified"
    FAMILY_MISSPECIFIED = "family_misspecified"


class Contender(Record):
    """One of the two fits, on held-out rows."""

    path: str
    model: str
    log_score: float
    """The mean over rows."""
    coverage: dict[float, float]
    """By the interval's nominal level."""
    calibrated: bool
    failed_refits: int


class Steps(Record):
    """The four steps, which ask whether the more flexible fit found real structure."""

    flexible: Contender
    baseline: Contender
    seed_ratio: float | None
    """The sd of theta across seeds over its sd across rows; None unless `flexible` is a network."""
    gain: float
    """The flexible fit's log score less the baseline's."""
    gain_se: float
    folds_won: int
    folds: int
    rows: int
    """How many were held out and scored."""
    differences: dict[str, float]
    """By AMM component, the root mean square difference between the fits, in residual sds."""
    dormant: list[str]

    @property
    def stable(self) -> bool:
        return self.seed_ratio is None or self.seed_ratio <= STABLE

    @property
    def wins(self) -> bool:
        clear = self.gain > max(2 * self.gain_se, SMALLEST_WIN)
        return clear and self.folds_won / self.folds >= FOLDS_TO_WIN

    @property
    def active(self) -> bool:
        """Whether most of the difference lies in components that are in use."""
        squares = {name: size**2 for name, size in self.differences.items()}
        return sum(squares.get(name, 0.0) for name in self.dormant) <= sum(squares.values()) / 2

    @property
    def outcome(self) -> Outcome:
        if self.seed_ratio is not None and self.seed_ratio > UNSTABLE:
            return Outcome.NOT_IDENTIFIED
        if not (self.flexible.calibrated or self.baseline.calibrated):
            return Outcome.FAMILY_MISSPECIFIED
        if not self.wins:
            return Outcome.NO_ADVANTAGE
        if self.stable and self.flexible.calibrated and self.active:
            return Outcome.RICHER_STRUCTURE
        return Outcome.POINT_PREDICTIONS_ONLY
