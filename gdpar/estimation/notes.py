"""What the fit itself has to say about its rows."""

from collections.abc import Iterator

from gdpar.core import words
from gdpar.core.columns import is_factor, same_but_for_case
from gdpar.core.records import Note
from gdpar.estimation.fitted import Fitted
from gdpar.paths.vcm import runaway_terms


def fit_notes(fitted: Fitted) -> Iterator[Note]:
    table = fitted.table
    for outcome in (o for o in fitted.outcomes if o.is_usable and len(o.runaway)):
        text = f"{runaway_terms(outcome.problem, outcome.runaway)} has no finite estimate"
        if (rows := outcome.separated) is not None:
            count = int(rows.sum() if table.counts is None else table.counts @ rows)
            text += (
                f", since it predicts {count:,} of the outcomes perfectly. The reference and the "
                "tests leave those rows out"
            )
        yield Note(kind="separation", text=f"The term {text}: merge it with another, or drop it.")
    labels = {name: v.cat.categories for name, v in table.frame.items() if is_factor(v)}
    labels |= {coded.name: coded.labels for coded in (table.unit, table.group) if coded}
    for name, own in labels.items():
        if alike := same_but_for_case(own):
            listed = words.listed(map(repr, alike))
            yield Note(kind="labels", text=f"{name} has {listed}, which count as different labels.")
