"""The rows of a null model with groupings, freed of their levels' effects."""

from dataclasses import replace

import numpy as np

from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.residuals import Residuals
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.null.units import working_rows
from gdpar.stats.effects import Effects
from gdpar.stats.elimination import Precision


def without_effects(model: Model) -> tuple[Sample, float]:
    """Each row less its effects as the other rows predict them. A row's own noise is then not
    shrunk, however few rows its level has. Also the variance of a typical prediction, over that of
    a row's noise."""
    sample, solution = model.sample, model.solution
    assert solution is not None and solution.effects is not None
    residual, weight = working_rows(model)
    deviation = residual + solution.effects.on_rows(solution.values)
    effects = Effects(solution.effects.groupings, solution.effects.roots, weight)
    precision = Precision.of(effects, weight)
    effect = effects.on_rows(precision.solve(effects.totals(weight * deviation)))
    leverage = np.minimum(weight * precision.row_variances, 1 - 1e-6)
    outcome = sample.outcome.less((effect - leverage * deviation) / (1 - leverage))
    # `weight` is low for a wild row. In its spread, that would give its outcome away.
    blur = Residuals.of(model).weight * precision.row_variances / (1 - leverage)
    wider = np.log1p(blur) / 2 * (not outcome.binary)
    outcome = replace(outcome, log_spread=outcome.log_spread + wider - wider.mean())
    return replace(sample, outcome=outcome, unit=None, groupings=[]), float(np.median(blur))
