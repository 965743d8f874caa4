"""How often the default 95% intervals cover the truth under everyday misfit.

    python benchmarks/intervals.py [--reps 400] [--path bayes] [--only NAME ...]

Every data set has one population and one regime. Scored are the reference, the slope, the mean at
x = 1, and prediction intervals for the quarter of a fresh data set's rows with the highest x.
"Width" is the slope's mean half-width over 1.96 times its estimates' true sd. A fit that raises
counts as a miss. The battery does not run.
"""

import argparse
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from rates import rate
from scipy import special
from scipy.signal import lfilter

from gdpar import GdparError
from gdpar.estimation import tables
from gdpar.estimation.fitted import estimate
from gdpar.estimation.predict import predict
from gdpar.estimation.spec import Spec

SLOPE = 0.5
DESIGNS = {}


@dataclass
class Design:
    data: pd.DataFrame
    family: str = "gaussian"
    reference: float = 2.0
    formula: str = "y ~ x"
    weight_kind: str | None = None
    mean: object = field(default=lambda theta: theta)
    known: bool = False
    """Whether predictions are for known levels, which a fresh data set does not share."""


def design(make):
    DESIGNS[make.__name__] = make
    return make


def serial(rng, shape, rho):
    *lead, n = np.atleast_1d(shape)
    shocks = rng.normal(size=(*lead, n + 200))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks)[..., 200:].ravel()


def frame(x, errors, **columns):
    """The columns t, u and w are the time, the unit and the weights."""
    return pd.DataFrame({"x": x, "y": 2 + SLOPE * x + errors, **columns})


def grid(units, times):
    return np.repeat(np.arange(units), times), np.tile(np.arange(times), units)


@design
def right_model(rng):
    return Design(frame(*rng.normal(size=(2, 300)), t=range(300)))


@design
def thirty_times(rng):
    return Design(frame(*rng.normal(size=(2, 30)), t=range(30)))


@design
def unequal_variance(rng):
    x = rng.normal(size=600)
    return Design(frame(x, np.exp(0.5 * x) * rng.normal(size=600)))


@design
def serial_correlation(rng):
    return Design(frame(serial(rng, 600, 0.8), serial(rng, 600, 0.8), t=range(600)))


@design
def short_correlated_series(rng):
    return Design(frame(serial(rng, 50, 0.6), serial(rng, 50, 0.6), t=range(50)))


@design
def slow_swings_under_noise(rng):
    errors = 0.5 * serial(rng, 1000, 0.9) + rng.normal(size=1000)
    return Design(frame(serial(rng, 1000, 0.9), errors, t=range(1000)))


def dated(rng, dates, rows):
    t = grid(dates, rows)[0]
    x = 0.7 * rng.normal(size=dates)[t] + 0.7 * rng.normal(size=len(t))
    return Design(frame(x, 0.8 * rng.normal(size=dates)[t] + rng.normal(size=len(t)), t=t))


@design
def shocks_on_60_dates(rng):
    return dated(rng, 60, 10)


@design
def shocks_on_6_dates(rng):
    return dated(rng, 6, 60)


def sloped(rng, units, rows):
    u, x = grid(units, rows)[0], rng.normal(size=units * rows)
    own = rng.normal(size=units)[u] + 0.7 * rng.normal(size=units)[u] * x
    return Design(frame(x, own + rng.normal(size=len(u)), u=u))


@design
def slopes_vary_in_50_units(rng):
    return sloped(rng, 50, 12)


@design
def slopes_vary_in_6_units(rng):
    return sloped(rng, 6, 40)


def panel(rng, units, times, shocks=0.0):
    u, t = grid(units, times)
    x, errors = (
        serial(rng, (units, times), 0.8) + shocks * rng.normal(size=times)[t] for _ in "xe"
    )
    return Design(frame(x, errors + rng.normal(size=units)[u], u=u, t=t))


@design
def serial_within_40_units(rng):
    return panel(rng, 40, 20)


@design
def serial_within_5_units(rng):
    return panel(rng, 5, 120)


@design
def panel_with_shared_shocks(rng):
    return panel(rng, 40, 20, 0.6)


@design
def treatment_within_4_sites(rng):
    u = grid(4, 100)[0]
    errors = rng.normal(size=4)[u] + rng.normal(size=400)
    return Design(frame(rng.choice([-1.0, 1.0], 400), errors, u=u))


@design
def covariate_of_12_units(rng):
    u = grid(12, 20)[0]
    return Design(frame(rng.normal(size=12)[u], rng.normal(size=12)[u] + rng.normal(size=240), u=u))


