"""Refuses what the plan cannot do, and any setting of the user's that it would pass over."""

from oscc_tl.messages.errors import UserError
from oscc_tl.planning.defaults import Values
from oscc_tl.planning.facts import Asked, DataFacts, ModelFacts
from oscc_tl.planning.method import Method
from oscc_tl.settings import Settings, flag_of
from oscc_tl.settings.model_names import FOR_BAGS

# A bag has no pixels left for these to act on.
_OF_PIXELS = (
    *("model", "weights", "freeze_depth", "head", "pooling", "image_size", "stain", "median"),
    *("zoom", "stain_jitter", "test_views", "min_tissue", "min_sharpness"),
)
_OF_FINE_TUNING = ("freeze", "freeze_depth", "views")
_OF_EPOCHS = (
    *("learning_rate", "schedule", "layer_decay", "weight_decay", "weight_averaging"),
    *("best_by", "patience", "dropout"),
)
_LOSS_OF = {"smoothing": "smooth", "cpls_beta": "cpls", "cpls_warmup": "cpls"}
_DEFAULTS = {name: field.default for name, field in Settings.model_fields.items()}


def _not_for_bags(name: str, settings: Settings) -> UserError:
    return UserError(
        f"{flag_of(name)} acts on images, and {settings.data} holds bags of vectors. "
        "Leave it out, or its recipe. The network is chosen in oscc-tl embed."
    )


def refuse_settings_of_pixels(settings: Settings) -> None:
    """For stored bags."""
    for name in _OF_PIXELS:
        if getattr(settings, name) not in (_DEFAULTS[name], FOR_BAGS):
            raise _not_for_bags(name, settings)
    if settings.precision == "int8":
        raise UserError("--precision int8 acts on images. For bags, give it to oscc-tl embed.")


def refuse_the_impossible(planned: Settings, model: ModelFacts | None, method: Method) -> None:
    if model and planned.head_start == "probe" and not model.allows_probe:
        raise UserError(
            f"The probe is one dense layer, and the paper's head for {planned.model} is not. "
            "Pass --head pool, or --head-start random with one epoch or more."
        )
    if planned.head_start == "random" and method is Method.LINEAR_PROBE:
        raise UserError("With --epochs 0, a random head stays random. Pass --head-start probe.")
    if planned.head_start == "random" and model and method is Method.ATTENTION:
        raise UserError("Attention on pictures starts from the probe. Pass --head-start probe.")
    if planned.loss != "hard" and method is Method.LINEAR_PROBE:
        raise UserError(
            "--loss acts in fine-tuning, and --epochs 0 stops at the probe. "
            "Leave it out, or raise --epochs."
        )
    if planned.epochs and not planned.val_fraction:
        raise UserError(
            "Fine-tuning needs a validation split. Raise --val-fraction, or pass --epochs 0."
        )
    if planned.pooling == "early" and not (model and model.transformer):
        raise UserError("--pooling early reads the blocks of a transformer. Leave it out.")
    if planned.precision == "int8" and method is Method.FINE_TUNING:
        raise UserError("--precision int8 is for a frozen network. Add --epochs 0.")
    if planned.final_fit and not planned.folds:
        raise UserError("--final-fit follows a cross-validation. Add --folds.")


def refuse_the_unused(asked: Asked, anyway: Values, data: DataFacts, method: Method) -> None:
    """`anyway` has the plan's own values. To repeat one of them does no harm."""
    settings, anyway = asked.settings, _DEFAULTS | anyway
    for name in sorted(asked.own):
        value, flag = getattr(settings, name), flag_of(name)
        if value == anyway[name]:
            continue
        if name in _OF_FINE_TUNING and data.kind == "bags":
            raise _not_for_bags(name, settings)
        if name in _OF_FINE_TUNING and method is Method.ATTENTION:
            raise UserError(f"Under attention the network stays frozen. Leave {flag} out.")
        if name in _OF_FINE_TUNING + _OF_EPOCHS and method is Method.LINEAR_PROBE:
            raise UserError(
                f"{flag} acts on epochs, and this run fits a linear probe, which has none. "
                f"Leave it out, or {_how_to_get_epochs(asked, data, name)}."
            )
        if name in _LOSS_OF and settings.loss != _LOSS_OF[name]:
            raise UserError(
                f"{flag} belongs to --loss {_LOSS_OF[name]}. Add that, or leave it out."
            )


def _how_to_get_epochs(asked: Asked, data: DataFacts, name: str) -> str:
    if asked.gives("epochs"):
        return "give --epochs 1 or more"
    if data.kind == "bags":
        return "train attention with --aggregate attention"
    if data.kind == "tiles" or name in _OF_FINE_TUNING:
        return "fine-tune with --epochs 15"
    return "fine-tune with --epochs 15, or train attention with --aggregate attention"
