"""The command `train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from oscc_tl.messages.errors import UserError
from oscc_tl.process.backend import backend_name, process_count, process_index, start_backend
from oscc_tl.process.seeds import generators_kept
from oscc_tl.recipes import RecipeName
from oscc_tl.settings import setting_flags
from oscc_tl.settings.keywords import SettingKeywords
from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.flags import Config, Overwrite, Scheduler

if TYPE_CHECKING:
    import keras


def train(
    *,
    out: Annotated[str | Path, "the folder to write the model and its report to"],
    recipe: Annotated[RecipeName | None, "a named set of settings"] = None,
    config: Config = None,
    fold: Annotated[int | None, "with --folds, train this fold alone, counted from 0"] = None,
    resume: Annotated[bool, "continue an interrupted run in --out"] = False,
    overwrite: Overwrite = False,
    dry_run: Annotated[bool, "check the data and show the plan, but train nothing"] = False,
    scheduler: Scheduler = None,
    backbone: "keras.Model | None" = None,
    **settings: Unpack[SettingKeywords],
) -> dict[str, Any]:
    """Train on tiles, photographs, slides or bags, then score each patient and report it.

      oscc-tl train --data photographs --labels patients.xlsx \\
          --label-column Diagnosis --out runs/mine

    `settings` are the flags of `--help-all`, with underscores; `data` is required, and may be a
    DataFrame with a manifest's columns. `backbone` is a Keras model of your own, from RGB in
    0 to 255 to features. Returns what metrics.json holds, or {} while there is none.

    >>> oscc_tl.train(
    ...     data="photographs", labels="patients.xlsx", label_column="Diagnosis", out="runs/mine"
    ... )
    """
    from oscc_tl.embeddings.cluster import check_scheduler
    from oscc_tl.jobs.closing_lines import report_outcome
    from oscc_tl.jobs.training.request import Request, settings_and_frame
    from oscc_tl.runs import folder as runs
    from oscc_tl.runs.names import RECORD

    out = Path(out)
    if resume and (overwrite or dry_run):
        raise UserError("--resume cannot go with --overwrite or --dry-run. Leave one out.")
    if backbone is not None:
        settings["model"] = "custom"
    # Defaults may have changed since the run began, so its own settings take their place.
    begun = runs.latest(out) if fold is None else out
    stored = runs.stored_record(begun) if resume and (begun / RECORD).exists() else None
    config = Path(config) if config else None
    name, resolved, frame = settings_and_frame(recipe, config, settings, stored)
    resolved = resolved.model_copy(update={"backend": backend_name(resolved.backend)})
    if fold is not None and not 0 <= fold < (resolved.folds or 0):
        raise UserError("--fold I needs --folds K, with I from 0 to K − 1.")
    if fold is not None and resolved.final_fit and process_count() > 1:
        raise UserError("Across hosts, leave out --fold or --final-fit.")

    inputs = (
        resolved.data,
        resolved.labels,
        resolved.outlines,
        resolved.weights,
        resolved.model,
        config,
    )
    if scheduler and resolved.outlines:
        raise UserError("Outlines are learned on one machine. Leave out --scheduler.")
    check_scheduler(scheduler)
    asked = Request(out, fold, resume, overwrite, dry_run, inputs, frame, scheduler)
    with asked.granted() as request, generators_kept(resolved.seed):
        start_backend(resolved.backend)
        from oscc_tl.jobs.training.run import run_training

        try:
            run_training(name, resolved, request, backbone)
        except KeyboardInterrupt as interruption:
            instead = " in place of --overwrite" if overwrite else ""
            interruption.add_note(f"To continue, repeat the command with --resume{instead}.")
            raise
    return report_outcome(out) if process_index() == 0 else {}


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(train, arguments, setting_flags())


if __name__ == "__main__":
    main()
