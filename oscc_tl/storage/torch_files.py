"""The arrays in a file of `torch.save`, read as plain numbers and without PyTorch.

Such a file holds a pickle, which is a program. It is only parsed here: a call that it asks for is
noted and never made, and the few that stand for arrays are then recognised by name.
"""

import math
import pickletools
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

MAX_STEPS = 2_000_000
# NumPy has no bfloat16, which is the upper half of a float32.
_BFLOAT16 = "<u2"
_STORAGES = {"Float": "<f4", "Half": "<f2", "Double": "<f8", "BFloat16": _BFLOAT16, "Bool": "?"}
_STORAGES |= {"Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1"}
_OLD_FORMAT_MARK = 0x1950A86A20F9469CFC6C
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = ("INT", "LONG", "FLOAT", "UNICODE", "STRING", "BYTES")


class NotPlainArrays(ValueError):
    """The file is damaged, or holds something else, such as a whole model."""


@dataclass(frozen=True)
class StoredArray:
    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]


@dataclass
class _Call:
    name: str
    arguments: tuple[Any, ...]
    state: Any = None
    items: dict[str, Any] = field(default_factory=dict)


def _parsed(file: IO[bytes], storages: dict[str, np.dtype]) -> Any:
    """The next pickle in the file. The type of each storage that it names goes into `storages`."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def taken(count: int | None = None) -> list[Any]:
        """The last few or, without a count, all since the last mark."""
        start = len(stack) - count if count else marks.pop()
        values, stack[start:] = stack[start:], []
        return values

    for step, (opcode, value, _) in enumerate(pickletools.genops(file)):
        name = opcode.name
        if step > MAX_STEPS:
            raise NotPlainArrays(f"it describes over {MAX_STEPS:,} things, the limit")
        if name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name in ("EMPTY_DICT", "EMPTY_LIST"):
            stack.append(_Call("dict", ()) if name == "EMPTY_DICT" else [])
        elif name == "MARK":
            marks.append(len(stack))
        elif name.endswith("PUT") or name == "MEMOIZE":
            memo[len(memo) if value is None else value] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[value])
        elif name.startswith("TUPLE"):
            stack.append(tuple(taken(int(name[5:] or 0))))
        elif name in ("APPEND", "APPENDS"):
            values = taken(1 if name == "APPEND" else None)
            stack[-1].extend(values)
        elif name in ("SETITEM", "SETITEMS"):
            values = taken(2 if name == "SETITEM" else None)
            pairs = zip(values[::2], values[1::2], strict=True)
            stack[-1].items.update((key, item) for key, item in pairs if isinstance(key, str))
        elif name == "STACK_GLOBAL":
            stack.append(" ".join(taken(2)))
        elif name in ("REDUCE", "NEWOBJ"):
            called, arguments = taken(2)
            stack.append(_Call(called.rpartition(" ")[2], arguments))
        elif name == "BUILD":
            stack[-2].state = stack[-1]
            stack.pop()
        elif name == "BINPERSID":
            kind, stored_as, key = stack.pop()[:3]
            if kind != "storage" or not isinstance(key, str):
                raise NotPlainArrays("it holds more than plain tensors")
            storages[key] = np.dtype(_STORAGES[stored_as[len("torch ") : -len("Storage")]])
            stack.append(key)
        elif name == "GLOBAL" or any(word in name for word in _LITERALS):
            stack.append(value)
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise NotPlainArrays("it is damaged, or holds more than plain tensors")
    return stack.pop()


def _zipped(path: Path, storages: dict[str, np.dtype]) -> tuple[Any, Callable[[str], bytes]]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > 20 * path.stat().st_size:
            raise NotPlainArrays("it is compressed, which torch.save never does")
        top = archive.namelist()[0].partition("/")[0]
        if f"{top}/byteorder" in archive.namelist() and archive.read(f"{top}/byteorder") == b"big":
            raise NotPlainArrays("it was saved on a big-endian machine")
        with archive.open(f"{top}/data.pkl") as file:
            content = _parsed(file, storages)

    def bytes_of(key: str) -> bytes:
        with zipfile.ZipFile(path) as archive:
            return archive.read(f"{top}/data/{key}")

    return content, bytes_of


def _unzipped(path: Path, storages: dict[str, np.dtype]) -> tuple[Any, Callable[[str], bytes]]:
    """Before PyTorch 1.6: five pickles, then each storage after its length."""
    places = {}
    with path.open("rb") as file:
        if _parsed(file, storages) != _OLD_FORMAT_MARK:
            raise NotPlainArrays("it was not written by torch.save")
        _, _, content, keys = (_parsed(file, storages) for _ in range(4))
        for key in keys:
            length = int.from_bytes(file.read(8), "little") * storages[key].itemsize
            places[key] = file.tell(), length
            if file.seek(length, 1) > path.stat().st_size:
                raise NotPlainArrays("it is cut short")

    def bytes_of(key: str) -> bytes:
        with path.open("rb") as file:
            file.seek(places[key][0])
            return file.read(places[key][1])

    return content, bytes_of


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except NotPlainArrays:
        raise
    except Exception as error:  # A damaged pickle can go wrong at any step.
        raise NotPlainArrays("it is damaged, or holds more than plain tensors") from error


def _numpy_array(state: tuple[Any, ...]) -> StoredArray:
    """TRIDENT hands `torch.save` an array of NumPy's, whose bytes the pickle holds as text."""
    _, shape, kind, by_columns, content = state
    dtype = np.dtype(kind.state[1] + kind.arguments[0])
    if isinstance(content, _Call):
        content = content.arguments[0].encode("latin-1") if content.arguments else b""
    values = np.frombuffer(content, dtype).reshape(shape, order="F" if by_columns else "C")
    return StoredArray(values.shape, lambda: values)


def read_arrays(path: Path) -> dict[str, StoredArray]:
    """By name, with dots between the names of nested dictionaries. A lone array is named ""."""
    storages: dict[str, np.dtype] = {}

    def tensor(key: str, offset: int, shape: Any, strides: Any, *_: Any) -> StoredArray:
        dtype, shape = storages[key], tuple(map(int, shape))

        def read() -> np.ndarray:
            with _explained():
                # NumPy refuses a view that would reach beyond the bytes.
                steps = [stride * dtype.itemsize for stride in strides]
                content = bytes_of(key) if math.prod(shape) else b""
                values = np.ndarray(shape, dtype, content, offset * dtype.itemsize, steps)
            return (values.astype("u4") << 16).view("f4") if dtype == _BFLOAT16 else values

        return StoredArray(shape, read)

    def within(thing: Any, name: str, seen: set[int]) -> Iterator[tuple[str, StoredArray]]:
        if not isinstance(thing, _Call):
            return
        if thing.name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            yield name, tensor(*thing.arguments)
        elif thing.name == "_rebuild_parameter":
            yield from within(thing.arguments[0], name, seen)
        elif thing.name == "_reconstruct" and thing.state[2].arguments[0][0] in "fiu":
            yield name, _numpy_array(thing.state)
        elif thing.name in ("dict", "OrderedDict") and id(thing) not in seen:
            seen.add(id(thing))
            for key, item in thing.items.items():
                yield from within(item, f"{name}.{key}" if name else key, seen)

    with _explained():
        content, bytes_of = (_zipped if zipfile.is_zipfile(path) else _unzipped)(path, storages)
        arrays = dict(within(content, "", set()))
    if not arrays:
        raise NotPlainArrays("it holds no plain tensors, alone or in a dictionary")
    return arrays
