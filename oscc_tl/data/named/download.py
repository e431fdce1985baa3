"""Fetching a public set's archive once, checked, into the cache."""

from collections.abc import Callable
from pathlib import Path

import pooch
from filelock import FileLock
from pydantic import BaseModel

from oscc_tl.messages.errors import UserError
from oscc_tl.messages.events import progress
from oscc_tl.storage.files import atomic, cache_folder


class Archive(BaseModel):
    url: str
    size: int
    sha256: str


class _Bar:
    """Our progress bar in the shape that pooch asks for."""

    def __init__(self, advance: Callable[[float], None]) -> None:
        self.update = advance
        self.reset = self.close = lambda: None


def unpacked(archive: Archive, name: str) -> Path:
    """The folder of the unpacked archive. It appears only when complete."""
    folder = cache_folder("data").absolute() / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            with atomic(folder) as partial:
                _download(archive, partial)
    return folder


def _download(archive: Archive, folder: Path) -> None:
    cure = "Try again, or fetch and unpack it yourself and give that folder as --root."
    try:
        with progress("downloading", archive.size, megabytes=archive.size / 1e6) as advance:
            downloader = pooch.HTTPDownloader(progressbar=_Bar(advance), chunk_size=2**16)
            unzip = pooch.Unzip(extract_dir="set")
            pooch.retrieve(archive.url, archive.sha256, "set.zip", folder, unzip, downloader)
    except OSError as error:
        raise UserError(f"{archive.url} could not be fetched ({error}). {cure}") from error
    except ValueError as error:
        raise UserError(f"The download of {archive.url} has the wrong checksum. {cure}") from error
    (folder / "set.zip").unlink()
