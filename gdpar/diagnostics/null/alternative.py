"""An alternative: the null model with more components, fitted from a first guess at their rows."""

from dataclasses import replace

import numpy as np

from gdpar.core.arrays import Array
from gdpar.diagnostics.null.fit import wide_enough
from gdpar.diagnostics.null.model import CONTROL, RARE, Model
from gdpar.diagnostics.null.sample import Sample
from gdpar.diagnostics.null.terms import Term, class_gate, class_slopes, subgroup_gate

LABELLED = replace(CONTROL, iterations=3)
ROUGH = 0.4
"""The tolerance, for each thousand rows, that tells whether a fit is worth finishing."""
WITHIN_REACH = -2.0
"""The grade from which a rough fit is finished."""


def alternative(
    base: Model, labels: Array, classes: int, subgroup: bool, width: float = 0.0
) -> Model | None:
    """`labels` number the classes from zero, and then the subgroup. None if one has no rows.
    `width` is the log scale of the second class to start from."""
    sample, counts = base.sample, np.bincount(labels, minlength=classes + subgroup)
    if counts.min() < 2:
        return None
    terms = {name: base.terms[name] for name in ("mu", "sigma")}
    for k in range(1, len(counts)):
        terms[f"gate{k}"] = (
            class_gate(base.variables) if k < classes else subgroup_gate(base.variables, sample)
        )
        terms[f"gap{k}"] = class_slopes(sample) * (k < classes)
    residual = sample.outcome.value - base.params["mu"]
    centres = np.array([np.median(residual[labels == k]) for k in range(len(counts))])
    left = np.abs(residual - centres[labels]) * np.exp(-base.params["sigma"])
    narrower = np.log(wide_enough(left)) * (not sample.outcome.binary)
    constants = {
        "mu": base.constant("mu") + centres[0],
        "sigma": base.constant("sigma") + narrower,
        "skew": 0.0,
        "tail": 0.0,
        "contamination": 2 * RARE,  # until the labels have had their say
    }
    for k in range(1, len(counts)):
        gate = np.log(counts[k] / counts[0])
        constants |= {f"gap{k}": centres[k] - centres[0], f"width{k}": 0.0, f"gate{k}": gate}
    constants["width1"] = width
    model = replace(base, terms=terms, classes=classes, subgroup=subgroup)
    # New terms start from a wide prior: a penalty is raised far faster than it is lowered.
    penalty = {
        (name, term): np.full(term.width(sample), 1.0)
        for name, own in terms.items()
        for term in own
        if term.kind in ("gate", "slope")
    }
    model = replace(model, penalty=base.penalty | penalty).with_constants(**constants)
    # REML would shut a small subgroup's gate before its coefficients had grown.
    held = tuple(key for key in penalty if key[0] == f"gate{classes}")
    rough = replace(CONTROL, tolerance=ROUGH * max(sample.mass.sum() / 1000, 1))
    return model.fit(LABELLED, labels, held=held).with_constants(contamination=0.0).fit(rough)


def finished(model: Model) -> Model:
    """A rough fit run to its end. A subgroup's gap may now grow with the spread, as it does where
    effects multiply; until here, that spread was still inflated by the subgroup itself."""
    name, spread = f"gap{model.classes}", model.terms["sigma"]
    if not model.subgroup or not spread:
        return model.fit()

    def pattern(sample: Sample) -> Array:
        return np.exp(model.on(sample).effect("sigma", spread))

    centre = np.average(pattern(model.sample), weights=model.posterior.membership[-1] + 1e-300)
    term = Term("scaling", lambda sample: pattern(sample)[:, None] / centre - 1)
    penalty = model.penalty | {(name, term): np.ones(1)}
    return replace(model, terms=model.terms | {name: [term]}, penalty=penalty).fit()
