"""The audit of a set: related pictures, leaks, poor images and shortcuts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from PIL import Image

from oscc_tl.data.groups import grouping_advice, join_families
from oscc_tl.data.listing import NAME, Listing
from oscc_tl.data.scan import Scan, scan_images
from oscc_tl.data.splits import missing_classes
from oscc_tl.errors import UserError, some_of
from oscc_tl.images.tissue import MIN_SHARPNESS, sharpness, tissue_fraction
from oscc_tl.leakage.leaks import crossing_groups, under_two_labels
from oscc_tl.leakage.overlaps import OverlapSearch
from oscc_tl.leakage.shortcuts import shortcut_scores

KINDS = {
    "identical": "the same bytes",
    "copy": "re-encoded, resized, flipped or turned",
    "warped": "rotated, zoomed or sheared",
    "overlap": "overlapping fields",
}
_BLANK_BELOW = 0.05
# Focus is judged at about the size at which a network sees the picture.
_JUDGED_SIDE = 256
_UNEVEN_RATIO = 3
# A shortcut is worth a warning once it has come this share of the way from chance to perfect.
_SHORTCUT_GAIN = 0.25


@dataclass
class Findings:
    image_count: int
    # path_a, path_b, kind, label_a, label_b, crosses, overlap, inliers
    pairs: pd.DataFrame
    # path, label, problem, detail
    problems: pd.DataFrame
    # Without unreadable images and pictures that have two labels; each family is one group.
    manifest: pd.DataFrame
    class_counts: pd.DataFrame
    shortcuts: pd.DataFrame
    warnings: list[str]

    @property
    def two_label_pairs(self) -> pd.DataFrame:
        labelled = (self.pairs["label_a"] != "") & (self.pairs["label_b"] != "")
        return self.pairs[labelled & (self.pairs["label_a"] != self.pairs["label_b"])]


def examine(listing: Listing) -> Findings:
    everything = listing.table
    search = OverlapSearch(len(everything))
    quality = np.full((len(everything), 2), np.nan)

    def look_at(row: int, image: Image.Image) -> None:
        search.add(row, image)
        tile = np.asarray(image.reduce(max(1, min(image.size) // _JUDGED_SIDE)))
        quality[row] = tissue_fraction(tile), sharpness(tile)

    scan = scan_images(everything["path"].tolist(), look_at)
    if len(scan.problems) == len(everything):
        raise UserError(f"No image can be read. {scan.problems[0]}")
    everything = everything.assign(digest=scan.digests.astype(str))
    links = _links(scan, search)
    linked_rows = links[["a", "b"]].to_numpy(int)
    same_picture = linked_rows[links["kind"].isin(["identical", "copy"])]
    labelled = (everything["label"] != "").to_numpy()
    conflict = under_two_labels(everything["label"], same_picture[labelled[same_picture].all(1)])

    groups, merged = join_families(everything, linked_rows)
    usable = (scan.digests != "") & ~conflict
    table = everything.assign(group=groups)[usable]
    leaky = [c for c in ("split", "fold") if c in table and crossing_groups(table, c)]
    scored = table[labelled[usable]]
    rows = scored.index.to_numpy()
    findings = Findings(
        image_count=len(everything),
        pairs=_describe_pairs(links, everything),
        problems=_problems(everything, scan, quality, conflict),
        manifest=table.drop(columns=[NAME, "digest", *leaky]),
        class_counts=_class_counts(everything),
        shortcuts=shortcut_scores(
            scored, scan.colour[rows, :3], scan.sizes[rows], scan.formats[rows]
        ),
        warnings=list(listing.warnings),
    )
    findings.warnings += _leak_warnings(findings, everything, merged, leaky)
    findings.warnings += _set_warnings(findings, listing)
    return findings


def _links(scan: Scan, search: OverlapSearch) -> pd.DataFrame:
    """The pairs of rows that show the same tissue."""
    links = {
        pair: ("warped" if found.warped else "overlap", round(found.overlap, 2), found.inliers)
        for pair, found in search.matches().items()
    }
    for a, b in scan.copies_among(np.arange(len(scan.digests))).tolist():
        kind = "identical" if scan.digests[a] == scan.digests[b] else "copy"
        links[a, b] = (kind, 1.0, links[a, b][2] if (a, b) in links else 0)
    rows = [(*pair, *link) for pair, link in sorted(links.items())]
    return pd.DataFrame(rows, columns=["a", "b", "kind", "overlap", "inliers"])


def _describe_pairs(links: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    a, b = (table.iloc[links[side].to_numpy(int)].reset_index(drop=True) for side in "ab")
    crosses = pd.Series("", links.index)
    for column in ("split", "fold"):
        if column in table:
            crosses += np.where(a[column] != b[column], f" {column}", "")
    return pd.DataFrame(
        {
            "path_a": a["path"],
            "path_b": b["path"],
            "kind": links["kind"],
            "label_a": a["label"],
            "label_b": b["label"],
            "crosses": crosses.str.strip(),
            "overlap": links["overlap"],
            "inliers": links["inliers"],
        }
    )


def _problems(
    table: pd.DataFrame, scan: Scan, quality: np.ndarray, conflict: np.ndarray
) -> pd.DataFrame:
    tissue, focus = quality.T
    blurred = (tissue >= _BLANK_BELOW) & (focus < MIN_SHARPNESS)
    found = [
        *((row, "unreadable", message) for row, message in scan.problems.items()),
        *((row, "two labels", "") for row in np.flatnonzero(conflict)),
        *((row, "blurred", f"sharpness {focus[row]:.2f}") for row in np.flatnonzero(blurred)),
        *((r, "blank", f"{tissue[r]:.0%} tissue") for r in np.flatnonzero(tissue < _BLANK_BELOW)),
    ]
    rows = [(table["path"][row], table["label"][row], *rest) for row, *rest in found]
    return pd.DataFrame(rows, columns=["path", "label", "problem", "detail"])


def _class_counts(table: pd.DataFrame) -> pd.DataFrame:
    counts = table.groupby("label").size().to_frame("images")
    if (grouped := table[table["group"] != ""]).size:
        counts["groups"] = grouped.groupby("label")["group"].nunique()
    if "split" in table:
        counts = counts.join(pd.crosstab(table["label"], table["split"]))
    return counts.fillna(0).astype(int)


def _leak_warnings(
    findings: Findings, table: pd.DataFrame, merged: list[str], leaky: list[str]
) -> list[str]:
    warnings = []
    if len(two_labels := findings.two_label_pairs):
        same = two_labels["kind"].isin(["identical", "copy"]).sum()
        warnings.append(
            f"Pairs with different labels: {same} show the same picture and are left out of "
            f"manifest.csv; {len(two_labels) - same} share tissue and need a pathologist's look."
        )
    for column in ("split", "fold"):
        if column not in table:
            continue
        if crossing := findings.pairs["crosses"].str.contains(column).sum():
            warnings.append(f"Pairs of related images that lie in different {column}s: {crossing}.")
        if groups := list(crossing_groups(table, column)):
            warnings.append(f"Groups that lie in several {column}s: {some_of(groups)}.")
        if column in leaky:
            warnings.append(f"manifest.csv has no {column} column, because the given one leaks.")
    if "split" in table:
        missing = missing_classes(table[table["label"] != ""], "split")
        warnings += [f"The split {name} lacks {some_of(lost)}." for name, lost in missing.items()]
    if merged:
        warnings.append(f"manifest.csv joins groups that share tissue: {some_of(merged, 3, '; ')}.")
    return warnings


def _set_warnings(findings: Findings, listing: Listing) -> list[str]:
    warnings = []
    if listing.grouping is None:
        warnings.append(
            "The set has no groups. The audit links images that share tissue, but cannot tell "
            f"which other images come from one patient. {grouping_advice(listing.table)}"
        )
    counts = findings.problems["problem"].value_counts()
    poor = [
        f"{counts[name]} {name}" for name in ("unreadable", "blurred", "blank") if name in counts
    ]
    if poor:
        warnings.append(f"Poor images: {', '.join(poor)}. problems.csv names them.")
    sizes = findings.class_counts["images"]
    if "" in sizes:
        warnings.append(f"Images without a label: {sizes['']}. train needs one for each.")
        sizes = sizes.drop("")
    if len(sizes) > 1 and sizes.max() >= _UNEVEN_RATIO * sizes.min():
        warnings.append(
            f"The classes are uneven: {sizes.idxmax()} has {sizes.max():,} images and "
            f"{sizes.idxmin()} {sizes.min():,}. Judge a model by balanced accuracy."
        )
    chance = 1 / max(len(sizes), 1)
    warnings += [
        f"On a random split, {name} alone reaches {score:.0%} balanced accuracy; "
        f"chance is {chance:.0%}."
        for name, score in findings.shortcuts["random"].items()
        if score > chance + _SHORTCUT_GAIN * (1 - chance)
    ]
    return warnings
