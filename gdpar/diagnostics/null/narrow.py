"""A model of very many plain terms with most of them held fixed, which is far quicker to refit."""

from dataclasses import replace

import numpy as np

from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.null.terms import MOST_VARIABLES, WIDE
from gdpar.stats.ranks import normal_scores

ROWS_PER_TERM = 10
"""With so many, the errors of the held coefficients add a tenth to the noise at most."""


def is_wide(model: Model) -> bool:
    """Not with regimes, whose terms are built on the plain ones."""
    sample, tied = model.sample, model.sample.groupings or model.of_kind("mu", "regime")
    return WIDE < len(sample.names) <= len(sample) / ROWS_PER_TERM and not tied


def narrowed(model: Model) -> Model:
    """Those stay free along which the residuals fan out most, as they do if classes differ in a
    slope. The model must be fitted again."""
    sample, key = model.sample, ("mu", model.of_kind("mu", "plain")[0])
    size, reach = normal_scores(np.abs(Residuals.of(model).working)), np.abs(sample.plain)
    fans = size @ reach / (reach.std(axis=0) + 1e-9)
    free = np.sort(np.argsort(-fans, kind="stable")[:MOST_VARIABLES])
    columns = np.append(free, np.arange(len(fans), sample.x.shape[1]))
    held = sample.plain @ model.coef[key] - sample.plain[:, free] @ model.coef[key][free]
    narrow = replace(
        sample,
        outcome=sample.outcome.less(held),
        x=sample.x[:, columns],
        names=[sample.names[j] for j in free],
        held=len(fans) - len(free),
    )
    coef, penalty = (known | {key: known[key][free]} for known in (model.coef, model.penalty))
    return replace(model, sample=narrow, coef=coef, penalty=penalty)


def widened(narrow: Model, wide: Model) -> Model:
    """The narrow model's terms, on the sample and with the plain coefficients of the wide one."""
    key = "mu", wide.of_kind("mu", "plain")[0]
    coef, penalty = narrow.coef | {key: wide.coef[key]}, narrow.penalty | {key: wide.penalty[key]}
    return replace(narrow, sample=wide.sample, coef=coef, penalty=penalty)
