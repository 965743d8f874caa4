"""Imports point only one way, and the package starts without the heavy ones."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    "core",
    "stats",
    "model",
    "paths",
    "estimation",
    "adapters",
    "diagnostics",
    "remedies",
    "treatment",
    "render",
    "reading",
    "storage",
    "api",
]
# The entry points come after every layer. "" is `gdpar` itself.
ORDER = [*LAYERS, "", "cli", "__main__"]
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in ROOT.glob("gdpar/**/*.py")
}


def imported_by(module):
    """The package's modules that one imports anywhere: in functions and for types too."""
    package = ".".join(FILES[module].parent.relative_to(ROOT).parts)
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{source}.{alias.name}" for alias in node.names)
            found |= {name if name in FILES else source for name in names}
    return found & FILES.keys()


def rank(module):
    return ORDER.index(module.partition(".")[2].partition(".")[0])


def test_imports_point_only_up_the_list_of_layers():
    imports = [(module, target) for module in FILES for target in imported_by(module)]
    assert ("gdpar.api.fit", "gdpar.storage") in imports  # one inside a function
    assert [(module, target) for module, target in imports if rank(target) > rank(module)] == []


def test_the_api_has_no_circle_of_imports():
    graph = {module: imported_by(module) for module in FILES if module.startswith("gdpar.api.")}
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("gdpar.api.refit") < order.index("gdpar.api.fit")


def test_importing_the_package_loads_no_numerical_library():
    script = "import sys, gdpar; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert loaded & {"gdpar", "numpy", "pandas", "pydantic"} == {"gdpar"}


def test_signatures_can_be_read_though_some_of_their_types_are_imported_late():
    from inspect import signature

    from gdpar import monitor
    from gdpar.api.fit import Fit

    assert "which" in signature(Fit.plot).parameters and "model" in signature(monitor).parameters
