"""The flags that these scripts share. `oscc-tl study` runs the same studies with more of them."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from oscc_tl import UserError
from oscc_tl.studies.conducting import conduct
from oscc_tl.studies.design import Study
from oscc_tl.studies.planning import Shared

_PASSED_ON = ("data", "root", "model", "weights", "image_size", "epochs", "backend")


def parser(description: str | None, recipe: str = "default") -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--data", required=True, help="as for train")
    flags.add_argument("--out", required=True, type=Path, help="a folder for runs and results")
    flags.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="default: 0 1 2")
    flags.add_argument("--recipe", default=recipe, help=f"default: {recipe}")
    flags.add_argument("--config", type=Path, help="a TOML file with any other settings of train")
    for name in ("--root", "--weights", "--backend"):
        flags.add_argument(name, help="as for train")
    for name in ("--image-size", "--epochs"):
        flags.add_argument(name, type=int, help="as for train")
    flags.add_argument("--jobs", type=int, default=1, help="runs at once; above 1, none is timed")
    return flags


def run(options: argparse.Namespace, study: Study, figure: str) -> None:
    settings = {name: getattr(options, name, None) for name in _PASSED_ON} | {"report": False}
    shared = Shared(options.recipe, options.config, settings)
    conduct(replace(study, name=figure), shared, options.out, options.seeds, options.jobs)


def main(study: Callable[[], None]) -> None:
    try:
        study()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
