import json
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import oscc_tl
from oscc_tl import UserError
from oscc_tl.embeddings.store import Embeddings
from oscc_tl.predictor.trained_run import TrainedRun
from tests.tiny import PATCH, SIZE, planted, probabilities_in, record_of, tissue, train_tiny

RANDOM = np.random.default_rng(5)


def test_37_images_give_37_rows_equal_to_the_runs(tiny_run, tmp_path):
    split, stored = (pd.read_csv(tiny_run / f"{name}.csv") for name in ("split", "predictions"))
    paths = RANDOM.permutation([*stored["path"], *split.query("split == 'train'")["path"][:7]])
    oscc_tl.predict(tiny_run, list(paths), out=tmp_path / "p.csv", embeddings=True)
    table = pd.read_csv(tmp_path / "p.csv")
    assert list(table)[:5] == ["path", "predicted", "confidence", "p_normal", "p_tumour"]
    assert list(table["path"]) == list(paths) and len(table) == 37
    found = table.set_index("path").loc[stored["path"]]
    np.testing.assert_allclose(probabilities_in(found), probabilities_in(stored), atol=1e-5)
    assert list(found["conformal_set"].fillna("")) == list(stored["conformal_set"].fillna(""))
    embeddings = np.load(tmp_path / "p_files" / "embeddings.npz")
    assert list(embeddings["path"]) == list(paths) and embeddings["features"].shape == (37, 8)
    with pytest.raises(UserError, match="--overwrite"):
        oscc_tl.predict(tiny_run, list(paths), out=tmp_path / "p.csv")


def test_odd_files(tiny_run, tmp_path, capsys):
    folder = tmp_path / "in"
    folder.mkdir()
    Image.new("RGB", (SIZE, SIZE), (200, 100, 50)).save(folder / "red.png")
    Image.new("RGB", (9, 20), "white").save(folder / "small blank.png")
    Image.new("RGB", (200, 200), "white").save(folder / "glass.png")
    Image.fromarray(RANDOM.integers(0, 256, (SIZE, SIZE, 3), np.uint8)).save(folder / "noise.png")
    (folder / "empty.jpg").touch()
    table = oscc_tl.predict(tiny_run, folder, out=tmp_path / "p.csv")
    assert [path.split("/")[-1] for path in table["path"]] == [
        "noise.png",
        "red.png",
        "small blank.png",
    ]
    assert table["unfamiliar"].all()
    assert "2 of 5 files were not scored" in capsys.readouterr().err
    reasons = pd.read_csv(tmp_path / "p_files" / "failed.csv")["reason"]
    assert "empty.jpg is empty" in reasons[0] and "only glass" in reasons[1]
    red = np.full((1, SIZE, SIZE, 3), (200, 100, 50), np.uint8)
    model = keras.saving.load_model(tiny_run / "model.keras")
    np.testing.assert_allclose(probabilities_in(table)[1], model(red)[0], atol=1e-5)
    with pytest.raises(UserError, match="No image could be scored"):
        oscc_tl.predict(tiny_run, folder / "empty.jpg", out=tmp_path / "q.csv")


def test_folds_are_averaged_and_eight_views_ignore_orientation(tiny_folds):
    image = planted(RANDOM, 3, 12)
    images = np.array([image, np.rot90(image), image[::-1]])
    each = [
        keras.saving.load_model(tiny_folds / f"fold-{k}" / "model.keras")(images) for k in (0, 1)
    ]
    plain = TrainedRun(tiny_folds).answers_for(images)
    np.testing.assert_allclose(plain, np.mean(each, axis=0), atol=1e-5)
    averaged = TrainedRun(tiny_folds, eight_views=True).answers_for(images)
    assert np.ptp(averaged, axis=0).max() < 1e-5 < np.ptp(plain, axis=0).max()


@pytest.mark.both_backends
def test_grad_cam_finds_the_planted_patch(tiny_set, tmp_path):
    # Without Reinhard, through which the patch would shift the colour of the whole tile.
    run = tmp_path / "run"
    train_tiny(tiny_set, run, epochs=12, freeze=0.0)
    corners = RANDOM.integers(0, SIZE - PATCH, (20, 2))
    images = np.array([planted(RANDOM, x, y) for x, y in corners])
    trained = TrainedRun(run)
    scores = trained.score_tiles(Embeddings.of_images(images, trained.encoder))
    assert (scores.answers.argmax(axis=1) == 1).all()
    assert np.mean(scores.novelty > 1) < 0.35
    for (x, y), attention in zip(corners, trained.grad_cam(images, scores.logits), strict=True):
        row, column = 2 * np.array(np.unravel_index(attention.argmax(), attention.shape))
        assert x - 3 <= column <= x + PATCH + 2 and y - 3 <= row <= y + PATCH + 2
    Image.fromarray(images[0]).save(tmp_path / "a.png")
    oscc_tl.predict(run, tmp_path / "a.png", out=tmp_path / "p.csv", explain=True)
    picture = np.array(Image.open(tmp_path / "p_files" / "a.png.gradcam.png"))
    np.testing.assert_array_equal(picture[:, :SIZE], images[0])


