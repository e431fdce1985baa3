"""The export formats: how each is written, how its own runtime runs it, and its card's lines."""

import math
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from oscc_tl.messages.errors import import_extra

# It takes a batch for each input: the images or bags, then any clinical codes.
Runtime = Callable[..., np.ndarray]


@dataclass(frozen=True)
class Format:
    write: Callable[[keras.Model, Path], None]
    load: Callable[[Path], Runtime]
    packages: str
    imports: str
    # Code that opens the {file}, and code that runs the {model} so opened. The other fields are
    # its inputs: one by one, as one argument, in a dict, and as keywords.
    opening: str
    calling: str
    # Modules, and the extra that installs them.
    needs: tuple[tuple[str, str], ...] = ()
    most_bytes: float = math.inf

    def opening_of(self, file: str) -> str:
        return self.opening.format(file=repr(file))

    def call_of(self, model: keras.Model, variable: str) -> str:
        given = dict(zip((each.name for each in model.inputs), ("batch", "clinical"), strict=False))
        each = ", ".join(given.values())
        return self.calling.format(
            model=variable,
            each=each,
            one=f"[{each}]" if len(given) > 1 else each,
            by_name=", ".join(f'"{name}": {batch}' for name, batch in given.items()),
            keywords=", ".join(f"{name}={batch}" for name, batch in given.items()),
        )


def _served(model: keras.Model) -> tuple[Callable[..., object], list[object]]:
    import tensorflow as tf

    signature = [tf.TensorSpec(each.shape, each.dtype, name=each.name) for each in model.inputs]
    return lambda *batches: model(_as_one(batches), training=False), signature


def _as_one(each: Sequence[Any]) -> Any:
    return list(each) if len(each) > 1 else each[0]


def _by_name(names: Iterable[str], batches: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """A runtime lists the inputs in an order of its own."""
    return dict(zip(sorted(names, key=lambda name: name == "clinical"), batches, strict=True))


def _write_savedmodel(model: keras.Model, path: Path) -> None:
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", *_served(model))
    archive.write_out(str(path), verbose=False)


def _load_savedmodel(path: Path) -> Runtime:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(path))
    return lambda *batches: loaded.serve(*batches).numpy()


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

    signature = [_as_one(_served(model)[1])]
    model.export(str(path), format="onnx", input_signature=signature, verbose=False)


def _load_onnx(path: Path) -> Runtime:
    runtime = import_extra("onnxruntime", "onnx")
    # For a program that started it before importing this package.
    runtime.disable_telemetry_events()
    session = runtime.InferenceSession(path)
    names = [each.name for each in session.get_inputs()]
    return lambda *batches: session.run(None, _by_name(names, batches))[0]


def _write_litert(model: keras.Model, path: Path) -> None:
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as folder:
        _write_savedmodel(model, Path(folder))
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=["serve"])
        path.write_bytes(converter.convert())


def _load_litert(path: Path) -> Runtime:
    interpreter = import_extra("ai_edge_litert.interpreter", "litert").Interpreter(str(path))
    run = interpreter.get_signature_runner()
    return lambda *batches: run(**_by_name(run.get_input_details(), batches))["output_0"]


def _load_keras(path: Path) -> Runtime:
    model = keras.saving.load_model(path)
    return lambda *batches: model.predict_on_batch(_as_one(batches))


FORMATS = {
    "keras": Format(
        lambda model, path: model.save(path),
        _load_keras,
        "oscc_tl",
        "import keras\nimport oscc_tl  # registers the model's layers",
        "keras.saving.load_model({file})",
        "{model}.predict_on_batch({one})",
    ),
    "savedmodel": Format(
        _write_savedmodel,
        _load_savedmodel,
        "tensorflow and Pillow",
        "import tensorflow as tf",
        "tf.saved_model.load({file})",
        "{model}.serve({each}).numpy()",
    ),
    "onnx": Format(
        _write_onnx,
        _load_onnx,
        "onnxruntime, NumPy and Pillow",
        'import os\nos.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports its use\n'
        "import onnxruntime",
        "onnxruntime.InferenceSession({file})",
        "{model}.run(None, {{{by_name}}})[0]",
        (("tf2onnx", "onnx"), ("onnxruntime", "onnx")),
        most_bytes=2**31,
    ),
    "litert": Format(
        _write_litert,
        _load_litert,
        "ai-edge-litert, NumPy and Pillow",
        "from ai_edge_litert.interpreter import Interpreter",
        "Interpreter({file}).get_signature_runner()",
        '{model}({keywords})["output_0"]',
        (("ai_edge_litert", "litert"),),
        most_bytes=2**31,
    ),
}
