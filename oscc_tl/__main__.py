"""`oscc-tl NAME`: hands the arguments to the command of that name."""

import importlib
import sys

import oscc_tl
from oscc_tl.terminal.errors import suggestion


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name == "--version":
        print(oscc_tl.__version__)
    elif name in ("-h", "--help"):
        print("usage: oscc-tl COMMAND [--help]\n")
        for command in oscc_tl._COMMANDS:
            print(f"  {command:9} {getattr(oscc_tl, command).__doc__.splitlines()[0]}")
    elif name in oscc_tl._COMMANDS:
        importlib.import_module(f"oscc_tl.{name}").main(arguments)
    else:
        hint = suggestion(name, oscc_tl._COMMANDS)
        print(f"error: There is no command '{name}'. {hint}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
