"""The rows of a null model with groupings, freed of their levels' effects."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from gdpar.diagnostics.null.model import Model
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.null.units import Units, working_rows
from gdpar.stats.effects import Effects
from gdpar.stats.elimination import Precision


def without_effects(model: Model, groupings: list[Units]) -> tuple[Sample, float]:
    """Each row less its effects as the other rows predict them, with any slopes that were found to
    vary. A row's own noise is then not shrunk, however few rows its level has. Also the variance of
    a typical prediction, over that of a row's noise."""
    sample, solution = model.sample, model.solution
    assert solution is not None and solution.effects is not None
    own, roots = list(solution.effects.groupings), list(solution.effects.roots)
    for units in (units for units in groupings if units.added):
        k, x = units.place, sample.plain[:, [slopes.column for slopes in units.added]]
        sds = [slopes.variance**0.5 for slopes in units.added]
        if own[k].fixed:
            own.append(replace(own[k], z=x, fixed=False))
            roots.append(np.diag(sds))
        else:
            own[k] = replace(own[k], z=np.hstack([own[k].columns, x]), linked=None)
            roots[k] = linalg.block_diag(roots[k], *sds)
    residual, weight = working_rows(model)
    deviation = residual + solution.effects.on_rows(solution.values)
    order = sorted(range(len(own)), key=lambda k: -own[k].size * own[k].width)
    effects = Effects([own[k] for k in order], [roots[k] for k in order], weight)
    precision = Precision.of(effects, weight)
    effect = effects.on_rows(precision.solve(effects.totals(weight * deviation)))
    leverage = np.minimum(weight * precision.row_variances, 1 - 1e-6)
    outcome = sample.outcome.less((effect - leverage * deviation) / (1 - leverage))
    wider = -np.log1p(-leverage) / 2 * (not outcome.binary)
    outcome = replace(outcome, log_spread=outcome.log_spread + wider - wider.mean())
    blur = float(np.median(leverage / (1 - leverage)))
    return replace(sample, outcome=outcome, unit=None, groupings=[]), blur
