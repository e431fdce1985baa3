"""Rebuild the tables in this folder from the folders of the three sets."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.auditing.examination import examine_images
from oscc_tl.data.patients import KEPT_TOGETHER, tied
from oscc_tl.data.scan import scan_images
from oscc_tl.images.reading import find_images
from oscc_tl.leakage.copies import families_of
from oscc_tl.leakage.leaks import under_two_labels
from oscc_tl.storage.tables import write_table

FOLDS = 5
RUN_LENGTH = 10


def kather_manifest(folder: Path) -> pd.DataFrame:
    paths = pd.Series([f"{file.parent.name}/{file.name}" for file in find_images(folder)])
    slide = paths.str.extract(r"CRC-Prim-HE-(\d\d)")[0]
    return pd.DataFrame(
        {
            "path": paths,
            "label": paths.str.split("/").str[0],
            "group": "slide-" + slide,
            "fold": (slide.astype(int) - 1) % FOLDS,
        }
    )


def oral_manifest(folder: Path) -> pd.DataFrame:
    """Every file, with a reason where it is to be left out."""
    files = pd.Series(find_images(folder))
    names = files.map(lambda file: file.name)
    table = names.str.extract(r"(?P<label>Normal|OSCC)_(?P<magnification>\d+x)_(?P<number>\d+)")
    table = table.assign(file=files.map(str), path=table["label"] + "/" + names)
    table["number"] = table["number"].astype(int)
    table = table.sort_values(["label", "magnification", "number"], ignore_index=True)
    series = table["label"] + "_" + table["magnification"]
    table["fold"] = FOLDS * (table["number"] - 1) // series.groupby(series).transform("size")
    for (name, _), numbers in table.groupby([series, "fold"])["number"]:
        for run in np.array_split(numbers.index, round(len(numbers) / RUN_LENGTH)):
            table.loc[run, "group"] = f"{name}_{numbers[run].min()}-{numbers[run].max()}"

    scan = scan_images(table["file"].tolist(), lambda row, image: None)
    copies = scan.copies_among(table.index.to_numpy())
    conflict = under_two_labels(table["label"], copies)
    table["reason"] = np.where(conflict, "the same picture under two labels", "")
    table["same_as"] = ""
    for a, b in copies:
        if conflict[a]:
            table.loc[[a, b], "same_as"] = table["path"][b], table["path"][a]
        elif table["fold"][a] != table["fold"][b]:
            table.loc[b, ["reason", "same_as"]] = "a copy from another fold", table["path"][a]
        else:
            table["group"] = table["group"].replace(table["group"][b], table["group"][a])
    return table


def with_overlaps_tied(table: pd.DataFrame) -> pd.DataFrame:
    """So that a single split parts no more overlapping fields than the folds do."""
    pairs = np.array([*examine_images(table["file"].tolist()).links])
    fold = table["fold"].to_numpy()
    within = pairs[fold[pairs[:, 0]] == fold[pairs[:, 1]]]
    return tied(table, pd.Series(families_of(len(table), within), table.index).astype(str))


def ebhi_sheet(folder: Path) -> pd.DataFrame:
    files = find_images(folder)
    patients = [file.name.partition("-")[0].upper() for file in files]
    ill = pd.Series(["Adenocarcinoma" in file.parts for file in files]).groupby(patients).any()
    diagnoses = ill.map({True: "Carcinoma", False: "No carcinoma"})
    return diagnoses.rename_axis("Patient ID").reset_index(name="Diagnosis")


def write_manifests(kather: Path, oral: Path, ebhi: Path, out: Path) -> None:
    write_table(out / "ebhi-patients.csv", ebhi_sheet(ebhi))
    write_table(out / "kather2016.csv", kather_manifest(kather))
    table = oral_manifest(oral).assign(set="oral-rahman")
    kept = table["reason"] == ""
    columns = ["path", "label", "group", "fold", "magnification", KEPT_TOGETHER]
    write_table(out / "oral-rahman.csv", with_overlaps_tied(table[kept])[columns])
    write_table(
        out / "left_out.csv", table.loc[~kept, ["set", "path", "label", "reason", "same_as"]]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("kather", "oral", "ebhi"):
        parser.add_argument(name, type=Path)
    write_manifests(**vars(parser.parse_args()), out=Path(__file__).parent)
