"""Seeded properties: what must hold for any frame, and at the size limits."""

import re
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gdpar import InputError, diagnose, gdpar, load

SEEDED = settings(derandomize=True, deadline=None, database=None, phases=[Phase.generate])
SEEDS = st.integers(0, 2**32 - 1)

# Each makes a column from n standard normal numbers.
KINDS = {
    "normal": lambda z: z,
    "huge": lambda z: z * 1e150,
    "tiny": lambda z: z * 1e-150,
    "wild": lambda z: np.exp(12 * z),
    "positive": np.exp,
    "shares": lambda z: 1 / (1 + np.exp(-z)),
    "counts": lambda z: np.exp(z).astype(int),
    "rare": lambda z: (z > 2).astype(int),
    "constant": np.zeros_like,
    "infinite": lambda z: np.where(z > 1, np.inf, z),
    "gaps": lambda z: np.where(z > 0.5, np.nan, z),
    "empty": lambda z: [None] * len(z),
    "boolean": lambda z: z > 0,
    "nullable": lambda z: pd.Series(z > 0, dtype="boolean").mask(z > 1).array,
    "labels": lambda z: np.array(list("abc"))[np.digitize(z, [-0.5, 1])],
    "ids": lambda z: [f"id{k}" for k in range(len(z))],
    "digits": lambda z: z.round().astype(int).astype(str),
    "mixed": lambda z: [[1, "a", 2.5, None, True][int(abs(v) * 9) % 5] for v in z],
    "nested": lambda z: [[v] for v in z],
    "complex": lambda z: z + 1j,
    "dates": lambda z: pd.Timestamp("2020-01-01") + pd.to_timedelta(z.round(1) * 10, "D"),
    "periods": lambda z: pd.PeriodIndex.from_ordinals((z * 9).astype(int), freq="M"),
    "bins": lambda z: pd.cut(z, [-9, 0, 1, 9]),
}
ODD = st.sampled_from(list(KINDS))
OUTCOMES = {
    "gaussian": "normal",
    "student_t": "wild",
    "gamma": "positive",
    "beta": "shares",
    "bernoulli": "boolean",
    "poisson": "counts",
    "negbin": "counts",
    "zip": "counts",
}


ENOUGH_ROWS = 25


@st.composite
def calls(draw):
    """A frame and arguments that are sound but for their size and up to two columns, which may be
    anything. The names of those columns come last."""
    rng = np.random.default_rng(draw(SEEDS))
    n = draw(st.sampled_from([ENOUGH_ROWS, 60, 150]) | st.sampled_from([60, 0, 1, 3, 8]))
    family = draw(st.sampled_from(list(OUTCOMES)))
    usual = {"y": OUTCOMES[family], "x": "normal", "z": "labels", "time": "normal"}
    usual |= {"unit": "digits", "group": "boolean", "weights": "positive", "spare": "normal"}
    kinds = usual | draw(st.dictionaries(st.sampled_from(list(usual)), ODD, max_size=2))
    frame = pd.DataFrame({name: KINDS[kind](rng.normal(size=n)) for name, kind in kinds.items()})
    roles = draw(st.sets(st.sampled_from(["time", "unit", "group", "weights"])))
    terms = draw(st.sampled_from(["1", "x", "x + z", "x * z", "s(x)", "C(x)", "s(x, by=z)"]))
    arguments = {"family": family} | {role: role for role in sorted(roles)}
    return f"y ~ {terms}", frame, arguments, {name for name in kinds if kinds[name] != usual[name]}


def assert_warranted(error, frame, suspects):
    """A refusal needs too few rows, or an odd column in use that its message names."""
    if len(frame[sorted(suspects)].dropna()) >= ENOUGH_ROWS:
        # Each level of the group is a reference.
        named = re.findall(r"\w+", str(error).replace("references", "group"))
        assert suspects & set(named), f"refused without cause: {error}"


def assert_sound(report):
    for condition in report.conditions.values():
        assert condition.verdict == "not_assessed" or 0 <= condition.pvalue <= 1
    assert max(map(len, str(report).splitlines())) <= 80


def test_any_frame_gives_a_warranted_error_or_a_report_that_survives_saving(tmp_path):
    reports = []

    @settings(SEEDED, max_examples=120)
    @given(calls())
    def check(call):
        formula, frame, arguments, odd = call
        if "C(x)" in formula:  # a level for each row
            odd = odd | {"x"}
        if "z" not in odd and frame.z.value_counts().min() == 1:  # one row cannot give a slope
            odd = odd | {"z"}
        try:
            fit = gdpar(formula, frame, **arguments)
        except InputError as error:
            assert_warranted(error, frame, odd & {*re.findall(r"\w+", formula), *arguments})
            return
        assert_sound(fit.report)
        fit.save(tmp_path / "any.gdpar")
        again = load(tmp_path / "any.gdpar")
        assert again.report.to_json(rows=True) == fit.report.to_json(rows=True)
        pd.testing.assert_frame_equal(again.theta, fit.theta)
        reports.append(fit.report)

    check()
    assert len(reports) >= 120 / 3


