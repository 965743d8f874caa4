"""What the user said about a model fitted elsewhere, and the refusals that adapters share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gdpar.core.errors import InputError, unknown
from gdpar.core.table import as_frame
from gdpar.model.families import FAMILIES


@dataclass(frozen=True)
class Request:
    """The arguments of `diagnose`."""

    data: pd.DataFrame | None
    y: Any = None
    time: Any = None
    unit: Any = None
    family: str | None = None
    covariates: Sequence[Any] | None = None
    weights: Any = None
    exposure: Any = None
    trials: Any = None
    seed: int = 0
    weight_kind: str | None = None
    held_out: bool = False

    def __post_init__(self) -> None:
        if self.family is not None and self.family not in list(FAMILIES):
            raise unknown("family", self.family, FAMILIES)
        if isinstance(self.covariates, str):
            raise InputError(f"covariates must be a list of columns: [{self.covariates!r}].")
        if not isinstance(self.held_out, bool | np.bool_):
            raise InputError("held_out must be True or False. Pass the rows themselves as data.")

    @property
    def timed(self) -> bool:
        return self.time is not None and self.time is not False

    @classmethod
    def of(cls, data: Any, **arguments: Any) -> Request:
        return cls(None if data is None else frame_from(data), **arguments)


def frame_from(data: Any) -> pd.DataFrame:
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return pd.DataFrame(data, columns=[f"x{j}" for j in range(data.shape[1])])
    return as_frame(data)


def comes_from(model: Any, library: str) -> bool:
    return any(kind.__module__.split(".")[0] == library for kind in type(model).__mro__)


def unsupported(cause: str) -> InputError:
    return InputError(
        f"{cause.rstrip('.')}. For any model, pass its fitted means (out of fold, if it is "
        "flexible) or its predictive draws as an array: "
        "diagnose(means, data, y='outcome', covariates=[...])."
    )


def needs_other_rows(cause: str) -> InputError:
    return InputError(
        f"{cause.rstrip('.')}. A flexible model's residuals on its own rows hide what gdpar looks "
        "for, so pass rows that it has not seen: diagnose(model, other_rows, y=..., held_out=True)."
    )


def censored(
    cause: str, outcome: str = "time | event(seen)", terms: str = "x1 + x2", family: str = "weibull"
) -> InputError:
    """Fitted means would not do here: they take each censored outcome for an exact one."""
    return InputError(
        f"{cause.rstrip('.')}. The nearest model that gdpar can judge, censoring included, is "
        f'gdpar("{outcome} ~ {terms}", data, family="{family}").'
    )


def instrumented(call: str) -> InputError:
    return InputError(
        "An instrumental-variables fit does not aim at the outcome's mean, so its residuals cannot "
        f"be judged. Diagnose its reduced form, the outcome on the instruments: {call}."
    )
