"""`diagnose()` and `monitor()`, for a model that was fitted elsewhere."""

# Otherwise inspect.signature would evaluate the names that only a type checker imports.
from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gdpar.adapters import account_of
from gdpar.adapters.account import Account
from gdpar.adapters.request import Request
from gdpar.api.report import Report
from gdpar.core.errors import InputError
from gdpar.core.evidence import Evidence
from gdpar.core.plan import Plan, checked_plan
from gdpar.core.provenance import describe
from gdpar.core.table import WeightKind
from gdpar.core.threads import one_thread
from gdpar.diagnostics.battery import run_battery
from gdpar.model.families import get_family

if TYPE_CHECKING:
    from gdpar.api.monitor import Monitor


def diagnose(
    model: Any,
    data: Any = None,
    *,
    y: Any = None,
    time: Any = None,
    unit: Any = None,
    family: str | None = None,
    plan: Plan | None = None,
    seed: int = 0,
    covariates: Sequence[Any] | None = None,
    weights: Any = None,
    weight_kind: WeightKind | None = None,
    exposure: Any = None,
    trials: Any = None,
    held_out: bool = False,
) -> Report:
    """Test whether the average in a model fitted elsewhere means anything.

    Args:
        model: A result of statsmodels, pyfixest or linearmodels; a model of lifelines or pyGAM;
            a scikit-learn-style estimator or pipeline; a LightGBM or XGBoost booster; a Bambi
            model and its draws as `(model, idata)`; or an array of fitted means or predictive
            draws. It is never changed.
        data: The rows that the model was fitted on. Some libraries keep their own.
        y: The outcome, as a column or values, where the model does not keep it.
        time: The column that orders the rows. Without it REG is not assessed. False says that the
            rows were collected at once.
        unit: The column that names the individual. A mixed model's groups by default.
        family: The outcome's distribution, where the model does not say or gdpar lacks it.
        plan: The battery's settings.
        seed: Fixes everything random.
        covariates: The columns that the model reads, in its order, where it cannot name them.
        weights: The weights of the fit, as a column or values, where the model does not keep them.
        weight_kind: As for `gdpar`. It also says what weights that the model keeps stand for.
        exposure: Likewise, what each row's rate is multiplied by.
        trials: Likewise, the trials of a binomial outcome.
        held_out: Whether `data` holds rows that the model has not seen. It is then judged by its
            own predictions for them, and no copy is refitted.
    """
    request = Request.of(
        data,
        y=y,
        time=time,
        unit=unit,
        family=family,
        covariates=covariates,
        weights=weights,
        weight_kind=weight_kind,
        exposure=exposure,
        trials=trials,
        seed=seed,
        held_out=held_out,
    )
    return _judged(model, request, checked_plan(plan, seed))[2]


def monitor(
    model: Any,
    data: Any = None,
    *,
    alpha: float | None = None,
    plan: Plan | None = None,
    seed: int = 0,
    **arguments: Any,
) -> Monitor:
    """Watch the rows that arrive after `data` for a change in how the model fits them.

    It takes the arguments of `diagnose`. The chance of ever raising a false alarm is at most
    `alpha`, which is the plan's by default.
    """
    from gdpar.api.monitor import Monitor
    from gdpar.remedies.baseline import Baseline

    plan = checked_plan(plan, seed)
    account, evidence, report = _judged(model, Request.of(data, seed=seed, **arguments), plan)
    if not report.convergence.converged:
        raise InputError(f"There is no baseline to monitor: {report.convergence.finding}.")
    with one_thread():
        baseline = Baseline.of(account, evidence, plan, seed)
    return Monitor.of(baseline.fitted, report, alpha, baseline.predict)


def _judged(model: Any, request: Request, plan: Plan) -> tuple[Account, Evidence, Report]:
    account, seed = account_of(model, request), request.seed
    with one_thread():
        evidence, identifiability, notes = account.reduced()
        panel = run_battery([evidence], plan, seed)
    family = get_family(evidence.family).title
    report = Report.of(
        panel.but(notes=[*notes, *panel.notes]),
        identifiability=identifiability,
        provenance=describe(account.table, account.model, family, account.source, seed),
    )
    return account, evidence, report