def linked(x, y, family, mean=np.exp, **columns):
    return Design(pd.DataFrame({"x": x, "y": y, **columns}), family, mean=mean)


@design
def overdispersed_counts(rng):
    x = rng.normal(size=600)
    return linked(x, rng.negative_binomial(1.5, 1.5 / (1.5 + np.exp(2 + SLOPE * x))), "poisson")


@design
def overdispersed_counts_in_units(rng):
    u, x = grid(60, 8)[0], rng.normal(size=480)
    mean = np.exp(2 + SLOPE * x + 0.6 * rng.normal(size=60)[u])
    return linked(x, rng.negative_binomial(8, 8 / (8 + mean)), "poisson", u=u)


@design
def overdispersed_successes(rng):
    share = special.expit(2 + SLOPE * (x := rng.normal(size=300)))
    y = rng.binomial(40, rng.beta(8 * share, 8 * (1 - share)))
    found = linked(x, y, "binomial", lambda theta: 40 * special.expit(theta))
    found.formula = "y | trials(40) ~ x"
    return found


@design
def long_tailed_costs(rng):
    x = rng.normal(size=2000)
    return linked(x, np.exp(2 + SLOPE * x) * rng.lognormal(-(1.3**2) / 2, 1.3, 2000), "gamma")


@design
def four_yes_no_rows_a_unit(rng):
    u, x = grid(400, 4)[0], rng.normal(size=1600)
    y = rng.binomial(1, special.expit(2 + SLOPE * x + 2 * rng.normal(size=400)[u]))
    return linked(x, y, "bernoulli", special.expit, u=u)


@design
def two_gamma_rows_a_unit(rng):
    u, x = grid(200, 2)[0], rng.normal(size=400)
    y = rng.exponential(np.exp(2 + SLOPE * x + rng.normal(size=200)[u]))
    return linked(x, y, "gamma", u=u)


@design
def unequal_sampling(rng):
    data = frame(*rng.normal(size=(2, 3000)))
    chance = special.expit(-1.5 + 0.6 * (data.y - 2))
    return Design(data.assign(w=1 / chance)[rng.random(3000) < chance], weight_kind="sampling")


def crossing(rng, subjects=40, items=20):
    a, b = grid(subjects, items)
    return a, b, rng.normal(size=subjects)[a] + 0.7 * rng.normal(size=items)[b]


@design
def random_slopes(rng):
    a, _ = grid(30, 8)
    x = rng.normal(size=240)
    errors = rng.normal(size=30)[a] + 0.5 * rng.normal(size=30)[a] * x + rng.normal(size=240)
    return Design(frame(x, errors, a=a), formula="y ~ x + (x | a)")


@design
def crossed_with_a_covariate_of_items(rng):
    a, b, effects = crossing(rng)
    data = frame(rng.normal(size=20)[b], effects + rng.normal(size=800), a=a, b=b)
    return Design(data, formula="y ~ x + (1 | a) + (1 | b)")


@design
def crossed_with_omitted_slopes(rng):
    a, b, effects = crossing(rng)
    x = rng.normal(size=800)
    effects += 0.3 * x * (rng.normal(size=40)[a] + rng.normal(size=20)[b])
    data = frame(x, effects + rng.normal(size=800), a=a, b=b)
    return Design(data, formula="y ~ x + (1 | a) + (1 | b)")


@design
def sparsely_crossed(rng):
    a, b = rng.integers(0, 200, 600), rng.integers(0, 150, 600)
    errors = rng.normal(size=200)[a] + rng.normal(size=150)[b] + rng.normal(size=600)
    x = (rng.normal(size=200)[a] + rng.normal(size=150)[b] + rng.normal(size=600)) / 3**0.5
    return Design(frame(x, errors, a=a, b=b), formula="y ~ x + (1 | a) + (1 | b)")


