"""One command's output in one folder, and the hidden record of which files it wrote there."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from oscc_tl.outputs.unlisted_runs import files_of_run
from oscc_tl.storage.files import writing

PREFIX, RECORD_SUFFIX = ".oscc_tl.", ".files"
# Each file's path from the folder, and its digest. A file that grows in place has no digest.
Files = dict[str, str | None]


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def files_under(path: Path, start: Path) -> list[str]:
    """The file `path`, or every file in the folder `path`, as paths from `start`."""
    found = path.rglob("*") if path.is_dir() else [path]
    return sorted(p.relative_to(start).as_posix() for p in found if p.is_symlink() or p.is_file())


def is_record(name: str) -> bool:
    last = name.rpartition("/")[2]
    return last.startswith(PREFIX) and last.endswith(RECORD_SUFFIX)


def _entries(record: Path) -> Iterator[tuple[str, str | None]]:
    for line in record.read_bytes().splitlines() if record.is_file() else []:
        # A kill may have cut a line short. Its file was then never given its name.
        with suppress(ValueError, TypeError):
            name, digest = json.loads(line)
            path = PurePosixPath(name)
            if path.parts and not path.is_absolute() and ".." not in path.parts:
                yield name, digest


def read_files(record: Path) -> Files:
    """What a record lists, with what the records that it lists do, such as those of folds."""
    files: Files = dict(_entries(record))
    for name in [name for name in files if "/" in name and is_record(name)]:
        folder = name.rpartition("/")[0]
        files |= {f"{folder}/{n}": d for n, d in read_files(record.parent / name).items()}
    return files


def note_files(record: Path, files: Mapping[str, str | None]) -> None:
    """Add to a record in one write, which processes that share it cannot interleave."""
    lines = "".join(f"\n{json.dumps(entry)}" for entry in files.items())
    with writing(record), record.open("ab") as file:
        file.write(lines.encode("ascii"))


@dataclass(frozen=True)
class Place:
    folder: Path
    # The command, and after a dot the name of its file if it writes one and not a folder.
    key: str

    def hidden(self, suffix: str) -> Path:
        return self.folder / f"{PREFIX}{self.key}{suffix}"

    @property
    def record(self) -> Path:
        return self.hidden(RECORD_SUFFIX)

    def files(self) -> Files:
        """Our files that are still there."""
        if self.record.exists():
            listed = read_files(self.record)
        else:
            listed = dict.fromkeys(files_of_run(self.folder) if self.key == "run" else [])
        return {name: digest for name, digest in listed.items() if (self.folder / name).is_file()}
