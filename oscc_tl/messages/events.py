"""Hands notices and progress to whoever shows them. `terminal/console.py` is one such listener."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache

from oscc_tl.messages.notices import Notice, notice

# Yields the function that counts steps as done.
Progress = AbstractContextManager[Callable[[float], None]]


class Listener:
    """Where no command has brought its own, as on a cluster's worker, notices are logged."""

    def announce(self, said: Notice) -> None:
        logging.getLogger("oscc_tl").warning("%s", said)

    def progress(self, step: Notice, total: float, main: bool) -> Progress:
        return nullcontext(lambda steps: None)

    def progress_in_parts(self, step: Notice, parts: int) -> Progress:
        return nullcontext(lambda steps: None)


_listener = Listener()


def listen_with(listener: Listener) -> Listener:
    """Returns the one that it replaces."""
    global _listener
    earlier, _listener = _listener, listener
    return earlier


def announce(*notices: Notice) -> None:
    for each in notices:
        _listener.announce(each)


announce_once = cache(announce)


def progress(step: str, total: float, main: bool = False, **values: object) -> Progress:
    """`step` is a code. Within work in parts, the `main` step tells how far a part is."""
    return _listener.progress(notice(step, **values), total, main)


def progress_in_parts(step: str, parts: int) -> Progress:
    """For work such as the folds, each part of which has steps of its own."""
    return _listener.progress_in_parts(notice(step), parts)