@design
def nested_in_15_schools(rng):
    b, _ = grid(120, 4)
    errors = 0.5 * rng.normal(size=15)[b // 8] + rng.normal(size=120)[b] + rng.normal(size=480)
    data = frame(rng.normal(size=15)[b // 8], errors, a=b // 8, b=b)
    return Design(data, formula="y ~ x + (1 | a / b)")


@design
def crossed_yes_and_no(rng):
    a, b, effects = crossing(rng)
    x = (rng.normal(size=20)[b] + rng.normal(size=800)) / 2**0.5
    y = 1 * (rng.logistic(SLOPE * x + effects) > 0)
    data = pd.DataFrame({"x": x, "y": y, "a": a, "b": b})
    return Design(data, "bernoulli", 0.0, "y ~ x + (1 | a) + (1 | b)", mean=special.expit)


@design
def four_yes_no_rows_in_nested_pupils(rng):
    b, _ = grid(200, 4)
    x = rng.normal(size=800)
    theta = SLOPE * x + 0.6 * rng.normal(size=25)[b // 8] + 1.5 * rng.normal(size=200)[b] - 1
    data = pd.DataFrame({"x": x, "y": 1 * (rng.logistic(theta) > 0), "a": b // 8, "b": b})
    return Design(data, "bernoulli", -1.0, "y ~ x + (1 | a / b)", mean=special.expit)


@design
def counts_with_random_slopes(rng):
    a, _ = grid(40, 8)
    x = rng.normal(size=320)
    theta = 1 + SLOPE * x + 0.5 * rng.normal(size=40)[a] + 0.25 * rng.normal(size=40)[a] * x
    data = pd.DataFrame(
        {"x": x, "y": rng.poisson(np.exp(theta) * rng.gamma(8, 1 / 8, 320)), "a": a}
    )
    return Design(data, "poisson", 1.0, "y ~ x + (x | a)", mean=np.exp)


@design
def fixed_effects_of_200_firms(rng):
    u, t = grid(200, 6)
    x = (own := rng.normal(size=200)[u]) / 2 + serial(rng, (200, 6), 0.6)
    errors = own + serial(rng, (200, 6), 0.6) * np.exp(0.3 * x)
    return Design(frame(x, errors, u=u, t=t), formula="y ~ x + C(u) + C(t)", known=True)


@design
def yes_and_no_in_150_fixed_levels(rng):
    u, _ = grid(150, 8)
    x = (own := 0.5 * rng.normal(size=150)[u]) + rng.normal(size=1200)
    data = pd.DataFrame({"x": x, "y": 1 * (rng.logistic(SLOPE * x + own) > 0), "u": u})
    return Design(data, "bernoulli", 0.0, "y ~ x + C(u)", known=True)


def run(name, path, seed):
    """The four coverages, the slope and its half-width."""
    case, fresh = (DESIGNS[name](np.random.default_rng([seed, k])) for k in range(2))
    spec = Spec.of(case.formula, case.family, path, seed=seed)
    time, unit, weights = (column if column in case.data else None for column in "tuw")
    try:
        fitted = estimate(spec, spec.table(case.data, time, unit, None, weights, case.weight_kind))
    except GdparError:
        return [0, 0, 0, 0, np.nan, np.nan]
    reference, slope = tables.theta_ref(fitted).iloc[0], tables.coef(fitted, False).loc["x"]
    covered = [
        row.lower <= v <= row.upper for row, v in ((reference, case.reference), (slope, SLOPE))
    ]
    figures = [slope.estimate, (slope.upper - slope.lower) / 2]
    if case.known:
        return [*covered, np.nan, np.nan, *figures]
    at_one = predict(
        fitted, pd.DataFrame({"x": [1.0]}), lambda _, p, __: p.confidence(0.95), "typical", True
    )
    covered.append(at_one.lower[0] <= case.mean(case.reference + SLOPE) <= at_one.upper[0])
    high = fresh.data.nlargest(len(fresh.data) // 4, "x")
    limits = predict(fitted, high, lambda _, p, __: p.prediction(0.95), "typical", False)
    inside = np.average(high.y.between(limits.lower, limits.upper), weights=high.get("w"))
    return [*covered, inside, *figures]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=400)
    parser.add_argument("--path", default="vcm")
    parser.add_argument("--only", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    args = parser.parse_args()
    print("| Design | Reference | Slope | Mean at x = 1 | New outcomes | Width | Raised |")
    print("|---" * 7 + "|")
    with Parallel(2) as parallel:
        for name in args.only:
            runs = np.array(parallel(delayed(run)(name, args.path, s) for s in range(args.reps)))
            new = 100 * runs[:, 3]
            cells = [
                *map(rate, runs[:, :3].T),
                f"{new.mean():.1f} ({new.std() / len(new) ** 0.5:.1f})",
            ]
            cells = ["" if "nan" in cell else cell for cell in cells]
            cells += [f"{np.nanmean(runs[:, 5]) / 1.96 / np.nanstd(runs[:, 4]):.2f}"]
            cells += [str(np.isnan(runs[:, 4]).sum())]
            print(f"| {name.replace('_', ' ')} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
