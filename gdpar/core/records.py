"""The results of the battery, as frozen records. Renderers and storage read only these."""

import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, computed_field
from pydantic.json_schema import SkipJsonSchema

from gdpar.core import words
from gdpar.core.plan import Plan

CONDITIONS = ("hom", "reg", "clos")


def _json_label(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_json_label(part) for part in value]
    if isinstance(value, datetime.date):
        return value.isoformat()
    return value if value is None or isinstance(value, bool | int | float | str) else str(value)


# An index label, group label or time: the user's own object in Python, plain data in JSON.
Label = Annotated[Any, PlainSerializer(_json_label, when_used="json")]
Key = Annotated[Any, PlainSerializer(words.label, return_type=str, when_used="json")]
# Held in memory and in a saved fit, but never written to JSON, HTML or Markdown as data.
Held = Annotated[SkipJsonSchema[Any], Field(exclude=True, repr=False)]


class Verdict(StrEnum):
    PASS = "pass"
    CAUTION = "caution"
    FAIL = "fail"
    NOT_ASSESSED = "not_assessed"


class GlobalVerdict(StrEnum):
    VALID = "valid"
    CONDITIONALLY_VALID = "conditionally_valid"
    INVALID = "invalid"
    NOT_ASSESSED = "not_assessed"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Test(Record):
    """One test within a condition. Its p-value is not corrected for the others."""

    name: str
    statistic: float
    pvalue: float
    pvalue_se: float | None = None
    """The Monte Carlo standard error, where the p-value was simulated."""
    critical_value: float | None = None


class Estimate(Record):
    estimate: float
    se: float
    lower: float
    upper: float


class Population(Record):
    """A class, a regime, or the bulk or subgroup, described on its own."""

    label: str
    rows: int
    share: float
    reference: Estimate
    """On the link scale, at the pooled covariate distribution."""
    coefficients: dict[str, float] = {}
    """Its own value of each coefficient that differs from the pooled model's."""


class Override(Record):
    computed: Verdict
    reason: str


class Condition(Record):
    verdict: Verdict
    finding: str
    """One line: what was found, what would have been found, or why nothing could be tested."""
    pvalue: float | None = None
    """Corrected over the condition's tests."""
    size: float | None = None
    """The root mean square departure, in residual standard deviations."""
    tests: list[Test] = []
    remedy: str | None = None
    populations: list[Population] = []
    detectable: float | None = None
    """The smallest violation that would Fail four times in five, as `finding` words it."""
    explained_by: str | None = None
    """The other condition whose remedy removes this one's alarm."""
    overridden: Override | None = None
    labels: Held = None
    """Where the condition divides the rows: a Series of their labels, on the user's index."""

    @property
    def alarmed(self) -> bool:
        return self.verdict in (Verdict.CAUTION, Verdict.FAIL)


class Hom(Condition):
    bic_difference: float | None = None
    """The best single population's BIC less the mixture's: positive favours classes."""
    silhouette: float | None = None
    explaining_column: str | None = None
    membership: Held = None
    """A frame of each row's probability of each class, or None."""
    trace: Held = None
    """A `DeviationTrace`."""


BreakKind = Literal["jump", "turn", "jump and turn"]
DriftKind = Literal["steady", "curved", "wandering"]
Pattern = Literal["step", "episode", "states", "turn", "drift", "wandering"]


class Break(Record):
    time: Label
    """The first time of the new regime."""
    lower: Label
    upper: Label
    probability: float
    """BOCPD's posterior probability of a change near this time."""
    kind: BreakKind = "jump"
    """A turn changes the trend, and not the level."""

    @property
    def interval(self) -> tuple[Any, Any]:
        return self.lower, self.upper


class Drift(Record):
    """A movement of the reference that no single time accounts for. On the link scale."""

    kind: DriftKind
    start: float
    end: float
    lowest: float
    highest: float


class Reg(Condition):
    breaks: list[Break] = []
    drift: Drift | None = None
    pattern: Pattern | None = None
    """What an alarm comes to."""
    trace: Held = None
    """A `WindowTrace`."""
    applies: bool = True
    """False where the rows were collected at once."""


class Contrast(Record):
    """One covariate, or one level of a factor, among the extremes and in the bulk."""

    covariate: str
    subgroup: float
    bulk: float
    difference: Estimate
    """In standard deviations of the covariate, with a bootstrap interval."""
    pvalue: float


class Clos(Condition):
    members: list[Label] = []
    profile: list[Contrast] = []
    """Of the members where there is a subgroup, otherwise of the extremes."""


