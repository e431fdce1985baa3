"""The public sets: their manifests ship with the package, and their images come from elsewhere."""

import os
import tomllib
from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel

from oscc_tl.data.listing import NAME, LeftOut, Listing
from oscc_tl.data.named.download import Archive, unpacked
from oscc_tl.images.reading import find_images
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import notice
from oscc_tl.storage.tables import read_table

# Beside the package, in a checkout and once installed.
MANIFESTS = Path(__file__).parents[3] / "data_manifests"


class PublicSet(BaseModel):
    credit: str
    page: str
    grouping: str
    microns_per_pixel: float | None = None
    archive: Archive | None = None


def describe_public_set(name: str) -> PublicSet:
    return PublicSet(**tomllib.loads((MANIFESTS / "sets.toml").read_text("utf-8"))[name])


def list_public_set(name: str, root: Path | None) -> Listing:
    """Files are found by name anywhere under the root, so archives may stay as they unpack."""
    public = describe_public_set(name)
    if root is None:
        if public.archive is None:
            raise UserError(
                f"{name} has no direct download. Get it from {public.page}, unpack it, and give "
                "that folder as --root."
            )
        root = unpacked(public.archive, name)
    on_disk: defaultdict[str, list[str]] = defaultdict(list)
    for path in find_images(root):
        on_disk[path.stem.casefold()].append(str(path))

    def find(file: str) -> str:
        found = on_disk[Path(file).stem.casefold()]
        if len(found) > 1:
            raise UserError(
                f"{root} holds {Path(file).name} more than once: {some_of(found, 2)}. "
                "Give a --root with one copy of the set."
            )
        return found[0] if found else os.path.normpath(root / file)

    table = read_table(MANIFESTS / f"{name}.csv")
    table[NAME] = table["path"]
    if not any(on_disk[Path(file).stem.casefold()] for file in table["path"]):
        raise UserError(
            f"{root} holds none of the files of {name}, such as {Path(table['path'][0]).name}. "
            f"Get the set from {public.page}, unpack it, and give that folder as --root."
        )
    table["path"] = table["path"].map(find)
    excluded = read_table(MANIFESTS / "left_out.csv")
    excluded = excluded[excluded["set"] == name]
    listing = Listing(
        table,
        grouping=notice("by_fixed_phrase", phrase=public.grouping),
        credit=public.credit,
        microns_per_pixel=public.microns_per_pixel,
    )
    for _, rows in excluded.groupby("reason"):
        listing.note_left_out([LeftOut(find(r.path), r.label, r.reason) for r in rows.itertuples()])
    return listing
