"""From the flags of `study` to its arms. What the user gave is never silently overridden."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

from oscc_tl.data.sources import count_bags, list_labelled
from oscc_tl.messages.errors import UserError, suggestion
from oscc_tl.recipes import named_settings
from oscc_tl.settings import Settings, flag_of
from oscc_tl.settings.model_names import FOR_BAGS, checked_model
from oscc_tl.studies import catalogue
from oscc_tl.studies.design import Study
from oscc_tl.studies.planning import Shared
from oscc_tl.terminal.console import say

MODELS = ("resnet18", "resnet50", "dinov2")
ORAL_MODELS = ("resnet50", "vgg16", "vgg19", "inceptionv3", "mobilenet", "baseline")
FRACTIONS = (0.0, 0.25, 0.5, 0.75)
# For each study, the flags that choose its arms, and the settings that each stands in for.
_ARM_FLAGS: dict[str, dict[str, tuple[str, ...]]] = {
    "freeze": {"models": (), "fractions": ("freeze", "freeze_depth")},
    "models": {"models": ("model",)},
    "smoothing": {
        "models": (),
        "losses": ("loss",),
        "betas": ("cpls_beta",),
        "warmups": ("cpls_warmup",),
    },
    "preprocessing": {"steps": ()},
    "leakage": {"splits": ("ignore_groups",)},
}
Choices = Mapping[str, Sequence[Any]]


def listed(flag: str, values: Any) -> list[Any]:
    """From Python, one value may stand for a list of one."""
    values = [values] if isinstance(values, str) or not hasattr(values, "__iter__") else [*values]
    if not values:
        raise UserError(f"{flag_of(flag)} is empty. Give one value or more, or leave it out.")
    return values


def chosen_study(name: str, flags: Mapping[str, Any], shared: Shared) -> Study:
    """`flags` are those that choose arms, with None for one that was not given."""
    choices = {flag: listed(flag, values) for flag, values in flags.items() if values is not None}
    own, given = _ARM_FLAGS[name], named_settings(shared.config, shared.settings)
    if strange := [flag for flag in choices if flag not in own]:
        raise UserError(
            f"The {name} study has no {flag_of(strange[0])}. Its arms are chosen with "
            f"{', '.join(map(flag_of, own))}."
        )
    for flag, varied in (own | {"seeds": ("seed",)}).items():
        _refuse_varied(varied, given, flag)
    if "models" in choices:
        _refuse_varied(["model"], given, "models")
    study = _study(name, choices, shared, given)
    if all(study.reference_of(arm) is arm for arm in study.arms):
        raise UserError(f"One arm is no comparison. Add to {flag_of(_comparing_flag(name))}.")
    return study


def _comparing_flag(name: str) -> str:
    return next((flag for flag in _ARM_FLAGS[name] if flag != "models"), "models")


def _refuse_varied(varied: Collection[str], given: Collection[str], flag: str) -> None:
    if both := [setting for setting in varied if setting in given]:
        raise UserError(
            f"This study varies {flag_of(both[0])}, so it cannot be given, as a flag or in "
            f"--config. Leave it out, and choose with {flag_of(flag)}."
        )


def _study(name: str, choices: Choices, shared: Shared, given: Collection[str]) -> Study:
    models = [checked_model(str(model)) for model in choices.get("models", ())]
    if name == "models":
        return catalogue.models(
            models or (ORAL_MODELS if shared.resolved()[0] == "oral-paper" else MODELS)
        )
    if name == "smoothing":
        return _smoothing(models or [_usual_model(shared)], choices)
    if name == "freeze":
        fractions = _floats(choices.get("fractions", FRACTIONS))
        return catalogue.freeze(models or [_usual_model(shared)], fractions)
    if name == "preprocessing":
        return _preprocessing(choices, shared, given)
    _require_groups(shared)
    return catalogue.leakage(_known("splits", choices, catalogue.SPLITS))


def _usual_model(shared: Shared) -> str:
    # The recipe's own loss, which no arm keeps, may not suit the epochs.
    settings = shared.resolved({"loss": "hard"})[1]
    return FOR_BAGS if count_bags(settings, shared.frame) else settings.model


def _floats(values: Sequence[Any]) -> list[Any]:
    """1 and 1.0 must name one folder. Anything else is left for the settings to refuse."""
    return [float(value) if isinstance(value, Real) else value for value in values]


def _known(flag: str, choices: Choices, names: Collection[str]) -> list[str]:
    """The names chosen, or all of them. A hyphen may stand for a space."""
    by_word = {name.replace(" ", "-"): name for name in names}
    words = [str(value).lower().replace(" ", "-") for value in choices.get(flag, names)]
    if unknown := [word for word in words if word not in by_word]:
        hint = suggestion(unknown[0], by_word)
        raise UserError(f"{flag_of(flag)} cannot be '{unknown[0]}'. {hint}")
    return [by_word[word] for word in words]


def _smoothing(models: Sequence[str], choices: Choices) -> Study:
    losses = _known("losses", choices, catalogue.LOSSES)
    if "cpls" not in losses and {"betas", "warmups"} & set(choices):
        raise UserError("--betas and --warmups belong to CPLS. Add cpls to --losses.")
    betas = choices.get("betas", [Settings.model_fields["cpls_beta"].default])
    warmups = choices.get("warmups", [Settings.model_fields["cpls_warmup"].default])
    return catalogue.smoothing(models, _floats(betas), warmups, losses)


def _preprocessing(choices: Choices, shared: Shared, given: Collection[str]) -> Study:
    steps, settings = _known("steps", choices, catalogue.STEPS), shared.resolved()[1]
    if "steps" not in choices and "epochs" in settings.model_fields_set and not settings.epochs:
        steps = [step for step in steps if step not in catalogue.AUGMENTATIONS]
        say(f"Left out, since a probe is not augmented: {', '.join(catalogue.AUGMENTATIONS)}.")
    _refuse_varied([name for step in steps for name in catalogue.STEPS[step]], given, "steps")
    return catalogue.preprocessing(steps, kept=given)


def _require_groups(shared: Shared) -> None:
    settings = shared.resolved()[1]
    table = list_labelled(settings, shared.frame).table
    if (table["group"] == "").all():
        raise UserError(
            "The leakage study needs to know each image's patient or slide. Give a manifest "
            "with the column group, or --group-pattern."
        )
    if "split" in table and not settings.folds:
        raise UserError(
            "The data comes with its own split, so none can be made at random. Add --folds, or "
            "give a manifest without the column split."
        )
