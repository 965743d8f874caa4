"""Level, coverage and power of data thinning, first with `thin()` and then with `fit.contrast()`.

python benchmarks/thinning.py [--runs 200]
"""

import argparse

import numpy as np
import pandas as pd
from rates import mean_with_error
from scipy import stats
from scipy.cluster.hierarchy import fcluster, ward

from gdpar import GdparError, gdpar, thin

Z = stats.norm.ppf(0.975)


def ward_run(seed, tau, half_gap=0.0, assumed=1.0):
    """60 rows of two features with sigma 1, split in two by Ward; the first feature is tested."""
    rng, truth = np.random.default_rng([seed, 1]), np.arange(60) >= 30
    means = np.column_stack([np.where(truth, half_gap, -half_gap), np.zeros(60)])
    parts = thin(rng.normal(means), tau=tau, noise=assumed, seed=seed)
    found = fcluster(ward(parts.discovery), 2, "maxclust") == 1
    estimate, target = (x[found, 0].mean() - x[~found, 0].mean() for x in (parts.test, means))
    reach = Z * assumed * np.sqrt((1 / found.sum() + 1 / (~found).sum()) / (1 - tau))
    pairs = np.triu_indices(60, 1)
    together = [(labels[:, None] == labels)[pairs] for labels in (found, truth)]
    return {
        "rejects": abs(estimate) > reach,
        "covers": abs(estimate - target) <= reach,
        "length": 2 * reach,
        "agreement": np.mean(together[0] == together[1]),
    }


def ward_table(runs):
    def study(*settings):
        return pd.DataFrame([ward_run(seed, *settings) for seed in range(runs)])

    print("| tau | Null rejection | Coverage | Interval length | Co-membership agreement |")
    print("|---|---|---|---|---|")
    for tau in (0.2, 0.5, 0.8):
        null, apart = study(tau), study(tau, 1.25)
        cells = map(mean_with_error, (null.rejects, apart.covers, apart.length, apart.agreement))
        print(f"| {tau} | {' | '.join(cells)} |")
    for assumed in (0.7, 1.3):
        rate = mean_with_error(study(0.5, 0.0, assumed).rejects)
        print(f"Null rejection at tau 0.5 with {assumed} times the true sigma: {rate}")


# The outcome given its linear predictor, the family, and the noise scale passed to contrast().
CASES = {
    "gaussian, sigma given": (lambda eta, rng: rng.normal(eta), "gaussian", 1.0),
    "gaussian, sigma fitted": (lambda eta, rng: rng.normal(eta), "gaussian", None),
    "poisson": (lambda eta, rng: rng.poisson(8 * np.exp(eta / 3)), "poisson", None),
    "binomial": (lambda eta, rng: rng.binomial(20, 1 / (1 + np.exp(-eta / 2))), "binomial", None),
    "negbin, shape given": (
        lambda eta, rng: rng.poisson(rng.gamma(8, np.exp(eta / 2))),
        "negbin",
        8.0,
    ),
    "gamma, shape given": (lambda eta, rng: rng.gamma(9, np.exp(eta / 3)), "gamma", 9.0),
}
# The family is wrong here, on purpose.
MISFIT = {
    "skewed, as gaussian": (lambda eta, rng: eta + rng.exponential(size=len(eta)), "gaussian", 1.0),
    "overdispersed, as poisson": (CASES["negbin, shape given"][0], "poisson", None),
}


def contrast_run(seed, outcome, family, noise, gap=0.0, rows=300):
    """Whether the thinned contrast rejects, and whether Ward and then a plain t-test does."""
    rng = np.random.default_rng([seed, 2])
    x = rng.normal(size=rows)
    data = pd.DataFrame({"x": x, "y": outcome(0.5 * x + gap * (rng.random(rows) - 0.5 > 0), rng)})
    formula = "y | trials(20) ~ x" if family == "binomial" else "y ~ x"
    fit = gdpar(formula, data, family=family, seed=seed)
    residuals = fit.deviation.to_numpy()
    found = fcluster(ward(residuals), 2, "maxclust") == 1
    naive = stats.ttest_ind(residuals[found, 0], residuals[~found, 0]).pvalue
    return fit.contrast(noise=noise).pvalue <= 0.05, naive <= 0.05


def contrast_table(runs, only):
    def study(case, count, gap):
        found = []
        for seed in range(count):
            try:
                found.append(contrast_run(seed, *case, gap))
            except GdparError as error:
                print(f"seed {seed} failed: {error}")
        return np.array(found)

    print("| Outcome | Thinned | Naive | Thinned, classes 4 sd apart | Failed runs |")
    print("|---|---|---|---|---|")
    for name, case in (CASES | MISFIT).items():
        if only and name not in only:
            continue
        null, apart = study(case, runs, 0.0), study(case, runs // 8, 4.0)
        cells = map(mean_with_error, (*null.T, apart[:, 0]))
        failed = runs + runs // 8 - len(null) - len(apart)
        print(f"| {name} | {' | '.join(cells)} | {failed} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", nargs="+", help="rows of the second table")
    args = parser.parse_args()
    if not args.only:
        ward_table(20 * args.runs)
    contrast_table(args.runs, args.only)
