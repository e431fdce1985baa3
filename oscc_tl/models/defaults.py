"""The training settings whose default depends on the model, or on each other."""

from typing import Any

from oscc_tl.models.row import Backbone
from oscc_tl.settings import Settings
from oscc_tl.terminal.errors import UserError

# Features that a probe already reads are adjusted, not replaced.
MOST_RATE_FROM_PROBE = 1e-4
# To give one of these is to ask for fine-tuning.
_FINE_TUNING = {
    *("freeze", "freeze_depth", "loss", "learning_rate", "schedule"),
    *("layer_decay", "weight_decay", "weight_averaging", "best_by", "patience", "views"),
    *("dropout", "smoothing", "cpls_beta", "cpls_warmup"),
}
USUAL_STAIN_JITTER = 0.15


def training_defaults(settings: Settings, row: Backbone, pretrained: bool) -> Settings:
    given = settings.model_fields_set
    linear = settings.head == "pool" or row.paper_head == (False, ())
    probes = settings.epochs == 0 or (pretrained and settings.head == "pool" and not row.hidden)
    from_probe = settings.head_start == "probe" if "head_start" in given else probes
    if from_probe and not linear:
        raise UserError(
            f"The probe is one dense layer, and the paper's head for {settings.model} is not. "
            "Pass --head pool, or --head-start random with one epoch or more."
        )
    reads_depths = from_probe and not row.own_vector and settings.model != "custom"
    usual: dict[str, Any] = {
        "head_start": "probe" if from_probe else "random",
        "pooling": "depths" if reads_depths else "last",
        "learning_rate": min(row.learning_rate, MOST_RATE_FROM_PROBE if from_probe else 1),
    }
    if from_probe and row.transformer and not given & _FINE_TUNING:
        # Fine-tuning one is slow on a laptop, and every fold would pay for it again.
        usual["epochs"] = 0
    changes = {name: value for name, value in usual.items() if name not in given}
    if settings.freeze is None and settings.freeze_depth is None:
        changes["freeze"] = 0.5 if pretrained else 0.0
    settings = settings.model_copy(update=changes)
    if settings.epochs:
        return checked_for_epochs(settings)
    restains = {} if "stain_jitter" in given else {"stain_jitter": USUAL_STAIN_JITTER}
    return probe_alone(settings.model_copy(update=restains))


def checked_for_epochs(settings: Settings) -> Settings:
    if not settings.val_fraction:
        raise UserError(
            "Fine-tuning needs a validation split. Raise --val-fraction, or pass --epochs 0."
        )
    return settings


def probe_alone(settings: Settings) -> Settings:
    """The settings of a run with no epochs, saying what it really does."""
    if settings.head_start != "probe":
        raise UserError("With --epochs 0, a random head stays random. Pass --head-start probe.")
    if settings.loss != "hard":
        raise UserError(
            "--loss acts in fine-tuning, and --epochs 0 stops at the probe. "
            "Leave it out, or raise --epochs."
        )
    frozen = {"freeze": 1.0, "freeze_depth": None, "views": "none"}
    return settings.model_copy(update=frozen)
