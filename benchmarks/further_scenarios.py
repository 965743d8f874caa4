"""More data sets with known truth: other sizes, many covariates, other families, messy outcomes.

A kind such as "HOM+REG" violates two conditions at once, and both must be named.
"""

import numpy as np
import pandas as pd
from scenarios import Case, after, frame, gaussian_case, log_rate, mean, noise, panel, subgroup
from scipy import stats
from scipy.special import expit

SCENARIOS = {}
UNITS = {"time": "t", "unit": "id"}
WIDE = "y ~ " + " + ".join(f"x{j}" for j in range(1, 16))


def scenario(kind):
    def register(make):
        SCENARIOS[make.__name__] = (kind, make)
        return make

    return register


def wide_frame(rng, n=1000):
    """Fifteen covariates, each pair correlated at 0.5, and their joint effect."""
    x = (rng.normal(size=(n, 15)) + rng.normal(size=(n, 1))) / np.sqrt(2)
    d = pd.DataFrame(x, columns=[f"x{j}" for j in range(1, 16)]).assign(t=np.arange(n))
    return d, x[:, 3:] @ np.linspace(-0.4, 0.6, 12)


def foreign(rng, d, share, column, centre, spread=0.5):
    z = subgroup(rng, d, share)
    d.loc[z, column] = rng.normal(centre, spread, z.sum())
    return z


def beta_outcome(rng, theta, precision=20):
    return rng.beta(precision * expit(theta), precision * expit(-theta))


def years(rng, slope=0.0):
    """Fifty units by ten years, each with an effect of its own."""
    d = panel(rng, 50, 10)
    d["t"] %= 10
    d["x"] = d.x1 + rng.normal(size=50)[d.id]
    effects = 2 * rng.normal(size=50)[d.id] + rng.normal(size=10)[d.t]
    late = (d.t >= 5).to_numpy()
    y = (1 + slope * late) * d.x + effects + noise(rng, d)
    return Case(d.assign(y=y), "y ~ x + C(t)", options=UNITS, truth=late if slope else None)


def staggered(rng, shift=0.0):
    """Units that stay for five of thirty dates."""
    d = panel(rng, 200, 5)
    d["t"] = d.t % 5 + rng.integers(0, 26, 200)[d.id]
    late = (d.t >= 15).to_numpy()
    extra = 2 * rng.normal(size=200)[d.id] + shift * late
    return gaussian_case(rng, d, extra, options=UNITS, truth=late if shift else None)


# ---- the model is right


@scenario("valid")
def year_effects(rng):
    return years(rng)


@scenario("valid")
def staggered_entry(rng):
    return staggered(rng)


@scenario("valid")
def forty_rows(rng):
    return gaussian_case(rng, frame(rng, 40))


@scenario("valid")
def twenty_thousand_rows(rng):
    return gaussian_case(rng, frame(rng, 20_000))


@scenario("valid")
def fifteen_covariates(rng):
    d, effect = wide_frame(rng, 200)
    return gaussian_case(rng, d, effect, formula=WIDE)


@scenario("valid")
def shares(rng):
    d = frame(rng)
    return Case(d.assign(y=beta_outcome(rng, log_rate(d) - 2, 6)), family="beta")


@scenario("valid")
def successes_of_trials(rng):
    d = frame(rng).assign(n=rng.integers(2, 30, 800))
    y = rng.binomial(d.n, expit(mean(d) - 2.5))
    return Case(d.assign(y=y), "y | trials(n) ~ x1 + x2 + x3", "binomial")


@scenario("valid")
def zero_inflated(rng):
    d = frame(rng)
    y = rng.poisson(np.exp(log_rate(d) + 0.5)) * (rng.random(len(d)) > 0.3)
    return Case(d.assign(y=y), family="zip")


@scenario("valid")
def counts_with_exposure(rng):
    d = frame(rng, 300).assign(years=rng.lognormal(size=300))
    y = rng.poisson(d.years * np.exp(log_rate(d)))
    return Case(d.assign(y=y), "y ~ x1 + x2 + x3 + offset(log(years))", "poisson")


@scenario("valid")
def repeated_binary(rng):
    d = panel(rng)
    d["t"] %= 6
    y = rng.binomial(1, expit(mean(d) - 2 + 1.5 * rng.normal(size=150)[d.id]))
    return Case(d.assign(y=y), family="bernoulli", options=UNITS)


