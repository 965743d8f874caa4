"""The records of a saved fit: their names in the file, and the classes that they map to.

The names in the file belong to the format. When a class or attribute is renamed or moved, only
its mapping changes. When a stored field comes or goes, the format needs a step in `migrations`.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import pandas as pd
from pydantic import BaseModel

from gdpar.core import records, traces
from gdpar.core.arrays import Array
from gdpar.core.plan import Plan
from gdpar.core.table import Coded, Table
from gdpar.estimation.errors import Errors
from gdpar.estimation.fitted import FittedOutcome
from gdpar.estimation.spec import Spec
from gdpar.model.layout import Layout
from gdpar.model.predictor import Modulation
from gdpar.paths import options
from gdpar.paths.base import LevelEffects
from gdpar.paths.bayes.estimates import BayesEstimates, Draws
from gdpar.paths.hyper.estimates import HyperEstimates
from gdpar.paths.hyper.networks import Network
from gdpar.paths.linear import LinearEstimates
from gdpar.remedies import innovations
from gdpar.remedies.dependence import Dependence
from gdpar.remedies.linearised import Corrections
from gdpar.remedies.martingale import Martingale
from gdpar.remedies.membership import Gate
from gdpar.remedies.partition import Partition
from gdpar.remedies.watch import MonitorState, Watch


@dataclass(frozen=True)
class Contents:
    """One fit, as a file holds it."""

    spec: Spec
    table: Table
    outcomes: list[FittedOutcome]
    checks: list[Array]
    """Some fitted values of each outcome, which its rebuilt design must reproduce."""
    panel: records.Panel
    timings: dict[str, float]
    watch: Watch | None
    """Of a saved monitor."""

    @property
    def fits(self) -> list[Contents]:
        return [self]


@dataclass(frozen=True)
class SavedRefit:
    partition: Partition
    fits: list[Contents]
    parts: list[tuple[Any, int, list[int] | None]]
    """Each label, the place of its fit and, if that is a shared one, its groups there."""
    panel: records.Panel
    summary: str
    before_after: pd.DataFrame


@dataclass(frozen=True)
class Stored:
    """How one dataclass or pydantic model is stored."""

    kind: type[Any]
    names: str
    """The fields in the file, separated by spaces."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """By a field's name in the file, the attribute that holds it, where the two differ."""
    unstored: Mapping[str, Any] = field(default_factory=dict)
    """The attributes that the file leaves out, with the value that each gets on loading."""

    @property
    def attributes(self) -> dict[str, str]:
        """By each field's name in the file, the attribute that holds it."""
        return {name: self.renamed.get(name, name) for name in self.names.split()}

    def mismatch(self, kind: type[Any]) -> set[str]:
        """The attributes that only one of this record and the class has."""
        if issubclass(kind, BaseModel):
            own = set(kind.model_fields)
        else:
            own = {attribute.name for attribute in dataclasses.fields(kind)}
        return own ^ {*self.attributes.values(), *self.unstored}


_CONDITION = (
    "verdict finding pvalue size tests remedy populations detectable explained_by overridden labels"
)
_LINEAR = "state covariance modulations effects convergence"

