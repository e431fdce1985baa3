"""The results that the viewer and the patients' pages show: a run's, or `predict`'s."""

import glob
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.bags import is_bag
from oscc_tl.data.listing import LeftOut, read_left_out
from oscc_tl.data.patients import groups_are_patients
from oscc_tl.data.splitting.earlier_runs import pictures_of
from oscc_tl.images.reading import is_slide
from oscc_tl.images.samples import Reading
from oscc_tl.images.source import Source
from oscc_tl.messages.words import plural
from oscc_tl.report.cases.base import CaseTable, case_table_of
from oscc_tl.report.cases.stored import (
    beside,
    details_folder,
    stored_details,
    stored_table,
    stored_vectors,
)
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.names import (
    GROUPS,
    KEY,
    OUTLINES,
)
from oscc_tl.runs.outline_files import GEOJSON
from oscc_tl.runs.record import RunRecord
from oscc_tl.runs.tiling import ScaleFlags
from oscc_tl.tasks.calibration import Calibration

# The columns that a model adds to those that came with the data.
SCORES = (
    "predicted|confidence|conformal_set|call_at_threshold|threshold|novelty|unfamiliar|own_case"
    "|geojson|dice|outlined_share"
    "|tiles(_skipped)?|risk|expected_grade|interval_(low|high)|(p|share|area_mm2|survival_at)_.*"
)
# So many files tell what kind they all are.
_SAMPLED = 200


