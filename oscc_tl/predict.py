"""The command `predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Union

from oscc_tl.messages.errors import UserError
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.outputs import replacing_file
from oscc_tl.process.backend import start_backend
from oscc_tl.process.seeds import generators_kept
from oscc_tl.terminal import flags
from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import say

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd


def predict(
    run: flags.TrainedModel,
    images: Annotated[
        Union[
            Sequence[str | Path], str, Path, "pd.DataFrame", "np.ndarray", Sequence["np.ndarray"]
        ],
        "tiles, photographs, slides or bags, folders of them, or a manifest",
    ],
    *,
    out: Annotated[str | Path, "the CSV file to write; NAME.csv puts other files in NAME_files"],
    root: flags.Root = None,
    group_pattern: flags.GroupPattern = None,
    group_blocks: flags.GroupBlocks = None,
    patient: Annotated[str | None, "all the files are this one patient's"] = None,
    labels: flags.LabelSheet = None,
    label_column: flags.LabelColumn = None,
    id_column: flags.IdColumn = None,
    aggregate: flags.Aggregate = None,
    prevalence: flags.Prevalence = None,
    microns_per_pixel: flags.ImageScale = None,
    training_microns_per_pixel: flags.TrainingScale = None,
    tile_size: flags.TileSize = None,
    eight_views: Annotated[
        bool, "average all flips and turns, as train --test-views 8 does"
    ] = False,
    embeddings: Annotated[bool, "save each image's vector"] = False,
    explain: Annotated[
        bool, "save a Grad-CAM overlay of each image or tile, or a bag's weights"
    ] = False,
    backend: flags.BackendFlag = None,
    overwrite: flags.Overwrite = False,
) -> "pd.DataFrame":
    """Score tiles, photographs and whole slides with a trained run.

      oscc-tl predict runs/mine new-photographs --out scores.csv

    `images` may also be a DataFrame with a column `path`, or RGB arrays of whole numbers from 0
    to 255. Returns the table that it writes, with a row for each image that could be scored.

    >>> oscc_tl.predict("runs/mine", ["new-photographs"], out="scores.csv")
    """
    from oscc_tl.data.groups import apply_grouping
    from oscc_tl.data.sheet import apply_labels
    from oscc_tl.jobs.predicting.grouping import grouped_as_in_run, say_grouping
    from oscc_tl.jobs.predicting.sources import list_sources, sources_for_run
    from oscc_tl.runs.exported import read_model_record
    from oscc_tl.runs.tiling import ScaleFlags
    from oscc_tl.tasks.clinical.columns import new_case_warnings

    run, out = Path(run), Path(out)
    if out.is_dir():
        raise UserError(f"{out} is a folder. Give a file such as predictions.csv as --out.")
    details = out.with_name(f"{out.stem}_files")
    scale = ScaleFlags(microns_per_pixel, training_microns_per_pixel, tile_size)
    flags.check_choice("aggregate", aggregate, flags.AggregateName)
    record = read_model_record(run)
    named, bags = record.settings.clinical, bool(record.data.bags)
    listing, arrays, inputs = list_sources(images, root, record.classes, bags, named)
    apply_grouping(listing, group_pattern, group_blocks)
    if patient is not None:
        if group_pattern or group_blocks or not patient.strip():
            raise UserError("--patient needs a name, and no --group-pattern or --group-blocks.")
        listing.table["group"], listing.grouping = patient.strip(), notice("by_patient_flag")
    with grouped_as_in_run(run, record, listing):
        apply_labels(listing, labels, label_column, id_column, named=named, labelled=False)
    clinical = record.calibration.clinical if record.calibration else None
    listing.warnings += new_case_warnings(clinical, listing.table)
    sources = sources_for_run(listing.table, scale, record.data, arrays)
    if run.is_file():
        inputs.append(run)
    announce(*listing.warnings)

    with (
        replacing_file(out, "predict", [details.name], overwrite, [*inputs, labels]) as output,
        generators_kept(),
    ):
        say_grouping(listing, record)
        start_backend(backend)
        from oscc_tl.engine.hardware import memory_advice
        from oscc_tl.jobs.predicting.prediction import Wanted, run_prediction
        from oscc_tl.predictor.trained_run import TrainedRun

        wanted = Wanted(output.folder / out.name, output.folder / details.name, embeddings, explain)
        with memory_advice("Close other programs that use it."):
            trained = TrainedRun(run, eight_views, aggregate, prevalence)
            table = run_prediction(trained, listing.table, sources, scale, wanted)
    say(f"Wrote {out}" + (f", and more in {details}" if len([*details.iterdir()]) > 2 else ""))
    return table


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(predict, arguments)


if __name__ == "__main__":
    main()
