"""Whether the data can tell the model's terms apart, checked before the fit."""

from dataclasses import replace

import numpy as np
from scipy import special

from gdpar.core import words
from gdpar.core.arrays import Array, mean_by
from gdpar.core.errors import IdentifiabilityError
from gdpar.core.records import Identifiability, Verdict
from gdpar.model.design import Design
from gdpar.model.likelihood import Ridge
from gdpar.model.predictor import Modulation
from gdpar.model.problem import Problem
from gdpar.model.solver import solve
from gdpar.model.terms import check_cells
from gdpar.stats.effects import Effects
from gdpar.stats.elimination import Precision

SMALLEST_EIGENVALUE = 1e-8
LARGE_CONDITION_NUMBER = 1e5
CLEAR = 3
"""In standard errors: a reference from zero, or the references from each other."""


def preliminary_references(problem: Problem) -> dict[str, tuple[Array, Array]]:
    """Each modelled parameter's references and standard errors, from a quick additive fit.

    Only b and W need them. A slight ridge carries the fit past terms that alias each other.
    """
    if not any(design.kind.any() for design in problem.designs.values()):
        return {}
    model = problem.likelihood({})
    slight = [
        Ridge(name, slice(j, j + 1), 1e-6 * problem.rows.n, relative=name == "mu")
        for name, design in problem.designs.items()
        for j in np.flatnonzero(~design.penalised)
    ]
    rough = solve(
        replace(
            model,
            effects=model.effects and model.effects.only(fixed=True),
            ridges=[*model.ridges, *slight],
        )
    )
    se = np.sqrt(np.diag(rough.covariance))
    return {
        name: (rough.state[at][: problem.groups], se[at][: problem.groups])
        for name, at in model.slices.items()
        if name in problem.designs
    }


def check(problem: Problem) -> tuple[Identifiability, dict[str, Modulation]]:
    """Raise where terms alias each other. Also fixes how b and W use the groups' references."""
    preliminary = preliminary_references(problem)
    modulations, doubts, spectra = {}, [], []
    for name, design in problem.designs.items():
        x = problem.rows.x[name]
        if design.kind.any():
            references, se = preliminary[name]
            doubts += _check_references(design, references, se)
            if problem.groups > 1:
                modulations[name] = _modulation(design, references, problem)
                x = x * modulations[name].columns(references)[problem.rows.group]
        names = np.array(design.names, object)[~design.penalised]
        plain = x[:, ~design.penalised] if design.penalised.any() else x
        if name == "mu" and (effects := problem.effects) and (fixed := effects.only(fixed=True)):
            spectra.append(_spectrum_within(plain, names, fixed, problem))
        else:
            spectra.append(
                _spectrum(plain, names, problem.rows.group, problem.groups, problem.table.size)
            )
    return _record(spectra, doubts), modulations


def check_columns(x: Array, names: list[str], size: int) -> Identifiability:
    """The same check on the centred columns of a model fitted elsewhere."""
    return _record([_spectrum(x, np.array(names, object), None, 1, size)], [])


def _record(spectra: list[tuple[Array, str]], doubts: list[str]) -> Identifiability:
    doubts = doubts + [
        f"{weakest} are nearly collinear"
        for values, weakest in spectra
        if values[-1] / values[0] > LARGE_CONDITION_NUMBER
    ]
    return Identifiability(
        verdict=Verdict.CAUTION if doubts else Verdict.PASS,
        finding="; ".join(doubts) or "identifiable",
        smallest_eigenvalue=float(min(values[0] for values, _ in spectra)),
        condition_number=float(max(max(values[-1], 1.0) / values[0] for values, _ in spectra)),
    )


def _check_references(design: Design, references: Array, se: Array) -> list[str]:
    groups, size = len(references), design.basis.size
    if groups > 1 and (design.kind >= 2).any() and size >= groups:
        raise IdentifiabilityError(
            f"W has {size} basis functions, but {groups} groups can determine at most "
            f"{groups - 1}. Lower its degree or df."
        )
    if groups > 1 and (design.kind >= 2).any():
        precision = 1 / np.maximum(se, 1e-150) ** 2
        spread = precision @ (references - np.average(references, weights=precision)) ** 2
        if special.chdtrc(groups - 1, spread) > special.chdtrc(1, CLEAR**2):
            return ["the groups' references are too alike to determine W; use a(...) instead"]
    if (design.kind == 1).any():
        strength = np.max(np.abs(references) / np.maximum(se, 1e-300))
        if strength < 1e-4:
            raise IdentifiabilityError(
                "The reference is zero, so b(x) * theta_ref cannot determine b. Use a(...)."
            )
        if strength < CLEAR:
            return ["the reference is too near zero to determine b; use a(...) instead"]
    return []


