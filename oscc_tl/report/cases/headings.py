"""Which columns a page shows, in what order, and the plain words that head them."""

import re
from collections.abc import Iterable

from oscc_tl.data.groups import GROUP_PATTERN
from oscc_tl.data.patients import KEPT_TOGETHER
from oscc_tl.data.revisions import REVIEW_COLUMN
from oscc_tl.messages.words import capital
from oscc_tl.report.cases.base import CUT_OFF
from oscc_tl.report.cases.classification import ClassificationCases
from oscc_tl.report.cases.results import Results

# The viewer's own columns. One of the user's with such a name is kept as given_NAME.
OWN_COLUMNS = NAME, MARK, CAUTION, IN_REPORT = "name", "mark", "caution", "in_report"
_UNSHOWN = {"path", "digest", KEPT_TOGETHER, GROUP_PATTERN, "summed_up", "unfamiliar", "time_unit"}
_UNSHOWN |= {"tissue_rule", "pixel_reading"}
_UNSHOWN |= {"geojson", "outlines", "outlines_digest", "outline_classes"}
# The project's columns, in the order in which they follow the sheet's.
_TITLES = {
    "images": "{files}",
    "split": "Split",
    "fold": "Fold",
    IN_REPORT: "Name in the report",
    REVIEW_COLUMN: "Earlier review",
    "interval_low": "Likely at least",
    "interval_high": "Likely at most",
    "survival_at_(.*)": "Chance of no event by {0}{unit}",
    "p_(.*)": "Probability of {0}",
    "call_at_threshold": "Screening call",
    "threshold": "Screening cut-off",
    "conformal_set": "Not ruled out",
    "share_(.*)": "Share called {0}",
    "area_mm2_(.*)": "Area called {0}, mm²",
    "tiles": "Tiles",
    "tiles_skipped": "Tiles skipped",
    "microns_per_pixel": "Microns a pixel",
    "novelty": "Novelty, unfamiliar above 1",
    "own_case": "In the run's own data",
}
UNFAMILIAR_CAUTION = (
    "Unfamiliar tissue: the model met nothing like it in training, so its answer may mean "
    "nothing. Check the organ, stain and scale."
)


def _place(name: str) -> int:
    """−1 for a column of the sheet."""
    return next((n for n, ours in enumerate(_TITLES) if re.fullmatch(ours, name, re.DOTALL)), -1)


def shown_columns(results: Results, names: Iterable[str]) -> list[str]:
    """Truth and call, what needs a second look, the sheet's columns, and then the project's."""
    answer, unshown = results.answer, set(_UNSHOWN)
    if results.of_bags or "tissue_rule" in results.files:
        unshown.add("source")
    if not isinstance(answer, ClassificationCases):
        # A label is then only what the split kept balanced.
        unshown.add("label")
    elif answer.positive:
        unshown |= {"confidence", *(f"p_{n}" for n in answer.names if n != answer.positive)}
    first = [NAME, *answer.titles, MARK, CAUTION]
    return first + sorted((n for n in names if n not in (*first, *unshown)), key=_place)


def titles_of(results: Results, names: Iterable[str]) -> dict[str, str]:
    unit = results.record.target_state.get("unit") if results.record else None
    words = {"files": capital(results.nouns("file")[1]), "unit": f" {unit}" if unit else ""}
    titles = {name: name.removeprefix("given_") for name in names}
    for name in titles:
        for ours, title in _TITLES.items():
            if found := re.fullmatch(ours, name, re.DOTALL):
                titles[name] = title.format(*found.groups(), **words)
    titles |= {MARK: "Mark", CAUTION: "Caution", CUT_OFF: "Cut-off"}
    return titles | {"group": capital(results.nouns("group")[0])} | results.answer.titles