class Segment(Record):
    """Where among the covariates the predictions miss most clearly."""

    rule: str
    rows: int
    actual: float
    expected: float
    size: float
    """In residual standard deviations, beyond any miss overall."""
    pvalue: float
    """Corrected for the search."""


Basis = Literal["own rows", "out of fold", "held out", "as given"]


class Calibration(Condition):
    """Whether the predictions match the outcomes."""

    basis: Basis = "own rows"
    """Which predictions were judged."""
    actual: float | None = None
    expected: float | None = None
    """The mean outcome, and the mean prediction."""
    slope: Estimate | None = None
    """Of the outcomes on the predictions. It should be one."""
    segment: Segment | None = None
    trace: Held = None
    """A `CalibrationTrace`."""

    @property
    def tells(self) -> bool:
        """A regression matches the rows that it was fitted to all but by construction, so there
        only an alarm bears on the verdict."""
        return self.alarmed or self.basis != "own rows"


class Identifiability(Record):
    verdict: Verdict = Verdict.NOT_ASSESSED
    finding: str = "the model was fitted elsewhere"
    smallest_eigenvalue: float | None = None
    condition_number: float | None = None


class Convergence(Record):
    converged: bool = True
    finding: str = "converged"
    """With `converged` false, the cause."""
    details: dict[str, float] = {}
    """The path's own figures, by the name that the panel shows: R-hat, seed stability, ..."""
    dormant: list[str] = []
    """AMM components that a network left unused."""


class Fix(Record):
    """A change to the model that has been fitted, and helped."""

    terms: list[str]
    """Those that it adds to a formula."""
    formulas: list[str]
    family: str | list[str]
    """The whole model after it: `gdpar(fix.formulas, data, family=fix.family)`."""
    gain: float
    """In log score for each row, less the price of its degrees of freedom."""


class Note(Record):
    """Everyday misfit, or something else worth knowing that is no violation."""

    kind: str
    text: str
    fix: Fix | None = None
    proposal: Held = None
    """A `Proposal`, in memory only."""


class Rows(Record):
    used: int
    dropped: int = 0
    gaps: dict[str, int] = {}
    """Unusable cells by column."""
    units: int | None = None


class Provenance(Record):
    """What was diagnosed, and with what."""

    model: str = ""
    family: str = ""
    source: str = ""
    """The path, or the outside model's class."""
    weights: str | None = None
    seed: int = 0
    fingerprint: str = ""
    """A hash of the rows in use. It ignores their order."""
    versions: dict[str, str] = {}


class Panel(Record):
    """Everything that the battery found for one model."""

    schema_version: Literal[1] = 1
    hom: Hom
    reg: Reg
    clos: Clos
    calibration: Calibration = Calibration(
        verdict=Verdict.NOT_ASSESSED, finding="only a whole model's predictions are judged"
    )
    overlap: Condition | None = None
    """In the report on a treatment effect: whether like rows differ in their treatment."""
    reference: float | None = None
    """The mean parameter's pooled reference, on the link scale."""
    link: str = "identity"
    rows: Rows
    identifiability: Identifiability = Identifiability()
    convergence: Convergence = Convergence()
    notes: list[Note] = []
    plan: Plan = Plan()
    plan_hash: str = ""
    """Identifies the rules that gave the verdict. A saved report keeps the hash that it had."""
    exploratory: bool = False
    groups: dict[Key, Self] = {}
    coordinates: dict[str, Self] = {}
    provenance: Provenance = Provenance()
    curves: Held = ()
    """The `Curve` of each smooth term."""
    residuals: Held = None
    """A `ResidualTrace`."""

    @property
    def conditions(self) -> dict[str, Condition]:
        return {name.upper(): getattr(self, name) for name in CONDITIONS}

    @property
    def checks(self) -> dict[str, Condition]:
        """The conditions, and calibration where it bears on the verdict: first, if it alarms."""
        own = self.calibration
        shown: dict[str, Condition] = {"CAL": own} if own.tells or own.overridden else {}
        overlap = {"OVER": self.overlap} if self.overlap else {}
        return (shown | self.conditions if own.alarmed else self.conditions | shown) | overlap

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> GlobalVerdict:
        verdicts = [condition.verdict for condition in self.conditions.values()]
        checks = {
            check.verdict
            for name, check in self.checks.items()
            if name != "REG" or self.reg.applies or check.overridden
        }
        if Verdict.FAIL in checks or verdicts.count(Verdict.CAUTION) >= 2:
            return GlobalVerdict.INVALID
        if set(verdicts) == {Verdict.NOT_ASSESSED}:
            return GlobalVerdict.NOT_ASSESSED
        if checks == {Verdict.PASS}:
            return GlobalVerdict.VALID
        return GlobalVerdict.CONDITIONALLY_VALID
