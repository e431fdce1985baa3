"""`--scheduler` on a real Dask cluster, which listens on this machine alone."""

import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import LocalCluster

import oscc_tl
from oscc_tl import UserError
from oscc_tl.data.bags import read_bag
from oscc_tl.embeddings import cluster as clusters
from oscc_tl.embeddings.worker import Parcel
from oscc_tl.storage.tables import read_table
from tests.data.pictures import texture, write_pyramid
from tests.tiny import ROOT, probabilities_in, tiny, tiny_backbone

HERE = "127.0.0.1"


@pytest.fixture
def cluster():
    """Without workers. Those that it scales to are threads, whose Keras is loaded already."""
    places = {"host": HERE, "dashboard_address": f"{HERE}:0", "protocol": "tcp"}
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **places) as cluster:
        yield cluster


def kill_a_busy_worker(cluster):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    command += ["--host", HERE, "--nthreads", "1", "--no-nanny", "--no-dashboard"]
    deadline, busy = time.monotonic() + 200, False
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL) as process:
        while not busy and time.monotonic() < deadline:
            time.sleep(0.05)
            busy = any(worker.processing for worker in [*cluster.scheduler.workers.values()])
        process.kill()
    cluster.scale(1)
    return busy


def test_slides_get_one_process_s_vectors_though_a_worker_is_killed(
    cluster, tiny_run, tmp_path, monkeypatch
):
    for number in range(6):
        write_pyramid(tmp_path / "in" / f"{number}.tif", texture(number, 128), 0.5, levels=2)
    (tmp_path / "in" / "2.tif").write_bytes((tmp_path / "in" / "2.tif").read_bytes()[:999])
    write_pyramid(tmp_path / "in" / "4.tif", np.full((128, 128, 3), 245, "uint8"), 0.5, levels=2)
    flags = {"model": tiny_run, "feature_cache": False, "treat_as": "bags"}
    oscc_tl.embed(tmp_path / "in", out=tmp_path / "alone", **flags)

    loads, opened = [], Parcel.opened
    monkeypatch.setattr(Parcel, "opened", lambda parcel: loads.append(1) or opened(parcel))
    with ThreadPoolExecutor(1) as pool:
        killed = pool.submit(kill_a_busy_worker, cluster)
        flags["scheduler"] = cluster.scheduler_address
        oscc_tl.embed(tmp_path / "in", out=tmp_path / "shared", **flags)
    assert killed.result() and len(loads) == 1
    for name in ("0.h5", "1.h5", "3.h5", "5.h5"):
        alone, shared = (read_bag(tmp_path / out / "bags" / name) for out in ("alone", "shared"))
        np.testing.assert_array_equal(shared.features, alone.features)
    failed = read_table(tmp_path / "shared" / "failed.csv")
    assert [path[-5:] for path in failed["path"]] == ["2.tif", "4.tif"]
    assert failed.equals(read_table(tmp_path / "alone" / "failed.csv"))
    assert not [name for name in cluster.scheduler.worker_plugins if "oscc_tl" in name]


def test_train_sends_its_pass_and_keeps_the_vectors(cluster, tiny_set, tmp_path, monkeypatch):
    monkeypatch.setenv("OSCC_TL_CACHE", str(tmp_path / "cache"))
    # One backbone for all, since the cluster's threads draw from the generator that seeds it.
    flags = tiny(data=tiny_set, backbone=tiny_backbone(), epochs=0)
    flags["head_start"] = "probe"
    oscc_tl.train(out=tmp_path / "alone", feature_cache=False, **flags)
    cluster.scale(2)
    tasks = []
    for name in ("first", "again"):
        oscc_tl.train(out=tmp_path / name, scheduler=cluster.scheduler_address, **flags)
        found, alone = (probabilities_in(tmp_path / n / "predictions.csv") for n in (name, "alone"))
        np.testing.assert_allclose(found, alone, atol=1e-5)
        tasks.append(cluster.scheduler.n_tasks)
    # Two tasks hold the tiles, and one their restained copies.
    assert tasks == [3, 3]


def test_a_scheduler_that_does_not_answer_gets_one_message(tmp_path, monkeypatch):
    monkeypatch.setattr(clusters, "PATIENCE_SECONDS", 0.2)
    with socket.create_server((HERE, 0)) as silent:
        address = f"tcp://{HERE}:{silent.getsockname()[1]}"
        with pytest.raises(UserError, match=f"No Dask scheduler answers at {address}"):
            oscc_tl.embed(tmp_path, model="dinov2", out=tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()
