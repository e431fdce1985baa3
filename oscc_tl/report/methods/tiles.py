"""The sentences on how pictures became tiles, whether `train`, `patches` or `embed` cut them."""

from oscc_tl.images.tissue import TissueRule
from oscc_tl.messages.words import counted
from oscc_tl.runs.record import RunRecord
from oscc_tl.runs.sharing.origins import Origins


def tile_sentences(record: RunRecord, origins: Origins | None) -> list[str]:
    """None for tiles that came ready-made, and for bags that do not say."""
    data, noun = record.data, origins.noun if origins else "picture"
    field, rule = data.field_px, data.tissue_rule
    if data.cut:
        noun, tiles, layout = (
            data.cut.noun,
            data.cut.tiles,
            _layout(data.cut.stride or 0, edges=True),
        )
    elif data.bags and "patch_size" in (stated := data.bags.attributes):
        side, tiles, rule = int(stated["patch_size"]), data.bags.tiles, None
        field, layout = (side, side), ""
        if "tissue_rule" in stated:
            stride, rule = int(stated.get("stride", side)), str(stated["tissue_rule"])
            layout = _layout(stride * (stride != side), "edges" in stated)
    elif origins and not data.bags:
        tiles, layout = origins.tiles, ""
    else:
        return []
    scale = data.microns_per_pixel
    at = f"at {scale:.3g} µm/px" if scale else "at its own scale, which was not recorded"
    at += " (low power)" if record.settings.power == "low" else ""
    cut = f"Each {noun} was cut into tiles of {field[0]} × {field[1]} px {at}{layout}."
    kept = f"A median of {counted(tiles, 'tile')} a {noun} was used."
    # Outlines are learned from some of the tiles, and drawn on all.
    counts = [] if record.task.by_patch else [kept]
    return [cut, *([_kept_if(TissueRule.parse(rule))] if rule else []), *counts]


def _layout(stride: int, edges: bool) -> str:
    steps = f"; they lay {stride} px apart" if stride else "; they lay side by side"
    return steps + (
        ", and the last row and column were moved in to end at the edge" if edges else ""
    )


def _kept_if(rule: TissueRule) -> str:
    what = "glass" if rule.keep_ink else "glass and marker ink"
    sharp = (
        f", and if its sharpness (detail at one pixel over detail at four) was at least "
        f"{rule.min_sharpness:g}"
    )
    gaps = " (small clear spaces within it counted as tissue)" if rule.by_region else ""
    return (
        f"A tile was kept if at least {100 * rule.min_tissue:g}% of it was tissue, told from "
        f"{what} by texture and colour{gaps}{sharp * bool(rule.min_sharpness)}."
    )
