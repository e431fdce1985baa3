"""From photographs or slides and a sheet to each patient's verdict, in one command."""

import json
import re
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import softmax

import oscc_tl
from oscc_tl import UserError
from oscc_tl.embeddings.encoder import Encoder
from oscc_tl.images.source import Source
from oscc_tl.jobs.predicting.grouping import grouped_as_in_run
from oscc_tl.jobs.predicting.sources import list_sources
from oscc_tl.jobs.training import inputs, one_model
from oscc_tl.patches import main as patches
from oscc_tl.report import map_pictures, run_report
from oscc_tl.report.cases.stored import stored_vectors
from oscc_tl.runs.calibration import run_calibration
from oscc_tl.runs.groups import SUMMED_UP, group_table
from oscc_tl.runs.record import read_record
from oscc_tl.runs.tiling import ScaleFlags
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.predictions import Predictions
from tests.data.pictures import load, save, texture, write_pyramid, write_set
from tests.sharing.colleague import assert_predicts_as_the_run, cases_in
from tests.tiny import PATCH, probabilities_in, record_of, tiny_backbone, tissue

FROZEN = {"recipe": "probe", "report": False, "min_sharpness": 0}


def photograph(seed, ill):
    """17 × 2 tiles, of which the last column and row step back."""
    random = np.random.default_rng(seed)
    pixels = tissue(random, 50, 520)
    for x, y in random.integers(0, (510, 40), (12 * ill, 2)):
        pixels[y : y + PATCH, x : x + PATCH] -= [130, 100, 70]
    return pixels.clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Twelve patients with two photographs each, of which three are healthy."""
    folder, ill = tmp_path_factory.mktemp("cohort"), {n: n % 4 > 0 for n in range(1, 13)}
    for n, field in ((n, field) for n in ill for field in (1, 2)):
        save(folder / "in" / f"PT{n:03}_{field}.png", photograph(10 * n + field, ill[n]))
    save(folder / "in" / "PT001_3.png", np.full((50, 520, 3), 244, np.uint8))
    rows = [f"PT{n:03},{('normal', 'tumour')[sick]}" for n, sick in ill.items()]
    (folder / "sheet.csv").write_text("\n".join(["patient,label", *rows]))
    return {"data": folder / "in", "labels": folder / "sheet.csv"}


@pytest.fixture(scope="module")
def run(cohort, tmp_path_factory):
    out = tmp_path_factory.mktemp("photographs") / "run"
    oscc_tl.train(out=out, backbone=tiny_backbone(), **cohort | FROZEN)
    return out


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    for name in ("write_gallery", "write_heatmap"):
        monkeypatch.setattr(map_pictures, name, lambda *_: None)
    monkeypatch.setattr(run_report, "write_report", lambda *_, **__: None)


@pytest.mark.slow
@pytest.mark.both_backends
def test_every_patient_is_held_out_once_and_the_final_model_has_all(run):
    record, groups = record_of(run), pd.read_csv(run / "groups.csv")
    assert record["settings"]["folds"] == 3 and record["data"]["cut"]["tiles"] == 34
    assert len(groups) == 12 and (groups["predicted"] == groups["label"]).all()
    assert pd.read_csv(run / "left_out.csv")["path"].str.endswith("PT001_3.png").all()
    assert list(pd.read_csv(run / "final" / "split.csv")["split"]) == ["train"] * 24
    assert record["calibration"] == record_of(run / "final")["calibration"]


@pytest.mark.slow
def test_the_final_model_takes_another_aggregate_from_the_folds(run, tmp_path, capsys):
    fit = run_calibration(run / "final", "top")
    assert fit.groups and fit == run_calibration(run, "top") != run_calibration(run)
    assert not capsys.readouterr().err
    with pytest.raises(UserError, match="Give the whole run"):
        run_calibration(shutil.copytree(run / "final", tmp_path / "final"), "top")


@pytest.mark.slow
@pytest.mark.both_backends
def test_new_patients_get_one_verdict_each_which_the_saved_model_gives(run, tmp_path):
    for name, seed, ill in (("77_1", 1, 1), ("77_2", 2, 1), ("78_1", 3, 0), ("78_2", 4, 0)):
        save(tmp_path / "in" / f"PT0{name}.png", photograph(seed, ill))
    lone = save(tmp_path / "in" / "IMG_1.png", photograph(5, 1))
    table = oscc_tl.predict(run, tmp_path / "in", out=tmp_path / "p.csv").set_index("path")
    groups = pd.read_csv(tmp_path / "p_files" / "groups.csv", index_col="group")
    expected = {str(lone): "tumour", "PT077": "tumour", "PT078": "normal"}
    assert groups["predicted"].to_dict() == expected and "own_case" not in table
    assert groups["p_tumour"][str(lone)] == pytest.approx(table["p_tumour"][str(lone)])

    pixels = np.asarray(Image.open(lone))
    tiles = [pixels[y : y + 32, x : x + 32] for y in (0, 18) for x in [*range(0, 488, 32), 488]]
    each = keras.saving.load_model(run / "model.keras").predict_on_batch(np.array(tiles))
    alone = oscc_tl.predict(run, tiles, out=tmp_path / "tiles.csv")
    np.testing.assert_allclose(each, probabilities_in(alone), atol=1e-3)


@pytest.mark.slow
def test_its_own_patients_get_their_held_out_answers_without_a_pass(
    run, cohort, tmp_path, monkeypatch
):
    monkeypatch.setattr(Encoder, "__call__", None)
    oscc_tl.predict(run, cohort["data"], out=tmp_path / "p.csv", labels=cohort["labels"])
    oscc_tl.evaluate(run, out=tmp_path / "e", skip_broken=True, **cohort)
    stored = pd.read_csv(run / "groups.csv", index_col="group")
    for folder in ("p_files", "e"):
        found = pd.read_csv(tmp_path / folder / "groups.csv", index_col="group").loc[stored.index]
        np.testing.assert_allclose(probabilities_in(found), probabilities_in(stored), atol=1e-4)
        assert set(found["own_case"]) == {"held out"}
    assert "unfamiliar" in pd.read_csv(tmp_path / "e" / "predictions.csv")
    reported = []
    # The first run had no report, so its shifted tiles are not in the cache.
    monkeypatch.setattr(inputs, "trial_differences", lambda *_: {})
    monkeypatch.setattr(run_report, "write_report", lambda folder: reported.append(folder.name))
    flags = cohort | FROZEN | {"seed": 1, "report": True}
    oscc_tl.train(out=tmp_path / "again", backbone=tiny_backbone(), **flags)
    assert reported == ["again"]


@pytest.mark.slow
@pytest.mark.both_backends
def test_cpls_and_a_stain_step_fine_tune_on_the_tiles(cohort, tmp_path):
    flags = {"epochs": 2, "loss": "cpls", "cpls_warmup": 0, "stain": "reinhard", "min_sharpness": 0}
    flags |= {"val_fraction": 0.3, "test_fraction": 0.3, "report": False, "batch_size": 128}
    oscc_tl.train(out=tmp_path / "run", backbone=tiny_backbone(), **cohort | flags)
    stored = pd.read_csv(tmp_path / "run" / "predictions.csv")
    found = oscc_tl.predict(tmp_path / "run", list(stored["path"]), out=tmp_path / "p.csv")
    np.testing.assert_allclose(probabilities_in(found), probabilities_in(stored), atol=1e-4)
    assert list(found["own_case"] == "held out") == list(stored["split"] == "test")


@pytest.mark.slow
def test_attention_on_pictures_is_saved_and_exported_with_its_encoder(
    cohort, tmp_path, monkeypatch
):
    flags = {"aggregate": "attention", "epochs": 2, "best_by": "last", "test_fraction": 0.3}
    flags |= {"report": False, "min_sharpness": 0}
    oscc_tl.train(out=(run := tmp_path / "run"), backbone=tiny_backbone(), **cohort | flags)
    stored = pd.read_csv(run / "predictions.csv")
    found = oscc_tl.predict(run, list(stored["path"]), out=tmp_path / "p.csv")
    np.testing.assert_allclose(probabilities_in(found), probabilities_in(stored), atol=1e-4)
    baselines = json.loads((run / "metrics.json").read_text())["test"]["baselines"]
    assert ("probe" in baselines) == bool(record_of(run)["training"]["best_epoch"])
    sent, picture = oscc_tl.export(run, format="keras", out=tmp_path / "m.keras"), found["path"][0]
    expected = probabilities_in(assert_predicts_as_the_run(sent, run, picture, explain=True))
    maps = [sorted(tmp_path.glob(f"{who}_files/*.gradcam.png"))[0] for who in ("ours", "theirs")]
    assert maps[0].read_bytes() == maps[1].read_bytes() and not cases_in(sent, run)

    # The cards' own lines cut the same tiles, and give the same answer.
    monkeypatch.chdir(tmp_path)
    oscc_tl.export(run, format="onnx", out="m.onnx")
    cards = [(tmp_path / f"m.{kind}.md").read_text("utf-8") for kind in ("keras", "onnx")]
    patches([picture, *re.search("oscc-tl patches PICTURE (.*)", cards[0])[1].split()])
    for card in cards:
        exec(re.search(r"```python\n(.*?)```", card, re.S)[1], names := {})
        np.testing.assert_allclose(names["probabilities"], expected, atol=1e-4)


def test_slides_of_two_scanners_are_cut_at_the_encoders_scale(tmp_path):
    for n in range(6):
        zoom = 1 + n % 2
        write_pyramid(tmp_path / "ab"[n // 3] / f"{n}.tif", texture(n, 128 * zoom), 0.5 / zoom)
    for scale, tiles in ((None, 16), (1.0, 4)):
        flags = {"treat_as": "bags", "microns_per_pixel": scale, "min_sharpness": 0}
        assert list(load(tmp_path, 32, **flags).places) == [tiles] * 6
    write_pyramid(tmp_path / "a" / "bare.tif", texture(9, 128))
    with pytest.raises(UserError, match=r"bare.tif does not state.*--source-microns-per-pixel"):
        load(tmp_path, 32, treat_as="bags")


def test_tiles_of_mixed_size_and_scale_get_one_field_of_view(tmp_path):
    rows = [(*row, "0.5") for row in write_set(tmp_path, each=10)]
    odd = {"large": (96, "0.5"), "coarse": (32, "1"), "zoomed": (32, "0.25"), "small": (16, "0.5")}
    for seed, (name, (size, scale)) in enumerate(odd.items(), 50):
        rows.append((save(tmp_path / f"{name}.png", texture(seed, size)).name, "OSCC", scale))
    pd.DataFrame(rows, columns=["path", "label", "microns_per_pixel"]).to_csv(
        manifest := tmp_path / "m.csv", index=False
    )
    dataset = load(manifest)
    assert (dataset.tiling.field, dataset.microns_per_pixel) == ((32, 32), 0.5)
    assert list(dataset.places[-3:]) == [9, 4, 1]
    assert all(f"{name}.png" in str([each.values for each in dataset.warnings]) for name in odd)


def test_a_tile_at_a_finer_scale_does_not_widen_what_is_scored_whole(tmp_path):
    rows = [(*row, "0.5") for row in write_set(tmp_path, each=10)]
    rows.append((save(tmp_path / "fine.png", texture(50, 128)).name, "OSCC", "0.125"))
    pd.DataFrame(rows, columns=["path", "label", "microns_per_pixel"]).to_csv(
        manifest := tmp_path / "m.csv", index=False
    )
    oscc_tl.train(data=manifest, out=tmp_path / "r", backbone=tiny_backbone(), dry_run=True)
    assert max(read_record(tmp_path / "r").data.largest_px) < 64


def test_a_tile_at_twice_the_magnification_is_refused_by_name(tiny_run, tmp_path):
    tiling = ScaleFlags().tiling(read_record(tiny_run).data)
    path = str(save(tmp_path / "zoomed.png", texture(0, 32)))
    with pytest.raises(UserError, match=r"zoomed.png shows 8 µm.*16 µm"):
        Source(path, "", 0.25).case(tiling, 32)
    assert (
        Source(str(save(tmp_path / "b.png", texture(0, 64))), "", 0.25).case(tiling, 32).whole.any()
    )


@pytest.mark.slow
def test_a_later_photograph_and_a_patients_own_folder_are_known_by_name(run, tmp_path, capsys):
    save(tmp_path / "in" / "PT003_9.png", photograph(999, 1))
    oscc_tl.predict(run, tmp_path / "in", out=tmp_path / "p.csv")
    assert "same names (PT003)" in " ".join(capsys.readouterr().err.split())

    old = tmp_path / "old"
    shutil.copytree(run, old)
    cohort = read_table(old / "split.csv")
    write_table(old / "split.csv", cohort.assign(path="/x/" + cohort["group"] + "/a.png"))
    for field in (1, 2):
        save(tmp_path / "PT077" / f"{field}.png", photograph(field, 1))
    listing = list_sources(tmp_path / "PT077", None, [])[0]
    with grouped_as_in_run(old, read_record(old), listing):
        assert not listing.grouping
    assert list(listing.table["group"]) == ["PT077"] * 2


@pytest.mark.slow
def test_a_stray_file_leaves_the_others_in_the_groups_of_the_runs_pattern(run, tmp_path):
    for name in ("PT077_1", "PT077_2", "IMG_1"):
        save(tmp_path / f"{name}.png", texture(0, 32))
    listing, record = list_sources(tmp_path, None, [])[0], read_record(run)
    record.settings = record.settings.model_copy(update={"group_pattern": r"PT\d+"})
    with grouped_as_in_run(run, record, listing):
        assert sorted(listing.table["group"]) == ["", "PT077", "PT077"]


@pytest.mark.slow
def test_a_run_resumed_on_moved_files_and_evaluated_by_its_pattern(tmp_path, monkeypatch):
    for n in range(6):
        save(tmp_path / "a" / f"S{70 + n}-{n}-1.png", photograph(n, n % 2))
    pd.DataFrame({"patient": range(6), "label": ["normal", "tumour"] * 3}).to_csv(
        sheet := tmp_path / "sheet.csv", index=False
    )
    flags = FROZEN | {"labels": sheet, "group_pattern": r"-(\d+)-", "stain": "reinhard", "folds": 2}
    finish, out = one_model.finish, tmp_path / "run"

    def stopping(folder, *rest, **more):
        if folder.name == "fold-1":
            raise KeyboardInterrupt
        finish(folder, *rest, **more)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(one_model, "finish", stopping)
        oscc_tl.train(data=tmp_path / "a", out=out, backbone=tiny_backbone(), **flags)
    moved = (tmp_path / "a").rename(tmp_path / "b")
    oscc_tl.train(data=moved, out=out, backbone=tiny_backbone(), resume=True, **flags)
    stored = pd.read_csv(out / "groups.csv", index_col="group")
    assert set(pd.read_csv(out / "predictions.csv")["path"]) == set(map(str, moved.iterdir()))
    majority = json.loads((out / "metrics.json").read_text())["test"]["baselines"]["majority"]
    assert majority["balanced_accuracy"] == 0.5

    save(moved / "stray.png", photograph(9, 1))
    oscc_tl.evaluate(out, data=moved, labels=sheet, out=tmp_path / "e", report=False)
    assert not record_of(tmp_path / "e")["settings"]["report"]
    found = pd.read_csv(tmp_path / "e" / "groups.csv", index_col="group").loc[stored.index]
    np.testing.assert_allclose(probabilities_in(found), probabilities_in(stored), atol=1e-4)

    again = {"data": out / "split.csv", "test_fraction": 0.3, "dry_run": True} | FROZEN
    oscc_tl.train(out=tmp_path / "plan", backbone=tiny_backbone(), **again)
    assert "train" in set(pd.read_csv(tmp_path / "plan" / "split.csv")["split"])


@pytest.mark.slow
def test_a_large_picture_among_tiles_and_the_vectors_of_a_run_resumed_at_its_end(
    tiny_set, tmp_path, monkeypatch
):
    large = str(save(tmp_path / "large.png", photograph(0, 1)[:, :128]))
    paths = sorted(tiny_set.rglob("*.png"))[::3]
    data = pd.DataFrame({"path": map(str, paths), "label": [p.parent.name for p in paths]})
    data.loc[len(data)] = large, "tumour"
    flags = FROZEN | {"out": (out := tmp_path / "run"), "folds": 2, "backbone": tiny_backbone()}
    with monkeypatch.context() as patch, pytest.raises(TypeError, match="not callable"):
        patch.setattr("oscc_tl.jobs.training.run.join_folds", None)
        oscc_tl.train(data=data, **flags)

    def vectors():
        return stored_vectors(out).set_axis(read_table(out / "split.csv")["path"]).sort_index()

    before = vectors()
    oscc_tl.train(data=data[::-1], resume=True, **flags)
    pd.testing.assert_frame_equal(vectors(), before)

    held_out = pd.read_csv(out / "predictions.csv").query("path == @large")
    found = oscc_tl.predict(out, large, out=tmp_path / "p.csv")
    assert found["tiles"][0] == 8 and held_out[SUMMED_UP].all()
    np.testing.assert_allclose(probabilities_in(found), probabilities_in(held_out), atol=1e-5)


@pytest.mark.slow
def test_one_large_image_is_called_at_the_threshold_of_groups_of_tiles(tiny_run):
    task = read_record(tiny_run).task
    task.settings = task.settings.model_copy(update={"aggregate": "mean"})
    groups = Calibration(temperature=0.6, shift=[0.3, -0.2], cutoffs=[0.6, 0.4], threshold=0.35)
    fit = Calibration(shift=[0, 0.5], cutoffs=softmax([0, 0.5]), threshold=0.99, groups=groups)
    logits = np.random.default_rng(0).normal(size=(200, 2))
    rows = pd.DataFrame({"group": [f"p{n}" for n in range(200)], SUMMED_UP: True})
    lone = Predictions.of(task, rows, logits, fit)
    twice = Predictions.of(task, pd.concat([rows] * 2), np.tile(logits, (2, 1)), fit)
    found = group_table(lone)
    assert list(found["call_at_threshold"]) == list(group_table(twice)["call_at_threshold"])
    assert found["call_at_threshold"].nunique() == 2
    np.testing.assert_array_equal(probabilities_in(found), lone.answers)
