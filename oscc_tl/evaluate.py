"""The command `evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Union

from oscc_tl.messages.errors import UserError
from oscc_tl.outputs import replacing
from oscc_tl.process.backend import start_backend
from oscc_tl.process.seeds import generators_kept
from oscc_tl.terminal import flags
from oscc_tl.terminal.command_line import run_command

if TYPE_CHECKING:
    import pandas as pd


def evaluate(
    run: flags.TrainedModel,
    *,
    data: Annotated[
        Union[str, Path, "pd.DataFrame"],
        "a folder, a manifest or a public set; all of it is scored",
    ],
    out: Annotated[str | Path, "the folder to write scores and report to"],
    by: flags.By = (),
    root: flags.Root = None,
    group_pattern: flags.GroupPattern = None,
    group_blocks: flags.GroupBlocks = None,
    group_name: flags.GroupName = None,
    aggregate: flags.Aggregate = None,
    prevalence: flags.Prevalence = None,
    labels: flags.LabelSheet = None,
    label_column: flags.LabelColumn = None,
    id_column: flags.IdColumn = None,
    relabel: flags.Relabel = (),
    number_column: flags.NumberColumn = None,
    time_column: flags.TimeColumn = None,
    event_column: flags.EventColumn = None,
    event_values: flags.EventValues = (),
    masks: flags.Masks = None,
    annotations: flags.Annotations = None,
    microns_per_pixel: flags.ImageScale = None,
    training_microns_per_pixel: flags.TrainingScale = None,
    tile_size: flags.TileSize = None,
    skip_broken: flags.SkipUnscored = False,
    report: flags.Report = True,
    backend: flags.BackendFlag = None,
    overwrite: flags.Overwrite = False,
) -> dict[str, Any]:
    """Score a trained run on another labelled set, as external validation.

      oscc-tl evaluate runs/mine --data other-hospital --out runs/external

    Large images and slides are tiled as `predict` tiles them. Returns what metrics.json holds.

    >>> oscc_tl.evaluate("runs/mine", data="other-hospital", out="runs/external")
    """
    arguments = dict(locals())
    from oscc_tl.jobs.closing_lines import report_outcome
    from oscc_tl.jobs.training.request import settings_for_another_set
    from oscc_tl.runs.exported import read_model_record
    from oscc_tl.runs.folder import RUN
    from oscc_tl.runs.names import EVERY_NAME, RECORD
    from oscc_tl.runs.record import read_record
    from oscc_tl.runs.tiling import ScaleFlags

    run, out = Path(run), Path(out)
    scale = ScaleFlags(microns_per_pixel, training_microns_per_pixel, tile_size)
    record = read_model_record(run)
    if (out / RECORD).exists() and (earlier := read_record(out)).kind != "evaluation":
        held = "the plan of a" if earlier.status == "planned" else "a trained"
        raise UserError(f"{out} holds {held} run. Choose another --out.")
    settings, frame = settings_for_another_set(run, record, arguments)

    inputs = (settings.data, settings.labels, settings.outlines)
    with replacing(out, RUN, EVERY_NAME, overwrite, inputs) as output, generators_kept():
        start_backend(backend)
        from oscc_tl.jobs.evaluation import run_evaluation

        run_evaluation(run, settings, frame, scale, output.folder)
    return report_outcome(out)


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(evaluate, arguments)


if __name__ == "__main__":
    main()
