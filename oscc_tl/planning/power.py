"""Chooses the power at which slides are read. A pathologist screens at low power too."""

from oscc_tl.messages.errors import UserError
from oscc_tl.planning.defaults import Values
from oscc_tl.planning.facts import Asked, DataFacts, ModelFacts
from oscc_tl.planning.method import Choice, Method

# Each of these says what the network is to see, and is obeyed.
_OF_THE_VIEW = ("microns_per_pixel", "image_size", "pooling")


def choose_power(
    asked: Asked, data: DataFacts, model: ModelFacts | None, method: Method
) -> Choice[str] | None:
    """None unless all the files are slides."""
    obstacle = _obstacle(data, model, method)
    if asked.gives("power") and asked.settings.power == "low" and obstacle:
        raise UserError(f"--power low is not possible, {obstacle}. Leave it out.")
    if not (model and data.slides and data.kind == "pictures"):
        return None
    if asked.gives("power"):
        return Choice(asked.settings.power, asked.by("power"))
    if given := [name for name in _OF_THE_VIEW if asked.gives(name)]:
        return Choice("high", asked.by(given[0]))
    if obstacle:
        return Choice("high", obstacle)
    return Choice("low", "the default; --power high sees finer detail, for eight times the work")


def _obstacle(data: DataFacts, model: ModelFacts | None, method: Method) -> str | None:
    if not (model and data.slides and data.kind == "pictures"):
        return "since not all of the files are slides"
    if method is Method.FINE_TUNING:
        return "since the network is fine-tuned"
    if not (model.transformer and model.reads_depths and model.pretrained):
        return "since this model keeps its own scale and depth"
    return None


def low_power_values(asked: Asked, model: ModelFacts) -> Values:
    """Tiles show as much tissue as at high power, in a quarter of the pixels."""
    return asked.unless_given({"image_size": model.image_size // 2, "pooling": "early"}) | {
        "power": "low"
    }
