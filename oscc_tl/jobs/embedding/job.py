"""From a listing to a folder of vectors, which other processes may be filling too."""

import json
import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from oscc_tl.data.bags import is_bag
from oscc_tl.data.field_of_view import ENCODERS_MICRONS
from oscc_tl.data.listing import LEFT_OUT, NAME, LeftOut, Listing, read_left_out, write_left_out
from oscc_tl.data.scenes import (
    warn_of_mixed_scales,
    were_cut,
)
from oscc_tl.data.tables.spreadsheet import read_spreadsheet
from oscc_tl.embeddings.cluster import open_store
from oscc_tl.images.cameras import read_alike
from oscc_tl.images.reading import is_slide, size_of
from oscc_tl.images.samples import Reading
from oscc_tl.images.source import Source
from oscc_tl.images.tiler import reasons
from oscc_tl.images.tiling import MAX_TILE_SIDE, Tiling, is_tile_sized
from oscc_tl.images.tissue import CUTTING_RULE, TissueRule
from oscc_tl.jobs.embedding.precision import settle_precision, settle_ranges
from oscc_tl.jobs.embedding.tile_table import TABLE
from oscc_tl.jobs.embedding.writer import BAGS, VectorWriter, encoder_attributes
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.messages.words import counted
from oscc_tl.outputs import Output
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.runs.names import RANGES
from oscc_tl.runs.record import DataRecord
from oscc_tl.storage.files import write_json
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.terminal.console import say

if TYPE_CHECKING:
    from oscc_tl.embeddings.encoder import Encoder

MANIFEST, FAILED, RECIPE = "manifest.csv", "failed.csv", "embed.json"
NAMES = (MANIFEST, FAILED, RECIPE, TABLE, BAGS, LEFT_OUT, RANGES)


@dataclass(frozen=True)
class TilingFlags:
    """What was typed. The rest comes from `trained`, a run's data, or is as in `patches`."""

    size: int | None
    stride: int | None
    microns_per_pixel: float | None
    min_tissue: float | None
    min_sharpness: float | None
    keep_ink: bool
    edges: bool
    treat_as: Literal["tiles", "bags"] | None
    trained: DataRecord | None

    def tiling(self, image_size: int) -> Tiling:
        size, scale, rule = max(16, image_size), self.microns_per_pixel, CUTTING_RULE
        if self.trained:
            size = min(max(16, round(math.sqrt(math.prod(self.trained.field_px)))), MAX_TILE_SIDE)
            scale = self.trained.microns_per_pixel if scale is None else scale
            rule = TissueRule.parse(self.trained.tissue_rule)
        size = size if self.size is None else self.size
        rule = TissueRule(
            rule.min_tissue if self.min_tissue is None else self.min_tissue,
            rule.min_sharpness if self.min_sharpness is None else self.min_sharpness,
            self.keep_ink or rule.keep_ink,
            size,
            rule.detector,
        )
        of_run = bool(scale and not self.microns_per_pixel)
        return Tiling.asked(size, self.stride, scale, rule, edges=self.edges, of_run=of_run)

    def is_tile(self, path: str, tile_px: int) -> bool:
        if self.treat_as or is_slide(path):
            return self.treat_as == "tiles"
        short, long = sorted(size_of(Path(path)))
        if self.size:
            return short < tile_px or long < 2 * tile_px
        if self.trained:
            largest = self.trained.largest_px
            return short < tile_px or (short <= largest[0] and long <= largest[1])
        return is_tile_sized((short, long), tile_px)


def run_embedding(
    listing: Listing,
    scales: list[float | None],
    encoder: "Encoder",
    cache_gb: float,
    flags: TilingFlags,
    output: Output,
    out: Path,
    scheduler: str | None = None,
) -> None:
    """`scales` has what was given for each source. `out` is the place as the user knows it."""
    folder, tiling = output.folder, flags.tiling(encoder.record.image_size)
    announce(*listing.warnings)
    sources = list(map(Source, listing.table["path"], listing.table[NAME], scales))
    sources = read_alike(_reading_to_keep(folder / RECIPE, flags.trained), sources)
    cut = were_cut(listing.table) and not flags.treat_as

    def is_tile(source: Source) -> bool:
        return cut or flags.is_tile(source.path, tiling.field[0])

    small = dict(zip(sources, map_in_threads(is_tile, sources, "listing"), strict=True))
    large, tiles = [s for s in sources if not small[s]], [s for s in sources if small[s]]
    with output.turn():
        if not (flags.microns_per_pixel or flags.trained):
            scale = _usual_scale(folder / RECIPE, large)
            tiling = replace(tiling, microns_per_pixel=scale, of_run=bool(scale))
        settle_precision(encoder, folder / RECIPE, out)
        if encoder.precision == "int8":
            settle_ranges(encoder, folder / RANGES, (folder / RECIPE).exists())
        tiling, recipe = _held_to_recipe(folder / RECIPE, encoder, tiling, sources[0].reading, out)
    with open_store(encoder, cache_gb, scheduler=scheduler) as store:
        writer = VectorWriter(output, encoder, store, tiling)
        writer.write(large, tiles, all_at_once=bool(scheduler))

    rows, failures = writer.rows, writer.failures
    with output.turn():
        _update_failures(folder / FAILED, listing, failures)
        _update_left_out(folder, listing, failures)
        manifest = _merged_manifest(folder, listing, rows)
        writer.table.gather([path for path in manifest["path"] if not is_bag(path)])
        if len(manifest):
            write_table(folder / MANIFEST, manifest)
            write_json(folder / RECIPE, recipe)
        else:  # Nothing was made, so other settings are free to try.
            for name in (MANIFEST, RECIPE, RANGES):
                (folder / name).unlink(missing_ok=True)
    named = some_of([failures[path] for path in sorted(failures)], 10, "\n  ")
    if not rows:
        raise UserError(f"No image could be embedded:\n  {named}")
    if failures:
        announce(
            notice(
                "images_failed",
                count=len(failures),
                total=len(sources),
                file=out / FAILED,
                reasons=named,
            )
        )
    if writer.kept:
        say(f"Kept {writer.kept:,} tiles{reasons(writer.dropped)}.")
    done = Counter(BAGS if "source" in row else TABLE for row in rows.values())
    for what, where in (("tile", TABLE), ("bag", BAGS)):
        if total := done[where]:
            skipped = total - writer.made[where]
            note = f" ({skipped:,} skipped as finished)" if skipped else ""
            say(f"{counted(total, what)}{note}, in vectors of {encoder.width:,}: {out / where}")
    if len(done) > 1:
        announce(notice("tiles_and_bags"))
    if done[BAGS]:
        warn_of_mixed_scales(manifest[manifest["path"].map(is_bag)])


