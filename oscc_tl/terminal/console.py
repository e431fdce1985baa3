"""What commands print: plain lines, warnings and progress bars."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    ProgressColumn,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)

# Markup is off because class and file names are the user's text.
_out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def say(text: str = "") -> None:
    _out.print(text)


def warn(text: str) -> None:
    _err.print(f"WARNING: {text}", style="bold yellow")


def complain(text: str) -> None:
    _err.print(f"error: {text}", style="bold red")


def _bar(time_left: ProgressColumn) -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        time_left,
        console=_out,
        transient=True,
        disable=not (_out.is_terminal or _out.is_jupyter),
        speed_estimate_period=600,
    )


class _Whole:
    """The one bar of work in equal parts, which takes the place of the parts' own bars."""

    def __init__(self, description: str, parts: int, showing: ExitStack) -> None:
        self._description, self._parts, self._showing = description, parts, showing
        self._bar = _bar(TextColumn("{task.fields[left]}"))
        self._task = self._bar.add_task(description, total=parts, left="")
        self._parts_done = 0
        # The time at which the bar appeared, and how much was done by then.
        self.start: tuple[float, float] | None = None

    def show(self, share_of_part: float, doing: str = "") -> None:
        done = self._parts_done + min(share_of_part, 1)
        if self.start is None:
            self.start = monotonic(), done
            self._showing.enter_context(self._bar)
        left = ""
        if done > self.start[1]:
            pace = (monotonic() - self.start[0]) / (done - self.start[1])
            left = f"{timedelta(seconds=round(pace * (self._parts - done)))} left in all"
        self._bar.update(self._task, completed=done, left=left)
        self.describe(doing)

    def describe(self, doing: str) -> None:
        part = f"{min(self._parts_done + 1, self._parts)} of {self._parts}"
        self._bar.update(self._task, description=f"{self._description}, {part} {doing}".strip())

    def part_done(self) -> None:
        self._parts_done += 1
        self.show(0)


_wholes: list[_Whole] = []


@contextmanager
def progress_in_parts(description: str, parts: int) -> Iterator[Callable[[], None]]:
    """One bar, with the time left for all the parts. Yields the function that ends a part.

    It appears with the first `main` step, since what comes before that is done only once.
    """
    with ExitStack() as showing:
        _wholes.append(_Whole(description, parts, showing))
        showing.callback(_wholes.pop)
        yield _wholes[-1].part_done


@contextmanager
def progress(
    description: str, total: float, main: bool = False
) -> Iterator[Callable[[float], None]]:
    """Show a bar with the time left on a terminal, and yield the function that advances it.

    Within `progress_in_parts`, the `main` step of a part moves the one bar.
    """
    if not (_wholes and (main or _wholes[-1].start)):
        with _bar(TimeRemainingColumn()) as bar:
            task = bar.add_task(description, total=total)
            yield lambda steps: bar.advance(task, steps)
        return
    whole, done = _wholes[-1], 0.0

    def advance(steps: float) -> None:
        nonlocal done
        done += steps
        if main:
            whole.show(done / max(total, 1), f"({description.lower()})")
        else:
            whole.describe(f"({description.lower()}, {done / max(total, 1):.0%})")

    advance(0)
    yield advance
