"""Fetching a public set's archive once, checked, into the cache."""

import hashlib
import http.client
import urllib.request
import zipfile
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from oscc_tl.console import progress, say
from oscc_tl.errors import UserError
from oscc_tl.files import atomic, cache_folder


class Archive(BaseModel):
    url: str
    size: int
    sha256: str


def unpacked(archive: Archive, name: str) -> Path:
    """The folder of the unpacked archive. It appears only when complete."""
    folder = cache_folder("data").absolute() / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            with atomic(folder) as partial:
                zipped = partial / "download.zip"
                partial.mkdir(exist_ok=True)
                say(f"Downloading {name} ({archive.size / 1e6:.0f} MB) to {folder}")
                _download(archive, zipped)
                with zipfile.ZipFile(zipped) as contents:
                    contents.extractall(partial)
                zipped.unlink()
    return folder


def _download(archive: Archive, target: Path) -> None:
    cure = "Try again, or fetch and unpack it yourself and give that folder as --root."
    digest = hashlib.sha256()
    with target.open("wb") as file, progress("Downloading", archive.size) as advance:
        try:
            with urllib.request.urlopen(archive.url, timeout=30) as response:
                while file.tell() <= archive.size and (block := response.read(2**20)):
                    file.write(block)
                    digest.update(block)
                    advance(len(block))
        except (OSError, http.client.HTTPException) as error:
            raise UserError(f"{archive.url} could not be fetched ({error}). {cure}") from error
    if digest.hexdigest() != archive.sha256:
        raise UserError(f"The download of {archive.url} has the wrong checksum. {cure}")
