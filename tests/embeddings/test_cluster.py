"""`--scheduler` on a real Dask cluster, which listens on this machine alone."""

import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask
import numpy as np
import pytest
from distributed import LocalCluster, Security

import oscc_tl
from oscc_tl import UserError
from oscc_tl.data.bags import read_bag
from oscc_tl.embeddings import cluster as clusters
from oscc_tl.embeddings import worker
from oscc_tl.embeddings.encoder import Encoder
from oscc_tl.embeddings.store import VectorStore
from oscc_tl.embeddings.worker import Parcel
from oscc_tl.engine.hardware import Hardware, planning_for
from oscc_tl.images.source import Case, Source
from oscc_tl.jobs.embedding import writer
from oscc_tl.messages import events
from oscc_tl.predictor import encoders
from oscc_tl.storage.tables import read_table
from oscc_tl.version import source_digest
from tests.data.pictures import save, texture, write_pyramid
from tests.models.building import build
from tests.tiny import ROOT, SIZE, probabilities_in, tiny, tiny_backbone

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
            busy = any(each.processing for each in [*cluster.scheduler.workers.values()])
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
    monkeypatch.setattr(Parcel, "opened", lambda *both: loads.append(1) or opened(*both))
    monkeypatch.setattr(worker, "_loaded", {})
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
    assert not cluster.scheduler.extensions["publish"].datasets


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


IMAGES = np.stack([texture(number, SIZE) for number in range(3)])


@pytest.fixture(scope="module")
def encoder():
    return Encoder(build(tiny_backbone(), model="custom"), 8)


@pytest.fixture
def embeds_with_it(encoder, monkeypatch):
    monkeypatch.setattr(encoders, "open_encoder", lambda *_, **__: encoder)


def vectors_from(cluster, encoder, cache_gb=0):
    cases = [Case(Source("", ""), None, SIZE, whole=image) for image in IMAGES]
    with clusters.open_store(encoder, cache_gb, scheduler=cluster.scheduler_address) as store:
        return np.concatenate([tiles.vectors for _, tiles in store.each(cases)])


def on_remarks(monkeypatch, **actions):
    """Gives the codes that are announced, and does what each has among `actions`."""
    heard = []

    def announce(said):
        heard.append(said.code)
        actions.get(said.code, lambda: None)()

    monkeypatch.setattr(events._listener, "announce", announce)
    return heard


def test_the_manual_s_slurm_example_is_closed_to_those_without_its_key(
    encoder, embeds_with_it, tmp_path, monkeypatch
):
    def slurm_cluster(security, scheduler_options, **_):
        """As dask-jobqueue reads these two, with a thread for a job."""
        assert security is True
        places = {"host": HERE, "dashboard_address": f"{HERE}:0", "protocol": "tls"}
        options = {"security": Security.temporary(), "scheduler_kwargs": scheduler_options}
        local = LocalCluster(n_workers=1, processes=False, **places, **options)
        try_without_the_key(local.scheduler)
        # Closing scales to none, and must still do so.
        local.scale = lambda n=1, jobs=None: LocalCluster.scale(local, n)
        return local

    def try_without_the_key(scheduler):
        assert scheduler.address.startswith("tls://")
        assert not scheduler.http_application.wildcard_router.rules
        assert not scheduler.http_application.applications
        other = Security.temporary()
        keys = {"client.cert": other.tls_client_cert, "client.key": other.tls_client_key}
        keys["ca-file"] = scheduler.security.tls_ca_file
        for held in ({}, {f"distributed.comm.tls.{name}": keys[name] for name in keys}):
            refused = pytest.raises(UserError, match="its certificates")
            with dask.config.set(held), refused, monkeypatch.context() as patch:
                patch.setattr(clusters, "PATIENCE_SECONDS", 1)
                clusters.check_scheduler(scheduler.address)

    for number, image in enumerate(IMAGES):
        save(tmp_path / "slides" / f"{number}.png", image)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OSCC_TL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "dask_jobqueue", SimpleNamespace(SLURMCluster=slurm_cluster))
    manual = (ROOT / "docs" / "performance.md").read_text("utf-8")
    routes = "distributed.scheduler.http.routes"
    with dask.config.set({routes: dask.config.get(routes)}):
        exec(re.search(r"```python\n(import dask.*?)```", manual, re.S)[1], {})
    found = np.load("vectors/embeddings.npz")["features"]
    np.testing.assert_allclose(found, encoder(IMAGES), atol=1e-6)


