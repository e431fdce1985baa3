import errno
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from oscc_tl import UserError, patches
from oscc_tl.storage.tables import read_table
from tests.data.pictures import load, save, texture, write_pyramid, write_set
from tests.images.drawing import annotation, box, places


def test_glass_and_blur_are_dropped_and_tiles_keep_their_pixels(tmp_path):
    pixels = texture(0, 140)
    pixels[:64, :64] = (255, 215, 250)
    pixels[64:128, :64] = texture(1, 64, grain=7)
    source = save(tmp_path / "set" / "OSCC" / "a.png", pixels)
    manifest = patches(tmp_path / "set", out=tmp_path / "out", size=64, edges=False)
    assert places(manifest) == {(64, 0): "OSCC", (64, 64): "OSCC"}
    covered = places(patches(tmp_path / "set", out=tmp_path / "covered", size=64))
    assert {(76, 0), (76, 64), (76, 76)} < set(covered)
    last = read_table(manifest).iloc[-1]
    assert (last["source"], last["group"]) == (str(source), "OSCC/a.png")
    np.testing.assert_array_equal(
        Image.open(manifest.parent / last["path"]), pixels[64:128, 64:128]
    )


def test_overlapping_tiles_train_with_their_sources_columns(tmp_path):
    rows = write_set(tmp_path, each=4, size=64)
    lines = [f"{path},{label},p{n % 4},100x" for n, (path, label) in enumerate(rows)]
    (tmp_path / "m.csv").write_text("\n".join(["path,label,group,magnification", *lines]))
    out = tmp_path / "out"
    dataset = load(
        patches(tmp_path / "m.csv", out=out, size=32, stride=16, source_microns_per_pixel=2)
    )
    assert dataset.table["group"].value_counts().to_dict() == {f"p{n}": 18 for n in range(4)}
    assert set(dataset.table["magnification"]) == {"100x"} and dataset.microns_per_pixel == 2


def test_annotations_label_a_slides_tiles(tmp_path):
    slide = write_pyramid(tmp_path / "slide.tif", texture(0, 512), 0.5)
    features = [
        annotation("Tumor", box(0, 0, 384, 384), box(128, 128, 256, 256)),
        annotation("../Stroma", box(256, 256, 512, 512)),
        annotation("Ignore*", box(0, 0, 384, 128)),
        annotation(None, box(0, 384, 128, 512)),
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": [5, 5]}},
    ]
    collection = {"type": "FeatureCollection", "features": features}
    (tmp_path / "slide.geojson").write_text(json.dumps(collection))
    manifest = patches(slide, out=tmp_path / "out", size=128)
    assert places(manifest) == {
        **dict.fromkeys([(0, 128), (256, 128), (0, 256), (128, 256)], "Tumor"),
        **dict.fromkeys([(384, 256), (256, 384), (384, 384)], "../Stroma"),
    }
    assert len(list((tmp_path / "out" / "tiles").rglob("*.png"))) == 7


@pytest.mark.parametrize(
    "content, message",
    [
        ("{", "not GeoJSON"),
        ("[1]", "not GeoJSON"),
        (json.dumps(annotation("a", box(0, 0, 1e30, 9))), "not GeoJSON"),
        (json.dumps(annotation("a", box(900, 900, 999, 999))), "marks no area"),
    ],
)
def test_faulty_annotations_are_named(tmp_path, content, message):
    (tmp_path / "a.geojson").write_text(content)
    with pytest.raises(UserError, match=f"a.geojson.* {message}"):
        patches(save(tmp_path / "a.png", texture(0, 64)), out=tmp_path / "out", size=32)
    assert not (tmp_path / "out").exists()


def test_a_small_mask_of_ones(tmp_path):
    save(tmp_path / "OSCC" / "a.png", texture(0, 128))
    save(tmp_path / "masks" / "a_mask.png", np.array([[0, 1], [0, 0]], np.uint8))
    options = {"out": tmp_path / "out", "size": 64, "masks": tmp_path / "masks"}
    assert places(patches(tmp_path, **options)) == {(64, 0): "OSCC"}
    save(tmp_path / "OSCC" / "b.png", texture(1, 128))
    with pytest.raises(UserError, match="one file named b"):
        patches(tmp_path, **options, overwrite=True)
    assert len(list((tmp_path / "out").rglob("*.png"))) == 1


def test_two_scanners_give_the_same_field_of_view(tmp_path):
    fine = texture(0, 512, grain=3)
    write_pyramid(tmp_path / "set" / "fine.tif", fine, 0.25)
    write_pyramid(tmp_path / "set" / "coarse.tif", np.asarray(Image.fromarray(fine).reduce(2)), 0.5)
    manifest = patches(tmp_path / "set", out=tmp_path / "out", size=128, microns_per_pixel=0.5)
    table = read_table(manifest)
    tiles = np.array([Image.open(manifest.parent / path) for path in table["path"]])
    assert table["side"].tolist() == ["128"] * 4 + ["256"] * 4
    np.testing.assert_array_equal(tiles[:4], tiles[4:])
    with pytest.raises(UserError, match="--source-microns-per-pixel"):
        patches(write_pyramid(tmp_path / "a.tif", fine), out=tmp_path / "b", microns_per_pixel=0.5)


