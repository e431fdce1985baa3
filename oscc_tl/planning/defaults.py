"""The settings whose default follows the model or the method."""

from typing import Any

from oscc_tl.planning.facts import Asked, DataFacts, ModelFacts
from oscc_tl.planning.method import Method
from oscc_tl.settings.model_names import FOR_BAGS

# Features that a probe already reads are adjusted, not replaced.
MOST_RATE_FROM_PROBE = 1e-4
USUAL_STAIN_JITTER = 0.15
# Attention needs a few hundred steps to find a small lesion, so a small set gets more epochs.
BAGS_TO_SEE, FEWEST_EPOCHS, MOST_EPOCHS = 5000, 10, 40
Values = dict[str, Any]


def usual_values(asked: Asked, data: DataFacts, model: ModelFacts | None, method: Method) -> Values:
    """For whatever is not given."""
    usual = _of_network(asked, data, model, method) if model else {}
    if method is Method.ATTENTION or model is None:
        # A few dozen validation bags give most epochs the same accuracy.
        usual |= {"batch_size": 16, "learning_rate": 2e-3, "best_by": "loss"}
        usual["epochs"] = min(max(BAGS_TO_SEE // data.cases, FEWEST_EPOCHS), MOST_EPOCHS)
    if method is Method.LINEAR_PROBE:
        usual["epochs"] = 0
    return usual


def _of_network(asked: Asked, data: DataFacts, model: ModelFacts, method: Method) -> Values:
    settings, frozen = asked.settings, method is not Method.FINE_TUNING
    from_probe = frozen or model.suits_probe
    if asked.gives("head_start"):
        from_probe = settings.head_start == "probe"
    # A cut picture's embeddings are then those of `embed`, and not thirteen times as large.
    reads_depths = from_probe and model.reads_depths and data.kind == "tiles"
    reads_depths = reads_depths or bool(settings.outlines)
    usual: Values = {
        "head_start": "probe" if from_probe else "random",
        "pooling": "depths" if reads_depths else "last",
        "learning_rate": min(model.learning_rate, MOST_RATE_FROM_PROBE if from_probe else 1),
    }
    if frozen:
        usual["stain_jitter"] = USUAL_STAIN_JITTER
    return usual


def fixed_values(asked: Asked, data: DataFacts, model: ModelFacts | None, method: Method) -> Values:
    """What the run really does, whatever its recipe says."""
    settings = asked.settings
    fixed: Values = {}
    if model:
        fixed |= {"weights": model.weights, "image_size": model.image_size}
    else:
        fixed |= {"model": FOR_BAGS, "freeze": 0.0, "views": "none"}
    if data.kind == "pictures":
        fixed["treat_as"] = "bags"
    if method is Method.ATTENTION:
        fixed["aggregate"] = "attention"
    if method is Method.ATTENTION or model is None:
        fixed["feed"] = "stream"
    if method is Method.LINEAR_PROBE or (model and method is Method.ATTENTION):
        fixed |= {"freeze": 1.0, "freeze_depth": None, "views": "none"}
    elif model and settings.freeze is None and settings.freeze_depth is None:
        fixed["freeze"] = 0.5 if model.pretrained else 0.0
    return fixed
