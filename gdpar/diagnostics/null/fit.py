"""The null model, fitted from scratch."""

from dataclasses import replace

import numpy as np

from gdpar.core.arrays import Array
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.model import CONTROL, START, Model
from gdpar.diagnostics.null.narrow import is_wide, narrowed, widened
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.null.terms import Term, mean_terms, spread_terms, users_terms, variables_of
from gdpar.stats.ranks import normal_scores


def _wide(sample: Sample) -> float:
    """A log scale from which the first step is one of least squares on all but wild outcomes."""
    reach = np.clip(np.abs(sample.outcome.value).max(), 1, 8)
    return 0.0 if sample.outcome.binary else float(np.log(reach / 2))


def wide_enough(residual: Array) -> float:
    """A starting scale at which only the wildest rows are contamination. Once they are, they have
    no pull on the fit, and rows on a bend would stay there."""
    size = np.quantile(np.abs(residual), [0.9, 0.99], method="lower")
    return float(min(size[1] / 2.6, 4 * size[0]) + thresholds.WHOLE_SPREAD / 3)


def fit_null(sample: Sample, further: list[Term]) -> Model:
    """`further` are terms of the mean beyond the user's: those of any regimes."""
    start = Model(sample, [], {"mu": [*users_terms(sample), *further]})
    start = start.with_constants(sigma=_wide(sample)).fit(START)
    residual = sample.outcome.value - start.params["mu"]
    scores = normal_scores(residual)
    variables = variables_of(sample, scores)
    terms = {
        "mu": [*start.terms["mu"], *mean_terms(sample, variables, scores)],
        "sigma": [] if sample.outcome.binary else list(spread_terms(sample, variables)),
    }
    spread = np.log(wide_enough(residual))
    sigma = 0.0 if sample.outcome.binary else max(float(spread), start.constant("sigma"))
    # With nearly as many columns as rows, plain REML would end by interpolating the outcomes.
    added = sum(term.width(sample) for term in terms["mu"] if term.ridge is None)
    gamma = thresholds.GAMMA + added / sample.spare
    model = replace(start, variables=variables, terms=terms, gamma=gamma)
    constants = {"sigma": sigma, "skew": 0.0, "tail": 0.0, "contamination": 0.0}
    if is_wide(start):
        narrow = replace(narrowed(start), variables=variables, terms=terms, gamma=gamma)
        narrow = narrow.with_constants(**constants).fit().pruned()
        return widened(narrow, start).fit(replace(CONTROL, sweeps=0))  # at those penalties
    return model.with_constants(**constants).fit()


def stiffened(model: Model, weights: Array | None = None) -> Model:
    """A start for the same terms: the user's fitted to weighted rows, and the rest held near zero
    by penalties that REML will lower again where the data ask."""
    added = {name: [t for t in terms if t.ridge is None] for name, terms in model.terms.items()}
    own = Model(model.sample, [], {"mu": [t for t in model.terms["mu"] if t not in added["mu"]]})
    own = own.with_constants(sigma=_wide(model.sample)).fit(START, weights=weights)
    firm = {
        (name, term): np.full(len(model.coef[name, term]), 10 * len(model.sample) * precision)
        for name, precision in (("mu", np.exp(-2 * own.constant("sigma"))), ("sigma", 1.0))
        for term in added[name]
    }
    return replace(model, coef=own.coef, penalty=own.penalty | firm)
