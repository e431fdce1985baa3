"""`patches`: turns photographs and slides into a folder of tiles with a manifest."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from oscc_tl.data.labels import natural_order, renaming
from oscc_tl.data.listing import DROPPED, NAME, Listing, write_left_out
from oscc_tl.data.patients import KEPT_TOGETHER, PATIENT, find_patients
from oscc_tl.data.scenes import given_scales, sources_of, warn_of_mixed_scales
from oscc_tl.data.tables.headings import patient_heading
from oscc_tl.images.cameras import read_alike
from oscc_tl.images.labelling.cutting import Labelling, Marked, cut, safe_name
from oscc_tl.images.labelling.masks import Mask
from oscc_tl.images.labelling.pairing import annotations_of, masks_of
from oscc_tl.images.labelling.regions import Outlines
from oscc_tl.images.tiler import reasons
from oscc_tl.images.tiling import Tiling
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.events import announce, progress
from oscc_tl.messages.notices import notice
from oscc_tl.messages.words import counted
from oscc_tl.storage.names import unpadded
from oscc_tl.storage.tables import write_table
from oscc_tl.terminal.console import say


@dataclass(frozen=True)
class RegionFlags:
    annotations: Path | None
    masks: Path | None
    binary_masks: bool
    min_inside: float
    relabel: Sequence[str]

    def __post_init__(self) -> None:
        if not 0 < self.min_inside <= 1:
            raise UserError("--min-inside is a fraction, above 0 and at most 1.")


def _patients_of(cores: list[dict[str, str]], source: Marked) -> list[str]:
    # Older versions of QuPath call a core's Case ID its Unique ID.
    details = pd.DataFrame(cores, dtype=str).fillna("").rename(columns={"Unique ID": "case id"})
    found = find_patients(details, details.__getitem__)
    patients = [""] * len(cores) if found is None else found.tolist()
    if unknown := patients.count(""):
        announce(notice("cores_without_patient", count=unknown, slide=source.source.name))
    return patients


class PatchSet:
    """Reads all the regions first, so that a fault in them shows before any slide is cut."""

    def __init__(
        self, listing: Listing, flags: RegionFlags, source_scale: float | None, skip_broken: bool
    ) -> None:
        self._listing, self._skip_broken = listing, skip_broken
        self._skipped: dict[Marked, str] = {}
        # Of each microarray: the patient of each core, or a blank.
        self._cores: dict[Marked, list[str]] = {}
        paths = [Path(path) for path in listing.table["path"]]
        regions = annotations_of(paths, flags.annotations), masks_of(paths, flags.masks)
        keys = [safe_name(path.stem) for path in paths]
        uses = Counter(key.casefold() for key in keys)
        keys = [key if uses[key.casefold()] == 1 else f"{key}+{n}" for n, key in enumerate(keys, 1)]
        sources = sources_of(listing.table, given_scales(listing.table, source_scale))
        columns = read_alike(listing.reading, sources), listing.table["label"], keys, *regions
        self._sources = [Marked(*parts) for parts in zip(*columns, strict=True)]

        labels = set(listing.table["label"])
        drawn, painted = self._classes_in_regions(flags.binary_masks)
        # One patient may be typed in two ways on two slides.
        spelling = {unpadded(name): name for names in self._cores.values() for name in names}
        self._cores = {s: [spelling[unpadded(n)] for n in own] for s, own in self._cores.items()}
        values = set().union(*painted)
        new = renaming(flags.relabel, natural_order(labels | drawn | values))
        renamed = any(new[value] != value for value in values - labels)
        several = any(len(own) > 1 for own in painted) or (len(values) > 1 and labels == {""})
        if several and not any(new[value] != value for value in values):
            ordered = natural_order(values)
            announce(
                notice(
                    "mask_values_as_classes",
                    values=some_of(ordered),
                    rule=shlex.quote(ordered[0] + "=NAME"),
                )
            )
        self._labelling = Labelling(flags.min_inside, new, several or renamed)
        dropped = listing.table["label"].map(lambda label: bool(label) and not new[label])
        listing.leave_out(dropped, DROPPED)

    def _classes_in_regions(self, binary_masks: bool) -> tuple[set[str], list[set[str]]]:
        """Those of all the annotations, and those of each mask."""
        drawn, painted = set(), []
        for source in self._sources:
            with self._skipping(source):
                if source.annotations:
                    outlines = Outlines(source.annotations, bool(source.label))
                    drawn |= outlines.classes
                    if outlines.cores:
                        self._cores[source] = _patients_of(outlines.cores, source)
                    announce(*outlines.warnings)
                if source.mask and not binary_masks:
                    painted.append(Mask(source.mask).classes())
        return drawn, painted

    @contextmanager
    def _skipping(self, source: Marked) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            if not self._skip_broken:
                raise UserError(f"{error} (--skip-broken passes over such images.)") from error
            self._skipped[source] = str(error)

    def _row(self, given: dict, tile: dict, source: Marked) -> dict:
        row = given | tile | {"path": f"tiles/{tile['path']}"}
        if "core" in row and (patient := self._cores[source][int(row.pop("core"))]):
            # What the slide's row says of patients is not true of its cores.
            row |= {name: "" for name in row if patient_heading(name) or name == KEPT_TOGETHER}
            row |= {"group": patient, PATIENT: patient}
        return row

    def write(self, tiling: Tiling, folder: Path) -> None:
        """Each source's columns pass to its tiles."""
        listing = self._listing
        announce(*listing.warnings)
        rows: list[dict] = []
        dropped: Counter[str] = Counter()
        with progress("cutting_tiles", len(listing.table)) as advance:
            for index, given in listing.table.to_dict("index").items():
                if (source := self._sources[index]) not in self._skipped:
                    with self._skipping(source):
                        tiles, lost = cut(source, tiling, self._labelling, folder / "tiles")
                        given["group"] = given["group"] or given[NAME]
                        rows += [self._row(given, tile, source) for tile in tiles]
                        dropped += lost
                advance(1)
        if self._skipped:
            named = some_of(list(self._skipped.values()), 10, "\n  ")
            announce(
                notice("images_skipped", images=counted(len(self._skipped), "image"), reasons=named)
            )
        if not rows:
            raise UserError(
                f"No tile was kept{reasons(dropped)}. Lower --size, --min-tissue, "
                "--min-sharpness or --min-inside."
            )
        manifest = pd.DataFrame(rows).drop(columns=NAME).fillna("")
        write_table(folder / "manifest.csv", manifest)
        skipped = [marked.source.path for marked in self._skipped]
        listing.leave_out(listing.table["path"].isin(skipped), "could not be cut")
        listing.leave_out(~listing.table["path"].isin(manifest["source"]), "no tile was kept")
        write_left_out(folder, listing.left_out)
        used = f"{manifest['source'].nunique()} of {len(self._sources)} images"
        say(f"Kept {len(rows):,} tiles from {used}{reasons(dropped)}.")
        if unlabelled := (manifest["label"] == "").sum():
            announce(notice("unlabelled_tiles", count=unlabelled))
        warn_of_mixed_scales(manifest)
