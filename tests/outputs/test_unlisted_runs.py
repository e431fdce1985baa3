"""A run of format 1 has no list of its files, and is still known as ours."""

from oscc_tl.outputs import without_own_output
from oscc_tl.outputs.place import Place
from tests.outputs.failures import contents
from tests.test_stored_runs import unpacked


def test_all_of_it_is_ours_and_nothing_else(tmp_path):
    folder = unpacked("format-1-more", tmp_path) / "folds"
    written = set(contents(folder, hidden=True))
    mine = [inner / "mine.heatmap.png" for inner in (folder, *folder.glob("*/"))]
    for path in mine:
        path.touch()
    assert set(Place(folder, "run").files()) == written
    assert not Place(folder, "audit").files()
    assert set(without_own_output(tmp_path, folder.rglob("*.png"))) == set(mine)
