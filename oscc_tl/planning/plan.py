"""What a run will do, and why."""

from dataclasses import dataclass

from oscc_tl.planning.defaults import Values, fixed_values, usual_values
from oscc_tl.planning.facts import Asked, DataFacts, ModelFacts
from oscc_tl.planning.method import Choice, Method, choose_method
from oscc_tl.planning.power import choose_power, low_power_values
from oscc_tl.planning.refusals import (
    refuse_settings_of_pixels,
    refuse_the_impossible,
    refuse_the_unused,
)
from oscc_tl.settings import Settings

_OF_THE_SPLIT = ("split_from", "folds", "test_fraction", "val_fraction", "calibration_fraction")


@dataclass(frozen=True)
class Plan:
    method: Choice[Method]
    # Whether pictures are cut into tiles.
    tiling: Choice[bool]
    # For slides alone: "low" or "high".
    power: Choice[str] | None
    # What makes one answer of a case's tiles. A single tile needs nothing.
    pooling: Choice[str] | None
    # The number of folds, or None for one split.
    split: Choice[int | None]
    # With every default filled in, as the run stores them.
    settings: Settings


def make_plan(asked: Asked, data: DataFacts, model: ModelFacts | None) -> Plan:
    """What is given stays, as does all of a run that is resumed. Stored bags have no `model`."""
    if model is None:
        refuse_settings_of_pixels(asked.settings)
    method = choose_method(asked, data, model)
    split = _choose_split(asked, data, method.value)
    power = choose_power(asked, data, model, method.value)
    usual = usual_values(asked, data, model, method.value) | _usual_for(split.value, method.value)
    fixed = fixed_values(asked, data, model, method.value)
    if model and power and power.value == "low":
        fixed |= low_power_values(asked, model)
    settings = asked.settings.model_copy(update=asked.unless_given(usual) | fixed)
    refuse_the_impossible(settings, model, method.value)
    refuse_the_unused(asked, usual | fixed, data, method.value)
    pooling = _pooling(asked, settings, data)
    return Plan(method, _tiling(asked, data), power, pooling, split, settings)


def _choose_split(asked: Asked, data: DataFacts, method: Method) -> Choice[int | None]:
    for name in _OF_THE_SPLIT:
        if asked.gives(name) and getattr(asked.settings, name) is not None:
            return Choice(asked.settings.folds, asked.by(name))
    if data.has_split:
        return Choice(None, "as the data has it")
    if method is Method.FINE_TUNING:
        return Choice(None, "since each of --folds N would be fine-tuned afresh")
    return Choice(data.folds, "since folds share the frozen network's work")


def _usual_for(folds: int | None, method: Method) -> Values:
    if method is Method.FINE_TUNING:
        return {}
    usual: Values = {"folds": folds, "final_fit": bool(folds)}
    if folds and method is Method.LINEAR_PROBE:
        # A probe is tuned and calibrated inside its training split, so it can learn from more.
        usual["val_fraction"] = 0.0
    return usual


def _tiling(asked: Asked, data: DataFacts) -> Choice[bool]:
    cuts = data.kind == "pictures"
    if data.kind == "bags":
        return Choice(False, "as they are stored")
    if asked.settings.outlines:
        return Choice(True, "overlapping, so that outlines have no seams")
    if asked.settings.treat_as:
        return Choice(cuts, asked.by("treat_as"))
    if cuts:
        return Choice(True, "since most pictures are large; --treat-as tiles takes them whole")
    return Choice(False, "since most pictures are tiles already; --treat-as bags cuts them")


def _pooling(asked: Asked, settings: Settings, data: DataFacts) -> Choice[str] | None:
    if data.kind == "tiles" or settings.outlines:
        return None
    if settings.aggregate == "attention":
        return Choice("gated attention", "which starts as the mean")
    if not settings.wants_lesion_head:
        reason = "since epochs train on it" if settings.epochs else asked.by("aggregate")
        if not asked.gives("aggregate") and not settings.epochs:
            reason = "the default for this kind of answer"
        return Choice("the mean of the tiles' vectors", reason)
    if settings.aggregate == "top":
        return Choice("the 5% of tiles that a lesion head scores highest", asked.by("aggregate"))
    return Choice("a lesion head beside the mean of the tiles", "as inner folds weigh the two")
