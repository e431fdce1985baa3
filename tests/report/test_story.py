"""The report tells who was left out, how pictures were cut, and who was called wrongly."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import oscc_tl
from oscc_tl.data.dataset import BagSet
from oscc_tl.data.listing import LeftOut, list_manifest, write_left_out
from oscc_tl.report.methods_text import methods_of
from oscc_tl.report.mistakes import mistakes_of
from oscc_tl.report.model_card import Usage, Written, model_card
from oscc_tl.report.run_view import RunView
from oscc_tl.report.tables.cohort import cohort_table, flow_table
from oscc_tl.runs.record import BagsRecord, CutRecord
from oscc_tl.storage.tables import read_table
from oscc_tl.tasks.calibration import Calibration
from tests.data.pictures import load, save, texture
from tests.runs.simulated import make_held_out, make_record, write_run

RULE = "texture-without-ink tissue>=0.4 sharpness>=0.17"
EXPORT = Written(Usage("m.onnx", "None", "batch[:, 0, :2]"), "", "", 0, 3)


def rows_of(table):
    return {title: cells for title, *cells in table.rows}


@pytest.mark.slow
def test_what_audit_and_patches_left_out_reaches_train(tmp_path):
    for n in range(1, 11):
        save(tmp_path / "in" / f"P{n}_a.png", texture(n, 64))
    (tmp_path / "in" / "P1_b.png").write_text("broken")
    save(tmp_path / "in" / "P11_a.png", np.full((64, 64, 3), 244, np.uint8))
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("\n".join(["patient,label", *(f"P{n},{'ab'[n % 2]}" for n in range(1, 13))]))
    oscc_tl.audit(tmp_path / "in", labels=sheet, out=tmp_path / "audit")
    manifest = oscc_tl.patches(tmp_path / "audit/manifest.csv", size=32, out=tmp_path / "tiles")
    # The sheet, given again, finds the same patients missing.
    for again in ({}, {"labels": str(sheet)}):
        dataset = load(manifest, folds=2, **again)
        assert dataset.files_left_out == {"unreadable": 1, "no tile was kept": 1}
        assert dataset.groups_left_out == {"no images": 1, "no tile was kept": 1}
        assert (dataset.groups_found, len(dataset.left_out)) == (12, 3)

    put_back = LeftOut(dataset.table["source"][0], "b", "unreadable", "P1")
    write_left_out(manifest.parent, [put_back, LeftOut("", "a", "no images", "P2")])
    assert not list_manifest(manifest).left_out
    (manifest.parent / "left_out.csv").write_text("mine\n1\n")
    assert not list_manifest(manifest).left_out


def test_tiles_and_their_photographs_are_counted_apart(tmp_path):
    record, held_out = make_record(group_name="patient"), make_held_out(images=30, groups=5)
    rows = held_out.rows
    rows["path"] = [f"t/{g}/{g}_x{n}_y0.png" for n, g in enumerate(rows["group"])]
    tiler = {"source": rows["group"] + ".jpg", "x": "0", "side": "1", "tissue": "1"}
    held_out.rows = rows.assign(**tiler, tissue_rule=RULE)
    gone = [LeftOut("a.jpg", "", "unreadable", "A"), LeftOut("t/b/b_x0_y0.png", "", "unreadable")]
    write_left_out(tmp_path, gone)
    data = record.data
    data.left_out, data.groups_left_out = {"unreadable": 2}, {"unreadable": 1}
    data.groups_found, data.tissue_rule, data.microns_per_pixel = 11, RULE, 0.5
    write_run(tmp_path, record, held_out)
    run = RunView(tmp_path)
    assert [*rows_of(flow_table(run)).items()][:5] == [
        ("Found (photographs)", ["12", "11"]),
        ("Left out (photographs): unreadable", ["1", "1"]),
        ("Cut into (tiles)", ["61", "10"]),
        ("Left out (tiles): unreadable", ["1", "0"]),
        ("Used", ["60", "10"]),
    ]
    text = methods_of(run).text
    for phrase in ("of 10 photographs", "150 × 150 px at 0.5 µm/px", "least 40%", "of 6 tiles"):
        assert phrase in text
    columns = {re.split("[:,]", title)[0] for title in rows_of(cohort_table(run))}
    assert columns == {"Patients", "Images per patient", "magnification"}


@pytest.mark.parametrize(
    ("settings", "said", "unsaid"),
    [
        ({"epochs": 0}, ["mean vector of each slide", "scores one tile"], ["Adam", "up to 64"]),
        ({"epochs": 3}, ["up to 64 tiles of a slide", "augmented"], ["attention"]),
        (
            {"epochs": 3, "aggregate": "attention"},
            ["Gated attention", "1 × tiles × 384", "ResNet50; He"],
            ["augmented", "Fine-tuning", "uint8", "scores one tile"],
        ),
    ],
)
def test_the_card_of_a_run_on_slides(tmp_path, settings, said, unsaid):
    record = make_record(head_start="probe", **settings)
    record.data.cut, record.data.tissue_rule = CutRecord(noun="slide", tiles=900), RULE
    write_run(tmp_path, record, make_held_out(images=20, groups=0))
    card = model_card(tmp_path, record, replace(EXPORT, width=384 * ("aggregate" in settings)))
    for phrase in ("Each slide was cut into tiles", "900 tiles", "least 0.17", *said):
        assert phrase in card
    assert not [phrase for phrase in (*unsaid, "median size") if phrase in card]


def test_bags_say_how_they_were_cut_if_they_know(tmp_path):
    ours = {"patch_size": 224, "stride": 112, "tissue_rule": RULE}
    for attributes, said in ((ours, "112 px apart. A tile was"), ({}, "tiles (median, 9 tiles)")):
        record = make_record()
        record.data.bags = BagsRecord(width=8, tiles=9, attributes=attributes)
        write_run(tmp_path, record, make_held_out(images=20, groups=0))
        assert said in methods_of(RunView(tmp_path)).text


def test_every_wrong_patient_is_listed_with_pictures_and_the_unfamiliar_are_counted(tmp_path):
    from oscc_tl.jobs.pictures import save_mistakes
    from oscc_tl.runs.predictions import read_predictions

    record = make_record(kind="evaluation", group_name="patient")
    record.calibration = Calibration()
    held_out = make_held_out(images=90, groups=30, skill=0.2, splits=["test"])
    held_out.rows["unfamiliar"] = (held_out.rows.index < 4).astype(str)
    held_out.rows["source"] = str(save(tmp_path / "slide.png", texture(0)[:16]))
    write_run(tmp_path, record, held_out)
    bags = BagSet.__new__(BagSet)
    bags.table = held_out.rows
    save_mistakes(tmp_path, bags, np.arange(90), read_predictions(tmp_path), None)

    run = RunView(tmp_path)
    key = run.key.table().set_index("shown_as")["value"]
    patients, _ = mistakes_of(run)
    wrong = read_table(tmp_path / "groups.csv").query("label != predicted")["group"]
    assert sorted(key[[m.name for m in patients.shown]]) == sorted(wrong) and len(wrong) > 6
    owner = pd.Series(run.rows["group"].to_numpy(), run.rows["path"])
    assert all(list(owner[[*m.pictures]]) == [m.name] * 2 for m in patients.shown)
    assert rows_of(flow_table(run))["Of those, unlike the training data"] == ["4", "4"]
