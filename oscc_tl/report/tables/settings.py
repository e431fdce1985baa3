"""The table of settings. A run stores every one, and most of them did nothing in it."""

from oscc_tl.report.cohorts import external_phrase
from oscc_tl.report.methods.model import attention_note
from oscc_tl.report.run_view import RunView
from oscc_tl.report.tables.table import Table

# The data's own split overrides these, and the table of the split shows what came of them.
_OF_ONE_SPLIT = {"val_fraction", "test_fraction", "calibration_fraction", "stratify", "final_fit"}
_OF_EPOCHS = {"loss", "batch_size", "learning_rate", "schedule", "layer_decay", "weight_decay"}
_OF_EPOCHS |= {"weight_averaging", "best_by", "patience", "dropout"}
_OF_FINE_TUNING = {"freeze", "freeze_depth", "views", "trunk_cache", "feed", "layer_decay"}
_OF_PIXELS = {"model", "recognise_model", "head", "pooling", "image_size", "stain"}
_OF_PIXELS |= {"median", "zoom", "stain_jitter", "test_views", "feature_cache", "feature_cache_gb"}


def _unused(run: RunView) -> set[str]:
    record, settings = run.record, run.record.settings
    # The table of the model says which weights were really taken.
    unused = {"report", "dpi", "external", "weights", *run.wording.unused_settings}
    for names, acted in (
        (_OF_ONE_SPLIT, settings.folds),
        ({"test_fraction"}, False),
        (_OF_EPOCHS, settings.epochs),
        (_OF_FINE_TUNING, settings.fine_tunes),
        (_OF_PIXELS, not record.data.bags),
        ({"initialisation"}, record.model.weights.source == "none" and not record.data.bags),
        ({"freeze_normalisation"}, settings.fine_tunes and settings.head_start == "probe"),
        ({"smoothing"}, settings.loss == "smooth"),
        ({"cpls_beta", "cpls_warmup"}, settings.loss == "cpls"),
        ({"aggregate"}, run.grouped or record.data.learned_from_bags),
        ({"power"}, record.data.cut and record.data.cut.noun == "slide"),
        ({"group_name"}, run.grouped),
    ):
        unused |= set() if acted else names
    return unused


def settings_table(run: RunView) -> Table:
    settings = run.record.settings.model_dump(mode="json", exclude_none=True, exclude=_unused(run))
    rows = {"recipe": run.record.recipe}
    for name, value in settings.items():
        rows[name] = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    if note := attention_note(run.record, run.models):
        rows["aggregate"] = note
    rows |= {
        "external": external_phrase(run),
        "fingerprint of the data": run.record.data.fingerprint,
    }
    return Table(
        "settings",
        "The settings that acted",
        ["Setting", "Value"],
        [[name, value] for name, value in rows.items() if value],
        "Paths, patterns and other free text are withheld. The run's run.json has every setting.",
        text_columns=2,
    )
