"""Output of version 0.1, which has no record, is still known as ours."""

import shutil
import tarfile

import pytest

from oscc_tl.outputs import without_own_output
from oscc_tl.outputs.place import Place
from tests.outputs.failures import contents
from tests.tiny import ROOT

PLACES = {
    "patches": "patches",
    "audit": "audit",
    "compare": "compare",
    "evaluate": "run",
    "predict": "predict.p.csv",
    "export": "export.model",
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Each command's real output. Files that nothing reads were emptied, to save space."""
    folder = tmp_path_factory.mktemp("released")
    for name in ("format-1-outputs.tar.xz", "format-1-more.tar.xz"):
        with tarfile.open(ROOT / "tests" / "stored" / name) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize(("name", "key"), [*PLACES.items(), ("folds", "run")])
def test_all_of_it_is_ours_and_nothing_else(released, tmp_path, name, key):
    folder = shutil.copytree(released / name, tmp_path / name)
    written = set(contents(folder, hidden=True))
    mine = [inner / "mine.heatmap.png" for inner in (folder, *folder.glob("*/"))]
    for path in mine:
        path.touch()
    assert set(Place(folder, key).files()) == written
    assert not any(Place(folder, other).files() for other in set(PLACES.values()) - {key})
    assert set(without_own_output(tmp_path, tmp_path.rglob("*.png"))) == set(mine)
