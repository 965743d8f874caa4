"""`diagnose()`: the battery on a model that was fitted elsewhere."""

from collections.abc import Sequence
from typing import Any

from gdpar.adapters import account_of
from gdpar.adapters.request import Request
from gdpar.api.report import Report
from gdpar.core.plan import Plan, checked_plan
from gdpar.core.provenance import describe
from gdpar.core.table import WeightKind
from gdpar.core.threads import one_thread
from gdpar.diagnostics.battery import run_battery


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
) -> Report:
    """Test whether the average in a model fitted elsewhere means anything.

    Args:
        model: A statsmodels result, a scikit-learn-style estimator or pipeline, a pyGAM model,
            a Bambi model and its draws as `(model, idata)`, or an array of fitted means or
            predictive draws. It is never changed.
        data: The rows that the model was fitted on. statsmodels and Bambi keep their own.
        y: The outcome, as a column or values, where the model does not keep it.
        time: The column that orders the rows. Without it REG is not assessed.
        unit: The column that names the individual. A mixed model's groups by default.
        family: The outcome's distribution, where the model does not say or gdpar lacks it.
        plan: The battery's settings.
        seed: Fixes everything random.
        covariates: The columns that the model reads, in its order, where it cannot name them.
        weights: The weights of the fit, as a column or values, where the model does not keep them.
        weight_kind: As for `gdpar`. It also says what weights that the model keeps stand for.
        exposure: Likewise, what each row's rate is multiplied by.
        trials: Likewise, the trials of a binomial outcome.
    """
    plan = checked_plan(plan, seed)
    request = Request.of(
        data, y, time, unit, family, covariates, weights, exposure, trials, seed, weight_kind
    )
    account = account_of(model, request)
    with one_thread():
        evidence, identifiability, notes = account.reduced()
        panel = run_battery([evidence], plan, seed)
    return Report.of(
        panel.but(notes=[*panel.notes, *notes]),
        identifiability=identifiability,
        provenance=describe(account.table, account.model, evidence.family, account.source, seed),
    )
