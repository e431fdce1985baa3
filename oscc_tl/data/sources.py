"""Turning what the user gives as data into a listing."""

from pathlib import Path

from oscc_tl.data.listing import Listing, absolute, list_folder, list_manifest
from oscc_tl.errors import UserError, suggestion
from oscc_tl.settings import NAMED_SETS


def list_data(data: str | Path, root: str | Path | None = None, labelled: bool = True) -> Listing:
    """As text, a set's name always means that set. As a Path, a folder of that name wins."""
    if isinstance(data, Path) and (root or not data.exists()):
        data = str(data)
    root_folder = None if root is None else absolute(root)
    if root_folder and not root_folder.is_dir():
        raise UserError(f"--root {root} is not a folder. Give the folder that holds the images.")
    if data == "demo":
        from oscc_tl.data.demo import list_demo

        return list_demo()
    if data in NAMED_SETS:
        from oscc_tl.data.public import list_public_set

        return list_public_set(str(data), root_folder)
    path = absolute(data)
    if path.is_dir():
        if root_folder:
            raise UserError("--root goes with a manifest or a public set, not a folder. Drop it.")
        return list_folder(path, labelled)
    if path.is_file():
        return list_manifest(path, root_folder, labelled)
    raise UserError(
        f"{data} is not a folder or a manifest: there is nothing at {path}. Did you want a named "
        f"set? {suggestion(str(data), NAMED_SETS)}"
    )
