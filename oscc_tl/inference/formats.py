"""The export formats: how each is written, how its own runtime runs it, and its card's lines."""

import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from oscc_tl.terminal.errors import import_extra

Runtime = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Format:
    write: Callable[[keras.Model, Path], None]
    load: Callable[[Path], Runtime]
    packages: str
    imports: str
    # From `batch` to `probabilities`; {file} stands for the export's name, and {input} its input's.
    usage: str
    # Modules, and the extra that installs them.
    needs: tuple[tuple[str, str], ...] = ()
    most_bytes: float = math.inf


def _served(model: keras.Model) -> tuple[Callable[..., object], list[object]]:
    import tensorflow as tf

    signature = [tf.TensorSpec(model.input.shape, model.input.dtype, name=model.input.name)]
    return lambda inputs: model(inputs, training=False), signature


def _write_savedmodel(model: keras.Model, path: Path) -> None:
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", *_served(model))
    archive.write_out(str(path), verbose=False)


def _load_savedmodel(path: Path) -> Runtime:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(path))
    return lambda batch: loaded.serve(batch).numpy()


def _write_onnx(model: keras.Model, path: Path) -> None:
    from tf2onnx.handler import tf_op

    @tf_op("Erfc")
    class Erfc:
        """TensorFlow's GELU uses it, and ONNX has only Erf."""

        @classmethod
        def version_9(cls, graph: Any, node: Any, **kwargs: Any) -> None:
            one = graph.make_const(f"{node.name}/one", np.ones((), "float32"))
            erf = graph.make_node("Erf", node.input)
            node.type = "Sub"
            graph.replace_inputs(node, [one.output[0], erf.output[0]])

    model.export(str(path), format="onnx", input_signature=_served(model)[1], verbose=False)


def _load_onnx(path: Path) -> Runtime:
    runtime = import_extra("onnxruntime", "onnx")
    # For a program that started it before importing this package.
    runtime.disable_telemetry_events()
    session = runtime.InferenceSession(path)
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})[0]


def _write_litert(model: keras.Model, path: Path) -> None:
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as folder:
        _write_savedmodel(model, Path(folder))
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=["serve"])
        path.write_bytes(converter.convert())


def _load_litert(path: Path) -> Runtime:
    interpreter = import_extra("ai_edge_litert.interpreter", "litert").Interpreter(str(path))
    run = interpreter.get_signature_runner()
    (name,) = run.get_input_details()
    return lambda batch: run(**{name: batch})["output_0"]


def _load_keras(path: Path) -> Runtime:
    return keras.saving.load_model(path).predict_on_batch


FORMATS = {
    "keras": Format(
        lambda model, path: model.save(path),
        _load_keras,
        "oscc_tl",
        "import keras\nimport oscc_tl  # registers the model's layers",
        "probabilities = keras.saving.load_model({file}).predict_on_batch(batch)",
    ),
    "savedmodel": Format(
        _write_savedmodel,
        _load_savedmodel,
        "tensorflow and Pillow",
        "import tensorflow as tf",
        "model = tf.saved_model.load({file})\nprobabilities = model.serve(batch).numpy()",
    ),
    "onnx": Format(
        _write_onnx,
        _load_onnx,
        "onnxruntime, NumPy and Pillow",
        'import os\nos.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports its use\n'
        "import onnxruntime",
        'probabilities = onnxruntime.InferenceSession({file}).run(None, {{"{input}": batch}})[0]',
        (("tf2onnx", "onnx"), ("onnxruntime", "onnx")),
        most_bytes=2**31,
    ),
    "litert": Format(
        _write_litert,
        _load_litert,
        "ai-edge-litert, NumPy and Pillow",
        "from ai_edge_litert.interpreter import Interpreter",
        'probabilities = Interpreter({file}).get_signature_runner()({input}=batch)["output_0"]',
        (("ai_edge_litert", "litert"),),
        most_bytes=2**31,
    ),
}
