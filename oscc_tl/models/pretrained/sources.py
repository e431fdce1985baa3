"""Where weights come from, and fetching them. A failure never leaves random ones."""

import logging
import os
import threading
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import keras

from oscc_tl.messages.errors import UserError
from oscc_tl.models.pretrained.tensors import files_of

KERAS_STORAGE = "https://storage.googleapis.com/tensorflow/keras-applications/"
SAFETENSORS, PYTORCH = "model.safetensors", "pytorch_model.bin"
_WEIGHTS = (SAFETENSORS, f"{SAFETENSORS}.index.json", PYTORCH, f"{PYTORCH}.index.json")
# How long a source may take to answer where another could serve instead.
PATIENCE_SECONDS = 6.0


def _answers(request: Callable[[], object]) -> bool:
    """A timeout would not do: behind a silent firewall, each of a host's addresses takes one."""
    answered = threading.Event()

    def ask() -> None:
        with suppress(Exception):
            request()
            answered.set()

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(PATIENCE_SECONDS)
    return answered.is_set()


@dataclass(frozen=True)
class KerasWeights:
    file: str
    md5: str | None
    licence: str

    @property
    def address(self) -> str:
        return KERAS_STORAGE + self.file

    @property
    def _cached(self) -> Path:
        home = Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser()
        return home / "models" / Path(self.file).name

    def reachable(self) -> bool:
        request = urllib.request.Request(self.address, method="HEAD")
        return self._cached.is_file() or _answers(lambda: urllib.request.urlopen(request).close())

    def fetch(self) -> Path:
        name, folder = self._cached.name, self._cached.parent
        try:
            place = {"cache_dir": folder.parent, "cache_subdir": folder.name}
            return Path(keras.utils.get_file(name, self.address, file_hash=self.md5, **place))
        except Exception as error:
            raise UserError(
                f"The weights could not be downloaded. Fetch {self.address} on another machine "
                f"and put it in {folder}, or pass it as --weights FILE."
            ) from error

    def address_of(self, fetched: Path) -> str:
        return self.address


@dataclass(frozen=True)
class HubWeights:
    """A repository on Hugging Face. Only named files are fetched, and never its code."""

    repository: str
    revision: str
    licence: str

    def _address(self, revision: str, name: str) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{revision}/{name}"

    @property
    def address(self) -> str:
        return self._address(self.revision, SAFETENSORS)

    def address_of(self, fetched: Path) -> str:
        """With the commit that the revision stood for, which names the cache's folder."""
        return self._address(fetched.parent.name, fetched.name)

    def _in_cache(self, name: str) -> object:
        """A path, None if the cache does not know, or a mark that the repository has none."""
        from huggingface_hub import try_to_load_from_cache

        return try_to_load_from_cache(self.repository, name, revision=self.revision)

    def _cached_weights(self) -> str | None:
        return next((name for name in _WEIGHTS if isinstance(self._in_cache(name), str)), None)

    def _answers_for(self, name: str) -> bool:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        url = hf_hub_url(self.repository, name, revision=self.revision)
        return _answers(lambda: get_hf_file_metadata(url))

    def reachable(self) -> bool:
        return bool(self._cached_weights()) or self._answers_for(SAFETENSORS)

    def small_file(self, name: str) -> Path | None:
        """Like `file`, but offline, a model that another program cached does without it."""
        cached = None if self._in_cache(name) else self._cached_weights()
        return None if cached and not self._answers_for(cached) else self.file(name)

    def file(self, name: str) -> Path | None:
        """One of the repository's files, or None where it has none of that name."""
        from huggingface_hub import hf_hub_download

        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        # What the cache holds stays in use, so that an update upstream cannot split a study.
        if cached := self._in_cache(name):
            return Path(cached) if isinstance(cached, str) else None
        try:
            return Path(hf_hub_download(self.repository, name, revision=self.revision))
        except Exception as error:
            if self._lacks_only_the_file(error):
                return None
            raise UserError(self._advice(error)) from error

    def fetch(self) -> Path:
        page, cached = f"https://huggingface.co/{self.repository}", self._cached_weights()
        file = next(filter(None, map(self.file, [cached] if cached else _WEIGHTS)), None)
        if file is None:
            raise UserError(f"{page} has no {SAFETENSORS} or {PYTORCH}. Check the name.")
        same_commit = replace(self, revision=file.parent.name)
        for shard in files_of(file):
            if not (shard.is_file() or same_commit.file(shard.name)):
                raise UserError(f"{page} lacks {shard.name}, which its {file.name} lists.")
        return file

    @staticmethod
    def _lacks_only_the_file(error: Exception) -> bool:
        from huggingface_hub.errors import RepositoryNotFoundError

        return _status(error) == 404 and not isinstance(error, RepositoryNotFoundError)

    def _advice(self, error: Exception) -> str:
        from huggingface_hub.errors import GatedRepoError

        page = f"https://huggingface.co/{self.repository}"
        steps = (
            f"(1) Sign in at {page} and ask for access. (2) Once it is granted, make a token that "
            "may read at https://huggingface.co/settings/tokens. (3) Run `hf auth login`, or set "
            "HF_TOKEN, and repeat this command."
        )
        by_hand = (
            f"download its files from {page}/tree/{self.revision} on another machine, put them in "
            "any folder here, and pass that as --weights FOLDER, or as --model FOLDER in place of "
            "hf:OWNER/NAME."
        )
        if isinstance(error, GatedRepoError):
            return f"{self.repository} is gated: its makers must grant you access. {steps}"
        if _status(error) == 429:
            return (
                f"Hugging Face's rate limit was reached (HTTP 429) for {self.repository}. Wait "
                "five minutes and repeat this command. `hf auth login` raises the limit."
            )
        if _status(error) in (401, 403, 404):
            return (
                f"Access to {self.repository} was refused (HTTP {_status(error)}). Check the name. "
                f"If it is gated or private: {steps} If your network blocks it, {by_hand}"
            )
        return (
            f"{self.repository} could not be downloaded ({type(error).__name__}). Check the "
            f"connection, or {by_hand}"
        )


def _status(error: BaseException | None) -> int | None:
    """The HTTP status behind an error, which the hub's client may have wrapped in another."""
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", _status(error.__cause__))


@dataclass(frozen=True)
class FolderWeights:
    """The user's copy of a repository."""

    folder: Path
    licence: str = "not known"

    @property
    def address(self) -> str:
        return str(self.fetch())

    def address_of(self, fetched: Path) -> str:
        return str(fetched)

    def reachable(self) -> bool:
        return True

    def small_file(self, name: str) -> Path | None:
        return self.folder / name if (self.folder / name).is_file() else None

    def fetch(self) -> Path:
        if file := next(filter(None, map(self.small_file, _WEIGHTS)), None):
            return file
        raise UserError(f"{self.folder} has no {SAFETENSORS} or {PYTORCH}. Put the weights there.")


Repository = HubWeights | FolderWeights
Source = KerasWeights | Repository
