"""Panels built by hand, so that the renderers are tested apart from the battery."""

import numpy as np
import pandas as pd

from gdpar import Report
from gdpar.core import records as r
from gdpar.core.traces import Curve, DeviationTrace, WindowTrace

PASS = {"verdict": r.Verdict.PASS, "finding": "would detect a departure of 0.5 sd", "pvalue": 0.4}
BLANK = {"verdict": r.Verdict.NOT_ASSESSED, "finding": "the fit did not converge"}


def estimate(value):
    return r.Estimate(estimate=value, se=0.1, lower=value - 0.2, upper=value + 0.2)


def failure(name, first, second):
    return {
        "verdict": r.Verdict.FAIL,
        "finding": f"found along {name}, p < 0.001",
        "remedy": f"Refit without {name}.",
        "pvalue": 1e-5,
        "size": 1.4,
        "tests": [r.Test(name=f"scan of {name}", statistic=np.inf, pvalue=0.001, pvalue_se=0.001)],
        "populations": [
            r.Population(
                label=label, rows=rows, share=rows / 100, reference=estimate(at), coefficients=own
            )
            for label, rows, at, own in ((first, 70, 1.25, {name: 0.75}), (second, 30, 3.5, {}))
        ],
    }


def plain(**changes):
    conditions = {"hom": r.Hom(**PASS), "reg": r.Reg(**PASS), "clos": r.Clos(**PASS)}
    return Report(**(conditions | {"rows": r.Rows(used=100), "reference": 2.0} | changes))


def stalled():
    convergence = r.Convergence(converged=False, finding="separation: x predicts perfectly")
    return plain(
        hom=r.Hom(**BLANK), reg=r.Reg(**BLANK), clos=r.Clos(**BLANK), convergence=convergence
    )


def failing(name="dose", times=None):
    """All three conditions fail, and `name` stands wherever a user's text can."""
    times = pd.Index(range(1900, 2000), name=name) if times is None else times
    index = pd.Index([f"row-{number}" for number in range(100)])
    classes = pd.Series(["class 1"] * 70 + ["class 2"] * 30, index)
    counts = np.array([[10, 50, 10, 0], [0, 0, 5, 25]])
    envelope = np.array([[5, 25, 25, 5], [20, 45, 45, 20]])
    windows = times[5::10]
    hom = r.Hom(
        **failure(name, "class 1", "class 2"),
        explaining_column=name,
        labels=classes,
        membership=pd.DataFrame({"class 1": 0.875, "class 2": 0.125}, index),
        trace=DeviationTrace(np.arange(-2.0, 3), counts, *envelope, "rows"),
    )
    reg = r.Reg(
        **failure(name, "before", "after"),
        breaks=[r.Break(time=times[70], lower=times[68], upper=times[73], probability=0.98)],
        trace=WindowTrace(
            windows, np.repeat([1.25, 3.5], [7, 3]), np.full(10, 0.2), 2.0, times, np.eye(100)[70]
        ),
    )
    gap = r.Contrast(covariate=name, subgroup=9.0, bulk=4.0, difference=estimate(2.5), pvalue=0.001)
    clos = r.Clos(**failure(name, "bulk", "subgroup"), members=["row-7", name], profile=[gap])
    at = np.linspace(0, 1, 9)
    return plain(
        hom=hom,
        reg=reg,
        clos=clos,
        notes=[r.Note(kind="curvature", text=f"{name} bends: add s({name}).")],
        rows=r.Rows(used=100, dropped=2, gaps={name: 2}),
        curves=[Curve(f"s({name})", name, at, at**2, at**2 - 0.1, at**2 + 0.1)],
        plan_hash="4567cdef89ab",
        provenance=r.Provenance(model=f"y ~ {name}", family="gaussian", fingerprint="0123abcd"),
    )


def grouped(labels, name="dose"):
    """The last group alone fails."""
    groups = {label: plain(reference=float(k)) for k, label in enumerate(labels)}
    groups[labels[-1]] = failing(name)
    reg = r.Reg(verdict=r.Verdict.FAIL, finding=f"fails in {labels[-1]}")
    return plain(reg=reg, groups=groups, reference=None)
