"""The command `patches`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Union

from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import say
from oscc_tl.terminal.flags import (
    Edges,
    GroupBlocks,
    GroupPattern,
    IdColumn,
    KeepInk,
    LabelColumn,
    LabelSheet,
    Overwrite,
    Relabel,
    Root,
    SourceScale,
    Stride,
)

if TYPE_CHECKING:
    import pandas as pd


def patches(
    data: Annotated[
        Union[str, Path, "pd.DataFrame"], "a photograph or slide, a folder, or a manifest"
    ],
    *,
    out: Annotated[str | Path, "the folder to write"],
    size: Annotated[int, "side of the TILES"] = 256,
    stride: Stride = None,
    microns_per_pixel: Annotated[
        float | None, "the scale of the TILES; by default each file's own"
    ] = None,
    source_microns_per_pixel: SourceScale = None,
    annotations: Annotated[
        str | Path | None, "folder of GeoJSON or XML files, named as the images"
    ] = None,
    masks: Annotated[str | Path | None, "folder of masks, named as the images; 0 is out"] = None,
    binary_masks: Annotated[
        bool, "take all of a mask's values as one region, not as classes"
    ] = False,
    min_inside: Annotated[float, "least share of a tile inside its region"] = 0.75,
    min_tissue: Annotated[float, "least share of a tile that is neither glass nor ink"] = 0.5,
    min_sharpness: Annotated[
        float | None, "least sharpness, where 0 keeps blur; by default 0.17"
    ] = None,
    keep_ink: KeepInk = False,
    edges: Edges = True,
    root: Root = None,
    group_pattern: GroupPattern = None,
    group_blocks: GroupBlocks = None,
    labels: LabelSheet = None,
    label_column: LabelColumn = None,
    id_column: IdColumn = None,
    relabel: Relabel = (),
    skip_broken: Annotated[bool, "pass over images that cannot be cut"] = False,
    overwrite: Overwrite = False,
) -> Path:
    """Cut photographs and whole slides into tiles for training, without glass or blur.

      oscc-tl patches slides --annotations drawn --out tiles

    Returns the manifest, in which each tile keeps its source, position and group.

    >>> oscc_tl.patches("slides", annotations="drawn", out="tiles")
    """
    from oscc_tl.data.groups import apply_grouping, note_pattern
    from oscc_tl.data.listing import LEFT_OUT
    from oscc_tl.data.scenes import list_scenes
    from oscc_tl.data.sheet import apply_labels
    from oscc_tl.images.tiling import Tiling
    from oscc_tl.images.tissue import MIN_SHARPNESS, TissueRule
    from oscc_tl.jobs.patch_set import PatchSet, RegionFlags
    from oscc_tl.outputs import replacing

    out = Path(out)
    sharpness = MIN_SHARPNESS if min_sharpness is None else min_sharpness
    rule = TissueRule(min_tissue, sharpness, keep_ink, size)
    tiling = Tiling.asked(size, stride, microns_per_pixel, rule, edges=edges)
    flags = RegionFlags(
        annotations=Path(annotations) if annotations else None,
        masks=Path(masks) if masks else None,
        binary_masks=binary_masks,
        min_inside=min_inside,
        relabel=[relabel] if isinstance(relabel, str) else relabel,
    )
    inputs = [data if isinstance(data, str | Path) else None, labels, annotations, masks]
    names = ["tiles", "manifest.csv", LEFT_OUT]
    with replacing(out, "patches", names, overwrite, inputs) as output:
        listing = list_scenes(data, root, flags.masks)
        output.protect(listing.table["path"])
        apply_grouping(listing, group_pattern, group_blocks)
        note_pattern(listing, group_pattern)
        apply_labels(listing, labels, label_column, id_column, relabel, rename=False)
        PatchSet(listing, flags, source_microns_per_pixel, skip_broken).write(tiling, output.folder)
    say(f"Check the overviews in {out / 'tiles'}, then train on {out / 'manifest.csv'}.")
    return out / "manifest.csv"


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(patches, arguments)


if __name__ == "__main__":
    main()
