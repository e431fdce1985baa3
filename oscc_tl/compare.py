"""The command `compare`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from oscc_tl.command_line import Overwrite, run_command
from oscc_tl.console import say, warn
from oscc_tl.errors import UserError
from oscc_tl.files import refuse_existing, write_json, write_text

if TYPE_CHECKING:
    import pandas as pd


def compare(
    runs: Annotated[Sequence[str | Path], "two or more runs or evaluations with one test set"],
    *,
    out: Annotated[str | Path, "the folder to write the tables to"],
    overwrite: Overwrite = False,
) -> "pd.DataFrame":
    """Test whether runs differ on the same test images.

    Returns the table in pairs.csv, which has a row for each pair of runs.
    """
    import pandas as pd

    from oscc_tl.report.comparison_tables import as_latex, as_markdown, as_plain_text
    from oscc_tl.runs.comparison import compare_runs
    from oscc_tl.tables import write_table

    out = Path(out)
    if out.is_file():
        raise UserError(f"{out} is a file. Give a folder as --out.")
    refuse_existing(out, overwrite)
    comparison = compare_runs([Path(runs)] if isinstance(runs, str | Path) else [*map(Path, runs)])
    pairs = pd.DataFrame(comparison.pairs)
    write_table(out / "pairs.csv", pairs)
    write_table(out / "runs.csv", pd.DataFrame(comparison.runs))
    write_json(out / "comparison.json", asdict(comparison))
    write_text(out / "comparison.md", as_markdown(comparison))
    write_text(out / "comparison.tex", as_latex(comparison))
    for warning in comparison.warnings:
        warn(warning)
    say(as_plain_text(comparison))
    say(f"\nWrote pairs.csv, runs.csv and comparison.json, .md and .tex to {out}")
    return pairs


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(compare, arguments)


if __name__ == "__main__":
    main()
