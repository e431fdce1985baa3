"""`train` from the outside: the command, the run folder, and what it refuses."""

import json
import os
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import accuracy_score, f1_score

import oscc_tl
from oscc_tl import UserError
from oscc_tl.outputs import reserved
from tests.models.building import write_model
from tests.notices import codes
from tests.tiny import command, output_of, probabilities_in, record_of, start_python, train_tiny


@pytest.mark.both_backends
def test_the_command_is_quiet_and_its_model_loads_anywhere(tiny_set, tmp_path):
    run, backend = tmp_path / "my run", keras.backend.backend()
    flags = ["--model", write_model(tmp_path / "model", "vit-classifier"), "--image-size", 16]
    flags += ["--epochs", 1, "--stain", "reinhard", "--median", "--views", "none", "--dpi", 50]
    flags += ["--group-pattern", r"patient\d+", "--backend", backend]
    result = command("oscc_tl.train", "--data", tiny_set, "--out", run, *flags)
    assert result.returncode == 0, result.stderr
    assert all(line.startswith("WARNING: T") for line in result.stderr.splitlines()), result.stderr
    for expected in ("tumour 37", "positive: tumour", "frozen depth 1 of", backend, "report.html"):
        assert expected in result.stdout
    # The other backend, with Keras imported first: neither may matter.
    code = f"""
import keras, oscc_tl, numpy as np, pandas as pd
from PIL import Image
table = pd.read_csv({str(run / "predictions.csv")!r})
images = np.array([Image.open(p).resize((16, 16), Image.Resampling.BICUBIC) for p in table.path])
found = keras.saving.load_model({str(run / "model.keras")!r}).predict_on_batch(images)
np.testing.assert_allclose(found, table[["p_normal", "p_tumour"]], atol=1e-4)
"""
    output_of(start_python(code, KERAS_BACKEND="jax" if backend == "tensorflow" else "tensorflow"))


def test_the_run_folder(tiny_run):
    record, metrics = record_of(tiny_run), json.loads((tiny_run / "metrics.json").read_text())
    split, predictions = (pd.read_csv(tiny_run / f"{n}.csv") for n in ("split", "predictions"))
    assert list(split)[:4] == ["path", "label", "group", "split"]
    assert list(predictions)[4:8] == ["predicted", "confidence", "p_normal", "p_tumour"]
    assert list(predictions["path"]) == list(split.query("split != 'train'")["path"])
    assert all(f"/{row.label}/" in row.path for row in predictions.itertuples())
    test = predictions.query("split == 'test'")
    assert metrics["test"]["accuracy"] == accuracy_score(test["label"], test["predicted"]) > 0.9
    f1 = f1_score(test["label"], test["predicted"], pos_label="tumour")
    assert metrics["test"]["f1"] == pytest.approx(f1)
    assert (record["status"], record["format_version"]) == ("finished", 4)
    assert len(pd.read_csv(tiny_run / "history.csv")) == 12
    assert (tiny_run / "report.html").exists() and not (tiny_run / "checkpoint.npz").exists()


def test_a_dry_run_writes_two_files_and_its_split_is_a_manifest(tiny_set, tmp_path):
    assert train_tiny(tiny_set, tmp_path / "a", dry_run=True, calibration_fraction=0.2) == {}
    assert {path.name for path in (tmp_path / "a").iterdir()} == {"run.json", "split.csv"}
    metrics = train_tiny(tmp_path / "a" / "split.csv", tmp_path / "a", seed=9, test_views=8)
    assert metrics["calibration"]["images"] == 15
    assert record_of(tmp_path / "a")["calibration"]["split"] == "calibration"
    table = pd.read_csv(tmp_path / "a" / "predictions.csv")
    again = oscc_tl.predict(tmp_path / "a", list(table["path"]), out=tmp_path / "again.csv")
    np.testing.assert_allclose(probabilities_in(again), probabilities_in(table), atol=1e-5)


