import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from oscc_tl import UserError, audit
from oscc_tl.data.bags import write_bag
from oscc_tl.storage.tables import read_table
from tests.data.pictures import load, save, texture, write_set

MEASURED = ["path_a", "path_b", "kind", "overlap", "inliers"]


def kinds_in(out):
    return {
        tuple(sorted(Path(path).stem for path in (row.path_a, row.path_b))): row.kind
        for row in read_table(out / "duplicates.csv").itertuples()
    }


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    train, test = folder / "set" / "train", folder / "set" / "test"
    write_set(train, ("Normal", "<img src=x onerror=alert(1)>"), size=96)
    shutil.copy(train / "Normal" / "Normal_1.png", train / "Normal" / "same.png")
    save(test / "Normal" / "turned.jpg", np.rot90(texture(1, 96)))
    shear = cv2.getRotationMatrix2D((48, 48), 25, 1.15) + np.array([[0, 0.1, -4], [0, 0, 3]])
    save(train / "Normal" / "warped.jpg", cv2.warpAffine(texture(2, 96), shear, (96, 96))[::-1])
    field = texture(50, 160)
    save(train / "Normal" / "left.png", field[:110, :110])
    save(train / "Normal" / "right.png", field[10:120, 44:154])
    save(train / "Normal" / "=1+1.png", texture(10, 96)[:, ::-1])
    save(train / "Normal" / "glass.png", np.full((96, 96, 3), 243, np.uint8))
    save(train / "Normal" / "blur.png", texture(60, 96, grain=6))
    (train / "Normal" / "broken.png").write_text("no image")
    return audit(folder / "set", out=folder / "out")


@pytest.mark.slow
def test_each_planted_pair_is_found_and_no_other(audited):
    assert kinds_in(audited) == {
        ("Normal_1", "same"): "identical",
        ("Normal_2", "turned"): "copy",
        ("Normal_3", "warped"): "warped",
        ("left", "right"): "overlap",
        ("<img src=x onerror=alert(1)>_1", "=1+1"): "copy",
    }
    pairs = read_table(audited / "duplicates.csv")
    assert pairs["path_a"][pairs["crosses"] == "split"].item().endswith("turned.jpg")
    overlap = float(pairs["overlap"][pairs["kind"] == "overlap"].item())
    assert overlap == pytest.approx(66 * 100 / 110**2, abs=0.02)


def test_poor_images_are_listed(audited):
    problems = read_table(audited / "problems.csv")
    assert {Path(row.path).stem: row.problem for row in problems.itertuples()} == {
        "broken": "unreadable",
        "glass": "blank",
        "blur": "blurred",
        "=1+1": "two labels",
        "<img src=x onerror=alert(1)>_1": "two labels",
    }


def test_its_manifest_trains_with_families_whole(audited):
    dataset = load(audited / "manifest.csv")
    split = dict(
        zip((Path(p).stem for p in dataset.table["path"]), dataset.table["split"], strict=True)
    )
    assert dataset.files_left_out == {"unreadable": 1, "the same picture under two labels": 2}
    assert dataset.table["group"].nunique() == 4 + 1
    assert all(split[a] == split[b] for a, b in kinds_in(audited) if a in split)


def test_the_page_is_self_contained_and_keeps_text_as_text(audited):
    page = (audited / "audit.html").read_text("utf-8")
    assert "<img src=x" not in page and "&lt;img src=x" in page
    assert page.count("<img ") == page.count('<img src="data:') >= 12
    assert "lie in different splits: 1" in page


def test_earlier_output_is_kept(audited):
    with pytest.raises(UserError, match="--overwrite"):
        audit("demo", out=audited)
    with pytest.raises(UserError, match="would replace"):
        audit(audited / "manifest.csv", out=audited, overwrite=True)


