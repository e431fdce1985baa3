"""run.json without its paths, patterns and other free text."""

import re
from typing import Any, TypeVar, get_args

from pydantic import BaseModel

from oscc_tl.messages.notices import anonymous_warnings, notice, shared_reasons
from oscc_tl.runs.record import ModelRecord, RunRecord
from oscc_tl.settings import NAMED_SETS

WITHHELD, LOCAL_MODEL, LOCAL_WEIGHTS = "withheld", "a local model", "a local file"
# The fields of text that pass as they are. The first are our own words; the rest, like any field
# that ends in _column, are the user's names for classes and columns.
_SHOWN = {"recipe", "versions", "fingerprint", "sha256", "licence", "credit", "instead_of"}
_SHOWN |= {"scaling", "resize_filter", "tissue_rule", "device", "feed", "precision", "split"}
_SHOWN |= {"classes", "positive_class", "target_state", "counts", "grades", "group_name"}
_SHOWN |= {"by", "split_by", "clinical", "arithmetic", "reading", "refitted", "outside"}
_NO_PLACE = ("imagenet", "timm", "keras", "none", "the user's backbone")
_OF_BAGS = ("licence", "tissue_rule", "edges", "pixel_reading", "camera_bits")

Part = TypeVar("Part", bound=BaseModel)


def shareable(record: RunRecord) -> RunRecord:
    """A copy to write about. It cannot find the run's data or weights."""
    shared, settings, data = _without_text(record), record.settings, record.data
    shared.notices = anonymous_warnings(record.notices, record.classes)
    named = {"model": shared_model(settings.model)}
    named |= {"data": settings.data} if settings.data in NAMED_SETS else {}
    named |= {"weights": _weights(settings.weights)} if settings.weights else {}
    shared.settings = shared.settings.model_copy(update=named)
    shared.calibration = shared.calibration and shared.calibration.anonymous()
    shared.model = shareable_model(record.model)
    shared.data.left_out = shared_reasons(data.left_out)
    shared.data.groups_left_out = shared_reasons(data.groups_left_out)
    if data.grouped_by:
        plain = notice("by_fixed_phrase", phrase=settings.group_name)
        shared.data.grouped_by = data.grouped_by.anonymous() or plain
    if data.bags and shared.data.bags:
        shared.data.bags.encoder = data.bags.encoder and shared_model(data.bags.encoder)
        shared.data.bags.attributes = {
            name: value
            for name, value in data.bags.attributes.items()
            if name in _OF_BAGS or not isinstance(value, str)
        }
    return shared


def shareable_model(model: ModelRecord) -> ModelRecord:
    shared = _without_text(model)
    shared.name, shared.weights.source = shared_model(model.name), _weights(model.weights.source)
    return shared


def shared_model(name: str) -> str:
    """A name such as dinov2, hf:OWNER/NAME or another tool's ctranspath, but not a folder."""
    return name if re.fullmatch(r"(hf:[\w.-]+/)?\w[\w.-]*", name) else LOCAL_MODEL


def _weights(source: str) -> str:
    return source if source in _NO_PLACE or source.startswith("https://") else LOCAL_WEIGHTS


def _without_text(part: Part) -> Part:
    changes = {
        name: _cleared(getattr(part, name), _holds_text(field.annotation))
        for name, field in type(part).model_fields.items()
        if name not in _SHOWN and not name.endswith("_column")
    }
    return part.model_copy(update=changes)


def _holds_text(annotation: Any) -> bool:
    """A choice among fixed words, a Literal, does not."""
    return annotation in (str, Any) or any(map(_holds_text, get_args(annotation)))


def _cleared(value: Any, holds_text: bool) -> Any:
    if isinstance(value, BaseModel):
        return _without_text(value)
    if isinstance(value, list | tuple):
        return type(value)(_cleared(item, holds_text) for item in value)
    if isinstance(value, dict) and holds_text:
        return {}
    return WITHHELD if holds_text and isinstance(value, str) else value
