"""Whether rows with like covariates differ in their treatment, without which no effect shows."""

import numpy as np
from scipy import special

from gdpar.core import words
from gdpar.core.arrays import Array
from gdpar.core.errors import InputError
from gdpar.core.records import Condition
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.verdict import verdict_of
from gdpar.treatment.design import Design
from gdpar.treatment.nuisance import FEWEST_IN_AN_ARM

REMEDY = (
    "Keep to the rows in which the treatment could have gone either way, and drop any covariate "
    "that bears on the treatment alone."
)


def overlap_of(design: Design, expected: Array) -> tuple[Condition, Array]:
    """Also the rows to keep. Those whose arm was all but certain are left out, as Crump and others
    (2009) advise: their effect would be the outcome model's guess."""
    dose, kept = design.dose, np.ones(len(expected), bool)
    if design.binary:
        lean = special.logit(expected.clip(1e-12, 1 - 1e-12)) - special.logit(dose.mean())
        kept = np.abs(lean) < np.log(thresholds.MOST_ODDS)
        lost, fewest = 1 - kept.mean(), np.bincount(dose[kept].astype(int), minlength=2).min()
        hopeless, grade = fewest < FEWEST_IN_AN_ARM, thresholds.NO_OVERLAP.grade(lost)
    else:
        lost = 1 - np.var(dose - expected) / dose.var()
        hopeless, grade = lost > 1 - 1e-6, thresholds.DOSE_EXPLAINED.grade(lost)
    if hopeless:
        given = "The covariates" + " and the time" * bool(design.table.time)
        raise InputError(
            f"{given} all but decide {design.treatment!r}, so no rows are alike but for the "
            "treatment, and its effect cannot be told from theirs."
        )
    finding = f"the covariates explain {words.share(max(lost, 0))} of the treatment's variance"
    if design.binary:
        low, high = (f"{chance:.2g}" for chance in (expected[kept].min(), expected[kept].max()))
        finding = f"the chance of treatment runs from {low} to {high}"
        if lost:
            finding += (
                f"; the effect leaves out the {words.share(lost)} of rows whose arm "
                "was all but certain"
            )
    remedy = REMEDY if grade >= 0 else None
    return Condition(verdict=verdict_of(grade), finding=finding, remedy=remedy), kept
