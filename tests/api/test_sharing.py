"""Results that leave the process, and work that shares one."""

import pickle
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_info, threadpool_limits

from gdpar import gdpar


def test_a_pickle_holds_no_more_than_a_saved_file(data):
    data = data.assign(y=data.y + 4 * (data.t >= 200), other=[f"SECRET{k}" for k in data.t])
    data.loc[7, "x1"] = np.nan
    data.index = pd.MultiIndex.from_arrays([np.where(data.t == 7, "SECRET", "kept"), data.t])
    fit = gdpar("y ~ x1", data, time="t")
    limits, better = fit.predict(data, "conformal"), fit.remedy()
    for result in (fit, fit.report, better, fit.monitor()):
        assert b"SECRET" not in pickle.dumps(result)
    again = pickle.loads(pickle.dumps(fit))
    assert again.summary() == fit.summary() and again.predict(data, "conformal").equals(limits)
    assert repr(pickle.loads(pickle.dumps(better))) == repr(better)


def test_threads_give_the_serial_results_and_change_no_setting(data):
    def job(k):
        path = "hyper" if k % 4 == 0 else "vcm"
        fit = gdpar("y ~ s(x1) + C(site)", data[10 * k :], time="t", path=path)
        # Matplotlib's layout can round differently from one run to the next.
        page = re.sub('base64,[^"]*', "", fit.report.to_html())
        return fit.summary(), fit.predict(data, "prediction").to_csv(), page

    def settings():
        blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return list(warnings.filters), dict(matplotlib.rcParams), np.geterr(), blas

    serial = list(map(job, range(8)))
    with threadpool_limits(2, "blas"), warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        before = settings()
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(job, range(8))) == serial
        assert settings() == before and not raised
