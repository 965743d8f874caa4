"""Formulas mean what formulaic's algebra says, whatever the columns are called."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gdpar import InputError, gdpar


@pytest.mark.parametrize(
    "right", ["x1 + x2 - (1)", "(x1 + x2 - 1)", "0 + x1", "x1 + (0)", "b(x1 - 1)"]
)
def test_the_constant_cannot_be_removed(data, right):
    with pytest.raises(InputError, match="cannot be removed"):
        gdpar(f"y ~ {right}", data)


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("x1 + x2 - (x2)", ["x1"]),
        ("(x1 + s(x2)) + s(t) - s( t )", ["x1", "s(x2)"]),
        ("a(x1 + x2) - x1", ["x2"]),
        ("x1 + I(x2**2) - I(x2 ** 2)", ["x1"]),
        ("(x1 + x2 + t)**2 - x1:t - t:x2", ["x1", "x2", "t", "x1:x2"]),
        ("s(t % 7, k=5)", ["s(I(t % 7))"]),
    ],
)
def test_terms_are_added_and_removed_as_sets(data, right, terms):
    assert list(gdpar(f"y ~ {right}", data).terms.index) == terms


@pytest.mark.parametrize(
    "right", ["*".join(f"v{k}" for k in range(60)), "(x1 + x2 + t)**99", "(x1)**999999999"]
)
def test_a_huge_formula_is_refused_before_it_is_expanded(data, right):
    with pytest.raises(InputError, match="expands to over"):
        gdpar(f"y ~ {right}", data)


@pytest.mark.parametrize("name", ["yield", "class", "log", "C", "np", 0, 1])
def test_any_name_works_in_a_call_and_outside(data, name):
    expected = gdpar("y ~ x2 + log(x2) + C(site)", data).coef
    found = gdpar(f"y ~ `{name}` + log(`{name}`) + C(site)", data.rename(columns={"x2": name})).coef
    assert_allclose(found, expected)


def test_a_boolean_is_a_factor_a_number_or_a_truth_value(data):
    data = data.assign(b=data.x2 > 3, k=1.0 * (data.x2 > 3))
    found = gdpar("y ~ b + I(b * x1) + I(~b & (x1 > 0)) + offset(b)", data).coef
    expected = gdpar("y ~ k + I(k * x1) + I((1 - k) * (x1 > 0)) + offset(k)", data).coef
    assert_allclose(found, expected)


def test_a_computed_level_that_the_fit_never_saw_is_refused(data):
    fit = gdpar("y ~ C(np.floor(x2))", data)
    with pytest.raises(InputError, match=r"9\.0 is not among the levels"):
        fit.predict(pd.DataFrame({"x2": [2.5, 9.5]}))


def test_arrow_dictionaries_and_long_identifiers_with_gaps(data):
    import pyarrow as pa

    table = pa.Table.from_pandas(data.astype({"site": "category"}))
    table = table.append_column("id", pa.array([None, *(2**60 + np.arange(1, 400) // 5).tolist()]))
    expected = gdpar("y ~ site", data[1:].assign(id=data.t // 5), unit="id").coef
    for frame in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert_allclose(gdpar("y ~ site", frame, unit="id").coef, expected)
