import json
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from PIL import Image

import oscc_tl
from oscc_tl import UserError
from oscc_tl.data.bags import read_bag
from oscc_tl.data.listing import list_manifest
from oscc_tl.embeddings.store import VectorStore
from oscc_tl.engine.hardware import Hardware, planning_for
from oscc_tl.images.slides import open_scene
from oscc_tl.images.source import Source
from oscc_tl.images.tiling import Tiling
from oscc_tl.jobs.embedding import writer
from oscc_tl.jobs.embedding.precision import precision_for
from oscc_tl.predictor import encoders
from oscc_tl.storage.tables import read_table
from tests.data.pictures import load, save, texture, write_pyramid, write_set
from tests.engine.cards import T4
from tests.images.fake_encoder import Quarters, quarters
from tests.tiny import ROOT


@pytest.fixture
def embed(tmp_path, monkeypatch):
    """Embeds tmp_path/in into tmp_path/out, and tells how many tiles went through the encoder."""

    def run(data="in", encoder=None, **flags):
        encoder = encoder or Quarters(flags.get("model", "quarters"))
        monkeypatch.setattr(encoders, "open_encoder", lambda *_, **__: encoder)
        usual = {"model": "x", "feature_cache": False}
        manifest = oscc_tl.embed(tmp_path / data, out=tmp_path / "out", **usual | flags)
        assert manifest == tmp_path / "out" / "manifest.csv"
        return encoder.seen

    return run


def manifest_of(folder):
    return read_table(folder / "out" / "manifest.csv")


def slide(folder, name, seed=0, scale=0.5):
    """16 tiles of 32 px."""
    return write_pyramid(folder / "in" / name, texture(seed, 128), scale, levels=2)


def test_slides_of_two_scanners_get_one_field_of_view_unless_the_folder_has_none(embed, tmp_path):
    slide(tmp_path, "fine.tif", 0, 0.25), slide(tmp_path, "usual.tif", 1, 0.5)
    assert embed() == 4 + 16
    assert list(manifest_of(tmp_path)["microns_per_pixel"]) == ["0.5", "0.5"]
    slide(tmp_path, "unscaled/a.tif", 2, None)
    assert embed("in/unscaled", overwrite=True) == 16
    assert embed("in/fine.tif") == 16


class Failing(Quarters):
    def __init__(self, after):
        super().__init__()
        self._after = after

    def __call__(self, images):
        if self.seen >= self._after:
            raise KeyboardInterrupt
        return super().__call__(images)


def test_a_bag_holds_the_very_tiles_that_patches_cuts(tmp_path, embed):
    pixels = texture(0, 256, grain=2.6)
    pixels[:, :64] = 243
    source = write_pyramid(tmp_path / "in" / "OSCC" / "p7_a.tif", pixels, 0.25)
    embed(microns_per_pixel=0.5, group_pattern=r"p\d+")
    cut = read_table(oscc_tl.patches(source, out=tmp_path / "cut", size=32, microns_per_pixel=0.5))
    with h5py.File(tmp_path / "out" / "bags" / "p7_a.h5") as file:
        assert len(cut) == 12 and file["coords"].attrs["patch_size_level0"] == 64
        np.testing.assert_array_equal(file["coords"], cut[["x", "y"]].astype(int))
        expected = quarters([Image.open(tmp_path / "cut" / path) for path in cut["path"]])
        np.testing.assert_array_equal(file["features"], expected)
        stated = [file.attrs[name] for name in ("encoder", "microns_per_pixel", "patch_size")]
    assert stated == ["quarters", 0.5, 32]
    rows = manifest_of(tmp_path)[["path", "label", "group", "source"]].to_numpy().tolist()
    assert rows == [["bags/p7_a.h5", "OSCC", "p7", str(source)]]


