"""A rough time for a run, from its arithmetic and this machine's speed."""

import math
import time

import numpy as np

from oscc_tl.engine.cpu_engine import engine_version
from oscc_tl.engine.cpu_kernels import WinogradConvolution
from oscc_tl.engine.hardware import current_hardware
from oscc_tl.engine.machine import int8_is_faster
from oscc_tl.jobs.training.robustness import shifted_tiles
from oscc_tl.models.depth import layer_depths, layer_outputs
from oscc_tl.models.network import Network
from oscc_tl.settings import Settings
from oscc_tl.training.resources import Resources, views_per_epoch
from oscc_tl.transforms.augmentation import VIEWS

# Networks reach about this share of the rate of one large matrix product.
EFFICIENCY = 0.6
# Assumed, for a mid-range card.
GPU_OPERATIONS_PER_SECOND = 5e12
# From here on, the plan names a quicker way.
LONG_SECONDS = 20 * 60
# Roughly, how many times as fast as in float32 a frozen network runs.
SPEEDS = {"float32": 1.0, "bfloat16": 1.5, "float16": 3.0, "int8": 1.6}
WINOGRAD_SPEED = 3


def operations(network: Network, winograd: bool = False) -> tuple[float, float]:
    """Multiplications and additions for one image: in the frozen layers, and in the others."""
    depths, totals = layer_depths(network.backbone), [0.0, 0.0]
    for layer, output in layer_outputs(network.backbone):
        if getattr(layer, "weights", None):
            *positions, width = output.shape[1:]
            cells = math.prod(positions)
            between_tokens = 4 * cells**2 * width if len(positions) == 1 else 0
            trains = depths[layer.name] > network.record.frozen_depth
            is_faster = winograd and WinogradConvolution.suits(layer, output.shape)
            own = 2 * layer.count_params() * cells + between_tokens
            totals[trains] += own / WINOGRAD_SPEED if is_faster else own
    return totals[0], totals[1]


def _operations_per_second() -> float:
    if current_hardware().accelerated:
        return GPU_OPERATIONS_PER_SECOND
    side = 768
    matrix, seconds = np.ones((side, side), "float32"), []
    for _ in range(5):
        started = time.perf_counter()
        np.matmul(matrix, matrix)
        seconds.append(time.perf_counter() - started)
    return EFFICIENCY * 2 * side**3 / min(seconds)


def estimated_seconds(
    settings: Settings, resources: Resources, network: Network, images: int, train: int, val: int
) -> tuple[float, float]:
    """For a probe's features, where none are kept yet, and for the whole run."""
    frozen, rest = operations(network)
    epochs = settings.epochs * settings.fine_tunes
    models = (settings.folds or 1) + settings.final_fit
    # Each fold fits its own stain reference, and so has its own vectors.
    passes = settings.test_views * (1 if settings.stain == "none" else models)
    probe = (images + shifted_tiles(settings, images)) * passes * (frozen + rest)
    if current_hardware().onednn and resources.precision == "float32":
        frozen, rest = operations(network, winograd=True)
    views = train * views_per_epoch(settings.views)
    fitting = epochs * (3 * views + val) * rest
    if resources.trunk_cache:
        fitting += (train * len(VIEWS[settings.views]) + val) * frozen
    else:
        fitting += epochs * (views + val) * frozen
    fitting /= 1 if resources.precision == "float32" else 2
    scoring = (images - train) * settings.test_views * (frozen + rest) if epochs else 0
    whole = probe * (settings.head_start == "probe") + models * (fitting + scoring)
    rate = _operations_per_second()
    return probe / rate, whole / rate


def in_words(seconds: float) -> str:
    if seconds < 60:
        return "under a minute"
    return f"about {seconds / 60:.0f} min" if seconds < 5400 else f"about {seconds / 3600:.1f} h"


def time_line(
    settings: Settings, probe_seconds: float, seconds: float, precision: str = "float32"
) -> str:
    gains_nothing = settings.fine_tunes or (precision == "int8" and not int8_is_faster())
    seconds /= 1 if gains_nothing else SPEEDS[precision]
    line = in_words(seconds) + ", plus start-up and report"
    is_long = seconds > LONG_SECONDS and not current_hardware().accelerated
    if not settings.fine_tunes:
        line += "; less where features are kept" if settings.feature_cache else ""
        offers = is_long and precision != "int8" and engine_version() and int8_is_faster()
        return f"{line}. --precision int8 would save about a third" if offers else line
    if is_long and settings.weights != "none":
        return f"{line}. --recipe probe would take {in_words(probe_seconds)}"
    return line
