"""The command `patches`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from oscc_tl.command_line import Overwrite, run_command
from oscc_tl.console import say
from oscc_tl.files import refuse_existing


def patches(
    data: Annotated[str | Path, "a photograph or slide, a folder of them, or a manifest"],
    *,
    out: Annotated[str | Path, "the folder to write"],
    size: Annotated[int, "side of a tile in pixels"] = 256,
    stride: Annotated[int | None, "pixels from one tile to the next; by default the size"] = None,
    microns_per_pixel: Annotated[
        float | None, "scale of the tiles; by default the source's"
    ] = None,
    source_microns_per_pixel: Annotated[float | None, "scale of the sources themselves"] = None,
    annotations: Annotated[
        str | Path | None, "folder of QuPath GeoJSON, named as the images"
    ] = None,
    masks: Annotated[
        str | Path | None, "folder of masks, named as the images; black is out"
    ] = None,
    min_inside: Annotated[float, "least share of a tile inside its region"] = 0.75,
    min_tissue: Annotated[float, "least share of a tile that is not glass"] = 0.5,
    min_sharpness: Annotated[
        float | None, "least sharpness, 0.17 unless given; 0 keeps blur"
    ] = None,
    keep_ink: Annotated[bool, "count blue, green and black as tissue, for other stains"] = False,
    root: Annotated[str | Path | None, "the folder that a manifest's paths start from"] = None,
    group_pattern: Annotated[
        str | None, "regular expression that finds each path's patient"
    ] = None,
    group_blocks: Annotated[int | None, "group runs of N consecutive file numbers"] = None,
    skip_broken: Annotated[bool, "pass over images that cannot be cut"] = False,
    overwrite: Overwrite = False,
) -> Path:
    """Cut photographs and whole slides into tiles for training, without glass or blur.

    Returns the manifest, in which each tile keeps its source, position and group.
    """
    from oscc_tl.data.groups import apply_grouping
    from oscc_tl.data.patch_set import list_scenes, pair_with_regions, write_patch_set
    from oscc_tl.images.cutting import Rules
    from oscc_tl.images.tissue import MIN_SHARPNESS, TissueRule

    out = Path(out)
    refuse_existing(out, overwrite)
    rules = Rules(
        size=size,
        stride=size if stride is None else stride,
        microns_per_pixel=microns_per_pixel,
        source_microns_per_pixel=source_microns_per_pixel,
        tissue=TissueRule(
            min_tissue, MIN_SHARPNESS if min_sharpness is None else min_sharpness, keep_ink, size
        ),
        min_inside=min_inside,
    )
    mask_folder = Path(masks) if masks else None
    listing = list_scenes(data, root, out, mask_folder)
    apply_grouping(listing, group_pattern, group_blocks)
    sources = pair_with_regions(
        listing.table, Path(annotations) if annotations else None, mask_folder
    )
    write_patch_set(listing.table, sources, rules, out, skip_broken)
    say(f"Check the overviews in {out / 'tiles'}, then train on {out / 'manifest.csv'}.")
    return out / "manifest.csv"


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(patches, arguments)


if __name__ == "__main__":
    main()
