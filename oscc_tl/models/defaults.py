"""The training settings whose default depends on the model."""

from oscc_tl.models.row import Backbone
from oscc_tl.settings import Settings


def training_defaults(settings: Settings, row: Backbone, pretrained: bool) -> Settings:
    changes: dict[str, object] = {}
    if settings.freeze is None and settings.freeze_depth is None:
        changes["freeze"] = 0.5 if pretrained else 0.0
    if "learning_rate" not in settings.model_fields_set:
        changes["learning_rate"] = row.learning_rate
    return settings.model_copy(update=changes)
