import errno
import shutil
import signal

import numpy as np
import pytest

from oscc_tl import UserError
from oscc_tl.jobs.training import one_model
from oscc_tl.runs.checkpoint import read_checkpoint
from tests.tiny import assert_same_run, record_of, start_python, train_tiny

SETTINGS = {"epochs": 5, "loss": "cpls", "cpls_warmup": 0, "zoom": 0.2, "weight_averaging": 0.5}
# Epoch 2 is made the best, so that the weights to restore are older than the checkpoint.
PATCHES = """
from oscc_tl.training import epochs
patch(epochs, "best_epoch", lambda settings, state: 2 * (len(state.history) >= 2))
patch(epochs, "CHECKPOINT_SHARE", 1e9)
"""
KILLED_IN_THE_FOURTH_SAVE = """
import os, signal, numpy as np
save, calls = np.savez, []
def dying(path, **arrays):
    save(path, **arrays)
    calls.append(path)
    if len(calls) == 4:
        os.truncate(path, 100)
        os.kill(os.getpid(), signal.SIGKILL)
np.savez = dying
"""


@pytest.fixture(autouse=True)
def second_epoch_is_best(monkeypatch):
    exec(PATCHES, {"patch": monkeypatch.setattr})


@pytest.mark.both_backends
def test_a_run_killed_during_a_save_resumes_to_the_unbroken_result(tiny_set, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    process = start_python(
        "from oscc_tl.process.backend import start_backend; start_backend(None); patch = setattr"
        f"{PATCHES}{KILLED_IN_THE_FOURTH_SAVE}from tests.tiny import train_tiny\n"
        f"train_tiny({str(tiny_set)!r}, {str(broken)!r}, **{SETTINGS})"
    )
    train_tiny(tiny_set, whole, **SETTINGS)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == -signal.SIGKILL, output
    kept = read_checkpoint(broken).history
    assert len(kept) == 3
    train_tiny(tiny_set, broken, resume=True, **SETTINGS)
    assert_same_run(whole, broken, 0)
    assert str(kept[0]["seconds"]) in (broken / "history.csv").read_text()
    np.testing.assert_array_equal(*(np.load(run / "targets.npy") for run in (whole, broken)))
    assert not list(broken.glob(".partial*"))


def test_a_full_disk_keeps_the_checkpoint_and_changes_are_refused(tiny_set, tmp_path, monkeypatch):
    data, run, save = shutil.copytree(tiny_set, tmp_path / "data"), tmp_path / "run", np.savez

    def filling(path, **arrays):
        if len(read_checkpoint(run).history) == 2:
            path.write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(path, **arrays)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(np, "savez", filling)
        train_tiny(data, run, **SETTINGS)
    assert len(read_checkpoint(run).history) == 2 and not list(run.glob(".partial*"))

    with pytest.raises(UserError, match="pass --resume"):
        train_tiny(data, run, **SETTINGS)
    with pytest.raises(UserError, match="--epochs was 5 and is now 6"):
        train_tiny(data, run, resume=True, **SETTINGS | {"epochs": 6})
    (data / "normal" / "patient0_0.png").rename(data / "tumour" / "patient0_0.png")
    with pytest.raises(UserError, match=r"labelled differently \(patient0_0.png\)"):
        train_tiny(data, run, resume=True, **SETTINGS)
    (data / "tumour" / "patient0_0.png").unlink()
    with pytest.raises(UserError, match=r"removed or changed \(patient0_0.png\)"):
        train_tiny(data, run, resume=True, **SETTINGS)
    # The same images in another place are the same data.
    train_tiny(tiny_set, run, resume=True, **SETTINGS)
    assert record_of(run)["training"]["epochs_run"] == 5


def test_a_cross_validation_resumes_without_redoing_a_fold(tiny_set, tmp_path, monkeypatch):
    finish = one_model.finish

    def interrupted(folder, record, **options):
        if folder.name == "fold-1":
            raise KeyboardInterrupt
        finish(folder, record, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(one_model, "finish", interrupted)
        train_tiny(tiny_set, tmp_path, folds=2)
    written = (tmp_path / "fold-0" / "model.keras").stat().st_mtime_ns
    before = (tmp_path / "fold-1" / "predictions.csv").read_bytes()
    metrics = train_tiny(tiny_set, tmp_path, folds=2, resume=True)
    assert metrics["test"]["images"] == 75
    assert (tmp_path / "fold-0" / "model.keras").stat().st_mtime_ns == written
    assert (tmp_path / "fold-1" / "predictions.csv").read_bytes() == before
    assert train_tiny(tiny_set, tmp_path, folds=2, resume=True) == metrics


def test_begun_work_never_passes_for_a_plan(tiny_set, tmp_path, monkeypatch):
    def full_disk(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    train_tiny(tiny_set, tmp_path, folds=2, fold=0)
    with pytest.raises(UserError, match="dry run another --out"):
        train_tiny(tiny_set, tmp_path, folds=2, fold=1, dry_run=True)
    monkeypatch.setattr("oscc_tl.jobs.training.job.write_split", full_disk)
    with pytest.raises(OSError, match="No space"):
        train_tiny(tiny_set, tmp_path, folds=2, resume=True)
    assert record_of(tmp_path)["status"] == "running"