def test_skipping_a_broken_source_is_opt_in(tmp_path):
    save(tmp_path / "set" / "x" / "a.png", texture(0, 64))
    save(tmp_path / "set" / "x" / "a.bmp", texture(1, 64))
    (tmp_path / "set" / "x" / "b.png").touch()
    with pytest.raises(UserError, match=r"b\.png is empty.*--skip-broken"):
        patches(tmp_path / "set", out=tmp_path / "out", size=64)
    manifest = patches(tmp_path / "set", out=tmp_path / "out", size=64, skip_broken=True)
    assert read_table(manifest)["path"].nunique() == 2


def test_a_manifest_states_each_photographs_scale(tmp_path):
    for name in "ab":
        save(tmp_path / f"{name}.png", texture(0, 128))
    (tmp_path / "m.csv").write_text("path;microns_per_pixel\na.png;0,5\nb.png;1\n")
    table = read_table(
        patches(tmp_path / "m.csv", out=tmp_path / "o", size=32, microns_per_pixel=1)
    )
    assert table["side"].value_counts().to_dict() == {"32": 16, "64": 4}
    (tmp_path / "m.csv").write_text("path,microns_per_pixel\na.png,40x\n")
    with pytest.raises(UserError, match=r"a\.png is '40x'"):
        patches(tmp_path / "m.csv", out=tmp_path / "p")


def test_a_sheet_labels_photographs_that_are_named_by_patient(tmp_path):
    for seed, name in enumerate(["007_a", "007_b", "012_a", "020_a", "031_a"]):
        save(tmp_path / "photos" / f"{name}.png", texture(seed, 32))
    (tmp_path / "s.csv").write_text("Patient;Grade;Age\n7;G1;61\n12;G2;54\n20;GX;70\n")
    sheet = {"labels": tmp_path / "s.csv", "label_column": "grade"}
    relabel = ["G1=low", "G2=high", "GX="]
    manifest = patches(tmp_path / "photos", out=tmp_path / "out", size=32, relabel=relabel, **sheet)
    rows = read_table(manifest)[["label", "group", "Age"]].to_numpy().tolist()
    assert rows == [["low", "007", "61"], ["low", "007", "61"], ["high", "012", "54"]]
    left_out = read_table(tmp_path / "out" / "left_out.csv")
    assert list(left_out["group"]) == ["031", "020"]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_overwriting_spares_the_users_own_tiles_and_manifest(tmp_path):
    save(tmp_path / "project" / "tiles" / "mine.png", texture(0, 32))
    (tmp_path / "project" / "manifest.csv").write_text("path,label\ntiles/mine.png,OSCC\n")
    source, before = save(tmp_path / "a.png", texture(1, 64)), files_in(tmp_path / "project")
    with pytest.raises(UserError, match="never replaced"):
        patches(source, out=tmp_path / "project", size=32, overwrite=True)
    assert files_in(tmp_path / "project") == before


def test_earlier_tiles_are_neither_sources_nor_replaced_while_they_are_the_input(tmp_path):
    save(tmp_path / "OSCC" / "a.png", texture(0, 64))
    for _ in range(2):
        manifest = patches(tmp_path, out=tmp_path / "out", size=32, overwrite=True)
        assert len(read_table(manifest)) == 4
    with pytest.raises(UserError, match="would replace the input"):
        patches(manifest, out=tmp_path / "out", size=16, overwrite=True)


def test_a_full_disk_leaves_the_earlier_tiles_whole(tmp_path, monkeypatch):
    source, out = save(tmp_path / "a.png", texture(0, 64)), tmp_path / "out"
    patches(source, out=out, size=32)
    before, real_save = files_in(out), Image.Image.save

    def save_until_full(image, path, **options):
        if path.name == "a_x16_y32.png":
            raise OSError(errno.ENOSPC, "No space left on device")
        real_save(image, path, **options)

    monkeypatch.setattr(Image.Image, "save", save_until_full)
    with pytest.raises(OSError, match=r"a_x16_y32\.png"):
        patches(source, out=out, size=16, min_sharpness=0, overwrite=True)
    assert files_in(out) == before


@pytest.mark.slow
def test_a_rerun_clears_what_a_killed_one_left(tmp_path):
    source, out = save(tmp_path / "a.png", texture(0, 64)), tmp_path / "out"
    code = """
import os, sys, oscc_tl, oscc_tl.images.labelling.cutting
oscc_tl.images.labelling.cutting._overview = lambda *_: os._exit(9)
oscc_tl.patches(sys.argv[1], out=sys.argv[2], size=16, min_sharpness=0)
"""
    assert subprocess.run([sys.executable, "-c", code, source, out]).returncode == 9
    assert len(list(out.rglob("*.png"))) == 16
    patches(source, out=out, size=32)
    assert len(list(out.rglob("*.png"))) == 4