def test_nothing_is_overwritten_unasked(tiny_set, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    (run / "notes.txt").write_text("mine")
    for flags in ({}, {"dry_run": True, "overwrite": True}):
        with pytest.raises(UserError, match="already holds a run"):
            train_tiny(tiny_set, run, **flags)
    with pytest.raises(UserError, match="not a folder"):
        train_tiny(tmp_path / "missing", run, overwrite=True)
    with pytest.raises(UserError, match="is not a run"):
        train_tiny(tiny_set, tmp_path, overwrite=True)
    with reserved(run, "run"), pytest.raises(UserError, match="Another process"):
        train_tiny(tiny_set, run, overwrite=True)
    assert (run / "model.keras").read_bytes() == (tiny_run / "model.keras").read_bytes()
    train_tiny(tiny_set, run, overwrite=True, epochs=1)
    assert (run / "notes.txt").exists() and not (run / "report.html").exists()


def test_cross_validation_pools_each_image_once(tiny_folds):
    pooled = pd.read_csv(tiny_folds / "predictions.csv")
    assert len(pooled) == pooled["path"].nunique() == 75 and set(pooled["split"]) == {"test"}
    for fold in range(2):
        split = pd.read_csv(tiny_folds / f"fold-{fold}" / "split.csv")
        assert split.groupby("group")["split"].nunique().max() == 1
        assert set(split.query("split == 'test'")["path"]) == set(
            pooled["path"][pooled["fold"] == fold]
        )


def test_a_job_array_gives_the_same_result_and_the_final_fit(tiny_set, tiny_folds, tmp_path):
    flags = {"folds": 2, "group_pattern": r"patient\d+", "final_fit": True, "report": True}
    assert train_tiny(tiny_set, tmp_path, fold=1, **flags) == {}
    with pytest.raises(UserError, match="--seed was 0 and is now 3"):
        train_tiny(tiny_set, tmp_path, fold=0, seed=3, **flags)
    assert train_tiny(tiny_set, tmp_path, fold=0, **flags)["test"]["images"] == 75
    np.testing.assert_array_equal(
        *(probabilities_in(r / "predictions.csv") for r in (tmp_path, tiny_folds))
    )
    assert set(pd.read_csv(tmp_path / "final" / "split.csv")["split"]) == {"train", "val"}
    final = pd.read_csv(tmp_path / "final" / "predictions.csv")
    images = np.array([Image.open(path) for path in final["path"]])
    found = oscc_tl.predict(tmp_path, images, out=tmp_path / "found.csv")
    np.testing.assert_allclose(probabilities_in(found), probabilities_in(final), atol=1e-5)
    saved = keras.saving.load_model(tmp_path / "model.keras").predict_on_batch(images)
    np.testing.assert_allclose(saved, probabilities_in(final), atol=1e-5)


def test_evaluate_scores_all_and_warns_of_training_images(tiny_set, tiny_run, tiny_folds, tmp_path):
    split = pd.read_csv(tiny_run / "split.csv")
    test = split.query("split == 'test'")[["path", "label"]].assign(site="north")
    test.to_csv(tmp_path / "test.csv", index=False)
    metrics = oscc_tl.evaluate(
        tiny_run, data=tmp_path / "test.csv", out=tmp_path / "a", by=["Site"]
    )
    stored = json.loads((tiny_run / "metrics.json").read_text())["test"]
    assert metrics["test"]["ece"] == pytest.approx(stored["ece"], abs=1e-5)
    assert not {"copies_of_training", "same_group_names"} & {
        *codes(record_of(tmp_path / "a")["notices"])
    }
    assert "north" in (tmp_path / "a" / "report.html").read_text()

    trained = split.query("split == 'train'").iloc[0]
    copy = tmp_path / "new" / trained["label"] / "patient0.bmp"
    copy.parent.mkdir(parents=True)
    Image.open(trained["path"]).rotate(90).save(copy)
    oscc_tl.evaluate(tiny_run, data=tmp_path / "new", out=tmp_path / "b")
    assert codes(record_of(tmp_path / "b")["notices"])[0] == "copies_of_training"
    assert "patient0.bmp" in record_of(tmp_path / "b")["warnings"][0]
    oscc_tl.evaluate(tiny_folds, data=tmp_path / "new", out=tmp_path / "c")
    assert "same_group_names" in codes(record_of(tmp_path / "c")["notices"])
    with pytest.raises(UserError, match="holds a trained run"):
        oscc_tl.evaluate(tiny_run, data=tiny_set, out=tiny_run, overwrite=True)


def test_a_file_name_that_is_not_utf8(tiny_set, tiny_run, tmp_path):
    odd = os.fsdecode(os.fsencode(tmp_path) + b"/caf\xe9.png")
    shutil.copy(tiny_set / "normal" / "patient0_0.png", odd)
    oscc_tl.predict(tiny_run, odd, out=tmp_path / "p.csv")
    assert list(pd.read_csv(tmp_path / "p.csv")["predicted"]) == ["normal"]