@scenario("valid")
def only_factors(rng):
    d = pd.DataFrame({name: rng.choice(list("abc"), 500) for name in ("f", "g")}).assign(
        t=range(500)
    )
    y = 3 * (d.f == "a") - 2 * (d.g == "c") + rng.normal(size=500)
    return Case(d.assign(y=y), "y ~ f + g")


# ---- one population, one regime, imperfect model


@scenario("misfit")
def omitted_seasons(rng):
    d = frame(rng)
    return gaussian_case(rng, d, 2.0 * (d.t % 7 > 4) + 2 * np.sin(2 * np.pi * d.t / 130))


@scenario("misfit")
def flat_errors(rng):
    d = frame(rng, 2000)
    return Case(d.assign(y=mean(d) + rng.uniform(-2, 2, len(d))))


@scenario("misfit")
def very_skewed_errors_at_scale(rng):
    d = frame(rng, 10_000)
    return Case(d.assign(y=mean(d) + rng.lognormal(0, 0.8, len(d))))


@scenario("misfit")
def skewed_and_small(rng):
    d = frame(rng, 80)
    return Case(d.assign(y=mean(d) + rng.exponential(size=len(d))))


@scenario("misfit")
def multiplicative_outcome(rng):
    d = frame(rng)
    return Case(d.assign(y=np.exp(0.5 * mean(d) + 0.6 * noise(rng, d))))


@scenario("misfit")
def skew_with_unequal_variance(rng):
    d = frame(rng, 3000)
    return Case(d.assign(y=mean(d) + np.exp(0.5 * d.x2) * (rng.gamma(2, 1, len(d)) - 2)))


@scenario("misfit")
def noisy_rare_site(rng):
    d = frame(rng).assign(site=rng.choice(list("abc"), 800, p=[0.5, 0.42, 0.08]))
    y = mean(d) + np.where(d.site == "c", 4, 1) * noise(rng, d)
    return Case(d.assign(y=y), "y ~ x1 + x2 + x3 + site")


@scenario("misfit")
def floor_at_zero(rng):
    d = frame(rng)
    return Case(d.assign(y=np.maximum(mean(d) - 1 + noise(rng, d), 0)))


@scenario("misfit")
def five_point_scale(rng):
    d = frame(rng, 1500)
    return Case(d.assign(y=np.clip(np.round(2 + 0.6 * mean(d) + noise(rng, d)), 1, 5)))


@scenario("misfit")
def heaped_and_mistyped(rng):
    d = frame(rng, 1500)
    y = np.round(70 + 3 * mean(d) + 10 * noise(rng, d))
    y = np.where(rng.random(len(d)) < 0.4, 5 * np.round(y / 5), y)
    return Case(d.assign(y=y * np.where(rng.random(len(d)) < 0.015, 10, 1)))


@scenario("misfit")
def omitted_step(rng):
    d = frame(rng)
    return gaussian_case(rng, d, 4.0 * (d.x1 > 0.7))


@scenario("misfit")
def bend_in_the_tail(rng):
    d = frame(rng)
    return gaussian_case(rng, d, 5.0 * np.maximum(d.x2 - 1.6, 0))


@scenario("misfit")
def logarithm_of_a_skewed_covariate(rng):
    d = frame(rng, 2000)
    case = gaussian_case(rng, d, d.x1)
    case.data["x1"] = np.exp(d.x1)
    return case


@scenario("misfit")
def several_omissions_among_fifteen(rng):
    d, effect = wide_frame(rng, 3000)
    extra = effect + 0.7 * d.x4 * d.x9 + np.sin(2 * d.x7) + 0.3 * d.x12**2
    return gaussian_case(rng, d, extra, formula=WIDE)


@scenario("misfit")
def strong_serial_correlation(rng):
    d = frame(rng)
    d["x1"] = noise(rng, d, ar=0.9)
    return gaussian_case(rng, d, ar=0.85)


@scenario("misfit")
def spread_grows_over_time(rng):
    d = frame(rng)
    return Case(d.assign(y=mean(d) + (1 + 2 * after(d, 0.7)) * noise(rng, d)))


@scenario("misfit")
def unmodelled_zeros(rng):
    return Case(zero_inflated(rng).data, family="poisson")


@scenario("misfit")
def large_lognormal_counts(rng):
    d = frame(rng, 2000)
    y = rng.poisson(np.exp(log_rate(d) + 2.5 + 0.8 * noise(rng, d)))
    return Case(d.assign(y=y), family="poisson")


