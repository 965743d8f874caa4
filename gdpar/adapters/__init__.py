"""Models fitted elsewhere, reduced to the battery's evidence.

An adapter is one module with `accepts(model)` and `account(model, request)`, and one entry here.
None imports its library: a user who holds such a model has imported it already.
"""

from typing import Any

from gdpar.adapters import arrays, bambi, estimators, pygam, statsmodels
from gdpar.adapters.account import Account
from gdpar.adapters.request import Request, unsupported

ADAPTERS = (statsmodels, bambi, pygam, estimators, arrays)


def account_of(model: Any, request: Request) -> Account:
    for adapter in ADAPTERS:
        if adapter.accepts(model):
            account: Account = adapter.account(model, request)
            return account
    raise unsupported(f"gdpar has no adapter for a {type(model).__name__}.")
