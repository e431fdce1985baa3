"""Makes flags and --help from a typed function's signature and docstring."""

import argparse
import difflib
import inspect
import os
import re
import textwrap
import types
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NoReturn

from oscc_tl.messages.errors import UserError, suggestion
from oscc_tl.terminal.help_pages import FIRST_PAGE, TOPICS, VALUE_NAMES

REQUIRED = inspect.Parameter.empty
# A hyphen, and what a word processor makes of two.
_DASHES = "-–—"


class Flag(NamedTuple):
    name: str
    kind: Any
    # The first page of help has only its first line.
    help: str
    default: Any
    positional: bool = False


class _Parser(argparse.ArgumentParser):
    example = ""

    def error(self, message: str) -> NoReturn:
        example = f" For example: {self.example}" if self.example else ""
        raise UserError(f"{message}. See {self.prog} --help.{example}")

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        # A mistyped flag is the cause, so it is named before the flags found missing.
        known = self._option_string_actions
        arguments = [action.dest for action in self._get_positional_actions()]
        for flag in (word.partition("=")[0] for word in args):
            name = flag.lstrip(_DASHES)
            if flag in known or name == flag or not name[:1].isalpha() or " " in name:
                continue
            if arguments and name in (*arguments, "data"):
                self.error(f"There is no flag {flag}: give {' '.join(arguments).upper()} first")
            meant = self._meant(name.lower())
            cure = f"Did you mean '{meant}'?" if meant else f"See {self.prog} --help."
            raise UserError(f"There is no flag {flag}. {cure}")
        parsed, spare = self.parse_known_args(args, namespace)
        if spare:
            self.error(
                f"'{spare[0]}' belongs to no flag. Give its flag, or quote a name with spaces"
            )
        return parsed

    def _meant(self, name: str) -> str | None:
        """A flag that was mistyped, cut short or drawn out, or else one whose help has the word."""
        known = {flag.lstrip("-"): each for flag, each in self._option_string_actions.items()}
        del known["h"]
        found = difflib.get_close_matches(name, known, cutoff=0.75)
        found += [other for other in known if other.startswith(name) or name.startswith(other)]
        found += [
            other for other in known if name in re.findall(r"\w+", str(known[other].help).lower())
        ]
        return f"--{found[0]}" if found else None


