"""Simulated data with known truth, shared by the paths' benchmarks and tests."""

import numpy as np
import pandas as pd
from scipy import special, stats

REFERENCE, SLOPES = 1.0, np.array([0.4, -0.3])
GROUPED = "y ~ a(x1) + b(x2) + W(x3, anchor=3)"
GROUPED_TRUTH = np.array([0.5, 0.2, 0.3])


def covariates(rng, n, count):
    return pd.DataFrame(rng.normal(size=(n, count)), columns=[f"x{j + 1}" for j in range(count)])


def plus(frame):
    return "y ~ " + " + ".join(name for name in frame if name.startswith("x"))


def outcome(family, theta, rng):
    """Drawn with NumPy and SciPy, so that a mistake in gdpar's families cannot cancel out."""
    n, mean, share = len(theta), np.exp(theta), special.expit(theta)
    count = stats.nbinom(4, 4 / (4 + mean)) if "nb" in family or "negbin" in family else None
    count = count or stats.poisson(mean)
    if family.startswith("hurdle"):
        return count.ppf(rng.uniform(count.pmf(0), 1)) * (rng.random(n) > 0.3)
    if family in ("zip", "zinb"):
        return count.rvs(random_state=rng) * (rng.random(n) > 0.3)
    return {
        "gaussian": lambda: rng.normal(theta, 0.7),
        "student_t": lambda: theta + 0.7 * rng.standard_t(4, n),
        "lognormal": lambda: rng.lognormal(theta, 0.7),
        "gamma": lambda: rng.gamma(3, mean / 3),
        "weibull": lambda: mean * rng.weibull(2, n),
        # A variance of 2 mean ** 1.5.
        "tweedie": lambda: rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),
        "beta": lambda: rng.beta(20 * share, 20 * (1 - share)),
        "bernoulli": lambda: rng.binomial(1, share),
        "binomial": lambda: rng.binomial(8, share),
        "beta_binomial": lambda: rng.binomial(60, rng.beta(20 * share, 20 * (1 - share))),
        "ordinal": lambda: np.digitize(rng.logistic(theta), [-1.5, 0, 2]),
        "poisson": lambda: count.rvs(random_state=rng),
        "negbin": lambda: count.rvs(random_state=rng),
    }[family]()


def linear(family, rng, n=400):
    """A formula and its data. The population's mean parameter is REFERENCE."""
    data = covariates(rng, n, 2)
    data["y"] = outcome(family, REFERENCE + data.to_numpy() @ SLOPES, rng)
    if "binomial" in family:
        return "y | trials(n) ~ x1 + x2", data.assign(n=8 if family == "binomial" else 60)
    return "y ~ x1 + x2", data


def grouped(rng, n=2000, groups=8):
    """Data for GROUPED, with its true references and theta."""
    data = covariates(rng, n, 3)
    data -= data.mean()
    data["g"] = np.arange(n) % groups
    references = np.linspace(1, 5, groups)
    own, (a, b, w) = references[data.g], GROUPED_TRUTH
    theta = own + a * data.x1 + b * data.x2 * own + w * (own - 3) * data.x3
    return data.assign(y=rng.normal(theta, 0.5)), references, theta


def surface(rng, n, interactions=True):
    """Ten covariates, with strong interactions or with none; returns the data and theta."""
    x = covariates(rng, n, 10)
    theta = 2 + x.to_numpy() @ np.linspace(1, -1, 10)
    if interactions:
        theta += 2 * x.x1 * x.x2 + 1.5 * x.x3 * x.x4 + 2 * np.tanh(2 * x.x5) * x.x6
        theta += x.x7 * (x.x8 + x.x9)
    return x.assign(y=rng.normal(theta, 1.0)), np.asarray(theta)
