"""Flexible models are judged on rows that they have not seen, and for what they aim at."""

import lightgbm
import numpy as np
import pytest
import statsmodels.formula.api as smf
import xgboost
from outside_cases import X, world
from sklearn import ensemble, linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeRegressor

from gdpar import InputError, diagnose, monitor

OLD, NEW = world(3), world(4, 600)


class CountsFits(DecisionTreeRegressor):
    fits = 0

    def fit(self, x, y):
        CountsFits.fits += 1
        return super().fit(x, y)


def boosted(**settings):
    return lightgbm.LGBMRegressor(num_leaves=4, verbose=-1, n_jobs=1, **settings)


def test_a_model_that_memorises_its_rows_does_not_hide_classes():
    d = OLD.assign(y=OLD.y + 9 * (OLD.site == "a"))
    model = ensemble.ExtraTreesRegressor(30, random_state=0).fit(d[X], d.y)
    np.testing.assert_allclose(model.predict(d[X]), d.y)
    assert diagnose(model, d, y="y").hom.verdict == "fail"


def test_the_copies_do_not_hide_the_models_own_bias():
    model = ensemble.RandomForestRegressor(20, min_samples_leaf=10, random_state=0)
    d = OLD.assign(y=OLD.y + 10)
    found = diagnose(model.fit(d[X], 2 * d.y), d, y="y").calibration
    assert found.verdict == "fail"
    assert found.expected == pytest.approx(2 * found.actual, rel=0.02)


def test_held_out_rows_skip_the_refits():
    model = CountsFits(min_samples_leaf=30).fit(OLD[X], OLD.y)
    before = CountsFits.fits
    found = diagnose(model, NEW, y="y", held_out=True).calibration
    assert (CountsFits.fits, found.basis) == (before, "held out")
    assert found.expected == pytest.approx(model.predict(NEW[X]).mean())
    assert diagnose(model, OLD, y="y").calibration.basis == "out of fold"
    assert CountsFits.fits == before + 5


def test_a_regression_is_judged_on_held_out_rows():
    result = smf.poisson("count ~ x1 + x2", OLD, exposure=OLD.w).fit(disp=0)
    found = diagnose(result, NEW, held_out=True).calibration
    assert found.verdict == "pass"
    assert found.expected == pytest.approx(result.predict(NEW, exposure=NEW.w).mean())
    assert diagnose(result, world(4, shift_from=0), held_out=True).calibration.verdict == "fail"


def test_a_frozen_model_asks_for_other_rows():
    forest = ensemble.RandomForestClassifier(20, min_samples_leaf=20, random_state=0)
    frozen = FrozenEstimator(forest.fit(OLD[X], OLD.yes))
    for model in (frozen, CalibratedClassifierCV(frozen).fit(OLD[X], OLD.yes)):
        with pytest.raises(InputError, match="held_out=True"):
            diagnose(model, OLD, y="yes")
        assert diagnose(model, NEW, y="yes", held_out=True).calibration.basis == "held out"


@pytest.mark.parametrize(
    ("model", "y", "aim"),
    [
        (boosted(objective="quantile", alpha=0.8), "y", "the 0.8 quantile"),
        (linear_model.QuantileRegressor(quantile=0.25, alpha=0), "y", "the 0.25 quantile"),
        (boosted(objective="l1"), "claims", "the median"),
        (linear_model.LogisticRegression(class_weight={False: 1, True: 4}), "yes", "class weights"),
        (xgboost.XGBClassifier(max_depth=1, scale_pos_weight=4, n_jobs=1), "yes", "class weights"),
    ],
)
def test_another_aim_than_the_mean_is_named(model, y, aim):
    report = diagnose(model.fit(OLD[X], OLD[y]), OLD, y=y)
    assert aim in report.notes[0].text
    if aim != "the median":  # which may lie near the mean
        assert report.calibration.verdict == "fail" and aim in report.calibration.finding


def test_rows_with_gaps_stay_if_the_model_takes_them():
    """Only the rows with a gap change their level, so dropping them would give a Pass."""
    gap = OLD.t % 3 > 0
    d = OLD.assign(x2=OLD.x2.mask(gap), y=OLD.y + 2 * (gap & (OLD.t >= 300)))
    report = diagnose(boosted().fit(d[X], d.y), d, y="y", time="t")
    assert (report.rows.used, report.reg.verdict) == (len(d), "fail")
    complete = linear_model.LinearRegression().fit(d[X][~gap], d.y[~gap])
    assert diagnose(complete, d, y="y").rows.dropped == gap.sum()


def test_a_monitor_of_an_array_takes_predictions():
    def means(d):
        return 0.5 * d.x1 + 0.2 * d.x2

    watching = monitor(means(OLD), OLD, y="y", time="t")
    with pytest.raises(InputError, match="predictions="):
        watching.update(NEW)
    assert not watching.update(NEW, means(NEW)).alarm
    later = world(5, 1200)
    assert watching.update(later, means(later) + 1).alarm
