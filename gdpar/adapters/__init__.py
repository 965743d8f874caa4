"""Models fitted elsewhere, reduced to the battery's evidence.

An adapter is one module with `accepts(model)` and `account(model, request)`, and one entry here.
None imports its library before it has accepted a model: a user who holds one has imported it.
"""

from dataclasses import replace
from typing import Any

from gdpar.adapters import (
    arrays,
    bambi,
    boosters,
    estimators,
    lifelines,
    linearmodels,
    pyfixest,
    pygam,
    statsmodels,
)
from gdpar.adapters.account import Account
from gdpar.adapters.other_rows import on_other_rows
from gdpar.adapters.request import Request, unsupported

KEEP_THEIR_ROWS = (statsmodels, bambi, pyfixest, linearmodels)
ADAPTERS = (*KEEP_THEIR_ROWS, lifelines, pygam, boosters, estimators, arrays)


def account_of(model: Any, request: Request) -> Account:
    adapter = next((adapter for adapter in ADAPTERS if adapter.accepts(model)), None)
    if adapter is None:
        raise unsupported(f"gdpar has no adapter for a {type(model).__name__}.")
    if request.held_out and adapter in KEEP_THEIR_ROWS:
        own = replace(Request(None), family=request.family, covariates=request.covariates)
        return on_other_rows(adapter.account(model, own), request)
    account: Account = adapter.account(model, request)
    return account
