"""What identifies an analysis: its data and the versions that ran it."""

import hashlib
from functools import cache
from importlib.metadata import version

import numpy as np

from gdpar.core.columns import is_factor
from gdpar.core.records import Provenance
from gdpar.core.table import Table
from gdpar.core.version import __version__


@cache
def _versions() -> dict[str, str]:
    libraries = ("numpy", "scipy", "pandas", "formulaic", "pygam", "diptest", "ruptures")
    return {"gdpar": __version__} | {name: version(name) for name in libraries}


def fingerprint(table: Table) -> str:
    """A hash of the rows in use. The table's own order makes it ignore the user's."""
    digest = hashlib.sha256()
    for name in sorted(table.frame):
        values = table.frame[name]
        levels = values.cat.categories.tolist() if is_factor(values) else []
        digest.update(repr((name, levels)).encode())
        digest.update(np.ascontiguousarray(values.cat.codes if levels else values, float).data)
    for coded in filter(None, (table.time, table.unit, table.group)):
        digest.update(np.ascontiguousarray(coded.codes, np.int64).data)
    if table.weights is not None:
        digest.update(np.ascontiguousarray(table.weights).data)
    return digest.hexdigest()[:16]


def describe(table: Table, model: str, family: str, source: str, seed: int) -> Provenance:
    weights = f"{table.weight_kind} weights {table.weight_name}" if table.weight_kind else None
    return Provenance(
        model=model,
        family=family,
        source=source,
        weights=weights,
        seed=seed,
        fingerprint=fingerprint(table),
        versions=_versions(),
    )
