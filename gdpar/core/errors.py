"""The errors that gdpar raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class GdparError(Exception):
    """Base of every error that gdpar raises on purpose."""


class InputError(GdparError, ValueError):
    """The data or an argument cannot be used as given."""


class FormulaError(InputError):
    """The formula cannot be read or evaluated."""


class IdentifiabilityError(InputError):
    """The data cannot tell some of the model's terms apart."""


class StorageError(InputError):
    """A file is not a saved fit that this release can open."""


class MissingExtraError(GdparError, ImportError):
    """An optional dependency is not installed."""


def unknown(
    what: str, name: object, choices: Iterable[object], hint: str = "", shown: int = 15
) -> InputError:
    """The error for a name that is not among the choices, with the nearest ones."""
    names = [str(choice) for choice in choices]
    by_lower = {choice.lower(): choice for choice in names}
    near = [by_lower[match] for match in get_close_matches(str(name).lower(), by_lower)]
    if near:
        advice = f"Did you mean {' or '.join(map(repr, near))}?"
    else:
        advice = f"Choose from: {', '.join(names[:shown])}{', ...' * (len(names) > shown)}."
    return InputError(f"Unknown {what} {name!r}. {advice} {hint}".strip())


def require_extra(extra: str, *modules: str) -> None:
    """Raise with the install command unless all the modules of an extra are present."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise MissingExtraError(
            f'This needs {", ".join(missing)}. In a clone of gdpar, run: pip install ".[{extra}]"'
        )
