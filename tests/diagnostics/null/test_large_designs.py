"""The short cuts for repeated rows and for very many terms change no finding."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gdpar import gdpar
from gdpar.diagnostics.null import sample
from gdpar.diagnostics.null.fit import fit_null


@pytest.mark.parametrize("more", ["", " + (1 | d)"])
def test_repeated_rows_give_the_fit_of_all_rows(rng, monkeypatch, more):
    d = pd.DataFrame({k: rng.integers(size, size=2500) for k, size in zip("abcd", (6, 4, 9, 8))})
    d["y"] = rng.normal(np.sin(d.c) + d.a * d.b / 5 + d.d / 4, 1 + d.b / 4)
    fit = gdpar("y ~ C(a) + C(b) + c" + more, d.assign(t=range(2500)), time="t")
    evidence = fit._fitted.outcomes[0].evidence()
    compact = fit_null(sample.Sample.of(evidence), [])
    monkeypatch.setattr(sample, "MANY_ROWS", 10_000)
    whole = fit_null(sample.Sample.of(evidence), [])
    assert len(compact.sample.distinct[0]) <= 6 * 4 * 9 and whole.sample.distinct is None
    assert_allclose(compact.score, whole.score, rtol=1e-7)
    assert_allclose(compact.params["mu"], whole.params["mu"], atol=1e-5)


@pytest.mark.parametrize(
    ("failed", "shift"),
    [
        (set(), lambda x, rng: x.x69**2),
        ({"HOM"}, lambda x, rng: 4 * (rng.random(len(x)) < 0.4)),
        ({"HOM"}, lambda x, rng: 2.5 * x.x50 * rng.choice([-1, 1], len(x))),
        ({"CLOS"}, lambda x, rng: 7 * (x.x33 > 1.3) * (rng.random(len(x)) < 0.5)),
        ({"REG"}, lambda x, rng: x.x44 * (x.index > 600)),
    ],
)
def test_one_covariate_among_seventy_is_not_set_aside(rng, failed, shift):
    x = pd.DataFrame(rng.normal(size=(1200, 70))).add_prefix("x")
    data = x.assign(y=rng.normal(x.sum(axis=1) / 5 + shift(x, rng)), t=x.index)
    report = gdpar("y ~ s(x0) + " + " + ".join(x.columns[1:]), data, time="t").report
    assert {name for name, c in report.conditions.items() if c.verdict == "fail"} == failed
    assert failed or report.notes[0].fix.terms == ["s(x69)"]
