"""Makes a command of a typed function: flags and --help come from its signature."""

import argparse
import inspect
import io
import os
import signal
import sys
import textwrap
import types
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

from oscc_tl.storage.files import NO_ROOM
from oscc_tl.terminal.console import complain
from oscc_tl.terminal.errors import RunFailed, UserError, suggestion
from oscc_tl.terminal.help_pages import FIRST_PAGE, TOPICS

# A flag's name, type, help and default.
Flag = tuple[str, Any, str, Any]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        # A mistyped flag is the cause, so it is named before the flags found missing.
        known = self._option_string_actions
        for flag in (word.partition("=")[0] for word in args):
            if flag.startswith("--") and flag != "--" and flag not in known:
                raise UserError(f"There is no flag {flag}. {suggestion(flag, known)}")
        return super().parse_known_args(args, namespace)


def _members(kind: Any) -> list[Any]:
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return [m for m in (typing.get_args(kind) if is_union else [kind]) if m is not type(None)]


def _one_of(choices: Sequence[Any]) -> Callable[[str], Any]:
    by_text = {str(choice): choice for choice in choices}

    def convert(text: str) -> Any:
        if text.lower() not in by_text:
            raise argparse.ArgumentTypeError(
                f"'{text}' is not known. {suggestion(text, by_text).rstrip('.')}"
            )
        return by_text[text.lower()]

    return convert


def _parsing_of(kind: Any) -> dict[str, Any]:
    members = _members(kind)
    first = members[0]
    if first is bool:
        return {"action": "store_true"}
    if typing.get_origin(first) is Literal:
        choices = typing.get_args(first)
        return {"type": _one_of(choices), "metavar": "|".join(map(str, choices))}
    if typing.get_origin(first) in (Sequence, list, tuple):
        return _parsing_of(typing.get_args(first)[0]) | {"nargs": "+"}
    if Path in members:
        # Kept as text, since a Path would lose the difference between demo and ./demo.
        return {"type": os.path.expanduser, "metavar": "PATH"}
    return {"type": first, "metavar": {int: "N", float: "X", str: "TEXT"}[first]}


class _HelpAll(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(self.const().format_help())
        parser.exit()


def _add(
    parser: argparse._ActionsContainer,
    flag: Flag,
    positional: bool = False,
    negatable: bool = False,
    shown: bool = True,
) -> None:
    name, kind, explanation, default = flag
    required = default is inspect.Parameter.empty
    plain = not required and default is not False and default not in (None, ())
    # A default that follows the data is given in words.
    if plain and "by default" not in explanation:
        explanation += f" (default: {default})"
    parsing = _parsing_of(kind)
    parsing["help"] = explanation.replace("%", "%%") if shown else argparse.SUPPRESS
    if kind is bool and (negatable or default is True):
        parsing["action"] = argparse.BooleanOptionalAction
    if positional:
        parsing["metavar"] = name.upper()
        parser.add_argument(name, **parsing)
    else:
        parser.add_argument(
            "--" + name.replace("_", "-"), required=required, default=argparse.SUPPRESS, **parsing
        )


def build_parser(
    function: Callable[..., Any], more: Sequence[Flag] = (), whole: bool = False
) -> _Parser:
    """Positional parameters become arguments, keyword-only ones flags.

    A parameter's help is the text in its `Annotated` type; one without is for Python alone. Of
    the settings in `more`, the help has the usual ones or, if `whole`, all of them by topic.
    """
    summary, *paragraphs = inspect.cleandoc(function.__doc__ or "").split("\n\n")
    commands = [text for text in paragraphs if text.lstrip().startswith("oscc-tl ")]
    parser = _Parser(
        prog=f"oscc-tl {function.__name__}",
        description="\n\n".join([textwrap.fill(summary, 78), *commands]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    for name, parameter in inspect.signature(function).parameters.items():
        if typing.get_origin(parameter.annotation) is Annotated:
            kind, explanation = typing.get_args(parameter.annotation)
            positional = parameter.kind is not parameter.KEYWORD_ONLY
            _add(parser, (name, kind, explanation, parameter.default), positional)
    if not more:
        return parser
    arguments = [str(each.metavar) for each in parser._actions if not each.option_strings]
    parser.usage = " ".join(["%(prog)s", *arguments, "--data DATA --out PATH [flags]"])
    parser.add_argument(
        "--help-all",
        action=_HelpAll,
        nargs=0,
        const=lambda: build_parser(function, more, whole=True),
        default=argparse.SUPPRESS,
        help="show every flag, by topic",
    )
    topic = parser.add_argument_group("the usual settings")
    for flag in more:
        if whole and flag[0] in TOPICS:
            topic = parser.add_argument_group(TOPICS[flag[0]])
        # A file or a recipe may have turned it on.
        _add(topic, flag, negatable=True, shown=whole or flag[0] in FIRST_PAGE)
    return parser


def run_command(
    function: Callable[..., Any], arguments: Sequence[str] | None, more: Sequence[Flag] = ()
) -> None:
    """Call `function` with the parsed arguments, and turn known failures into one message."""
    # A scheduler's SIGTERM gets the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A log file's encoding may lack a sign in the help or a letter in a class name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        words = sys.argv[1:] if arguments is None else list(arguments)
        function(**vars(build_parser(function, more).parse_args(words)))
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
    sys.exit(status)
