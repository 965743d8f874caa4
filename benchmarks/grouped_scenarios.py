"""Data sets with known truth for random effects, absorbed fixed effects and ordinal outcomes.

Each design is run as modelled, and with each violation that it can show.
"""

from functools import partial

import numpy as np
from further_scenarios import foreign
from scenarios import Case, after, frame, log_rate, mean
from scipy.special import expit

SCENARIOS = {}
TERMS = "y ~ x1 + x2 + x3"


def rows(rng, **sizes):
    """1,600 rows in time order, with a column of levels for each name."""
    d = frame(rng, 1600)
    return d.assign(**{name: rng.permutation(d.t % size) for name, size in sizes.items()})


def nothing(rng, d):
    return np.zeros(len(d))


def normal(rng, count):
    return rng.normal(size=count)


def two_peaks(rng, count):
    return 5.0 * (rng.random(count) < 0.4) + rng.normal(size=count) - 2


def slopes(rng, extra=nothing, level=normal, slope=normal):
    d = rows(rng, id=160)
    own = level(rng, 160)
    steep = 0.6 * (0.3 * np.clip(own, -1, 1) + slope(rng, 160))
    y = extra(rng, d) + own[d.id] + steep[d.id] * d.x1 + rng.normal(size=len(d))
    return Case(d.assign(y=mean(d) + y), f"{TERMS} + (1 + x1 | id)")


def crossed(rng, extra=nothing, level=normal, items=100):
    d = rows(rng, id=160, item=items)
    y = extra(rng, d) + normal(rng, 160)[d.id] + 0.8 * level(rng, items)[d.item]
    return Case(d.assign(y=mean(d) + y + rng.normal(size=len(d))), f"{TERMS} + (1|id) + (1|item)")


