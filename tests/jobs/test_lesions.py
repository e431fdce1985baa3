"""A small lesion, from the commands: the default on slides, and a model of single tiles."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oscc_tl
from oscc_tl.planning import power
from oscc_tl.report.cases.reading import read_results
from oscc_tl.viewer.cohort import Cohort
from oscc_tl.viewer.evidence import Evidence
from tests.data.pictures import save, write_pyramid
from tests.jobs.test_bags import put
from tests.sharing.colleague import assert_predicts_as_the_run
from tests.tiny import SIZE, planted, probabilities_in, record_of, tiny_backbone, tissue

pytestmark = pytest.mark.slow
CLASSES = ["normal", "tumour"]


def picture(seed, lesions, side=5):
    """Tiles from the third of the second row on have the dark patch."""
    random = np.random.default_rng(seed)
    pixels = tissue(random, side * SIZE, side * SIZE).astype(np.uint8)
    for x in range(2 * SIZE, (2 + lesions) * SIZE, SIZE):
        pixels[SIZE : 2 * SIZE, x : x + SIZE] = planted(random, 10, 10)
    return pixels


def slide(seed, lesions):
    """Slides differ in stain. If they did not, their mean would show the lesion too."""
    tint = np.random.default_rng([seed, 1]).integers(-12, 13, 3)
    return (picture(seed, lesions) + tint).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def slide_run(tmp_path_factory):
    """At low power, which a tiny network stands in for."""
    folder = tmp_path_factory.mktemp("lesions")
    for n in range(20):
        doubled = slide(n, n % 2).repeat(2, axis=0).repeat(2, axis=1)
        write_pyramid(folder / "in" / CLASSES[n % 2] / f"patient{n}.tif", doubled, 0.5)
    flags = {"recipe": "probe", "power": "low", "image_size": SIZE, "pooling": "last", "folds": 2}
    flags |= {"min_sharpness": 0, "dpi": 50}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(power, "_obstacle", lambda *_: None)
        oscc_tl.train(data=folder / "in", out=folder / "run", backbone=tiny_backbone(), **flags)
    return folder / "run"


@pytest.mark.both_backends
def test_one_map_shows_the_lesion_everywhere_and_is_quiet_on_a_healthy_slide(slide_run, tmp_path):
    assert record_of(slide_run)["data"]["microns_per_pixel"] == 1
    stored = pd.read_csv(slide_run / "predictions.csv", index_col="path")
    ill, well = (stored.index[stored["label"] == name][0] for name in CLASSES[::-1])
    found = oscc_tl.predict(slide_run, [ill, well], out=tmp_path / "p.csv")
    held_out = stored.loc[[ill, well]]
    np.testing.assert_allclose(probabilities_in(found), probabilities_in(held_out), atol=1e-4)
    assert list(found["share_tumour"]) == list(held_out["share_tumour"])
    assert list(stored["share_tumour"]) == list((stored["label"] == "tumour") / 25)

    start = f"{tmp_path}/p_files/{ill.split('/')[-1]}"
    tiles = pd.read_csv(f"{start}.tiles.csv")
    assert tiles.loc[tiles["score"].idxmax(), ["x", "y", "side"]].tolist() == [128, 64, 64]
    features = json.loads(Path(f"{start}.geojson").read_text())["features"]
    drawn = [each["properties"]["measurements"]["score"] for each in features]
    np.testing.assert_allclose(drawn, tiles["score"])
    cohort = Cohort(results := read_results(slide_run), None)
    shown = Evidence(cohort).tiles(list(results.files["path"]).index(ill), print)["layers"]
    np.testing.assert_allclose([layer["values"] for layer in shown], [tiles["score"]], atol=1e-3)
    regions = pd.read_csv(tmp_path / "p_files" / "regions.csv").query("marked")
    assert set(regions["path"]) == {ill} and regions["score"].iloc[0] == tiles["score"].max()
    baselines = json.loads((slide_run / "metrics.json").read_text())["test"]["baselines"]
    assert list(baselines) == ["majority", "colour", "probe"]
    page = " ".join((slide_run / "report.html").read_text("utf-8").split())
    assert all(words in page for words in ("the lesion head had", "example-maps", "low power"))


def test_its_export_answers_as_it_does(slide_run, tmp_path):
    sent = oscc_tl.export(slide_run, format="keras", out=tmp_path / "m.keras")
    write_pyramid(tmp_path / "new.tif", picture(99, 1), 1.0)
    found = assert_predicts_as_the_run(sent, slide_run, tmp_path / "new.tif")
    assert found["predicted"][0] == "tumour"


@pytest.mark.parametrize(("aggregate", "kind"), [(None, "litert"), ("top", "onnx")])
def test_another_tools_bags_get_it_too(tmp_path, aggregate, kind):
    random = np.random.default_rng(0)
    for n in range(60):
        put(tmp_path / "in" / CLASSES[n % 2] / f"patient{n}.h5", random, n % 2)
    flags = {"aggregate": aggregate, "folds": 2, "final_fit": False, "report": False}
    test = oscc_tl.train(data=tmp_path / "in", out=tmp_path / "run", **flags)["test"]
    assert test["auroc"] > 0.97 > 0.9 > test["baselines"]["probe"]["auroc"]
    # Each is refused unless it answers as the run does.
    assert oscc_tl.export(tmp_path / "run", format=kind, out=tmp_path / kind).exists()


@pytest.mark.parametrize(
    ("names", "healthy"), [(CLASSES, "normal"), (["stroma", "tumour"], "No tumour")]
)
def test_a_model_of_tiles_follows_the_worst_tile_and_file(tmp_path, names, healthy):
    random = np.random.default_rng(0)
    for n in range(120):
        pixels = planted(random, *random.integers(22, size=2)) if n % 2 else tissue(random)
        save(tmp_path / "tiles" / names[n % 2] / f"{n}.png", pixels.astype(np.uint8))
    flags = {"recipe": "probe", "report": False, "folds": 2, "backbone": tiny_backbone()}
    oscc_tl.train(data=tmp_path / "tiles", out=(run := tmp_path / "run"), **flags)
    large = [Image.fromarray(picture(seed, lesions, 9)) for seed, lesions in ((1, 3), (2, 0))]
    found = oscc_tl.predict(run, large, out=tmp_path / "p.csv")
    assert list(found["predicted"]) == ["tumour", healthy]
    assert list(found["share_tumour"]) == [3 / 81, 0]
    averaged = oscc_tl.predict(run, large, out=tmp_path / "mean.csv", aggregate="mean")
    assert list(averaged["predicted"]) == [healthy] * 2

    five = [tissue(random).astype(np.uint8) for _ in range(5)]
    for name, files in ((healthy, five), ("tumour", [*five[1:], planted(random, 9, 9)])):
        oscc_tl.predict(run, files, out=tmp_path / "one.csv", patient="A", overwrite=True)
        assert list(pd.read_csv(tmp_path / "one_files" / "groups.csv")["predicted"]) == [name]
