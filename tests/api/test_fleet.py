"""One model for each key, alone, on joblib and on a Dask cluster that loses a worker."""

import os
import threading
import time
from signal import SIGKILL

import joblib
import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

from gdpar import InputError, gdpar, gdpar_many

BROKEN, CONSTANT = ["s0", "s1"], "s2"


@pytest.fixture(scope="module")
def stores():
    rng, n = np.random.default_rng(3), 150
    frame = pd.DataFrame({"store": np.repeat([f"s{k}" for k in range(12)], n)})
    frame = frame.assign(t=frame.index % n, x=rng.normal(size=len(frame)))
    frame["y"] = frame.x + rng.normal(size=len(frame))
    frame.loc[frame.store.isin(BROKEN) & (frame.t >= 80), "y"] += 2
    frame.loc[frame.store == CONSTANT, "y"] = 1.0
    return frame.sample(frac=1, random_state=0)


def run(data, **arguments):
    return gdpar_many("y ~ x", data, "store", time="t", **arguments)


@pytest.fixture(scope="module")
def serial(stores):
    return run(stores)


def assert_same(table, serial):
    shown = [t.drop(columns="report").set_axis(t.index.astype(object)) for t in (table, serial)]
    pd.testing.assert_frame_equal(*shown, check_exact=True)
    assert table.report["s0"].to_json(rows=True) == serial.report["s0"].to_json(rows=True)


def test_each_line_is_that_keys_own_fit(stores, serial):
    alone = gdpar("y ~ x", stores[stores.store == "s0"], time="t").report
    assert serial.report["s0"].to_json() == alone.to_json()
    assert serial.loc["s0", ["verdict", "reg", "rows"]].tolist() == ["invalid", "fail", 150]


def test_a_failure_stops_no_other_key(serial):
    assert serial.index[serial.verdict == "error"].tolist() == [CONSTANT]
    assert "is constant" in serial.error[CONSTANT]


def test_discoveries_follow_benjamini_and_hochberg(serial):
    tested = serial.drop(CONSTANT)
    np.testing.assert_allclose(tested.qvalue, multipletests(tested.pvalue, method="fdr_bh")[1])
    assert serial.index[serial.discovery].tolist() == BROKEN


def test_several_keys_and_rows_without_one(stores):
    few = stores[stores.store.isin(["s3", "s4"])]
    few = few.assign(half=(few.t % 2).mask(few.t == 0))
    table = gdpar_many("y ~ x", few, ["store", "half"])
    assert table.rows.sum() == len(few)
    assert table.rows["s3", 1] == 75
    assert (table.error == "These rows have no key.").sum() == 2


@pytest.mark.parametrize(
    "mistake", [{"family": "poison"}, {"unit": "idd"}, {"famly": "poisson"}, {"weights": [1, 2]}]
)
def test_a_mistake_in_the_call_is_raised_once(stores, mistake):
    with pytest.raises(InputError):
        run(stores, **mistake)


def test_joblib_workers_change_nothing(stores, serial):
    assert_same(run(stores, n_jobs=2), serial)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


def losing_a_worker(client, work):
    """Kill a worker that has work in hand, once `work` is under way."""
    client.wait_for_workers(2)
    lost, finished = [], threading.Event()

    def kill():
        while not lost and not finished.is_set():
            for address, tasks in client.processing().items():
                if any("_line" in str(task) or "partial" in str(task) for task in tasks):
                    lost.append(address)
                    nannies = client.cluster.workers.values()
                    os.kill(next(n.pid for n in nannies if n.worker_address == address), SIGKILL)
                    break
            time.sleep(0.005)

    thread = threading.Thread(target=kill)
    thread.start()
    try:
        result = work()
    finally:
        finished.set()
        thread.join()
    assert lost
    assert lost[0] not in client.nthreads()
    return result


def test_joblib_on_a_cluster_that_loses_a_worker(client, stores, serial):
    def work():
        with joblib.parallel_config("dask"):
            return run(stores, n_jobs=-1)

    assert_same(losing_a_worker(client, work), serial)


def test_a_dask_frame_on_a_cluster_that_loses_a_worker(client, stores, serial):
    lazy = pytest.importorskip("dask.dataframe").from_pandas(stores, npartitions=5, sort=False)
    assert_same(losing_a_worker(client, lambda: run(lazy)), serial)


def test_the_table_has_each_keys_estimates(stores, serial):
    fit, row = gdpar("y ~ x", stores[stores.store == "s5"], time="t"), serial.loc["s5"]
    assert row[["reference", "se", "lower", "upper"]].tolist() == fit.theta_ref.iloc[0].tolist()
    assert row[["coef[x]", "se[x]"]].tolist() == fit.coef.loc["x", ["estimate", "se"]].tolist()
    assert np.isnan(serial.loc[CONSTANT, "coef[x]"])
