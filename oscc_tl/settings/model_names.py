"""What --model accepts. It needs no Keras, so that --help and a mistyped name are instant."""

import os
import re
from pathlib import Path

from oscc_tl.messages.errors import UserError, suggestion

FOR_BAGS = "attention"
# The oral paper's own network and its variant, for which nobody has published weights.
FROM_SCRATCH = ("baseline", "residual-baseline")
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
    "dinov2-base",
    "dinov2-large",
    "vit-base",
    "phikon",
    "phikon-v2",
    "midnight",
    "hibou-b",
    "hibou-l",
    "kaiko-small",
    "lunit-small",
    "uni",
    "uni2-h",
    "virchow",
    "virchow2",
    "h-optimus-0",
    "h-optimus-1",
    "h0-mini",
    "gigapath",
    *FROM_SCRATCH,
    FOR_BAGS,
    "custom",
)
HUB_PREFIX = "hf:"
MODEL_HELP = (
    f"the network, such as phikon-v2 or resnet50, {HUB_PREFIX}OWNER/NAME or a folder\n"
    f"(the names are {', '.join(name for name in MODEL_NAMES if name not in (FOR_BAGS, 'custom'))})"
)


def names_a_folder(typed: str, start: Path) -> bool:
    """A model's name is never taken for a folder: ./NAME is."""
    is_folder = os.path.isdir(start / os.path.expanduser(typed))  # noqa: PTH111, PTH112
    return is_folder and typed.lower() not in ("", *MODEL_NAMES)


def checked_model(typed: str) -> str:
    """The model as a run records it. A stored run opens even when its model's folder is gone."""
    if typed.lower() in MODEL_NAMES:
        return typed.lower()
    if match := re.fullmatch(r"(?:hf:|hf[-_]hub:|https://huggingface.co/)(.*?)/?", typed, re.I):
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", match[1], re.ASCII):
            raise UserError(f"--model cannot be {typed!r}. Write it as {HUB_PREFIX}OWNER/NAME.")
        return HUB_PREFIX + match[1]
    if Path(typed).is_absolute():
        return typed
    if names_a_folder(typed, Path.cwd()):
        return str(Path(typed).expanduser().resolve())
    if "/" in typed:
        raise UserError(
            f"--model cannot be {typed!r}: there is no such folder. For a model on Hugging Face, "
            f"write {HUB_PREFIX}OWNER/NAME."
        )
    raise UserError(f"--model cannot be {typed!r}. {suggestion(typed, MODEL_NAMES)}")
