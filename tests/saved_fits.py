"""The saved fits under tests/saved, which every later release must still open.

Beside each lie its report, estimates and predictions, as the release that wrote it gave them.
`python tests/saved_fits.py` writes those that the current format lacks, and replaces none.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from gdpar import BayesOptions, HyperOptions, Plan, Prior, gdpar
from gdpar.paths.options import VcmOptions
from gdpar.storage import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved"
NEW_ROWS = pd.DataFrame({"x": [-1.0, 0.2, 3.0], "z": [0.5, 0.0, -1.0], "site": ["a", "b", "a"]})
NEW_DAYS = NEW_ROWS.assign(day=["2024-01-05", "2024-04-01", "2025-01-01"])
ROWS = 120


def frame(rng):
    days = pd.date_range("2024-01-01", periods=ROWS, tz="Europe/Madrid")
    columns = {"x": rng.normal(size=ROWS), "site": rng.choice(["a", "b"], ROWS), "day": days}
    data = pd.DataFrame(columns)
    return data.assign(y=data.x + rng.normal(size=ROWS))


def with_a_break(rng, formula, **arguments):
    data = frame(rng)
    data["y"] += 3 * (data.index >= 70)
    return gdpar(formula, data, time="day", **arguments)


def classes(rng):
    """HOM fails. Also precision weights, a dropped row, text labels and an override."""
    data = frame(rng).assign(w=rng.uniform(0.8, 1.2, ROWS))
    data["y"] += 8 * rng.integers(0, 2, ROWS)
    data.loc[5, "x"] = np.nan
    fit = gdpar("y ~ x", data.rename("r{}".format), weights="w", options=VcmOptions())
    assert fit.report.hom.verdict == "fail" and fit.report.hom.membership is not None
    fit.report = fit.report.override("REG", "pass", "one day only")
    return fit


def subgroup(rng):
    """CLOS fails, with members."""
    data = frame(rng)
    data.loc[:7, ["x", "y"]] = rng.normal([3, 14], [0.2, 1], (8, 2))
    fit = gdpar("y ~ x + site", data)
    assert fit.report.clos.verdict == "fail" and fit.report.clos.members
    return fit


def groups(rng):
    """Groups, units and modulated terms."""
    data = frame(rng).assign(id=np.arange(ROWS) // 3, z=rng.normal(size=ROWS))
    level = data.id % 4
    data["site"] = np.array(list("abcd"))[level]
    data["y"] += 2 * level + 0.3 * level * data.x + rng.normal(size=ROWS // 3)[data.id]
    return gdpar("y ~ b(x) + W(z)", data, group="site", unit="id")


def outcomes(rng):
    """Groups within coordinates, frequency weights, and a plan of the user's own."""
    data = frame(rng).assign(count=rng.poisson(3, ROWS), copies=1 + (np.arange(ROWS) % 30 == 0))
    return gdpar(
        ["y ~ x", "sigma ~ x", "count ~ x"],
        data,
        family=["gaussian", "poisson"],
        group="site",
        weights="copies",
        weight_kind="frequency",
        # Python and pydantic write a number this small differently, which changes a hash.
        plan=Plan(alpha=0.01, min_size=1e-7, windows=5, window_refit="full", permutations=199),
        seed=3,
    )


