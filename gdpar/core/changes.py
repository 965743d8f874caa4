"""What the battery proposes for everyday misfit, before any of it has been tried."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Change:
    """One edit to one outcome's model."""

    outcome: str
    terms: tuple[str, ...] = ()
    of_spread: bool = False
    """Whether the terms go to the family's dispersion, and not to the mean."""
    family: str = ""
    limits: str = ""
    """The arguments of `limits()`, to censor the outcome by."""
    holds: tuple[str, ...] = ()
    """Smooths that its terms take in. What those would gain alone is no case for it."""


@dataclass(frozen=True)
class Proposal:
    changes: tuple[Change, ...]
    """Rival ways to mend one misfit, the plainest first."""
    otherwise: str = ""
    """Advice that still holds if none of them helps."""
