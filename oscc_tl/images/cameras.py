"""One scaling for all the 16-bit pictures of one camera, which no single picture can tell."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from oscc_tl.images.reading import is_deep, is_slide, read_file, spans_files
from oscc_tl.images.samples import OVERFLOW, Reading, fewest_bits
from oscc_tl.images.source import Source, short_digest
from oscc_tl.messages.errors import UserError
from oscc_tl.process.cache import NO_CACHE, Cache
from oscc_tl.process.parallel import map_in_threads

# Exposure alone leaves no wider gap than this between pictures' lights. Two bits are a factor
# of four, so pictures of one size, which are surely one camera's, are given more room.
_GAP, _GAP_AT_ONE_SIZE = 2, 8
# A camera's pictures are not all darker than this share of its range.
_DIMMEST = 1 / 12

Seen = tuple[int, tuple[int, ...]]


def surveyed(reading: Reading, sources: Sequence[Source], cache: Cache = NO_CACHE) -> Reading:
    """With the depth of each camera that took them. One that the reading knows keeps its depth."""
    if reading.as_stored:
        return reading

    def look(source: Source) -> Seen | None:
        with suppress(UserError):  # Whoever reads it next names the fault.
            if source.file is None or is_deep(source.file):
                return _seen(source, cache)
        return None

    found = sorted(filter(None, map_in_threads(look, sources, "finding_bit_depths")))
    depths = {_depth(brightest, reading) for brightest in _brightest_of_each_camera(found)}
    return replace(reading, camera_bits=tuple(sorted(depths))) if depths else reading


def read_alike(reading: Reading, sources: Sequence[Source]) -> list[Source]:
    """Each with the reading, once that has been `surveyed`."""
    reading = surveyed(reading, sources)
    return [replace(source, reading=reading) for source in sources]


def _seen(source: Source, cache: Cache) -> Seen | None:
    def decoded() -> list[int]:
        with source.open() as scene:
            return [] if scene.light is None else [scene.light, *scene.size]

    file = None if cache is NO_CACHE else source.file
    if file and not is_slide(file) and not spans_files(content := read_file(file)):
        found = cache.recalled(f"light {short_digest(content)}", decoded)
    else:
        found = decoded()
    return (found[0], tuple(found[1:])) if found else None


def _brightest_of_each_camera(found: list[Seen]) -> list[int]:
    lights, sizes = [light for light, _ in found], [size for _, size in found]

    def ends_a_camera(n: int) -> bool:
        if n + 1 == len(found) or lights[n + 1] > _GAP_AT_ONE_SIZE * lights[n]:
            return True
        return lights[n + 1] > _GAP * lights[n] and set(sizes[: n + 1]).isdisjoint(sizes[n + 1 :])

    return [light for n, light in enumerate(lights) if ends_a_camera(n)]


def _depth(brightest: int, reading: Reading) -> int:
    known = (bits for bits in reading.camera_bits if _DIMMEST < brightest / 2**bits < OVERFLOW)
    return next(known, fewest_bits(brightest))