def test_a_bags_attributes_tile_a_new_slide_alike(tmp_path, embed):
    source = slide(tmp_path, "a.tif", scale=0.4)
    embed(microns_per_pixel=0.5, size=40, stride=20, min_tissue=0.7, keep_ink=True)
    bag = read_bag(tmp_path / "out" / "bags" / "a.h5")
    case = Source(str(source), "a").case(Tiling.from_attributes(bag.attributes), 32)
    ((_, again),) = VectorStore(Quarters(), 0).each([case])
    np.testing.assert_array_equal(again.boxes[:, :2], bag.coords)
    np.testing.assert_array_equal(again.vectors, bag.features)
    assert len(bag.coords) == 25
    with pytest.raises(UserError, match="do not all record one stride"):
        Tiling.from_attributes({"patch_size": 256})


def test_a_sheet_labels_the_bags_and_they_load_for_training(tmp_path, embed):
    for number in range(1, 10):
        slide(tmp_path, f"00{number}_HE.tif", number)
    lines = [f"{number},G{number % 2},{50 + number}" for number in range(1, 9)]
    (tmp_path / "s.csv").write_text("\n".join(["Patient,Grade,Age", *lines]))
    embed(labels=tmp_path / "s.csv", label_column="Grade", relabel=["G0=low", "G1=high"])
    assert read_table(tmp_path / "out" / "left_out.csv")["group"].tolist() == ["009"]
    table = load(tmp_path / "out" / "manifest.csv").table
    assert table[["label", "group", "Age"]].iloc[1].tolist() == ["low", "002", "52"]
    assert len(table) == 8


def test_failures_are_listed_and_only_what_is_new_or_changed_is_done_again(tmp_path, embed):
    slide(tmp_path, "a.tif")
    slide(tmp_path, "b.tif", 1, scale=None)
    write_pyramid(tmp_path / "in" / "c.tif", np.full((128, 128, 3), 244, "u1"), 0.5, levels=2)
    (tmp_path / "in" / "d.svs").write_text("no slide")
    assert embed(microns_per_pixel=0.5) == 16
    reasons = read_table(tmp_path / "out" / "failed.csv")["reason"]
    for reason, words in zip(reasons, ["its scale", "only glass", "cannot be opened"], strict=True):
        assert words in reason
    assert embed(microns_per_pixel=0.5) == 0
    left_out = list_manifest(tmp_path / "out" / "manifest.csv", labelled=False).left_out
    assert [(row.path[-5:], row.reason) for row in left_out] == [
        (name, "could not be embedded") for name in ("b.tif", "c.tif", "d.svs")
    ]
    for seed, name in enumerate(["a.tif", "b.tif", "c.tif", "d.svs"], 5):
        slide(tmp_path, name, seed)
    assert embed(microns_per_pixel=0.5) == 64 and len(manifest_of(tmp_path)) == 4
    assert not any((tmp_path / "out" / name).exists() for name in ("failed.csv", "left_out.csv"))
    shutil.move(tmp_path / "in", tmp_path / "moved")
    assert embed("moved", microns_per_pixel=0.5) == 0 and len(manifest_of(tmp_path)) == 4
    assert embed("moved", microns_per_pixel=0.5, source_microns_per_pixel=0.25) == 16


def test_when_all_fail_other_settings_may_be_tried(tmp_path, embed):
    slide(tmp_path, "a.tif")
    with pytest.raises(UserError, match=r"a\.tif is smaller than one tile"):
        embed(size=256)
    assert embed() == 16


def test_an_interrupted_slide_leaves_no_file(tmp_path, embed):
    slide(tmp_path, "a.tif"), slide(tmp_path, "b.tif", 1)
    with pytest.raises(KeyboardInterrupt):
        embed(encoder=Failing(after=20))
    assert [path.name for path in (tmp_path / "out").rglob("*.h5")] == ["a.h5"]
    assert embed() == 16


