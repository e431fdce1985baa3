"""What --model accepts. It needs no Keras, so that --help and a mistyped name are instant."""

from oscc_tl.errors import UserError, suggestion

MODEL_NAMES = (
    "vgg16",
    "vgg19",
    "resnet18",
    "resnet50",
    "resnet101",
    "resnet152",
    "inceptionv3",
    "mobilenet",
    "densenet121",
    "googlenet",
    "efficientnetv2b0",
    "dinov2",
    "baseline",
    "residual-baseline",
    "custom",
)
MODEL_HELP = "the network: " + ", ".join(MODEL_NAMES)


def checked_model(typed: str) -> str:
    """The model as a run records it."""
    if typed.lower() not in MODEL_NAMES:
        raise UserError(f"--model cannot be {typed!r}. {suggestion(typed, MODEL_NAMES)}")
    return typed.lower()
