"""What the user said about a model fitted elsewhere."""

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

    def __post_init__(self) -> None:
        if self.family is not None and self.family not in list(FAMILIES):
            raise unknown("family", self.family, FAMILIES)
        if isinstance(self.covariates, str):
            raise InputError(f"covariates must be a list of columns: [{self.covariates!r}].")

    @classmethod
    def of(cls, data: Any, *arguments: Any) -> "Request":
        if isinstance(data, np.ndarray) and data.ndim == 2:
            data = pd.DataFrame(data, columns=[f"x{j}" for j in range(data.shape[1])])
        return cls(None if data is None else as_frame(data), *arguments)


def comes_from(model: Any, library: str) -> bool:
    return any(kind.__module__.split(".")[0] == library for kind in type(model).__mro__)


def unsupported(cause: str) -> InputError:
    return InputError(
        f"{cause.rstrip('.')}. For any model, pass its fitted means (out of fold, if it is "
        "flexible) or its predictive draws as an array: "
        "diagnose(means, data, y='outcome', family='gaussian')."
    )
