"""Times as people write them come out in their true order, or the format is asked for."""

import datetime

import numpy as np
import pandas as pd
import pytest

from gdpar import InputError
from gdpar.core.times import elapsed, time_codes

DAYS = pd.date_range("2023-11-20 13:00", periods=90)
MONTHS = pd.date_range("2009-06", periods=40, freq="MS")
QUARTERS = pd.period_range("2009Q3", periods=12, freq="Q")
HOURS = pd.date_range("2024-01-30 06:30", periods=17, freq="h")


def shuffled_codes(written):
    order = np.random.default_rng(0).permutation(len(written))
    return time_codes(
        pd.Series(np.asarray(written, object)[order], name="t").infer_objects()
    ), order


@pytest.mark.parametrize(
    "written",
    [
        *(DAYS.strftime(form) for form in ("%d%m%Y", "%m%d%Y", "%Y%m%d", "%m/%d/%y", "%d.%m.%Y")),
        *(DAYS.strftime(form) for form in ("%d-%b-%y", "%b %d, %y", "%d %B %Y", "%G-W%V-%u")),
        DAYS.strftime("%d/%m/%Y %H:%M+01:00"),
        [f"{day.month}/{day.day}/{day.year % 100}" for day in DAYS],
        DAYS.strftime("%d%m%Y").astype(int),
        *(MONTHS.strftime(form) for form in ("%m.%Y", "%m/%Y", "%Y.%m", "%Y-%m", "%m%Y", "%b %Y")),
        MONTHS.strftime("%m.%Y").astype(float),
        [f"{month.year}.{month.month}" for month in MONTHS],
        *(QUARTERS.strftime(form) for form in ("Q%q %Y", "%YQ%q", "%qQ%y")),
        pd.date_range("2019-10-07", periods=70, freq="W-MON").strftime("%G-W%V"),
        pd.date_range("2024-01-30", periods=60, freq="h").strftime("%m/%d/%Y %I:%M %p"),
        HOURS.strftime("%I:%M %p"),
        [f"{time.hour}:{time.minute}" for time in HOURS],
        HOURS.time,
        [f"{year}-01-01" for year in range(1659, 1700)],
        [f"31-Jan-{year % 100:02}" for year in range(1955, 2020)],
    ],
    ids=lambda written: repr(np.asarray(written, object)[0]),
)
def test_times_are_put_in_their_true_order(written):
    (codes, labels), order = shuffled_codes(written)
    assert list(codes) == list(order)
    assert list(labels) == list(written)
    assert (np.diff(elapsed(labels)[0]) > 0).all()


@pytest.mark.parametrize(
    "written",
    [
        ["01/02/2024", "02/01/2024", "03/02/2024"],
        ["01022024", "02012024", "03022024"],
        [1022024, 2012024, 3022024],
        ["1/2/24", "2/1/24", "3/2/24"],
        ["13-01-24", "14-01-25", "15-01-23"],
        ["Jan-24", "Feb-24", "Jan-25"],
    ],
)
def test_ambiguous_dates_ask_for_the_format(written):
    with pytest.raises(InputError, match=r"'t' has .*--date-format"):
        shuffled_codes(written)


@pytest.mark.parametrize(
    "numbers",
    [np.arange(1990, 2020), np.arange(1, 13, 0.05).round(2), 1950 + np.arange(50) / 4, [1.2, 2.2]],
)
def test_plain_numbers_keep_their_order_and_spacing(numbers):
    since, _ = elapsed(time_codes(pd.Series(numbers))[1])
    assert since / since[-1] == pytest.approx((numbers - np.min(numbers)) / np.ptp(numbers))


def test_elapsed_time_follows_the_calendar():
    since, unit = elapsed(pd.Index([20231230, 20231231, 20240101, 20240105]))
    assert (list(since), unit) == ([0, 1, 2, 6], "days")
    dates = pd.Index([datetime.date(2024, 2, 28), datetime.date(2024, 3, 1)])
    assert list(elapsed(dates)[0]) == [0, 2]
    episodes = pd.CategoricalIndex(["pilot", "main"], ["pilot", "main"], ordered=True)
    assert (list(elapsed(episodes)[0]), elapsed(episodes)[1]) == ([0, 1], "times")
