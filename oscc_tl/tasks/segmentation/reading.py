"""Reads a set's outlines before any work: their files, their classes, and what lies outside."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from oscc_tl.data.bags.files import is_bag
from oscc_tl.data.labels import match_classes, natural_order, renaming
from oscc_tl.data.listing import Listing
from oscc_tl.images.grid import Grid
from oscc_tl.images.labelling import UNCLASSIFIED, UNKNOWN
from oscc_tl.images.labelling.pairing import annotations_of, masks_of
from oscc_tl.images.labelling.regions import Outlines
from oscc_tl.images.slides import open_scene
from oscc_tl.images.stamps import content_stamp
from oscc_tl.images.tissue import JUDGED_SIDE, OUTLINING_RULE
from oscc_tl.messages.errors import UserError, some_of, suggestion
from oscc_tl.messages.notices import Notice
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.settings import Settings
from oscc_tl.storage.names import identity, tidy
from oscc_tl.tasks.classification.names import beside_tumour
from oscc_tl.tasks.segmentation.truth import DIGEST, FILE, NAMES, classes_in, read_outlines

TUMOUR, OTHER = "Tumour", "Other"
# What --outside takes for no class at all.
_NO_CLASS = ("unused", "none")
# Each has a map of the whole picture in memory.
MOST_CLASSES = 20
# Outlines that cover so much of the tissue leave only gaps, and so little are examples.
_ALL_OF_IT, _EXAMPLES = 0.9, 0.25
# Nobody outlines all of such a class, and leaves most of the tissue out.
_THE_REST = re.compile(r"strom|other|normal|benign|healthy|connective|\bnon\W?tumou?r")
_SURVEY_PX = 256


class _Survey(NamedTuple):
    """Of one picture's outlines."""

    # Of the classes or values, as the file has them.
    names: list[str]
    # The share of its tissue that they cover, roughly. NaN if the picture cannot be read.
    covered: float
    digest: str
    warnings: list[Notice]


def _survey(picture: str, file: Path) -> _Survey:
    given, digest = read_outlines(file), content_stamp(file)
    warnings = given.warnings if isinstance(given, Outlines) else []
    try:
        scene = open_scene(picture, None)
    except UserError:  # Whoever reads it next names the fault.
        return _Survey([], np.nan, digest, warnings)
    with scene:
        cells = given.on_grid(scene, Grid(scene.size, (JUDGED_SIDE, JUDGED_SIDE)))
        tissue = OUTLINING_RULE.where(scene.thumbnail(_SURVEY_PX)) & ~cells.pop(UNKNOWN)
    inside = np.any([np.zeros_like(tissue), *cells.values()], axis=0)
    return _Survey([*cells], inside[tissue].mean() if tissue.any() else np.nan, digest, warnings)


def _paired(listing: Listing, settings: Settings) -> list[Path]:
    folder, paths = Path(str(settings.outlines)), listing.table["path"]
    if is_bag(paths.iloc[0]):
        raise UserError(f"{paths.iloc[0]} holds vectors. Outlines need the slides or photographs.")
    if settings.masks:
        is_mask = paths.map(lambda path: Path(path).is_relative_to(folder))
        if is_mask.all():
            raise UserError("--masks holds the images too. Put the masks in a folder of their own.")
        listing.table = listing.table[~is_mask]
    pictures = list(map(Path, listing.table["path"]))
    try:
        files = (masks_of if settings.masks else annotations_of)(pictures, folder)
    except UserError as error:
        empty = " A picture with nothing to outline needs an empty one." if folder.is_dir() else ""
        raise UserError(f"{error}{empty}") from error
    return [file for file in files if file]


def _new_names(surveys: Sequence[_Survey], settings: Settings, sole: str) -> dict[str, str]:
    """The class of each name in the files. Where those name nothing, all is the class `sole`."""
    names = natural_order(name for survey in surveys for name in survey.names)
    if not names:
        return {}
    # Programs write the inside of a plain mask as 1 or as 255.
    plain = set(names) <= {"1", "255"} and all(len(survey.names) < 2 for survey in surveys)
    unnamed = sole and (plain or len(names) == 1 if settings.masks else names == [UNCLASSIFIED])
    if unnamed:
        new = renaming(settings.relabel, [*names, sole])
        renamed = [new[name] for name in names if new[name] != name]
        return dict.fromkeys(names, renamed[0] if renamed else new[sole])
    new = renaming(settings.relabel, names)
    if new.get(UNCLASSIFIED) == UNCLASSIFIED:
        raise UserError(
            f"Some regions in {settings.outlines} have no class. Give them one with --relabel "
            f"'{UNCLASSIFIED}=NAME', or leave them unused with '{UNCLASSIFIED}='."
        )
    spelling = {identity(name): name for name in reversed(new.values())}
    return {old: spelling[identity(name)] for old, name in new.items()}


