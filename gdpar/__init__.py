"""Does the average in your fitted model mean anything?

from gdpar import gdpar
print(gdpar("y ~ s(age) + dose", data, time="date").report)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gdpar.core.version import __version__ as __version__

if TYPE_CHECKING:
    from gdpar.api.effect import effect as effect
    from gdpar.api.fit import Fit as Fit
    from gdpar.api.fit import compare as compare
    from gdpar.api.fit import gdpar as gdpar
    from gdpar.api.fit import load as load
    from gdpar.api.fleet import gdpar_many as gdpar_many
    from gdpar.api.outside import diagnose as diagnose
    from gdpar.api.outside import monitor as monitor
    from gdpar.api.report import Report as Report
    from gdpar.core.errors import GdparError as GdparError
    from gdpar.core.errors import IdentifiabilityError as IdentifiabilityError
    from gdpar.core.errors import InputError as InputError
    from gdpar.core.errors import StorageError as StorageError
    from gdpar.core.plan import Plan as Plan
    from gdpar.paths.options import BayesOptions as BayesOptions
    from gdpar.paths.options import HyperOptions as HyperOptions
    from gdpar.paths.options import Prior as Prior
    from gdpar.remedies.thinning import thin as thin

# Names load on first use, so that `import gdpar` and `gdpar --help` stay quick.
_HOMES = {
    "GdparError": "core.errors",
    "IdentifiabilityError": "core.errors",
    "InputError": "core.errors",
    "StorageError": "core.errors",
    "Plan": "core.plan",
    "Fit": "api.fit",
    "compare": "api.fit",
    "gdpar": "api.fit",
    "load": "api.fit",
    "effect": "api.effect",
    "gdpar_many": "api.fleet",
    "diagnose": "api.outside",
    "monitor": "api.outside",
    "BayesOptions": "paths.options",
    "HyperOptions": "paths.options",
    "Prior": "paths.options",
    "thin": "remedies.thinning",
    "Report": "api.report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gdpar' has no attribute {name!r}")
    return getattr(import_module(f"gdpar.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
