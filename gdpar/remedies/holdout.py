"""Random splits of the individuals that leave every factor level among the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gdpar.core.arrays import Array
from gdpar.core.columns import is_factor
from gdpar.core.table import Table
from gdpar.estimation.fitted import Fitted
from gdpar.model.formula import factors_of

HELD_OUT_SHARES = (0.5, 0.25, 0.1)
MOST_HELD_OUT = 20_000  # more would hardly steady a quantile

# The columns whose combinations of levels each take a coefficient. No columns means the groups.
Crossing = tuple[str, ...]


@dataclass(frozen=True)
class Split:
    training: Array
    held_out: Array
    common: dict[Crossing, pd.MultiIndex]
    """The levels among the rows that were drawn for training."""

    def rare(self, table: Table) -> Array:
        """The rows with a level that could not have been held out."""
        return _rare(table, self.common)


def splits(fitted: Fitted, eligible: Array) -> Iterator[Split]:
    """Ever larger training sets. Only `eligible` rows are held out, and by whole units
    unless those have fixed effects.

    The rows of a level that the draw missed join the training rows. The rest stay exchangeable
    with any new row whose levels are common.
    """
    table = fitted.table
    whole = table.unit and not fitted.has_fixed_units
    individual = table.unit.codes if table.unit and whole else np.arange(len(table))
    shuffled = np.random.default_rng(fitted.spec.seed).permutation(np.unique(individual[eligible]))
    crossings = _crossings(fitted)
    # Earlier regimes help to train only where the latest alone cannot determine the model.
    for usable in [eligible] if eligible.all() else [eligible, np.ones(len(table), bool)]:
        for share in HELD_OUT_SHARES:
            aside = np.isin(individual, shuffled[: min(int(share * len(shuffled)), MOST_HELD_OUT)])
            common = {c: _levels(table, c)[eligible & ~aside].unique() for c in crossings}
            rare = _rare(table, common)
            aside &= ~np.isin(individual, individual[rare])
            if aside.any():
                yield Split((usable & ~aside) | rare, aside & eligible, common)


def _crossings(fitted: Fitted) -> set[Crossing]:
    frame, found = fitted.table.frame, set()
    for outcome in fitted.outcomes:
        formula = outcome.problem.formula
        covariates = formula.covariates
        levelled = {
            name
            for name in covariates.names
            if name in covariates.categorical or is_factor(frame[name]) or frame[name].nunique() < 3
        }
        texts = [part.text for side in formula.sides.values() for part in side.components.values()]
        for term in (term for text in texts for term in factors_of(text)):
            found.add(tuple(sorted(levelled & {name for part in term for name in part.names})))
    return found | {()} if fitted.table.group else found - {()}


def _levels(table: Table, crossing: Crossing) -> pd.MultiIndex:
    if crossing:
        return pd.MultiIndex.from_frame(table.frame[list(crossing)])
    assert table.group is not None
    return pd.MultiIndex.from_arrays([table.group.codes])


def _rare(table: Table, common: dict[Crossing, pd.MultiIndex]) -> Array:
    rare = np.zeros(len(table), bool)
    for crossing, levels in common.items():
        rare |= ~_levels(table, crossing).isin(levels)
    return rare
