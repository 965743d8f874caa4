"""What each path recovers, and what `compare` concludes.

python benchmarks/paths_studies.py recovery|groups|compare [--runs 20] [--path vcm bayes hyper]
"""

import argparse
from collections import Counter

import numpy as np
from paths_cases import GROUPED, GROUPED_TRUTH, covariates, grouped, plus, surface
from rates import mean_with_error

from gdpar import compare, gdpar


def recovery(path, runs):
    """A model with true a, b and W in 8 groups."""
    estimates, covered, errors, failed = [], [], [], 0
    for seed in range(runs):
        data, _, theta = grouped(np.random.default_rng(seed))
        fit = gdpar(GROUPED, data, group="g", path=path, seed=seed)
        estimates.append(fit.coef.estimate)
        covered.append(
            np.mean((fit.coef.lower <= GROUPED_TRUTH) & (fit.coef.upper >= GROUPED_TRUTH))
        )
        errors.append(np.sqrt(np.mean((fit.theta.mu - theta) ** 2)))
        failed += not fit.report.convergence.converged
    found = ", ".join(map(mean_with_error, np.transpose(estimates)))
    print(f"{path:7}a, b, W = {found} (truth {GROUPED_TRUTH}), {failed} failed")
    print(f"{'':7}coverage {mean_with_error(covered)}, RMSE of theta {mean_with_error(errors)}")


def groups(path, runs):
    """Valid data in 50 groups of 40 rows. A run with no verdict counts as wrong."""
    verdicts = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        data = covariates(rng, 2000, 2).assign(g=np.arange(2000) % 50, t=np.arange(2000))
        data["y"] = rng.normal(rng.normal(2, 1, 50)[data.g] + data.x1 - 0.5 * data.x2)
        fit = gdpar("y ~ x1 + x2", data, group="g", time="t", path=path, seed=seed)
        verdicts.append(str(fit.report.verdict))
    wrong = np.isin(verdicts, ["invalid", "not_assessed"])
    print(f"{path:7}wrong {mean_with_error(wrong)}   {dict(Counter(verdicts))}")


def comparison(path, runs):
    """The network path against another, in 10 covariates; RMSE is of theta on new rows."""
    for name, interactions in (("interactions", True), ("linear", False)):
        outcomes, errors = Counter(), []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            (data, _), (new, theta) = (surface(rng, 2000, interactions) for _ in range(2))
            fits = [gdpar(plus(data), data, path=each, seed=seed) for each in ("hyper", path)]
            errors.append([np.sqrt(np.mean((f.predict(new)["mean"] - theta) ** 2)) for f in fits])
            outcomes[str(compare(*fits).outcome)] += 1
        network, other = map(mean_with_error, np.transpose(errors))
        print(f"{name:14}RMSE hyper {network}, {path} {other}   {dict(outcomes)}", flush=True)


def main():
    studies = {"recovery": recovery, "groups": groups, "compare": comparison}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--path", nargs="+")
    args = parser.parse_args()
    for path in args.path or (["vcm"] if args.study == "compare" else ["vcm", "bayes", "hyper"]):
        studies[args.study](path, args.runs)


if __name__ == "__main__":
    main()
