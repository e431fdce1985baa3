import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import oscc_tl
from oscc_tl.train import main as train_command
from oscc_tl.viewer.results import read_results
from tests.notices import codes
from tests.test_stored_runs import STORED, unpacked
from tests.tiny import record_of
from tests.viewer.visiting import Visitor

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    return unpacked("format-2", tmp_path_factory.mktemp("stored"))


def tile_of(visitor, file, tile):
    box = visitor.get(f"tiles/{file}")["boxes"][tile]
    place, box = f"{file}/{tile}", ",".join(map(str, box))
    return visitor.get(f"grad-cam/{place}", box=box) | visitor.get(f"similar/{place}", box=box)


@pytest.mark.both_backends
def test_tiles_are_seen_through_the_fold_that_held_them_out(photographs_run):
    visitor = Visitor(photographs_run)
    files = visitor.cohort.results.files
    for file, row in files.iterrows():
        tiles = visitor.get(f"tiles/{file}")
        each = np.array(tiles["layers"][0]["values"])
        assert f"fold {row['fold']}" in tiles["through"]
        if row["label"] == "tumour":
            assert each.argmax() == 6
        else:
            assert expit(logit(each).mean()) == pytest.approx(float(row["p_tumour"]), abs=1e-3)
    file = files.index[files["label"] == "tumour"][0]
    assert visitor.get(f"tiles/{file}")["boxes"][6] == [64, 32, 32, 32]
    found = tile_of(visitor, file, 6)
    others = files[files["fold"] != files["fold"][file]]
    assert {card["file"] for card in found["similar"]} == set(others.index)
    assert (found["similar"][0]["label"], found["similar"][0]["tile"]) == ("tumour", 6)
    assert found["picture"].startswith("data:image/jpeg")


def test_scores_lead_back_to_their_run(photographs_run, tmp_path):
    own = Visitor(photographs_run)
    oscc_tl.predict(photographs_run, own.cohort.paths[2], out=tmp_path / "s.csv")
    visitor = Visitor(tmp_path / "s.csv")
    assert visitor.get("tiles/0")["layers"] == own.get("tiles/2")["layers"]
    assert all(card["outside"] and card["src"] for card in tile_of(visitor, 0, 0)["similar"])
    assert visitor.get("layout")["files"] == [0]
    (tmp_path / "s_files" / "scored_by.json").unlink()
    assert "--run" in Visitor(tmp_path / "s.csv").get("tiles/0")["problem"]


def test_a_moved_run_of_format_2_gives_its_held_out_answers(older):
    visitor = Visitor(older / "probe", older)
    files = visitor.cohort.results.files
    found = [visitor.get(f"tiles/{file}")["layers"][0]["values"][0] for file in files.index]
    np.testing.assert_allclose(found, files["p_tumour"].astype(float), atol=2e-4)
    assert len(visitor.get("layout")["places"]) == len(files)


def test_another_picture_under_the_same_name_is_pointed_out(older, tmp_path):
    shutil.copytree(older / "images", tmp_path / "images")
    visitor = Visitor(older / "probe", tmp_path)
    shutil.copy(visitor.cohort.paths[0], visitor.cohort.paths[1])
    assert "caution" not in visitor.get("file/0")
    assert "not the picture that was scored" in visitor.get("file/1")["caution"]


def test_bags_are_mapped_with_or_without_their_pixels(older, tmp_path):
    seen = Visitor(older / "bags", older)
    attention = seen.get("tiles/0")["layers"][0]
    assert "Attention" in attention["title"] and sum(attention["values"]) == pytest.approx(6, 1e-3)
    assert seen.get("file/0")["size"] == [104, 72] and tile_of(seen, 0, 1)["similar"][0]["src"]
    blind = Visitor(older / "bags", older / "vectors")
    assert "--root" in blind.get("file/0")["caution"]
    assert len(blind.get("layout")["places"]) == 24


def test_a_run_of_format_1_shows_its_test_split():
    visitor = Visitor(STORED / "format-1" / "run", STORED / "format-1" / "images")
    table = pd.read_csv(STORED / "format-1" / "run" / "predictions.csv").query("split == 'test'")
    page = visitor.page(where=visitor.get("about")["where"])
    assert page["found"] == len(table) and visitor.get(f"file/{page['cases'][0]}")["size"] == [
        32,
        32,
    ]
    assert np.trace(page["matrix"]) == sum(table["label"] == table["predicted"])


def test_an_unfinished_run_says_how_to_finish_it(older):
    with pytest.raises(oscc_tl.UserError, match=r"has not finished.*--resume"):
        read_results(older / "interrupted")


def test_the_command_that_a_review_shows_trains_and_owns_up(older, tmp_path):
    visitor = Visitor(shutil.copytree(older / "bags", tmp_path / "run"), older)
    visitor.mark("group", "patient103", mark="wrongly labelled", right_label="normal")
    words = visitor.manifest()["command"].split()[2:-1]
    more = ["--aggregate", "mean", "--no-report"]
    train_command([*words, str(tmp_path / "new"), *more])
    old, new = (pd.read_csv(tmp_path / name / "split.csv") for name in ("run", "new"))
    assert new["split"].equals(old["split"])
    assert "labels_revised" in codes(record_of(tmp_path / "new")["notices"])
    assert set(new["group"][new["label"] != old["label"]]) == {"patient103"}
