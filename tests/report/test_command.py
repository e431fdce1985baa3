import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from PIL import Image

import oscc_tl
from oscc_tl.report import run_report

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def old_run(tmp_path):
    return shutil.copytree(STORED / "format-1" / "run", tmp_path / "run")


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.slow
def test_an_old_run_is_drawn_without_images_or_keras(old_run, tmp_path):
    for name in ("model.keras", "transforms.npz", "mistakes.npz"):
        (old_run / name).unlink()
    before, out = contents(old_run), tmp_path / "paper"
    command = [sys.executable, "-X", "importtime", "-m", "oscc_tl.report", old_run, "--out", out]
    done = subprocess.run([*command, "--dpi", "80"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "docx" in imported and not {"keras", "tensorflow", "jax"} & imported
    assert Image.open(out / "figures" / "flow.png").width == 3.5 * 80
    assert "NPV" in (out / "tables" / "scores.csv").read_text("utf-8")
    assert "An earlier version made this run" in (out / "report.html").read_text("utf-8")
    assert contents(old_run) == before


@pytest.mark.slow
def test_an_old_cross_validation_is_drawn_in_place(tmp_path, drawn, monkeypatch):
    with tarfile.open(STORED / "format-1-more.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    run = tmp_path / "folds"
    before = contents(run)
    assert "2-fold cross-validation" in oscc_tl.report(run).read_text("utf-8")
    after = contents(run)
    assert before.items() < after.items() and Path("references.bib") in after

    def fail(*_, **__):
        raise OSError("the disk is full")

    monkeypatch.setattr(run_report, "render", fail)
    with pytest.raises(OSError, match="full"):
        oscc_tl.report(run, out=run)
    assert contents(run) == after
    with pytest.raises(oscc_tl.UserError, match="has not finished"):
        oscc_tl.report(tmp_path / "interrupted")


def test_a_users_files_are_never_replaced(old_run, tmp_path):
    for folder in (old_run, tmp_path / "paper"):
        folder.mkdir(exist_ok=True)
        (folder / "methods.md").write_text("Mine")
        with pytest.raises(oscc_tl.UserError, match=r"methods\.md already exists"):
            oscc_tl.report(old_run, out=folder, overwrite=True)
        assert (folder / "methods.md").read_text() == "Mine"
    with pytest.raises(oscc_tl.UserError, match="--dpi must be"):
        oscc_tl.report(old_run, dpi=100_000)
