"""The oral paper's ablation: `oscc-tl study freeze`, with that paper's recipe and arms."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from oscc_tl.recipes import RecipeName
from oscc_tl.settings import setting_flags
from oscc_tl.studies import catalogue
from oscc_tl.studies.job import conduct
from oscc_tl.studies.planning import Shared
from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.flags import Config

_VARIED = ("model", "freeze", "freeze_depth", "seed")


def freeze_ablation(
    *,
    out: Annotated[str | Path, "the folder for runs and results"],
    models: Annotated[Sequence[str], "the networks"] = ("resnet50",),
    fractions: Annotated[Sequence[float], "shares of the depth to freeze"] = (0.25, 0.5, 0.75),
    seeds: Annotated[Sequence[int], "train each way once with each seed"] = (0, 1, 2),
    recipe: Annotated[RecipeName, "a named set of settings"] = "oral-paper",
    config: Config = None,
    jobs: Annotated[int, "runs at once; above 1, none is timed"] = 1,
    **settings: Any,
) -> None:
    """Accuracy, training time and trainable parameters against the frozen fraction."""
    study = replace(catalogue.freeze(models, fractions), name="freeze_ablation")
    shared = Shared(recipe, Path(config) if config else None, {"report": False} | settings)
    conduct(study, shared, Path(out), seeds, jobs)


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(freeze_ablation, arguments, [f for f in setting_flags() if f.name not in _VARIED])


if __name__ == "__main__":
    main()
