import subprocess
import sys
from io import BytesIO

import numpy as np
import pandas as pd
import panels
import pytest
import statsmodels.formula.api as smf
from matplotlib import dates

from gdpar import InputError, gdpar

DAYS = pd.date_range("2020-01-01", periods=100)
BREAK = dates.date2num(DAYS[70])
EPISODES = [f"wave {k}" for k in range(100)]
TIMES = {
    "numbers": (pd.Index(np.arange(100) / 4), 17.5),
    "dates": (DAYS, BREAK),
    "zoned": (DAYS.tz_localize("Asia/Tokyo"), BREAK),
    "date objects": (pd.Index(DAYS.date), BREAK),
    "periods": (DAYS.to_period("D"), BREAK),
    "ISO text": (DAYS.strftime("%Y-%m-%d"), BREAK),
    "day first": (DAYS.strftime("%d/%m/%Y"), BREAK),
    "durations": (DAYS - DAYS[0], 70),
    "episodes": (pd.CategoricalIndex(EPISODES, EPISODES, ordered=True), 70),
    "episodes as text": (pd.Index(EPISODES), 70),
}


@pytest.mark.parametrize("kind", TIMES)
def test_the_break_is_drawn_at_its_time(kind):
    times, expected = TIMES[kind]
    figure = panels.failing(times=times).plot("reg")
    figure.savefig(BytesIO(), format="svg")
    windows, _, line = figure.axes[0].lines
    assert line.get_xdata()[0] == pytest.approx(expected)
    assert (np.diff(windows.get_xdata()) > 0).all()
    assert (windows.get_xdata() < expected).sum() == 7


def test_classes_are_stacked_in_their_own_colours():
    first, second = panels.failing().plot("hom").axes[0].containers
    assert [bar.get_y() + bar.get_height() for bar in second] == [10, 50, 15, 25]
    assert first[0].get_facecolor() != second[0].get_facecolor()


def test_profile_and_curves_show_their_figures():
    report = panels.failing()
    assert list(report.plot("clos").axes[0].lines[0].get_xdata()) == pytest.approx([2.3, 2.7])
    line = report.plot("curves").axes[0].lines[0]
    assert line.get_ydata() == pytest.approx(line.get_xdata() ** 2)


def test_the_invalid_group_is_marked():
    others, invalid = panels.grouped(list("abcd")).plot("groups").axes[0].lines
    assert (len(others.get_xdata()), list(invalid.get_xdata())) == (3, [2.0])


@pytest.mark.parametrize("which", ["overview", "hom", "reg", "clos", "groups", "curves"])
def test_an_empty_plot_gives_the_reason(which):
    texts = [text.get_text() for axes in panels.stalled().plot(which).axes for text in axes.texts]
    assert set(texts) == {"separation: x predicts perfectly"}


def test_a_misspelt_plot_is_named():
    with pytest.raises(InputError, match="Did you mean 'curves'"):
        panels.plain().plot("curve")


def test_a_notebook_can_show_a_figure_without_pyplot():
    code = (
        "import sys, panels; png = panels.failing().plot()._repr_png_();"
        "assert png.startswith(b'\\x89PNG') and 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", code], check=True, cwd=panels.__file__[: -len("panels.py")]
    )


def test_the_residual_plots_show_the_standardised_residuals(data):
    fit, peer = gdpar("y ~ x1 + x2", data), smf.ols("y ~ x1 + x2", data).fit()
    expected = np.column_stack([peer.fittedvalues, peer.resid / np.sqrt(peer.scale)])
    points = np.asarray(fit.plot("residuals").axes[0].collections[0].get_offsets())
    np.testing.assert_allclose(np.sort(points, axis=0), np.sort(expected, axis=0), atol=1e-6)
    points = np.asarray(fit.plot("qq").axes[0].collections[-1].get_offsets())
    np.testing.assert_allclose(points[:, 1], np.sort(expected[:, 1]), atol=1e-6)
    assert np.corrcoef(points.T)[0, 1] > 0.99