def test_other_settings_need_overwrite_and_a_users_file_is_never_replaced(tmp_path, embed):
    slide(tmp_path, "a.tif")
    embed()
    with pytest.raises(UserError, match="made with the encoder quarters, not other"):
        embed(model="other")
    with pytest.raises(UserError, match="made with the patch_size 32, not 64"):
        embed(size=64)
    with pytest.raises(KeyboardInterrupt):
        embed(encoder=Failing(after=0), size=64, overwrite=True)
    assert len(read_bag(tmp_path / "out" / "bags" / "a.h5").features) == 16
    assert (embed(size=64, overwrite=True), embed(size=64)) == (4, 0)
    slide(tmp_path, "b.tif", 1)
    (tmp_path / "out" / "bags" / "b.h5").write_text("mine")
    with pytest.raises(UserError, match=r"b\.h5 already exists"):
        embed(size=64)
    assert (tmp_path / "out" / "bags" / "b.h5").read_text() == "mine"


def test_jobs_with_other_inputs_add_to_one_manifest_and_namesakes_stay_apart(tmp_path, embed):
    sources = [slide(tmp_path, f"{patient}/scan.tif", seed) for seed, patient in enumerate("abc")]
    assert (embed("in/a"), embed("in/b/scan.tif")) == (16, 16)
    typed = manifest_of(tmp_path).assign(age=["61", "47"])
    typed.to_csv(tmp_path / "out" / "manifest.csv", sep=";", index=False)
    assert embed() == 16
    table = manifest_of(tmp_path)
    assert table["age"].tolist() == ["61", "47", ""] and table["label"].tolist() == list("abc")
    for path, source in zip(table["path"], sources, strict=True):
        corner = quarters(open_scene(source).read(0, 0, 32, 32, 32))
        np.testing.assert_array_equal(read_bag(tmp_path / "out" / path).features[:1], corner)


def test_tiles_give_one_table_that_survives_an_interruption(tmp_path, embed, monkeypatch):
    monkeypatch.setattr(writer, "_TILES_IN_PART", 5)
    write_set(tmp_path / "in", each=6)
    (tmp_path / "in" / "OSCC" / "empty.png").touch()
    with pytest.raises(KeyboardInterrupt):
        embed(encoder=Failing(after=5))
    assert (embed(), embed()) == (7, 0)
    save(tmp_path / "in" / "OSCC" / "OSCC_2.png", texture(99))
    (tmp_path / "in" / "OSCC" / "empty.png").unlink()
    assert embed() == 1
    assert embed(relabel=["Normal="]) == 0
    table = manifest_of(tmp_path)
    with np.load(tmp_path / "out" / "embeddings.npz") as stored:
        assert set(stored) == {"path", "features"} and set(table["label"]) == {"OSCC"}
        assert stored["path"].tolist() == table["path"].tolist() and len(table) == 6
        expected = quarters([Image.open(path) for path in table["path"]])
        np.testing.assert_array_equal(stored["features"], expected)


@pytest.mark.parametrize(
    "side, flags, suffix",
    [
        (512, {}, ".png"),
        (520, {"min_tissue": 0}, ".h5"),
        (520, {"treat_as": "tiles"}, ".png"),
        (64, {"size": 32}, ".h5"),
        (63, {"size": 32}, ".png"),
        (63, {"treat_as": "bags"}, ".h5"),
    ],
)
def test_what_counts_as_a_tile(tmp_path, embed, side, flags, suffix):
    save(tmp_path / "in" / "a.png", texture(0, side)[:64])
    embed(**flags)
    assert manifest_of(tmp_path)["path"][0].endswith(suffix)


@pytest.mark.slow
def test_two_processes_share_the_work(tmp_path):
    for seed in range(4):
        slide(tmp_path, f"{seed}.tif", seed)
    write_set(tmp_path / "in", each=3)
    (tmp_path / "meeting").mkdir()
    places = [tmp_path / name for name in ("in", "out", "meeting")]
    words = [sys.executable, "-m", "tests.images.fake_encoder", *places]
    running = [subprocess.Popen(words, cwd=ROOT, stdout=subprocess.PIPE) for _ in range(2)]
    seen = [int(process.communicate(timeout=200)[0].split()[-1]) for process in running]
    assert min(seen) > 0 and sum(seen) == 4 * 16 + 6
    assert len(manifest_of(tmp_path)) == 10
    assert len(np.load(tmp_path / "out" / "embeddings.npz")["features"]) == 6


