"""`gdpar_many()`: one model for each key of a frame, with false-discovery control over them all."""

from collections.abc import Callable, Sequence
from functools import partial
from inspect import signature
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from gdpar.api.fit import Fit, gdpar
from gdpar.api.report import Report
from gdpar.core.errors import GdparError, InputError, unknown
from gdpar.core.plan import checked_plan
from gdpar.core.records import CONDITIONS
from gdpar.core.table import as_frame, column
from gdpar.estimation import tables
from gdpar.estimation.spec import Spec
from gdpar.paths import get_path

INTERVAL = ["se", "lower", "upper"]
COLUMNS = ["verdict", *CONDITIONS, "pvalue", "reference", *INTERVAL, "rows", "error", "report"]
ROLES = ("time", "unit", "group", "weights")

_Line = tuple[tuple[Any, ...], dict[str, Any]]


def gdpar_many(
    formula: str | Sequence[str],
    data: Any,
    by: Any,
    *,
    fdr: float = 0.05,
    n_jobs: int | None = None,
    **arguments: Any,
) -> pd.DataFrame:
    """Fit and diagnose the same formula on each key's rows. One that fails stops no other.

    Args:
        formula: As for `gdpar`.
        data: A pandas, Polars or Dask frame, or an Arrow table.
        by: The column, or list of columns, whose values are the keys.
        fdr: The largest expected share of sound models among those marked `discovery`.
        n_jobs: joblib workers. A Dask frame is computed by its own scheduler instead.
        arguments: Passed to `gdpar`. `time`, `unit`, `group` and `weights` must name columns.

    Returns:
        A row for each key, with its verdicts, `pvalue`, `qvalue`, `discovery`, and either its
        estimates and `report` or the `error` that stopped it.
    """
    if not 0 < fdr < 1:
        raise InputError(f"fdr must lie between 0 and 1, not {fdr!r}.")
    keys = list(by) if isinstance(by, list | tuple) else [by]
    lazy = hasattr(data, "to_delayed")
    frame = data if lazy else as_frame(data)
    _check(formula, frame._meta if lazy else frame, keys, n_jobs, arguments)
    line = partial(_line, formula, arguments)
    lines = _on_dask(line, frame, keys) if lazy else _on_joblib(line, frame, keys, n_jobs)
    if not lines:
        raise InputError("The data has no rows.")
    index = pd.MultiIndex.from_tuples([key for key, _ in lines], names=keys)
    further = dict.fromkeys(name for _, values in lines for name in values if name not in COLUMNS)
    table = pd.DataFrame([values for _, values in lines], index, [*COLUMNS, *sorted(further)])
    table = table.sort_index()
    tested = table["pvalue"].notna()
    qvalue = np.full(len(table), np.nan)
    qvalue[tested] = false_discovery_control(table["pvalue"][tested].to_numpy(float))
    table.insert(COLUMNS.index("pvalue") + 1, "qvalue", qvalue)
    table.insert(COLUMNS.index("pvalue") + 2, "discovery", qvalue <= fdr)
    return table.set_axis(table.index.get_level_values(0)) if len(keys) == 1 else table


def _check(
    formula: Any, frame: pd.DataFrame, keys: list[Any], n_jobs: Any, arguments: dict[str, Any]
) -> None:
    """A mistake that every key would meet is raised once, before any is fitted."""
    known = signature(gdpar).parameters
    for name in arguments.keys() - known.keys():
        raise unknown("argument", name, known)
    given = {name: parameter.default for name, parameter in known.items()} | arguments
    checked_plan(given["plan"], given["seed"])
    get_path(given["path"])
    spec = Spec.of(formula, given["family"], given["path"], given["options"], n_jobs=n_jobs or 1)
    roles = [given[role] for role in ROLES if given[role] is not None and given[role] is not False]
    if not keys or any(np.ndim(name) for name in (*keys, *roles)):
        raise InputError(f"In gdpar_many, by, {', '.join(ROLES)} must be names of columns.")
    for name in (*keys, *roles, *spec.variables(frame.columns).names):
        column(frame, name)


def _pieces(frame: pd.DataFrame, keys: list[Any]) -> Any:
    values = [column(frame, key).array for key in keys]
    return frame.groupby(values, observed=True, dropna=False, sort=False)


def _on_joblib(
    line: Callable[..., _Line], frame: pd.DataFrame, keys: list[Any], n_jobs: int | None
) -> list[_Line]:
    # Bound into the call, the rows travel with each task. joblib would scatter an argument to one
    # Dask worker, and losing that worker would lose the task for good.
    tasks = (joblib.delayed(partial(line, *piece))() for piece in _pieces(frame, keys))
    return list(joblib.Parallel(n_jobs)(tasks))


def _on_dask(line: Callable[..., _Line], frame: Any, keys: list[Any]) -> list[_Line]:
    import dask

    # Shuffling by tasks, unlike the default, can redo the part that a lost worker held.
    partitions = frame.shuffle(on=keys, shuffle_method="tasks").to_delayed()
    each = dask.delayed(partial(_lines, line, keys))
    return [found for part in dask.compute(*map(each, partitions)) for found in part]


def _lines(line: Callable[..., _Line], keys: list[Any], frame: pd.DataFrame) -> list[_Line]:
    return [line(*piece) for piece in _pieces(frame, keys)]


def _line(formula: Any, arguments: dict[str, Any], key: tuple[Any, ...], rows: Any) -> _Line:
    try:
        if any(pd.isna(part) for part in key):
            raise InputError("These rows have no key.")
        fit = gdpar(formula, rows, **arguments)
        report, estimates = fit.report, _estimates(fit)
    except Exception as error:
        cause = str(error) if isinstance(error, GdparError) else repr(error)
        return key, {"verdict": "error", "rows": len(rows), "error": cause}
    return key, {
        "verdict": str(report.verdict),
        **{name: str(getattr(report, name).verdict) for name in CONDITIONS},
        "pvalue": _pvalue(report),
        "reference": report.reference,
        "rows": report.rows.used,
        "report": report,
        **estimates,
    }


def _estimates(fit: Fit) -> dict[str, float]:
    """The interval of the one reference, and each coefficient but those of absorbed levels."""
    if not fit.report.convergence.converged:
        return {}
    coef = tables.coef(fit._fitted, absorbed=False)
    found = {} if fit.report.reference is None else dict(fit.theta_ref[INTERVAL].iloc[0])
    for name, values in (("coef", coef.estimate), ("se", coef.se)):
        found |= {f"{name}[{term}]": value for term, value in values.items()}
    return found


def _pvalue(report: Report) -> float:
    """Bonferroni over the conditions. One without an alarm, for want of size say, counts as 1."""
    tested = [c for c in report.conditions.values() if c.pvalue is not None]
    alarms = [c.pvalue * len(tested) for c in tested if c.alarmed and c.pvalue is not None]
    return min([1.0, *alarms]) if tested else np.nan
