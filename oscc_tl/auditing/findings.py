"""The audit of a set: related pictures, leaks, poor images and shortcuts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from oscc_tl.auditing.examination import Examination, examine_bags, examine_images
from oscc_tl.auditing.shortcuts import shortcut_scores, trial_folds
from oscc_tl.data.bags import is_bag
from oscc_tl.data.dataset import TWO_LABELS
from oscc_tl.data.groups import grouping_advice, keep_families_together
from oscc_tl.data.labels import check_classes, patients_as_classes
from oscc_tl.data.listing import NAME, LeftOut, Listing
from oscc_tl.data.patients import with_ties_as_groups
from oscc_tl.data.splitting.splits import missing_classes
from oscc_tl.leakage.confounders import SHORTCUT_GAIN, confounder_warnings
from oscc_tl.leakage.copies import families_of
from oscc_tl.leakage.leaks import crossing_groups, under_two_labels
from oscc_tl.messages.errors import some_of
from oscc_tl.messages.notices import Notice, notice

KINDS = {
    "identical": "the same bytes",
    "copy": "re-encoded, resized, flipped or turned",
    "warped": "rotated, zoomed or sheared",
    "overlap": "overlapping fields",
}
_UNEVEN_RATIO = 3


@dataclass
class Findings:
    # "images" or "bags"
    noun: str
    file_count: int
    # The number of files in each set of copies, the largest first.
    copy_sets: list[int]
    # path_a, path_b, kind, label_a, label_b, crosses, overlap, inliers
    pairs: pd.DataFrame
    # path, label, problem, detail
    problems: pd.DataFrame
    # Without unreadable images and pictures that have two labels; each family stays together.
    manifest: pd.DataFrame
    left_out: list[LeftOut]
    class_counts: pd.DataFrame
    shortcuts: pd.DataFrame
    warnings: list[Notice]

    @property
    def two_label_pairs(self) -> pd.DataFrame:
        labelled = (self.pairs["label_a"] != "") & (self.pairs["label_b"] != "")
        return self.pairs[labelled & (self.pairs["label_a"] != self.pairs["label_b"])]


def examine(listing: Listing) -> Findings:
    everything = listing.table.sort_values(["label", "path"], ignore_index=True)
    labelled = (everything["label"] != "").to_numpy()
    check_classes(everything["label"][labelled], fewest=0)
    bags = is_bag(everything["path"][0])
    seen = (examine_bags if bags else examine_images)(everything["path"].tolist())
    everything["digest"] = seen.digests
    links = pd.DataFrame(
        [(*pair, *link) for pair, link in sorted(seen.links.items())],
        columns=["a", "b", "kind", "overlap", "inliers"],
    )
    linked_rows = links[["a", "b"]].to_numpy(int)
    copies = linked_rows[links["kind"].isin(["identical", "copy"])]
    set_sizes = np.bincount(families_of(len(everything), copies))
    conflict = under_two_labels(everything["label"].where(labelled), copies) & labelled

    joined, merged = keep_families_together(everything, linked_rows)
    usable = (seen.digests != "") & ~conflict
    table = joined[usable]
    given = [column for column in ("split", "fold") if column in table]
    leaky = [column for column in given if crossing_groups(with_ties_as_groups(table), column)]
    scored = with_ties_as_groups(table)[labelled[usable]].sort_values(["digest", "label", "group"])
    folds = trial_folds(scored)
    findings = Findings(
        noun="bags" if bags else "images",
        file_count=len(everything),
        copy_sets=sorted(set_sizes[set_sizes > 1].tolist(), reverse=True),
        pairs=_describe_pairs(links, everything),
        problems=_problems(everything, seen, conflict, listing),
        manifest=table.drop(columns=[NAME, "digest", *leaky]),
        left_out=listing.left_out
        + [
            LeftOut(row.path, row.label, TWO_LABELS if row.digest else "unreadable", row.group)
            for row in everything[~usable].itertuples()
        ],
        class_counts=_class_counts(everything),
        shortcuts=shortcut_scores(scored, seen.properties, folds),
        warnings=listing.warnings + seen.warnings,
    )
    findings.warnings += _leak_warnings(findings, everything, merged, leaky)
    if folds is not None:
        sound = [scored[column] for column in given if column not in leaky]
        findings.warnings += confounder_warnings(scored, sound[0] if sound else folds)
    findings.warnings += _set_warnings(findings, listing)
    return findings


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
    table: pd.DataFrame, seen: Examination, conflict: np.ndarray, listing: Listing
) -> pd.DataFrame:
    found = [*seen.problems, *((row, "two labels", "") for row in np.flatnonzero(conflict))]
    rows = [(table["path"][row], table["label"][row], *rest) for row, *rest in found]
    return pd.DataFrame(rows + listing.left_out, columns=["path", "label", "problem", "detail"])


def _class_counts(table: pd.DataFrame) -> pd.DataFrame:
    counts = table.groupby("label").size().to_frame("images")
    if (grouped := table[table["group"] != ""]).size:
        counts["groups"] = grouped.groupby("label")["group"].nunique()
    if "split" in table:
        counts = counts.join(pd.crosstab(table["label"], table["split"]))
    return counts.fillna(0).astype(int)


def _leak_warnings(
    findings: Findings, table: pd.DataFrame, merged: list[str], leaky: list[str]
) -> list[Notice]:
    warnings = []
    if sets := findings.copy_sets:
        warnings.append(notice("copies", sets=len(sets), files=sum(sets), largest=sets[0]))
    if len(two_labels := findings.two_label_pairs):
        same = two_labels["kind"].isin(["identical", "copy"]).sum()
        warnings.append(notice("pairs_with_two_labels", same=same, related=len(two_labels) - same))
    for column in ("split", "fold"):
        if column not in table:
            continue
        if crossing := findings.pairs["crosses"].str.contains(column).sum():
            warnings.append(notice("related_pairs_cross", column=column, count=crossing))
        if groups := list(crossing_groups(table, column)):
            warnings.append(notice("groups_cross", column=column, names=some_of(groups)))
        if column in leaky:
            warnings.append(notice("leaky_column_dropped", column=column))
    if "split" in table:
        missing = missing_classes(table[table["label"] != ""], "split")
        warnings += [
            notice("split_lacks_classes", split=name, classes=some_of(lost))
            for name, lost in missing.items()
        ]
    if merged:
        named = some_of(merged, 3, "; ")
        warnings.append(notice("groups_share_tissue", names=named))
    return warnings


def _set_warnings(findings: Findings, listing: Listing) -> list[Notice]:
    warnings = list(filter(None, [patients_as_classes(listing.table)]))
    if listing.grouping is None:
        warnings.append(notice("audit_without_groups", cure=grouping_advice(listing.table)))
    counts = findings.problems["problem"].value_counts()
    poor = [
        f"{counts[name]} {name}" for name in ("unreadable", "blurred", "blank") if name in counts
    ]
    if poor:
        warnings.append(notice("poor_files", noun=findings.noun, counts=", ".join(poor)))
    sizes = findings.class_counts["images"]
    if "" in sizes:
        warnings.append(notice("unlabelled_images", count=sizes[""]))
        sizes = sizes.drop("")
    if len(sizes) > 1 and sizes.max() >= _UNEVEN_RATIO * sizes.min():
        warnings.append(
            notice(
                "uneven_classes",
                largest=sizes.idxmax(),
                most=sizes.max(),
                smallest=sizes.idxmin(),
                fewest=sizes.min(),
            )
        )
    chance = 1 / max(len(sizes), 1)
    warnings += [
        notice("shortcut", feature=name, score=score, chance=chance)
        for name, score in findings.shortcuts["random"].items()
        if score > chance + SHORTCUT_GAIN * (1 - chance)
    ]
    return warnings