def _outside(drawn: list[str], covered: float, asked: str | None) -> tuple[str, str]:
    """The class of the tissue outside the outlines, or none; and why."""
    if asked:
        named = {identity(name): name for name in drawn}.get(identity(asked), tidy(asked))
        return "" if identity(asked) in _NO_CLASS else named, "as --outside asks"
    if len(drawn) == 1:
        return OTHER, "since only one class is outlined; --outside names it"
    cover = f"the outlines cover about {covered:.0%} of the tissue"
    if covered >= _ALL_OF_IT:
        return "", f"since {cover}"
    if covered <= _EXAMPLES and any(_THE_REST.search(identity(name)) for name in drawn):
        return "", f"since {cover}, and so are examples; --outside NAME makes it a class"
    raise UserError(
        f"It is not certain what lies outside the outlines of {some_of(drawn)}: {cover}. Add one "
        f"of these:\n  --outside {OTHER}  if you outlined all there is of each class\n"
        "  --outside unused  if you drew only examples"
    )


def _in_order(drawn: list[str], outside: str, first: str | None) -> list[str]:
    """The class that is measured first is the tumour, unless another is asked for."""
    drawn = [name for name in drawn if name != outside]
    if len(drawn) + bool(outside) < 2:
        raise UserError(
            f"Only {outside or drawn[0]} is outlined, and a model needs a second class. Outline "
            "one, or give the tissue outside another name with --outside."
        )
    if len(drawn) > MOST_CLASSES:
        raise UserError(
            f"The outlines have {len(drawn):,} classes; the limit is {MOST_CLASSES}. Give regions "
            "of one kind the same value, or merge classes with --relabel."
        )
    if first and first not in drawn:
        raise UserError(f"--positive-class {first} is not outlined. {suggestion(first, drawn)}")
    first = first or drawn[beside_tumour(drawn).index(False)]
    return [first, *(name for name in drawn if name != first), *filter(None, [outside])]


def add_outlines(
    listing: Listing, settings: Settings, classes: list[str] | None = None, outside: str = ""
) -> None:
    """Gives each row its outlines. Without a run's `classes` and `outside`, it settles those."""
    files = _paired(listing, settings)
    pairs = list(zip(listing.table["path"], files, strict=True))
    surveys = list(map_in_threads(lambda pair: _survey(*pair), pairs, "reading_outlines"))
    listing.warnings += [warning for survey in surveys for warning in survey.warnings]
    if classes:
        drawn = [name for name in classes if name != outside]
        new = _new_names(surveys, settings, drawn[0] if len(drawn) == 1 else "")
        kept = pd.Series({old: name for old, name in new.items() if name}, dtype=object)
        new |= match_classes(kept, classes).to_dict()
    else:
        new = _new_names(surveys, settings, TUMOUR)
        if not (drawn := natural_order(filter(None, new.values()))):
            cause = "--relabel drops every class" if new else "every file is empty"
            raise UserError(f"Nothing is outlined in {settings.outlines}: {cause}.")
        covered = np.nanmean([survey.covered for survey in surveys if survey.names])
        outside, reason = _outside(drawn, float(covered), settings.outside)
        classes = _in_order(drawn, outside, settings.positive_class)
        listing.task_state = {"outside": outside, "outside_reason": reason}

    names = [json.dumps({n: new[n] for n in s.names}, ensure_ascii=False) for s in surveys]
    held = list(map(classes_in, names))
    counts = Counter(name for own in held for name in own)
    # Splits then share out the files that hold a rare class.
    rarest = [min(sorted(own), key=counts.__getitem__, default=classes[-1]) for own in held]
    own = {FILE: list(map(str, files)), DIGEST: [survey.digest for survey in surveys], NAMES: names}
    listing.table = listing.table.assign(label=rarest, **own)
    listing.classes, listing.answer_columns = classes, (DIGEST, NAMES)
    # A picture that cannot be read is left to be named as such.
    bare = [not (own or np.isnan(s.covered)) for own, s in zip(held, surveys, strict=True)]
    listing.leave_out(np.array(bare) & (not outside), "nothing is outlined")