def _modulation(design: Design, references: Array, problem: Problem) -> Modulation:
    assert problem.rows.group is not None
    basis = design.basis
    pooled = float(references[problem.rows.group].mean())
    low, high = float(references.min()), float(references.max())
    anchor = pooled if basis.anchor is None else float(basis.anchor)
    return Modulation(design.kind, basis.basis, basis.size, anchor, low, high + 1e-12 * abs(high))


def _spectrum_within(x: Array, names: Array, fixed: Effects, problem: Problem) -> tuple[Array, str]:
    """With the fixed effects partialled out. The groups are then columns like the others."""
    rows, absorbed = problem.rows, words.listed(own.name for own in fixed.groupings)
    if rows.group is not None and problem.table.group:
        check_cells(rows.n, problem.groups)
        x = np.hstack([x, rows.group[:, None] == np.arange(1, problem.groups)])
        names = np.append(names, [f"group {label}" for label in problem.table.group.labels[1:]])
    spare = problem.table.size - fixed.fixed_df
    if len(names) + 1 >= spare:
        raise IdentifiabilityError(
            f"{absorbed} and the other terms take {fixed.fixed_df + len(names) + 1:,} "
            f"coefficients, too many for {rows.n:,} rows. If a factor names individuals, pass it "
            "as unit= instead."
        )
    if not len(names):
        return np.ones(1), ""
    weights = 1.0 if problem.separated is None else 1.0 * ~problem.separated
    x = x - np.average(x, 0, None if problem.separated is None else weights)
    weighted = x if problem.separated is None else x * ~problem.separated[:, None]
    totals, gram = fixed.totals(weighted), weighted.T @ x
    length = np.sqrt(gram.diagonal()) + 1e-150
    within = (gram - totals.T @ Precision.of(fixed, weights).solve(totals)) / np.outer(
        length, length
    )
    if (flat := within.diagonal() < 10 * SMALLEST_EIGENVALUE).any():
        raise IdentifiabilityError(
            f"The fixed effects of {absorbed} leave no variation in: {', '.join(names[flat][:8])}. "
            "Drop those, or make the effects random, as in (1 | g)."
        )
    return _eigenvalues(within, names, rows.group is None)


def _spectrum(
    x: Array, names: Array, group: Array | None, groups: int, size: int
) -> tuple[Array, str]:
    """Eigenvalues of the normalised Gram matrix, with the groups' columns partialled out, and
    the terms in its weakest direction."""
    if len(names) + groups >= min(size, len(x) + 1):
        hint = " If a factor names individuals, pass it as unit= instead."
        raise IdentifiabilityError(
            f"{len(names)} terms ({', '.join(names[:8])}) and {groups} references are too many "
            f"for {len(x)} rows.{hint * any('[' in name for name in names)}"
        )
    if not len(names):
        return np.ones(1), ""
    length = np.sqrt(np.einsum("ij,ij->j", x, x)) + 1e-300
    if group is not None:
        x = x - mean_by(group, x, groups)[group]
    sums = np.ones(len(x)) @ x  # under weights, the columns are centred otherwise
    gram = (x.T @ x - np.outer(sums, sums / len(x))) / np.outer(length, length)
    if (flat := np.diag(gram) < SMALLEST_EIGENVALUE).any():
        raise IdentifiabilityError(
            f"Constant within each group, so not separable from the groups' references: "
            f"{', '.join(names[flat])}."
        )
    return _eigenvalues(gram, names, group is None)


def _eigenvalues(gram: Array, names: Array, one_reference: bool) -> tuple[Array, str]:
    values, vectors = np.linalg.eigh(gram)
    weak = np.abs(vectors[:, values <= max(values[0], SMALLEST_EIGENVALUE)]).max(axis=1)
    terms = ", ".join(names[weak > 0.02 * weak.max()])
    if values[0] < SMALLEST_EIGENVALUE:
        shared = one_reference and any(term.startswith(("b(", "W(")) for term in terms.split(", "))
        hint = " With one reference, a, b and W cannot share a variable." if shared else ""
        raise IdentifiabilityError(
            f"These terms alias each other: {terms}. Drop one, or centre variables before "
            f"multiplying them.{hint}"
        )
    return values, terms
