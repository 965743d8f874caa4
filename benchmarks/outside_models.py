"""diagnose() on models fitted elsewhere, over the simulated scenarios.

    python benchmarks/outside_models.py statsmodels --reps 20
    python benchmarks/outside_models.py forest boosting --reps 10 --only valid HOM REG
    python benchmarks/outside_models.py forest boosting --reps 10 --surfaces

For statsmodels, a run counts if all three conditions get the verdicts of gdpar's own fit. For the
others it counts if a sound data set is called invalid, or if a violation's condition fails. A run
that raises counts against gdpar, and is listed.
"""

import argparse
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from joblib import Parallel, delayed
from judging import CONDITIONS, fit_case
from rates import rate
from scenarios import SCENARIOS, Case
from sklearn import ensemble
from sklearn.datasets import make_friedman1

from gdpar import diagnose

LEARNERS = {
    "forest": (
        ensemble.RandomForestRegressor,
        ensemble.RandomForestClassifier,
        {"n_estimators": 50},
    ),
    "boosting": (
        ensemble.HistGradientBoostingRegressor,
        ensemble.HistGradientBoostingClassifier,
        {},
    ),
}


def surface(rng, extra=lambda rng, t: 0):
    """Friedman's surface, which no plain terms describe, so the learner's predictions matter."""
    inputs, y = make_friedman1(800, 6, noise=1.0, random_state=int(rng.integers(2**31)))
    data = pd.DataFrame(inputs).add_prefix("x").assign(t=np.arange(800))
    return Case(data.assign(y=y + extra(rng, data.t)))


SURFACES = {
    "surface": ("valid", surface),
    "surface_with_classes": (
        "HOM",
        lambda rng: surface(rng, lambda r, t: 10 * r.integers(0, 2, 800)),
    ),
    "surface_with_break": ("REG", lambda rng: surface(rng, lambda r, t: 2 * (t >= 500))),
}


def statsmodels_fit(case):
    formula = case.formula.replace("s(x1)", "bs(x1, df=10)")
    if "unit" in case.options:
        return smf.mixedlm(formula, case.data, groups=case.options["unit"]).fit()
    if case.family == "negbin":
        return smf.negativebinomial(formula, case.data).fit(disp=False)
    family = {
        "gaussian": sm.families.Gaussian(),
        "poisson": sm.families.Poisson(),
        "bernoulli": sm.families.Binomial(),
        "gamma": sm.families.Gamma(sm.families.links.Log()),
    }[case.family]
    return smf.glm(formula, case.data, family=family).fit()


def verdicts(report):
    return {name: str(condition.verdict) for name, condition in report.conditions.items()}


def run(model, name, seed):
    """The run's measures by name, and its error if it raised."""
    kind, make = (SCENARIOS | SURFACES)[name]
    case = make(np.random.default_rng(seed))
    warnings.simplefilter("ignore")
    try:
        if model == "statsmodels":
            report = diagnose(statsmodels_fit(case), case.data, seed=seed, **case.options)
            return {"same verdicts": verdicts(report) == verdicts(fit_case(case, seed).report)}, ""
        regressor, classifier, settings = LEARNERS[model]
        learner = (classifier if case.family == "bernoulli" else regressor)(**settings)
        # diagnose() fits its own copies, so the learner need not be fitted first.
        data = pd.get_dummies(case.data, dtype=float)
        inputs = [column for column in data if column.startswith(("x", "site"))]
        report = diagnose(
            learner, data, y="y", covariates=inputs, family=case.family, seed=seed, **case.options
        )
    except Exception as error:
        if model == "statsmodels":
            return {"same verdicts": False}, repr(error)
        return {"found": False, "alone": False} if kind in CONDITIONS else {"invalid": True}, repr(
            error
        )
    failed = [condition for condition, verdict in verdicts(report).items() if verdict == "fail"]
    if kind in CONDITIONS:
        return {"found": kind in failed, "alone": failed == [kind]}, ""
    return {"invalid": report.verdict == "invalid"}, ""


def row(model, label, runs):
    measures = pd.DataFrame([measured for measured, _ in runs])
    errors = [error for _, error in runs if error]
    figures = "  ".join(f"{name} {rate(measures[name]):12}" for name in measures)
    raised = f"{len(errors)} raised: {errors[0][:100]}" if errors else ""
    print(f"{model:12}{label:36}{len(runs):5} runs  {figures}{raised}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=["statsmodels", *LEARNERS])
    parser.add_argument("--reps", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", help="scenario names or kinds")
    parser.add_argument("--surfaces", action="store_true", help="nonlinear data, for the learners")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.reps)
    print("Percent of runs, with the Monte Carlo standard error")
    for model in args.models:
        pooled = defaultdict(list)
        offered = SURFACES if args.surfaces else SCENARIOS
        for name, (kind, _) in offered.items():
            if not args.only or {name, kind} & set(args.only):
                runs = Parallel(args.jobs)(delayed(run)(model, name, seed) for seed in seeds)
                row(model, name, runs)
                pooled["all" if model == "statsmodels" else f"all {kind}"] += runs
        for label, runs in pooled.items():
            row(model, label, runs)


if __name__ == "__main__":
    main()