class _HelpAll(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(self.const().format_help())
        parser.exit()


def _members(kind: Any) -> list[Any]:
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return [m for m in (typing.get_args(kind) if is_union else [kind]) if m is not type(None)]


def _one_of(choices: Sequence[Any]) -> Callable[[str], Any]:
    by_text = {str(choice): choice for choice in choices}

    def convert(text: str) -> Any:
        if text.lower() not in by_text:
            raise ValueError(suggestion(text, by_text))
        return by_text[text.lower()]

    return convert


def _named(flag: str, convert: Callable[[str], Any]) -> Callable[[str], Any]:
    """The same conversion, whose refusal names the flag."""

    def named(text: str) -> Any:
        try:
            return convert(text)
        except ValueError as error:
            cures: dict[Any, str] = {
                int: "Give a whole number.",
                float: "Write a number as in 0.5.",
            }
            raise UserError(f"{flag} cannot be '{text}'. {cures.get(convert, error)}") from None

    return named


def _parsing_of(kind: Any) -> dict[str, Any]:
    members = _members(kind)
    first = members[0]
    if typing.get_origin(first) is Literal:
        choices = typing.get_args(first)
        metavar = "|".join(map(str, choices))
        return {"type": _one_of(choices), "choices": choices, "metavar": metavar}
    if typing.get_origin(first) in (Sequence, list, tuple):
        return _parsing_of(typing.get_args(first)[0]) | {"nargs": "+"}
    if Path in members:
        # Kept as text, since a Path would lose the difference between demo and ./demo.
        return {"type": os.path.expanduser, "metavar": "PATH"}
    return {"type": first, "metavar": {int: "N", float: "X", str: "TEXT"}[first]}


def _help_of(flag: Flag, whole: bool) -> str:
    text = flag.help if whole else flag.help.partition("\n")[0]
    # A default that follows the data is given in words.
    unsaid = flag.default is False or flag.default in (REQUIRED, None, ())
    if not unsaid and "by default" not in text:
        values = flag.default if isinstance(flag.default, tuple) else [flag.default]
        text += "; by default " + ("on" if flag.default is True else " ".join(map(str, values)))
    return text.replace("%", "%%")


def _add(parser: argparse._ActionsContainer, flag: Flag, text: str, negatable: bool) -> None:
    typed = flag.name.upper() if flag.positional else "--" + flag.name.replace("_", "-")
    if flag.kind is bool:
        both = negatable or flag.default is True
        parsing: dict[str, Any] = {
            "action": argparse.BooleanOptionalAction if both else "store_true"
        }
    else:
        parsing = _parsing_of(flag.kind)
        parsing["type"] = _named(typed, parsing["type"])
        parsing["metavar"] = VALUE_NAMES.get(flag.name, parsing["metavar"])
    if flag.positional:
        parsing["metavar"] = typed
        if flag.default is not REQUIRED:
            parsing |= {"nargs": "?", "default": flag.default}
        parser.add_argument(flag.name, help=text, **parsing)
    else:
        required = flag.default is REQUIRED
        parser.add_argument(
            typed, help=text, required=required, default=argparse.SUPPRESS, **parsing
        )


def _own_flags(function: Callable[..., Any]) -> list[Flag]:
    flags = []
    for name, each in inspect.signature(function).parameters.items():
        if typing.get_origin(each.annotation) is Annotated:
            kind, text = typing.get_args(each.annotation)
            flags.append(Flag(name, kind, text, each.default, each.kind is not each.KEYWORD_ONLY))
    return flags


def build_parser(
    function: Callable[..., Any], more: Sequence[Flag] = (), whole: bool = False
) -> _Parser:
    """Positional parameters become arguments, keyword-only ones flags.

    A parameter's help is the text in its `Annotated` type; one without is for Python alone. With
    settings in `more`, the help has the usual flags or, if `whole`, all of them by topic.
    """
    summary, *paragraphs = inspect.cleandoc(function.__doc__ or "").split("\n\n")
    commands = [text for text in paragraphs if text.lstrip().startswith("oscc-tl ")]
    own = _own_flags(function)
    parser = _Parser(
        prog=f"oscc-tl {function.__name__}",
        description="\n\n".join([textwrap.fill(summary, 78), *commands]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.example = " ".join("".join(commands[:1]).replace("\\\n", "").split())
    short = bool(more) and not whole
    flags = [*own, *more]
    if short:
        places = {name: place for place, name in enumerate(FIRST_PAGE)}
        flags.sort(key=lambda flag: places.get(flag.name, 0))
    topic: argparse._ActionsContainer = parser
    for flag in flags:
        if whole and flag in more and flag.name in TOPICS:
            topic = parser.add_argument_group(TOPICS[flag.name])
        shown = not short or flag.positional or flag.name in FIRST_PAGE
        # A file or a recipe may have turned a setting on.
        _add(topic, flag, _help_of(flag, not short) if shown else argparse.SUPPRESS, flag in more)
    if more:
        parser.add_argument(
            "--help-all",
            action=_HelpAll,
            nargs=0,
            const=lambda: build_parser(function, more, whole=True),
            default=argparse.SUPPRESS,
            help="show every flag, by topic",
        )
    needed = [
        " ".join([*action.option_strings, str(action.metavar)])
        for action in sorted(parser._actions, key=lambda action: bool(action.option_strings))
        if action.required or action.dest == "data"
    ]
    needed += [f"[{action.metavar}]" for action in parser._actions if action.nargs == "?"]
    parser.usage = " ".join(["%(prog)s", *needed, "[flags]"])
    return parser
