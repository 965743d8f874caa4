"""A posterior as a PyMC model, compiled once for each structure and reused with other data."""

import warnings
from collections import OrderedDict
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import ancestors

from gdpar.core.arrays import Array
from gdpar.core.threads import SETTINGS
from gdpar.model.families.base import Ops
from gdpar.model.predictor import Modulation
from gdpar.model.terms import MAX_COLUMNS
from gdpar.paths.bayes.density import EveryRow, Posterior
from gdpar.paths.progress import progress

MOST_KEPT = 32
_compiled: OrderedDict[str, Any] = OrderedDict()


def compiled(posterior: Posterior, show_progress: bool) -> Any:
    """A nutpie model of this posterior, whose one variable "z" is the whitened point."""
    packer = _Packer()
    with np.printoptions(threshold=MAX_COLUMNS):
        structure = repr(packer.pack(posterior))
    with SETTINGS:
        if structure not in _compiled:
            with progress("Compiling the model", show_progress):
                _compiled[structure] = _compile(posterior)
        _compiled.move_to_end(structure)
        model = _compiled[structure]
        if len(_compiled) > MOST_KEPT:
            _compiled.popitem(last=False)
    data = {name: np.concatenate(parts) for name, parts in packer.parts.items() if parts}
    return model.with_data(**data)


class _Packer:
    """Gathers a posterior's arrays into two, since nutpie's compile time soars with their number.

    Those with an entry for each row are stacked, and the others laid end to end. `pack` returns
    a copy in which each array is swapped for its place, or for a view of the symbolic `stores`.
    """

    def __init__(self, stores: dict[str, Any] | None = None) -> None:
        self.stores = stores
        self.parts: dict[str, list[Array]] = {"by_row": [], "other": []}

    def pack(self, value: Any, by_row: bool = False) -> Any:
        if isinstance(value, np.ndarray):
            return self._place(value, "by_row" if by_row and value.ndim else "other")
        if isinstance(value, list):
            return [self.pack(part, by_row) for part in value]
        if isinstance(value, dict):
            return {key: self.pack(part, by_row) for key, part in value.items()}
        if is_dataclass(value) and not isinstance(value, type):
            parts = {field.name: getattr(value, field.name) for field in fields(value)}
            if isinstance(value, Modulation):
                del parts["kind"]  # which columns belong to a, b and W is structure
            return replace(value, **self.pack(parts, by_row or isinstance(value, EveryRow)))
        return value

    def _place(self, values: Array, store: str) -> Any:
        first = sum(map(len, self.parts[store]))
        self.parts[store].append(np.atleast_2d(values) if store == "by_row" else values.ravel())
        at = slice(first, first + len(self.parts[store][-1]))
        if self.stores is None or not values.size:
            return store, at, values.shape[: -1 if store == "by_row" else None]
        if values.ndim == (1 if store == "by_row" else 0):
            view = self.stores[store][first]
        elif store == "by_row":
            view = self.stores[store][at]
        else:
            view = self.stores[store][at].reshape(values.shape)
        return view.astype(values.dtype.name)


def _summed(function: Any, count: int, like: Any) -> Any:
    return function(np.arange(count, dtype=float)[:, None]).sum(axis=0)


def _log_ndtr(z: Any) -> Any:
    """Below -30 the function underflows, and its leading term takes over."""
    return pt.log(pt.erfc(-pt.maximum(z, -30) / 2**0.5) / 2) - (pt.minimum(z, -30) ** 2 - 900) / 2


def _compile(posterior: Posterior) -> Any:
    # The starting point is drawn once a chain, which is not worth compiling for.
    flags = pytensor.config.change_flags(mode="FAST_COMPILE", cxx="")
    with flags, warnings.catch_warnings(action="ignore"), pm.Model(model=None) as model:
        z = pm.Flat("z", shape=posterior.whitening.size)
        stores = {"by_row": pm.Data("by_row", np.zeros((0, 0))), "other": pm.Data("other", [0.0])}

        def lgamma(value: Any) -> Any:
            """Of data alone it is a costly constant of the density, which a sampler can omit."""
            return pt.gammaln(value) if z in ancestors([value]) else 0.0

        ops = Ops(
            pt.exp,
            pt.log,
            pt.log1p,
            pt.expm1,
            lgamma,
            pt.softplus,
            pt.where,
            pt.floor,
            _log_ndtr,
            _summed,
        )
        for name, term in _Packer(stores).pack(posterior).terms(z, pt, ops).items():
            pm.Potential(name, term)
        return nutpie.compile_pymc_model(model)
