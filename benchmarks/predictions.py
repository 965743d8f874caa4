"""How often calibration fails a correct model, and how often it catches a wrong one.

    python benchmarks/predictions.py [--reps 400] [--first-seed 0] [--only NAME ...]
    python benchmarks/predictions.py --tables  # models that were fitted to public tables

Each design has 800 rows unless it says otherwise. A "true mean" is passed as an array. Learners get
a tenth of the runs. A run that raises counts as wrong. Only calibration runs, not the conditions.
"""

import argparse
import warnings

import lightgbm
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from joblib import Parallel, delayed
from public_tables import Table, entries
from rates import rate
from scipy import special
from scipy.signal import lfilter
from sklearn import ensemble, linear_model

from gdpar import Plan
from gdpar.adapters import account_of
from gdpar.adapters.request import Request
from gdpar.diagnostics.calibration.record import calibration_of
from gdpar.estimation.fitted import estimate
from gdpar.estimation.spec import Spec

X = ["x1", "x2", "x3"]


def rows(rng, n=800):
    d = pd.DataFrame(rng.normal(size=(n, 3)), columns=X).assign(t=np.arange(n))
    return d.assign(id=d.t // 20, eta=0.7 * d.x1 + 0.4 * d.x2, e=rng.normal(size=n))


def given(outcome, mean=lambda d: d.eta, n=800, **arguments):
    def design(rng):
        d = rows(rng, n)
        d["y"] = outcome(d, rng)
        return mean(d), d, {"y": "y", "covariates": X} | arguments

    return design


def learned(make, outcome, target=lambda d: d.y, **arguments):
    def design(rng):
        d = rows(rng)
        d["y"] = outcome(d, rng)
        return make().fit(d[X], target(d)), d, {"y": "y"} | arguments

    return design


def on_new_rows(rng):
    old, new = (d.assign(y=d.eta + d.e) for d in (rows(rng), rows(rng)))
    return smf.ols("y ~ x1 + x2", old).fit(), new, {"held_out": True}


def normal(d, rng):
    return d.eta + d.e


def events(level):
    return lambda d, rng: rng.random(len(d)) < special.expit(d.eta + level)


def claims(d, rng):
    return rng.gamma(rng.poisson(0.1 * np.exp(d.eta)) * 0.7, 1 / 0.7)


def forest():
    return ensemble.RandomForestRegressor(50)


def boosting(**settings):
    return lambda: lightgbm.LGBMClassifier(verbose=-1, n_jobs=1, **settings)


CORRECT = {
    "normal errors": given(normal),
    "normal errors, 40 rows": given(normal, n=40),
    "skewed errors, 60 rows": given(lambda d, r: d.eta + np.exp(d.e) - np.exp(0.5), n=60),
    "heavy tails": given(lambda d, r: d.eta + r.standard_t(2.5, len(d))),
    "unequal variance": given(lambda d, r: d.eta + d.e * np.exp(0.7 * d.x1)),
    "serial correlation of 0.8": given(
        lambda d, r: d.eta + lfilter([0.6], [1, -0.8], d.e), time="t"
    ),
    "40 units": given(lambda d, r: d.eta + d.e + r.normal(size=40)[d.id], unit="id"),
    "long-tailed prices": given(
        lambda d, r: np.exp(d.eta + 1.3 * d.e - 1.3**2 / 2), lambda d: np.exp(d.eta)
    ),
    "yes or no": given(events(-1), lambda d: special.expit(d.eta - 1)),
    "rare events": given(events(-4.5), lambda d: special.expit(d.eta - 4.5)),
    "overdispersed counts": given(
        lambda d, r: r.poisson(np.exp(d.eta) * r.gamma(0.5, 2, len(d))),
        lambda d: np.exp(d.eta),
        family="poisson",
    ),
    "insurance claims": given(claims, lambda d: 0.1 * np.exp(d.eta), family="tweedie"),
    "a regression on new rows": on_new_rows,
}
LEARNERS = {
    "a forest": learned(forest, normal),
    "a forest on noise": learned(forest, lambda d, r: d.e),
    "a forest on yes or no": learned(lambda: ensemble.RandomForestClassifier(50), events(-1)),
    "boosting": learned(lambda: lightgbm.LGBMRegressor(verbose=-1, n_jobs=1), normal),
    "boosting on yes or no": learned(boosting(), events(-1)),
}
WRONG = {
    "a bias of 0.3 sd": given(normal, lambda d: d.eta + 0.3),
    "the same, skewed errors": given(
        lambda d, r: d.eta + r.exponential(size=len(d)) - 1, lambda d: d.eta + 0.3
    ),
    "the same, yes or no": given(events(-1), lambda d: special.expit(d.eta - 1) + 0.3 * 0.43),
    "a doubled risk of 3%": given(events(-3.8), lambda d: special.expit(d.eta - 3.1)),
    "doubled departures from the mean": given(normal, lambda d: 2.2 * d.eta),
    "medians of prices": given(lambda d, r: np.exp(d.eta + d.e), lambda d: np.exp(d.eta)),
}
WRONG_LEARNERS = {
    "a forest with a bias of 0.3 sd": learned(forest, normal, lambda d: d.y + 0.33),
    # On new rows it predicts under half of the events.
    "boosting that overfits rare events": learned(boosting(), events(-3.5)),
    "class weights": learned(
        lambda: linear_model.LogisticRegression(class_weight="balanced"), events(-1.5)
    ),
}
LOCAL = {"a miss of 1 sd in a tenth": given(lambda d, r: normal(d, r) + (d.x3 > 1.28) - 0.1)}


def run(name, seed):
    """The verdict, and whether a segment was noted."""
    design = (CORRECT | LEARNERS | WRONG | WRONG_LEARNERS | LOCAL)[name]
    warnings.simplefilter("ignore")
    try:
        model, data, arguments = design(np.random.default_rng(seed))
        evidence = account_of(model, Request(data, seed=seed, **arguments)).reduced()[0]
        found, notes = calibration_of(evidence, Plan())
    except Exception as error:
        return repr(error), False
    return str(found.verdict), any(note.kind == "segment" for note in notes)


def on_table(entry):
    """By model, calibration's verdict on its fit to one public table."""
    warnings.simplefilter("ignore")
    table, verdicts = Table.load(entry, 2000), {}
    d, x = table.data, pd.get_dummies(table.covariates, dtype=float)
    formula = "y ~ " + " + ".join(table.covariates)
    fits = {"gaussian": ([formula], "gaussian"), "student_t": ([formula], "student_t")}
    fits["gaussian, with a formula for sigma"] = [formula, "sigma" + formula[1:]], "gaussian"
    if d.y.min() > 0:
        fits |= {family: ([formula], family) for family in ("gamma", "lognormal")}
    if d.y.min() >= 0 and not (d.y % 1).any():
        fits |= {family: ([formula], family) for family in ("poisson", "negbin")}
    for name, (formulas, family) in fits.items():
        spec = Spec.of(formulas, family, errors="model")
        fitted = estimate(spec, spec.table(d, None, None, None, None, None)).outcomes[0]
        if fitted.is_usable:
            verdicts[name] = calibration_of(fitted.evidence(), Plan())[0]
    x.columns = [f"x{j}" for j in range(x.shape[1])]
    for name, model in (
        ("a forest", forest()),
        ("boosting", lightgbm.LGBMRegressor(verbose=-1, n_jobs=1)),
    ):
        account = account_of(model.fit(x, d.y), Request(x.assign(y=d.y), y="y"))
        verdicts[name] = calibration_of(account.reduced()[0], Plan())[0]
    return verdicts


def tables():
    listed = entries("numeric") + entries("varied")
    found = Parallel(2)(delayed(on_table)(entry) for entry in listed)
    for entry, verdicts in zip(listed, found):
        for name, own in verdicts.items():
            if own.verdict == "fail":
                print(f"{entry['item']}, {name}: {own.finding} ({own.size:.2f} sd)")
    print("\n| Model | Tables | Fail | Caution |\n|---|---|---|---|")
    for name in dict.fromkeys(name for verdicts in found for name in verdicts):
        own = [verdicts[name].verdict for verdicts in found if name in verdicts]
        rates = (rate([verdict == which for verdict in own]) for which in ("fail", "caution"))
        print(f"| {name} | {len(own)} | {' | '.join(rates)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--tables", action="store_true")
    args = parser.parse_args()
    if args.tables:
        return tables()
    print("| Predictions | Design | Fail | Caution | A segment is noted | Raised |")
    print("|---" * 6 + "|")
    for kind, designs, reps in (
        ("true mean", CORRECT, args.reps),
        ("learned", LEARNERS, args.reps // 10),
        ("wrong", WRONG, args.reps),
        ("wrong", WRONG_LEARNERS, args.reps // 10),
        ("wrong in part", LOCAL, args.reps),
    ):
        seeds = range(args.first_seed, args.first_seed + reps)
        for name in (name for name in designs if not args.only or name in args.only):
            verdicts, noted = zip(*Parallel(2)(delayed(run)(name, seed) for seed in seeds))
            raised = ["Error" in verdict for verdict in verdicts]
            sound = kind in ("true mean", "learned", "wrong in part")
            failed = [v == "fail" or (sound and bad) for v, bad in zip(verdicts, raised)]
            cells = rate(failed), rate([v == "caution" for v in verdicts]), rate(noted)
            print(f"| {kind} | {name} | {' | '.join(cells)} | {sum(raised)} |", flush=True)


if __name__ == "__main__":
    main()
