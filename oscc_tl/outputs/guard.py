"""Checking a place, and writing it either all at once or file by file."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.outputs import locks
from oscc_tl.outputs.place import Files, Place, digest_of, files_under, note_files
from oscc_tl.outputs.swap import settle, stage_of, swap
from oscc_tl.storage.files import remove, watched, watcher_of

Inputs = Iterable[str | Path | None]
_RESUMABLE = "resumable"
# People edit these where they lie, so they get a digest even in output that grows in place.
_FOR_PAPERS = ("methods.md", "references.bib", "tables/", "figures/")


def _paper_digest(name: str, content: Path) -> str | None:
    return digest_of(content) if name.startswith(_FOR_PAPERS) else None


class Output:
    """A place that this process holds. `folder` is where its files are to be written."""

    def __init__(self, place: Place, shown: Path) -> None:
        self.place, self.folder, self._shown = place, place.folder, shown
        self._ours: Files = place.files()

    def protect(self, inputs: Inputs) -> None:
        """Refuse if any of these files or folders is part of what would be replaced."""
        if not self._ours:
            return
        home = self.place.folder.resolve()
        ours = {home / name for name in self._ours}
        ours |= {home / part for name in self._ours for part in Path(name).parents[:-1]}
        for path in filter(None, inputs):
            if Path(os.path.realpath(path)) in ours:
                raise UserError(
                    f"Writing to {self._shown} would replace the input {path}. "
                    "Choose another --out."
                )

    def check_names(self, names: Iterable[str]) -> None:
        """Refuse if a file or folder that will be written is there already and is not ours."""
        paths = {name: self.place.folder / name for name in names}
        taken = [n for n, p in paths.items() if (any(p.iterdir()) if p.is_dir() else p.exists())]
        # Read after looking, since a process that shares the place records a file before it is.
        self._ours = self.place.files()
        ours = {*self._ours, *(name.partition("/")[0] for name in self._ours)}
        self._refuse([paths[name] for name in taken if name not in ours])

    def check_unchanged(self, only: Sequence[str] | None = None) -> None:
        folder = self.place.folder
        digests = {n: d for n, d in self._ours.items() if not only or n.partition("/")[0] in only}
        if edited := [n for n, d in digests.items() if d and d != digest_of(folder / n)]:
            raise UserError(
                f"{some_of([folder / name for name in edited], 3)} was changed after oscc_tl "
                "wrote it, so it is not replaced. Move or delete it, or choose another --out."
            )

    def _refuse(self, strangers: Sequence[Path]) -> None:
        if strangers:
            raise UserError(
                f"{some_of(strangers, 3)} already exists and is not this command's earlier "
                "output, so it is never replaced. Move it, or choose another --out."
            )

    def _check_arrivals(self, names: Iterable[str]) -> None:
        new = [self.place.folder / name for name in names if name not in self._ours]
        # A folder of nothing but our files makes way for a file of its name.
        found = (n for p in new if os.path.lexists(p) for n in files_under(p, self.place.folder))
        self._refuse([self.place.folder / name for name in found if name not in self._ours])

    def _join_outer(self) -> None:
        """A fold belongs to its cross-validation, and a run to its study."""
        if isinstance(outer := watcher_of(self.place.folder), Output):
            outer._note({outer._name_of(self.place.record): None})

    # All at once

    @contextmanager
    def staged(
        self, resumable: bool = False, resume: bool = False, only: Sequence[str] | None = None
    ) -> Iterator[Path]:
        """Yield a hidden folder whose files replace the old output if the block succeeds.

        With `only`, they replace no more than the old files and folders of those names.
        """
        place = self.place
        kept = {n: d for n, d in self._ours.items() if only and n.partition("/")[0] not in only}
        if not resume:
            remove(place.hidden(".new"))
        self.folder = stage = stage_of(place)
        stage.mkdir(parents=True, exist_ok=True)
        if resumable:
            (stage.parent / _RESUMABLE).touch()
        try:
            with watched(stage, None):
                yield stage
            names, record = files_under(stage, stage), stage / place.record.name
            if not record.exists():
                note_files(record, kept | {name: digest_of(stage / name) for name in names})
            self._check_arrivals([name for name in names if name != record.name])
            old = [name for name in self._ours if name not in kept]
            swap(place, [*old, record.name] if place.record.exists() else old)
        except OSError as error:
            if error.filename and Path(error.filename).is_relative_to(stage):
                error.filename = str(place.folder / Path(error.filename).relative_to(stage))
            raise
        self._join_outer()

    # File by file

    @contextmanager
    def in_place(self) -> Iterator[Path]:
        """Yield the folder itself. What `files.atomic` writes there goes on the record."""
        if self._ours and not self.place.record.exists():
            note_files(self.place.record, self._ours)
        self._join_outer()
        with watched(self.place.folder, self):
            yield self.place.folder

    @property
    def scratch(self) -> Path:
        return self.place.hidden(".scratch")

    def admit(self, path: Path, content: Path) -> None:
        name = self._name_of(path)
        if name not in self._ours and path.exists():
            # Another process that shares the place may have written it.
            self._ours |= self.place.files()
        self._check_arrivals([name])
        files = {(Path(name) / n).as_posix(): content / n for n in files_under(content, content)}
        self._note({name: _paper_digest(name, file) for name, file in files.items()})

    def _name_of(self, path: Path) -> str:
        inside = path.parent.resolve().relative_to(self.place.folder.resolve())
        return (inside / path.name).as_posix()

    def _note(self, files: Files) -> None:
        if new := {n: digest for n, digest in files.items() if self._ours.get(n, "") != digest}:
            note_files(self.place.record, new)
            self._ours |= new

    def claim(self, name: str) -> AbstractContextManager[bool]:
        """Whether this process, and no other that shares the place, is to work on `name`."""
        return locks.attempt(self.scratch / hashlib.sha256(os.fsencode(name)).hexdigest())

    def turn(self) -> AbstractContextManager[bool]:
        """Wait until no other process that shares the place is having its turn."""
        return locks.attempt(self.scratch / "turn", locks.FOREVER)


def _tidy(place: Place) -> None:
    settle(place)
    remove(place.hidden(".scratch"))
    begun = any(stage_of(place).glob("[!.]*"))
    if not (begun and (place.hidden(".new") / _RESUMABLE).exists()):
        remove(place.hidden(".new"))


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


@contextmanager
def reserved(
    folder: Path, key: str, shared: bool = False, shown: Path | None = None
) -> Iterator[Output]:
    """Hold a folder for one command, having shown that it can be written and cleared up in it."""
    place, shown = Place(folder, key), shown or folder
    with ExitStack() as stack:
        try:
            above = [folder, *folder.parents]
            if file := next(filter(Path.is_file, above), None):
                raise UserError(f"{file} is a file, and a folder is needed. Choose another --out.")
            stack.callback(_remove_if_empty, [path for path in above if not path.exists()])
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locks.held(place, shown, shared, lambda: _tidy(place)))
            place.hidden(".scratch").mkdir(exist_ok=True)
        except OSError as error:
            raise UserError(
                f"{shown} cannot be written ({error.strerror}). Choose another --out."
            ) from error
        yield Output(place, shown)


def _refuse_unasked(paths: Iterable[Path], overwrite: bool) -> None:
    for path in [] if overwrite else paths:
        if any(path.glob("[!.]*")) if path.is_dir() else path.exists():
            raise UserError(f"{path} already exists. Choose another --out, or pass --overwrite.")


@contextmanager
def _replacing(
    output: Output, names: Sequence[str], taken: list[Path], overwrite: bool, inputs: Inputs
) -> Iterator[Output]:
    output.protect(inputs)
    output.check_names(names)
    _refuse_unasked(taken, overwrite)
    output.check_unchanged()
    with output.staged():
        yield output


@contextmanager
def replacing(
    out: Path, command: str, names: Sequence[str], overwrite: bool, inputs: Inputs = ()
) -> Iterator[Output]:
    """For a command that writes the folder `out` at one go. `names` will be at its top."""
    with reserved(out, command) as output, _replacing(output, names, [out], overwrite, inputs):
        yield output


@contextmanager
def replacing_file(
    out: Path, command: str, beside: Sequence[str], overwrite: bool, inputs: Inputs = ()
) -> Iterator[Output]:
    """For a command that writes `out` and the names `beside` it, in a folder of the user's."""
    names = [out.name, *beside]
    taken = [out.with_name(name) for name in names]
    with (
        reserved(out.parent, f"{command}.{out.name}", shown=out) as output,
        _replacing(output, names, taken, overwrite, inputs),
    ):
        yield output


@contextmanager
def updating(out: Path, command: str, names: Sequence[str]) -> Iterator[Output]:
    """For making some `names` of an output anew, at one go, and leaving the rest."""
    with reserved(out, command) as output:
        if output.place.hidden(".new").exists():
            raise UserError(
                f"What is to replace {out} is unfinished. Finish it with --resume, or delete "
                f"{output.place.hidden('.new')}."
            )
        output.check_names(names)
        output.check_unchanged(only=names)
        with output.staged(only=names):
            yield output


@contextmanager
def adding(
    out: Path, command: str, names: Sequence[str] = (), shared: bool = False
) -> Iterator[Output]:
    """For a command that fills `out` file by file, and may be repeated to finish the work."""
    with reserved(out, command, shared) as output:
        output.check_names(names)
        with output.in_place():
            yield output
