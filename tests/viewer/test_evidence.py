import shutil

import numpy as np
import pandas as pd
import pytest

import oscc_tl
from oscc_tl.report.cases.reading import read_results
from oscc_tl.runs.groups import group_predictions
from oscc_tl.runs.predictions import read_predictions
from oscc_tl.runs.record import read_record, write_record
from oscc_tl.viewer import evidence
from oscc_tl.viewer.own_patient import same_patient
from tests.notices import codes
from tests.test_stored_runs import STORED, unpacked
from tests.tiny import record_of
from tests.viewer.visiting import Visitor, run_printed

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
            assert each.max() < 0.5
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
    assert "--run" in tile_of(Visitor(tmp_path / "s.csv"), 0, 0)["problem"]


def test_a_moved_run_of_format_2_gives_its_held_out_answers(older):
    visitor = Visitor(older / "probe", older)
    files = visitor.cohort.results.files
    found = [visitor.get(f"tiles/{file}")["layers"][0]["values"][0] for file in files.index]
    np.testing.assert_allclose(found, files["p_tumour"].astype(float), atol=2e-4)
    assert len(visitor.get("layout")["places"]) == len(files)
    assert set(visitor.page()["table"]["cut_off"]) == {"0.5"}


def test_another_picture_under_the_same_name_is_pointed_out(older, tmp_path):
    shutil.copytree(older / "images", tmp_path / "images")
    visitor = Visitor(older / "probe", tmp_path)
    shutil.copy(visitor.cohort.paths[0], visitor.cohort.paths[1])
    assert "caution" not in visitor.get("file/0")
    assert "not the image that was scored" in visitor.get("file/1")["caution"]


def test_bags_are_mapped_with_or_without_their_pixels(older, tmp_path):
    seen = Visitor(older / "bags", older)
    attention = seen.get("tiles/0")["layers"][1]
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
    out = run_printed(visitor.manifest()["command"], "--dry-run")
    old, new = (pd.read_csv(folder / "split.csv") for folder in (tmp_path / "run", out))
    assert new["split"].equals(old["split"])
    assert "labels_revised" in codes(record_of(out)["notices"])
    assert set(new["group"][new["label"] != old["label"]]) == {"patient103"}


def test_each_case_has_the_cut_off_that_made_its_call(photographs_run):
    visitor, files = Visitor(photographs_run), read_predictions(photographs_run)
    for level, part in (("file", files), ("group", group_predictions(files))):
        table = visitor.page(level)["table"]
        keys = visitor.cohort.levels[level].keys[table.index]
        fitted = [part.calibrations[number].cutoffs[1] for number in part.calibrated_by]
        expected = pd.Series(fitted, part.column("path"))[keys]
        np.testing.assert_allclose(table["cut_off"].astype(float), expected, atol=1e-7)


def test_an_evaluation_is_repeated_as_one_and_only_by_its_own_run(photographs_run, older, tmp_path):
    run, out = shutil.copytree(photographs_run, tmp_path / "run"), tmp_path / "e"
    oscc_tl.evaluate(run, data=photographs_run.with_name("m.csv"), out=out, report=False)
    visitor = Visitor(out, run=photographs_run)
    visitor.mark("group", "<b>P0", mark="unusable")
    again = record_of(run_printed(visitor.manifest()["command"]))
    assert again["kind"] == "evaluation"
    assert again["data"]["groups_left_out"] == {"set aside in a review": 1}

    record = read_record(run)
    record.training.seconds += 1
    write_record(run, record)
    replaced = Visitor(out)
    assert "has been replaced" in replaced.get("about")["notices"][0]
    assert "--run" in replaced.get("tiles/0")["problem"]
    # As in the output of an earlier release, nothing then names the run.
    for forget in (lambda: None, (out / "scored_by.json").unlink):
        forget()
        for other in (run, older / "probe"):
            with pytest.raises(oscc_tl.UserError, match="is not the run that gave the answers"):
                read_results(out, other)


def test_a_replaced_bag_has_no_map(older, tmp_path):
    shutil.copytree(older / "vectors", tmp_path / "vectors")
    visitor = Visitor(older / "bags", tmp_path / "vectors")
    assert visitor.get("tiles/1")["boxes"]
    shutil.copy(visitor.cohort.paths[0], visitor.cohort.paths[1])
    assert "its content differs" in visitor.get("tiles/1")["caution"]


def test_the_search_for_similar_tiles_ends_at_a_count(photographs_run, monkeypatch):
    monkeypatch.setattr(evidence, "SIMILAR", 2)
    for reach in ((3, 1000), (1000, 36)):
        monkeypatch.setattr(evidence, "_REACH_OF_PICTURES", reach)
        assert "nearest 3 of 6 photographs" in tile_of(Visitor(photographs_run), 0, 0)["note"]


@pytest.mark.parametrize(
    ("file", "rows"),
    [
        ({"group": "p5"}, [0, 1]),
        ({"path": "/new/P05 recut.svs"}, [0, 1]),
        ({"path": "C:\\new\\P50\\a.svs"}, [2]),
        ({"digest": "b"}, [0, 1]),
        ({"path": "/new/P500.svs", "digest": ""}, []),
    ],
)
def test_a_training_patient_is_known_by_name_or_content(file, rows):
    training = {"path": ["/a", "/b", "/c"], "digest": [*"abc"], "group": ["P05", "P05", "P50"]}
    file = pd.Series({"path": "/new/x.svs", "group": ""} | file)
    assert np.flatnonzero(same_patient(file, pd.DataFrame(training), False)).tolist() == rows