@scenario("misfit")
def overdispersed_successes(rng):
    d = frame(rng).assign(n=40)
    y = rng.binomial(d.n, beta_outcome(rng, log_rate(d) - 1.5, 6))
    return Case(d.assign(y=y), "y | trials(n) ~ x1 + x2 + x3", "binomial")


@scenario("misfit")
def smoothly_varying_slopes(rng):
    d = panel(rng, 80, 10)
    d["t"] %= 10
    own = rng.normal(size=(2, 80))[:, d.id]
    return gaussian_case(rng, d, own[0] + 1.2 * own[1] * d.x1, options=UNITS)


# ---- hidden sub-populations


@scenario("HOM")
def classes_in_a_hundred_rows(rng):
    z = rng.integers(0, 2, 100)
    return gaussian_case(rng, frame(rng, 100), 5.5 * z, truth=z)


@scenario("HOM")
def classes_at_scale(rng):
    z = rng.binomial(1, 0.35, 20_000)
    return gaussian_case(rng, frame(rng, 20_000), 3.0 * z, truth=z)


@scenario("HOM")
def minority_class(rng):
    z = rng.binomial(1, 0.13, 800)
    return gaussian_case(rng, frame(rng), -4.5 * z, truth=z)


@scenario("HOM")
def classes_among_fifteen(rng):
    (d, effect), z = wide_frame(rng), rng.integers(0, 2, 1000)
    return gaussian_case(rng, d, effect + 4.0 * z * d.x8, formula=WIDE, truth=z)


@scenario("HOM")
def classes_behind_misfit(rng):
    d, z = frame(rng), rng.integers(0, 2, 800)
    y = mean(d) + 0.8 * d.x1**2 + 5.0 * z + np.exp(0.25 * d.x2) * rng.standard_t(6, len(d))
    return Case(d.assign(y=y), truth=z)


@scenario("HOM")
def classes_of_positive_outcomes(rng):
    d, z = frame(rng), rng.binomial(1, 0.4, 800)
    y = np.exp(log_rate(d) + 1.6 * z) * rng.gamma(8, 1 / 8, len(d))
    return Case(d.assign(y=y), family="gamma", truth=z)


@scenario("HOM")
def classes_that_lean_on_a_covariate(rng):
    d = frame(rng)
    z = rng.binomial(1, expit(1.2 * d.x1))
    return gaussian_case(rng, d, 4.5 * z, truth=z)


@scenario("HOM")
def units_with_two_slopes(rng):
    d = panel(rng, 120, 8)
    z = rng.integers(0, 2, 120)[d.id]
    return gaussian_case(
        rng, d, rng.normal(size=120)[d.id] + 2.2 * z * d.x1, options=UNITS, truth=z
    )


# ---- regime change


@scenario("REG")
def slope_under_year_effects(rng):
    return years(rng, 0.45)


@scenario("REG")
def shift_under_staggered_entry(rng):
    return staggered(rng, 1.1)


@scenario("REG")
def slope_between_three_dates(rng):
    d = panel(rng, 250, 3)
    d["t"] %= 3
    z = (d.t == 2).to_numpy()
    return gaussian_case(
        rng, d, rng.normal(size=250)[d.id] + 0.7 * z * d.x1, options=UNITS, truth=z
    )


@scenario("REG")
def shift_in_forty_rows(rng):
    d = frame(rng, 40)
    return gaussian_case(rng, d, 2.8 * after(d, 0.5), truth=after(d, 0.5))


@scenario("REG")
def slight_shift_at_scale(rng):
    d = frame(rng, 20_000)
    return gaussian_case(rng, d, 0.3 * after(d, 0.8), truth=after(d, 0.8))


@scenario("REG")
def gradual_drift(rng):
    d = frame(rng)
    return gaussian_case(rng, d, 1.2 * d.t / len(d))


@scenario("REG")
def five_regimes(rng):
    d = frame(rng)
    z = after(d, 0.2, 0.4, 0.6, 0.8)
    return gaussian_case(rng, d, 2.0 * (z % 2), truth=z)


@scenario("REG")
def one_slope_of_fifteen(rng):
    d, effect = wide_frame(rng)
    z = after(d, 0.6)
    return gaussian_case(rng, d, effect + 0.6 * z * d.x11, formula=WIDE, truth=z)


