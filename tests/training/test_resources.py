from types import SimpleNamespace

import pytest

from oscc_tl.engine.hardware import Hardware, planning_for
from oscc_tl.models.network import build_network, planned_for_tiles
from oscc_tl.settings import Settings
from oscc_tl.training.resources import choose_resources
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
@pytest.mark.slow
def test_feed_and_cache_follow_free_memory(
    monkeypatch, memory, disk, gpu, flags, feed, no_cache_because
):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=disk))
    backbone, flags = tiny_backbone(), {"epochs": 20, "stain_jitter": 0, "zoom": 0} | flags
    settings = Settings(data="x", model="custom", precision="float32", freeze=0.5, **flags)
    settings = planned_for_tiles(settings, backbone)
    with planning_for(Hardware("nvidia" if gpu else "cpu", "device", free_bytes=lambda _: memory)):
        resources = choose_resources(settings, build_network(settings, 2, backbone), 100, 10)
    assert resources.feed == feed
    assert (
        no_cache_because in resources.no_cache_because
        if no_cache_because
        else resources.trunk_cache
    )
