"""The command `app`: pages that ask what the commands' flags would, and then run the commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from oscc_tl.terminal.command_line import run_command


def app(
    folder: Annotated[
        str | Path | None, "the folder within which it reads and writes; by default your home"
    ] = None,
    *,
    port: Annotated[int | None, "by default any that is free"] = None,
    no_browser: Annotated[bool, "only print the address"] = False,
) -> None:
    """Train a model, read its report and score new patients, all in the browser.

      oscc-tl app studies

    It serves the page to this machine alone, and returns when it is interrupted.

    >>> oscc_tl.app("studies")
    """
    from oscc_tl.app.folders import Home
    from oscc_tl.app.queue import Queue
    from oscc_tl.app.routes import routes
    from oscc_tl.viewer.server import serve

    with Queue(Home(Path(folder or Path.home()))) as queue:
        serve(routes(queue), port or 0, not no_browser)


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(app, arguments)
