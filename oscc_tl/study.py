"""The command `study`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

from oscc_tl.messages.errors import UserError
from oscc_tl.process.seeds import generators_kept
from oscc_tl.recipes import RecipeName
from oscc_tl.settings import setting_flags
from oscc_tl.settings.keywords import SettingKeywords
from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.flags import Config, check_choice
from oscc_tl.terminal.parser import Flag

if TYPE_CHECKING:
    import pandas as pd

StudyName = Literal["freeze", "models", "smoothing", "preprocessing", "leakage"]


def study(
    name: Annotated[StudyName, "freeze, models, smoothing, preprocessing or leakage"],
    *,
    out: Annotated[str | Path, "the folder for runs and results; a study begun there goes on"],
    seeds: Annotated[Sequence[int], "train each way once with each seed"] = (0, 1, 2),
    models: Annotated[
        Sequence[str] | None,
        "models: those to compare with the first; by default resnet18 resnet50 dinov2\n"
        "(or the six of --recipe oral-paper; freeze, smoothing: those to repeat the study with)",
    ] = None,
    fractions: Annotated[
        Sequence[float] | None,
        "freeze: shares of the depth, compared with the first; by default 0 0.25 0.5 0.75",
    ] = None,
    losses: Annotated[
        Sequence[str] | None, "smoothing: which of smooth, online and cpls to compare with hard"
    ] = None,
    betas: Annotated[
        Sequence[float] | None, "smoothing: CPLS's β, each with the first warm-up; by default 0.5"
    ] = None,
    warmups: Annotated[
        Sequence[int] | None, "smoothing: CPLS's N, each with the first β; by default 5"
    ] = None,
    steps: Annotated[
        Sequence[str] | None,
        "preprocessing: which of reinhard, reinhard-plain, macenko, median, five-views, "
        "flips-and-turns, zoom and stain-jitter to compare with nothing",
    ] = None,
    splits: Annotated[
        Sequence[str] | None, "leakage: which of random and copies to compare with grouped"
    ] = None,
    recipe: Annotated[RecipeName | None, "a named set of settings"] = None,
    config: Config = None,
    jobs: Annotated[int, "runs at once; above 1, none is timed"] = 1,
    dry_run: Annotated[bool, "check the settings and list the arms, but train nothing"] = False,
    **settings: Unpack[SettingKeywords],
) -> "pd.DataFrame":
    """Train in several ways, and say with intervals which of them helps.

      oscc-tl study models --data images --models dinov2 phikon --out study

    `settings` are those of `train`, and hold for every arm; `data` is required. Returns the
    table in differences.csv, which has a row for each arm and score.

    >>> oscc_tl.study("models", data="images", models=["dinov2", "phikon"], out="study")
    """
    from oscc_tl.studies.arms import chosen_study, listed
    from oscc_tl.studies.job import conduct
    from oscc_tl.studies.planning import Shared
    from oscc_tl.tasks import task_key

    check_choice("study", name, StudyName)
    shared = Shared(recipe, Path(config) if config else None, settings)
    if task_key(shared.resolved()[1]) != "classes":
        raise UserError("A study compares classes. For this answer, train each way and compare.")
    if shared.resolved()[1].external:
        raise UserError("A study would score the external cohort many times. Give it to train.")
    arms = {"models": models, "fractions": fractions, "steps": steps, "splits": splits}
    arms |= {"losses": losses, "betas": betas, "warmups": warmups}
    with generators_kept():
        design = chosen_study(name, arms, shared)
        return conduct(design, shared, Path(out), listed("seeds", seeds), jobs, dry_run)


def main(arguments: Sequence[str] | None = None) -> None:
    shared = [flag for flag in setting_flags() if flag.name not in ("seed", "report", "external")]
    report = Flag("report", bool, "also write report.html for each run", False)
    run_command(study, arguments, [*shared, report])


if __name__ == "__main__":
    main()
