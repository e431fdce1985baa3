import subprocess
import sys
from types import SimpleNamespace

import keras
import numpy as np
import pytest

from oscc_tl import UserError
from oscc_tl.engine import advice, hardware, machine, memory
from oscc_tl.engine.functions import compiled, stacked, to_numpy
from oscc_tl.engine.hardware import Hardware, gpu_record, on_jax, planning_for
from oscc_tl.process import cgroups, gpus
from oscc_tl.process.backend import native_logs_hidden
from tests.engine.cards import H100, P5200, T4
from tests.tiny import ROOT

CPU = Hardware("cpu", "CPU", "avx2 avx512_vnni")


@pytest.mark.parametrize(
    ("name", "architecture", "kind", "precision"),
    [
        ("NVIDIA GeForce RTX 5090", "12.0", "nvidia", "bfloat16"),
        ("Tesla V100", "7.0", "nvidia", "float16"),
        ("Quadro P5200", "6.1", "nvidia", "float32"),
        ("AMD Instinct MI300X", "gfx942", "amd", "bfloat16"),
        ("AMD Radeon RX 6800", "gfx1030", "amd", "float32"),
        ("METAL", "", "apple", "float32"),
    ],
)
def test_records_of_gpus(name, architecture, kind, precision):
    record = gpu_record(name, architecture)
    assert (record.kind, record.precision) == (kind, precision)


def test_where_tensorflow_gets_xla_and_loops():
    assert H100.uses_xla() and H100.loops_steps("resident", 1)
    assert not (H100.uses_xla(devices=2) or H100.loops_steps("resident", 2))
    assert not gpu_record("METAL", "").uses_xla(elementwise_numbers=10**9)
    assert CPU.uses_xla(elementwise_numbers=16 * 224 * 224 * 3) and not CPU.uses_xla()
    assert CPU.augments_in_pipeline("stream") and not T4.augments_in_pipeline("stream")


def test_inference_follows_the_batch_size():
    assert [T4.inference_batch(size) for size in (1, 8, 256)] == [1, 8, 256]
    assert [CPU.inference_batch(size) for size in (1, 8, 256)] == [2, 8, 16]


def test_a_hidden_gpu_is_not_counted(monkeypatch):
    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda kind: ["hidden"])
    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda kind: [])
    assert hardware._found.__wrapped__().kind == "cpu"


@pytest.mark.both_backends
def test_blocks_are_stacked_in_order_with_room_to_spare():
    blocks = np.random.default_rng(0).integers(0, 256, (3, 2, 5), "uint8")
    (table,) = to_numpy(stacked(([keras.ops.array(block)] for block in blocks), 4))
    assert table.shape == (8, 5) and table.dtype == "uint8"
    np.testing.assert_array_equal(table[:6], blocks.reshape(6, 5))


@pytest.mark.both_backends
def test_float32_is_not_rounded_to_tf32():
    if on_jax():
        import jax

        product = jax.make_jaxpr(compiled(lambda x: x @ x))(np.eye(2, dtype="float32"))
        assert "HIGHEST" in str(product)
    else:
        import tensorflow as tf

        assert not tf.config.experimental.tensor_float_32_execution_enabled()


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
    monkeypatch.setattr(cgroups, "CGROUP", tmp_path)
    assert memory.free_host_bytes() == 500


def test_free_memory_is_that_of_the_fullest_visible_gpu(monkeypatch):
    cards = [SimpleNamespace(name=f"/physical_device:GPU:{number}") for number in range(2)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda kind: cards)
    use = {"peak": 30, "current": 10}
    monkeypatch.setattr("tensorflow.config.experimental.get_memory_info", lambda name: use)
    monkeypatch.setattr(memory, "ask_nvidia", lambda *words: [{"3": "900", "5": "40"}[words[-1]]])
    assert [memory.free_gpu_bytes(n) for n in (1, 2)] == [(900 << 20) + 20, (40 << 20) + 20]


@pytest.mark.both_backends
@pytest.mark.slow
def test_the_backends_out_of_memory_error_names_the_flag():
    with (
        pytest.raises(UserError, match=r"ran out of memory.*--batch-size"),
        hardware.memory_advice("Lower --batch-size."),
    ):
        keras.ops.convert_to_numpy(keras.ops.ones((2**23, 2**23)))


@pytest.mark.parametrize(
    ("system", "driver", "visible", "cure"),
    [
        ("Linux", "550.54.15", "0", 'pip install "oscc_tl[cuda]"'),
        ("Linux", "550.54.15", "", "unset CUDA_VISIBLE_DEVICES"),
        ("Linux", "470.82", "0", "Install 525 or later"),
        ("Windows", "550.54", "0", "WSL2"),
    ],
)
def test_an_idle_gpu_is_explained(monkeypatch, system, driver, visible, cure):
    answers = {"name": ["Tesla T4"], "driver_version": [driver]}
    monkeypatch.setattr(gpus, "ask_nvidia", answers.get)
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda kind: [])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with planning_for(CPU):
        (warning,) = advice.hardware_warnings()
    assert warning.startswith("The Tesla T4 is unused because") and cure in warning


def test_a_card_without_a_driver(tmp_path, monkeypatch):
    (tmp_path / "slot").mkdir()
    (tmp_path / "slot" / "vendor").write_text("0x10de\n")
    (tmp_path / "slot" / "class").write_text("0x030200\n")
    monkeypatch.setattr(machine, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(gpus, "ask_nvidia", lambda field: [])
    with planning_for(CPU):
        assert "no driver answers" in advice.hardware_warnings()[0]


@pytest.mark.parametrize(
    ("card", "cudnn", "warned"), [(P5200, "9.11.0", 1), (P5200, "9.10.2", 0), (T4, "9.11.0", 0)]
)
def test_an_old_card_needs_an_old_cudnn(monkeypatch, card, cudnn, warned):
    monkeypatch.setattr(advice, "installed_version", {"nvidia-cudnn-cu12": cudnn}.get)
    with planning_for(card):
        assert len(advice.hardware_warnings()) == warned


def test_a_caller_who_imported_tensorflow_too_early_is_told(monkeypatch):
    monkeypatch.setattr(advice, "_idle_gpu", lambda: None)
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    with planning_for(Hardware("cpu", "CPU", "sse avx2")):
        assert not advice.hardware_warnings()
        monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS")
        assert "TF_ENABLE_ONEDNN_OPTS=1" in advice.hardware_warnings()[0]


@pytest.mark.parametrize(("ending", "shown"), [("os._exit(134)", True), ("pass", False)])
def test_the_native_log_is_shown_after_a_crash_alone(ending, shown):
    code = (
        "import os; from oscc_tl.process.backend import native_logs_hidden\n"
        f"with native_logs_hidden(): os.write(2, b'Check failed'); {ending}"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, cwd=ROOT)
    assert result.stderr == b"Check failed" * shown


def test_an_error_carries_the_native_log():
    with pytest.raises(ImportError, match="libcudnn"), native_logs_hidden():
        subprocess.run([sys.executable, "-Sc", "import os; os.write(2, b'no libcudnn')"])
        raise ImportError
