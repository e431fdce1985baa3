"""The command `adapt`."""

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


def adapt(
    run: flags.RunFolder,
    *,
    data: Annotated[
        Union[str, Path, "pd.DataFrame"], "the new laboratory's cases: a folder or a manifest"
    ],
    out: Annotated[str | Path, "the new run's folder"],
    by: flags.By = (),
    root: flags.Root = None,
    group_pattern: flags.GroupPattern = None,
    group_blocks: flags.GroupBlocks = None,
    group_name: flags.GroupName = None,
    prevalence: flags.Prevalence = None,
    labels: flags.LabelSheet = None,
    label_column: flags.LabelColumn = None,
    id_column: flags.IdColumn = None,
    relabel: flags.Relabel = (),
    number_column: flags.NumberColumn = None,
    time_column: flags.TimeColumn = None,
    event_column: flags.EventColumn = None,
    event_values: flags.EventValues = (),
    microns_per_pixel: flags.ImageScale = None,
    training_microns_per_pixel: flags.TrainingScale = None,
    tile_size: flags.TileSize = None,
    skip_broken: flags.SkipUnscored = False,
    report: flags.Report = True,
    backend: flags.BackendFlag = None,
    overwrite: flags.Overwrite = False,
) -> dict[str, Any]:
    """Fit a run to a new laboratory from a few dozen of its cases, as a new run.

      oscc-tl adapt runs/mine --data local-cases --out runs/local

    The calibration, head, threshold and conformal sets are each refitted only if that clearly
    helps local patients held out from the fit. Without labels, only `prevalence` changes the
    answers. Returns what metrics.json holds, with the scores before under "parent".

    >>> oscc_tl.adapt("runs/mine", data="local-cases", out="runs/local")
    """
    arguments = dict(locals())
    from oscc_tl.jobs.closing_lines import report_outcome
    from oscc_tl.jobs.training.request import settings_for_another_set
    from oscc_tl.runs.exported import is_export
    from oscc_tl.runs.folder import RUN, model_folders
    from oscc_tl.runs.names import EVERY_NAME, RECORD
    from oscc_tl.runs.record import read_finished_record, read_record
    from oscc_tl.runs.tiling import ScaleFlags

    run, out = Path(run), Path(out)
    scale = ScaleFlags(microns_per_pixel, training_microns_per_pixel, tile_size)
    if is_export(run):
        raise UserError(
            f"{run} is a file. adapt needs the run's folder, which says which patients it has "
            "seen. Ask its owner for that."
        )
    record = read_finished_record(run)
    model_folders(run, record)
    if record.task.by_patch:
        raise UserError(
            f"{run} outlines, and adapt cannot refit that. Add the local pictures and their "
            "outlines to its data, and train again."
        )
    if out.resolve().is_relative_to(run.resolve()) or run.resolve().is_relative_to(out.resolve()):
        raise UserError(f"The parent, {run}, is left as it is. Choose an --out apart from it.")
    if (out / RECORD).exists() and read_record(out).kind != "adaptation":
        raise UserError(f"{out} holds a run that adapt did not make. Choose another --out.")
    settings, frame = settings_for_another_set(run, record, arguments)

    inputs = (settings.data, settings.labels)
    with replacing(out, RUN, EVERY_NAME, overwrite, inputs) as output, generators_kept():
        start_backend(backend)
        from oscc_tl.jobs.adapting.job import run_adaptation

        run_adaptation(run, settings, frame, scale, output.folder)
    return report_outcome(out)


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(adapt, arguments)


if __name__ == "__main__":
    main()
