"""Chooses precision, feed and cache from the settings and the memory that is free."""

import math
import shutil
from dataclasses import dataclass

from oscc_tl.engine.distribution import least_among_hosts, pick_devices
from oscc_tl.engine.hardware import current_hardware
from oscc_tl.messages.errors import UserError
from oscc_tl.models.depth import trunk_and_rest
from oscc_tl.models.network import Network
from oscc_tl.settings import Settings
from oscc_tl.settings.model_names import FOR_BAGS
from oscc_tl.storage.files import cache_folder
from oscc_tl.transforms.augmentation import VIEWS

# TensorFlow briefly holds the resident set twice, and training needs room of its own.
RESIDENT_SHARE = 0.3
DISK_SHARE = 0.5


@dataclass(frozen=True)
class Resources:
    device: str
    precision: str
    feed: str
    # Why the trunk runs at every step; None when its output is cached.
    no_cache_because: str | None
    stored_bytes: int

    @property
    def trunk_cache(self) -> bool:
        return self.no_cache_because is None


def views_per_epoch(views: str) -> int:
    return len(VIEWS[views]) if views == "paper" else 1


def _cache_obstacle(settings: Settings, frozen_depth: int) -> str | None:
    if not settings.trunk_cache:
        return "--no-trunk-cache"
    if frozen_depth == 0:
        return "nothing is frozen"
    if settings.zoom or settings.stain_jitter:
        return "random zoom and stain jitter never repeat a view"
    if settings.epochs * views_per_epoch(settings.views) <= len(VIEWS[settings.views]):
        return "too few epochs to repay it"
    return None


def choose_resources(
    settings: Settings, network: Network, train_images: int, val_images: int
) -> Resources:
    # Without epochs, the devices may be those of a cluster's workers.
    devices = settings.devices if settings.epochs else 1
    pick_devices(devices)
    hardware = current_hardware()
    precision: str = settings.precision
    if precision in ("auto", "int8"):
        precision = hardware.precision if settings.fine_tunes else "float32"
    memory = RESIDENT_SHARE * hardware.free_bytes(devices)
    scratch = cache_folder("scratch")
    disk: float = shutil.disk_usage(scratch).free
    if settings.epochs:
        memory, disk = least_among_hosts(memory, disk)

    stored = (train_images + val_images) * network.record.image_size**2 * 3
    obstacle = _cache_obstacle(settings, network.record.frozen_depth)
    if obstacle is None:
        trunk, _ = trunk_and_rest(network.backbone, network.record.frozen_depth)
        assert trunk is not None
        numbers = sum(math.prod(tensor.shape[1:]) for tensor in trunk.outputs)
        views = train_images * len(VIEWS[settings.views]) + val_images
        cached = views * numbers * (4 if precision == "float32" else 2)
        # A GPU runs the trunk faster than a disk can deliver its output.
        may_use_disk = settings.feed == "stream" or (
            settings.feed == "auto" and not hardware.accelerated
        )
        fits_memory = settings.feed != "stream" and cached <= memory
        if fits_memory or (may_use_disk and cached <= DISK_SHARE * disk):
            stored = cached
        else:
            obstacle = f"its {cached / 1e9:.1f} GB do not fit"

    feed: str = settings.feed
    if feed == "auto":
        feed = "resident" if stored <= memory else "stream"
    if feed == "stream" and stored > disk:
        raise UserError(
            f"Streaming needs {stored / 1e9:.1f} GB in {scratch}, which has {disk / 1e9:.1f} GB "
            "free. Set OSCC_TL_CACHE to a folder on a larger disk, or lower --image-size."
        )
    device = hardware.name
    if settings.devices > 1 and (settings.epochs or settings.model != FOR_BAGS):
        device = f"{settings.devices} × {device}"
    return Resources(device, precision, feed, obstacle, stored)