def _usual_scale(recipe: Path, large: list[Source]) -> float | None:
    """The folder's own or, as in `train`, one for all scanners."""
    with suppress(OSError, ValueError, TypeError):  # `_held_to_recipe` names any damage.
        return dict(json.loads(recipe.read_bytes())).get("microns_per_pixel")
    for source in (source for source in large if is_slide(source.path)):
        with suppress(UserError), source.open() as slide:  # The pass will list it as failed.
            if slide.microns_per_pixel:
                return ENCODERS_MICRONS
    return None


def _reading_to_keep(recipe: Path, trained: DataRecord | None) -> Reading:
    with suppress(OSError, ValueError, TypeError):  # `_held_to_recipe` names any damage.
        return Reading.from_attributes(dict(json.loads(recipe.read_bytes())))
    return Reading.parse(trained.reading) if trained else Reading()


def _held_to_recipe(
    file: Path, encoder: "Encoder", tiling: Tiling, reading: Reading, out: Path
) -> tuple[Tiling, dict[str, Any]]:
    """Vectors of two encoders, or of two kinds of tile, must never lie side by side."""

    def recipe_with(tiling: Tiling) -> dict[str, Any]:
        return encoder_attributes(encoder) | tiling.attributes() | {"width": encoder.width}

    if not file.exists():
        write_json(file, recipe_with(tiling) | reading.attributes())
    cure = "Choose another --out, or pass --overwrite."
    try:
        earlier = dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise UserError(f"{out / RECIPE} is damaged. {cure}") from error
    # A folder is extended as it was begun.
    rule = replace(tiling.tissue, detector=TissueRule.parse(earlier.get("tissue_rule")).detector)
    tiling = replace(tiling, edges=bool(earlier.get("edges")), tissue=rule)
    recipe = recipe_with(tiling)
    # The same weights may lie in another folder on another machine.
    for name in [name for name in recipe if name != "encoder_source"]:
        if earlier.get(name) != recipe[name]:
            change = f"the {name} {earlier.get(name)}, not {recipe[name]}"
            if name == "encoder_key":
                change = "other weights, another input size or another version of Keras"
            raise UserError(f"The vectors in {out} were made with {change}. {cure}")
    return tiling, recipe | Reading.from_attributes(earlier).attributes()


def _update_failures(file: Path, listing: Listing, failures: dict[str, str]) -> None:
    """Those of jobs with other inputs stay."""
    earlier = dict(read_table(file)[["path", "reason"]].to_numpy()) if file.exists() else {}
    tried = set(listing.table["path"])
    failed = {path: reason for path, reason in earlier.items() if path not in tried}
    failed |= failures
    if failed:
        write_table(file, pd.DataFrame(sorted(failed.items()), columns=["path", "reason"]))
    else:
        file.unlink(missing_ok=True)


def _update_left_out(folder: Path, listing: Listing, failures: dict[str, str]) -> None:
    """Those of jobs with other inputs stay."""
    failed = listing.table[listing.table["path"].isin(failures)]
    rows = [LeftOut(r.path, r.label, "could not be embedded", r.group) for r in failed.itertuples()]
    listed = {"", *listing.table["path"], *(row.path for row in listing.left_out)}
    earlier = [r for r in read_left_out(folder) if r.path not in listed and Path(r.path).exists()]
    write_left_out(folder, earlier + listing.left_out + rows)


def _merged_manifest(
    folder: Path, listing: Listing, rows: dict[str, dict[str, str]]
) -> pd.DataFrame:
    """Rows of jobs with other inputs stay, and so does a cell that this one would leave blank."""
    earlier: dict[str, dict[str, str]] = {}
    if (folder / MANIFEST).exists():
        table = read_spreadsheet(folder / MANIFEST, lambda names: "path" in names, "a column path")
        earlier = {row["path"]: row for row in table.shown.to_dict("records")}
    listed = {*listing.table["path"], *(row.path for row in listing.left_out)}
    merged = {
        path: row
        for path, row in earlier.items()
        if (row.get("source") if is_bag(path) else path) not in listed
        and (not is_bag(path) or (folder / path).exists())
    }
    for given in listing.table.drop(columns=NAME).to_dict("records"):
        if own := rows.get(given["path"]):
            cells, before = given | own, earlier.get(own["path"], {})
            merged[own["path"]] = before | {n: c or before.get(n, "") for n, c in cells.items()}
    return pd.DataFrame(list(merged.values()) or {"path": []}, dtype=str).fillna("")
