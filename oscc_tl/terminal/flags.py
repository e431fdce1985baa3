"""The flags that several commands share, each with its type and help."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from oscc_tl.terminal.errors import UserError, suggestion

AggregateName = Literal["mean", "top", "attention"]

RunFolder = Annotated[str | Path, "a finished run: the --out of train"]
BackendFlag = Annotated[Literal["tensorflow", "jax"] | None, "by default tensorflow"]
Scheduler = Annotated[str | None, "a Dask scheduler's address; its workers compute the vectors"]
Overwrite = Annotated[bool, "replace earlier output at --out"]

Root = Annotated[str | Path | None, "the folder that a manifest's paths start from"]
GroupPattern = Annotated[str | None, "regular expression that finds each path's patient"]
GroupBlocks = Annotated[int | None, "group runs of N consecutive file numbers"]
Aggregate = Annotated[AggregateName | None, "how tiles make a verdict; by default as in the run"]

LabelSheet = Annotated[str | Path | None, "a sheet with a row a patient, slide or file"]
LabelColumn = Annotated[str | None, "the sheet's column of classes"]
IdColumn = Annotated[str | None, "the sheet's column that names the files"]
Relabel = Annotated[Sequence[str], "OLD=NEW renames or merges classes, and OLD= leaves one out"]

Prevalence = Annotated[float | None, "give risks for a clinic where this share has the disease"]
Edges = Annotated[bool, "a last row and column of tiles step back to cover the edges"]
ImageScale = Annotated[float | None, "these images' scale; beats a slide's own"]
TrainingScale = Annotated[float | None, "the training images' scale"]
TileSize = Annotated[int | None, "instead of scales: a training field's width in px"]


def check_choice(name: str, value: str | None, choices: Any) -> None:
    """The command line checks a Literal itself; a call from Python needs this."""
    if value is not None and value not in get_args(choices):
        raise UserError(f"There is no {name} '{value}'. {suggestion(value, get_args(choices))}")
