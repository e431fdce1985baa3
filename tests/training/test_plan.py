from types import SimpleNamespace

import pytest

from oscc_tl import UserError
from oscc_tl.engine import hardware
from oscc_tl.models.network import build_network, complete_settings
from oscc_tl.settings import Settings
from oscc_tl.training.plan import make_plan
from tests.tiny import tiny_backbone

# 100 images are 0.3 MB; their eight views of two 16 × 16 × 8 float32 tensors are 13 MB.
PLENTY, IMAGES_ONLY, NOTHING = 10**9, 5 * 10**6, 10**5


@pytest.mark.parametrize(
    ("memory", "disk", "gpu", "flags", "feed", "no_cache_because"),
    [
        (PLENTY, PLENTY, False, {}, "resident", None),
        (IMAGES_ONLY, PLENTY, False, {}, "stream", None),
        (IMAGES_ONLY, IMAGES_ONLY, False, {}, "resident", "do not fit"),
        (IMAGES_ONLY, PLENTY, True, {}, "resident", "do not fit"),
        (NOTHING, PLENTY, True, {}, "stream", "do not fit"),
        (PLENTY, PLENTY, False, {"stain_jitter": 0.1}, "resident", "jitter"),
        (PLENTY, PLENTY, False, {"epochs": 4}, "resident", "too few epochs"),
    ],
)
def test_feed_and_cache_follow_free_memory(
    monkeypatch, memory, disk, gpu, flags, feed, no_cache_because
):
    monkeypatch.setattr(hardware, "free_device_bytes", lambda: memory)
    monkeypatch.setattr(hardware, "on_gpu", lambda: gpu)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=disk))
    backbone, flags = tiny_backbone(), {"epochs": 20, "stain_jitter": 0, "zoom": 0} | flags
    settings = Settings(data="x", model="custom", precision="float32", freeze=0.5, **flags)
    settings = complete_settings(settings, backbone)
    plan = make_plan(settings, build_network(settings, 2, backbone), 100, 10)
    assert plan.feed == feed
    assert no_cache_because in plan.no_cache_because if no_cache_because else plan.trunk_cache


@pytest.mark.parametrize(
    "files",
    [
        {"memory.max": "1000\n", "memory.current": "700", "memory.stat": "inactive_file 200"},
        {
            "memory/memory.limit_in_bytes": "1000",
            "memory/memory.usage_in_bytes": "700",
            "memory/memory.stat": "rss 1\ntotal_inactive_file 200",
        },
    ],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, files):
    (tmp_path / "memory").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(hardware, "CGROUP", tmp_path)
    assert hardware.free_host_bytes() == 500


@pytest.mark.both_backends
def test_the_backends_out_of_memory_error_names_the_flag():
    import keras

    with (
        pytest.raises(UserError, match=r"ran out of memory.*--batch-size"),
        hardware.memory_advice("Lower --batch-size."),
    ):
        keras.ops.convert_to_numpy(keras.ops.ones((2**23, 2**23)))


def test_an_idle_gpu_is_explained(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho NVIDIA T4\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(hardware, "on_gpu", lambda: False)
    assert 'pip install ".[cuda]"' in hardware.unused_gpu_advice()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "T4 is unused because CUDA_VISIBLE_DEVICES" in hardware.unused_gpu_advice()
