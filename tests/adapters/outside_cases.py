"""A real fit of each library that `diagnose` takes, beside the same model as gdpar writes it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import glum
import lifelines
import lightgbm
import linearmodels
import numpy as np
import pandas as pd
import pyfixest
import pygam
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from scipy.special import expit
from sklearn import compose, ensemble, linear_model
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from statsmodels.discrete.truncated_model import HurdleCountModel
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

X = ["x1", "x2"]
F = sm.families


def world(seed, start=0, rows=600, shift_from=np.inf, size=1.0):
    """An outcome for each family, on a shuffled index. Forty people answer at each wave."""
    rng, t = np.random.default_rng(seed), np.arange(start, start + rows)
    d = pd.DataFrame({"x1": rng.normal(size=rows), "x2": rng.uniform(1, 3, rows), "t": t})
    d = d.assign(site=rng.choice(list("abc"), rows), w=rng.uniform(0.5, 3, rows))
    d = d.assign(
        n=rng.integers(2, 9, rows), id=t % 40, wave=t // 40, item=rng.integers(0, 25, rows)
    )
    shift = size * (t >= shift_from)
    eta = 0.5 * d.x1 + 0.2 * d.x2 + shift
    person, item = (np.random.default_rng(k).normal(0, 0.8, 40) for k in (1, 2))
    life, end = np.exp(eta) * rng.weibull(1.5, rows), rng.exponential(5, rows)
    d = d.assign(
        y=eta + rng.normal(size=rows),
        count=rng.poisson(d.w * np.exp(eta)),
        plain=rng.poisson(np.exp(eta + 0.5)),
        wide=rng.poisson(np.exp(eta + 1) * rng.gamma(4, 1 / 4, rows)),
        zeros=rng.poisson(3 * np.exp(eta)) * (rng.random(rows) < 0.7),
        event=rng.binomial(1, expit(eta + shift - 1)),
        hits=rng.binomial(d.n, expit(eta)),
        amount=rng.gamma(5, np.exp(0.5 * eta) / 5),
        price=np.exp(eta + rng.normal(0, 0.2, rows)),
        claims=rng.gamma(2 * rng.poisson(np.exp(eta / 2)), np.exp(eta / 2) / 2),
        share=rng.beta(1 + 9 * expit(eta), 1 + 9 * expit(-eta)),
        rating=pd.cut(
            eta + shift + rng.logistic(size=rows), [-99, -1, 0, 1, 2, 99], labels=[*"EDCBA"]
        ),
        time=np.minimum(life, end),
        seen=life <= end,
    )
    d = d.assign(nested=d.y + person[d.id], crossed=d.y + person[d.id] + item[d.item])
    d = d.assign(sloped=d.nested + item[d.id] * d.x1, misses=d.n - d.hits, yes=d.event > 0)
    return d.assign(visits=rng.poisson(np.exp(eta + person[d.id] + 1))).set_axis(
        rng.permutation(rows) + start + 1000
    )


@dataclass(frozen=True)
class Case:
    fit: Callable
    means: Callable
    """The model's own, for the model and its rows."""
    formula: str
    own: dict = field(default_factory=dict)
    """gdpar's further arguments for the same model."""
    arguments: dict = field(default_factory=dict)
    """Those of `diagnose`."""
    flexible: bool = False

    def model(self, d):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self.fit(d)


def exog(d):
    return sm.add_constant(d[X])


def result(make, formula, means=lambda r, d: r.predict(), **own):
    return Case(make, means, formula, own)


def fitted(r, d):
    return r.fittedvalues


def learner(make, y, flexible=False, inputs=X, formula="{} ~ x1 + x2", **own):
    def means(model, d):
        two = hasattr(model, "predict_proba")
        return model.predict_proba(d[inputs])[:, 1] if two else model.predict(d[inputs])

    return Case(
        lambda d: make().fit(d[inputs], d[y]),
        means,
        formula.format(y),
        own,
        {"y": y} | ({} if inputs == X else {"covariates": inputs}),
        flexible,
    )


