"""Chooses how a run learns. Only the settings that are named here have a say in it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

from oscc_tl.messages.errors import UserError
from oscc_tl.planning.facts import Asked, DataFacts, ModelFacts

T = TypeVar("T")


class Method(StrEnum):
    LINEAR_PROBE = "linear probe"
    # Multiple-instance learning (MIL) on a frozen network's embeddings.
    ATTENTION = "attention"
    HEAD_ON_MEAN = "a head trained on each bag's mean"
    FINE_TUNING = "fine-tuning"


@dataclass(frozen=True)
class Choice(Generic[T]):
    value: T
    reason: str


def choose_method(asked: Asked, data: DataFacts, model: ModelFacts | None) -> Choice[Method]:
    """Stored bags have no `model`."""
    settings = asked.settings
    no_epochs = asked.gives("epochs") and not settings.epochs
    if settings.outlines:
        return Choice(Method.LINEAR_PROBE, "of each patch's vector, as outlines always are")
    if settings.aggregate == "attention":
        _refuse_impossible_attention(data, no_epochs)
        return Choice(Method.ATTENTION, asked.by("aggregate"))
    if no_epochs:
        return Choice(Method.LINEAR_PROBE, asked.by("epochs"))
    if trained := _for_bags(asked) if model is None else _for_network(asked, model):
        return trained
    if data.kind == "tiles":
        reason = f"the default for a transformer such as {settings.model}; --epochs N fine-tunes it"
        return Choice(Method.LINEAR_PROBE, reason)
    if settings.best_by == "last" and not asked.gives("aggregate"):
        return Choice(Method.ATTENTION, asked.by("best_by"))
    return Choice(Method.LINEAR_PROBE, "the default; --aggregate attention trains attention")


def _refuse_impossible_attention(data: DataFacts, no_epochs: bool) -> None:
    if data.kind == "tiles":
        raise UserError(
            "--aggregate attention weighs the tiles of a photograph or slide, and these "
            "pictures are single tiles. Give what they were cut from, or leave it out."
        )
    if no_epochs:
        raise UserError(
            "--aggregate attention needs epochs, and --recipe probe or --epochs 0 stops at the "
            "linear probe. Leave one of them out."
        )


def _asks_for_epochs(asked: Asked, *names: str) -> str | None:
    """The first of these settings that is given, or else a random head."""
    given = [name for name in names if asked.gives(name)]
    if asked.settings.head_start == "random":
        given.append("head_start")
    return given[0] if given else None


def _for_bags(asked: Asked) -> Choice[Method] | None:
    if asked.gives("aggregate"):
        smoothed = ["loss"] if asked.settings.loss != "hard" else []
        method, name = Method.HEAD_ON_MEAN, _asks_for_epochs(asked, "epochs", *smoothed)
    else:
        method, name = Method.ATTENTION, _asks_for_epochs(asked, "epochs", "loss")
    return Choice(method, asked.by(name)) if name else None


def _for_network(asked: Asked, model: ModelFacts) -> Choice[Method] | None:
    if name := _asks_for_epochs(asked, "epochs", "freeze", "freeze_depth", "loss"):
        reason = asked.by(name)
    elif not (model.suits_probe or asked.gives("head_start")):
        reason = "the default without weights, or with a head of several layers"
    elif not model.transformer:
        reason = "the default for a convolutional network; --epochs 0 stops at the linear probe"
    else:
        # Fine-tuning a transformer is slow on a laptop, and every fold would pay for it again.
        return None
    return Choice(Method.FINE_TUNING, reason)
