"""A page for each patient that `predict` scored, which prints on one sheet."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.events import progress
from oscc_tl.messages.words import capital, counted, listed
from oscc_tl.outputs import replacing
from oscc_tl.report.cases.base import CUT_OFF
from oscc_tl.report.cases.classification import ClassificationCases
from oscc_tl.report.cases.columns import Column
from oscc_tl.report.cases.headings import UNFAMILIAR_CAUTION, titles_of
from oscc_tl.report.cases.reading import read_results
from oscc_tl.report.cases.regression import RegressionCases
from oscc_tl.report.cases.results import Results
from oscc_tl.report.cases.segmentation import SegmentationCases
from oscc_tl.report.model_summary import model_summary
from oscc_tl.report.pages import data_uri, render
from oscc_tl.runs.tile_maps import AREA, SHARE
from oscc_tl.storage.files import write_text
from oscc_tl.storage.owners import owners_of

INDEX = "index.html"
# As many as one sheet holds.
_MOST_MAPS, _MOST_TILES, _MOST_FACTS = 3, 8, 8
_TILE_PX = 448
_FURTHER = r"interval_(low|high)|survival_at_.*|conformal_set|call_at_threshold"
_OWN_CASE = {
    "held out": "This patient is one of the run's own. The answer is from a model that held "
    "them out.",
    "trained on": "The model was trained on this patient, so its answer flatters it.",
}


@dataclass
class Patient:
    name: str
    # The name of their page.
    page: str
    # Their rows in the results' files, the most suspicious first.
    files: list[int]
    call: str
    # What stands beside the call, by title.
    facts: dict[str, str]
    cautions: list[str]


def write_patient_pages(scores: Path, out: Path, overwrite: bool) -> Path:
    """Returns the page that lists them."""
    results = read_results(scores)
    if results.source.is_dir():
        raise UserError(f"{scores} is part of a run. Give its folder, or the table from predict.")
    patients, model = patients_of(results), model_summary(results)
    failed = [Path(row.path).name for row in results.left_out()]
    with (
        replacing(out, "report", [INDEX], overwrite, [scores]) as output,
        progress("drawing_pages", len(patients)) as advance,
    ):
        for patient in patients:
            shown = _pictures(results, patient.files)
            page = render("patient.html.j2", patient=patient, model=model, **shown)
            write_text(output.folder / patient.page, page)
            advance(1)
        index = render("patients.html.j2", patients=patients, model=model, failed=failed)
        write_text(output.folder / INDEX, index)
    return out / INDEX


def patients_of(results: Results) -> list[Patient]:
    files = results.files
    owners, keys = pd.factorize(owners_of(files), sort=True)
    verdicts, suspicion = _verdicts(results, owners, keys), _suspicion(results)
    patients = []
    for number, own in pd.Series(suspicion).groupby(owners):
        rows = own.sort_values(ascending=False, kind="stable").index.tolist()
        name = files["group"].iloc[rows[0]] or Path(keys[number]).name
        verdict = verdicts.iloc[number]
        page = f"{number + 1}-{re.sub(r'[^A-Za-z0-9]+', '-', name)[:40]}.html"
        call = _call(results, verdict["predicted"])
        cautions = [*_cautions(results, rows, call)]
        patients.append(Patient(name, page, rows, call, _facts(results, verdict), cautions))
    return patients


def _verdicts(results: Results, owners: np.ndarray, keys: pd.Index) -> pd.DataFrame:
    """A row for each of the `keys`, with the cut-off of its call where that is known."""
    groups = results.groups()
    table = results.files.set_index("path") if groups is None else groups.set_index("group")
    if len(absent := keys.difference(table.index)):
        raise UserError(
            f"{results.details} has no verdict for {some_of(absent.tolist(), 3)}. Keep that "
            f"folder beside {results.source.name} as predict wrote it, or run predict again."
        )
    table, answer = table.loc[keys], results.answer
    columns = {name: Column(table[name]) for name in table}
    columns["predicted"] = Column(table["predicted"], [*answer.choices.get("label", ())])
    columns["name"] = Column(keys)
    fits, fitted_by = results.group_fits(owners)
    cut_offs = answer.cut_offs(columns, fits, fitted_by) if fits else None
    return table.assign(**{CUT_OFF: cut_offs[:] if cut_offs else ""})


def _short(cell: str) -> str:
    """Without the digits that mean nothing."""
    if not re.fullmatch(r"-?\d+\.\d+(e-\d+)?", cell):
        return cell
    return f"{float(cell):z.3f}" if abs(float(cell)) < 10 else f"{float(cell):,.1f}"


def _call(results: Results, cell: str) -> str:
    if isinstance(answer := results.answer, SegmentationCases):
        return f"{answer.names[0]} in {float(cell):.1%} of the tissue"
    return _short(cell) if isinstance(answer, RegressionCases) else cell


def _facts(results: Results, verdict: pd.Series) -> dict[str, str]:
    answer, record = results.answer, results.record
    scores = [name for name in answer.titles if name not in (*answer.truth, "predicted")]
    scores += [name for name in verdict.index if re.fullmatch(_FURTHER, name)]
    if isinstance(answer, SegmentationCases):
        scores += [kind + name for kind in (AREA, SHARE) for name in answer.names]
    titles, facts = titles_of(results, scores), {}
    for name in scores:
        cell = verdict.get(name, "")
        is_class = name in ("conformal_set", "call_at_threshold")
        facts[titles[name]] = cell.replace("|", " or ") if is_class else _short(cell)
    for name in record.settings.clinical if record else ():
        facts[name] = verdict.get(name, "")
    return dict([(title, cell) for title, cell in facts.items() if cell][:_MOST_FACTS])


def _suspicion(results: Results) -> np.ndarray:
    """Of each file: the probability of disease, or the risk, grade or number."""
    answer = results.answer
    scores = [name for name in answer.titles if name not in (*answer.truth, CUT_OFF)]
    cells = results.files.reindex(columns=scores[-1:]).iloc[:, 0]
    return pd.to_numeric(cells, errors="coerce").fillna(0).to_numpy()


def _cautions(results: Results, rows: list[int], call: str) -> Iterator[str]:
    files = results.files.iloc[rows]
    if unfamiliar := int(results.unfamiliar[rows].sum()):
        among = f" That is {unfamiliar} of {counted(len(rows), results.nouns('file')[0])}."
        yield UNFAMILIAR_CAUTION + (among if len(rows) > 1 else "")
    disease = results.answer.positive if isinstance(results.answer, ClassificationCases) else None
    if disease and call != disease and (alone := int((files["predicted"] == disease).sum())):
        yield f"Scored alone, {alone} of the {len(rows)} files would be called {disease}."
    yield from (text for word, text in _OWN_CASE.items() if word in {*files.get("own_case", ())})
    group = files["group"].iloc[0]
    if lost := [Path(row.path).name for row in results.left_out() if group and row.group == group]:
        yield f"The answer lacks {some_of(lost, 3)}, which could not be scored."
    yield from results.cautions


def _pictures(results: Results, rows: list[int]) -> dict[str, object]:
    """The maps that `predict` drew or, of single tiles, the tiles themselves."""
    maps: list[tuple[str, str]] = []
    tiles, gallery = [], None
    outlined = isinstance(results.answer, SegmentationCases)
    for row in rows[:_MOST_TILES]:
        file = results.files.iloc[row]
        name = Path(file["path"]).name
        if heatmap := results.stored_picture(row, "outlines" if outlined else "heatmap"):
            if not maps and (regions := results.stored_picture(row, "gallery")):
                gallery = _embedded(regions)
            if len(maps) < _MOST_MAPS:
                maps.append((name, _embedded(heatmap)))
        elif (pixels := _as_scored(results, row)) is not None:
            tiles.append((name, _call(results, file["predicted"]), data_uri(pixels)))
    tiles = [] if maps else tiles
    noun, clinical = results.nouns("file")[0], results.record and results.record.settings.clinical
    names = [Path(path).name for path in results.files["path"].iloc[rows]]
    return {
        "maps": maps,
        "outlined": outlined,
        "gallery": gallery,
        "tiles": tiles,
        "files": capital(f"{counted(len(rows), noun)}: {some_of(names, 4)}"),
        "unshown": len(rows) - len(maps) - len(tiles),
        "of_bags": results.of_bags,
        "clinical": listed(clinical) if clinical else "",
    }


def _embedded(picture: Path) -> str:
    with Image.open(picture) as opened:
        return data_uri(np.asarray(opened.convert("RGB")))


def _as_scored(results: Results, row: int) -> np.ndarray | None:
    """None if the file is gone, or another has taken its place."""
    file = results.files.iloc[row]
    if results.of_bags or not Path(file["path"]).is_file():
        return None
    source = results.source_of(row, file["path"])
    if source.digest != file.get("digest"):
        return None
    with source.open() as scene:
        return scene.thumbnail(_TILE_PX)