def panel(d):
    return d.set_index(["id", "wave"])


def panel_model(kind, formula, own_formula, **own):
    def means(r, d):
        if kind in ("PanelOLS", "RandomEffects"):
            return r.fitted_values.iloc[:, 0] + r.estimated_effects.iloc[:, 0]
        return r.fitted_values.iloc[:, 0]

    def fit(d):
        return getattr(linearmodels, kind).from_formula(formula, panel(d)).fit()

    return Case(fit, means, own_formula, own | {"unit": "id"})


def survival(kind, family, means=lambda m, d: m.predict_expectation(d)):
    def fit(d):
        return kind().fit(d[["time", "seen", *X]], "time", "seen", formula="x1 + x2")

    return Case(fit, means, "time | event(seen) ~ x1 + x2", {"family": family})


def stopped_early(d):
    model = lightgbm.LGBMRegressor(n_estimators=500, num_leaves=4, verbose=-1, n_jobs=1)
    stop = [lightgbm.early_stopping(5, verbose=False)]
    return model.fit(d[X][::2], d.y[::2], eval_set=[(d[X][1::2], d.y[1::2])], callbacks=stop)


def xgboost_stopped_early(d):
    model = xgboost.XGBClassifier(max_depth=1, n_estimators=300, early_stopping_rounds=3, n_jobs=1)
    return model.fit(d[X][::2], d.yes[::2], eval_set=[(d[X][1::2], d.yes[1::2])], verbose=False)


def searched_pipeline(d):
    encode = compose.make_column_transformer((OneHotEncoder(), ["site"]), (StandardScaler(), X))
    steps = make_pipeline(encode, linear_model.PoissonRegressor())
    grid, split = {"poissonregressor__alpha": [0.01, 10]}, PredefinedSplit(d.t % 2)
    return GridSearchCV(steps, grid, cv=split).fit(d[[*X, "site"]], d.plain)


def logged():
    plain = linear_model.LinearRegression()
    return compose.TransformedTargetRegressor(plain, func=np.log, inverse_func=np.exp)


def predicted(model, d):
    return model.predict(d[X])


SMALL = {"num_leaves": 4, "verbose": -1, "num_threads": 1}
CROSSED = {"people": "0 + C(id)", "items": "0 + C(item)"}
POISSON, BERNOULLI = {"family": "poisson"}, {"family": "bernoulli"}

