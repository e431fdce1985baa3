import hashlib
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oscc_tl.data import groups
from oscc_tl.data.loading import load_external
from oscc_tl.messages.errors import UserError
from oscc_tl.outputs import replacing
from oscc_tl.settings import Settings
from oscc_tl.storage.tables import write_table
from tests.data.pictures import load, save, texture, write_set
from tests.notices import codes, values_of


def test_every_row_has_its_own_pixels_digest_and_colour(tmp_path):
    write_set(tmp_path)
    (tmp_path / "Normal" / "0.png").touch()
    dataset = load(tmp_path, size=20, skip_broken=True)
    rows = np.arange(20)[::-1]
    for row, pixels in zip(rows, dataset.images(rows), strict=True):
        path = Path(dataset.table["path"][row])
        original = Image.open(path)
        np.testing.assert_array_equal(pixels, original.resize((20, 20), Image.Resampling.BICUBIC))
        assert dataset.table["label"][row] == path.parent.name
        assert dataset.table["digest"][row] == hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        colour = [*np.mean(original, (0, 1)), *np.std(original, (0, 1))]
        np.testing.assert_allclose(dataset.colour[row], colour, rtol=1e-5)
    assert dataset.tiling.field == (32, 32)


def test_broken_files_are_named_and_skipping_is_counted(tmp_path):
    write_set(tmp_path)
    cut = save(tmp_path / "OSCC" / "cut.jpg", texture(99, 128))
    cut.write_bytes(cut.read_bytes()[: int(0.6 * cut.stat().st_size)])
    (tmp_path / "Normal" / "empty.png").touch()
    with pytest.raises(UserError, match=r"(?s)empty\.png.*cut\.jpg.*--skip-broken"):
        load(tmp_path)
    dataset = load(tmp_path, skip_broken=True)
    assert len(dataset.table) == 20
    assert dataset.left_out["reason"].tolist() == ["unreadable"] * 2
    assert values_of("files_left_out", dataset.warnings)["files"] == 2


def test_junk_nesting_and_location_change_nothing(tmp_path):
    classes = ("bénin", "癌 tissue")
    write_set(tmp_path / "clean", classes)
    messy = tmp_path / "moved here"
    for n, file in enumerate(sorted((tmp_path / "clean").glob("*/*"), reverse=True)):
        folder = (
            messy / unicodedata.normalize("NFD", file.parent.name) / ("more", "old", "new")[n % 3]
        )
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / f"é {n}.PNG")
    for junk in (".DS_Store", "._a.jpg", "Thumbs.db", "__MACOSX/a.png", ".ipynb_checkpoints/a.png"):
        for place in (messy / junk, folder / junk):
            place.parent.mkdir(exist_ok=True)
            place.write_text("junk")
    clean, moved = load(tmp_path / "clean"), load(messy)
    assert moved.classes == clean.classes == list(classes)
    assert moved.fingerprint == clean.fingerprint != load(messy, seed=1).fingerprint
    assert dict(moved.table[["digest", "split"]].values) == dict(
        clean.table[["digest", "split"]].values
    )


def test_labels_in_split_folders(tmp_path):
    write_set(tmp_path / "Train", ("1", "2", "10", "OSCC"))
    write_set(tmp_path / "test", ("1", "2", "oscc "), each=2, first_seed=100)
    dataset = load(tmp_path)
    assert dataset.classes == ["1", "2", "10", "OSCC"]
    assert (dataset.table["split"] == "test").equals(dataset.table["path"].str.contains("/test/"))
    assert "'oscc' as 'OSCC'" in values_of("two_spellings", dataset.warnings)["readings"]
    assert "split test lacks 10" in values_of("class_missing_from_part", dataset.warnings)["gaps"]


def test_an_external_set_takes_the_runs_classes(tmp_path):
    write_set(tmp_path, ("oscc",), each=3)
    settings = Settings(data=str(tmp_path))
    dataset = load_external(settings, 16, ["Normal", "OSCC"])
    assert dataset.classes == ["Normal", "OSCC"]
    assert dataset.table[["label", "split"]].to_numpy().tolist() == [["OSCC", "test"]] * 3
    with pytest.raises(UserError, match="Did you mean 'OSC'"):
        load_external(settings, 16, ["Normal", "OSC"])


def test_no_patient_is_in_two_splits(tmp_path):
    for patient in range(20):
        for tile in range(5):
            save(
                tmp_path / "ab"[patient % 2] / f"p{patient}_{tile}.bmp",
                texture([patient, tile], 16),
            )
    table = load(tmp_path, group_pattern=r"p\d+").table
    patients = table["path"].str.extract(r"/(p\d+)_\d+\.bmp")[0]
    assert table["split"].groupby(patients).nunique().tolist() == [1] * 20
    assert table["split"].value_counts().to_dict() == {"train": 70, "val": 15, "test": 15}
    assert codes(load(tmp_path).warnings) == ["grouped_by_names"]


def test_groups_from_flags(tmp_path):
    write_set(tmp_path)
    table = load(tmp_path, group_blocks=4).table
    members = table["path"][table["group"] == "OSCC/OSCC_5-8"]
    assert [Path(path).stem for path in members] == ["OSCC_5", "OSCC_6", "OSCC_7", "OSCC_8"]
    for pattern, message in (("OSCC", "finds nothing in Normal/"), ("(", "not a regular")):
        with pytest.raises(UserError, match=message):
            load(tmp_path, group_pattern=pattern)