@pytest.mark.slow
def test_a_runs_vectors_are_those_of_predict(tiny_run, tiny_set, tmp_path):
    source = write_pyramid(tmp_path / "a.tif", texture(0, 256, grain=2.6), 0.25)
    tile = next(tiny_set.rglob("*.png"))
    oscc_tl.predict(tiny_run, [source, tile], out=tmp_path / "p.csv", embeddings=True)
    (tmp_path / "m.csv").write_text(f"path\n{source}\n{tile}\n")
    oscc_tl.embed(tmp_path / "m.csv", model=tiny_run, out=tmp_path / "out")
    bag = read_bag(tmp_path / "out" / "bags" / "a.h5")
    expected = np.load(tmp_path / "p_files" / "a.tif.embeddings.npy")
    np.testing.assert_allclose(bag.features, expected, atol=1e-4)
    np.testing.assert_allclose(
        np.load(tmp_path / "out" / "embeddings.npz")["features"][0],
        np.load(tmp_path / "p_files" / "embeddings.npz")["features"][1],
        atol=1e-4,
    )
    reopened = encoders.open_encoder(**json.loads(bag.attributes["encoder_source"]))
    assert reopened.key == bag.attributes["encoder_key"]


def test_photographs_share_batches_though_some_come_from_the_cache(embed, tmp_path, monkeypatch):
    class Counting(Quarters):
        batch_size = 16

        def __call__(self, images):
            batches.append(len(images))
            return super().__call__(images)

    monkeypatch.setenv("OSCC_TL_CACHE", str(tmp_path / "cache"))
    batches = []
    for numbers in ([1, 3], range(6)):
        for number in numbers:
            save(tmp_path / "in" / f"{number}.png", texture(number, 96))
        embed(encoder=Counting(), size=32, feature_cache=True, overwrite=True)
    assert batches == [16, 2, 16, 16, 4]
    for number in range(6):
        bag = read_bag(tmp_path / "out" / "bags" / f"{number}.h5")
        tiles = texture(number, 96).reshape(3, 32, 3, 32, 3).swapaxes(1, 2)
        np.testing.assert_allclose(bag.features, quarters(tiles), atol=1e-3)


@pytest.mark.slow
def test_a_folder_in_16_bits_goes_on_where_they_are_lacking(tiny_run, tmp_path, capsys):
    flags = {"model": tiny_run, "out": tmp_path / "out", "feature_cache": False}
    slide(tmp_path, "a.tif")
    with planning_for(T4):
        oscc_tl.embed(tmp_path / "in", precision="float16", treat_as="bags", **flags)
    recipe = (tmp_path / "out" / "embed.json").read_bytes()
    slide(tmp_path, "b.tif")
    with planning_for(Hardware("cpu", "CPU", "avx2")):
        oscc_tl.embed(tmp_path / "in", treat_as="bags", **flags)
    assert "begun in float16" in capsys.readouterr().out
    assert (tmp_path / "out" / "embed.json").read_bytes() == recipe
    first, later = (read_bag(tmp_path / "out" / "bags" / name) for name in ("a.h5", "b.h5"))
    np.testing.assert_allclose(later.features, first.features, atol=0.02)
    for name in ("encoder_key", "encoder_source"):
        assert later.attributes[name] == first.attributes[name]


def test_a_folder_from_before_precisions_goes_on_in_float32(tmp_path):
    (tmp_path / "embed.json").write_text(json.dumps({"encoder_source": '{"model": "dinov2"}'}))
    assert precision_for(tmp_path / "embed.json", "auto", tmp_path) == "float32"
