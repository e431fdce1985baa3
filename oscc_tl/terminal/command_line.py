"""Runs a typed function as a command, which ends in one message if it fails."""

import io
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from oscc_tl.messages.errors import RunFailed, UserError
from oscc_tl.storage.files import NO_ROOM
from oscc_tl.terminal.console import complain
from oscc_tl.terminal.parser import Flag, build_parser


class Stopped(SystemExit):
    """The end of a command that has failed. Its `__context__` is the error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(status)
        self.message = message


def run_command(
    function: Callable[..., Any], arguments: Sequence[str] | None, more: Sequence[Flag] = ()
) -> None:
    """Call `function` with the parsed arguments."""
    with ending_in_one_message():
        words = sys.argv[1:] if arguments is None else list(arguments)
        function(**vars(build_parser(function, more).parse_args(words)))


@contextmanager
def ending_in_one_message() -> Iterator[None]:
    """Turn known failures into `Stopped`."""
    # A scheduler's SIGTERM gets the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A log file's encoding may lack a sign in the help or a letter in a class name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except UserError as error:
        _stop(str(error), 2)
    except RunFailed as error:
        _stop(str(error), 1)
    except OSError as error:
        _stop(_about_failed_file(error), 2)
    except KeyboardInterrupt as interruption:
        _stop(" ".join(["Interrupted.", *getattr(interruption, "__notes__", [])]), 130)


def _about_failed_file(error: OSError) -> str:
    if error.errno in NO_ROOM:
        return (
            f"{error.filename or 'A file'} could not be written: the disk is full "
            f"({error.strerror}). Finished files are kept. Free some space, and try again."
        )
    return f"{error.filename}: {error.strerror}." if error.filename else str(error)


def _stop(message: str, status: int) -> NoReturn:
    complain(message)
    raise Stopped(message, status)