CASES = {
    "ols": result(
        lambda d: smf.ols("y ~ x1 * site + np.log(x2)", d).fit(), "y ~ x1 * site + np.log(x2)"
    ),
    "ols without a constant": result(
        lambda d: smf.ols("y ~ site + x1 - 1", d).fit(), "y ~ site + x1"
    ),
    "ols of a log": result(
        lambda d: smf.ols("np.log(price) ~ x1 + x2", d).fit(), "np.log(price) ~ x1 + x2"
    ),
    "wls": result(lambda d: smf.wls("y ~ x1", d, weights=d.w).fit(), "y ~ x1", weights="w"),
    "ols on frames": result(lambda d: sm.OLS(d.y, exog(d)).fit(), "y ~ x1 + x2"),
    "ols on arrays": result(lambda d: sm.OLS(d.y.values, exog(d).values).fit(), "y ~ x1 + x2"),
    "robust regression": result(lambda d: smf.rlm("y ~ x1 + x2", d).fit(), "y ~ x1 + x2"),
    "constrained glm": result(
        lambda d: smf.glm("y ~ x1 + w", d).fit_constrained("w = 0"), "y ~ x1 + w"
    ),
    "poisson with exposure": result(
        lambda d: smf.poisson("count ~ x1 + x2", d, exposure=d.w).fit(disp=0),
        "count ~ x1 + x2 + offset(np.log(w))",
        **POISSON,
    ),
    "glm with frequencies": result(
        lambda d: sm.GLM(d.plain, exog(d), F.Poisson(), freq_weights=1 + (d.t % 9 == 0)).fit(),
        "plain ~ x1 + x2",
        **POISSON,
    ),
    "gamma, inverse link": result(
        lambda d: smf.glm("amount ~ x1 + x2", d, family=F.Gamma()).fit(),
        "amount ~ x1 + x2",
        family="gamma",
    ),
    "tweedie glm": result(
        lambda d: smf.glm("claims ~ x1 + x2", d, family=F.Tweedie(var_power=1.3)).fit(),
        "claims ~ x1 + x2",
        family="tweedie",
    ),
    "binomial glm": result(
        lambda d: smf.glm("hits + misses ~ x1 + x2", d, family=F.Binomial()).fit(),
        "hits | trials(n) ~ x1 + x2",
        lambda r, d: r.predict() * d.n,
        family="binomial",
    ),
    "logit": result(
        lambda d: smf.logit("event ~ x1 + x2", d).fit(disp=0), "event ~ x1 + x2", **BERNOULLI
    ),
    "probit": result(
        lambda d: smf.probit("event ~ x1 + x2", d).fit(disp=0), "event ~ x1 + x2", **BERNOULLI
    ),
    "negative binomial": result(
        lambda d: smf.negativebinomial("wide ~ x1 + x2", d).fit(disp=0),
        "wide ~ x1 + x2",
        family="negbin",
    ),
    "zero-inflated": result(
        lambda d: sm.ZeroInflatedPoisson.from_formula("zeros ~ x1 + x2", d).fit(
            disp=0, maxiter=200
        ),
        "zeros ~ x1 + x2",
        family="zip",
    ),
    "hurdle": result(
        lambda d: HurdleCountModel.from_formula("zeros ~ x1 + x2", d).fit(disp=0),
        ["zeros ~ x1 + x2", "zero ~ x1 + x2"],
        family="hurdle_poisson",
    ),
    "beta": result(
        lambda d: BetaModel.from_formula("share ~ x1 + x2", d).fit(disp=0),
        "share ~ x1 + x2",
        family="beta",
    ),
    "gee": result(
        lambda d: smf.gee("nested ~ x1 + x2", "id", d).fit(), "nested ~ x1 + x2", fitted, unit="id"
    ),
    "mixed": result(
        lambda d: smf.mixedlm("nested ~ x1 + x2", d, groups="id").fit(),
        "nested ~ x1 + x2 + (1 | id)",
        fitted,
    ),
    "mixed with slopes": result(
        lambda d: smf.mixedlm("sloped ~ x1 + x2", d, groups="id", re_formula="x1").fit(),
        "sloped ~ x1 + x2 + (1 + x1 | id)",
        fitted,
    ),
    "mixed and crossed": result(
        lambda d: smf.mixedlm("crossed ~ x1 + x2", d, "0", CROSSED, groups=np.ones(len(d))).fit(),
        "crossed ~ x1 + x2 + (1 | id) + (1 | item)",
        fitted,
    ),
    "ordered logit": result(
        lambda d: OrderedModel.from_formula("rating ~ x1 + x2", d, distr="logit").fit(
            method="newton", disp=0
        ),
        "rating ~ x1 + x2",
        lambda r, d: np.asarray(r.predict()) @ np.arange(5),
        family="ordinal",
    ),
    "feols": result(
        lambda d: pyfixest.feols("crossed ~ x1 + x2 | id + item", d, vcov={"CRV1": "id"}),
        "crossed ~ x1 + x2 + C(id) + C(item)",
        unit="id",
    ),
    "feols without effects": result(
        lambda d: pyfixest.feols("y ~ x1 + i(site)", d), "y ~ x1 + site"
    ),
    "fepois": result(
        lambda d: pyfixest.fepois("visits ~ x1 + x2 | id", d),
        "visits ~ x1 + x2 + C(id)",
        lambda r, d: r.predict(type="response"),
        **POISSON,
    ),
    "feglm": result(
        lambda d: pyfixest.feglm("event ~ x1 + x2 | site", d, family="logit"),
        "event ~ x1 + x2 + site",
        lambda r, d: r.predict(type="response"),
        **BERNOULLI,
    ),
    "panel with entity effects": panel_model(
        "PanelOLS", "nested ~ x1 + x2 + EntityEffects", "nested ~ x1 + x2 + C(id)"
    ),
    "panel with random effects": panel_model(
        "RandomEffects", "nested ~ 1 + x1 + x2", "nested ~ x1 + x2"
    ),
    "pooled panel": panel_model("PooledOLS", "y ~ 1 + x1 + site", "y ~ x1 + site"),
    "weibull": survival(lifelines.WeibullAFTFitter, "weibull"),
    "linear regression": learner(linear_model.LinearRegression, "y"),
    "sgd": learner(lambda: linear_model.SGDRegressor(tol=None, max_iter=30, random_state=0), "y"),
    "logistic regression on booleans": learner(linear_model.LogisticRegression, "yes", **BERNOULLI),
    "tweedie regressor": learner(
        lambda: linear_model.TweedieRegressor(power=1.4, alpha=0), "claims", family="tweedie"
    ),
    "tweedie regressor of power 0": learner(lambda: linear_model.TweedieRegressor(alpha=0), "y"),
    "logged target": learner(logged, "price", family="lognormal"),
    "isotonic": learner(
        lambda: IsotonicRegression(out_of_bounds="clip"), "y", True, ["x1"], "{} ~ x1"
    ),
    "forest": learner(
        lambda: ensemble.RandomForestRegressor(20, min_samples_leaf=20, random_state=0), "y", True
    ),
    "search around a pipeline": Case(
        searched_pipeline,
        lambda m, d: m.predict(d),
        "plain ~ x1 + x2 + site",
        POISSON,
        {"y": "plain"},
        True,
    ),
    "lightgbm, stopped early": Case(stopped_early, predicted, "y ~ x1 + x2", {}, {"y": "y"}, True),
    "xgboost, stopped early": Case(
        xgboost_stopped_early,
        lambda m, d: m.predict_proba(d[X])[:, 1],
        "yes ~ x1 + x2",
        BERNOULLI,
        {"y": "yes"},
        True,
    ),
    "lightgbm's booster": Case(
        lambda d: lightgbm.train(
            SMALL | {"objective": "poisson"}, lightgbm.Dataset(d[X], d.plain), 80
        ),
        predicted,
        "plain ~ x1 + x2",
        POISSON,
        {"y": "plain"},
        True,
    ),
    "xgboost's booster": Case(
        lambda d: xgboost.train({"max_depth": 1, "nthread": 1}, xgboost.DMatrix(d[X], d.y), 20),
        lambda m, d: m.predict(xgboost.DMatrix(d[X])),
        "y ~ x1 + x2",
        {},
        {"y": "y"},
        True,
    ),
    "glum": learner(
        lambda: glum.GeneralizedLinearRegressor(family="gamma"), "amount", family="gamma"
    ),
    "glum with a formula": Case(
        lambda d: glum.GeneralizedLinearRegressor(
            family="poisson", formula="plain ~ x1 + x2 + C(site)", drop_first=True
        ).fit(d),
        lambda m, d: m.predict(d),
        "plain ~ x1 + x2 + site",
        POISSON,
    ),
    "pygam": Case(
        lambda d: pygam.LinearGAM(pygam.s(0, n_splines=6) + pygam.l(1)).fit(d[X], d.y),
        predicted,
        "y ~ s(x1) + x2",
        {},
        {"y": "y", "covariates": X},
        True,
    ),
}
