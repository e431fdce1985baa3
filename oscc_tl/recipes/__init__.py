"""Resolves settings: flags beat the config file, which beats the recipe."""

import os
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from pydantic import ValidationError

from oscc_tl.messages.errors import UserError, suggestion
from oscc_tl.settings import ALTERNATIVES, NAMED_SETS, Settings, flag_of
from oscc_tl.settings.model_names import MODEL_NAMES, checked_model, names_a_folder

if TYPE_CHECKING:
    from oscc_tl.runs.record import RunRecord

RecipeName = Literal["default", "probe", "oral-paper", "cpls-paper", "demo"]
MAX_CONFIG_BYTES = 100_000
NAMED_WEIGHTS = ("imagenet", "none", "keras", "timm")
# The settings that are paths, unless they are one of these names.
_PATHS = {"data": NAMED_SETS, "root": (), "labels": (), "weights": NAMED_WEIGHTS}
_PATHS |= {"split_from": (), "masks": (), "annotations": ()}


def resolve_settings(
    recipe: str | None,
    config: Path | None,
    flags: Mapping[str, Any],
    stored: "RunRecord | None" = None,
) -> tuple[str, Settings]:
    """Return the recipe's name and the settings. A `stored` run gives what nothing else does.

    A TOML source may hold a table `[models.NAME]`, which applies when that model is chosen.
    """
    from_file = _read_config(config) if config else {}
    given = _anchored(_known(flags, "setting"), Path.cwd())
    if stored and not (recipe or config):
        return stored.recipe, _validated(overlay(stored.settings.model_dump(), given))
    named_in_file = from_file.pop("recipe", None)
    is_demo = (from_file | given).get("data") == "demo"
    usual = stored.recipe if stored else "demo" if is_demo else "default"
    name = str(recipe or named_in_file or usual)
    if name not in get_args(RecipeName):
        raise UserError(f"There is no recipe '{name}'. {suggestion(name, get_args(RecipeName))}")
    from_recipe = _read_recipe(name)

    sources = [from_recipe, from_file, given]
    merged: dict[str, Any] = stored.settings.model_dump() if stored else {}
    unsaid = {"model": Settings.model_fields["model"].default} | merged
    model = checked_model(str((unsaid | from_recipe | from_file | given)["model"]))
    for source in sources:
        for_model = source.pop("models", {}).get(model, {})
        merged = overlay(overlay(merged, source), for_model)
    if merged.get("split_from"):
        merged["folds"] = _folds_of(Path(merged["split_from"]), merged.get("folds"))
    return name, _validated(merged)


def _read_recipe(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files(__name__).joinpath(f"{name}.toml").read_text())


def recipe_values(name: str, model: str) -> dict[str, Any]:
    values = _read_recipe(name)
    return overlay(values, values.pop("models", {}).get(model, {}))


def _folds_of(run: Path, asked: int | None) -> int | None:
    # Imported here, so that --help needs no NumPy.
    from oscc_tl.runs.record import read_record

    record = read_record(run)
    if record.kind in ("evaluation", "adaptation"):
        raise UserError(f"--split-from needs a trained run, and {run} is an {record.kind}.")
    if asked and asked != record.settings.folds:
        has = f"{record.settings.folds} folds" if record.settings.folds else "a single split"
        raise UserError(f"{run} has {has}, which --split-from repeats. Leave out --folds.")
    return record.settings.folds


def named_settings(config: Path | None, flags: Mapping[str, Any]) -> set[str]:
    """The settings that the user gave, as flags or anywhere in the file."""
    from_file = _read_config(config) if config else {}
    tables = from_file.pop("models", {}).values()
    return {*_known(flags, "setting"), *from_file}.union(*tables) - {"recipe"}


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    chosen = {key for key, value in changes.items() if value is not False}
    displaced = {name for names in ALTERNATIVES if chosen & set(names) for name in names}
    return {key: value for key, value in base.items() if key not in displaced} | dict(changes)


def _validated(values: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise UserError(" ".join(map(_explain, error.errors()))) from None


def _explain(problem: Mapping[str, Any]) -> str:
    if not problem["loc"]:
        return f"{problem['ctx']['error']}."
    name, value = problem["loc"][0], problem["input"]
    if problem["type"] == "missing":
        return f"{flag_of(name)} is required."
    if problem["type"] == "literal_error":
        choices = get_args(Settings.model_fields[name].annotation)
        words = [str(word) for choice in choices for word in get_args(choice) or [choice]]
        return f"{flag_of(name)} cannot be {value!r}. {suggestion(str(value), words)}"
    return f"{flag_of(name)} cannot be {value!r}: {problem['msg'].lower()}."


def _known(values: Mapping[str, Any], what: str) -> dict[str, Any]:
    """Accept keys as flags are spelled too, and refuse unknown ones."""
    known: dict[str, Any] = {}
    for key, value in values.items():
        name = key.lower().replace("-", "_")
        if name not in Settings.model_fields:
            hint = suggestion(name, Settings.model_fields)
            raise UserError(f"'{key}' is not a known {what}. {hint}")
        if name in known:
            raise UserError(f"The {what} '{name}' is given twice. Keep one.")
        if isinstance(value, bool) and Settings.model_fields[name].annotation is not bool:
            raise UserError(f"The {what} '{name}' cannot be true or false. See --help.")
        if value is not None:
            known[name] = _listed(value) if Settings.model_fields[name].default == () else value
    return known


def _listed(value: Any) -> Any:
    """One item stands for a list of it, and a whole number, such as a grade, for its text."""
    items = [value] if isinstance(value, str | int) else value
    if not isinstance(items, list | tuple):
        return items
    return [str(item) if type(item) is int else item for item in items]


def _anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make paths absolute, so that the stored settings mean the same from anywhere."""
    model = values.get("model")
    is_path = isinstance(model, Path) or (isinstance(model, str) and names_a_folder(model, folder))
    for key, names in (_PATHS | ({"model": ()} if is_path else {})).items():
        value = values.get(key)
        if isinstance(value, str | Path) and value not in names:
            if "\0" in str(value):
                raise UserError(f"{flag_of(key)} is not a path: it holds a null character.")
            values[key] = os.path.abspath(folder / os.path.expanduser(value))  # noqa: PTH100, PTH111
    return values


def _read_config(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"The config file {path} does not exist. Check --config.")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise UserError(f"{path} is over {MAX_CONFIG_BYTES:,} bytes, so it is no config file.")
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{path} is not UTF-8 TOML: {error}. Write lines such as epochs = 10 or "
            "model = 'resnet18', with text and Windows paths in single quotes."
        ) from None
    special = {"recipe": content.pop("recipe", None), "models": content.pop("models", {})}
    tables = special["models"]
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise UserError(f"In {path}, 'models' must hold tables such as [models.resnet50].")
    for model, table in tables.items():
        if model not in MODEL_NAMES:
            hint = suggestion(model, MODEL_NAMES)
            raise UserError(f"{path} has a table for the unknown model '{model}'. {hint}")
        tables[model] = _anchored(_known(table, f"key in {path}"), path.parent)
    return _anchored(_known(content, f"key in {path}"), path.parent) | special
