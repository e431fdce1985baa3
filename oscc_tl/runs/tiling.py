"""How a run cuts new pictures, so that each tile shows what a training tile showed."""

from dataclasses import asdict, dataclass
from pathlib import Path

from oscc_tl.images.source import Case
from oscc_tl.images.tiling import Tiling, check_scale, no_scale_of_run
from oscc_tl.images.tissue import TissueRule
from oscc_tl.messages.errors import UserError
from oscc_tl.runs.exported import read_model_record
from oscc_tl.runs.names import SCORED_BY
from oscc_tl.runs.record import DataRecord
from oscc_tl.storage.files import write_json

_FLAG = "--microns-per-pixel"
_WIDEST_TILE = 100_000


@dataclass(frozen=True)
class ScaleFlags:
    """What the user said of how the new pictures' pixels compare with the training tiles'."""

    microns_per_pixel: float | None = None
    training_microns_per_pixel: float | None = None
    tile_size: int | None = None

    def __post_init__(self) -> None:
        if self.tile_size is not None and not 0 < self.tile_size <= _WIDEST_TILE:
            raise UserError(f"--tile-size must be above 0, and {_WIDEST_TILE:,} at most.")
        check_scale(self.microns_per_pixel)
        check_scale(self.training_microns_per_pixel)

    def trained_scale(self, data: DataRecord) -> float | None:
        return self.training_microns_per_pixel or data.microns_per_pixel

    def tiling(self, data: DataRecord) -> Tiling:
        if data.bags:
            return Tiling.from_attributes(data.bags.attributes, scale_flag=_FLAG)
        (width, height), rule = data.field_px, TissueRule.parse(data.tissue_rule)
        stride = data.cut.stride if data.cut else None
        if self.tile_size:
            field = self.tile_size, round(height * self.tile_size / width)
            stride = stride and round(stride * self.tile_size / width)
            return Tiling(field, None, rule, stride, largest=(min(field), max(field)))
        scale = self.trained_scale(data)
        if self.microns_per_pixel and not scale:
            raise no_scale_of_run(_FLAG)
        more = {"largest": data.largest_px, "of_run": True, "scale_flag": _FLAG}
        more["low_power"] = bool(data.cut and data.cut.low_power)
        return Tiling((width, height), scale, rule, stride, **more)  # type: ignore[arg-type]

    def is_assumed(self, data: DataRecord, case: Case) -> bool:
        """A run on photographs without a scale expects more of the same, and assumes nothing."""
        assert case.extent
        scale = case.tiling.microns_per_pixel
        related = self.tile_size or (scale and case.extent.microns_per_pixel)
        return not related and bool(scale or not data.learned_from_bags)


def write_scored_by(folder: Path, run: Path, scale: ScaleFlags) -> None:
    """With this, a case of the results can be scored again in the same way."""
    named = {"run": str(run.absolute()), "stamp": read_model_record(run).stamp}
    write_json(folder / SCORED_BY, named | asdict(scale))
