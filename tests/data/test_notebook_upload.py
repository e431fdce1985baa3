import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from oscc_tl.data.sources import list_data
from tests.data.pictures import write_set

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "colab.ipynb"


def data_from(source):
    cells = ("".join(cell["source"]) for cell in json.loads(NOTEBOOK.read_bytes())["cells"])
    code = next(cell for cell in cells if 'SOURCE = "demo"' in cell)
    names = {}
    exec(code.replace('"demo"', repr(source)), names)
    return names["data"]


@pytest.mark.parametrize(("wrapper", "kind"), [("", "zip"), ("my images", "gztar")])
def test_an_uploaded_archive_gives_its_class_folders(tmp_path, monkeypatch, wrapper, kind):
    write_set(tmp_path / "packed" / wrapper, each=1)
    (tmp_path / "packed" / "__MACOSX").mkdir()
    archive = shutil.make_archive(tmp_path / "upload", kind, tmp_path / "packed")
    colab = SimpleNamespace(files=SimpleNamespace(upload=lambda: {archive: b""}))
    monkeypatch.setitem(sys.modules, "google.colab", colab)
    monkeypatch.chdir(tmp_path)
    assert list_data(data_from("upload")).table["label"].tolist() == ["Normal", "OSCC"]


def test_drive_is_mounted(monkeypatch):
    mounted = []
    colab = SimpleNamespace(drive=SimpleNamespace(mount=mounted.append))
    monkeypatch.setitem(sys.modules, "google.colab", colab)
    assert data_from("/content/drive/MyDrive/images") == "/content/drive/MyDrive/images"
    assert mounted == ["/content/drive"]
