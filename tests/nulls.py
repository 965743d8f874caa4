"""The battery's inner objects for a simulated case."""

from judging import fit_case

from gdpar.diagnostics.null.fit import fit_null
from gdpar.diagnostics.null.sample import Sample


def evidence_of(case):
    return fit_case(case, 0)._fitted.outcomes[0].evidence()


def null_of(case):
    return fit_null(Sample.of(evidence_of(case)), [])