def test_any_frame_gives_diagnose_a_warranted_error_or_a_report():
    reports = []

    @settings(SEEDED, max_examples=50)
    @given(calls(), st.sampled_from([None, ["x", "z"]]))
    def check(call, covariates):
        _, frame, arguments, odd = call
        arguments.pop("group", None)
        means = np.linspace(0.2, 0.8, len(frame))
        try:
            report = diagnose(means, frame, y="y", covariates=covariates, **arguments)
        except InputError as error:
            assert_warranted(error, frame, odd & {"y", *(covariates or ()), *arguments})
            return
        assert_sound(report)
        reports.append(report)

    check()
    assert len(reports) >= 50 / 3


@settings(SEEDED, max_examples=12)
@given(SEEDS, st.sampled_from(["none", "classes", "break"]), st.integers(-6, 6), st.integers(-6, 6))
def test_order_units_and_labels_change_nothing(seed, violation, y_power, x_power):
    rng, n = np.random.default_rng(seed), 200
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.choice(list("abc"), n)})
    frame["t"] = rng.integers(0, 40, n)
    extra = {"none": 0, "classes": 5 * rng.integers(0, 2, n), "break": 2 * (frame.t > 20)}
    frame["y"] = np.sin(frame.x) + extra[violation] + rng.normal(size=n)
    changed = frame.assign(
        y=frame.y * 10.0**y_power,
        x=(frame.x + 273) * 10.0**x_power,
        z="site " + frame.z,
        t=frame.t + 1990,
    )
    changed = changed.set_axis(frame.index.map("r{}".format)).sample(frac=1, random_state=seed)
    first, second = (gdpar("y ~ s(x) + z", f, time="t").report for f in (frame, changed))
    for one, other in zip(first.conditions.values(), second.conditions.values()):
        assert one.verdict == other.verdict
        assert one.pvalue == pytest.approx(other.pvalue, rel=0.01, abs=1e-9)
    assert [b.time + 1990 for b in first.reg.breaks] == [b.time for b in second.reg.breaks]
    assert {f"r{label}" for label in first.clos.members} == set(second.clos.members)


def test_a_million_rows_with_a_trivial_departure_pass_with_a_note():
    rng, n = np.random.default_rng(0), 1_000_000
    frame = pd.DataFrame({"x": rng.normal(size=n), "t": np.arange(n)})
    frame["y"] = frame.x + 0.03 * (frame.t > n / 2) + rng.normal(size=n)
    report = gdpar("y ~ x", frame, time="t").report
    assert report.verdict == "valid"
    assert report.reg.pvalue < 0.01
    assert any("change over time" in note.text for note in report.notes)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
def test_what_is_too_large_is_refused_under_a_memory_cap():
    script = """
        import resource, numpy as np, pandas as pd
        from gdpar import InputError, gdpar

        n = 300_000
        rng = np.random.default_rng(0)
        frame = pd.DataFrame({"y": rng.poisson(3, n), "x": rng.normal(size=n)})
        frame = frame.assign(id=frame.index // 3, shop=frame.index % 1500, day=frame.index % 199)
        gdpar("y ~ s(x)", frame.head(100))
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 500 * 2**20, resource.RLIM_INFINITY))
        for formula, arguments in [
            ("y ~ x * C(id)", {}),
            ("y ~ x:C(shop)", {}),
            ("y ~ C(day) * C(shop)", {}),
            ("y ~ s(x, by=C(day))", {}),
            ("y ~ poly(x, 5000)", {}),
            ("y ~ bs(x, df=5000)", {}),
            ("y ~ x", {"group": "id"}),
            ("y ~ x", {"group": "shop", "unit": np.arange(n) // 1.5}),
        ]:
            try:
                gdpar(formula, frame, **arguments)
            except InputError as error:
                print(error)
        assert len(gdpar("y ~ x + C(id) + C(shop)", frame.assign(shop=frame.day)).coef) > 100_000
        cells = frame.head(200).assign(y=np.arange(200) % 2, x=np.arange(200) // 2, w=245_000)
        counted = gdpar("y ~ x", cells, family="bernoulli", weights="w")
        assert counted.report.rows.used == 49_000_000
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    messages = subprocess.check_output(command, text=True).splitlines()
    assert len(messages) == 8
    assert all("limit" in message for message in messages)
    assert "unit=" in messages[0]