def test_copies_stay_together_and_two_labels_go(tmp_path):
    write_set(tmp_path)
    for n in range(5):
        save(tmp_path / "Normal" / f"copy{n}.jpg", np.rot90(texture(0), n), quality=95 - n)
    save(tmp_path / "OSCC" / "wrong.png", texture(1)[::-1])
    dataset = load(tmp_path, ignore_groups=True)
    assert [Path(path).stem for path in dataset.left_out["path"]] == ["Normal_2", "wrong"]
    family = dataset.table[dataset.table["group"] != ""]
    assert {Path(p).stem for p in family["path"]} == {"Normal_1", *(f"copy{n}" for n in range(5))}
    assert family["split"].nunique() == family["group"].nunique() == 1


def test_a_given_split_that_leaks_is_refused(tmp_path):
    write_set(tmp_path / "train")
    write_set(tmp_path / "test", each=2, first_seed=100)
    save(tmp_path / "test" / "Normal" / "again.jpg", texture(0)[:, ::-1])
    with pytest.raises(UserError, match=r"(?s)again\.jpg.*Normal_1\.png.*--allow-leaks"):
        load(tmp_path)
    dataset = load(tmp_path, allow_leaks=True)
    assert (dataset.table["split"] == "test").sum() == 5
    assert "leaks_allowed" in codes(dataset.warnings)


def test_a_manifests_groups_folds_and_scale(tmp_path):
    rows = write_set(tmp_path / "images")
    lines = [f"{path},{label},g{n % 10},{n % 2 + 1},0.5" for n, (path, label) in enumerate(rows)]
    manifest = tmp_path / "m.csv"
    manifest.write_text("\n".join(["path,label,group,fold,microns_per_pixel", *lines]))
    root = str(tmp_path / "images")
    dataset = load(manifest, root=root, folds=2)
    assert dataset.table["fold"].tolist() == [0, 1] * 10
    assert dataset.microns_per_pixel == 0.5
    random = load(manifest, root=root, folds=4, ignore_groups=True)
    assert random.grouping is None and set(random.table["group"]) == {""}

    single = load(manifest, root=root)
    write_table(tmp_path / "split.csv", single.table)
    assert load(tmp_path / "split.csv", seed=5).fingerprint == single.fingerprint

    manifest.write_text(manifest.read_text().replace("g0,1", "g0,2", 1))
    with pytest.raises(UserError, match="group g0 is in the folds 1 and 2"):
        load(manifest, root=root, folds=2)


def test_unusable_folders(tmp_path):
    write_set(tmp_path / "wrapper" / "set", each=1)
    for data, message in (
        (tmp_path / "wrapper", "only 'set'"),
        (tmp_path / "wrapper" / "set" / "OSCC", "not in class folders"),
        ("kather", "Did you mean 'kather2016'"),
    ):
        with pytest.raises(UserError, match=message):
            load(data)


def test_a_column_of_slides_is_pointed_out(tmp_path):
    lines = [f"{path},{label},p{n}" for n, (path, label) in enumerate(write_set(tmp_path))]
    (tmp_path / "m.csv").write_text("\n".join(["path,label,Slide ID", *lines]))
    assert (
        "column Slide ID says" in values_of("no_groups", load(tmp_path / "m.csv").warnings)["cure"]
    )


@pytest.mark.parametrize(
    ("classes", "suspect"),
    [
        ([f"S21-{n:04}" for n in range(12)], True),
        (["Patient 1", "Patient 2"], True),
        ([f"ISUP {n}" for n in range(6)], False),
        (["01_TUMOR", "02_STROMA", "03_COMPLEX"], False),
    ],
)
def test_classes_that_look_like_patients(tmp_path, classes, suspect):
    write_set(tmp_path, classes, each=4, size=16)
    assert ("classes_may_be_patients" in codes(load(tmp_path).warnings)) == suspect


def test_a_fold_that_trains_without_a_class_is_named(tmp_path):
    rows = write_set(tmp_path, size=16) + write_set(tmp_path, ["rare"], 1, 50, 16)
    lines = [f"{path},{label},{n % 3}" for n, (path, label) in enumerate(rows)]
    (tmp_path / "m.csv").write_text("\n".join(["path,label,fold", *lines]))
    warned = values_of("class_never_trained", load(tmp_path / "m.csv", folds=3).warnings)
    assert warned == {"gaps": "fold 2 trains without rare"}


def test_split_by_replaces_folds_that_divide_a_site(tmp_path):
    rows = write_set(tmp_path, size=16)
    lines = [f"{path},{label},{n % 2},{n % 5 or ''}" for n, (path, label) in enumerate(rows)]
    (tmp_path / "m.csv").write_text("\n".join(["path,label,fold,Site", *lines]))
    dataset = load(tmp_path / "m.csv", folds=2, split_by="site")
    assert dataset.table.groupby("Site")["fold"].nunique().drop("").tolist() == [1] * 4
    assert values_of("split_column_blank", dataset.warnings) == {"count": 4, "column": "Site"}
    assert "given_split_replaced" in codes(dataset.warnings)
    with pytest.raises(UserError, match="Did you mean 'Site'"):
        load(tmp_path / "m.csv", split_by="sites")


def test_our_own_output_is_not_a_class(tmp_path):
    write_set(tmp_path, size=16)
    with replacing(tmp_path / "tiles", "patches", [], False) as output:
        save(output.folder / "a.png", texture(99))
    assert load(tmp_path).classes == ["Normal", "OSCC"]


def test_folders_nested_too_deep(tmp_path):
    save(tmp_path.joinpath(*"d" * 40, "a.png"), texture(0))
    with pytest.raises(UserError, match="nested over 32 deep"):
        load(tmp_path)


def test_a_pattern_that_never_returns(tmp_path, monkeypatch):
    monkeypatch.setattr(groups, "PATTERN_SECONDS", 0.05)
    save(tmp_path / "Normal" / f"{'a' * 80}.png", texture(0))
    with pytest.raises(UserError, match="passed its limit"):
        load(tmp_path, group_pattern=r"(a|aa)+\1\d")