def scene():
    """8 × 6 tiles at 0.5 µm a pixel: two columns of glass, and the patch in tile (5, 2)."""
    pixels = tissue(np.random.default_rng(1), 6 * SIZE, 8 * SIZE).astype(np.uint8)
    pixels[:, : 2 * SIZE] = 244
    pixels[2 * SIZE : 3 * SIZE, 5 * SIZE : 6 * SIZE] = planted(np.random.default_rng(2), 11, 11)
    return pixels


def write_slide(path, pixels, microns=None):
    with tifffile.TiffWriter(path) as tiff:
        for step in (1, 2, 4):
            scale = (
                {"resolution": (1e4 / microns / step,) * 2, "resolutionunit": "CENTIMETER"}
                if microns
                else {}
            )
            tiff.write(pixels[::step, ::step], tile=(64, 64), subfiletype=int(step > 1), **scale)
    return path


def test_the_same_scene_at_any_scale_gives_the_same_tiles(tiny_run, tmp_path):
    Image.fromarray(scene()).save(tmp_path / "1.png")
    for zoom in (1, 2, 4):
        write_slide(tmp_path / f"{zoom}.tif", scene().repeat(zoom, 0).repeat(zoom, 1), 0.5 / zoom)
    pooled = oscc_tl.predict(tiny_run, tmp_path, out=tmp_path / "p.csv")
    assert list(pooled["tiles"]) == [36] * 4

    def odds(table):
        multiples = probabilities_in(table) / record_of(tiny_run)["calibration"]["cutoffs"]
        return multiples[:, 1] / multiples[:, 0]

    np.testing.assert_allclose(pooled["p_tumour"], pooled["p_tumour"][0], atol=1e-5)
    for name in ("1.png", "1.tif", "2.tif", "4.tif"):
        side, own = SIZE * int(name[0]), tmp_path / "p_files" / name
        tiles = pd.read_csv(f"{own}.tiles.csv")
        assert tiles["p_tumour"].min() < pooled["p_tumour"][0] < tiles["p_tumour"].max()
        cutoff = record_of(tiny_run)["calibration"]["odds_cutoff"] ** (np.log(36) / np.log(100))
        assert odds(tiles).mean() / cutoff == pytest.approx(odds(pooled)[0], rel=1e-4)
        top = tiles["p_tumour"].idxmax()
        assert list(tiles.loc[top, ["x", "y", "width"]]) == [5 * side, 2 * side, side]
        feature = json.loads(own.with_name(f"{name}.geojson").read_text())["features"][top]
        ring = feature["geometry"]["coordinates"][0]
        assert ring[0] == ring[-1] == [5 * side, 2 * side] and ring[2] == [6 * side, 3 * side]
        properties = feature["properties"]
        assert (properties["objectType"], properties["classification"]["name"]) == (
            "tile",
            "tumour",
        )
        assert len(properties["classification"]["color"]) == 3
        assert Image.open(f"{own}.heatmap.png").width >= 2 * 6 * SIZE


def test_a_missing_scale_is_asked_for(tiny_run, tiny_folds, tmp_path):
    bare, out = write_slide(tmp_path / "bare.tif", scene()), tmp_path / "p.csv"
    with pytest.raises(UserError, match="Pass --microns-per-pixel"):
        oscc_tl.predict(tiny_run, bare, out=out)
    with pytest.raises(UserError, match="--training-microns-per-pixel"):
        oscc_tl.predict(tiny_folds, bare, out=out, microns_per_pixel=0.5)
    assert oscc_tl.predict(tiny_run, bare, out=out, microns_per_pixel=0.25)["tiles"][0] == 9
    # 50 px divides neither side, so the last row and column step back to the edge.
    oscc_tl.predict(tiny_folds, bare, out=out, tile_size=50, overwrite=True)
    tiles = pd.read_csv(tmp_path / "p_files" / "bare.tif.tiles.csv")
    assert (tiles["x"].max() + 50, tiles["y"].max() + 50) == (8 * SIZE, 6 * SIZE)


def test_a_damaged_or_newer_run_is_explained(tiny_set, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    (run / "model.keras").write_bytes(b"cut")
    with pytest.raises(UserError, match=r"model.keras is missing or damaged"):
        oscc_tl.predict(run, tiny_set, out=tmp_path / "p.csv")
    (run / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match=r"format 99.*Upgrade"):
        oscc_tl.predict(run, tiny_set, out=tmp_path / "p.csv")
