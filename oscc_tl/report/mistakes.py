"""The report's lists of the patients and the cases that a model got wrong, with their pictures."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from oscc_tl.report.blanking import blanked
from oscc_tl.report.pages import data_uri
from oscc_tl.report.run_view import Level, RunView, pictures_in
from oscc_tl.runs.names import MISTAKES
from oscc_tl.tasks.metrics import metrics_of

# Of groups all are listed, as far as a page can hold them. Of single cases, the worst.
_MOST_GROUPS, _MOST_WITH_PICTURES, _MOST_CASES = 300, 24, 12
# By a case's name. Only those that are shown are drawn.
Pictures = dict[str, Callable[[], list[str]]]


@dataclass
class Mistake:
    name: str
    caption: str
    # For each of its cases that has any: the picture, and perhaps its Grad-CAM or its map.
    pictures: dict[str, list[str]]


@dataclass
class Mistakes:
    level: Level
    # Of its place in the page.
    prefix: str
    count: int
    shown: list[Mistake]

    @property
    def pictured(self) -> bool:
        return any(mistake.pictures for mistake in self.shown)

    @property
    def explained(self) -> bool:
        return any(len(own) > 1 for mistake in self.shown for own in mistake.pictures.values())


def mistakes_of(run: RunView) -> list[Mistakes]:
    """One for each level, with the worst first."""
    saved = _saved_pictures(run)
    return [_of_level(run, level, saved) for level in run.levels]


def example_maps(run: RunView) -> list[Mistake]:
    """The maps with the highest score and with the lowest, whether the calls were right or not."""
    highest: dict[str, float] = {}
    for folder in dict.fromkeys([*run.members, run.folder]):
        saved = pictures_in(folder / MISTAKES)
        if "highest_scores" in saved:
            names = (run.key.shown("path", str(path)) for path in saved["paths"])
            highest.update(zip(names, saved["highest_scores"], strict=True))
    scores, pictures = run.part.rows["path"].map(highest).dropna(), _saved_pictures(run)
    if scores.empty:
        return []
    part = run.part.take(np.array([*dict.fromkeys([scores.idxmax(), scores.idxmin()])]))
    names, examples = part.rows["path"], []
    for name, caption in zip(names, run.wording.captions(part), strict=True):
        caption += f". Its highest tile scores {highest[name]:.2f}"
        examples.append(Mistake(name, caption, {name: pictures[name]()}))
    return examples


def _saved_pictures(run: RunView) -> Pictures:
    pictures: Pictures = {}
    for folder in dict.fromkeys([*run.members, run.folder]):
        saved = pictures_in(folder / MISTAKES)
        for number, path in enumerate(saved.get("paths", [])):
            pictures[run.key.shown("path", str(path))] = partial(_shown, saved, number)
    return pictures


def _shown(saved: dict[str, np.ndarray], number: int) -> list[str]:
    own = blanked(*(saved[name][number] for name in ("images", "overlays") if name in saved))
    if "sizes" in saved:
        # They are stored square, as the network takes them.
        shape = saved["sizes"][number] * len(own[0]) / saved["sizes"][number].max()
        size = np.ceil(shape).astype(int).tolist()
        own = [np.asarray(Image.fromarray(one).resize(size)) for one in own]
    return list(map(data_uri, own))


def _of_level(run: RunView, level: Level, saved: Pictures) -> Mistakes:
    cases = run.part.rows.set_index("path")
    names = level.part.rows["path"].to_numpy(object)
    of_name: dict[str, list[str]] = {}
    for path in filter(cases.index.__contains__, saved):
        owner = (level.of_groups and cases["group"][path]) or path
        of_name.setdefault(owner, []).append(path)
    wrong = chosen = metrics_of(run.task).mistakes(level.part)
    if not level.of_groups and saved:
        chosen = wrong[np.array([name in of_name for name in names[wrong]], bool)]
    part = level.part.take(chosen[: _MOST_GROUPS if level.of_groups else _MOST_CASES])
    captions, shown = run.wording.captions(part) if len(chosen) else [], list[Mistake]()
    for name, group, caption in zip(part.rows["path"], part.rows["group"], captions, strict=True):
        own = of_name.get(name, [])[:2] if len(shown) < _MOST_WITH_PICTURES else []
        pictures = {path: saved[path]() for path in own}
        of_group = f", of {group}" if group not in ("", name) else ""
        unlike = ". It is unlike the training data" if name in (run.unfamiliar or ()) else ""
        shown.append(Mistake(name + of_group, caption + unlike, pictures))
    return Mistakes(level, run.prefix + level.prefix, len(wrong), shown)