def test_shortcuts_are_measured(tmp_path):
    for n in range(15):
        save(tmp_path / "set" / "a" / f"{n}.png", texture(n, 32))
        save(tmp_path / "set" / "b" / f"{n}.jpg", texture(100 + n, 40) // 2)
    page = (audit(tmp_path / "set", out=tmp_path / "out") / "audit.html").read_text("utf-8")
    for shortcut in ("mean colour", "image size", "file format"):
        assert f"{shortcut} alone reaches 100%" in page


def test_one_unlabelled_image_has_no_findings(tmp_path):
    save(tmp_path / "set" / "only.png", np.zeros((1, 1, 3), np.uint8))
    assert kinds_in(audit(tmp_path / "set", out=tmp_path / "out")) == {}


def test_names_and_order_change_nothing(audited, tmp_path):
    files = sorted((audited.parent / "set").glob("*/*/*"), reverse=True)
    for number, file in enumerate(files):
        shutil.copy(file, tmp_path / f"{number:02}{file.suffix}")
    frame = pd.DataFrame({"path": sorted(tmp_path.glob("*.*"))}).sample(frac=1, random_state=0)

    def by_content(out):
        return {
            (frozenset(Path(path).read_bytes() for path in row[:2]), *row[2:])
            for row in read_table(out / "duplicates.csv")[MEASURED].to_numpy()
        }

    assert by_content(audit(frame, out=tmp_path / "out")) == by_content(audited)


def test_many_identical_files_are_one_set_of_copies(tmp_path, capsys):
    first = save(tmp_path / "set" / "a" / "first.png", texture(0, 96))
    for number in range(99):
        shutil.copy(first, first.with_stem(str(number)))
    out = audit(tmp_path / "set", out=tmp_path / "out")
    assert list(kinds_in(out).values()) == ["identical"] * 99
    assert "Sets of copies: 1, with 100 files" in capsys.readouterr().err


def test_too_many_classes_are_refused_before_any_file_is_read(tmp_path):
    (tmp_path / "0.png").touch()
    frame = pd.DataFrame({"path": [f"{n}.png" for n in range(1001)], "label": range(1001)})
    with pytest.raises(UserError, match="1,001 classes; the limit is 1,000"):
        audit(frame, root=tmp_path, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_bags_with_a_sheet_whose_sites_tell_the_label(tmp_path):
    for n in range(22):
        write_bag(tmp_path / "bags" / f"p{n}.h5", np.full((1, 2), min(n, 20)), np.zeros((1, 2)), {})
    rows = [f"p{n},{'abcb'[n % 4]},site {n % 4}" for n in range(1, 23)]
    (tmp_path / "s.csv").write_text("\n".join(["id,grade,Site", *rows]))
    sheet = {"labels": tmp_path / "s.csv", "label_column": "grade", "relabel": ["c=a"]}
    out = audit(tmp_path / "bags", out=tmp_path / "bags" / "audit", **sheet)
    assert "column Site gives the label away" in (out / "audit.html").read_text("utf-8")
    assert kinds_in(out) == {("p20", "p21"): "identical"}
    listed = read_table(out / "problems.csv")[["problem", "detail"]].to_numpy().tolist()
    assert listed == [["two labels", ""]] * 2 + [
        ["no row in the sheet", "p0"],
        ["no images", "p22"],
    ]
    assert load(out / "manifest.csv").classes == ["a", "b"]


@pytest.mark.slow
def test_real_warped_copies_are_traced(real_data, tmp_path):
    originals = [real_data / "oral-rahman-224" / "Normal" / f"Normal_100x_{n}.jpg" for n in (1, 30)]
    copy = real_data / "oral-warped-copies" / "Normal" / "aug_0_6306.jpg"
    (tmp_path / "m.csv").write_text("\n".join(map(str, ["path", *originals, copy])))
    found = kinds_in(audit(tmp_path / "m.csv", out=tmp_path / "out"))
    assert found == {("Normal_100x_1", "aug_0_6306"): "warped"}
