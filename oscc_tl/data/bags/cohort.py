"""Whether many bags can be learnt from together, and a new one scored by their run."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oscc_tl.data.bags.attributes import Attributes, in_our_words
from oscc_tl.data.bags.files import Bag, read_bag
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.process.parallel import map_in_threads

_OF_ENCODERS = ("encoder", "weights_sha256")
_OF_TILES = ("microns_per_pixel", "patch_size", "tissue_rule", "pixel_reading")
_KINDS = "A vector of a whole slide or patient cannot be compared with a tile's."


@dataclass
class BagSummary:
    digest: str
    tiles: int
    mean: np.ndarray
    attributes: Attributes


def summarise_bags(paths: Sequence[str]) -> tuple[dict[int, BagSummary], dict[int, str]]:
    """One pass. By row: a summary of each usable bag, and what is wrong with each other one."""

    def summarise(path: str) -> BagSummary | str:
        try:
            bag = read_bag(path)
        except UserError as error:
            return str(error)
        # Of the vectors, not the file: two runs of an encoder differ in names and dates.
        digest = hashlib.sha256(np.ascontiguousarray(bag.features).data).hexdigest()[:16]
        mean = bag.features.mean(0, dtype=np.float64).astype(np.float32)
        return BagSummary(digest, len(bag.features), mean, bag.attributes)

    results = dict(enumerate(map_in_threads(summarise, paths, "reading_bags")))
    return (
        {row: result for row, result in results.items() if isinstance(result, BagSummary)},
        {row: result for row, result in results.items() if isinstance(result, str)},
    )


def shared_attributes(bags: Mapping[str, BagSummary]) -> tuple[Attributes, list[Notice]]:
    """What all the bags, given by path, agree on, and warnings. Two encoders are refused."""

    def variety(values: Sequence[object]) -> str | None:
        paths: dict[object, list[str]] = {}
        for path, value in zip(bags, values, strict=True):
            paths.setdefault("not recorded" if value is None else value, []).append(path)
        rarest_first = sorted(paths.items(), key=lambda item: len(item[1]))
        kinds = [f"{value} ({some_of(where, 2)})" for value, where in rarest_first]
        return some_of(kinds, 4, "; ") if len(kinds) > 1 else None

    described = {path: bag.attributes.get("feat_type") for path, bag in bags.items()}
    kinds = set(described.values()) - {None}
    if len(kinds) > 1:
        mixture = variety(list(described.values()))
        raise UserError(f"The bags' vectors are of mixed kinds: {mixture}. {_KINDS} Keep one kind.")
    cure = "Vectors of different encoders cannot be compared. Make all the bags with one."
    if widths := variety([len(bag.mean) for bag in bags.values()]):
        raise UserError(f"The bags have mixed widths: {widths}. {cure}")
    warnings = []
    for name in _OF_ENCODERS + _OF_TILES:
        values = [bag.attributes.get(name) for bag in bags.values()]
        if found := variety([_rounded(value) for value in values]):
            if name in _OF_ENCODERS and len(set(values) - {None}) > 1:
                raise UserError(f"The bags have mixed encoders. Their {name}: {found}. {cure}")
            note = " 0.5 is a magnification of 20×." if name == "microns_per_pixel" else ""
            warnings.append(notice("bags_differ", column=name, values=found, note=note))
    first, *others = (bag.attributes for bag in bags.values())
    shared = {k: v for k, v in first.items() if all(o.get(k) == v for o in others)}
    if kinds:
        shared["feat_type"] = str(kinds.pop())
    return shared, warnings


def _rounded(value: object) -> object:
    return round(value, 2) if isinstance(value, float) else value


def compare_with_run(path: str, bag: Bag, width: int, trained_on: Attributes) -> list[Notice]:
    """Warnings about a bag that a run is to score. One of another encoder or kind is refused."""
    trained_on, warnings = in_our_words(trained_on), []

    def differ(name: str) -> tuple[object, object] | None:
        both = _rounded(bag.attributes.get(name)), _rounded(trained_on.get(name))
        return both if None not in both and both[0] != both[1] else None

    if kinds := differ("feat_type"):
        raise UserError(f"{path} describes a {kinds[0]}, and the run's bags {kinds[1]}s. {_KINDS}")
    if (own := bag.features.shape[1]) != width:
        raise UserError(f"{path} has vectors {own} wide, and the run's are {width}.")
    for name in _OF_ENCODERS + _OF_TILES:
        if (both := differ(name)) and name in _OF_ENCODERS:
            raise UserError(f"The {name} of {path} is {both[0]}, and the run's is {both[1]}.")
        if both:
            warnings.append(
                notice("bags_differ_from_run", column=name, theirs=both[0], ours=both[1])
            )
    return warnings
