"""OpenVINO, which runs a frozen Keras function on a CPU faster than the backends do."""

import hashlib
import importlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from oscc_tl.engine.advice import installed_version
from oscc_tl.engine.hardware import on_jax
from oscc_tl.process.backend import native_logs_hidden
from oscc_tl.process.parallel import usable_cores
from oscc_tl.storage.files import atomic, cache_folder, remove

# An `openvino.Model`: uint8 images, one at a time, to one array.
Graph = Any
# Past this, the graphs used longest ago go. The newest always stays.
KEPT_BYTES = 2 * 10**9
# A conversion is wrong if it is further than this share of the result's length from Keras.
AGREEMENT = 2e-3
_TYPES = {"float32": "f32", "bfloat16": "bf16", "int8": "f32"}
_TELEMETRY = "openvino_telemetry"


class NotConverted(Exception):
    """The engine lacks one of the function's operations, or computes it otherwise."""


@cache
def engine_version() -> str | None:
    """None where there is no engine. It reads TensorFlow's graphs, and not JAX's."""
    return None if on_jax() else installed_version("openvino")


@cache
def openvino() -> Any:
    """The library, imported without the package through which it reports its use."""
    hidden = {name: sys.modules.pop(name) for name in [*sys.modules] if name.startswith(_TELEMETRY)}
    sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("openvino")
    finally:
        del sys.modules[_TELEMETRY]
        sys.modules.update(hidden)


def prefers_bfloat16() -> bool:
    ov = openvino()
    return bool(ov.Core().get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.bf16)


def converted(function: Callable[[Any], Any], images: np.ndarray) -> Graph:
    """Checked against Keras on the first of `images`."""
    import tensorflow as tf

    one = tf.TensorSpec((1, *images.shape[1:]), "uint8")
    try:
        ov = openvino()
        from openvino.frontend.tensorflow.graph_iterator import GraphIteratorTFGraph
        from openvino.passes import ConstantFolding, Manager

        traced = tf.function(function, autograph=False).get_concrete_function(one)
        # Not `convert_model`, which reports each call if the user's program imported it first.
        reader = ov.frontend.FrontEndManager().load_by_framework("tf")
        # It needs a name, since the reader does not keep it alive.
        operations = GraphIteratorTFGraph(traced.graph, share_weights=False)
        with native_logs_hidden():
            graph = reader.convert(reader.load(operations))
        # It also makes an output of whatever nothing reads, such as the indices of `top_k`.
        graph = ov.Model([graph.output(traced.outputs[0].name)], graph.get_parameters())
        folding = Manager()
        folding.register_pass(ConstantFolding())
        folding.run_passes(graph)
        # Two, since oneDNN is slow on one. The noise tests what a blank first image would not.
        noise = np.random.default_rng(0).integers(0, 256, images.shape[1:], np.uint8)
        pair = np.stack([images[0], noise])
        found = Engine(graph, "float32")(pair).astype("float32")
    except Exception as error:
        # Its errors share no class.
        raise NotConverted(str(error).strip().splitlines()[-1]) from error
    truth = np.asarray(function(tf.constant(pair)), "float32")
    if not np.linalg.norm(found - truth) <= AGREEMENT * np.linalg.norm(truth):
        raise NotConverted("its results differ from Keras's")
    return graph


def _folder_of(key: str) -> Path:
    return cache_folder("networks") / f"{key[:32]}-{engine_version()}"


def _digest(folder: Path) -> str:
    with (folder / "graph.xml").open("rb") as xml, (folder / "graph.bin").open("rb") as weights:
        return "".join(hashlib.file_digest(file, "sha256").hexdigest() for file in (xml, weights))


def is_kept(key: str) -> bool:
    return _folder_of(key).is_dir()


def kept_graph(key: str, make: Callable[[], Graph]) -> Graph:
    """Made the first time, and then read from the disk."""
    folder = _folder_of(key)
    with suppress(OSError):
        if (folder / "digest").read_bytes() == _digest(folder).encode():
            folder.touch()
            return openvino().Core().read_model(folder / "graph.xml")
    graph = make()
    # A full disk, or another process that keeps the same graph, costs only the next start.
    with suppress(OSError, RuntimeError):
        with atomic(folder) as partial:
            partial.mkdir()
            openvino().save_model(graph, partial / "graph.xml", compress_to_fp16=False)
            (partial / "digest").write_text(_digest(partial))
        _trim(folder.parent)
    return graph


def _trim(kept: Path) -> None:
    used = 0
    for place, folder in enumerate(sorted(kept.iterdir(), key=lambda f: -f.stat().st_mtime_ns)):
        used += sum(file.stat().st_size for file in folder.iterdir())
        if place and used > KEPT_BYTES:
            remove(folder)


def compile_graph(graph: Graph, precision: str) -> Any:
    """Each core takes whole images, so no core waits for another."""
    cores = usable_cores()
    options = {
        # Left to itself, it takes 16 bits wherever the processor has them.
        "INFERENCE_PRECISION_HINT": _TYPES[precision],
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        "NUM_STREAMS": cores,
        "INFERENCE_NUM_THREADS": cores,
        "ENABLE_HYPER_THREADING": True,
        # Two programs on one machine would pin their threads to the same cores.
        "ENABLE_CPU_PINNING": False,
    }
    return openvino().Core().compile_model(graph, "CPU", options)


def run_each(compiled: Any, images: np.ndarray) -> list[Any]:
    """A finished request for each image, or for as many as the graph takes at once."""
    together = compiled.input().shape[0]
    filled = np.resize(images, (-(-len(images) // together) * together, *images.shape[1:]))
    requests = [compiled.create_infer_request() for _ in range(0, len(images), together)]
    for request, part in zip(requests, np.split(filled, len(requests)), strict=True):
        request.start_async([part])
    for request in requests:
        request.wait()
    return requests


class Engine:
    def __init__(self, graph: Graph, precision: str, together: int = 1) -> None:
        """Each core takes so many images `together`, which then share each read of the weights."""
        if together > 1:
            graph = graph.clone()
            graph.reshape([together, *list(graph.input().shape)[1:]])
        self._compiled = compile_graph(graph, precision)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        found = [request.get_output_tensor().data for request in run_each(self._compiled, images)]
        return np.concatenate(found)[: len(images)]
