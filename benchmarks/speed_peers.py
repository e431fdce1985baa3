"""The peers of speed.py: its two jobs in timm, and the half-frozen one in stock Keras.

Each trains on ready arrays, without validation, and prints each epoch's seconds.
"""

import argparse
import json
import math
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

BATCH, SIZE = 32, 224
SCRATCH_SIZE = 150


def _report(epoch: int, views: int, seconds: float) -> None:
    print(f"epoch {epoch + 1} {views / seconds:.2f} images/s", flush=True)


def keras_peer(options: argparse.Namespace, images: np.ndarray, labels: np.ndarray) -> None:
    import keras

    if options.precision != "float32":
        keras.config.set_dtype_policy(f"mixed_{options.precision}")
    inputs = keras.Input((SIZE, SIZE, 3), dtype="uint8")
    scaled = keras.layers.Rescaling(1 / 127.5, -1)(inputs)
    base = keras.applications.ResNet50(include_top=False, weights=None, input_tensor=scaled)
    cut = base.get_layer("conv4_block1_out")  # Depth 25 of 50.
    for layer in base.layers[: base.layers.index(cut)]:
        layer.trainable = False
    logits = keras.layers.Dense(2, dtype="float32")(keras.layers.Flatten()(base.output))
    if options.cache:
        images = keras.Model(inputs, cut.output).predict(images, BATCH, verbose=0)
    model = keras.Model(cut.output if options.cache else inputs, logits)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    started: list[float] = []
    clock = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda epoch, logs: started.append(time.perf_counter()),
        on_epoch_end=lambda epoch, logs: _report(
            epoch, len(labels), time.perf_counter() - started[-1]
        ),
    )
    model.fit(images, labels, BATCH, options.epochs, verbose=0, callbacks=[clock])


def _as_cuda_graph(step: Callable[[], None]) -> Callable[[], None]:
    import torch

    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def timm_peer(options: argparse.Namespace, images: np.ndarray, labels: np.ndarray) -> None:
    import timm
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    name = "resnet18" if options.scratch else "resnet50"
    net: Any = timm.create_model(name, num_classes=2).to(device, memory_format=torch.channels_last)
    if options.scratch:
        trunk, rest, head = torch.nn.Sequential(), net, net.fc
    else:
        stem = (net.conv1, net.bn1, net.act1, net.maxpool)
        trunk = torch.nn.Sequential(*stem, net.layer1, net.layer2, net.layer3[0]).eval()
        head = torch.nn.Linear(2048 * 7 * 7, 2, device=device)
        rest = torch.nn.Sequential(*net.layer3[1:], net.layer4, torch.nn.Flatten(), head)
    optimizer = torch.optim.Adam(rest.parameters(), fused=True, capturable=options.compile)
    half = options.precision != "float32"
    autocast = torch.autocast(device, getattr(torch, options.precision), half, cache_enabled=False)

    def frozen(batch: Any) -> Any:
        with torch.no_grad(), autocast:
            return trunk(batch.permute(0, 3, 1, 2) / 127.5 - 1).permute(0, 2, 3, 1)

    def loss_of(batch: Any, truth: Any) -> Any:
        features = batch if options.cache else frozen(batch)
        with autocast:
            return torch.nn.functional.cross_entropy(rest(features.permute(0, 3, 1, 2)), truth)

    data, truth = torch.from_numpy(images).to(device), torch.from_numpy(labels).to(device)
    if options.cache:
        data = torch.cat([frozen(batch) for batch in data.split(BATCH)])
    forward = torch.compile(loss_of) if options.compile else loss_of
    rows = torch.arange(BATCH, device=device)

    def step() -> None:
        optimizer.zero_grad()
        forward(data[rows], truth[rows]).backward()
        optimizer.step()

    run = _as_cuda_graph(step) if options.compile else step
    for epoch in range(options.epochs):
        started = time.perf_counter()
        with torch.profiler.profile() if options.profile else nullcontext() as profile:
            for batch in torch.randperm(len(labels), device=device).split(BATCH):
                rows.copy_(batch)
                run()
        head.bias.sum().item()  # Waits for the device.
        _report(epoch, len(labels), time.perf_counter() - started)
    if profile:
        print(json.dumps({op.key: op.self_cpu_time_total / 1e3 for op in profile.key_averages()}))


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("peer", choices=["keras", "timm"])
    flags.add_argument("--views", type=int, required=True)
    flags.add_argument("--epochs", type=int, required=True)
    flags.add_argument("--precision", default="float32")
    flags.add_argument(
        "--scratch", action="store_true", help="timm's ResNet18, with nothing frozen"
    )
    flags.add_argument("--cache", action="store_true", help="run the frozen half once")
    flags.add_argument("--compile", action="store_true", help="torch.compile and a CUDA graph")
    flags.add_argument("--profile", action="store_true", help="timm's last epoch, by operation")
    given = flags.parse_args()
    # In oscc_tl, float32 is never rounded to TF32.
    os.environ |= {"NVIDIA_TF32_OVERRIDE": "0", "JAX_DEFAULT_MATMUL_PRECISION": "highest"}
    random, count = np.random.default_rng(0), math.ceil(given.views / BATCH) * BATCH
    side = SCRATCH_SIZE if given.scratch else SIZE
    pixels = random.integers(0, 256, (count, side, side, 3), np.uint8)
    (keras_peer if given.peer == "keras" else timm_peer)(
        given, pixels, random.integers(0, 2, count)
    )
