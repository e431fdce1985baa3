"""Chooses the Keras backend and starts it quietly. Call it before importing Keras."""

import gc
import importlib.util
import logging
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from oscc_tl.messages.errors import UserError, import_extra
from oscc_tl.process.parallel import keep_to_quota
from oscc_tl.storage.files import cache_folder

_ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    # Taking memory as needed lets several runs share a GPU.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
# Waits for its input to close, which only a crash does, and then shows the log that is its output.
_WATCHER = "import os; os.read(0, 1); os.lseek(1, 0, 0); os.write(2, os.read(1, 1 << 20))"


def backend_name(asked: str | None) -> str:
    """The backend that `start_backend` will use."""
    running = sys.modules["keras"].backend.backend() if "keras" in sys.modules else None
    name = asked or running or os.environ.get("KERAS_BACKEND") or "tensorflow"
    if name not in ("tensorflow", "jax"):
        raise UserError(f"The backend {name} is not supported. Pass --backend tensorflow or jax.")
    if running and name != running:
        raise UserError(
            f"Keras already runs on {running} in this process. For {name}, set "
            f"KERAS_BACKEND={name} before Keras is imported."
        )
    return name


def process_count() -> int:
    return int(os.environ.get("KERAS_DISTRIBUTION_NUM_PROCESSES", "1"))


def process_index() -> int:
    return int(os.environ.get("KERAS_DISTRIBUTION_PROCESS_ID", "0"))


def start_backend(asked: str | None) -> None:
    name = backend_name(asked)
    if process_count() > 1 and name != "jax":
        raise UserError("Training across hosts needs --backend jax.")
    if "keras" not in sys.modules:
        os.environ["KERAS_BACKEND"] = name
    for variable, value in _ENVIRONMENT.items():
        os.environ.setdefault(variable, value)
    keep_to_quota()
    with native_logs_hidden(), _uncollected():
        if name == "jax":
            _start_jax()
        else:
            _start_tensorflow()
        importlib.import_module("keras")


@contextmanager
def _uncollected() -> Iterator[None]:
    """Keras's import makes very many lasting objects, which every collection would walk."""
    if "keras" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _start_tensorflow() -> None:
    # TensorFlow leaves oneDNN off on CPUs with only AVX2, and reads this once, when imported.
    if platform.machine() in ("x86_64", "AMD64") and "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if not importlib.util.find_spec("tensorflow"):
        raise UserError("TensorFlow is not installed. Install it, or pass --backend jax.")
    tf = importlib.import_module("tensorflow")
    tf.get_logger().setLevel(logging.ERROR)
    # Half precision is asked for where it is wanted; float32 must be the same everywhere.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    tf.config.list_physical_devices()


def _start_jax() -> None:
    jax = import_extra("jax", "jax")
    # One switch quietens both backends, and `doctor` turns it off.
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] != "0":
        logging.getLogger("jax._src.xla_bridge").setLevel(logging.CRITICAL)
    if process_count() > 1 and not jax.distributed.is_initialized():
        importlib.import_module("keras").distribution.initialize()
    if importlib.util.find_spec("tensorflow"):
        # Keras will import it anyway, and it is only quiet in here.
        importlib.import_module("tensorflow")
    # Programs compiled for one CPU can crash on another that shares the home folder.
    if jax.default_backend() != "cpu" and not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@contextmanager
def native_logs_hidden() -> Iterator[None]:
    """Hold back what C++ libraries write to standard error; no setting silences all of it.

    It is shown after a crash, and in an error's traceback. TF_CPP_MIN_LOG_LEVEL=0 shows it always.
    """
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":
        yield
        return
    sys.stderr.flush()
    original = os.dup(2)
    watch = [sys.executable, "-I", "-S", "-c", _WATCHER]
    with (
        tempfile.TemporaryFile(buffering=0) as log,
        subprocess.Popen(
            watch, stdin=subprocess.PIPE, stdout=log, start_new_session=True
        ) as watcher,
    ):
        os.dup2(log.fileno(), 2)
        try:
            yield
        except Exception as error:
            log.seek(0)
            if held := log.read().decode(errors="replace").strip():
                error.add_note(held)
            raise
        finally:
            watcher.kill()
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)
