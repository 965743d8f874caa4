"""What the fit itself has to say about its rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gdpar.core import words
from gdpar.core.columns import is_factor, same_but_for_case
from gdpar.core.records import Note
from gdpar.estimation.fitted import Fitted, FittedOutcome
from gdpar.estimation.random_effects import variance_components
from gdpar.paths.vcm import runaway_terms


def fit_notes(fitted: Fitted) -> Iterator[Note]:
    table = fitted.table
    for outcome in (o for o in fitted.outcomes if o.is_usable and len(o.runaway)):
        text = f"{runaway_terms(outcome.problem, outcome.runaway)} has no finite estimate"
        if (rows := outcome.separated) is not None and not outcome.layout.absorbed:
            count = int(rows.sum() if table.counts is None else table.counts @ rows)
            text += (
                f", since it predicts {count:,} of the outcomes perfectly. The reference and the "
                "tests leave those rows out"
            )
        yield Note(kind="separation", text=f"The term {text}: merge it with another, or drop it.")
    for outcome in (o for o in fitted.outcomes if o.is_usable):
        yield from _certain_levels(outcome)
    # The intercept that unit= brings was not asked for, and needs no word if it is idle.
    asked = any(o.problem.formula.sides["mu"].random for o in fitted.outcomes)
    if asked and all(o.is_usable for o in fitted.outcomes):
        yield from _boundary(variance_components(fitted))
    labels = {name: v.cat.categories for name, v in table.frame.items() if is_factor(v)}
    labels |= {coded.name: coded.labels for coded in (table.unit, table.group) if coded}
    for name, own in labels.items():
        if alike := same_but_for_case(own):
            listed = words.listed(map(repr, alike))
            yield Note(kind="labels", text=f"{name} has {listed}, which count as different labels.")


def _certain_levels(outcome: FittedOutcome) -> Iterator[Note]:
    effects = outcome.problem.effects
    for own, at in zip(effects.groupings, effects.slices) if effects else ():
        if effects and own.fixed and (count := np.sum(effects.centring[at] == 0)):
            text = (
                f"In {count:,} of the {own.size:,} levels of {own.name}, every outcome lies at "
                "one end of its range, so their effects are infinite. The reference and the tests "
                "leave their rows out."
            )
            yield Note(kind="separation", text=text)


def _boundary(components: pd.DataFrame) -> Iterator[Note]:
    if not components.boundary.any():
        return
    terms = (
        f"the {term} by {grouping}" for grouping, term in components.index[components.boundary]
    )
    text = (
        f"The fit lies on the boundary: {words.listed(terms)} has no variance of its own. The "
        "estimates hold, and a formula without it would give much the same."
    )
    yield Note(kind="boundary", text=text)
