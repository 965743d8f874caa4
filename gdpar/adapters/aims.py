"""What a learner aims at, where its settings show that it is not the outcome's mean."""

from collections.abc import Mapping
from typing import Any

from gdpar.adapters.request import censored, unsupported

_MEDIAN = {"absolute_error", "reg:absoluteerror", "l1", "mae", "regression_l1"}
_MEDIAN |= {"mean_absolute_error", "epsilon_insensitive"}
_ROBUST = {"huber", "fair", "reg:pseudohubererror", "mape", "reg:squaredlogerror"}
_CLASSES = {
    "QuantileRegressor": "quantile",
    "SVR": "l1",
    "NuSVR": "l1",
    "HuberRegressor": "huber",
    "RANSACRegressor": "huber",
    "TheilSenRegressor": "huber",
}
OF_QUANTILE = "it predicts the {:.3g} quantile, not the mean"
OF_MEDIAN = "it predicts the median, not the mean"
OF_MIDDLE = "its loss discounts far outcomes, so it predicts a middle value and not the mean"


def aim_of(kind: str, settings: Mapping[str, Any]) -> str:
    """From an estimator's class and parameters. Raises for those that predict no outcome at all."""
    named = (settings.get(name) for name in ("loss", "criterion", "objective"))
    losses = {loss.lower() for loss in (_CLASSES.get(kind), *named) if isinstance(loss, str)}
    if any(loss.startswith("survival") for loss in losses):
        raise censored("A survival objective gives no distribution to hold the times against")
    if any("rank" in loss or loss in ("binary:logitraw", "binary:hinge") for loss in losses):
        raise unsupported("This objective predicts scores, and not outcomes or probabilities.")
    if losses & {"quantile", "reg:quantileerror"}:
        levels = (settings.get(name) for name in ("quantile", "quantile_alpha", "alpha"))
        level = str(next((own for own in levels if own is not None), 0.9)).strip("[]() ,")
        first = float(level.split(",")[0])  # XGBoost writes a list, as text
        return OF_MEDIAN if first == 0.5 else OF_QUANTILE.format(first)
    weighted = settings.get("class_weight") is not None or settings.get("is_unbalance")
    if weighted or float(settings.get("scale_pos_weight") or 1) != 1:
        return "it was fitted with class weights, so its probabilities are not the outcome's"
    return OF_MEDIAN if losses & _MEDIAN else OF_MIDDLE if losses & _ROBUST else ""
