"""Finds, downloads and loads pretrained weights. A failure never leaves random ones."""

import hashlib
import logging
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np

from oscc_tl.errors import UserError

KERAS_STORAGE = "https://storage.googleapis.com/tensorflow/keras-applications/"
TensorLoader = Callable[[keras.Model, Mapping[str, np.ndarray]], None]


@dataclass(frozen=True)
class HubWeights:
    repository: str
    revision: str
    licence: str

    @property
    def address(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/model.safetensors"

    def fetch(self) -> Path:
        from huggingface_hub import hf_hub_download

        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        try:
            file = hf_hub_download(self.repository, "model.safetensors", revision=self.revision)
        except Exception as error:
            raise UserError(
                f"The weights could not be downloaded ({type(error).__name__}). Fetch "
                f"{self.address} on another machine, put it in any folder here, and pass "
                "--weights FOLDER/model.safetensors."
            ) from error
        return Path(file)


@dataclass(frozen=True)
class KerasWeights:
    file: str
    md5: str | None
    licence: str

    @property
    def address(self) -> str:
        return KERAS_STORAGE + self.file

    def fetch(self) -> Path:
        name = Path(self.file).name
        try:
            return Path(
                keras.utils.get_file(name, self.address, cache_subdir="models", file_hash=self.md5)
            )
        except Exception as error:
            folder = Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser() / "models"
            raise UserError(
                f"The weights could not be downloaded. Fetch {self.address} on another machine "
                f"and put it in {folder}, or pass it as --weights FILE."
            ) from error


def load_weights(model: keras.Model, file: Path, load_tensors: TensorLoader | None) -> str:
    """Load a Keras or safetensors file, and return its SHA-256."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        if file.suffix == ".safetensors" and load_tensors:
            load_tensors(model, load_file(file))
        else:
            # A file of another network warns a hundred times before it fails.
            with warnings.catch_warnings(action="ignore"):
                model.load_weights(file)
    except (ValueError, KeyError, OSError, TypeError, SafetensorError) as error:
        kinds = ".safetensors, .h5 or .weights.h5" if load_tensors else ".h5 or .weights.h5"
        reason = str(error).strip().partition("\n")[0][:200]
        raise UserError(
            f"{file} does not hold weights for this model ({type(error).__name__}: {reason}). "
            f"Give a {kinds} file of the same network without its top, or change --model."
        ) from error
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