RECORDS = {
    "fit": Stored(Contents, "spec table outcomes checks panel timings watch"),
    "refit": Stored(SavedRefit, "partition fits parts panel summary before_after"),
    "partition": Stored(Partition, "spec table labels share given cuts hidden gate"),
    "gate": Stored(Gate, "covariates columns coef covariance"),
    # What was asked for.
    "spec": Stored(Spec, "formulas families path options plan seed n_jobs errors"),
    "plan": Stored(
        Plan,
        "alpha min_size rho rules windows window_refit permutations max_classes min_class_share "
        "max_rows",
    ),
    "vcm_options": Stored(options.VcmOptions, ""),
    "bayes_options": Stored(
        options.BayesOptions, "priors chains draws tune target_accept retry progress"
    ),
    "prior": Stored(options.Prior, "mean scale df"),
    "hyper_options": Stored(
        options.HyperOptions,
        "seeds hidden learning_rate weight_decay batch_size max_steps patience device progress",
    ),
    # The rows. The user's other columns stay out of the file.
    "table": Stored(
        Table,
        "frame position index time unit group weights weight_kind weight_name dropped rows_dropped "
        "scales at_once clocks",
        unstored={"spare": None},
    ),
    "coded_column": Stored(Coded, "name codes labels within"),
    # The estimates. Loading rebuilds each outcome's designs from its formula.
    "outcome": Stored(
        FittedOutcome,
        "estimates identifiability modulations penalty errors runaway separated layout",
        unstored={"problem": None},
    ),
    "errors": Stored(Errors, "df references by unit_sd"),
    "modulation": Stored(Modulation, "kind basis size anchor low high"),
    "level_effects": Stored(LevelEffects, "effect se root"),
    "layout": Stored(Layout, "absorbed unit_effect by_group"),
    "linear_estimates": Stored(LinearEstimates, _LINEAR, unstored={"held_out": None}),
    "bayes_estimates": Stored(BayesEstimates, f"{_LINEAR} draws", unstored={"held_out": None}),
    "draws": Stored(Draws, "state sds effects stats"),
    "hyper_estimates": Stored(
        HyperEstimates, "terms networks partial_effects held_out convergence"
    ),
    "network": Stored(Network, "parameter component columns unit modulation weights biases centre"),
    # The report. The version of its JSON is that of the release that loads it.
    "panel": Stored(
        records.Panel,
        "hom reg clos calibration overlap reference link rows identifiability convergence notes "
        "plan plan_hash exploratory groups coordinates provenance curves residuals",
        unstored={"schema_version": records.Panel.model_fields["schema_version"].default},
    ),
    "hom": Stored(
        records.Hom, f"{_CONDITION} bic_difference silhouette explaining_column membership trace"
    ),
    "reg": Stored(records.Reg, f"{_CONDITION} breaks drift pattern trace applies"),
    "clos": Stored(records.Clos, f"{_CONDITION} members profile"),
    "calibration": Stored(
        records.Calibration, f"{_CONDITION} basis actual expected slope segment trace"
    ),
    "segment": Stored(records.Segment, "rule rows actual expected size pvalue"),
    "calibration_trace": Stored(traces.CalibrationTrace, "expected actual se linked"),
    "test": Stored(records.Test, "name statistic pvalue pvalue_se critical_value"),
    "estimate": Stored(records.Estimate, "estimate se lower upper"),
    "population": Stored(records.Population, "label rows share reference coefficients"),
    "override": Stored(records.Override, "computed reason"),
    "break": Stored(records.Break, "time lower upper probability kind"),
    "drift": Stored(records.Drift, "kind start end lowest highest"),
    "covariate_contrast": Stored(records.Contrast, "covariate subgroup bulk difference pvalue"),
    "identifiability": Stored(
        records.Identifiability, "verdict finding smallest_eigenvalue condition_number"
    ),
    "convergence": Stored(records.Convergence, "converged finding details dormant"),
    "note": Stored(records.Note, "kind text fix", unstored={"proposal": None}),
    "fix": Stored(records.Fix, "terms formulas family gain"),
    "residual_trace": Stored(traces.ResidualTrace, "fitted residual"),
    "row_counts": Stored(records.Rows, "used dropped gaps units"),
    "provenance": Stored(
        records.Provenance, "model family source weights seed fingerprint versions"
    ),
    "deviation_trace": Stored(traces.DeviationTrace, "edges counts lower upper among"),
    "window_trace": Stored(
        traces.WindowTrace,
        "time reference se pooled change_time change_probability course_time course",
    ),
    "curve": Stored(traces.Curve, "term variable at estimate lower upper"),
    # A monitor.
    "watch": Stored(
        Watch,
        "alpha sources names dependence martingale baseline step_rows times totals information "
        "state batches tied stream since_alarm",
    ),
    "monitor_state": Stored(
        MonitorState, "alarm e_value change_time changed rows skipped detectable within"
    ),
    "martingale": Stored(Martingale, "log_shares log_stakes rows"),
    "dependence": Stored(Dependence, "serial within_time within_unit unit_size lasting"),
    "innovations": Stored(
        innovations.Innovations,
        "family names slopes corrections bends correction covariance scale roughness "
        "recent_roughness latest middle side level_ranks slope_ranks",
    ),
    "corrections": Stored(Corrections, "groups multipliers prior"),
    "bends": Stored(innovations.Bends, "columns centre sd"),
    "running_means": Stored(innovations.Running, "value"),
    "ranks": Stored(innovations.Ranks, "counts"),
}

# Each is stored as its value.
ENUMS: dict[str, type[Enum]] = {"verdict": records.Verdict}
