"""A fit and its panel in one file: a zip of JSON and plain arrays, with nothing to run."""

import json
import zipfile
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.atomic import replacing
from gdpar.core.errors import StorageError
from gdpar.core.records import Panel
from gdpar.core.version import __version__
from gdpar.estimation.fitted import Fitted, FittedOutcome
from gdpar.model.problem import Problem
from gdpar.remedies.watch import Watch
from gdpar.storage.codec import Decoder, Encoder
from gdpar.storage.migrations import FORMAT_VERSION, migrated
from gdpar.storage.schema import Contents as Contents
from gdpar.storage.schema import SavedRefit as SavedRefit

FORMAT = "gdpar fit"
MANIFEST = "fit.json"
CHECKED_ROWS = 32


def contents_of(
    fitted: Fitted, panel: Panel, timings: dict[str, float], watch: Watch | None = None
) -> Contents:
    checks = [_some_fitted_values(outcome) for outcome in fitted.outcomes]
    table = fitted.table.without_the_rest()
    return Contents(fitted.spec, table, fitted.outcomes, checks, panel, timings, watch)


def write(path: str | PathLike[str], contents: Contents | SavedRefit) -> None:
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        header = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__}
        encoded = Encoder(archive).encode(contents)
        archive.writestr(MANIFEST, json.dumps(header | {"contents": encoded}), zipfile.ZIP_DEFLATED)


def load(path: str | PathLike[str]) -> tuple[Contents | SavedRefit, list[Fitted]]:
    """What the file holds, and each of its fits rebuilt."""
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            manifest = _manifest(archive, path)
            contents = Decoder(archive).decode(migrated(manifest["contents"], manifest["version"]))
        return contents, list(map(_rebuilt, contents.fits))
    except StorageError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise StorageError(f"Cannot open {str(path)!r}: {error.strerror}.") from None
    except Exception as error:  # a damaged file can fail in any of the libraries that read it
        raise StorageError(
            f"{str(path)!r} is not a saved gdpar fit, or is truncated or damaged: {error}"
        ) from error


def _manifest(archive: zipfile.ZipFile, path: object) -> Any:
    manifest = json.loads(archive.read(MANIFEST)) if MANIFEST in archive.namelist() else {}
    if manifest.get("format") != FORMAT:
        raise StorageError(f"{str(path)!r} is not a saved gdpar fit.")
    if manifest["version"] > FORMAT_VERSION:
        raise StorageError(
            f"{str(path)!r} has format {manifest['version']}, from the newer gdpar "
            f"{manifest['written_by']}. This release reads format {FORMAT_VERSION}: upgrade it."
        )
    return manifest


def _some_fitted_values(outcome: FittedOutcome) -> Array:
    problem = outcome.problem
    rows = problem.rows.take(np.linspace(0, problem.rows.n - 1, CHECKED_ROWS).astype(int))
    params = rows.params(outcome.estimates.theta(problem, rows))
    return np.array([np.broadcast_to(params[name], rows.n) for name in problem.family.parameters])


def _rebuilt(contents: Contents) -> Fitted:
    spec, table, outcomes = contents.spec, contents.table, []
    for formula, outcome, stored in zip(
        spec.outcomes, contents.outcomes, contents.checks, strict=True
    ):
        outcomes.append(
            replace(
                outcome,
                problem=Problem.build(formula, table, outcome.layout, outcome.separated),
            )
        )
        # Another machine may round differently, and networks work in single precision.
        slack = 1e-4 * np.ptp(stored, axis=1, keepdims=True) + 1e-9 * np.abs(stored)
        if (np.abs(_some_fitted_values(outcomes[-1]) - stored) > slack).any():
            raise StorageError(
                f"The saved model of {formula.name!r} no longer gives its own fitted values, so "
                "a library now builds its terms differently. Fit it again, or use the versions "
                "that wrote the file."
            )
    return Fitted(spec, table, outcomes)