def test_weights_reach_a_late_worker_in_pieces(cluster, encoder, monkeypatch):
    monkeypatch.setattr(worker, "PIECE_BYTES", 500)
    monkeypatch.setattr(worker, "_loaded", {})
    sizes = [[array.nbytes for array in piece] for piece in worker.weights_in_pieces(encoder)]
    assert len(sizes) > 2 and max(sum(piece[:-1]) for piece in sizes) < 500
    heard = on_remarks(monkeypatch, waiting_for_worker=lambda: cluster.scale(1))
    np.testing.assert_array_equal(vectors_from(cluster, encoder), encoder(IMAGES))
    assert heard == ["waiting_for_worker"]


def test_it_says_when_the_workers_leave_or_are_paused(cluster, encoder, monkeypatch):
    cluster.scale(1)
    cluster.wait_for_workers(1)
    [only] = cluster.workers.values()
    only.memory_manager.memory_pause_fraction = 1e-9
    while cluster.scheduler.running:
        time.sleep(0.01)
    monkeypatch.setattr(clusters, "PATIENCE_SECONDS", 0.5)
    heard = on_remarks(
        monkeypatch,
        workers_paused=lambda: cluster.scale(0),
        waiting_for_worker=lambda: cluster.scale(1),
    )
    np.testing.assert_array_equal(vectors_from(cluster, encoder), encoder(IMAGES))
    assert heard == ["workers_paused", "waiting_for_worker"]


def test_a_worker_on_another_commit_is_refused(cluster, encoder, monkeypatch):
    cluster.scale(1)
    vectors_from(cluster, encoder)
    monkeypatch.setattr(clusters, "source_digest", lambda: "of another commit")
    with pytest.raises(UserError, match=f"worker at tcp://{HERE}.* another version or commit"):
        vectors_from(cluster, encoder)


def test_a_commit_is_known_by_its_code_alone(tmp_path):
    def digest(place, name, code):
        (tmp_path / place).mkdir()
        (tmp_path / place / name).write_bytes(code)
        (tmp_path / place / ".#a.py").write_text(place)
        return source_digest(tmp_path / place)

    usual = digest("here", "a.py", b"x = 1\n")
    assert usual == digest("windows", "a.py", b"x = 1\r\n")
    assert usual not in (digest("edited", "a.py", b"x = 2\n"), digest("moved", "b.py", b"x = 1\n"))


def test_a_worker_s_float32_is_told_and_not_kept_as_this_machine_s_bfloat16(
    cluster, encoder, tmp_path, monkeypatch
):
    monkeypatch.setenv("OSCC_TL_CACHE", str(tmp_path))
    cluster.scale(1)
    heard, halved = on_remarks(monkeypatch), Encoder(encoder.network, 8, precision="bfloat16")
    with planning_for(Hardware("cpu", "CPU", "avx2")):
        np.testing.assert_allclose(vectors_from(cluster, halved, 1), encoder(IMAGES), atol=1e-6)
    assert heard.count("worker_precision") == 1
    case = Case(Source("", ""), None, SIZE, whole=IMAGES[0])
    assert VectorStore(halved, 1)._looked_up(case).result is None
    assert clusters.ClusterStore(halved, 1, 1, None)._looked_up(case).result


def test_tiles_of_many_parts_and_photographs_are_under_way_at_once(
    cluster, encoder, embeds_with_it, tmp_path, monkeypatch
):
    tiles = np.stack([texture(number, SIZE) for number in range(7)])
    for number, tile in enumerate(tiles):
        save(tmp_path / "in" / f"tile{number}.png", tile)
        save(tmp_path / "in" / f"photograph{number}.png", texture(number, 2 * SIZE))
    (tmp_path / "in" / "tile2.png").write_bytes((tmp_path / "in" / "tile2.png").read_bytes()[:99])
    monkeypatch.setattr(writer, "_TILES_IN_PART", 2)
    tasks, submitted = [], clusters.ClusterStore._submitted
    monkeypatch.setattr(
        clusters.ClusterStore, "_submitted", lambda s, c: tasks.append(len(c)) or submitted(s, c)
    )
    cluster.scale(1)
    flags = {"size": SIZE, "feature_cache": False, "scheduler": cluster.scheduler_address}
    oscc_tl.embed(tmp_path / "in", model="x", out=tmp_path / "out", **flags)
    assert tasks == [7, 6] and len(list(tmp_path.glob("out/bags/*.h5"))) == 7
    found = np.load(tmp_path / "out" / "embeddings.npz")["features"]
    np.testing.assert_allclose(found, encoder(np.delete(tiles, 2, axis=0)), atol=1e-6)
