"""The command `view`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import warn


def view(
    results: Annotated[str | Path, "the --out of train, evaluate or predict"],
    *,
    root: Annotated[str | Path | None, "the images' folder, if they have moved"] = None,
    run: Annotated[str | Path | None, "the run that scored new data, if it has moved"] = None,
    port: Annotated[int | None, "by default any that is free"] = None,
    no_browser: Annotated[bool, "only print the address"] = False,
) -> None:
    """Look at the cases behind a result in the browser, and mark those that need another look.

      oscc-tl view runs/mine

    It serves the page to this machine alone, and returns when it is interrupted.

    >>> oscc_tl.view("runs/mine")
    """
    from oscc_tl.report.cases.reading import read_results
    from oscc_tl.viewer.cohort import Cohort
    from oscc_tl.viewer.routes import routes
    from oscc_tl.viewer.server import serve

    found = read_results(Path(results), Path(run) if run else None)
    cohort = Cohort(found, Path(root) if root else None)
    for notice in filter(None, [*cohort.notices, cohort.review.read().warning]):
        warn(notice)
    serve(routes(cohort), port or 0, not no_browser)


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(view, arguments)


if __name__ == "__main__":
    main()
