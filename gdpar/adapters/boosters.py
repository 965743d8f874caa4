"""LightGBM's and XGBoost's own boosters, as their `train` functions return them."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from gdpar.adapters.account import Account, Predict
from gdpar.adapters.aims import aim_of
from gdpar.adapters.crossfit import Training
from gdpar.adapters.families import family_called
from gdpar.adapters.learner import Learner, inputs_of, means_by
from gdpar.adapters.request import Request, comes_from

# LightGBM's names for the number of rounds, and for early stopping.
_ROUNDS = {"n_estimators", "num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees"}
_ROUNDS |= {"num_round", "num_rounds", "nrounds", "num_boost_round", "max_iter"}
_STOPPING = {"early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"}


def accepts(model: Any) -> bool:
    own = comes_from(model, "lightgbm") or comes_from(model, "xgboost")
    return own and type(model).__name__ == "Booster"


def account(booster: Any, request: Request) -> Account:
    build = _lightgbm if comes_from(booster, "lightgbm") else _xgboost
    return build(booster, request).account(request)


def for_rounds(settings: Mapping[str, Any], rounds: int) -> dict[str, Any]:
    """The changes to LightGBM's settings by which it grows so many trees, and does not stop."""
    changes = dict.fromkeys(_ROUNDS, rounds) | dict.fromkeys(_STOPPING, 0)
    return {name: value for name, value in changes.items() if name in settings}


def lightgbm_names(names: list[Any]) -> list[Any] | None:
    """None if they are those that LightGBM makes up for an array."""
    return None if names == [f"Column_{j}" for j in range(len(names))] else names


def _lightgbm(booster: Any, request: Request) -> Learner:
    import lightgbm

    names, settings = lightgbm_names(booster.feature_name()), dict(booster.params)
    # LightGBM predicts at its best iteration, where it has one.
    rounds = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
    objective = booster.dump_model(num_iteration=1).get("objective", "custom").split()[0]
    given = (settings.pop(name, None) for name in ("categorical_column", "categorical_feature"))
    categorical: Any = [*filter(None, given), "auto"][0]

    def predict(fitted: Any) -> Predict:
        return means_by(lambda x: fitted.predict(x if names else x.to_numpy()))

    def refit(training: Training) -> tuple[Predict, bool]:
        x = training.x if names else training.x.to_numpy()
        rows = lightgbm.Dataset(x, training.y, weight=training.weights)
        rows.set_categorical_feature(categorical)
        own = settings | for_rounds(settings, rounds) | {"verbosity": -1}
        return predict(lightgbm.train(own, rows, rounds)), True

    return Learner(
        "LightGBM Booster",
        inputs_of(request, names, booster.num_feature()),
        predict(booster),
        refit if objective != "custom" else None,
        family_called(objective),
        aim=aim_of("", settings | {"objective": objective}),
    )


def _xgboost(booster: Any, request: Request) -> Learner:
    import xgboost

    names, configuration = booster.feature_names, booster.save_config()
    objective = json.loads(configuration)["learner"]["objective"]
    settings = {"objective": objective.pop("name")}
    settings |= {
        k: v for part in objective.values() if isinstance(part, dict) for k, v in part.items()
    }

    def matrix(x: pd.DataFrame, **more: Any) -> Any:
        return xgboost.DMatrix(x if names else x.to_numpy(), enable_categorical=True, **more)

    def predict(fitted: Any) -> Predict:
        return means_by(lambda x: fitted.predict(matrix(x)))

    def refit(training: Training) -> tuple[Predict, bool]:
        rows = matrix(training.x, label=training.y, weight=training.weights)
        fresh = xgboost.Booster(cache=[rows])
        fresh.load_config(configuration)
        # Unlike its scikit-learn interface, a booster predicts with all its rounds.
        for step in range(booster.num_boosted_rounds()):
            fresh.update(rows, step)
        return predict(fresh), True

    return Learner(
        "XGBoost Booster",
        inputs_of(request, names, booster.num_features()),
        predict(booster),
        refit,
        family_called(settings["objective"]),
        aim=aim_of("", settings),
    )
