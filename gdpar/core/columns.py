"""One column of the user's data, reduced to plain numbers or a plain factor."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from gdpar.core.arrays import renumber
from gdpar.core.errors import InputError

# Whole numbers stored as text are codes when they take no more values than this.
MAX_TEXT_CODES = 20
_NUMBER = "\\s*[-+\u2212(]?[$€£<>]?\\s*[\\d.,' \xa0\u202f]*\\d\\.?(?:[eE][-+]?\\d+)?\\)?\\s*%?\\s*"
_NUMERIC_KINDS = ("integer", "floating", "mixed-integer-float", "decimal")


def plain(value: Any) -> Any:
    """A NumPy scalar as its Python equivalent, so that messages and JSON show it cleanly."""
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def first_row(values: pd.Series, bad: Any) -> str:
    """Words that locate the first offending cell of a column."""
    at = int(np.argmax(bad))
    return f"{plain(values.iloc[at])!r} in row {plain(values.index[at])!r}"


def is_text(values: pd.Series) -> bool:
    return not is_factor(values) and types.is_string_dtype(values.dtype)


def is_factor(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype)


def without_dictionary(values: pd.Series) -> pd.Series:
    """An Arrow dictionary column as the categorical that it stands for."""
    if not hasattr(getattr(values.dtype, "pyarrow_dtype", None), "index_type"):
        return values
    return values.array.__arrow_array__().to_pandas().set_axis(values.index).rename(values.name)


def without_unused_labels(index: pd.Index) -> pd.Index:
    """pandas keeps the labels of rows that are gone, and a result should not hold them."""
    if isinstance(index, pd.MultiIndex):
        return index.remove_unused_levels()
    return index.remove_unused_categories() if isinstance(index, pd.CategoricalIndex) else index


def is_missing(values: pd.Series) -> Any:
    """Gaps, including cells that hold nothing but white space."""
    missing = values.isna().to_numpy()
    if types.is_float_dtype(values.dtype) and not isinstance(values.dtype, np.dtype):
        return missing | np.isnan(values.to_numpy(float, na_value=np.nan))
    if is_text(values) and values.dtype != object:
        return missing | (values.str.strip() == "").to_numpy(bool, na_value=False)
    if is_text(values) or is_factor(values):
        blank = [v for v in _distinct(values) if isinstance(v, str) and not v.strip()]
        return missing | values.isin(blank).to_numpy(bool) if blank else missing
    return missing


def _distinct(values: pd.Series) -> Any:
    try:
        return values.unique()
    except TypeError, NotImplementedError:
        raise InputError(f"Column {values.name!r} holds lists or other nested values.") from None


def _is_whole(values: pd.Series) -> bool:
    return isinstance(values.dtype, np.dtype) and values.dtype.kind == "i"


def as_factor(values: pd.Series) -> pd.Series:
    """A categorical of the levels that occur: in the user's order if given, else sorted."""
    if (
        _is_whole(values)
        and len(values)
        and int(values.max()) - int(values.min()) < 4 * len(values)
    ):
        present, codes = renumber(values.to_numpy(np.int64) - (least := int(values.min())))
        factor = pd.Categorical.from_codes(codes, present + least, validate=False)
        return pd.Series(factor, values.index, name=values.name)
    if is_factor(values):
        used = values.cat.remove_unused_categories().cat
        codes, index = used.codes, pd.Index(used.categories.tolist(), tupleize_cols=False)
    else:
        levels = _distinct(values).tolist()
        try:
            levels.sort()
        except TypeError:
            levels.sort(key=str)
        index = pd.Index(levels, tupleize_cols=False)
        codes = index.get_indexer(pd.Index(values.to_numpy(), tupleize_cols=False))
    return pd.Series(pd.Categorical.from_codes(codes, index), values.index, name=values.name)


def as_numbers(values: pd.Series, otherwise: str = "") -> pd.Series:
    """Finite floats, or an error that shows the first cell that is not one."""
    numbers = values
    if not types.is_numeric_dtype(values.dtype) or types.is_complex_dtype(values.dtype):
        numbers = pd.to_numeric(values.astype(str), errors="coerce")
    floats = numbers.to_numpy(float, na_value=np.nan)
    if not np.isfinite(floats).all():
        raise InputError(
            f"Column {values.name!r} should hold finite numbers, but has "
            f"{first_row(values, ~np.isfinite(floats))}. Correct that cell or make it missing."
            + otherwise
        )
    return pd.Series(floats, values.index, name=values.name, copy=False)


def as_variable(values: pd.Series, categorical: bool = False) -> pd.Series:
    """A model variable without gaps: whole numbers, floats or a factor.

    `categorical` says that the formula wraps the column in `C()`, so text is never a number.
    """
    kind = types.infer_dtype(values) if values.dtype == object else ""
    if is_factor(values) or types.is_bool_dtype(values.dtype) or kind == "boolean":
        return as_factor(values)
    if categorical and _is_whole(values):
        return values.astype(int)
    if types.is_numeric_dtype(values.dtype) or kind in _NUMERIC_KINDS:
        numbers = as_numbers(values)
        # C(month) should name its levels 2, 3, ... and not 2.0, 3.0, ...
        whole = categorical and (numbers % 1 == 0).all() and numbers.abs().max() < 2**63
        return numbers.astype(int) if whole else numbers
    if categorical:
        return as_factor(values)
    if not is_text(values) or kind in ("date", "datetime", "time", "timedelta", "period"):
        raise InputError(
            f"Column {values.name!r} holds dates or durations. Pass it as time=, or convert it "
            "to a number (days since the start, say) to use it in the formula."
        )
    if _reads_as_numbers(values):
        few = values.nunique() <= MAX_TEXT_CODES
        return as_numbers(values, " If these are labels, wrap the column in C()." * few)
    return as_factor(values)


def _reads_as_numbers(values: pd.Series) -> bool:
    """Decimal commas and units count as numbers here, to end in an error and not a factor."""
    distinct = pd.Series(_distinct(values)).astype(str)
    measured = distinct.str.fullmatch(_NUMBER + r"[^\d]{0,12}")
    if measured.sum() > MAX_TEXT_CODES and measured.mean() > 0.5:
        return True
    numeric = distinct.str.fullmatch(_NUMBER)
    if numeric.all():
        return not distinct.str.isdigit().all()
    return bool(numeric.mean() > 0.5 and values.astype(str).isin(distinct[numeric]).mean() > 0.8)


def same_but_for_case(distinct: pd.Index) -> list[str]:
    """The first set of labels that differ only in letter case, if there is one."""
    if distinct.inferred_type != "string":
        return []
    lower = distinct.str.lower()
    repeated = lower[lower.duplicated()]
    return list(distinct[lower == repeated[0]]) if len(repeated) else []