def priors(rng):
    data = frame(rng).assign(id=np.arange(ROWS) // 15)
    data["y"] += rng.normal(size=8)[data.id]
    chosen = {"x": Prior(mean=1, scale=0.5), "unit sd": Prior(scale=2, df=4)}
    options = BayesOptions(priors=chosen, draws=100, chains=2, retry=False)
    return gdpar("y ~ x", data, path="bayes", unit="id", options=options)


def networks(rng):
    """A bend that the formula lacks, so that the networks are kept."""
    data = frame(rng)
    data["y"] += 3 * data.x**2
    fit = gdpar("y ~ x", data, path="hyper", options=HyperOptions(hidden=(4,)))
    assert fit._fitted.outcomes[0].estimates.networks
    return fit


def noted(rng):
    data = frame(rng)
    fit = gdpar("y ~ x", data.assign(y=data.y + data.x**2), time=False)
    assert fit.report.notes[0].fix
    return fit


def drifting(rng):
    data = frame(rng)
    fit = gdpar("y ~ x", data.assign(y=data.y + data.index / 15), time="day")
    assert fit.report.reg.drift
    return fit


def mixed(rng):
    """Correlated slopes, crossed with a grouping that is not the unit."""
    data = frame(rng).assign(id=np.arange(ROWS) // 6, item=np.arange(ROWS) % 7)
    data["y"] += rng.normal(size=20)[data.id] * (1 + data.x) + rng.normal(size=7)[data.item]
    return gdpar("y ~ x + (x | id) + (1 | item)", data)


def absorbed(rng):
    data = frame(rng).assign(site=["a", "b", *(f"s{k}" for k in range(58))] * 2)
    return gdpar("y ~ x + site", data)


def ordinal(rng):
    data = frame(rng)
    data["y"] = pd.cut(data.y, [-9, -1, 0, 1, 9], labels=["low", "fair", "good", "best"])
    return gdpar("y ~ x", data, family="ordinal")


def remedied(rng):
    """Classes within regimes."""
    data = frame(rng)
    data["y"] += 2 * data.x**2 + 9 * rng.integers(0, 2, ROWS) + 30 * (data.index >= 60)
    return gdpar("y ~ x", data, time="day").remedy()


def watching(rng):
    """A monitor that has seen some rows, and the rows that will raise its alarm."""
    data = frame(rng)
    monitor = gdpar("y ~ x + site", data[:80], time="day").monitor()
    monitor.update(data[80:90])
    return monitor, data[90:].assign(y=data.y + 4)


CASES = {
    "vcm": lambda rng: with_a_break(rng, "y ~ s(x, k=6) + site"),
    "bayes": lambda rng: with_a_break(
        rng, "y ~ x + site", path="bayes", options=BayesOptions(draws=150, chains=2, retry=False)
    ),
    "hyper": lambda rng: with_a_break(
        rng, "y ~ x + site", path="hyper", options=HyperOptions(hidden=(4,))
    ),
} | {
    case.__name__: case
    for case in (
        classes,
        subgroup,
        groups,
        outcomes,
        priors,
        networks,
        noted,
        drifting,
        mixed,
        absorbed,
        ordinal,
    )
}


def estimates(fit):
    """One number for each name."""
    tables = {"theta_ref": fit.theta_ref, "coef": fit.coef, "deviation": fit.deviation.head(3)}
    return fit.constants | {
        f"{name} {row} {column}": value
        for name, table in tables.items()
        for column, values in table.select_dtypes("number").items()
        for row, value in values.items()
    }


def write(target, fit):
    fit.save(target)
    predicted = fit.predict(NEW_ROWS, "prediction")
    predicted.columns = predicted.columns.to_flat_index()
    predicted.to_csv(target.with_suffix(".csv"), index=False)
    target.with_suffix(".report.json").write_text(fit.report.to_json(rows=True) + "\n", "utf-8")
    pd.Series(estimates(fit), name="value").to_csv(target.with_suffix(".estimates.csv"))


if __name__ == "__main__":
    for name, case in CASES.items():
        target = FOLDER / f"format{FORMAT_VERSION}-{name}.gdpar"
        if not target.exists():
            write(target, case(np.random.default_rng(0)))
    if not (target := FOLDER / f"format{FORMAT_VERSION}.refit").exists():
        (refit := remedied(np.random.default_rng(0))).save(target)
        refit.predict(NEW_DAYS, "prediction").to_csv(target.with_suffix(".refit.csv"), index=False)
    if not (target := FOLDER / f"format{FORMAT_VERSION}.monitor").exists():
        watching(np.random.default_rng(0))[0].save(target)