@scenario("REG")
def shift_behind_misfit(rng):
    d = frame(rng)
    z = after(d, 0.5)
    d["x1"] += z
    y = mean(d) + 0.6 * d.x1**2 + 0.9 * z + np.exp(0.3 * d.x2) * rng.standard_t(4, len(d))
    return Case(d.assign(y=y), truth=z)


@scenario("REG")
def shift_between_visits(rng):
    d = panel(rng)
    d["t"] %= 6
    z = (d.t >= 4).to_numpy()
    return gaussian_case(rng, d, rng.normal(size=150)[d.id] + 0.6 * z, options=UNITS, truth=z)


@scenario("REG")
def shift_in_shares(rng):
    d = frame(rng)
    z = after(d, 0.3)
    return Case(d.assign(y=beta_outcome(rng, log_rate(d) - 2 + 0.35 * z)), family="beta", truth=z)


# ---- a small foreign subgroup


@scenario("CLOS")
def subgroup_in_150_rows(rng):
    d = frame(rng, 150)
    z = foreign(rng, d, 0.07, "x1", 2.5)
    return gaussian_case(rng, d, 6.0 * z, truth=z)


@scenario("CLOS")
def tiny_subgroup_at_scale(rng):
    d = frame(rng, 20_000)
    z = foreign(rng, d, 0.005, "x3", 1.5)
    return gaussian_case(rng, d, -5.0 * z, truth=z)


@scenario("CLOS")
def subgroup_at_the_edge(rng):
    d = frame(rng)
    z = foreign(rng, d, 0.04, "x1", 3.5)
    return gaussian_case(rng, d, 5.0 * z, truth=z)


@scenario("CLOS")
def large_subgroup(rng):
    d = frame(rng)
    z = foreign(rng, d, 0.12, "x2", 2.0)
    return gaussian_case(rng, d, 6.0 * z, truth=z)


@scenario("CLOS")
def subgroup_among_fifteen(rng):
    d, effect = wide_frame(rng)
    z = foreign(rng, d, 0.04, "x2", 1.8)
    return gaussian_case(rng, d, effect + 5.0 * z, formula=WIDE, truth=z)


@scenario("CLOS")
def subgroup_behind_misfit(rng):
    d = frame(rng)
    z = foreign(rng, d, 0.04, "x2", 1.5)
    y = mean(d) + 0.6 * d.x1**2 + np.exp(0.3 * d.x3) * (noise(rng, d) + 6.0 * z)
    return Case(d.assign(y=y), truth=z)


@scenario("CLOS")
def foreign_units(rng):
    d = panel(rng, 200, 5)
    z = (rng.permutation(200) < 12)[d.id]
    d["x3"] = rng.normal(size=200)[d.id] * np.where(z, 0.5, 1) + 2 * z
    return gaussian_case(rng, d, 0.6 * rng.normal(size=200)[d.id] + 5.0 * z, options=UNITS, truth=z)


# ---- censored outcomes, amounts with zeros, and overdispersed successes


def survival(rng, d, extra):
    """About a third are censored. `extra` shortens the log time by so many sd."""
    time = np.exp(0.4 * mean(d) - 0.64 * extra) * rng.weibull(2, len(d))
    end = np.exp(1.4 - 0.64 * np.mean(extra) + rng.normal(0, 1.2, len(d)))
    data = d.assign(y=np.minimum(time, end), seen=time <= end)
    return Case(data, "y | event(seen) ~ x1 + x2 + x3", "weibull")


def floored(rng, d, extra):
    y = np.maximum(mean(d) + extra + noise(rng, d), 1)
    return Case(d.assign(y=y), "y | limits(lower=1) ~ x1 + x2 + x3")


def claims(rng, d, extra):
    expected = np.exp(log_rate(d) + 0.7 * extra)
    y = rng.gamma(rng.poisson(2 * np.sqrt(expected)), np.sqrt(expected) / 2)
    return Case(d.assign(y=y), family="tweedie")


def successes(rng, d, extra):
    share = expit(log_rate(d) - 2.5 + 0.55 * extra)
    y = rng.binomial(50, rng.beta(30 * share, 30 * (1 - share)))
    return Case(d.assign(y=y), "y | trials(50) ~ x1 + x2 + x3", "beta_binomial")


