"""`oscc-tl NAME`: hands the arguments to the command of that name."""

import argparse
import importlib
import inspect
import os
import sys

import oscc_tl
from oscc_tl.messages.errors import suggestion

_FOOTER = """
Start with: oscc-tl app, or oscc-tl train --help
To complete commands with Tab in bash or zsh: eval "$(register-python-argcomplete oscc-tl)\""""


def _complete() -> None:
    """Answer the shell's question, and exit."""
    import argcomplete

    from oscc_tl.settings import setting_flags
    from oscc_tl.terminal.parser import build_parser

    top = argparse.ArgumentParser()
    commands = top.add_subparsers()
    for name in oscc_tl._COMMANDS:
        function = getattr(oscc_tl, name)
        more = setting_flags() if "settings" in inspect.signature(function).parameters else []
        commands.add_parser(name, parents=[build_parser(function, more, True)], add_help=False)
    argcomplete.autocomplete(top, always_complete_options=False)


def main() -> None:
    if "_ARGCOMPLETE" in os.environ:
        _complete()
    name, *arguments = sys.argv[1:] or ["--help"]
    if name == "help" and arguments:
        name, arguments = arguments[0], ["--help"]
    if name == "--version":
        print(oscc_tl.__version__)
    elif name in ("-h", "--help", "help"):
        print("usage: oscc-tl COMMAND [--help]\n")
        for command in oscc_tl._COMMANDS:
            print(f"  {command:9} {getattr(oscc_tl, command).__doc__.splitlines()[0]}")
        print(_FOOTER)
    elif name in oscc_tl._COMMANDS:
        importlib.import_module(f"oscc_tl.{name}").main(arguments)
    else:
        hint = suggestion(name, oscc_tl._COMMANDS)
        print(f"error: There is no command '{name}'. {hint}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
