"""An install from a wheel or from git has only what the wheel holds."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.tiny import ROOT

PACKAGES = ("oscc_tl", "data_manifests")


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    unneeded = shutil.ignore_patterns("__pycache__", ".*", "README.md")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=unneeded)
    files = {f.relative_to(tmp_path).as_posix() for f in tmp_path.rglob("*") if f.is_file()}
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next((tmp_path / "dist").glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.split("/")[0] in PACKAGES} == files
    assert "oscc_tl/viewer/static/index.html" in files
