"""What commands print: plain lines, warnings and progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

# Markup is off because class and file names are the user's text.
_out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def say(text: str = "") -> None:
    _out.print(text)


def warn(text: str) -> None:
    _err.print(f"WARNING: {text}", style="bold yellow")


def complain(text: str) -> None:
    _err.print(f"error: {text}", style="bold red")


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show a bar with the time left on a terminal, and yield the function that advances it."""
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=_out,
        transient=True,
        disable=not (_out.is_terminal or _out.is_jupyter),
        speed_estimate_period=600,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(task, steps)
