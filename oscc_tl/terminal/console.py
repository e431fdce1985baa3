"""What commands print: plain lines, warnings, and one progress bar at a time."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from functools import partial
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn

from oscc_tl.messages import events
from oscc_tl.messages.notices import Notice

# A log has no bar. It gets a line in each quarter of the work, but none this soon after another.
QUIET_SECONDS = 30

# Markup is off because class and file names are the user's text.
_console = partial(Console, markup=False, highlight=False, emoji=False, soft_wrap=True)
_out, _err = _console(), _console(stderr=True)


class _Work:
    """A bar with the time left or, in a log, a few lines."""

    def __init__(self, description: str, total: float, in_parts: bool = False) -> None:
        self.description, self.total, self.in_parts = description, max(total, 1), in_parts
        self.done = 0.0
        self.warned: set[str] = set()
        # It stays on this stream, while a study sends what each run prints to that run's log.
        self.console = _console(file=_out.file)
        self.bar = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[left]}"),
            console=self.console,
            transient=True,
            disable=not (self.console.is_terminal or self.console.is_jupyter),
            refresh_per_second=4,
        )
        self._task = self.bar.add_task(description, total=self.total, left="")
        self._showing = ExitStack()
        self.began: float | None = None
        self._moments: deque[tuple[float, float]] = deque()
        self._logged_at, self._quarter_logged = 0.0, -1

    def advance(self, steps: float) -> None:
        self.done += steps
        self.show()

    def show(self, share_of_part: float = 0, doing: str = "") -> None:
        now, done = monotonic(), self.done + share_of_part
        if self.began is None:
            self.began = self._logged_at = now
            if not self.bar.disable:
                self._showing.enter_context(self.bar)
        left = self._time_left(now, done, (self.began + now) / 2)
        self.bar.update(self._task, completed=done, left=left)
        self.describe(doing)
        quarter = int(4 * done / self.total)
        is_due = self._quarter_logged < quarter < 4 and now - self._logged_at >= QUIET_SECONDS
        if self.bar.disable and left and is_due:
            self._logged_at, self._quarter_logged = now, quarter
            self.console.print(f"{self._title()}: {done / self.total:.0%}, {left}")

    def _time_left(self, now: float, done: float, half_time: float) -> str:
        """At the pace since `half_time`: a start holds compiling, or work that was done before."""
        moments = self._moments
        if len(moments) > 1 and now - moments[-2][0] < 1:
            moments.pop()
        moments.append((now, done))
        while len(moments) > 2 and moments[1][0] <= half_time:
            moments.popleft()
        then, done_then = moments[0]
        if done <= done_then:
            return ""
        seconds = (now - then) / (done - done_then) * max(self.total - done, 0)
        return f"{timedelta(seconds=round(seconds))} left"

    def _title(self) -> str:
        part = f" {min(self.done + 1, self.total):.0f} of {self.total:.0f}"
        return self.description + part * self.in_parts

    def describe(self, doing: str) -> None:
        self.bar.update(self._task, description=f"{self._title()} {doing}".strip())

    def shown(self) -> tuple[str, float, str]:
        task = self.bar.tasks[0]
        return task.description, task.percentage / 100, task.fields["left"]

    def close(self) -> None:
        self._showing.close()


_works: list[_Work] = []


def _current() -> _Work | None:
    return next((work for work in _works[::-1] if work.console.file is _out.file), None)


def work_in_hand() -> tuple[str, float, str] | None:
    """What a bar would show now: the step, its share that is done, and the time left."""
    work = _current()
    return work.shown() if work else None


def _print(console: Console, text: str, style: str | None = None) -> None:
    # Only a bar's own console can print above it.
    work = _current()
    above = work and not work.bar.disable and (console is _out or sys.stderr.isatty())
    (work.console if work and above else console).print(text, style=style)


def say(text: str = "") -> None:
    _print(_out, text)


def warn(text: str) -> None:
    """The text names a cure. Within one piece of work, such as the folds, it is said once."""
    if work := _current():
        if text in work.warned:
            return
        work.warned.add(text)
    _print(_err, f"WARNING: {text}", "bold yellow")


def complain(text: str) -> None:
    _print(_err, f"error: {text}", "bold red")


@contextmanager
def _doing(work: _Work) -> Iterator[_Work]:
    _works.append(work)
    try:
        with closing(work):
            yield work
    finally:
        _works.remove(work)


@contextmanager
def progress_in_parts(description: str, parts: int) -> Iterator[Callable[[float], None]]:
    """One bar, with the time left for all the parts. Yields the function that counts parts.

    It appears with the first `main` step, since what comes before that is done only once.
    """
    with _doing(_Work(description, parts, in_parts=True)) as work:
        yield work.advance


@contextmanager
def progress(
    description: str, total: float, main: bool = False
) -> Iterator[Callable[[float], None]]:
    """Show the time left, and yield the function that counts steps as done.

    Within other work it is only named on that work's bar, which a part's `main` step also moves.
    """
    outer, done = _current(), 0.0
    main = main and bool(outer and outer.in_parts)
    if not outer or (outer.began is None and not main):
        with _doing(_Work(description, total)) as work:
            work.show()
            yield work.advance
        return

    def advance(steps: float) -> None:
        nonlocal done
        done += steps
        share = min(done / max(total, 1), 1)
        if main:
            outer.show(share)
        else:
            outer.describe(f"({description.lower()}, {share:.0%})")

    advance(0)
    yield advance


class Terminal(events.Listener):
    def announce(self, said: Notice) -> None:
        if said.is_warning:
            warn(str(said))
        else:
            say(str(said))

    def progress(self, step: Notice, total: float, main: bool) -> events.Progress:
        return progress(str(step), total, main)

    def progress_in_parts(self, step: Notice, parts: int) -> events.Progress:
        return progress_in_parts(str(step), parts)


# Every command imports this module, from a shell and from Python alike.
events.listen_with(Terminal())
