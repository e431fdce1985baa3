"""How the help of `train` and `study` is arranged: what --help shows, and --help-all's topics."""

# In this order. A command shows those of them that it has.
FIRST_PAGE = (
    *("data", "labels", "label_column", "group_pattern", "split_by", "external"),
    *("positive_class", "by", "model", "epochs", "folds", "seeds", "models", "out", "dry_run"),
    *("resume", "overwrite"),
)

# Each topic, by the setting that opens it.
TOPICS = {
    "data": "images and slides",
    "labels": "the patient sheet",
    "grades": "grades, numbers and survival",
    "masks": "outlines",
    "val_fraction": "splitting",
    "model": "the model",
    "stain": "stain and augmentation",
    "loss": "fine-tuning",
    "positive_class": "verdicts and the report",
    "backend": "hardware",
}

# What stands for a flag's value, where its type does not say enough.
VALUE_NAMES = {
    **dict.fromkeys(("data", "root", "labels", "masks", "annotations"), "PATH"),
    **dict.fromkeys(("label_column", "id_column", "number_column", "time_column"), "COLUMN"),
    **dict.fromkeys(("event_column", "clinical", "split_by", "by"), "COLUMN"),
    **dict.fromkeys(("size", "stride", "tile_size", "image_size"), "PX"),
    **dict.fromkeys(("positive_class", "grades", "outside"), "CLASS"),
    **dict.fromkeys(("model", "models"), "NAME"),
    "external": "COLUMN=VALUE",
    "split_from": "RUN",
    "relabel": "OLD=NEW",
    "scheduler": "ADDRESS",
}
