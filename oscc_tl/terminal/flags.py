"""The flags that several commands share, each with its type and help."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from oscc_tl.messages.errors import UserError, suggestion

AggregateName = Literal["worst", "mean", "top", "attention"]

RunFolder = Annotated[str | Path, "a finished run: the --out of train"]
TrainedModel = Annotated[str | Path, "a finished run, or its Keras export"]
BackendFlag = Annotated[
    Literal["tensorflow", "jax"] | None, "by default KERAS_BACKEND, or else tensorflow"
]
Scheduler = Annotated[str | None, "a Dask scheduler's address; its workers compute the vectors"]
Overwrite = Annotated[bool, "replace earlier output at --out"]
Config = Annotated[str | Path | None, "a TOML file of settings; flags beat it"]

Root = Annotated[str | Path | None, "the folder that a manifest's paths start from"]
GroupPattern = Annotated[str | None, "regular expression that finds the patient in each path"]
GroupBlocks = Annotated[int | None, "without patients: group each N consecutive file numbers"]
Aggregate = Annotated[
    AggregateName | None,
    "how a patient's files, or a tile model's tiles, make a verdict; by default as in the run",
]
By = Annotated[Sequence[str], "also score each value of these columns, such as sex"]

LabelSheet = Annotated[str | Path | None, "a sheet with a row for each patient, slide or file"]
LabelColumn = Annotated[str | None, "the sheet's column of classes, such as Diagnosis"]
IdColumn = Annotated[str | None, "the sheet's column that names the files"]
Relabel = Annotated[Sequence[str], "OLD=NEW renames or merges classes, and OLD= leaves one out"]
Masks = Annotated[str | Path | None, "outlines, as a folder of masks named as the images; 0 is out"]
Annotations = Annotated[
    str | Path | None, "outlines, as a folder of GeoJSON or XML files named as the images"
]
Prevalence = Annotated[float | None, "give risks for a clinic where this share has the disease"]

# Where a run meets another labelled set: `evaluate` and `adapt`.
GroupName = Annotated[str | None, "your word for a group; by default the run's"]
NumberColumn = Annotated[str | None, "the column of numbers; by default the run's"]
TimeColumn = Annotated[Sequence[str] | None, "the times or dates; by default the run's columns"]
EventColumn = Annotated[str | None, "the column of events; by default the run's"]
EventValues = Annotated[Sequence[str], "its values that mean the event, if not certain"]
SkipUnscored = Annotated[bool, "leave out images that cannot be scored, and go on"]
Report = Annotated[bool, "write report.html and its figures"]

# Where tiles are made: `train`, `patches` and `embed`.
SourceScale = Annotated[float | None, "the scale of the INPUT files; beats what they state"]
Stride = Annotated[int | None, "pixels from one tile to the next; by default --size"]
KeepInk = Annotated[bool, "count blue, green and black as tissue, for other stains"]
Edges = Annotated[bool, "a last row and column of tiles step back to cover the edges"]

# Where a run has settled the tiles: `predict` and `evaluate`.
ImageScale = Annotated[
    float | None,
    "the scale of the INPUT files, which train, patches and embed call "
    "--source-microns-per-pixel; beats what they state",
]
TrainingScale = Annotated[float | None, "the scale of the run's TILES, if the run has none"]
TileSize = Annotated[
    int | None,
    "if no scale is known: how many of the INPUT files' pixels span one of the run's tiles",
]


def help_of(flag: Any) -> str:
    return str(get_args(flag)[1])


def check_choice(name: str, value: str | None, choices: Any) -> None:
    """The command line checks a Literal itself; a call from Python needs this."""
    if value is not None and value not in get_args(choices):
        raise UserError(f"There is no {name} '{value}'. {suggestion(value, get_args(choices))}")
