"""What the page may ask for, and the commands that do it. No other flag can be reached."""

import re
import shlex
import sys
from abc import abstractmethod
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from oscc_tl.app import demo
from oscc_tl.app.folders import MOST_READ, Home
from oscc_tl.settings import flag_of

SCORES, PAGES, EXPORT = "scores.csv", "pages", "model.keras"
# The keywords that name what a command reads.
INPUTS = ("data", "labels", "outlines", "masks", "annotations", "run", "images")
_POSITIONAL = ("run", "images")


class Call(BaseModel):
    """A command is called as a function, so no text can be taken for a flag."""

    command: str
    keywords: dict[str, Any]

    def words(self) -> list[str]:
        words = ["oscc-tl", self.command]
        for name, value in self.keywords.items():
            values = list(map(str, value if isinstance(value, list) else [value]))
            if name in _POSITIONAL:
                words += values
            elif value is True:
                words.append(flag_of(name))
            else:
                # A grade such as -ve would be read as a flag. Spaces around a name do not count.
                words += [flag_of(name), *(re.sub("^(?=[-–—].)", " ", each) for each in values)]
        return words

    def line(self, platform: str = sys.platform) -> str:
        """To be copied into the usual shell, which on Windows is PowerShell."""
        return " ".join(map(_for_powershell if platform == "win32" else shlex.quote, self.words()))


def _for_powershell(word: str) -> str:
    if re.fullmatch(r"[A-Za-z][\w:\\.-]*|--[\w-]+", word):
        return word
    return "'" + re.sub("(['‘’‚‛])", r"\1\1", word) + "'"


class Form(BaseModel):
    """But for `name` and `outlines`, the fields are keywords of the command."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    # Whether it takes its turn among the slow work.
    waits: ClassVar[bool] = True

    name: str = ""

    def keywords(self, home: Home) -> dict[str, Any]:
        given = self.model_dump(exclude={"name"}, exclude_defaults=True)
        return {k: str(home.existing(v)) if k in INPUTS else v for k, v in given.items()}

    @abstractmethod
    def calls(self, home: Home, out: Path) -> list[Call]:
        """They write into the folder `out`."""


class Training(Form):
    data: str
    labels: str = ""
    # A folder of masks or of annotations.
    outlines: str = ""
    label_column: str = ""
    grades: list[str] = []
    relabel: list[str] = []
    positive_class: str = ""
    number_column: str = ""
    time_column: list[str] = []
    event_column: str = ""
    clinical: list[str] = []
    split_by: str = ""
    external: list[str] = []
    source_microns_per_pixel: float | None = None
    # Answers to what the command asked.
    event_values: list[str] = []
    outside: str = ""
    id_column: str = ""
    group_pattern: str = ""
    skip_broken: bool = False

    def calls(self, home: Home, out: Path) -> list[Call]:
        keywords = self.keywords(home)
        if outlines := keywords.pop("outlines", None):
            keywords["annotations" if _are_drawn(Path(outlines)) else "masks"] = outlines
        keywords |= demo.SETTINGS if demo.is_demo(home, keywords["data"]) else {}
        return [Call(command="train", keywords=keywords | {"out": str(out)})]


def _are_drawn(outlines: Path) -> bool:
    from oscc_tl.images.labelling.annotations import ANNOTATION_SUFFIXES

    names = [file.name.lower() for file in islice(outlines.rglob("[!.]*.*"), MOST_READ)]
    # They may lie among the slides, and a stray JSON file among masks.
    return sum(name.endswith(ANNOTATION_SUFFIXES) for name in names) > len(names) / 4


class Check(Training):
    waits = False

    def calls(self, home: Home, out: Path) -> list[Call]:
        (call,) = super().calls(home, out)
        call.keywords["dry_run"] = True
        return [call]


class Scoring(Form):
    run: str
    images: str
    patient: str = ""
    labels: str = ""
    microns_per_pixel: float | None = None
    training_microns_per_pixel: float | None = None
    id_column: str = ""
    group_pattern: str = ""

    def calls(self, home: Home, out: Path) -> list[Call]:
        scores = str(out / SCORES)
        return [
            Call(command="predict", keywords=self.keywords(home) | {"out": scores}),
            Call(command="report", keywords={"run": scores, "out": str(out / PAGES)}),
        ]


class Export(Form):
    run: str

    def calls(self, home: Home, out: Path) -> list[Call]:
        written = {"format": "keras", "out": str(out / EXPORT)}
        return [Call(command="export", keywords=self.keywords(home) | written)]


FORMS: dict[str, type[Form]] = {
    "check": Check,
    "train": Training,
    "score": Scoring,
    "export": Export,
}