VIOLATIONS = {
    "valid": ("as_modelled", lambda rng, d: np.zeros(len(d))),
    "HOM": ("in_classes", lambda rng, d: 4.5 * (rng.random(len(d)) < 0.4)),
    "REG": ("with_a_shift", lambda rng, d: 0.7 * after(d, 0.6)),
    "CLOS": ("with_a_subgroup", lambda rng, d: 6.0 * foreign(rng, d, 0.04, "x2", 1.5)),
}
for outcome in (survival, floored, claims, successes):
    for kind, (name, extra) in VIOLATIONS.items():

        def make(rng, outcome=outcome, extra=extra):
            return outcome(rng, d := frame(rng), extra(rng, d))

        make.__name__ = f"{outcome.__name__}_{name}"
        scenario(kind)(make)


# ---- weights


def surveyed(rng, extra, odds, rows=5000):
    """A population, of which the rows with higher odds are drawn more often."""
    case = gaussian_case(rng, d := frame(rng, rows), extra(d))
    chance = 0.05 + 0.75 * expit(odds(d, case.data.y - mean(d)))
    options = {"time": "t", "weights": "w", "weight_kind": "sampling"}
    return Case(case.data.assign(w=1 / chance)[rng.random(rows) < chance], options=options)


@scenario("valid")
def survey_of_both_tails(rng):
    return surveyed(rng, lambda d: 0.0, lambda d, error: 5 * (np.abs(error) - 1.2))


@scenario("valid")
def survey_whose_design_changes(rng):
    return surveyed(rng, lambda d: 0.0, lambda d, error: -1.5 + 2 * error * (2 * after(d, 0.5) - 1))


@scenario("valid")
def survey_of_one_corner(rng):
    return surveyed(rng, lambda d: 0.0, lambda d, error: -3 + 8.0 * ((error > 1.5) & (d.x1 > 0.5)))


@scenario("valid")
def weights_that_say_nothing(rng):
    d = frame(rng).assign(w=rng.lognormal(0, 0.8, 800))
    options = {"time": "t", "weights": "w"}
    return Case(d.assign(y=rng.poisson(np.exp(log_rate(d)))), family="poisson", options=options)


@scenario("valid")
def survey_of_clusters(rng):
    d = panel(rng, 150, 6)
    d["w"] = rng.lognormal(0, 0.6, 150)[d.id] * rng.uniform(1, 2, len(d))
    options = UNITS | {"weights": "w", "weight_kind": "sampling"}
    return gaussian_case(rng, d, 0.7 * rng.normal(size=150)[d.id], options=options)


@scenario("HOM")
def survey_that_misses_a_class(rng):
    return surveyed(rng, lambda d: 4.5 * (rng.random(len(d)) < 0.2), lambda d, e: 1 - e)


@scenario("REG")
def survey_with_a_shift(rng):
    return surveyed(rng, lambda d: 0.6 * after(d, 0.5), lambda d, error: error - 1)


@scenario("CLOS")
def survey_with_a_subgroup(rng):
    def extra(d):
        return 6.0 * foreign(rng, d, 0.04, "x2", 1.5)

    return surveyed(rng, extra, lambda d, error: error - 2)


def counted(rng, shift):
    """A table of counts that stands for millions."""
    d = pd.MultiIndex.from_product([range(20), [-1, 0, 1], range(25)], names=["t", "x1", "y"])
    d = d.to_frame(index=False)
    chance = stats.poisson.pmf(d.y, np.exp(1 + 0.3 * d.x1 + shift * (d.t >= 12)))
    options = {"time": "t", "weights": "n"}
    return Case(d.assign(n=rng.poisson(1e5 * chance)), "y ~ x1", "poisson", options)


@scenario("valid")
def table_of_millions(rng):
    return counted(rng, 0.0)


@scenario("REG")
def table_of_millions_with_a_shift(rng):
    return counted(rng, 0.3)


# ---- two violations at once


@scenario("HOM+REG")
def classes_and_a_shift(rng):
    d = frame(rng)
    return gaussian_case(rng, d, 4.5 * rng.integers(0, 2, len(d)) + 1.5 * after(d, 0.5))


@scenario("REG+CLOS")
def shift_and_a_subgroup(rng):
    d = frame(rng)
    z = foreign(rng, d, 0.04, "x2", 1.5)
    return gaussian_case(rng, d, 5.5 * z + 1.0 * after(d, 0.4))


@scenario("HOM+CLOS")
def classes_and_a_subgroup(rng):
    d = frame(rng)
    z = foreign(rng, d, 0.04, "x2", 1.8)
    return gaussian_case(rng, d, np.where(z, 11.0, 4.5 * rng.integers(0, 2, len(d))))
