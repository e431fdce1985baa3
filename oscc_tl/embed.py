"""The command `embed`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Union

from oscc_tl.messages.errors import UserError
from oscc_tl.process.backend import start_backend
from oscc_tl.settings import CACHE_GB, Precision
from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import say
from oscc_tl.terminal.flags import (
    BackendFlag,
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
    Scheduler,
    SourceScale,
    Stride,
    check_choice,
)

if TYPE_CHECKING:
    import pandas as pd


def embed(
    data: Annotated[Union[str, Path, "pd.DataFrame"], "an image or slide, a folder, or a manifest"],
    *,
    model: Annotated[str | Path, "a model's name, hf:OWNER/NAME, a model's folder, or a run"],
    out: Annotated[str | Path, "the folder to write; repeat the command to finish or extend it"],
    microns_per_pixel: Annotated[
        float | None, "the scale of the TILES; by default the run's, or 0.5 for slides"
    ] = None,
    source_microns_per_pixel: SourceScale = None,
    size: Annotated[
        int | None, "side of the TILES; by default the model's input or the run's"
    ] = None,
    stride: Stride = None,
    min_tissue: Annotated[
        float | None, "least share of tissue; by default the run's, or 0.5"
    ] = None,
    min_sharpness: Annotated[float | None, "least sharpness; by default the run's, or 0.17"] = None,
    keep_ink: KeepInk = False,
    edges: Edges = True,
    treat_as: Annotated[
        Literal["tiles", "bags"] | None, "embed each image whole, or cut it; by default by its size"
    ] = None,
    weights: Annotated[str | None, "as in train; by default the published ones"] = None,
    image_size: Annotated[
        int | None, "side of the NETWORK's input, to which each tile is resized; by default its own"
    ] = None,
    batch_size: Annotated[int, "tiles that go through the model at once"] = 32,
    precision: Annotated[Precision, "auto is the folder's, the run's, or the hardware's"] = "auto",
    devices: Annotated[int, "GPUs that share the tiles"] = 1,
    scheduler: Scheduler = None,
    feature_cache: Annotated[bool, "also keep the vectors in the cache, for train"] = True,
    root: Root = None,
    group_pattern: GroupPattern = None,
    group_blocks: GroupBlocks = None,
    labels: LabelSheet = None,
    label_column: LabelColumn = None,
    id_column: IdColumn = None,
    relabel: Relabel = (),
    backend: BackendFlag = None,
    overwrite: Overwrite = False,
) -> Path:
    """Turn tiles, photographs and whole slides into vectors, without training.

      oscc-tl embed slides --model dinov2 --microns-per-pixel 0.5 --out vectors

    Tiles give embeddings.npz, and each larger image an HDF5 file. Returns the manifest.

    >>> oscc_tl.embed("slides", model="dinov2", microns_per_pixel=0.5, out="vectors")
    """
    from oscc_tl.data.groups import apply_grouping, note_pattern
    from oscc_tl.data.scenes import given_scales, list_scenes
    from oscc_tl.data.sheet import apply_labels
    from oscc_tl.embeddings.cluster import check_scheduler
    from oscc_tl.images.decoded import decoding_once
    from oscc_tl.jobs.embedding.job import MANIFEST, NAMES, RECIPE, TilingFlags, run_embedding
    from oscc_tl.jobs.embedding.precision import precision_for
    from oscc_tl.outputs import adding, replacing
    from oscc_tl.runs.names import RECORD
    from oscc_tl.runs.record import read_finished_record

    out, is_run = Path(out), (Path(model) / RECORD).is_file()
    if min(batch_size, devices) < 1 or treat_as not in (None, "tiles", "bags"):
        raise UserError(
            "--batch-size and --devices must be at least 1, and --treat-as tiles or bags."
        )
    check_choice("--precision", precision, Precision)
    flags = TilingFlags(
        size=size,
        stride=stride,
        microns_per_pixel=microns_per_pixel,
        min_tissue=min_tissue,
        min_sharpness=min_sharpness,
        keep_ink=keep_ink,
        edges=edges,
        treat_as=treat_as,
        trained=read_finished_record(Path(model)).data if is_run else None,
    )
    # A faulty flag shows now, not after the weights' download.
    flags.tiling(image_size or 224)
    check_scheduler(scheduler)
    if overwrite:
        place = replacing(out, "embed", NAMES, overwrite)
    else:
        place = adding(out, "embed", NAMES, shared=True)
    with place as output:
        output.protect([data if isinstance(data, str | Path) else None, labels])
        listing = list_scenes(data, root)
        apply_grouping(listing, group_pattern, group_blocks)
        note_pattern(listing, group_pattern)
        rules = [relabel] if isinstance(relabel, str) else relabel
        apply_labels(listing, labels, label_column, id_column, rules)
        scales = given_scales(listing.table, source_microns_per_pixel)

        start_backend(backend)
        from oscc_tl.engine.hardware import memory_advice
        from oscc_tl.predictor.encoders import open_encoder

        with memory_advice("Lower --batch-size."):
            encoder = open_encoder(
                model,
                weights=weights,
                image_size=image_size,
                batch_size=batch_size,
                precision=precision_for(output.folder / RECIPE, precision, out),
                devices=devices,
                on_cluster=bool(scheduler),
            )
            cache_gb = CACHE_GB * feature_cache
            with decoding_once(treat_as != "tiles"):
                run_embedding(listing, scales, encoder, cache_gb, flags, output, out, scheduler)
    say(f"{out / MANIFEST} lists them with their labels and groups.")
    return out / MANIFEST


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(embed, arguments)


if __name__ == "__main__":
    main()