@dataclass
class Results:
    source: Path
    # The run whose model gave the answers, where it is known.
    run: Path | None
    # That of the folder or, for `predict`, of its run.
    record: RunRecord | None
    scale: ScaleFlags
    # A row for each file, every cell as text. Those that were only trained on have no call.
    files: pd.DataFrame
    # The columns of `files` that came with the data.
    given: list[str]
    # The calibrations that made the calls, and each file's number among them, or −1.
    fits: list[Calibration]
    fitted_by: np.ndarray
    notices: list[str]

    @cached_property
    def answer(self) -> CaseTable:
        return case_table_of(self.record, list(self.files))

    @property
    def are_the_runs_own(self) -> bool:
        return self.run == self.source

    @property
    def of_bags(self) -> bool:
        return is_bag(self.files["path"].iloc[0])

    @property
    def review(self) -> Path:
        return self.source / "review" if self.source.is_dir() else beside(self.source, "review")

    @property
    def warnings(self) -> list[str]:
        return self.record.warnings if self.record and self.source.is_dir() else []

    @property
    def details(self) -> Path:
        """The folder of the further files."""
        return details_folder(self.source)

    @cached_property
    def cautions(self) -> list[str]:
        """Those of `predict` that hold for every case."""
        return stored_details(self.source).get("cautions", np.zeros(0, str)).tolist()

    def groups(self) -> pd.DataFrame | None:
        """A verdict for each group, where there are any."""
        path = details_folder(self.source) / GROUPS
        return stored_table(path, "group") if path.exists() else None

    def group_fits(self, owners: np.ndarray) -> tuple[list[Calibration], np.ndarray]:
        """As in groups.csv: a lone file keeps its own calibration, and several share one."""
        scored = pd.Series(self.fitted_by).where(self.fitted_by >= 0).groupby(owners)
        numbers = scored.first() + len(self.fits) * (scored.count() > 1)
        fits = self.fits + [fit.groups or fit for fit in self.fits]
        return fits, numbers.fillna(-1).to_numpy(int)

    @property
    def unfamiliar(self) -> np.ndarray:
        flags = self.files.get("unfamiliar", pd.Series("", self.files.index))
        # A spreadsheet saves True as TRUE.
        return flags.isin(["True", "TRUE"]).to_numpy()

    def numbers_in_report(self, column: str) -> dict[str, str]:
        """What a report calls each group or path. Without a report there are no numbers."""
        if not (self.source / KEY).is_file():
            return {}
        key = stored_table(self.source / KEY, "shown_as", "column", "value")
        key = key[key["column"] == column]
        return dict(zip(key["value"], key["shown_as"], strict=True))

    def nouns(self, level: str) -> tuple[str, str]:
        """What one case of that level is called, and several."""
        noun = self._group_noun if level == "group" else self._file_noun
        return noun, plural(noun)

    @cached_property
    def _group_noun(self) -> str:
        noun = self.record.settings.group_name if self.record else "patient"
        return "patient" if noun == "group" and groups_are_patients(self.files) else noun

    @cached_property
    def _file_noun(self) -> str:
        """A bag is called what it was made of. Other tools make theirs of slides."""
        cut = self.record.data.cut if self.record else None
        if cut and self.are_the_runs_own:
            return cut.noun
        files = self.files.iloc[:: len(self.files) // _SAMPLED + 1]
        pictures = pictures_of(files) if self.of_bags else files["path"]
        if (slides := pictures.map(lambda path: is_bag(path) or is_slide(path))).any():
            return "slide" if slides.all() else "image"
        were_cut = "tiles" in files and (~files["tiles"].isin(["", "1"])).mean() > 0.5
        return "photograph" if self.of_bags or cut or were_cut else "image"

    @property
    def usual_scale(self) -> float | None:
        """That of a run's own pictures which have none of their own, where it is no guess."""
        if not (self.record and self.are_the_runs_own) or self.of_bags:
            return None
        return (
            self.record.settings if self.record.data.cut else self.record.data
        ).microns_per_pixel

    def source_of(self, file: int, path: str) -> Source:
        """A file that is now at `path`, to be read as the run read it."""
        reading = Reading.parse(self.record.data.reading) if self.record else Reading()
        return Source(path, Path(path).name, self._given_scale(file, path), reading=reading)

    def _given_scale(self, file: int, path: str) -> float | None:
        """A file's microns per pixel, as the user gave it. A bag's is that of its tiles."""
        cell = self.files.iloc[file].get("microns_per_pixel", "").replace(",", ".")
        listed = float(cell) if cell and not self.of_bags else None
        if not (self.record and self.are_the_runs_own) or self.of_bags:
            return self.scale.microns_per_pixel or listed
        settings = self.record.settings
        of_tiles = None if self.record.data.cut or is_slide(path) else settings.microns_per_pixel
        return settings.source_microns_per_pixel or of_tiles or listed

    def polygons_of(self, file: int) -> Path | None:
        """The file of what a model drew, unless it was trained on the picture."""
        name = Path(self.files[GEOJSON].iloc[file]).name
        folder = self.source / OUTLINES if self.source.is_dir() else beside(self.source, "files")
        return folder / name if name else None

    def vectors(self) -> pd.DataFrame | None:
        """The mean vectors that were stored, indexed by file. Some files may have none."""
        if (path := details_folder(self.source) / "embeddings.npz").exists():
            stored = read_arrays(path)
            rows = pd.Index(self.files["path"]).get_indexer(stored["path"])
            return pd.DataFrame(stored["features"], rows)[rows >= 0]
        return stored_vectors(self.source)

    def stored_tiles(self, file: int) -> pd.DataFrame | None:
        """The table of a large image's tiles, if `predict` wrote one."""
        return self._tiles_of(file)[1]

    def stored_picture(self, file: int, kind: str) -> Path | None:
        """The heatmap, gallery or picture of outlines that lies beside that table."""
        table = self._tiles_of(file)[0]
        picture = table and table.with_name(table.name.removesuffix("tiles.csv") + f"{kind}.png")
        return picture if picture and picture.is_file() else None

    def _tiles_of(self, file: int) -> tuple[Path | None, pd.DataFrame | None]:
        path = self.files["path"].iloc[file]
        name, folder = Path(path).name, details_folder(self.source)
        # Earlier releases wrote only weights, and the run itself has more to show.
        kinds = ["tiles"] if self.run else ["tiles", "attention"]
        for found in (f for kind in kinds for f in folder.glob(f"{glob.escape(name)}*.{kind}.csv")):
            # A bag that does not say where its tiles lay has a table without places.
            if "width" not in (table := stored_table(found)):
                continue
            if table["path"][0] == path if "path" in table else found.name == f"{name}.tiles.csv":
                return found, table
        return None, None

    def left_out(self) -> list[LeftOut]:
        """The files and patients that the command found, and these results lack."""
        if (failed := details_folder(self.source) / "failed.csv").exists():
            rows = stored_table(failed).reindex(columns=["path", "group"], fill_value="").to_numpy()
            return [LeftOut(path, "", "could not be scored", group) for path, group in rows]
        return read_left_out(self.source)
