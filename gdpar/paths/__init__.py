"""The three ways to fit a model. A new path is one module and one entry here."""

from importlib import import_module
from typing import cast

from gdpar.core.errors import require_extra, unknown
from gdpar.paths.base import Path

# The modules that each path needs beyond the base install; its extra has the path's name.
PATHS: dict[str, tuple[str, ...]] = {
    "vcm": (),
    "bayes": ("pymc", "arviz", "nutpie"),
    "hyper": ("torch",),
}


def get_path(name: str) -> Path:
    if not isinstance(name, str) or name not in PATHS:
        raise unknown("path", name, PATHS)
    require_extra(name, *PATHS[name])
    return cast(Path, import_module(f"gdpar.paths.{name}"))
