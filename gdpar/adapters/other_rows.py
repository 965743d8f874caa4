"""A model that keeps its own rows, applied to rows that it has not seen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gdpar.adapters import arrays
from gdpar.adapters.account import Account
from gdpar.adapters.request import Request, unsupported
from gdpar.adapters.written import Written
from gdpar.core.errors import InputError
from gdpar.core.table import clean
from gdpar.model.families import get_family
from gdpar.model.formula import variables_of
from gdpar.model.terms import Expression


def evaluated(expression: str, frame: pd.DataFrame) -> pd.Series:
    """For each row, with NaN where one of its columns has a gap."""
    table, values = clean(frame, variables_of([expression]).names), np.full(len(frame), np.nan)
    values[table.position] = Expression.learn(expression, table)[1]
    return pd.Series(values, frame.index, name=expression.strip("`"))


def on_other_rows(own: Account, request: Request) -> Account:
    if request.data is None:
        raise InputError("With held_out=True, pass the rows that the model has not seen as data.")
    if own.recipe.predict is None:
        raise unsupported(f"gdpar cannot make this model of {own.source} predict other rows.")
    written, frame = Written.of(own), request.data
    means, sizes = own.recipe.predict(frame), {}
    if written.size:
        size = evaluated(written.size, frame)
        means = means * size.to_numpy()
        sizes = {"trials" if get_family(own.family).has_trials else "exposure": size}
    covariates = [name for name in own.covariates if name in frame]
    y = evaluated(written.outcome, frame)
    given = replace(request, y=y, family=own.family, covariates=covariates, **sizes)
    found = arrays.account(means, given)
    return replace(
        found,
        model=own.model,
        source=own.source,
        recipe=replace(own.recipe, frame=frame),
        outside=replace(found.outside, aim=own.outside.aim),
        convergence=own.convergence,
    )