def nested(rng, extra=nothing, level=normal):
    d = rows(rng, pupil=400).assign(school=lambda d: d.pupil // 4)
    y = extra(rng, d) + 1.2 * level(rng, 100)[d.school] + 0.7 * normal(rng, 400)[d.pupil]
    return Case(d.assign(y=mean(d) + y + rng.normal(size=len(d))), f"{TERMS} + (1|school/pupil)")


def crossed_counts(rng, extra=nothing, level=normal):
    d = rows(rng, id=160, item=100)
    theta = 0.3 * (extra(rng, d) + normal(rng, 160)[d.id] + level(rng, 100)[d.item])
    y = rng.poisson(np.exp(log_rate(d) + 1 + theta))
    return Case(d.assign(y=y), f"{TERMS} + (1|id) + (1|item)", "poisson")


def crossed_answers(rng, extra=nothing):
    d = rows(rng, id=160, item=40)
    theta = 1.8 * extra(rng, d) + normal(rng, 160)[d.id] + 0.7 * normal(rng, 40)[d.item]
    y = rng.random(len(d)) < expit(mean(d) - 2.5 + theta)
    return Case(d.assign(y=y), f"{TERMS} + (1|id) + (1|item)", "bernoulli")


def firms(rng, d):
    """Skewed effects, which go with a covariate."""
    own = rng.exponential(size=200) - 1
    d["x1"] += 0.5 * own[d.id]
    return own[d.id]


def fixed(rng, extra=nothing, slope=None):
    d = rows(rng, id=200)
    y = 2 * firms(rng, d) + extra(rng, d) + rng.normal(size=len(d))
    y += slope(rng, 200)[d.id] * d.x1 if slope else 0
    return Case(d.assign(y=mean(d) + y), f"{TERMS} + C(id)", options={"time": "t", "unit": "id"})


def fixed_two_ways(rng, extra=nothing):
    d = rows(rng, id=200, market=80)
    y = 2 * firms(rng, d) + normal(rng, 80)[d.market] + extra(rng, d) + rng.normal(size=len(d))
    return Case(d.assign(y=mean(d) + y), f"{TERMS} + C(id) + C(market)")


def fixed_counts(rng, extra=nothing):
    d = rows(rng, id=200)
    theta = 0.4 * firms(rng, d) + 0.3 * extra(rng, d)
    y = rng.poisson(np.exp(log_rate(d) + 1 + theta))
    return Case(d.assign(y=y), f"{TERMS} + C(id)", "poisson", {"time": "t", "unit": "id"})


def fixed_answers(rng, extra=nothing):
    d = rows(rng, id=200)
    theta = firms(rng, d) + 1.8 * extra(rng, d)
    y = rng.random(len(d)) < expit(mean(d) - 2.5 + theta)
    return Case(d.assign(y=y), f"{TERMS} + C(id)", "bernoulli", {"time": "t", "unit": "id"})


def fixed_dates(rng, extra=nothing, change=0.0):
    """A level for each of 80 dates, so that only a slope can change."""
    d = rows(rng, id=100).assign(day=lambda d: d.t // 20)
    y = normal(rng, 100)[d.id] + np.cumsum(normal(rng, 80))[d.day] + extra(rng, d)
    y += change * after(d, 0.6) * d.x1 + rng.normal(size=len(d))
    options = {"time": "day", "unit": "id"}
    return Case(d.assign(y=mean(d) + y), f"{TERMS} + C(id) + C(day)", options=options)


def random_dates(rng, extra=nothing):
    d = rows(rng, id=100).assign(day=lambda d: d.t // 16)
    y = normal(rng, 100)[d.id] + 0.4 * normal(rng, 100)[d.day] + extra(rng, d)
    y += rng.normal(size=len(d))
    return Case(d.assign(y=mean(d) + y), f"{TERMS} + (1|id) + (1|day)", options={"time": "day"})


def rated(rng, latent):
    return 1 + np.digitize(rng.logistic(latent), [-2.5, -1.5, 1, 2.2, 4.5, 7])


def ratings(rng, extra=nothing):
    d = rows(rng)
    return Case(d.assign(y=rated(rng, 1.8 * extra(rng, d) + mean(d) - 2.5)), family="ordinal")


def repeated_ratings(rng, extra=nothing, level=normal):
    d = rows(rng, id=160)
    latent = 1.8 * extra(rng, d) + mean(d) - 2.5 + level(rng, 160)[d.id]
    return Case(d.assign(y=rated(rng, latent)), f"{TERMS} + (1 | id)", "ordinal")


def contrary_ratings(rng, units):
    """A scale shows a subgroup only where it answers against its covariates."""
    d = rows(rng, id=160)
    latent = 11 * foreign(rng, d, 0.04, "x1", -1.5) + 2 * (mean(d) - 2)
    latent += units * normal(rng, 160)[d.id]
    return Case(d.assign(y=rated(rng, latent)), TERMS + " + (1 | id)" * units, "ordinal")


def subgroup_of_items(rng):
    """Twelve items in 200 lie far out, and stand apart in a covariate of the items."""
    case, odd = crossed(rng, items=200), np.arange(200) < 12
    d = case.data
    d["size"] = np.where(odd, rng.normal(1.6, 0.5, 200), rng.normal(size=200))[d.item]
    d["y"] += 6.0 * odd[d.item]
    return Case(d, f"{TERMS} + size + (1|id) + (1|item)")


VIOLATIONS = {
    "as modelled": ("valid", {}),
    "in classes": ("HOM", {"extra": lambda rng, d: 4.5 * (rng.random(len(d)) < 0.4)}),
    "with classes of levels": ("HOM", {"level": two_peaks}),
    "with classes of slopes": ("HOM", {"slope": two_peaks}),
    "with varying slopes": ("misfit", {"slope": normal}),
    "with a shift": ("REG", {"extra": lambda rng, d: 0.7 * after(d, 0.6)}),
    "with a new slope": ("REG", {"change": 0.5}),
    "with a subgroup": ("CLOS", {"extra": lambda rng, d: 6.0 * foreign(rng, d, 0.04, "x2", 1.5)}),
}
OF_ROWS = ["as modelled", "in classes", "with a shift", "with a subgroup"]
OF_LEVELS = [*OF_ROWS, "with classes of levels"]
OF_ANSWERS = ["as modelled", "with a shift"]
DESIGNS = {
    slopes: [*OF_LEVELS, "with classes of slopes"],
    crossed: OF_LEVELS,
    nested: OF_LEVELS,
    crossed_counts: OF_LEVELS,
    crossed_answers: OF_ANSWERS,
    random_dates: OF_ROWS,
    fixed: [*OF_ROWS, "with varying slopes", "with classes of slopes"],
    fixed_two_ways: OF_ROWS,
    fixed_counts: OF_ROWS,
    fixed_answers: OF_ANSWERS,
    fixed_dates: ["as modelled", "in classes", "with a new slope", "with a subgroup"],
    ratings: OF_ANSWERS,
    repeated_ratings: [*OF_ANSWERS, "with classes of levels"],
}
for design, names in DESIGNS.items():
    for name in names:
        kind, changes = VIOLATIONS[name]
        SCENARIOS[f"{design.__name__}_{name.replace(' ', '_')}"] = kind, partial(design, **changes)
SCENARIOS["subgroup_of_items"] = "CLOS", subgroup_of_items
SCENARIOS["ratings_with_a_subgroup"] = "CLOS", partial(contrary_ratings, units=False)
SCENARIOS["repeated_ratings_with_a_subgroup"] = "CLOS", partial(contrary_ratings, units=True)
