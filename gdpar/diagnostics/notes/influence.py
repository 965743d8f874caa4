"""One row that drags a slope."""

from collections.abc import Iterator

import numpy as np

from gdpar.core import words
from gdpar.core.evidence import Evidence
from gdpar.core.records import Note
from gdpar.model.families import get_family

DRAG = 3.0
"""In standard errors (DFBETAS). Without the row, the slope lies well outside its interval."""


def influence_notes(evidence: Evidence) -> Iterator[Note]:
    """By one step of scoring without each row, which is exact for least squares."""
    family, terms, table = get_family(evidence.family), evidence.regressors, evidence.table
    plain, n = terms.penalty == 0, len(evidence)
    several = table.mass is not None or evidence.groupings or evidence.separated is not None
    if several or evidence.flexible or not plain.any() or family.title == "student_t":
        return
    root = np.broadcast_to(family.weight(evidence.params) ** 0.5 + 1e-150, n)
    pearson = family.derivatives(evidence.y, evidence.params)[0]["mu"] / root
    x = np.insert(terms.x, 0, 1, axis=1)
    x *= root[:, None]
    covariance = np.linalg.pinv(x.T @ x + np.diag(np.append(0, terms.penalty)), hermitian=True)
    pull = x @ covariance
    free = 1 - np.einsum("ij,ij->i", pull, x)
    del x
    deleted = pearson / np.where(free > 1e-9, free, np.inf)
    rest = np.maximum(pearson @ pearson - deleted * pearson, 1e-300) / max(free.sum() - 1, 1)
    studentised, found = deleted**2 / rest, []
    for j in 1 + np.flatnonzero(plain):
        size = np.nan_to_num(pull[:, j] ** 2 * studentised / (covariance[j, j] + 1e-300))
        found.append((size.max(), size.argmax(), j))
    largest, row, j = max(found)
    if largest < DRAG**2:
        return
    at, slope = j - 1, (evidence.theta * root) @ pull[:, j]
    moved = slope - pull[row, j] * deleted[row]
    now, without = (words.number(b / terms.scale[at]) for b in (slope, moved))
    label, name = words.label(table.labels_of(np.array([row]))[0]), terms.names[at]
    figures = f", from about {without} to {now}" * (not terms.penalty.any())
    text = f"Row {label} alone drags the slope of {name}{figures}: check it for a typing error."
    yield Note(kind="influence", text=text)
