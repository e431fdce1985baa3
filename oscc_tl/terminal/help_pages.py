"""Which of the settings --help shows, and under which headings --help-all shows them all."""

FIRST_PAGE = (
    *("data", "labels", "label_column", "group_pattern", "split_by"),
    *("folds", "model", "epochs", "positive_class", "by"),
)

# Each topic, by the setting that opens it.
TOPICS = {
    "data": "images and slides",
    "labels": "the patient sheet",
    "grades": "grades, numbers and survival",
    "seed": "splitting",
    "model": "the model",
    "stain": "stain and augmentation",
    "loss": "fine-tuning",
    "positive_class": "verdicts and the report",
    "backend": "hardware",
}
