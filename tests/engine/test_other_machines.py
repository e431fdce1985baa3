"""Containers, Arm, and several workers on one machine's GPUs."""

import os
from types import SimpleNamespace

import pytest

from oscc_tl.jobs.training.duration import time_line
from oscc_tl.process import cgroups, gpus, parallel
from tests.tiny import output_of, start_python


@pytest.fixture
def limited(tmp_path, monkeypatch):
    """A process that sees 16 cores, in the group job/step. Writes the files of its groups."""

    def write(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "CGROUP", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(parallel, "cpu_quota", cgroups.cpu_quota.__wrapped__)
    monkeypatch.setattr(parallel, "_visible_cores", lambda: 16)
    return write


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/job/step", {"job/cpu.max": "200000 50000", "job/step/cpu.max": "max 100000"}, 4),
        ("3:cpu,cpuacct:/job", version_1("cpu", -1) | version_1("cpu/job", 200000), 2),
        ("3:cpu,cpuacct:/docker/unmounted", version_1("cpu", 400000), 4),
    ],
)
def test_cores_are_counted_within_the_quota(limited, membership, files, cores):
    limited(membership, files)
    assert parallel.usable_cores() == cores


def test_libraries_keep_to_the_quota_unless_told_otherwise(limited, monkeypatch):
    threads = []
    pools = [SimpleNamespace(num_threads=n, set_num_threads=threads.append) for n in (16, 1)]
    found = SimpleNamespace(lib_controllers=pools)
    monkeypatch.setattr(parallel, "ThreadpoolController", lambda: found)
    monkeypatch.setattr(parallel, "os", SimpleNamespace(environ=(set_ := {"PJRT_NPROC": "5"})))
    parallel.keep_to_quota()
    assert not threads and len(set_) == 1
    limited("0::/", {"cpu.max": "200000 100000"})
    parallel.keep_to_quota()
    assert (threads, set_["TF_NUM_INTRAOP_THREADS"], set_["PJRT_NPROC"]) == ([2, 1], "2", "5")


@pytest.mark.parametrize("processor", ["arm64", "aarch64"])
def test_int8_is_neither_offered_nor_promised_on_arm(monkeypatch, processor):
    monkeypatch.setattr("platform.machine", lambda: processor)
    probe = SimpleNamespace(fine_tunes=False, feature_cache=False)
    lines = {time_line(probe, 0, 7200, precision) for precision in ("float32", "int8")}
    assert lines == {"about 2.0 h, plus start-up and report"}


def test_a_machine_s_workers_take_different_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("OSCC_TL_CACHE", str(tmp_path))
    monkeypatch.setattr(gpus, "ask_nvidia", lambda _: ["a", "b", "c"])
    places = []

    def start_worker(visible=None, devices=1):
        places.append([])
        monkeypatch.setattr(gpus, "_place", places[-1])
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
        if visible is None:
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        # A second network does not move it.
        gpus.take_own_gpus(devices), gpus.take_own_gpus(devices)
        return os.environ["CUDA_VISIBLE_DEVICES"]

    assert [start_worker() for _ in range(4)] == ["a,b,c", "b,c,a", "c,a,b", "a,b,c"]
    places[1][0].release()
    assert start_worker() == "b,c,a"
    assert [start_worker("4,5,6,7", 2) for _ in range(2)] == ["4,5,6,7", "6,7,4,5"]
    assert [start_worker("3"), start_worker("3"), start_worker("")] == ["3", "3", ""]


def test_a_worker_takes_its_gpu_and_backend_before_keras_is_imported():
    code = "import sys, oscc_tl.embeddings.cluster; print('keras' in sys.modules)"
    assert output_of(start_python(code)).strip() == "False"
