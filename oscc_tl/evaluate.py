"""The command `evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from oscc_tl.backend import start_backend
from oscc_tl.command_line import BackendFlag, Overwrite, RunFolder, run_command
from oscc_tl.errors import UserError
from oscc_tl.outputs import replacing


def evaluate(
    run: RunFolder,
    *,
    data: Annotated[str | Path, "a folder, a manifest or a public set; all of it is scored"],
    out: Annotated[str | Path, "the folder to write scores and report to"],
    by: Annotated[Sequence[str], "also score each value of these manifest columns"] = (),
    root: Annotated[str | Path | None, "the folder that a manifest's paths start from"] = None,
    group_pattern: Annotated[str | None, "regular expression that finds each group"] = None,
    group_blocks: Annotated[int | None, "group runs of N consecutive file numbers"] = None,
    skip_broken: Annotated[bool, "leave out unreadable images instead of stopping"] = False,
    backend: BackendFlag = None,
    overwrite: Overwrite = False,
) -> dict[str, Any]:
    """Score a trained run on another labelled set, as external validation.

    Returns what metrics.json holds.
    """
    from oscc_tl.jobs.outcome import report_outcome
    from oscc_tl.recipes import resolve_settings
    from oscc_tl.runs.folder import RUN
    from oscc_tl.runs.names import EVERY_NAME, RECORD
    from oscc_tl.runs.record import read_finished_record, read_record

    run, out = Path(run), Path(out)
    record = read_finished_record(run)
    if (out / RECORD).exists() and (earlier := read_record(out)).kind != "evaluation":
        held = "the plan of a" if earlier.status == "planned" else "a trained"
        raise UserError(f"{out} holds {held} run. Choose another --out.")
    # The model's settings stay; those that describe the training data do not.
    unset = dict.fromkeys(("root", "group_pattern", "group_blocks", "microns_per_pixel"))
    base = record.settings.model_copy(update=unset | {"ignore_groups": False})
    flags: dict[str, Any] = {
        "data": data,
        "root": root,
        "by": by,
        "skip_broken": skip_broken,
        "report": True,
    }
    flags |= {"group_pattern": group_pattern, "group_blocks": group_blocks}
    _, settings = resolve_settings(None, None, flags, record.model_copy(update={"settings": base}))

    with replacing(out, RUN, EVERY_NAME, overwrite, [data]) as output:
        start_backend(backend)
        from oscc_tl.jobs.evaluation import run_evaluation

        run_evaluation(run, settings, output.folder)
    return report_outcome(out)


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(evaluate, arguments)


if __name__ == "__main__":
    main()
