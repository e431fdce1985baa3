"""The command `export`."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from oscc_tl.messages.errors import RunFailed, UserError
from oscc_tl.outputs import replacing_file
from oscc_tl.process.backend import backend_name, start_backend
from oscc_tl.process.seeds import generators_kept
from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import say
from oscc_tl.terminal.flags import Overwrite, RunFolder, check_choice

FormatName = Literal["keras", "savedmodel", "onnx", "litert"]


def export(
    run: RunFolder,
    *,
    format: Annotated[FormatName, "all but keras run without this package"],
    out: Annotated[str | Path, "the file to write, or for savedmodel the folder"],
    overwrite: Overwrite = False,
) -> Path:
    """Write a run's model in a portable format, checked against the run, with a model card.

      oscc-tl export runs/mine --format keras --out mine.keras

    The card is OUT.md. Returns `out`.

    >>> oscc_tl.export("runs/mine", format="keras", out="mine.keras")
    """
    from oscc_tl.runs.metrics import read_metrics
    from oscc_tl.runs.record import read_finished_record

    run, out = Path(run), Path(out).absolute()
    card, encoder = f"{out.name}.md", f"{out.stem}.encoder{out.suffix}"
    check_choice("format", format, FormatName)
    if format == "keras" and out.suffix != ".keras":
        raise UserError(f"Keras loads only files named .keras. Use --out {out.stem}.keras.")
    if out.is_dir() and any(out.iterdir()) and not (out / "saved_model.pb").exists():
        raise UserError(f"{out} is a folder that holds other things. Choose another --out.")
    if out.is_dir() and format != "savedmodel":
        raise UserError(f"{out} is a folder, and {format} is one file. Choose another --out.")
    read_finished_record(run)
    # The card quotes them, and a fault should show before the conversion.
    read_metrics(run)

    # Only TensorFlow writes portable graphs, and a process cannot change its backend.
    if "keras" in sys.modules and backend_name(None) != "tensorflow":
        _export_in_new_process(run, format, out, overwrite)
        return out
    with replacing_file(out, "export", [card, encoder], overwrite) as output, generators_kept():
        say(f"Converting to {format} and checking the result. This can take a minute or more.")
        start_backend("tensorflow")
        from oscc_tl.jobs.exporting import export_run

        files = (output.folder / name for name in (out.name, card, encoder))
        difference = export_run(run, format, *files)
    say(f"Wrote {out}, within {difference:.1e} of the run, and its model card {card}")
    if out.with_name(encoder).exists():
        say(f"It takes the vectors that {encoder} makes of tiles. Send both.")
    return out


def _export_in_new_process(run: Path, format: str, out: Path, overwrite: bool) -> None:
    command = [sys.executable, "-m", "oscc_tl.export", str(run.absolute()), "--format", format]
    result = subprocess.run(
        [*command, "--out", str(out), *(["--overwrite"] if overwrite else [])],
        env=os.environ | {"KERAS_BACKEND": "tensorflow", "PYTHONIOENCODING": "utf-8"},
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    if result.returncode:
        failure = UserError if result.returncode == 2 else RunFailed
        raise failure(result.stderr.strip().removeprefix("error: "))
    say(result.stdout.strip())


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(export, arguments)


if __name__ == "__main__":
    main()
