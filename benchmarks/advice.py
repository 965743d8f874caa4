"""What happens on public tables when gdpar's advice is followed.

    python benchmarks/advice.py remedy|fixes|improve numeric|varied [--first-seed 0] [--every 1]

remedy   How many invalid fits are still invalid, or untested, after remedy().
fixes    Each note's fix is pasted into gdpar(), on 70% of the rows, and scored on the others.
improve  Likewise for improve().

The score is the log chance of each outcome as it was recorded. A model is worse if its score on the
unseen rows is lower, and clearly worse if by two standard errors. Units stay whole.
"""

import argparse
import warnings

import numpy as np
from joblib import Parallel, delayed
from public_tables import Table, entries
from rates import rate
from scipy import special

from gdpar import gdpar
from gdpar.estimation.new_rows import conform
from gdpar.estimation.predict import Prediction
from gdpar.model.recording import log_chance, step_of
from gdpar.paths.base import random_variance


def remedy(table, rng):
    fit = table.fit()
    if fit.report.verdict != "invalid":
        return []
    after = fit.remedy()
    after.predict(table.data, "prediction")
    untested = after.before_after.iloc[1:].query("verdict == 'not_assessed'").rows.sum()
    return [
        {
            "not cured": after.report.verdict in ("invalid", "not_assessed"),
            "more than four populations": len(after.fits) > 4,
            "a quarter of the rows in parts too small to test": untested > len(table.data) / 4,
        }
    ]


def split(table, rng):
    d = table.data
    who = d.unit.factorize()[0] if "unit" in d else np.arange(len(d))
    seen = (rng.permutation(who.max() + 1) < 0.7 * who.max())[who]
    for name in d.select_dtypes(exclude="number").columns.drop("unit", errors="ignore"):
        seen |= ~d[name].isin(d[name][seen])
    for name in (name for name in table.covariates if d[name][seen].nunique() == 1):
        seen |= d[name] != d[name][seen].iloc[0]
    return table.with_data(d[seen]), d[~seen]


def losses(fit, new, step):
    """For each new row, minus its log score and its squared error. An outcome outside the family's
    range has the score of a chance of 1e-12, and none has less."""
    outcome = fit._fitted.outcomes[0]
    table = conform(fit._fitted.table, new, outcome.problem.formula.inputs)
    prediction, family = Prediction.of(outcome, table), outcome.problem.family
    y, params = new.y.to_numpy(float)[table.position], prediction.params
    means = fit.predict(new, mean="population")["mean"].to_numpy()[table.position]
    if limits := outcome.problem.formula.censoring:
        params = params | {"censored": 1.0 * (y >= limits.upper) - (y <= limits.lower)}
        means = means.clip(limits.lower, limits.upper)
    places = np.where(np.isin(y, family.scale), np.searchsorted(family.scale, y), 0)
    possible = np.isin(y, family.scale) if family.scale else family.contains(y, params)
    sd = np.sqrt(random_variance(prediction.rows, [e.root for e in outcome.estimates.effects]))
    nodes, weights = special.roots_hermitenorm(101 if np.any(sd) else 1)
    shifted = (params | {"mu": params["mu"] + sd * node} for node in nodes)
    scores = [log_chance(family, 1.0 * places if family.scale else y, p, step) for p in shifted]
    score = special.logsumexp(scores, 0, weights[:, None] / weights.sum())
    score = np.fmax(np.where(possible, score, -np.inf), np.log(1e-12 * min(step / y.std(), 1)))
    return np.array([-score, (means - y) ** 2])[:, np.argsort(table.position)]


def compared(before, after, new, step):
    excess = losses(after, new, step) - losses(before, new, step)
    mean, se = excess.mean(axis=1), excess.std(axis=1) / np.sqrt(len(new))
    return {
        "worse": mean[0] > 1e-9,
        "clearly worse": mean[0] > 2 * se[0] + 1e-9,
        "clearly better": mean[0] < -2 * se[0] - 1e-9,
        "squared error clearly larger": mean[1] > 2 * se[1] + 1e-9,
        "squared error 10% larger": mean[1] > 0.1 * losses(before, new, step)[1].mean(),
    }


def fixes(table, rng):
    (seen, new), found = split(table, rng), []
    fit, unit = seen.fit(), "unit" if "unit" in table.data else None
    for fix in (note.fix for note in fit.report.notes if note.fix):
        after = gdpar(fix.formulas, seen.data, family=fix.family, unit=unit)
        found.append({"did not converge": not after.report.convergence.converged})
        found[-1] |= compared(fit, after, new, step_of(table.data.y.to_numpy(float)))
    return found


def improve(table, rng):
    seen, new = split(table, rng)
    fit = seen.fit()
    after = fit.improve()
    found = {"changed": (after.formula, after.family) != (fit.formula, fit.family)}
    return [found | compared(fit, after, new, step_of(table.data.y.to_numpy(float)))]


def attempt(suite, entry, seed):
    warnings.simplefilter("ignore")
    try:
        return suite(Table.load(entry, 3000), np.random.default_rng(seed))
    except Exception as error:
        return repr(error)[:200]


def main():
    suites = {suite.__name__: suite for suite in (remedy, fixes, improve)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("collection", choices=["numeric", "varied"])
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--every", type=int, default=1)
    args = parser.parse_args()
    listed = list(enumerate(entries(args.collection)))[:: args.every]
    suite = suites[args.suite]
    found = Parallel(2)(delayed(attempt)(suite, e, args.first_seed + k) for k, e in listed)
    runs = [run for own in found if not isinstance(own, str) for run in own]
    for (_, entry), own in zip(listed, found):
        names = [own] if isinstance(own, str) else [k for run in own for k in run if run[k]]
        if names := [name for name in names if name not in ("changed", "clearly better")]:
            print(f"{entry['item']}: {', '.join(names)}")
    print(f"\n{len(runs)} runs; {sum(isinstance(own, str) for own in found)} tables raised")
    for name in runs[0]:
        print(f"| {name} | {rate([run[name] for run in runs])} |")


if __name__ == "__main__":
    main()
